//! apt's own simulation as the preview of a change, and the way back from it.

use super::definition::protected;
use crate::plan::{Plan, Planned, Step};

/// Without these the machine does not boot, or nobody can log in to it.
const CRITICAL: &[&str] = &[
    "apt",
    "bash",
    "coreutils",
    "dbus",
    "dpkg",
    "ifupdown",
    "init",
    "iproute2",
    "libc6",
    "libpam-modules",
    "login",
    "netplan.io",
    "network-manager",
    "openssh-server",
    "passwd",
    "pinfold",
    "sudo",
    "systemd",
    "systemd-sysv",
    "udev",
];
/// These guard the machine or keep its record, and their units are protected from a stop.
const GUARDS: &[&str] =
    &["apparmor", "auditd", "fail2ban", "firewalld", "iptables", "nftables", "rsyslog", "ufw"];
/// A name is never taken for a regular expression, and dpkg stays in the process group that a time-out ends.
const OPTIONS: &[&str] = &[
    "--yes",
    "-oAPT::Cmd::Pattern-Only=1",
    "-oDpkg::Use-Pty=0",
    "-oDPkg::Lock::Timeout=300",
    "-oDpkg::Options::=--force-confdef",
    "-oDpkg::Options::=--force-confold",
];

#[derive(PartialEq)]
pub enum Removal {
    KeepsSettings,
    Purges,
}

#[derive(Debug, PartialEq)]
struct Change {
    name: String,
    old: Option<String>,
    new: Option<String>,
}

/// Reads `Inst name [old] (new source [arch]) [broken]`, `Remv name [old]` and `Purg name [old]`.
fn parse(line: &str) -> Option<Change> {
    let mut words = line.split(' ').peekable();
    let verb = words.next().filter(|verb| matches!(*verb, "Inst" | "Remv" | "Purg"))?;
    let name = words.next()?;
    let old = words
        .next_if(|word| word.starts_with('['))
        .map(|word| word.trim_matches(['[', ']']).into());
    let new =
        words.next().filter(|_| verb == "Inst").map(|word| word.trim_start_matches('(').into());
    Some(Change { name: name.into(), old, new })
}

/// Shows what `apt-get {arguments}` would do, and refuses if that would cripple the machine.
fn simulate(p: &mut Plan) -> Planned<Vec<Change>> {
    let changes: Vec<_> =
        p.look("apt-get --simulate -qq {arguments}")?.lines().filter_map(parse).collect();
    let kernel = format!("linux-image-{}", rustix::system::uname().release().to_string_lossy());
    let mut shown = Vec::new();
    for Change { name, old, new } in &changes {
        let bare = name.split_once(':').map_or(name.as_str(), |(bare, _)| bare);
        if new.is_none()
            && (CRITICAL.contains(&bare) || bare == kernel || bare.starts_with("grub-"))
        {
            return protected(format!("the package {name}"), "booting or logging in depends on it");
        }
        if new.is_none() && GUARDS.contains(&bare) {
            p.high_risk(format!(
                "It removes {name}, which guards the machine or keeps its record."
            ));
        }
        shown.push(match (old, new) {
            (Some(old), Some(new)) => format!("change  {name} {old} → {new}"),
            (None, Some(new)) => format!("install {name} {new}"),
            (old, None) => {
                format!("remove  {name} {}", old.as_deref().unwrap_or("(settings only)"))
            }
        });
    }
    p.fact("apt would", shown.join("\n"));
    Ok(changes)
}

/// Packages installed since may depend on those that an undo removes, so it gets a simulation of its own.
pub fn simulate_if_apt(p: &mut Plan, step: &Step) -> Planned {
    if let Step::Run { argv, .. } = step
        && let [program, arguments @ ..] = argv.as_slice()
        && program == "apt-get"
    {
        p.set_list("arguments", arguments);
        simulate(p)?;
    }
    Ok(())
}

pub fn change(p: &mut Plan, verb: &str, removal: Removal) -> Planned {
    let options: Vec<_> = OPTIONS.iter().map(|option| option.to_string()).collect();
    p.set_list(
        "arguments",
        [vec![verb.into()], p.list("packages"), p.list("flags"), options].concat(),
    );
    let changes = simulate(p)?;
    if changes.is_empty() {
        return Ok(());
    }
    let asked = p.list("packages");
    if p.has("packages")
        && changes.iter().any(|change| change.new.is_none() && !asked.contains(&change.name))
    {
        p.high_risk("It removes packages other than those named.");
    }
    p.run("apt-get {arguments}");
    if removal == Removal::Purges {
        p.warn("Their settings, and often their data, are deleted.");
        return Ok(());
    }
    way_back(p, &changes)
}

fn way_back(p: &mut Plan, changes: &[Change]) -> Planned {
    let restored: Vec<_> =
        changes.iter().filter_map(|it| Some((it.name.as_str(), it.old.as_deref()?))).collect();
    let added: Vec<_> =
        changes.iter().filter(|it| it.old.is_none()).map(|it| it.name.as_str()).collect();
    p.set_list("restored", restored.iter().map(|(name, _)| name));
    p.set_list("added", &added);
    p.set_list("options", OPTIONS);

    if !restored.is_empty() {
        let offered = p.look("apt-cache madison {restored}")?;
        let is_offered = |name: &str, version: &str| {
            offered.lines().any(|line| line.split('|').map(str::trim).take(2).eq([name, version]))
        };
        if let Some((name, version)) =
            restored.iter().find(|(name, version)| !is_offered(name, version))
        {
            p.warn(format!(
                "No source offers {name} {version} any more, so there is no way back to it."
            ));
            return Ok(());
        }
    }
    let back = restored.iter().map(|(name, version)| format!("{name}={version}"));
    p.set_list("back", back.chain(added.iter().map(|name| format!("{name}-"))));
    p.undo("apt-get install {back} --allow-downgrades --no-install-recommends {options}");

    if !added.is_empty() {
        // One that had left settings behind keeps them.
        let known = p.try_look("dpkg-query --list {added}")?.stdout;
        let had_settings = |name: &str| {
            let mut rows = known
                .lines()
                .filter_map(|line| line.strip_prefix("rc ")?.split_whitespace().next());
            rows.any(|row| row == name || row.split_once(':').is_some_and(|(bare, _)| bare == name))
        };
        p.set_list("fresh", added.iter().filter(|name| !had_settings(name)));
        if p.has("fresh") {
            p.undo("dpkg --purge {fresh}");
            p.warn("Undoing purges the new packages, with whatever settings and data they have by then.");
        }
    }
    if !restored.is_empty() {
        let automatic = p.look("apt-mark showauto {restored}")?;
        p.set_list("automatic", automatic.lines());
        if p.has("automatic") {
            p.undo("apt-mark auto {automatic}");
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_a_simulation() {
        let read = |line| parse(line).map(|it| format!("{} {:?} {:?}", it.name, it.old, it.new));
        assert_eq!(
            read("Inst a (1:2 Debian:12/stable [amd64]) [b:amd64 ]").unwrap(),
            r#"a None Some("1:2")"#
        );
        assert_eq!(
            read("Inst a:i386 [1] (2 Debian [i386]) []").unwrap(),
            r#"a:i386 Some("1") Some("2")"#
        );
        assert_eq!(read("Remv a [1] [b:amd64 ]").unwrap(), r#"a Some("1") None"#);
        assert_eq!(read("Purg a").unwrap(), "a None None");
        assert_eq!(read("Conf a (2 Debian [all])"), None);
    }
}
