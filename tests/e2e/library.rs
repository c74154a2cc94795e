//! The Rust library, through its example; the Python package, from its wheel; and the Debian package.

use std::process::Command;

use pinfold_testbed::{BUILT, Run, ScriptedModel, TOOLS};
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
fn the_debian_package_installs_runs_and_is_removed() {
    world(|w| {
        let as_root = |script: &str| Command::new("sh").args(["-ec", script]).run().ok();
        // Like /etc, these become the test's own.
        as_root(
            "for tree in usr var; do mkdir /run/$tree /run/$tree.work; \
             mount -t overlay -o lowerdir=/$tree,upperdir=/run/$tree,workdir=/run/$tree.work none /$tree; done",
        );
        as_root(&format!("dpkg --no-triggers --install {TOOLS}/built/*.deb"));
        w.host("PATH=/usr/bin:/bin; pinfold run touch made && pinfold undo --yes && zcat /usr/share/man/man1/pinfold-run.1.gz").ok();
        assert!(!w.exists("made") && w.exists("/usr/lib/systemd/system/pinfold-admind.service"));
        as_root("dpkg --no-triggers --purge pinfold");
        assert!(!w.exists("/usr/bin/pinfold"));
    });
}
