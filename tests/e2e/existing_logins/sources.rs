//! Secrets that a command prints, and well-known keys in the environment or a masked file.

use pinfold_testbed::{Internet, Run, World, wait_until};

use super::{GITHUB_TOKEN, Machine, REAL};
use crate::vault::with_passphrase;
use crate::world;

const FETCH: &str = "curl -sS -H \"Authorization: Bearer $KEY\" https://ok.test/echo/";
const LENT: &[&str] = &["--secret", "KEY"];

fn set_from(w: &World, command: &str, more: &[&str]) {
    let arguments = [&["set", "KEY", "--host", "ok.test", "--from", command], more].concat();
    with_passphrase(w, "open sesame", &arguments).run().ok();
}

#[test]
fn a_command_runs_outside_on_first_need_and_again_when_its_answer_expires() {
    world(|w| {
        let internet = Internet::start(w);
        let runs = w.write(w.outside.join("runs"), "");
        let command =
            format!("echo >>{0}; if true; then echo REAL'VALUE'$(wc -l <{0}); fi", runs.display());
        let sent = || internet.request("/echo/")["headers"]["authorization"].clone();
        set_from(w, &command, &[]);
        w.pinfold(&["secret", "list"]).ok().prints("from `echo");
        w.inside(LENT, "echo $KEY").ok().prints("pinfold");
        assert_eq!(w.read(&runs), "");
        w.inside(LENT, &format!("{FETCH} & {FETCH} & wait; {FETCH}"))
            .prints("<Bearer pinfold")
            .lacks(REAL);
        assert_eq!(sent(), "Bearer REALVALUE1");

        set_from(w, &command, &["--for", "1s"]);
        w.inside(LENT, &format!("{FETCH}; sleep 1.1; {FETCH}")).ok().lacks(REAL);
        assert_eq!(sent(), "Bearer REALVALUE3");
    });
}

#[test]
fn a_command_that_fails_is_named_and_nothing_is_sent() {
    world(|w| {
        let internet = Internet::start(w);
        let planted = w.write("planted", "#!/bin/sh\necho REALVALUE\n").display().to_string();
        for (command, reason) in [
            ("printf REAL%s VALUE | tee /dev/stderr; exit 3", "ended with status 3"),
            ("no-such-manager read", "not installed"),
            ("true", "is empty"),
            ("seq 3", "several lines"),
            ("yes", "printed more than"),
            ("kill -STOP $$", "wants to ask on the terminal"),
            (&planted, "which this run can write"),
        ] {
            set_from(w, command, &[]);
            let remedy = format!("run `{command}` outside");
            w.inside(LENT, FETCH).prints(reason).prints(&remedy).says(reason).lacks(REAL);
        }
        assert_eq!(internet.requests(), [""; 0]);
    });
}

#[test]
fn a_command_ends_with_its_run() {
    world(|w| {
        let _internet = Internet::start(w);
        set_from(w, "sleep 4321; echo late", &[]);
        let script = format!("{FETCH} & until test -e started; do sleep 0.05; done");
        let mut run = w.contained(LENT, &script).spawn().unwrap();
        wait_until("the command runs", || w.processes_with("sleep 4321") > 0);
        w.write("started", "");
        run.wait().unwrap();
        wait_until("the command is gone", || w.processes_with("sleep 4321") == 0);
    });
}

#[test]
fn a_well_known_key_in_the_environment_or_a_masked_file_works_after_one_question() {
    world(|w| {
        let machine = Machine::new(w);
        let mut run =
            machine.waiting("gh api user; aws sts get-caller-identity --region eu-west-1");
        run.env("GH_TOKEN", GITHUB_TOKEN);
        run.env("AWS_ACCESS_KEY_ID", "AKIAREALVALUE0STATIC");
        run.env("AWS_SECRET_ACCESS_KEY", "REALVALUE0static0secret");
        let questions = ["your key GH_TOKEN", "your key AWS_ACCESS_KEY_ID"];
        machine.approve_for(run, &questions).prints("octocat").prints("user/static");

        w.write(".env", format!("GITHUB_TOKEN={GITHUB_TOKEN}\n"));
        let script = "set -a; . ./.env; gh api user";
        machine.run_approving(&["your key GITHUB_TOKEN"], script).prints("octocat");

        let elsewhere =
            ". ./.env; curl -sS -H \"Authorization: Bearer $GITHUB_TOKEN\" https://ok.test/";
        machine.command(&["--allow-host", "ok.test"], elsewhere).run().ok();
        assert!(!machine.internet.request("/").to_string().contains(REAL));
    });
}
