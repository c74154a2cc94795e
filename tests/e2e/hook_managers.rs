//! Real managers of git hooks install inside a run, take one answer, and then work on the host.

use pinfold_testbed::{Tmux, World};

use crate::held::held;
use crate::toolchains::{ALLOW, PYPI, start_registry};
use crate::world;

const COMMIT: &str = "git commit -q --allow-empty -m host";

/// Returns what the review showed.
fn install(w: &World, script: &str, commit: &str) -> String {
    start_registry(w);
    w.write(".gitignore", ".venv\nnode_modules\nran\n");
    w.git_init();
    w.inside(&ALLOW, script).ok().says("held");
    w.host(commit).ok();
    assert!(!w.exists("ran"));

    let shown = w.pinfold(&["review"]).ok().stdout;
    let terminal = Tmux::open(w, "review");
    terminal.enter("pinfold review; echo status=$?");
    terminal.wait_for("[a]ccept, [r]eject or decide");
    terminal.enter("a");
    terminal.wait_for("status=0");
    assert_eq!(held(w), [""; 0]);
    w.host(commit).ok();
    assert!(w.exists("ran"));
    shown
}

fn with_pip(package: &str) -> String {
    format!(
        "python3 -m venv .venv && . .venv/bin/activate && pip install -q --no-compile {PYPI} {package}"
    )
}

#[test]
fn husky_installs_with_one_review() {
    world(|w| {
        w.write("package.json", r#"{"scripts": {"test": "touch ran"}}"#);
        w.write(
            ".npmrc",
            "registry=http://registry.test:8080/npm/\naudit=false\nupdate-notifier=false",
        );
        let shown =
            install(w, "npm install -D husky && node node_modules/husky/bin.js init", COMMIT);
        assert!(
            shown.contains("core.hookspath = .husky/_") && shown.contains("+npm test"),
            "{shown}"
        );
        assert_eq!(shown.matches(r#"+. "$(dirname "$0")/h""#).count(), 1, "{shown}");

        // Every later `npm install` writes the same files again.
        w.inside(&ALLOW, "node node_modules/husky/bin.js").ok().lacks("held");
    });
}

#[test]
fn lefthook_installs_with_one_review() {
    world(|w| {
        let settings = "commit-msg: {commands: {mark: {run: touch ran}}}\npost-commit: {commands: {mark: {run: touch ran}}}";
        let script = format!(
            "{} && echo '{settings}' > lefthook.yml && lefthook install",
            with_pip("lefthook")
        );
        let shown = install(w, &script, &format!(". .venv/bin/activate; {COMMIT}"));
        assert!(
            shown.contains("lefthook.yml is already") && shown.contains("run: touch ran"),
            "{shown}"
        );

        w.inside(&[], "echo '[pre-push.commands.a]' > lefthook-local.toml; rm lefthook.yml").ok();
        assert_eq!(held(w), ["lefthook-local.toml", "lefthook.yml"]);
    });
}

#[test]
fn pre_commit_installs_with_one_review() {
    world(|w| {
        let hook = "{id: mark, name: mark, entry: touch ran, language: system, always_run: true, pass_filenames: false}";
        w.write(".pre-commit-config.yaml", format!("repos: [{{repo: local, hooks: [{hook}]}}]"));
        let script =
            format!("{} && pre-commit install -t pre-commit -t pre-push", with_pip("pre-commit"));
        let shown = install(w, &script, COMMIT);
        assert!(shown.contains("entry: touch ran"), "{shown}");

        // From now on its settings are held too, and are decided with the hooks.
        let again = "sed -i s/mark/other/ .pre-commit-config.yaml; .venv/bin/pre-commit install -t commit-msg";
        w.inside(&[], again).ok();
        w.pinfold(&["review", "--reject"])
            .says("rejected .git/hooks/commit-msg, .pre-commit-config.yaml");
    });
}
