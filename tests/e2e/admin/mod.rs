//! `pinfold admin` and its daemon, in a disposable Debian root with real systemd.
//!
//! Its users are `nemo` (no role), `olga` (observer), `dave` and `dora` (dev), `ada` (admin), `sue` (in sudo) and
//! `bo` (boot). testbed/root/furnish makes them, and the units and packages that the tests act on.

mod actions;
mod approval;
mod catalogue;
mod cuts;
mod inbox;
mod package;
mod planner;
mod recovery;

use std::path::Path;

use pinfold_testbed::{Output, Root};
use serde_json::Value;

const LEDGER: &str = "PINFOLD_HOME=/var/lib/pinfold-admin pinfold";

struct Server(Root);

impl std::ops::Deref for Server {
    type Target = Root;

    fn deref(&self) -> &Root {
        &self.0
    }
}

impl Server {
    fn boot() -> Self {
        Self(Root::boot(Path::new(env!("CARGO_BIN_EXE_pinfold"))))
    }

    #[track_caller]
    fn admin(&self, user: &str, arguments: &str) -> Output {
        self.by(user, &format!("pinfold admin {arguments}"))
    }

    /// Previews a change, and returns its id.
    #[track_caller]
    fn preview(&self, user: &str, action: &str) -> String {
        let reply =
            self.admin(user, &format!("preview --json {action}")).ok().json_lines().remove(0);
        reply["id"].as_str().unwrap_or_else(|| panic!("{action} needs no approval: {reply}")).into()
    }

    /// Has `ada` preview a change and root approve it.
    #[track_caller]
    fn approved(&self, action: &str) -> String {
        let id = self.preview("ada", action);
        self.admin("root", &format!("approve --yes {id}")).ok();
        id
    }

    /// Takes a change through its approval, and returns the report.
    #[track_caller]
    fn change(&self, action: &str) -> Value {
        let ran = self.admin("ada", &format!("run --json {}", self.approved(action)));
        ran.json_lines().pop().unwrap_or_else(|| panic!("{action} was refused: {}", ran.stderr))
    }

    #[track_caller]
    fn status(&self, id: &str) -> String {
        let shown =
            self.admin("olga", &format!("show --json {id}")).json_lines().pop().unwrap_or_default();
        shown["status"].as_str().unwrap_or_default().into()
    }

    fn holds(&self, condition: &str) -> bool {
        self.sh(condition).status == 0
    }

    fn set(&self, file: &str, text: &str) {
        self.sh(&format!("cat >/etc/pinfold/{file} <<'END'\n{text}\nEND")).ok();
    }

    /// The daemon's events of one kind, as `action verdict summary`.
    fn events(&self, kind: &str) -> Vec<String> {
        let log =
            self.sh(&format!("{LEDGER} audit verify >&2; {LEDGER} audit export")).ok().json_lines();
        let line = |event: &Value| {
            ["action", "verdict", "summary"].map(|key| event[key].as_str().unwrap()).join(" ")
        };
        log.iter().filter(|event| event["kind"] == kind).map(line).collect()
    }

    /// Every file in /etc, with its mode and owner, except the backups that the account tools leave.
    fn settings(&self) -> String {
        let script =
            "cd /etc; find . ! -name '*-' ! -name .pwd.lock -printf '%p %m %U:%G %l\\n' | sort
            find . -type f ! -name '*-' ! -name .pwd.lock -print0 | sort -z | xargs -0 cksum";
        self.sh(script).ok().stdout
    }
}

#[track_caller]
fn assert_same(before: &str, after: &str, what: &str) {
    let only_in = |one: &str, other: &str| {
        let other: std::collections::HashSet<_> = other.lines().collect();
        one.lines().filter(|line| !other.contains(line)).collect::<Vec<_>>().join("\n")
    };
    assert!(
        before == after,
        "{what}\n--- before\n{}\n--- after\n{}",
        only_in(before, after),
        only_in(after, before)
    );
}
