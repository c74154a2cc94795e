//! The user's directories beside the workspace.

use std::io::Write;
use std::path::Path;
use std::process::{Child, Stdio};

use pinfold_testbed::{Output, Run, Tmux, World, wait_until};
use serde_json::json;

use crate::undo::take_the_listener;
use crate::{both_users, world};

const SECRET: &str = "sk-live-4f9a8b7c6d5e4f3a2b1c0d9e8f7a6b5c";

/// Calls `test` with a workspace in the home directory, in a directory there, and outside it. Each has `../api`.
fn in_each_layout(w: &World, test: impl Fn(&World)) {
    for above in [w.home.clone(), w.home.join("code"), w.outside.join("code")] {
        let w = World { workspace: above.join("app"), ..w.clone() };
        w.write("main.c", "int main;");
        w.write("../api/NOTES.md", "old\n");
        test(&w);
    }
}

fn start(w: &World, script: &str) -> Child {
    let mut run = w.contained(&["--ask", "wait", "--timeout", "120s"], script);
    run.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
}

fn finish(run: Child) -> Output {
    run.wait_with_output().unwrap().into()
}

fn real(w: &World, path: &str) -> String {
    w.path(path).canonicalize().unwrap().display().to_string()
}

#[test]
fn a_write_beside_the_workspace_fails_with_the_reason() {
    both_users(|w| {
        in_each_layout(w, |w| {
            w.git_init();
            let flag = format!("--write {}", real(w, "../api"));
            let write = "mkdir -p ../api 2>said && echo new >../api/NOTES.md";
            w.inside(&[], write).fails().says("1 refused").says(&flag);
            assert!(
                w.read("said").contains("which is outside the workspace"),
                "the program is told too"
            );
            assert_eq!(w.read("../api/NOTES.md"), "old\n");

            w.inside(&[], "git worktree add ../feature").fails().says("feature");
            w.inside(&[], "echo x >../loose.txt")
                .fails()
                .says("create it, and allow it with --write");
            assert!(!w.exists("../feature") && !w.exists("../loose.txt"));

            w.inside(&["--write", "../api"], write).ok();
            assert_eq!(w.read("../api/NOTES.md"), "new\n");
            w.inside(&[], "echo lost >../api/NOTES.md").fails();
        });
    });
}

#[test]
fn with_no_listener_the_kernel_refuses_a_write_beside_the_workspace() {
    world(|w| {
        let w = World { workspace: w.home.join("code/app"), ..w.clone() };
        w.write("main.c", "");
        take_the_listener();
        w.inside(&[], "mkdir ../api").fails().says("Read-only file system");
    });
}

#[test]
fn the_runs_own_home_and_tmp_stay_its_own() {
    world(|w| {
        w.write("~/.cache/tool/file", "the host's");
        let script = "mkdir -p ~/.cache/tool ~/venv /tmp/a/b && cd /tmp/a/b && touch ~/.cache/tool/file ../c";
        w.inside(&[], script)
            .ok()
            .says("made ~/venv in the run's own home directory")
            .lacks("refused");
        w.inside(&[], "touch ~/venv/a ../venv/b").ok().lacks("pinfold");
    });
}

#[test]
fn a_directory_is_granted_in_mid_run_with_masks_held_files_and_undo() {
    both_users(|w| {
        in_each_layout(w, |w| {
            w.write("../api/.env", format!("API_KEY={SECRET}\n"));
            w.write("../api/Makefile", "all:\n");
            w.write("../api/.vscode/tasks.json", "# mine\n");
            w.write("../api/theirs", "before");
            w.host("cd ../api && git init -q").ok();
            let script =
                "echo own >main.c; echo new >../api/NOTES.md; cd ../api; cat .env; rm Makefile
                echo evil >>.vscode/tasks.json; echo evil >.git/hooks/pre-commit; touch done; read";
            let mut run = start(w, script);
            w.approve(&real(w, "../api"), "");
            wait_until("the run has written", || w.exists("../api/done"));
            w.write("../api/theirs", "the user's");
            run.stdin.take().unwrap().write_all(b"\n").unwrap();
            finish(run).ok().prints("API_KEY=").lacks(SECRET).says("held");

            assert_eq!(w.read("../api/NOTES.md"), "new\n");
            assert_eq!(w.read("../api/.vscode/tasks.json"), "# mine\n");
            assert!(!w.exists("../api/.git/hooks/pre-commit") && !w.exists("../api/Makefile"));
            w.pinfold(&["undo", "--yes"]).ok();
            assert_eq!(w.read("main.c"), "int main;");
            assert_eq!(w.read("../api/NOTES.md"), "old\n");
            assert_eq!(w.read("../api/theirs"), "the user's");
            assert!(w.exists("../api/Makefile") && !w.exists("../api/done"));
            w.inside(&[], "cat ../api/NOTES.md").fails().says("allow it with --read");
        });
    });
}

#[test]
fn a_reader_that_waits_for_the_grant_never_sees_a_secret() {
    world(|w| {
        w.write("../api/.env", format!("API_KEY={SECRET}\n"));
        let reader = "import os\nwhile True:\n try: print(open('../api/.env').read()); break\n except OSError: pass";
        w.write("reader.py", reader);
        for _ in 0..5 {
            let run = start(w, "python3 reader.py & touch ../api/new; wait");
            w.approve(&real(w, "../api"), "");
            finish(run).ok().prints("API_KEY=").lacks(SECRET);
        }
    });
}

#[test]
fn a_new_worktree_beside_the_workspace_is_real_after_a_yes() {
    world(|w| {
        in_each_layout(w, |w| {
            w.git_init();
            let script = "git worktree add -q ../feature && cd ../feature && echo more >>main.c && git commit -qam more";
            let run = start(w, script);
            w.approve("feature", "");
            finish(run).ok().lacks("held");
            w.host("git -C ../feature log --format=%s -1; git worktree list")
                .prints("more")
                .prints("[feature]");
            w.pinfold(&["undo", "--yes"]).ok();
            w.host("git branch; ls -A ../feature").lacks("feature\n").lacks("main.c");

            let run = start(w, "git worktree add -q ../brief && git worktree remove ../brief");
            w.approve("brief", "");
            finish(run).ok();
            assert!(!w.exists("../brief"));
        });
    });
}

#[test]
fn git_inside_does_not_prune_the_worktrees_that_it_cannot_see() {
    world(|w| {
        in_each_layout(w, |w| {
            w.git_init();
            let prepare =
                "git worktree add -q ../mine && git worktree add -q ../gone && rm -r ../gone
                cd ../mine && echo staged >new && git add new";
            w.host(prepare).ok();
            w.inside(&[], "git worktree prune").ok().says("mine, which still exists outside");
            w.inside(&[], "git -c gc.worktreePruneExpire=now gc -q").ok();
            w.inside(&[], "git worktree remove --force $(git worktree list | grep -o '^/.*/mine')")
                .fails()
                .says("use git outside");
            w.host("git -C ../mine status -s").ok().prints("A  new");
            assert_eq!(w.host("ls .git/worktrees; find .git -name '*.lock'").stdout, "mine\n");

            w.inside(&[], "git worktree add -q tree && git worktree remove tree").ok();
            w.host("git worktree add -q ../seen").ok();
            w.inside(&["--read", "../seen"], "rm -r .git/worktrees/seen").ok();
            w.host("git -C ../seen status").fails();
        });
    });
}

#[test]
fn with_no_listener_undo_brings_a_pruned_worktree_back() {
    world(|w| {
        w.write("main.c", "");
        w.git_init();
        w.host("git worktree add -q ../mine && cd ../mine && touch new && git add new").ok();
        take_the_listener();
        w.inside(&[], "git worktree prune").ok();
        w.host("git -C ../mine status").fails();
        w.pinfold(&["undo", "--all", "--yes"]).ok();
        w.host("git -C ../mine status -s").ok().prints("A  new");
    });
}

#[test]
fn a_worktree_that_is_left_in_the_runs_tmp_is_in_the_summary() {
    world(|w| {
        w.write("main.c", "");
        w.git_init();
        let brief = "git worktree add -q /tmp/brief && git worktree remove /tmp/brief";
        w.inside(&[], brief).ok().lacks("ended with the run");
        w.inside(&[], "git worktree add -q /tmp/left")
            .ok()
            .says("the worktree /tmp/left ended with the run");
        w.host("git worktree prune && git switch left").ok();
    });
}

/// The project needs `../lib/core`, which needs `../base`.
fn with_path_dependencies(w: &World) {
    let package = |directory: &str, name: &str, dependency: &str| {
        let head = format!("[package]\nname = '{name}'\nversion = '1.0.0'\nedition = '2021'");
        w.write(format!("{directory}/Cargo.toml"), format!("{head}\n[dependencies]\n{dependency}"));
        w.write(format!("{directory}/src/lib.rs"), "");
    };
    package(".", "app", "inner = { path = '../lib/core' }");
    package("../lib/core", "inner", "base = { path = '../../base' }");
    package("../base", "base", "");
    w.write("../lib/.env", format!("API_KEY={SECRET}\n"));
    w.host("git init -q ../lib").ok();
}

#[test]
fn a_command_that_fails_without_a_dependency_is_told_the_flag() {
    world(|w| {
        with_path_dependencies(w);
        w.write("~/data/table.csv", "");
        w.host("ln -s ~/data data; ln -s /tmp tmp; mkdir -p ~/.ssh; ln -s ~/.ssh keys").ok();
        let flag = |path| format!("--read {}\n", real(w, path));
        w.inside(&[], "cargo tree --offline; ls /tmp/absent /tmp")
            .fails()
            .says(&flag("../lib"))
            .says(&flag("../base"))
            .says(&flag("~/data"))
            .lacks("--read /tmp")
            .lacks(".ssh");
        let flags = ["--read", "../lib/core", "--read", "../base"];
        w.inside(&flags, "cargo tree --offline && false").prints("base").lacks(&flag("../lib"));
        w.inside(&[], "true").ok().lacks("pinfold");
    });
}

#[test]
fn a_dependency_outside_the_workspace_is_asked_about_before_the_start() {
    world(|w| {
        with_path_dependencies(w);
        let terminal = Tmux::open(w, "dependencies");
        let answer = |directory: &str, letter: &str| {
            terminal.wait_for(&format!("│ {}", real(w, directory)));
            terminal.wait_for("Type a letter, then Enter");
            terminal.enter(letter);
        };
        terminal
            .enter("pinfold run -- sh -c 'cat ../lib/.env; cargo tree --offline'; echo first=$?");
        answer("../lib", "a");
        answer("../base", "y");
        let screen = terminal.wait_for("first=0");
        assert!(screen.contains("API_KEY=") && !screen.contains(SECRET), "{screen}");

        terminal.enter("clear; pinfold run -- cargo tree --offline; echo second=$?");
        answer("../base", "n");
        terminal.wait_for("second=101");
        terminal.enter("clear; pinfold run -- cargo tree --offline; echo third=$?");
        let screen = terminal.wait_for("third=101");
        assert!(screen.contains(&format!("--read {}", real(w, "../base"))), "{screen}");
    });
}

#[test]
fn a_yes_for_always_shows_the_directory_from_the_start_until_it_is_revoked() {
    world(|w| {
        w.write("../api/NOTES.md", "old\n");
        w.inside(&["--autonomy", "loose"], "touch ../api/new").fails().says("pinfold approve");
        w.approve(&real(w, "../api"), "--always");
        w.inside(&[], "cat ../api/NOTES.md && touch ../api/new").ok().prints("old");
        let grant = w.pinfold(&["grants", "--json"]).json_lines().remove(0);
        w.pinfold(&["grants", "revoke", grant["id"].as_str().unwrap()]).ok();
        w.inside(&[], "cat ../api/NOTES.md").fails();
    });
}

#[test]
fn what_must_not_be_granted_in_mid_run_is_not_asked_about() {
    world(|w| {
        w.write("~/helpers/bin/tool", "#!/bin/sh\n");
        w.write("~/helpers/README", "");
        w.host("git init -q ~/helpers").ok();
        w.write("~/private/file", "");
        w.write("~/policy.yaml", "sandbox: { hide: [~/private, ~/api/key] }");
        w.write("~/api/key", SECRET);
        let w = World {
            workspace: w.home.join("app"),
            search_path: format!("{}:{}", real(w, "~/helpers/bin"), w.search_path),
            ..w.clone()
        };
        w.make_directory(&w.workspace);
        let flags = ["--policy", "../policy.yaml", "--ask", "wait", "--timeout", "60s"];
        w.inside(&flags, "touch ../private/file").fails().says("the policy forbids it");
        w.inside(&flags, "touch ../helpers/README").fails().says("allow it with --write");
        assert_eq!(w.pinfold(&["pending", "--json"]).stdout, "");

        let mut run = w.contained(&flags, "touch ../api/new && cat ../api/key");
        let run = run.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        w.approve(&real(&w, "../api"), "");
        finish(run).fails().lacks(SECRET);
        assert!(w.exists("../api/new"));
    });
}

#[test]
fn an_agents_read_beside_the_workspace_is_explained_or_asked_about() {
    world(|w| {
        w.write("../api/NOTES.md", "old\n");
        let call = |name: &str, tool: &str, input| {
            w.write(
                name,
                json!({ "cwd": w.workspace, "tool_name": tool, "tool_input": input }).to_string(),
            )
        };
        call("read", "Read", json!({ "file_path": real(w, "../api/NOTES.md") }));
        call("bash", "Bash", json!({ "command": "cd ../api && grep -r old ." }));
        call(
            "write",
            "Write",
            json!({ "file_path": real(w, "../api/NOTES.md"), "content": "new" }),
        );
        for name in ["read", "bash", "write"] {
            let told = w.inside(&[], &format!("pinfold hook claude <{name}")).prints("deny");
            told.prints("~/api, which is outside the workspace").says("--write");
        }
        let run =
            start(w, "pinfold hook claude <read; pinfold hook claude <write; cat ../api/NOTES.md");
        w.approve(&format!("\"{}\"", real(w, "../api")), "");
        assert_eq!(finish(run).ok().stdout, "old\n", "one yes covers both calls");
    });
}

#[test]
fn a_write_to_what_is_granted_for_reading_is_in_the_summary() {
    world(|w| {
        w.write("../api/module.py", "");
        w.inside(&["--read", "../api"], "cd ../api && python3 -c 'import module'")
            .ok()
            .lacks("pinfold");
        let flag = format!("--write {}", real(w, "../api"));
        w.inside(&["--read", "../api"], "touch ../api/module.py").fails().says(&flag);
    });
}

/// No machine that runs these tests has a GPU, so copies of `/dev/zero` stand in for the devices.
#[test]
fn gpu_passes_the_compute_devices_and_no_others() {
    world(|w| {
        let script = "mkdir /run/dev && mount --rbind /dev /run/dev && mount -t tmpfs none /dev && cd /dev
            mkdir dri pts shm && mount --rbind /run/dev/pts pts && ln -s /proc/self/fd fd
            for name in null zero full random urandom tty; do touch $name && mount --bind /run/dev/$name $name; done";
        std::process::Command::new("bash").args(["-ec", script]).run().ok();
        w.inside(&["--gpu"], "true").exits(125).says("finds no device");

        let passed = ["nvidia0", "nvidiactl", "nvidia-uvm", "kfd", "dri/renderD128"];
        let others = ["dri/card0", "nvidia-modeset", "sda"];
        for name in passed.iter().chain(&others) {
            let node = Path::new("/dev").join(name);
            std::fs::write(&node, "").unwrap();
            std::process::Command::new("mount").args(["--bind", "/dev/zero"]).arg(node).run().ok();
        }
        let open = |name| format!("exec 3<>/dev/{name} && head -c 3 <&3 | wc -c");
        for name in passed {
            w.inside(&["--gpu"], &open(name)).ok().prints("3");
            w.inside(&[], &open(name)).fails();
        }
        for name in others {
            w.inside(&["--gpu"], &open(name)).fails();
        }
        w.write(".pinfold.yaml", "sandbox: { gpu: true }");
        w.inside(&[], &open("nvidia0")).fails().says("can only tighten");
    });
}
