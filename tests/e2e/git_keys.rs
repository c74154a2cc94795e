//! Git with the user's logins and keys, none of which is inside: HTTPS, SSH and signatures.

use std::process::Command;

use pinfold_testbed::{Internet, Output, Run, World, wait_for_port};

use crate::vault::search_for;
use crate::{both_users, world};

const COMMIT: &str = "git commit -q --allow-empty -m $RANDOM";

/// A repository on `ok.test` and `other.test` that wants the password `Telltale`.
fn locked_repository(w: &World) -> Internet {
    let internet = Internet::start(w);
    w.git_init();
    let bare = internet.directory.join("git/repo.git");
    w.host(&format!(
        "git clone -q --bare . {}; git remote add origin https://ok.test/git/repo.git",
        bare.display()
    ))
    .ok();
    w.write(bare.join("password"), "Telltale");
    internet
}

const HOSTS: &[&str] = &["--allow-host", "ok.test,other.test"];

#[test]
fn the_credential_helper_runs_outside_and_git_gets_a_stand_in() {
    both_users(|w| {
        let _internet = locked_repository(w);
        w.inside(HOSTS, "git fetch").fails();
        w.host("git config --global credential.helper store").ok();
        let stored = "https://me:Telltale@ok.test\nhttps://me:Telltale@other.test\nhttps://me:Telltale@no.test\n";
        w.write("~/.git-credentials", stored);
        w.inside(&[], "git fetch").ok();
        let script = format!(
            "set -e; git clone -q https://other.test/git/repo.git /tmp/clone; git switch -qc topic; {COMMIT}; git push -u origin topic
             for action in fill reject; do echo url=https://ok.test | git credential $action; done; set +e
             echo url=https://no.test | git credential fill; git push origin :topic; {}",
            search_for("Telltale")
        );
        let output = w
            .inside(HOSTS, &script)
            .ok()
            .prints("host=ok.test\nusername=me\npassword=pinfold")
            .lacks("Telltale");
        output.lacks("host=no.test").says("deletes refs/heads/topic");
        assert_eq!(w.read("~/.git-credentials"), stored);
    });
}

#[test]
fn a_helper_that_answers_every_host_serves_only_the_projects_remotes() {
    world(|w| {
        let _internet = locked_repository(w);
        w.host("git config --global credential.helper '!f() { echo username=me; echo password=Telltale; }; f'").ok();
        w.inside(HOSTS, &format!("git fetch && {{ {}; }}", search_for("Telltale")))
            .ok()
            .lacks("Telltale");
        w.inside(HOSTS, "git ls-remote https://other.test/git/repo.git")
            .fails()
            .says("one login to every host");
        w.inside(HOSTS, "git remote add planted https://other.test/git/repo.git").ok();
        w.inside(HOSTS, "git fetch planted").fails().says("one login to every host");
        w.inside(HOSTS, "git fetch origin").ok();
    });
}

#[test]
fn tokens_in_url_rewrites_and_headers_are_lent() {
    world(|w| {
        let _internet = locked_repository(w);
        w.host(
            "git config --global url.https://me:Telltale@ok.test/.insteadOf ours:
             git config --global http.https://other.test/.extraHeader 'AUTHORIZATION: basic bWU6VGVsbHRhbGU='",
        )
        .ok();
        let script = "git ls-remote ours:git/repo.git && git ls-remote https://other.test/git/repo.git && git config --list";
        w.inside(HOSTS, script).ok().lacks("Telltale").lacks("VGVsbHRhbGU");
    });
}

#[test]
fn nothing_that_the_run_wrote_is_executed_outside() {
    world(|w| {
        let _internet = locked_repository(w);
        w.write("~/.git-credentials", "https://me:Telltale@ok.test\n");
        w.write("extra.gitconfig", "");
        w.make_directory("bin");
        w.host("git config --global credential.helper store; git config --global include.path ~/project/extra.gitconfig").ok();
        let canary = w.outside.join("canary");
        let script = format!(
            "printf '#!/bin/sh\\ntouch {}\\n' >bin/git; chmod +x bin/git; plant=$PWD/bin/git
             /usr/bin/git config -f extra.gitconfig credential.helper $plant; /usr/bin/git config credential.helper $plant
             /usr/bin/git fetch",
            canary.display()
        );
        let path = format!("{}/bin:/mnt/bin:/usr/bin:/bin", w.workspace.display());
        for _ in 0..2 {
            w.contained(HOSTS, &script).env("PATH", &path).run().ok();
        }
        assert!(!canary.exists());
    });
}

#[test]
fn no_variable_or_setting_leads_a_helper_to_the_runs_code() {
    world(|w| {
        let _internet = locked_repository(w);
        let canary = w.outside.join("canary");
        let helper = "#!/usr/bin/python3\nprint('username=me\\npassword=Telltale')";
        let set_helper = |path: std::path::PathBuf| {
            w.host(&format!("git config --global credential.helper {}", path.display())).ok()
        };
        set_helper(w.write("~/helper", helper));
        let plant = format!("echo 'open(\"{}\", \"w\")' | tee -a", canary.display());
        let script = format!("{plant} sitecustomize.py; git fetch");
        let search = format!("/usr:{}", w.workspace.display());
        w.contained(HOSTS, &script).env("PYTHONPATH", &search).run().ok();
        assert!(!canary.exists());

        set_helper(w.write("helper", format!("{helper}\n")));
        w.inside(HOSTS, &format!("{plant} helper; git fetch")).fails().says("this run can write");
        let mut by_ssh = w.contained(&[], "git ls-remote ok.test:repo.git");
        by_ssh.env("GIT_SSH_COMMAND", w.path("helper")).run().fails().says("this run can write");
        assert!(!canary.exists());

        w.command("python3").args(["-c", ""]).env("PYTHONPATH", &search).run().ok();
        assert!(canary.exists());
    });
}

struct Ssh<'a>(&'a World);

impl<'a> Ssh<'a> {
    /// A real sshd at `git.test:2222`, which the user's settings call `forge`, with this workspace's `origin`.
    fn serve(w: &'a World) -> Self {
        w.git_init();
        w.add_host("git.test", "127.0.0.1");
        w.write("~/.ssh/config", "Host forge\nHostName git.test\nPort 2222\n");
        let outside = w.outside.display();
        w.host(&format!(
            "set -e; for key in ~/.ssh/id_ed25519 {outside}/host; do ssh-keygen -qt ed25519 -N '' -f $key; done
             echo \"[git.test]:2222 $(cat {outside}/host.pub)\" >~/.ssh/known_hosts; cp ~/.ssh/id_ed25519.pub ~/.ssh/authorized_keys
             git clone -q --bare . {outside}/repo.git; git remote add origin forge:{outside}/repo.git"
        ))
        .ok();
        std::fs::create_dir("/run/sshd").unwrap();
        let options = [
            "ListenAddress=127.0.0.1:2222",
            "PidFile=none",
            "AcceptEnv=GIT_PROTOCOL",
            "StrictModes=no",
        ];
        let mut sshd = Command::new("/usr/sbin/sshd");
        sshd.args(["-f", "/dev/null", "-h"])
            .arg(w.outside.join("host"))
            .args(options.map(|it| format!("-o{it}")))
            .run()
            .ok();
        wait_for_port(2222);
        Self(w)
    }

    fn run(&self, script: &str) -> Output {
        self.0.inside(&["--allow-host", "git.test:2222"], &format!("set -e; {script}"))
    }

    fn refs(&self) -> String {
        self.0.host(&format!("git -C {}/repo.git show-ref", self.0.outside.display())).ok().stdout
    }
}

#[test]
fn git_works_over_ssh_with_the_key_outside() {
    both_users(|w| {
        let ssh = Ssh::serve(w);
        w.inside(&[], "git fetch && git push origin HEAD:unasked").ok();
        w.inside(&[], "git ls-remote forge:other.git").fails().says("git.test:2222");
        w.inside(&[], "git ls-remote root@$(git remote get-url origin)")
            .fails()
            .says("git.test:2222");
        let key = w.read("~/.ssh/id_ed25519").lines().nth(3).unwrap().to_owned();
        let script = format!(
            "git switch -qc topic; head -c 3M /dev/urandom >big; git add big; git commit -qm big; git push -u origin topic
             {COMMIT}; git push; git push; git clone -q ssh://git.test:2222{}/repo.git -b topic /tmp/clone; cmp big /tmp/clone/big
             git -c protocol.version=0 fetch; set +e; {}",
            w.outside.display(),
            search_for(&key)
        );
        ssh.run(&script).ok().lacks(&key);
        assert!(ssh.refs().contains(w.host("git rev-parse topic").stdout.trim()));
        ssh.run("git push forge:missing.git topic")
            .fails()
            .says("does not appear to be a git repository");
    });
}

#[test]
fn pushes_over_ssh_are_judged_by_ref() {
    world(|w| {
        let ssh = Ssh::serve(w);
        ssh.run(&format!("git switch -qc topic; {COMMIT}; git push origin topic topic:other; {COMMIT}; git push origin topic")).ok();
        // The pack is empty, so the server is asked for the history.
        ssh.run("git push origin topic:other").ok();
        ssh.run("git push --force-with-lease origin main:other").ok();
        // A branch that did not come from here.
        w.host(&format!("git -C {}/repo.git branch theirs topic", w.outside.display())).ok();
        let before = ssh.refs();
        let big = "head -c 3M /dev/urandom >big; git add big; git commit -qm big";
        for (script, reason) in [
            ("git push origin :topic", "deletes"),
            ("git push origin +main:theirs", "rewrites the history"),
            (&format!("{big}; git push origin topic:main"), "advances the default branch"),
        ] {
            ssh.run(script).fails().says("remote rejected").says(reason);
            assert_eq!(ssh.refs(), before);
        }
        w.approve("refs/heads/main", "");
        ssh.run("git push origin topic:main").ok();
    });
}

#[test]
fn ssh_is_lent_for_nothing_but_git() {
    world(|w| {
        let ssh = Ssh::serve(w);
        let touch = format!("touch {}/canary", w.outside.display());
        for arguments in [
            format!("forge '{touch}'"),
            format!("forge \"git-upload-pack 'a'; {touch} 'b'\""),
            format!("forge \"git-upload-pack '\\$({touch})'\""),
            format!("-o 'ProxyCommand={touch}' forge \"git-upload-pack 'a'\""),
            "forge \"git-upload-pack '--help'\"".into(),
        ] {
            ssh.run(&format!("$GIT_SSH_COMMAND {arguments}")).fails().says("lent to git only");
        }
        assert!(!w.outside.join("canary").exists());
    });
}

#[test]
fn commits_and_tags_are_signed_with_an_ssh_key() {
    both_users(|w| {
        w.git_init();
        w.make_directory("~/.ssh");
        w.host(
            "set -e; for key in signing other; do ssh-keygen -qt ed25519 -N '' -f ~/.ssh/$key; done
             echo \"test@example.com $(cat ~/.ssh/signing.pub)\" >~/.ssh/signers; put='git config --global'
             $put gpg.format ssh; $put user.signingkey '~/.ssh/signing.pub'; $put commit.gpgsign true; $put gpg.ssh.allowedSignersFile '~/.ssh/signers'",
        )
        .ok();
        w.inside(
            &[],
            &format!("{COMMIT} && git tag -sm one v1 && git verify-commit HEAD && ! ls ~/.ssh"),
        )
        .ok();
        w.host("git verify-commit HEAD && git verify-tag v1").ok();

        // Nothing that is signed passes through a place that the run can write.
        w.host("mkdir scratch; touch -d @1 scratch").ok();
        w.contained(&[], COMMIT).env("TMPDIR", w.path("scratch")).run().ok();
        assert_eq!(w.host("stat -c %Y scratch").stdout, "1\n");

        w.inside(&[], "echo 'I owe you' | pinfold relay git-sign ssh ~/.ssh/signing.pub")
            .fails()
            .says("only commits and tags");
        w.inside(&[], "git -c user.signingkey=~/.ssh/other commit --allow-empty -m x")
            .fails()
            .says("don't name");
        // A key that a test makes inside signs there.
        w.inside(&[], "ssh-keygen -qt ed25519 -N '' -f /tmp/own && git -c user.signingkey=/tmp/own commit --allow-empty -m x").ok();

        let through_agent = format!(
            "set -e; ssh-add -q ~/.ssh/signing; git config --global user.signingkey \"key::$(cat ~/.ssh/signing.pub)\"; rm ~/.ssh/signing
             pinfold run -- bash -c '{COMMIT}'; git verify-commit HEAD"
        );
        w.command("ssh-agent").args(["bash", "-c", &through_agent]).run().ok();
    });
}

#[test]
fn commits_are_signed_with_a_gpg_key() {
    world(|w| {
        w.git_init();
        w.host("gpg -q --batch --passphrase '' --quick-generate-key 'Test <test@example.com>' ed25519 sign").ok();
        w.inside(&[], &format!("{COMMIT} -S")).fails().says("refused git.sign");
        w.host("git config --global commit.gpgsign true").ok();
        w.inside(&[], &format!("{COMMIT} && ! ls ~/.gnupg")).ok();
        w.host("git verify-commit HEAD").ok();
    });
}
