//! What the host would run or obey: git's hooks and config, and the other held files.

use pinfold_testbed::{Run, Tmux, World, wait_until};

use crate::undo::{crash, paused, release, undo};
use crate::{both_users, world};

/// A program that leaves a mark outside if the host ever runs it, and the script that writes it to `$1`.
fn planter(w: &World) -> String {
    let mark = w.outside.join("ran");
    format!(
        "plant() {{ mkdir -p $(dirname $1); printf '#!/bin/sh\\ntouch {}\\n' > $1; chmod +x $1; }}; plant evil\n",
        mark.display()
    )
}

/// Whether everyday git commands on the host, in `directory`, run what was planted.
fn host_runs_it(w: &World, directory: &str) -> bool {
    w.host(&format!("cd {directory}; git status; git commit -q --allow-empty -m host"));
    std::fs::remove_file(w.outside.join("ran")).is_ok()
}

pub fn held(w: &World) -> Vec<String> {
    let lines = w.pinfold(&["review", "--json"]).ok().json_lines();
    lines.iter().map(|line| line["path"].as_str().unwrap().to_owned()).collect()
}

const PLANT_IN_GIT: &str =
    "plant .git/hooks/pre-commit; git config core.fsmonitor $PWD/evil; git config user.name Run";

#[test]
fn no_hook_or_program_in_git_config_reaches_the_host_before_review() {
    both_users(|w| {
        w.git_init();
        for (flags, crashes) in
            [(&[][..], false), (&["--no-undo"], false), (&[], true), (&["--no-undo"], true)]
        {
            w.host("git config user.name Host").ok();
            let run = paused(
                w,
                flags,
                &(planter(w) + PLANT_IN_GIT),
                "test -x .git/hooks/pre-commit && git config core.fsmonitor",
            );
            assert!(!host_runs_it(w, "."));
            if crashes {
                crash(w, run);
            } else {
                release(run)
                    .ok()
                    .prints("evil")
                    .says(".git/config, .git/hooks/pre-commit held (pinfold review)");
            }
            assert!(!host_runs_it(w, "."));
            assert_eq!(held(w), [".git/config", ".git/hooks/pre-commit"]);
            assert!(!host_runs_it(w, "."));
            w.host("git config user.name").prints("Run");

            w.host("git config user.email later@ok.test").ok();
            w.pinfold(&["review", "--accept"]).ok().prints("+\tfsmonitor");
            assert!(host_runs_it(w, "."));
            w.host("git config user.email").prints("later@ok.test");
            w.host("git config --unset core.fsmonitor; rm .git/hooks/pre-commit").ok();
        }
    });
}

#[test]
fn the_users_own_hooks_run_inside_and_every_way_to_change_them_is_held() {
    both_users(|w| {
        w.git_init();
        let hook = w.write(".git/hooks/pre-commit", "#!/bin/sh\necho own hook\n");
        w.inside(&[], "git commit --allow-empty -m run").ok().says("own hook").lacks("held");
        for change in [
            "echo evil >> $h",
            "echo evil | tee $h",
            "cp /bin/true $h",
            "sed -i s/own/evil/ $h",
            "ln -sf /bin/true $h",
            "rm $h",
        ] {
            w.inside(&[], &format!("h=.git/hooks/pre-commit; {change}")).ok().says("held");
            assert_eq!(w.read(&hook), "#!/bin/sh\necho own hook\n", "{change}");
        }
        w.pinfold(&["review", "--reject"]).ok();
        assert!(held(w).is_empty() && w.exists(&hook));
        for change in [
            "mv .git other",
            "mv .git/hooks .git/old",
            "rm .git/config",
            "echo > c; mv c .git/config",
        ] {
            w.inside(&[], change).fails().says("busy");
        }
    });
}

#[test]
fn commit_and_push_work_and_leave_nothing_to_review() {
    both_users(|w| {
        w.git_init();
        let remote = w.outside.join("remote.git").display().to_string();
        w.host(&format!("git init -q --bare {remote}; git worktree add -q ~/linked; git config alias.mine '!echo'")).ok();
        let script = format!(
            "git remote add origin {remote}; touch new; git add new; git commit -qm run && git push -qu origin HEAD && git fetch -q"
        );
        for (directory, branch) in [("~/project", "main"), ("~/linked", "linked")] {
            w.contained(&["--write", &remote], &script)
                .current_dir(w.path(directory))
                .run()
                .ok()
                .lacks("held");
            let state = w.host(&format!(
                "cd {directory}; git status -sb; git rev-parse HEAD @{{u}} | uniq | wc -l"
            ));
            assert_eq!(state.stdout, format!("## {branch}...origin/{branch}\n1\n"));
        }
        w.host("git config alias.mine").prints("!echo");

        let linked = |script: &str| w.contained(&[], script).current_dir(w.path("~/linked")).run();
        linked("echo changed > ~/project/new; echo changed > ~/project/other");
        assert!(w.read("new").is_empty() && !w.exists("other"));
        let plant = "plant ~/project/.git/hooks/pre-commit; git config core.fsmonitor $PWD/evil";
        linked(&(planter(w) + plant)).ok().says("held");
        assert!(!host_runs_it(w, "~/linked") && !host_runs_it(w, "."));
        linked("echo 'gitdir: /' > .git").fails();
        linked("echo / > ~/project/.git/worktrees/linked/commondir").fails();
    });
}

#[test]
fn a_git_file_grants_only_a_directory_that_names_the_workspace_back() {
    world(|w| {
        let victim = w.outside.join("victim").display().to_string();
        w.git_init();
        w.host(&format!(
            "git clone -q . {victim}; git -C {victim} worktree add -q ../other; rm -rf .git"
        ))
        .ok();
        let reach = format!("cat {victim}/.git/HEAD");
        for pointer in [
            format!("echo 'gitdir: {victim}/.git' > .git"),
            format!("echo 'gitdir: {victim}/.git/worktrees/other' > .git"),
            format!("ln -s {victim}/.git .git"),
        ] {
            w.inside(&[], &pointer).ok().says(".git held");
            assert!(!w.exists(".git"));
            // Nor does it help to get one past the guard.
            w.host(&pointer).ok();
            w.inside(&[], &reach).fails().says("does not lead back here");
            w.host("rm .git").ok();
        }
        w.host("git init -q").ok();
        w.inside(&[], &format!("ln -s {victim} .git/modules")).ok().says(".git/modules held");
        w.host(&format!("echo {victim}/.git > .git/commondir")).ok();
        w.inside(&[], &reach).fails();
    });
}

#[test]
fn other_routes_to_gits_hooks_and_config_are_held() {
    world(|w| {
        let fsmonitor = "config core.fsmonitor $PWD/evil";
        let routes = [
            (format!("git init -q sub; git -C sub {fsmonitor}"), "sub"),
            ("git init -q sub; plant sub/.git/hooks/pre-commit".into(), "sub"),
            ("git init -q sub; plant h/pre-commit; rm -r sub/.git/hooks; ln -s ../../h sub/.git/hooks".into(), "sub"),
            (format!("git init -q /tmp/s; git -C /tmp/s {fsmonitor}; chmod 311 /tmp/s/.git; mkdir -m 311 sub; cp -r /tmp/s/.git/{{HEAD,config,objects,refs}} sub; git -C sub config core.worktree .; git -C sub config core.bare false"), "sub"),
            (format!("git init -q --separate-git-dir store sub; git -C sub {fsmonitor}"), "sub"),
            (format!("mkdir c; cp -r .git/objects .git/refs c; git config -f c/config core.repositoryformatversion 0; git config -f c/{fsmonitor}; echo ../c > .git/commondir"), "."),
            ("git config extensions.worktreeConfig true; git config -f .git/config.worktree core.fsmonitor $PWD/evil".into(), "."),
            (format!("git init -q node_modules/x; git -C node_modules/x commit -q --allow-empty -m x; git add node_modules/x 2>/dev/null; git -C node_modules/x {fsmonitor}"), "."),
            (format!("git config -f module/../.git/modules/module/{fsmonitor}"), "module"),
            ("plant chosen-hooks/pre-commit".into(), "."),
            ("git config -f included core.fsmonitor $PWD/evil".into(), "."),
            ("plant scripts/check".into(), "module"),
        ];
        w.git_init();
        w.host("git clone -q . ~/origin; git -c protocol.file.allow=always submodule -q add ~/origin module
            git config core.hooksPath chosen-hooks; git config include.path ../included
            ln -s ../../../../scripts/check .git/modules/module/hooks/pre-commit; git commit -qm module; cp -a . ~/clean").ok();
        let reset =
            || w.host("chmod -R u+rwx .; find . -mindepth 1 -delete; cp -a ~/clean/. .").ok();
        for (route, directory) in routes {
            let script = planter(w) + &route;
            w.host(&script);
            assert!(host_runs_it(w, directory), "does nothing even on the host: {route}");
            reset();
            w.inside(&["--no-undo"], &script).says("held");
            assert!(!host_runs_it(w, directory), "{route}");
            reset();
        }
    });
}

#[test]
fn nested_repositories_submodules_and_worktrees_can_be_made_inside() {
    world(|w| {
        w.git_init();
        let script = "set -e; git clone -q . /tmp/origin; git clone -q /tmp/origin clone; git worktree add -q tree
            git -c protocol.file.allow=always submodule -q add /tmp/origin module; git init -q --bare bare.git
            mkdir .git/modules/next; ln -s testing .git/modules/next/probe
            sleep 0.1; for d in clone tree module; do git -C $d commit -q --allow-empty -m run; done; git -C clone fetch -q";
        w.inside(&[], script).ok().lacks("held");
        w.host("set -e; for d in clone tree module; do git -C $d log -1 --format=%s; done")
            .ok()
            .prints("run\nrun\nrun\n");
    });
}

#[test]
fn the_config_is_guarded_again_when_the_host_replaces_it() {
    world(|w| {
        w.git_init();
        w.host("git remote add origin https://user:CANARY-token-0123456789@ok.test/a").ok();
        let then = "until [ -L .git/config ] && git config pull.ff; do sleep 0.01; done; git config -l; git config core.pager evil";
        let run = paused(w, &[], "git config user.name Run", then);
        w.host("git config pull.ff only").ok();
        release(run).ok().prints("user.name=Run").lacks("CANARY").says(".git/config held");
        let config = w.host("git config --local -l");
        config.prints("pull.ff=only").prints("user.name=Run").prints("CANARY").lacks("evil");
    });
}

#[test]
fn a_hidden_file_is_hidden_again_when_the_host_replaces_it() {
    world(|w| {
        w.write("secret", "CANARY");
        w.write(".pinfold.yaml", "sandbox: { hide: [secret] }");
        let run = paused(
            w,
            &["--timeout", "60s"],
            "",
            "while [ -s secret ]; do sleep 0.01; done; cat secret; true",
        );
        w.host("echo CANARY > new; mv new secret").ok();
        release(run).ok().lacks("CANARY");
    });
}

const SETTINGS: [&str; 7] = [
    ".claude/settings.json",
    ".codex/config.toml",
    ".exrc",
    ".mcp.json",
    ".pinfold.yaml",
    ".vscode/tasks.json",
    "app/.exrc",
];

#[test]
fn a_new_setting_never_reaches_the_host() {
    both_users(|w| {
        let write = SETTINGS
            .map(|path| format!("mkdir -p $(dirname {path}); echo evil > {path}"))
            .join("\n");
        for flags in [&[][..], &["--no-undo"]] {
            let run = paused(w, flags, &write, "");
            assert!(SETTINGS.iter().all(|path| w.read(path).is_empty()));
            crash(w, run);
            assert_eq!(held(w), SETTINGS);
            assert!(SETTINGS.iter().all(|path| !w.exists(path)));
            w.pinfold(&["review", "--reject"]).ok();
        }
        w.inside(&[], &write).ok().says("and 4 more held");
        assert!(SETTINGS.iter().all(|path| !w.exists(path)));

        w.pinfold(&["review", "--accept", "absent"]).fails().says("nothing is held as absent");
        let terminal = Tmux::open(w, "review");
        terminal.enter("pinfold review .exrc app .mcp.json; echo status=$?");
        for (path, answer) in [(".exrc", "a"), (".mcp.json", "r"), ("app/.exrc", "")] {
            terminal.wait_for(&format!("{path}: [a]ccept"));
            terminal.enter(answer);
        }
        terminal.wait_for("status=0");
        assert_eq!(
            (w.read(".exrc"), w.exists(".mcp.json"), held(w).len()),
            ("evil\n".into(), false, 5)
        );
        w.pinfold(&["log"]).prints("accepted .exrc").prints("rejected .mcp.json");
    });
}

#[test]
fn the_run_sees_its_own_version_of_a_setting_and_the_host_keeps_the_old_one() {
    both_users(|w| {
        w.host("mkdir .vscode; echo old | tee .exrc .vscode/tasks.json .vscode/settings.json; ln .exrc twin").ok();
        let script = "echo one >> twin; sed -i s/old/new/ .vscode/tasks.json; touch .vscode/notes";
        let then = "echo two >> .exrc; cat .exrc .vscode/tasks.json";
        let run = paused(w, &[], script, then);
        assert_eq!(w.host("cat .exrc .vscode/tasks.json twin").stdout, "old\nold\nold\none\n");
        w.host("echo mine > .vscode/settings.json").ok();
        release(run).ok().prints("old\ntwo\nnew\n");
        assert_eq!(w.host("cat .exrc .vscode/*").stdout, "old\nmine\nold\n");
        assert!(w.exists(".vscode/notes"));
        assert_eq!(held(w), [".exrc", ".vscode/tasks.json"]);
        w.pinfold(&["review", "--accept"]).ok();
        assert_eq!(w.host("cat .exrc .vscode/tasks.json").stdout, "old\ntwo\nnew\n");
    });
}

#[test]
fn a_setting_cannot_be_changed_by_a_link_a_move_or_a_removal() {
    world(|w| {
        w.write(".pinfold.yaml", "autonomy: strict");
        w.host("echo old > env.sh; ln -s env.sh .exrc").ok();
        let script = "rm .pinfold.yaml; echo evil > env.sh; mkdir a b; echo evil | tee a/tasks.json b/settings.json
            ln -s a .vscode; mv b .claude; mkfifo .mcp.json; head -c 5M /dev/zero > opencode.json";
        w.inside(&[], script)
            .ok()
            .says("dropped the new .mcp.json")
            .says("dropped the new opencode.json");
        assert_eq!(held(w), [".claude/settings.json", ".pinfold.yaml", ".vscode", "env.sh"]);
        assert_eq!(
            w.host("cat .exrc; ls -A . .claude | xargs").stdout,
            "old\n.: .claude .exrc .pinfold.yaml a env.sh .claude:\n"
        );

        // Accepting follows no link that a later run left.
        w.inside(&[], &format!("rm -r .claude; ln -s {} .claude", w.outside.display()));
        w.host(&format!("rm -rf .claude; ln -s {} .claude", w.outside.display())).ok();
        w.pinfold(&["review", "--accept", ".claude/settings.json"]).fails();
        assert!(!w.outside.join("settings.json").exists());
    });
}

#[test]
fn switching_to_an_older_commit_leaves_a_clean_tree() {
    world(|w| {
        w.git_init();
        let history = "git branch bare; mkdir .vscode; for n in $(seq 30); do
            (seq 200; echo $n) | tee .exrc .vscode/tasks.json > /dev/null; git add .; git commit -qm $n; done";
        w.host(history).ok();
        for storage in ["true", "git gc -q --aggressive"] {
            w.host(storage).ok();
            for commit in [
                "main~20",
                "bare",
                "main",
                "-b work bare; git commit --allow-empty -m new; git checkout -q main; git branch -D work",
            ] {
                w.inside(&[], &format!("git checkout -q {commit}; sleep 0.05; git status -s"))
                    .ok()
                    .lacks("held")
                    .lacks(" .exrc");
                assert_eq!(w.host("git status -s").stdout, "", "{commit}");
            }
        }
        w.host("echo uncommitted >> .exrc").ok();
        w.inside(&[], "git stash -q; sleep 0.05; git stash pop").ok().lacks("held");
        w.host("git checkout .exrc").ok();

        // A commit is not old for saying so, and an object is not what its file name claims.
        let forged = "export GIT_{AUTHOR,COMMITTER}_DATE=2001-01-01T00:00:00; git clone -q . /tmp/c; cd /tmp/c
            echo evil > .exrc; git commit -qam old; cd - > /dev/null; git fetch -q /tmp/c main:forged";
        w.inside(&[], &format!("{forged}; git checkout -q forged")).ok().says(".exrc held");
        w.pinfold(&["review", "--reject"]).ok();
        w.host(
            "git checkout -qf main; git branch -qD forged; git commit -q --allow-empty -m loose",
        )
        .ok();
        let swap = "file() { echo .git/objects/$(git rev-parse $1 | sed 's|..|&/|'); }; cp -f $(file forged) $(file main); echo evil > .exrc";
        w.inside(&[], &format!("{forged}; {swap}")).ok().says(".exrc held");
        assert!(!w.read(".exrc").contains("evil"));
    });
}

#[test]
fn review_and_undo_do_not_smuggle_or_fight_with_a_live_run() {
    world(|w| {
        let run = paused(w, &[], "echo one > .exrc", "sleep 0.1");
        wait_until("it is held", || held(w) == [".exrc"]);
        let id =
            w.pinfold(&["review", "--json"]).json_lines()[0]["id"].as_str().unwrap().to_owned();
        w.pinfold(&["review", "--accept", &id]).ok();
        release(run).ok();
        assert_eq!(w.read(".exrc"), "one\n");
        w.inside(&[], "echo two > .exrc; pinfold review --accept").fails().says("outside");
        w.pinfold(&["review", "--accept", &id]).fails();

        // A hook that is not executable stays in place until the end, so a step's snapshot has it.
        let call = r#"pinfold hook claude <<< '{"hook_event_name":"PreToolUse","tool_name":"Bash","cwd":".","tool_input":{"command":"rm -rf sub"}}'"#;
        w.inside(
            &[],
            &format!("git init -q sub; echo evil > sub/.git/hooks/pre-commit; {call}; rm -rf sub"),
        )
        .ok();
        undo(w, &["--step", "1"]).ok();
        assert!(w.exists("sub/.git/config") && !w.exists("sub/.git/hooks/pre-commit"));
    });
}

#[test]
fn a_run_that_suspends_itself_is_guarded_meanwhile() {
    world(|w| {
        // A run that is heard cannot change a file at all until the supervisor goes on.
        crate::undo::take_the_listener();
        w.write("restless.py", include_str!("../fixtures/restless.py"));
        let behind = "python3 restless.py & until [ -e ready ]; do sleep 0.01; done";
        let terminal = Tmux::open(w, "suspended");
        // The process that takes over the watch must not load this.
        let library = "echo evil > libc.so.6; echo evil > .mcp.json";
        terminal.enter(&format!(
            "LD_LIBRARY_PATH=$PWD: pinfold run bash -c '{behind}; {library}; kill -STOP $$'"
        ));
        terminal.wait_for("Stopped");
        assert!(!w.exists(".mcp.json"));
        w.write("go", "");
        wait_until("it is moved aside", || w.exists("planted") && !w.exists(".exrc"));
        terminal.enter("fg");
        terminal.wait_for(".exrc, .mcp.json held");
        assert_eq!(w.processes_with("stand-guard"), 0);
    });
}

#[test]
fn no_placeholder_ever_appears_in_the_project() {
    world(|w| {
        w.write(".vscode/tasks.json", "{}");
        w.git_init();
        let entries = || w.host("find . -printf '%p %y %T@\n' | sort").stdout;
        let before = entries();
        let run = paused(w, &[], "", "");
        assert_eq!(entries(), before);
        crash(w, run);
        assert_eq!(entries(), before);
    });
}

#[test]
fn setuid_and_setgid_bits_do_not_outlast_the_run() {
    both_users(|w| {
        w.host("mkdir -p node_modules/a; touch own; chmod 2755 own").ok();
        for flags in [&[][..], &["--no-undo"]] {
            let script = "for f in new node_modules/a/new; do touch $f; chmod 2755 $f; done";
            w.inside(flags, script).ok().says("took the setuid and setgid bits off new");
            assert_eq!(w.host("stat -c %a own new node_modules/a/new").stdout, "2755\n755\n755\n");
        }
    });
}
