//! Secrets in the files of granted directories.

mod edits;
mod finding;
mod watchers;

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Child, ChildStdout, Stdio};

use pinfold_testbed::{Output, World, wait_until};

use crate::vault::{keep, search_for};
use crate::{both_users, world};

const DOTENV: &str = "PORT=3000\nexport API_KEY=\"Telltale-1\"\n# OLD_TOKEN=Telltale-2\n\
    TEST_DB=postgres://app:local-pw@localhost/app\nLIVE_DB=postgres://app:Telltale-3@db.example.com/app\nCOOKIE_SECRET=dev-only\n";
const KEY: &str = "-----BEGIN PRIVATE KEY-----\nTelltale4\n-----END PRIVATE KEY-----\n";

fn project(w: &World) {
    w.write("compose.yml", "services:\n  app:\n    environment: [COOKIE_SECRET=dev-only]\n");
    w.git_init();
    w.write(".env", DOTENV);
}

/// A run that goes on while the test acts as its user. It ends when its input does.
struct Beside {
    run: Child,
    output: BufReader<ChildStdout>,
}

impl Beside {
    fn running(w: &World, flags: &[&str], script: &str) -> Self {
        let mut run = w.contained(&[flags, &["--timeout", "300s"]].concat(), script);
        run.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut run = run.spawn().unwrap();
        Self { output: BufReader::new(run.stdout.take().unwrap()), run }
    }

    /// One that carries out what it is [asked](Self::ask).
    fn shell(w: &World, flags: &[&str]) -> Self {
        let script = "while read -r line; do (eval \"$line\") </dev/null 2>&1; printf '\\0'; done";
        let mut shell = Self::running(w, flags, script);
        shell.ask("true");
        shell
    }

    fn ask(&mut self, line: &str) -> String {
        writeln!(self.run.stdin.as_mut().unwrap(), "{line}").unwrap();
        let mut answer = Vec::new();
        self.output.read_until(0, &mut answer).unwrap();
        assert_eq!(answer.pop(), Some(0), "the run has ended");
        String::from_utf8(answer).unwrap()
    }

    fn line(&mut self) -> String {
        let line = self.output.by_ref().lines().next();
        let errors = || std::io::read_to_string(self.run.stderr.take().unwrap());
        line.ok_or_else(errors).unwrap().unwrap()
    }

    fn end(mut self) -> Output {
        let mut output = self.run.wait_with_output().unwrap();
        self.output.read_to_end(&mut output.stdout).unwrap();
        output.into()
    }
}

#[test]
fn credentials_are_masked_and_what_is_local_stays() {
    both_users(|w| {
        project(w);
        w.write("apps/web/.env.local", DOTENV.replace('\n', "\r\n"));
        w.write("deploy/live.pem", KEY);
        w.write("deploy/variables", DOTENV);
        w.host("ln -s variables deploy/.env").ok();
        w.write(
            "deploy/public.pem",
            "-----BEGIN CERTIFICATE-----\nshown\n-----END CERTIFICATE-----\n",
        );
        let script = format!("cat .env deploy/public.pem; {}", search_for("Telltale"));
        for flags in [&[][..], &["--no-undo"]] {
            let output = w.inside(flags, &script).ok().lacks("Telltale").lacks("refused");
            let output = output
                .prints("PORT=3000\nexport API_KEY=\"pinfold")
                .prints(":local-pw@")
                .prints("=dev-only")
                .prints("shown");
            output
                .says(".env (API_KEY, OLD_TOKEN, LIVE_DB)")
                .says("deploy/live.pem (a private key)");
        }
        assert_eq!(w.read(".env"), DOTENV);
        w.inside(&["--read", ".env"], &script).ok().prints("Telltale-1").lacks("Telltale4");

        let read = r#"{"hook_event_name":"PreToolUse","tool_name":"Bash","tool_input":{"command":"cat .env"}}"#;
        w.inside(&[], &format!("echo '{read}' | pinfold hook claude"))
            .ok()
            .lacks("deny")
            .lacks("refused");

        keep(w, "API_KEY", "Telltale-1");
        w.inside(&["--secret", "API_KEY"], "lent=$API_KEY; . ./.env; [ $lent = $API_KEY ]").ok();
    });
}

#[test]
fn a_file_that_cannot_be_read_as_text_is_hidden_whole() {
    world(|w| {
        w.write(".env", DOTENV.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
        w.inside(&[], "cat .env").fails().says("not UTF-8");
    });
}

#[test]
fn tracked_secrets_are_named_and_left_alone() {
    world(|w| {
        w.write(".env", DOTENV);
        w.write(".env.example", "API_KEY=your-key-here\n");
        w.git_init();
        let output =
            w.inside(&[], "echo A=1 >>.env && git stash -q && cat .env").ok().prints("Telltale-1");
        output.says("git tracks secrets in .env,").lacks(".env.example");
    });
}

#[test]
fn a_stand_in_is_never_committed() {
    world(|w| {
        project(w);
        w.write("a [key].pem", KEY);
        w.inside(
            &[],
            "touch new && git add -A && git commit -qm all && git stash -uq && git clean -fdq",
        )
        .ok();
        assert_eq!(w.host("git ls-files").stdout, "compose.yml\nnew\n");
        w.inside(&[], "git add -f .env").fails().says("is masked in this run");
        assert_eq!(w.read(".env"), DOTENV);
    });
}

#[test]
fn edits_come_back_but_never_in_place_of_a_secret() {
    world(|w| {
        project(w);
        w.inside(&[], "echo NEW=1 >>.env").ok();
        let wanted = format!("{DOTENV}NEW=1\n");
        assert_eq!(w.read(".env"), wanted);
        w.inside(&["--preview"], "echo MORE=1 >>.env");
        w.inside(&[], "echo PORT=1 >.env").ok().says("left as you had it");
        for replace in ["echo PORT=1 >new; mv new .env", "rm .env; echo PORT=1 >.env"] {
            w.inside(&[], replace).ok().says("left as you had it");
        }
        w.write(".env.test", DOTENV.replace("Telltale", "Other"));
        w.inside(&[], "cp .env.test .env").ok().says("left as you had it");
        assert_eq!(w.read(".env"), wanted);
    });
}

#[test]
fn a_run_cannot_uncover_a_file_for_the_next() {
    world(|w| {
        project(w);
        for directory in ["moved", "locked", "nested"] {
            w.write(format!("{directory}/.env"), DOTENV);
        }
        let script = "set -e; mkdir node_modules; mv moved node_modules; chmod 0 locked
            stage() { git update-index --add --cacheinfo 100644,$(git hash-object -w --stdin </dev/null),.env; }
            stage; cd nested; git init -q; stage";
        w.inside(&[], script).ok();
        w.inside(&[], "chmod 700 locked; cat .env {node_modules/moved,locked,nested}/.env")
            .ok()
            .lacks("Telltale");

        // What the user really commits is tracked.
        w.host("git add .env && git commit -qm env").ok();
        w.inside(&[], "cat .env").ok().prints("Telltale-1");
    });
}

#[test]
fn a_file_saved_from_outside_is_masked_again() {
    both_users(|w| {
        project(w);
        w.write("id_rsa", KEY);
        let script = "touch step0; for n in 1 2 3; do until grep -qs ^STEP=$n .env && grep -qs KEY=.pinfold .env && [ -e saved$n ]; do sleep 0.02; done
            cat .env; touch step$n; done; while grep -qs 'BEGIN\\|Tellt' id_rsa .env.swp; do sleep 0.02; done";
        std::thread::scope(|scope| {
            let run = scope.spawn(|| w.inside(&["--timeout", "60s"], script));
            let saves: [&dyn Fn(&str); 3] = [
                &|text| fs::rename(w.write(w.outside.join("draft"), text), w.path(".env")).unwrap(),
                &|text| drop(w.write(".env", text)),
                &|text| {
                    w.write(".env.swp", text);
                    fs::remove_file(w.path(".env")).unwrap();
                    w.write(".env", text);
                    fs::rename(w.write(w.outside.join("draft"), KEY), w.path("id_rsa")).unwrap();
                },
            ];
            for (step, save) in saves.into_iter().enumerate() {
                wait_until("the run has read the file", || w.exists(format!("step{step}")));
                save(&format!("STEP={}\n{DOTENV}", step + 1));
                w.write(format!("saved{}", step + 1), "");
            }
            run.join().unwrap().ok().prints("STEP=3").lacks("Telltale").says("saved from outside");
        });
        assert_eq!(w.read(".env"), format!("STEP=3\n{DOTENV}"));
    });
}
