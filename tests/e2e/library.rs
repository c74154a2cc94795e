//! The Rust library, through its example, and the Python package, installed from its wheel.

use std::path::Path;

use pinfold_testbed::{Run, ScriptedModel, TOOLS, World};
use serde_json::json;

use crate::world;

/// Returns the interpreter of a new environment that has the package.
fn install_wheel(w: &World) -> String {
    let venv = w.outside.join("venv").display().to_string();
    let install = format!(
        "pip --python {venv}/bin/python install --quiet --no-index --no-compile {TOOLS}/wheel/*.whl"
    );
    w.host(&format!(
        "python3 -m venv --without-pip {venv} && {TOOLS}/python/bin/python -m {install}"
    ))
    .ok();
    format!("{venv}/bin/python")
}

#[test]
fn the_rust_example_judges_and_runs() {
    world(|w| {
        let example =
            Path::new(env!("CARGO_BIN_EXE_pinfold")).with_file_name("examples/guarded_shell");
        std::fs::copy(example, w.outside.join("example")).unwrap();
        let output = w
            .command(w.outside.join("example"))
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
        let mut python = w.command(install_wheel(w));
        python.args(["-m", "unittest", "discover", "-s"]).arg(tests.parent().unwrap());
        // With no `pinfold` on PATH but the wheel's.
        python
            .env("PATH", "/usr/bin:/bin")
            .env("PINFOLD_PASSPHRASE_FILE", w.write("~/passphrase", "made up"));
        python.run().ok().says("Ran 7 tests");
    });
}

#[test]
fn the_python_agent_loop_finishes_a_task() {
    world(|w| {
        let model = ScriptedModel::start(w, &json!([{ "shell": "echo made > file" }]), &[]);
        let passphrase = ("PINFOLD_PASSPHRASE_FILE", w.write("~/passphrase", "made up"));
        let mut set = w.command("pinfold");
        set.args(["secret", "set", "OPENAI_API_KEY"])
            .envs([passphrase.clone()])
            .run_with_input("made-up-key")
            .ok();
        let mut agent = w.command(install_wheel(w));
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
