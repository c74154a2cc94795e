//! `pinfold secret`: the vault, its keyrings, and what a run is lent from it.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use pinfold_testbed::{Internet, Output, Run, Tmux, World, wait_until};

use crate::{both_users, world};

const FILE: &str = "~/.local/share/pinfold/vault/secrets";
const GITHUB: &str = "ghp_Real0123456789abcdefghijABCDEFGHIJ01";

/// `pinfold secret …`, with this passphrase in a file.
pub fn with_passphrase(w: &World, passphrase: &str, arguments: &[&str]) -> Command {
    let mut command = w.command("pinfold");
    command.arg("secret").args(arguments);
    command.env("PINFOLD_PASSPHRASE_FILE", w.write(w.outside.join("passphrase"), passphrase));
    command
}

/// Stores a secret for `ok.test`, and leaves the vault's key in the test's keyring.
pub fn keep(w: &World, name: &str, value: &str) -> Output {
    with_passphrase(w, "open sesame", &["set", name, "--host", "ok.test"])
        .run_with_input(value)
        .ok()
}

/// A script that prints whatever holds `word` among the variables, processes and files that a run can read.
pub fn search_for(word: &str) -> String {
    // In brackets, so that the search does not find itself.
    let (first, rest) = word.split_at(1);
    format!(
        "search() {{ grep -as '[{first}]{rest}' \"$@\"; }}; env | search; search /proc/*/{{environ,cmdline}} /proc/keys
         search -r -D skip --exclude-dir=bin ~ /etc /run /tmp /var/tmp /mnt/*/outside; true"
    )
}

fn fingerprints(listing: Output) -> Vec<String> {
    listing
        .ok()
        .json_lines()
        .iter()
        .map(|row| format!("{} {}", row["name"], row["fingerprint"]))
        .collect()
}

#[test]
fn secrets_are_kept_encrypted_and_listed_without_their_values() {
    both_users(|w| {
        w.pinfold(&["secret", "list"]).ok().says("no secrets yet");
        keep(w, "KEY", "\u{feff}first-value\r\n").says("recovery code").says("kernel keyring");
        w.command("pinfold")
            .args(["secret", "set", "GH"])
            .run_with_input(GITHUB)
            .ok()
            .says("api.github.com");

        let sum = w.host("printf first-value | sha256sum | cut -c-12").stdout;
        w.pinfold(&["secret", "list"])
            .ok()
            .prints(sum.trim())
            .prints("never")
            .prints("ok.test")
            .lacks("first-value");
        assert_eq!(fs::metadata(w.path(FILE)).unwrap().permissions().mode() & 0o777, 0o600);
        w.host("grep -ra 'first-value\\|Real0123' ~").exits(1);
        w.pinfold(&["log"]).ok().prints("KEY for ok.test");
        w.inside(&["--secret", "GH"], "echo $GH").ok().prints("ghp_pinfold");

        w.pinfold(&["secret", "rm", "GH", "TYPO"]).exits(1).says("no secret TYPO");
        w.pinfold(&["secret", "rm", "GH"]).ok();
        w.inside(&["--secret", "GH"], "echo started")
            .exits(125)
            .says("no secret GH")
            .lacks("started");
    });
}

#[test]
fn bad_input_is_named_and_changes_nothing() {
    world(|w| {
        w.inside(&["--secret", "KEY"], "true").exits(125).says("pinfold secret set KEY");
        let set = |arguments: &[&str], value: &[u8]| {
            w.command("pinfold")
                .args(["secret", "set"])
                .args(arguments)
                .run_with_input(value)
                .fails()
        };
        set(&["KEY", "--host", "ok.test"], b"value").says("PINFOLD_PASSPHRASE_FILE");
        keep(w, "KEY", "value");
        let whole = fs::read(w.path(FILE)).unwrap();

        set(&["KEY"], b" \n").says("is empty");
        set(&["KEY"], b"two\nlines").says("several lines");
        set(&["KEY"], &[b'x'; 20_000]).says("16 KiB");
        set(&["KEY", "hunter2"], b"").says("stdin").lacks("hunter2");
        set(&["KEY=hunter2"], b"value").says("cannot name a secret").lacks("hunter2");
        set(&["NEW"], b"value").says("--host");
        set(&["NEW", "--host", "*"], b"value").says("every host");
        with_passphrase(w, "wrong", &["set", "KEY"])
            .run_with_input("other")
            .exits(1)
            .says("wrong passphrase");
        w.contained(&["--secret", "KEY", "--env", "KEY"], "true")
            .env("KEY", "value")
            .run()
            .exits(125)
            .says("real value");
        assert_eq!(fs::read(w.path(FILE)).unwrap(), whole);

        let newer = [b"PINFOLD-VAULT\x03", &whole[14..]].concat();
        for (bytes, message) in [
            (&whole[..whole.len() - 1], "is damaged"),
            (b"", "is damaged"),
            (&newer, "newer Pinfold"),
        ] {
            w.write(FILE, bytes);
            set(&["KEY"], b"other").says(message);
            w.inside(&["--secret", "KEY"], "true").exits(125).says(message);
            assert_eq!(fs::read(w.path(FILE)).unwrap(), bytes);
            // A run that uses no secret never opens the vault.
            w.inside(&[], "true").ok();
        }
    });
}

#[test]
fn the_kernel_keyring_spares_the_passphrase_until_the_vault_is_locked() {
    both_users(|w| {
        keep(w, "KEY", "value");
        let read_key = "keyctl pipe $(keyctl rlist @s) | wc -c";
        w.host(read_key).ok().prints("64");
        w.inside(&["--secret", "KEY"], read_key).lacks("64");

        w.pinfold(&["secret", "lock"]).ok();
        w.inside(&["--secret", "KEY"], "true").exits(125).says("locked");
        with_passphrase(w, "open sesame\r\n", &["unlock"]).run().ok();
        w.inside(&["--secret", "KEY"], "true").ok();
    });
}

#[test]
fn gnome_keyring_keeps_the_key_across_logins() {
    world(|w| {
        w.write(w.outside.join("passphrase"), "open sesame");
        let login = |script: &str| {
            let script = format!(
                "set -e; printf login | gnome-keyring-daemon --unlock --components=secrets &>/dev/null
                 until dbus-send --print-reply --dest=org.freedesktop.DBus / org.freedesktop.DBus.ListNames | grep -q freedesktop.secrets
                 do sleep 0.05; done; {script}"
            );
            let mut session = w.command("keyctl");
            session
                .args([
                    "session",
                    "-",
                    "dbus-run-session",
                    "--",
                    "timeout",
                    "60",
                    "bash",
                    "-c",
                    &script,
                ])
                .run()
        };
        let named = format!("PINFOLD_PASSPHRASE_FILE={}/passphrase", w.outside.display());
        login(&format!("echo value | {named} pinfold secret set KEY --host ok.test"))
            .ok()
            .says("desktop's keyring");
        w.pinfold(&["secret", "list"]).exits(1).says("locked");
        login("pinfold run --secret KEY -- printenv KEY").ok().prints("pinfold");
        login(&format!("{named} pinfold secret rotate")).ok();
        login("pinfold secret list; pinfold secret lock").ok().prints("KEY");
        login("pinfold secret list").exits(1).says("locked");
    });
}

#[test]
fn the_recovery_code_sets_a_new_passphrase_and_rotation_ends_it() {
    world(|w| {
        let first = keep(w, "KEY", "value").stdout;
        let before = w.pinfold(&["secret", "list", "--json"]).ok().stdout;
        let second = with_passphrase(w, "open sesame", &["rotate"]).run().ok().stdout;
        let recover =
            |code: &str| with_passphrase(w, "new words", &["recover"]).run_with_input(code);
        recover(&first).exits(1).says("not the vault's recovery code");
        recover("ABCD").exits(1).says("eight groups");
        recover(&second.to_lowercase()).ok();

        with_passphrase(w, "open sesame", &["list"]).run().exits(1).says("wrong passphrase");
        assert_eq!(with_passphrase(w, "new words", &["list", "--json"]).run().ok().stdout, before);
        assert_eq!(
            w.host("keyctl rlist @s | xargs -n1 keyctl pipe | wc -c").stdout.trim(),
            "64",
            "old keys are forgotten"
        );
    });
}

#[test]
fn a_kill_at_any_system_call_of_a_write_leaves_a_whole_vault() {
    world(|w| {
        keep(w, "OTHER", "untouched");
        keep(w, "KEY", "new");
        let list = || fingerprints(w.pinfold(&["secret", "list", "--json"]));
        let new = list();
        keep(w, "KEY", "old");
        let old = list();
        let old_file = fs::read(w.path(FILE)).unwrap();

        for arguments in [&["set", "KEY"][..], &["rotate"]] {
            let trace = w.outside.join("trace");
            let traced = |option: &str| {
                w.write(FILE, &old_file);
                let mut unlock = with_passphrase(w, "open sesame", &["unlock"]);
                unlock.run().ok();
                let mut strace = w.command("strace");
                strace.envs(unlock.get_envs().filter_map(|(name, value)| Some((name, value?))));
                strace
                    .args([option, "-o"])
                    .arg(&trace)
                    .args(["pinfold", "secret"])
                    .args(arguments)
                    .run_with_input("new")
            };
            traced("-q").ok();
            let calls: Vec<_> = w
                .read(&trace)
                .lines()
                .filter_map(|line| Some(line.split_once('(')?.0.to_owned()))
                .collect();
            // Nothing changes before the vault's lock is taken, or between calls that change nothing.
            let locked = calls.iter().rposition(|call| call == "flock").unwrap();
            let changing = [
                "add_key",
                "keyctl",
                "openat",
                "write",
                "fsync",
                "rename",
                "renameat",
                "renameat2",
                "exit_group",
            ];
            let mut outcomes = Vec::new();
            for (at, call) in calls
                .iter()
                .enumerate()
                .skip(locked)
                .filter(|(_, call)| changing.contains(&call.as_str()))
            {
                let nth = calls[..=at].iter().filter(|earlier| *earlier == call).count();
                traced(&format!("--inject={call}:signal=KILL:when={nth}")).exits(137);
                let by_keyring = list();
                assert!(
                    by_keyring == old || by_keyring == new,
                    "after {call} {nth}: {by_keyring:?}"
                );
                let was_replaced = fs::read(w.path(FILE)).unwrap() != old_file;
                if was_replaced {
                    assert_eq!(
                        fingerprints(with_passphrase(w, "open sesame", &["list", "--json"]).run()),
                        by_keyring
                    );
                }
                outcomes.push(was_replaced);
            }
            assert!(outcomes.contains(&false) && outcomes.contains(&true), "{outcomes:?}");
        }
    });
}

#[test]
fn writers_at_once_lose_nothing() {
    world(|w| {
        keep(w, "KEY", "value");
        let rotate = format!(
            "PINFOLD_PASSPHRASE_FILE={}/passphrase pinfold secret rotate",
            w.outside.display()
        );
        w.host(&format!("{rotate}; for n in $(seq 8); do echo $n | pinfold secret set KEY$n --host ok.test & done; wait")).ok();
        assert_eq!(w.pinfold(&["secret", "list", "--json"]).ok().json_lines().len(), 9);
    });
}

#[test]
fn a_change_in_mid_run_is_used_by_the_next_request() {
    world(|w| {
        let internet = Internet::start(w);
        keep(w, "KEY", "Telltale-one");
        let script = format!(
            "for step in 1 2 3 4; do until [ -e go$step ]; do sleep 0.02; done
               curl -s -H \"Authorization: Bearer $KEY\" https://ok.test/echo/$step >answer; mv answer answer$step; done; {}",
            search_for("Telltale")
        );
        std::thread::scope(|scope| {
            let run = scope.spawn(|| w.inside(&["--secret", "KEY"], &script));
            let step = |number: u8| {
                w.write(format!("go{number}"), "");
                wait_until("the run has its answer", || w.exists(format!("answer{number}")));
                w.read(format!("answer{number}"))
            };
            let first = step(1);
            with_passphrase(w, "open sesame", &["rotate"]).run().ok();
            w.host("echo Telltale-two | pinfold secret rotate KEY").ok();
            assert_eq!(step(2), first, "the stand-in is the same");
            w.pinfold(&["secret", "list"]).ok().lacks("never");
            w.host("echo Telltale-three | pinfold secret set KEY --host other.test").ok();
            assert!(step(3).contains("hosts have changed"));
            w.pinfold(&["secret", "rm", "KEY"]).ok();
            assert!(step(4).contains("removed"));
            run.join().unwrap().ok().lacks("Telltale");
        });
        let logins: Vec<_> = internet
            .seen("request")
            .iter()
            .map(|it| it["headers"]["authorization"].clone())
            .collect();
        assert_eq!(logins, ["Bearer Telltale-one", "Bearer Telltale-two"]);
    });
}

#[test]
fn a_policy_lends_secrets_and_a_repository_cannot() {
    world(|w| {
        keep(w, "KEY", "value");
        w.write(".pinfold.yaml", "secrets: [KEY]\n");
        w.inside(&[], "printenv KEY").fails().lacks("pinfold0");
        fs::remove_file(w.path(".pinfold.yaml")).unwrap();
        w.write("~/.config/pinfold/policies/default.yaml", "secrets: [KEY]\n");
        let passphrase = w.write("passphrase", "open sesame");
        let mut run = w.contained(&[], "printenv KEY; cat passphrase");
        run.env("PINFOLD_PASSPHRASE_FILE", passphrase).run().prints("pinfold").lacks("sesame");
    });
}

#[test]
fn import_takes_well_known_keys_and_can_leave_stand_ins() {
    world(|w| {
        keep(w, "KEY", "value");
        let text = format!(
            "\u{feff}PORT=1\r\nexport GH=\"{GITHUB}\" # ci\r\nOWN_TOKEN='own value'\r\nDB=postgres://a:pw@db.example.com/x\r\n"
        );
        w.write(".env", &text);
        w.pinfold(&["secret", "import", ".env"])
            .ok()
            .says("stored GH for api.github.com")
            .says("--only OWN_TOKEN --host")
            .says("left DB");
        assert_eq!(w.read(".env"), text);

        w.pinfold(&["secret", "import", ".env", "--only", "OWN_TOKEN", "--host", "ok.test"]).ok();
        w.pinfold(&["secret", "import", ".env", "--stand-ins"]).ok().says("2 stand-ins");
        let lent = w.inside(&["--secret", "GH,OWN_TOKEN"], "echo $GH $OWN_TOKEN").ok().stdout;
        let (github, own) = lent.trim().split_once(' ').unwrap();
        assert_eq!(w.read(".env"), text.replace(GITHUB, github).replace("own value", own));

        // A stand-in never overwrites the real value.
        let before = fingerprints(w.pinfold(&["secret", "list", "--json"]));
        w.pinfold(&["secret", "import", ".env", "--only", "GH"]).exits(1).says("is a stand-in");
        w.command("pinfold")
            .args(["secret", "import"])
            .env("GH", GITHUB.replace("01", "99"))
            .run()
            .ok()
            .says("another value");
        assert_eq!(fingerprints(w.pinfold(&["secret", "list", "--json"])), before);
        w.write("broken.env", "A=1\nB=\"open\n");
        w.pinfold(&["secret", "import", "broken.env"]).exits(1).says("line 2");
    });
}

#[test]
fn a_person_is_asked_and_nothing_typed_is_shown() {
    world(|w| {
        let tmux = Tmux::open(w, "vault");
        let answer = |prompt: &str, line: &str| {
            tmux.wait_for(prompt);
            tmux.enter(line);
        };
        tmux.enter("pinfold secret set KEY --host ok.test");
        answer("Value of KEY:", "Typed-value");
        answer("New passphrase", "Typed words");
        answer("The same again", "Typed words");
        answer(
            "stored KEY",
            "pinfold secret lock; pinfold run --secret KEY -- sh -c 'echo got-${#KEY}'",
        );
        answer("Passphrase for", "Typed words");
        assert!(!tmux.wait_for("got-40").contains("Typed"));

        w.write(".env", format!("GH={GITHUB}\nOWN_TOKEN=abcdef\n"));
        tmux.enter("clear; pinfold secret import .env");
        answer("Hosts for GH", "");
        answer("Hosts for OWN_TOKEN", "ok.test:8443");
        answer("for good?", "y");
        tmux.wait_for("left 2 stand-ins");
        w.pinfold(&["secret", "list"]).ok().prints("ok.test:8443");
    });
}
