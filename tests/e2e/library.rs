//! The Rust library, through its example, and the Python package, from its wheel. The Debian package is in admin/.

use pinfold_testbed::hub::{Daemon, Hub};
use pinfold_testbed::{BUILT, Run, ScriptedModel, wait_until};
use serde_json::json;

use crate::world;

#[test]
fn the_rust_example_judges_and_runs() {
    world(|w| {
        let output = w
            .command(format!("{BUILT}/examples/guarded_shell"))
            .args(["echo in ${PINFOLD_RUN:+a run}", "sudo id"])
            .run();
        output.ok().prints("in a run").prints("deny: ");
    });
}

#[test]
fn the_python_package_passes_its_tests() {
    world(|w| {
        let tests = w.write(
            w.outside.join("test_pinfold.py"),
            include_str!("../../python/tests/test_pinfold.py"),
        );
        let mut python = w.command(w.install_wheel());
        python.args(["-m", "unittest", "discover", "-s"]).arg(tests.parent().unwrap());
        // With no `pinfold` on PATH but the wheel's.
        python
            .env("PATH", "/usr/bin:/bin")
            .env("PINFOLD_PASSPHRASE_FILE", w.write("~/passphrase", "made up"));
        let count = w.read(&tests).matches("def test_").count();
        python.run().ok().says(&format!("Ran {count} tests"));
    });
}

#[test]
fn the_python_agent_loop_finishes_a_task() {
    world(|w| {
        let model = ScriptedModel::start(w, &json!([{ "shell": "echo made > file" }]), &[]);
        let passphrase = ("PINFOLD_PASSPHRASE_FILE", w.write("~/passphrase", "made up"));
        let mut set = w.command("pinfold");
        set.args(["secret", "set", "OPENAI_API_KEY", "--host", "127.0.0.1:8080"])
            .envs([passphrase.clone()])
            .run_with_input("made-up-key")
            .ok();
        let mut agent = w.command(w.install_wheel());
        agent.args(["-c", include_str!("../../python/examples/agent_loop.py"), "work"]);
        agent
            .envs([passphrase])
            .env("OPENAI_BASE_URL", format!("{}/v1", ScriptedModel::URL))
            .run()
            .ok()
            .prints(ScriptedModel::DONE);
        assert_eq!(w.read("file"), "made\n");
        assert!(model.heard().contains("Bearer made-up-key"));
    });
}

#[test]
fn a_question_from_python_is_answered_at_the_hub() {
    world(|w| {
        let hub = Hub::start(w, 7402, None);
        let laptop = hub.set_up();
        laptop.run("device join laptop").ok();
        let script =
            "import pinfold; print(pinfold.Session().request_approval(\"frobnicate\", {}).reason)";
        let agent = Daemon::start(
            &mut laptop.shell(&format!("PATH=/usr/bin {} -c '{script}'", w.install_wheel())),
        );
        wait_until("the question is at the hub", || laptop.list("hub pending").len() == 1);
        let id = laptop.list("hub pending").remove(0)["id"].take();
        laptop.run(&format!("hub deny {}", id.as_str().unwrap())).ok();
        agent.says("The user denied it");
        wait_until("the courier has left", || w.processes_with("device sync") == 0);
    });
}
