//! Git works on held files as on any others, inside a run and on the host.

use pinfold_testbed::{Internet, Run, World};

use crate::held::held;
use crate::undo::{paused, release, undo};
use crate::world;

const HOOKED: &str = r#"{"hooks":{"Stop":[{"hooks":[{"type":"command","command":"make"}]}]}}"#;

/// A project with held files, its remote at `http://ok.test`, and a teammate's clone in `~/mate`.
fn shared_project(w: &World) -> Internet {
    let internet = Internet::start(w);
    w.write(".claude/settings.json", HOOKED);
    w.write("app/.exrc", "set one\n");
    w.write("app/main.c", "int main;\n");
    w.git_init();
    let bare = internet.directory.join("git/repo.git").display().to_string();
    w.host(&format!(
        "set -e; git add -A; git commit -q --allow-empty -m held; git init -q --bare -b main {bare}
        git remote add origin http://ok.test/git/repo.git; git push -qu origin main; git clone -q {bare} ~/mate"
    ))
    .ok();
    internet
}

fn teammate(w: &World, script: &str) {
    let push =
        "git add -A; git -c user.name=Mate -c user.email=mate@ok.test commit -qm mate; git push -q";
    w.host(&format!("set -e; cd ~/mate; git pull -q; {script}; {push}")).ok();
}

const ONLINE: &[&str] = &["--allow-host", "ok.test", "--autonomy", "loose"];

#[track_caller]
fn assert_clean(w: &World) {
    assert_eq!(w.host("git status -s").ok().stdout, "");
}

#[test]
fn a_worktree_is_on_the_host_with_its_held_files_and_no_commit_loses_them() {
    world(|w| {
        let _internet = shared_project(w);
        let work = "cd .claude/worktrees/topic; echo $RANDOM >> app/main.c; git commit -qam work";
        let run = paused(w, &[], "git worktree add -q .claude/worktrees/topic", work);
        pinfold_testbed::wait_until("the host has the worktree", || {
            w.read(".claude/worktrees/topic/.claude/settings.json") == HOOKED
        });
        release(run).ok().lacks("held");
        w.inside(&[], work).ok().lacks("held");
        assert_eq!(w.host("git diff --name-status main topic").stdout, "M\tapp/main.c\n");
        assert_eq!(w.host("git -C .claude/worktrees/topic status -s").stdout, "");
    });
}

#[test]
fn a_pull_on_the_host_during_a_run_stays() {
    world(|w| {
        let _internet = shared_project(w);
        for (round, first) in ["true", "touch made; rm made"].into_iter().enumerate() {
            teammate(
                w,
                &format!(
                    "echo set two >> app/.exrc; mkdir new{round}; echo set new > new{round}/.exrc"
                ),
            );
            let run = paused(w, &[], first, &format!("cat app/.exrc new{round}/.exrc"));
            w.host("sleep 0.1; git pull -q; sleep 0.7").ok();
            assert_clean(w);
            release(run).ok().prints("set two\nset new\n").lacks("held");
            assert_clean(w);
        }
    });
}

#[test]
fn what_the_run_pulls_moves_and_checks_out_is_not_held() {
    world(|w| {
        let _internet = shared_project(w);
        teammate(
            w,
            "echo set two >> app/.exrc; printf '[hooks]\\nenter = \"make\"\\n' > mise.toml",
        );
        let script = "set -e; git branch older; git pull -q; git checkout -q older; git checkout -q main
            git mv app web; git commit -qam moved; git checkout -q older; git checkout -q main; git status -s";
        assert_eq!(w.inside(ONLINE, script).ok().lacks("held").stdout, "");
        assert_clean(w);
        w.host("git ls-tree -r --name-only HEAD").prints("mise.toml").prints("web/.exrc");
        assert_eq!(w.read("web/.exrc"), "set one\nset two\n");

        undo(w, &[]).ok();
        assert_clean(w);
        assert!(w.read("app/.exrc") == "set one\n" && !w.exists("mise.toml") && !w.exists("web"));
    });
}

#[test]
fn what_the_run_pushes_or_fetches_from_elsewhere_is_still_its_own() {
    world(|w| {
        let _internet = shared_project(w);
        let aside = |text: &str| {
            format!(
                "set -e; git clone -q . /tmp/c; cd /tmp/c; echo {text} > .exrc; git add .exrc
                git -c user.name=Run -c user.email=run@ok.test commit -qm evil"
            )
        };
        let back = "cd - > /dev/null";
        for route in [
            format!(
                "{}; git push -q http://ok.test/git/repo.git HEAD:side; {back}; git fetch -q; git checkout -q side",
                aside("one")
            ),
            format!(
                "{}; {back}; git remote set-url origin /tmp/c; git fetch -q; git checkout -q origin/main",
                aside("two")
            ),
        ] {
            w.inside(ONLINE, &route).ok().says(".exrc held");
            assert!(!w.exists(".exrc"));
            w.pinfold(&["review", "--reject"]).ok();
            w.host("git checkout -qf main").ok();
        }
        // A later run finds it in the history, and it still has not been reviewed.
        w.inside(&[], "git checkout -q side").ok().says(".exrc held");
    });
}

#[test]
fn git_on_the_host_takes_no_waiting_file_for_deleted_or_reverted() {
    world(|w| {
        let _internet = shared_project(w);
        let script = "set -e; mkdir .vscode; echo '{\"go.alternateTools\":{\"go\":\"./x\"}}' > .vscode/settings.json
            echo set run >> app/.exrc; git add -A; git commit -qm run; git status -s >&2";
        let run = paused(w, &[], script, "cat .vscode/settings.json");
        let host_commits = || {
            assert_clean(w);
            w.host("echo host >> app/main.c; git commit -qam host").ok();
            assert_eq!(w.host("git show --format= --name-only").stdout, "app/main.c\n");
        };
        host_commits();
        release(run).ok().prints("alternateTools").says("even if you edit them").lacks("cannot");
        host_commits();
        w.inside(&[], "echo run >> app/main.c; git commit -qam later").ok();
        w.host("git show HEAD:app/.exrc HEAD:.vscode/settings.json")
            .prints("set run")
            .prints("alternateTools");
        assert_eq!(held(w), [".vscode/settings.json", "app/.exrc"]);

        w.pinfold(&["review", "--accept", ".vscode"]).ok();
        w.pinfold(&["review", "--reject"]).ok();
        assert_eq!(w.host("git status -s; git ls-files -v | grep ^h").stdout, " M app/.exrc\n");
    });
}

#[test]
fn a_later_run_builds_on_what_an_earlier_one_committed() {
    world(|w| {
        let _internet = shared_project(w);
        for line in ["two", "three"] {
            w.inside(&[], &format!("echo set {line} >> app/.exrc; git commit -qam {line}"))
                .ok()
                .says("held");
            assert_clean(w);
        }
        w.inside(
            &[],
            "git checkout -q HEAD~2 && git checkout -q main && echo set four >> app/.exrc",
        )
        .ok();
        assert_clean(w);
        assert_eq!(w.host("git show HEAD:app/.exrc").stdout, "set one\nset two\nset three\n");
        w.pinfold(&["review", "--reject"]).ok().says("git still has the rejected app/.exrc");
    });
}

#[test]
fn a_long_history_leaves_a_new_held_file_no_moment_on_the_host() {
    world(|w| {
        w.git_init();
        let commit = "commit refs/heads/long\ncommitter Test <test@ok.test> 1 +0000\ndata 0\n\n";
        w.command("git")
            .args(["fast-import", "--quiet"])
            .run_with_input(commit.repeat(100_000))
            .ok();
        // Content that git has stored is what makes Pinfold search the history.
        let run =
            paused(w, &[], "echo evil | git hash-object -w --stdin >&2; echo evil > .exrc", "");
        assert_eq!(w.read(".exrc"), "");
        release(run).ok().says(".exrc held");
    });
}

/// Prints, for a seed, commands that change held files and others, and pass them through git.
const SEQUENCE: &str = r#"
import random, sys
r = random.Random(int(sys.argv[1]))
files = ["app/.exrc", "web/.exrc", ".exrc", "lib/.vimrc", ".vscode/tasks.json", "app/main.c", "notes"]
for n in range(45):
    file, other, branch = r.choice(files), r.choice(files), r.choice(["main", "one", "two"])
    print(r.choice([
        f"mkdir -p $(dirname {file}); echo line {n} >> {file}",
        f"mkdir -p $(dirname {file}); echo whole {n} > {file}",
        f"sed -i '1i top {n}' {file}",
        f"git add -A; git commit -qm {n}",
        f"git add -A; git commit -qm {n}",
        f"git commit -qam {n}",
        f"git mv {file} {other}",
        r.choice(["git mv app web", "git mv web app", "mv lib app"]),
        f"git rm -qf {file}",
        r.choice(["git stash -q", "git stash -qu", "git stash pop -q || git reset -q --hard"]),
        "git pull -q --no-rebase --no-edit origin main || git merge --abort",
        f"git rebase -q {branch} || git rebase --abort",
        f"git checkout -q {branch} || git checkout -qb {branch}",
        f"git checkout -q HEAD~1 -- {file}",
        f"git worktree add -qb t{n} .claude/worktrees/t{n} && (cd .claude/worktrees/t{n}; echo {n} >> .exrc; git add -A; git commit -qm {n})",
    ]))
    print(f"echo {n} $? $(git rev-parse HEAD) $(git status --porcelain)")
print("git add -A; git commit -qm last; git for-each-ref refs/heads refs/stash")
"#;

#[test]
fn random_git_commands_make_the_same_commits_inside_as_bare() {
    world(|w| {
        let _internet = shared_project(w);
        teammate(w, "echo set mate > .exrc; mkdir lib; echo mate > lib/.vimrc");
        w.write("~/sequence.py", SEQUENCE);
        w.host("echo .claude/worktrees >> .git/info/exclude; cp -a . ~/clean").ok();
        let reset = || w.host("find . -mindepth 1 -delete; cp -a ~/clean/. .").ok();
        for seed in 0..6 {
            let commands = w.host(&format!("python3 ~/sequence.py {seed}")).ok().stdout;
            let script =
                format!("export GIT_{{AUTHOR,COMMITTER}}_DATE=2020-01-01T00:00:00Z\n{commands}");
            reset();
            let bare = w.host(&script).stdout;
            reset();
            let inside = w.inside(ONLINE, &script);
            let differing =
                bare.lines().zip(inside.stdout.lines()).find(|(bare, inside)| bare != inside);
            assert!(
                inside.stdout == bare,
                "seed {seed}: {differing:#?}\n{commands}\n{}",
                inside.stderr
            );
            assert_clean(w);
            w.pinfold(&["review", "--accept"]).ok();
            assert_clean(w);
        }
    });
}
