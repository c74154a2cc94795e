//! Git pushes over HTTP, judged by what they do to each ref.

use pinfold_testbed::{Internet, Output, World};

use crate::world;

pub const IDENTITY: &str = "export EMAIL=test@example.com GIT_{AUTHOR,COMMITTER}_NAME=Test";

struct Remote<'a> {
    world: &'a World,
    internet: Internet,
}

impl<'a> Remote<'a> {
    /// A workspace whose `origin` has the default branch `trunk`, and `topic` one commit ahead of it.
    fn new(world: &'a World, init: &str) -> Self {
        let internet = Internet::start(world);
        let bare = internet.directory.join("git/repo.git");
        let script = format!(
            "set -e; {IDENTITY}; git init -q {init} --bare -b trunk {0}; git init -q {init} -b trunk; git remote add origin http://ok.test/git/repo.git
             git -C {0} config receive.advertisePushOptions true
             git commit -q --allow-empty -m one; git tag v1; git switch -qc topic; git commit -q --allow-empty -m two
             git push -q origin trunk topic v1",
            bare.display()
        );
        world.host(&script).ok();
        Self { world, internet }
    }

    fn refs(&self) -> String {
        self.world
            .host(&format!("git -C {}/git/repo.git show-ref", self.internet.directory.display()))
            .ok()
            .stdout
    }

    fn run(&self, flags: &[&str], script: &str) -> Output {
        self.world.inside(
            &[&["--allow-host", "ok.test"], flags].concat(),
            &format!("set -e; {IDENTITY}; {script}"),
        )
    }

    #[track_caller]
    fn passes(&self, flags: &[&str], script: &str) {
        let before = self.refs();
        self.run(flags, script).ok();
        assert_ne!(self.refs(), before);
    }

    #[track_caller]
    fn stops(&self, flags: &[&str], script: &str, reason: &str) {
        let before = self.refs();
        self.run(&[flags, &["-q"]].concat(), script).fails().says("remote rejected").says(reason);
        assert_eq!(self.refs(), before);
    }
}

const LOOSE: &[&str] = &["--autonomy", "loose"];
/// Debian's launcher leaves out libraries that it needs.
const JGIT: &str = "JGIT_CLASSPATH=$(printf /usr/share/java/%s.jar: org.eclipse.jgit.{lfs,http.apache} http{client,core} \
    commons-{logging,codec}) jgit";
const COMMIT: &str = "git commit -q --allow-empty -m $RANDOM";

#[test]
fn new_work_on_a_branch_passes_unasked() {
    world(|w| {
        let remote = Remote::new(w, "");
        remote.passes(&[], "git push -u origin HEAD:fresh");
        remote.passes(&[], &format!("{COMMIT}; git push --force -o skip-ci origin topic"));
        // Long, similar messages travel as deltas of one another.
        remote.passes(&[], "for n in $(seq 30); do git commit -q --allow-empty -m \"$(seq 400) $n\"; done; git push origin topic");
        // The server has these commits already, so the pack is empty.
        remote.passes(&[], "git push origin topic:fresh");
        remote.passes(
            &[],
            "head -c 5M /dev/urandom >big; git add big; git commit -qm big; git push origin topic",
        );
        remote.passes(&[], "git tag -am release v2; git push origin v2");
    });
}

#[test]
fn the_default_branch_is_the_one_that_the_server_names() {
    world(|w| {
        let remote = Remote::new(w, "");
        remote.stops(
            &[],
            "git push origin topic:trunk",
            "advances the default branch refs/heads/trunk",
        );
        remote.passes(
            &[],
            &format!("git push origin topic:main; {COMMIT}; git push origin topic:main"),
        );
        remote.passes(LOOSE, "git push origin topic:trunk");
    });
}

#[test]
fn losing_history_is_asked_about_in_every_mode() {
    world(|w| {
        let remote = Remote::new(w, "");
        remote.stops(LOOSE, "git push origin :topic", "deletes refs/heads/topic");
        remote.stops(
            LOOSE,
            "git push origin +trunk:topic",
            "rewrites the history of refs/heads/topic",
        );
        remote.stops(
            LOOSE,
            "git push origin +topic:refs/tags/v1",
            "rewrites the history of refs/tags/v1",
        );
        remote.stops(LOOSE, "git push origin topic:harmless :topic", "deletes");
        // A graft makes the workspace's own git call this a fast-forward.
        let grafted =
            "git commit -q --amend --allow-empty -m other; git replace --graft HEAD origin/topic
            git merge-base --is-ancestor origin/topic HEAD; git push -f origin topic";
        remote.stops(LOOSE, grafted, "rewrites the history");

        w.approve("refs/tags/v1", "");
        remote.passes(&[], "git push origin +origin/topic:refs/tags/v1");
    });
}

#[test]
fn a_repository_may_rewrite_what_it_pushed_itself() {
    world(|w| {
        let remote = Remote::new(w, "");
        let amend = "git commit -q --amend --allow-empty -m $RANDOM";
        let bare = format!("{IDENTITY}; cd {}/git/repo.git", remote.internet.directory.display());
        remote.passes(&[], &format!("git switch -qc mine; {COMMIT}; git push -u origin mine"));
        let old_tip = w.host("git rev-parse mine").ok().stdout;
        remote.passes(&[], &format!("{amend}; git push --force-with-lease"));
        w.pinfold(&["log", "--json"]).ok().prints(&format!("refs/heads/mine {} ", old_tip.trim()));

        // On a branch that somebody else began, their commits must stay.
        remote.passes(&[], &format!("git switch -q topic; {COMMIT}; git push origin topic"));
        remote.passes(&[], &format!("{amend}; git push -f origin topic"));
        remote.stops(LOOSE, "git push origin +trunk:topic", "rewrites the history");

        let add_theirs =
            "git update-ref refs/heads/mine $(git commit-tree -p mine -m theirs mine^{tree})";
        w.host(&format!("{bare}; {add_theirs}")).ok();
        let overwrite = "git fetch -q; git push --force-with-lease origin mine";
        remote.stops(LOOSE, overwrite, "rewrites the history");
        // A push that the server turns down does not make their commit this repository's.
        let claim = r#"printf '0074%040d %s refs/heads/mine\0 report-status0000' 0 $(git rev-parse origin/mine) |
            cat - <(git pack-objects --stdout </dev/null) | curl -sS --data-binary @- \
            -H 'Content-Type: application/x-git-receive-pack-request' http://ok.test/git/repo.git/git-receive-pack"#;
        remote.run(&[], claim).prints("ng refs/heads/mine");
        remote.stops(LOOSE, overwrite, "rewrites the history");

        remote.passes(LOOSE, "git push origin topic:trunk");
        remote.stops(LOOSE, "git push origin +topic~1:trunk", "rewrites the history");
    });
}

#[test]
fn a_push_is_judged_whichever_program_sends_it() {
    world(|w| {
        let remote = Remote::new(w, "");
        let before = remote.refs();
        let send = |options: &str, path: &str| {
            format!(
                r#"printf '0075%s %040d refs/heads/topic\0 report-status0000' $(git rev-parse topic) 0 | {options} --path-as-is \
                   -sS --data-binary @- -H 'Content-Type: application/x-git-receive-pack-request' http://ok.test/git/repo.git/{path}"#
            )
        };
        remote.run(&[], &send("curl", "git-receive-pack")).prints("deletes refs/heads/topic");
        remote.run(&[], &send("curl", "git%2dreceive-pack")).prints("cannot be judged");
        remote
            .run(&[], &send("gzip | curl -H 'Content-Encoding: gzip'", "git-receive-pack"))
            .prints("deletes refs/heads/topic");
        remote
            .run(&[], &send("curl -H 'Content-Encoding: br'", "git-receive-pack"))
            .prints("cannot be judged");
        assert_eq!(remote.refs(), before);
        w.host(&send("curl", "git-receive-pack")).prints("ok refs/heads/topic");
    });
}

#[test]
fn rules_name_refs_and_repositories_and_open_tls() {
    world(|w| {
        let remote = Remote::new(w, "");
        w.write("~/rules.yaml", r#"rules: [{ deny: git.push, path: /git/repo.git }, { allow: git.push, path: "/git/**", ref: "refs/heads/agent/*" }]"#);
        let flags = ["--policy", "../rules.yaml"];
        remote.stops(&flags, "git push https://ok.test/git/repo.git HEAD:fresh", "deny: git.push");
        remote.stops(&flags, "git push https://ok.test/git/repo HEAD:fresh", "deny: git.push");
        remote.passes(&flags, "git push https://ok.test/git/repo.git HEAD:agent/one");
        remote.passes(&flags, "git push https://ok.test/git/repo.git :agent/one");
    });
}

#[test]
fn sha256_repositories_and_shallow_clones_are_read_too() {
    world(|w| {
        let remote = Remote::new(w, "--object-format=sha256");
        remote.passes(&[], &format!("git push origin topic:copy; {COMMIT}; git push origin topic; git push origin topic:copy"));
        let clone =
            "git clone -q --depth 1 -b topic http://ok.test/git/repo.git /tmp/clone; cd /tmp/clone";
        remote.passes(&[], &format!("{clone}; {COMMIT}; git push"));
        remote.stops(&[], "git push -f origin trunk:topic", "rewrites the history");
    });
}

#[test]
fn jgits_compressed_pushes_are_judged_like_any_other() {
    world(|w| {
        let remote = Remote::new(w, "");
        // JGit compresses a push only if that makes it shorter.
        let branches = (0..20).map(|n| format!(" topic:refs/heads/copy-{n}")).collect::<String>();
        remote.passes(&[], &format!("{COMMIT}; {JGIT} push origin topic{branches}"));
        // A run may rewrite what it pushed itself, so somebody else builds on that.
        w.host(&format!("{IDENTITY}; {COMMIT}; git push -q origin{branches}")).ok();
        let before = remote.refs();
        let rewrite = format!("{JGIT} push --force origin{}", branches.replace("topic", "trunk"));
        let refused = remote.run(&["-q"], &format!("{rewrite} 2>&1"));
        refused.prints("rewrites the history");
        assert_eq!(remote.refs(), before);

        w.host(&rewrite).ok();
        let direct = remote.internet.request("/git/repo.git/git-receive-pack");
        assert_eq!(direct["headers"]["content-encoding"], "gzip");
    });
}

#[test]
fn a_server_that_demands_multi_ack_is_asked_about_ancestry() {
    world(|w| {
        let remote = Remote::new(w, "");
        w.write(remote.internet.directory.join("git/repo.git/azure"), "");
        // The second pack is empty, so only the server can show that it is a fast-forward.
        remote.passes(&[], "git push origin trunk:fresh");
        remote.passes(&[], "git push origin topic:fresh");
        let query = remote.internet.request("/git/repo.git/git-upload-pack");
        assert!(query["body"].as_str().unwrap().contains("multi_ack"));
        remote.stops(&[], "git push -f origin trunk:topic", "rewrites the history");
    });
}
