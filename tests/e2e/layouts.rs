//! Other machines, imitated by their files, their mounts or their kernels' answers.

use std::process::{Command, Stdio};

use pinfold_testbed::{Internet, Output, Run, World, wait_until};

use crate::{both_users, world};

#[track_caller]
fn as_root(script: &str) {
    Command::new("bash").args(["-ec", script]).run().ok();
}

/// Moves the test into a root directory of its own, in which it can make and replace entries.
/// `left_out` are not taken over from the real one.
fn own_root(left_out: &str) {
    as_root(&format!(
        r#"mkdir /run/root; mount -t tmpfs -o mode=755 none /run/root; mount --make-unbindable /run/root; cd /run/root
        for name in $(ls /); do
            if [[ " {left_out} " == *" $name "* ]]; then continue
            elif [ -L /$name ]; then cp -P /$name .
            elif [ -d /$name ]; then mkdir $name; mount --rbind /$name $name
            fi
        done
        mkdir old; pivot_root . old; umount -l /old; mount --make-private /"#
    ));
}

/// Lets the test add to a directory of the system. What the script makes takes the place of what is there.
fn overlay(directory: &str, script: &str) {
    as_root(&format!(
        "layer=$(mktemp -d); mkdir $layer/upper $layer/work; cd $layer/upper; {script}
         mount -t overlay -o lowerdir={directory},upperdir=$layer/upper,workdir=$layer/work,userxattr none {directory}"
    ));
}

/// Makes a script that prints its name and `ran`.
fn program(path: &str, interpreter: &str) {
    as_root(&format!(
        r#"mkdir -p $(dirname {path}); printf '#!{interpreter}\necho ${{0##*/}} ran\n' > {path}; chmod 755 {path}"#
    ));
}

/// `pinfold run`, on a kernel that answers Landlock's first call in this way. A process's first asks for the version.
fn with_landlock(w: &World, answer: &str, command: &str) -> Output {
    let call = "landlock_create_ruleset";
    w.host(&format!(
        "strace -fo /dev/null -e {call} -e inject={call}:{answer} pinfold run {command}"
    ))
}

#[test]
fn a_landlock_that_rejects_the_signal_scope_still_confines() {
    world(|w| {
        // A kernel before version 6 is not asked for the scope, and its answer stands.
        let output = with_landlock(w, "error=EINVAL:when=2", "bash -c 'echo ran; touch /new'");
        if pinfold_sandbox::landlock_version().unwrap() >= 6 {
            output.exits(1).prints("ran").says("Permission denied");
        } else {
            output.exits(125).lacks("5.19");
        }
    });
}

#[test]
fn without_the_signal_scope_a_run_cannot_disturb_its_init() {
    world(|w| {
        // The kernel lets a traced init be stopped, so SIGSTOP is sent only where nothing need be imitated.
        let is_old = pinfold_sandbox::landlock_version().unwrap() < 6;
        let signals = if is_old { "{1..64}" } else { "{1..18} {20..64}" };
        let script = format!("for n in {signals}; do kill -$n 1; done; echo sent; sleep 30");
        let output = if is_old {
            w.inside(&["--timeout", "5s"], &script)
        } else {
            with_landlock(w, "retval=2:when=1", &format!("--timeout 5s bash -c '{script}'"))
        };
        output.prints("sent").lacks("not permitted").exits(124);
    });
}

#[test]
fn a_missing_landlock_is_named_with_its_own_fix() {
    world(|w| {
        with_landlock(w, "retval=1:when=1", "true").exits(125).says("Linux 5.19");
        for (error, fix) in [
            ("EOPNOTSUPP", "lsm=landlock"),
            ("ENOSYS", "built without"),
            ("EPERM", "system call filter"),
            ("ENOMEM:when=2", "doctor --report"),
        ] {
            with_landlock(w, &format!("error={error}"), "true").exits(125).says(fix).lacks("5.19");
        }
    });
}

#[test]
fn proc_may_keep_access_times_in_any_way() {
    world(|w| {
        for options in ["noatime", "strictatime,nodiratime"] {
            as_root(&format!("mount -o remount,bind,atime,{options} /proc"));
            w.inside(&[], "cat /proc/self/comm").ok().prints("cat");
        }
    });
}

#[test]
fn programs_and_skills_in_nix_profiles_work() {
    both_users(|w| {
        own_root("nix");
        program("/nix/store/a-hello/bin/hello", "/run/current-system/sw/bin/sh");
        program("/nix/store/b-system/sw/bin/system", "/bin/sh");
        as_root(
            "cd /nix/store; ln -s /bin/sh b-system/sw/bin/sh; ln -s $PWD/b-system /run/current-system
             mkdir -p c-profile/{bin,share} d-skills; ln -s $PWD/a-hello/bin/hello c-profile/bin
             echo manual > c-profile/share/page; echo folding > d-skills/SKILL.md
             mkdir -p /nix/var/profiles; ln -s $PWD/c-profile /nix/var/profiles/1; echo CANARY > /nix/var/db",
        );
        w.host("mkdir ~/.claude; ln -s /nix/store/d-skills ~/.claude/skills").ok();
        w.host("ln -s /nix/var/profiles/1 ~/.nix-profile").ok();
        let path = "PATH=~/bin:~/.nix-profile/bin:/run/current-system/sw/bin:$PATH";
        let script = "hello && system && ~/.nix-profile/bin/hello && cat ~/.nix-profile/share/page";
        let output = w.host(&format!("{path} pinfold run bash -c '{script}; cat /nix/var/db'"));
        assert_eq!(output.stdout, "hello ran\nsystem ran\nhello ran\nmanual\n", "{output:?}");

        w.write("~/bin/claude", "#!/bin/sh\ncat ~/.claude/skills/SKILL.md");
        w.host(&format!("{path} pinfold run claude --version")).prints("folding");
    });
}

#[test]
fn trees_that_link_into_var_work_as_on_silverblue() {
    both_users(|w| {
        own_root("home opt var");
        overlay("/usr", "ln -s ../var/usrlocal local");
        as_root(
            "mkdir -p /var/{home/other,opt,usrlocal,tmp}; echo CANARY > /var/home/other/notes
             ln -s var/home var/opt /
             mkdir -p /home/linuxbrew/.linuxbrew/{Cellar,lib}; ln -s /bin/sh /home/linuxbrew/.linuxbrew/lib/ld.so",
        );
        program("/home/linuxbrew/.linuxbrew/bin/brewed", "/home/linuxbrew/.linuxbrew/lib/ld.so");
        program("/opt/vendor/tool", "/bin/sh");
        program("/usr/local/bin/built", "/bin/sh");
        as_root(&format!("install -d -o {} /opt/state", w.id));
        let variables =
            "PINFOLD_HOME=/opt/state PATH=/var/home/linuxbrew/.linuxbrew/bin:/usr/local/bin:$PATH";
        let script = "brewed; /opt/vendor/tool; built; ls /opt/state; cat /home/other/notes";
        let output = w.host(&format!("{variables} pinfold run bash -c '{script}'"));
        assert_eq!(output.stdout, "brewed ran\ntool ran\nbuilt ran\n", "{output:?}");
    });
}

#[test]
fn pinfolds_state_stays_hidden_in_a_tree_of_the_system() {
    world(|w| {
        as_root(&format!("mount -t tmpfs none /opt; install -d -o {} /opt/state", w.id));
        let output = w.host("PINFOLD_HOME=/opt/state pinfold run ls -A /opt/state").ok();
        assert_eq!(output.stdout, "");
        assert!(w.exists("/opt/state/ledger"));
    });
}

#[test]
fn a_link_among_the_programs_leads_to_its_program_and_to_nothing_else() {
    both_users(|w| {
        overlay("/usr/bin", "");
        w.inside(&[], "true").ok();
        let apps = w.outside.join("apps").display().to_string();
        program(&format!("{apps}/2.0/bin/chosen"), "/bin/sh");
        w.write("~/.ssh/id", "#!CANARY");
        w.write("~/kits/rust/marker", "toolchain\n");
        w.host("ln -s kits/rust ~/.rustup").ok();
        as_root(&format!(
            "ln -s 2.0 {apps}/current; echo CANARY > {apps}/2.0/notes
             ln -s {apps}/current/bin/chosen /etc/alternatives; ln -s /etc/alternatives/chosen /usr/bin
             ln -s {apps}/2.0/notes /usr/bin/notes; ln -s {apps}/2.0/notes /etc/notes; ln -s {} /usr/bin/key",
            w.path("~/.ssh/id").display()
        ));
        let script = "chosen; cat ~/.rustup/marker /usr/bin/notes /etc/notes /usr/bin/key";
        w.host(script).ok().prints("CANARY");
        // The second run has the list of links that the first made.
        for _ in 0..2 {
            w.inside(&[], script).prints("chosen ran\ntoolchain").lacks("CANARY");
        }
    });
}

#[test]
fn authorities_behind_links_are_trusted_as_on_opensuse() {
    both_users(|w| {
        let _internet = Internet::start(w);
        as_root(
            "cp /etc/ssl/certs/ca-certificates.crt /run/bundle; mount -t tmpfs -o mode=755 none /var/lib",
        );
        for place in ["/var/lib/ca-certificates", "/var/lib/elsewhere"] {
            as_root(&format!(
                "mkdir -p {place}/pem; cp /run/bundle {place}/ca-bundle.pem; mount -t tmpfs -o mode=755 none /etc/ssl
                 ln -sfn {place}/pem /etc/ssl/certs; ln -sf {place}/ca-bundle.pem /etc/ssl"
            ));
            let fetch = "curl -sS https://ok.test/ && ls /etc/ssl/certs/";
            w.inside(&["--allow-host", "ok.test"], fetch).ok();
        }
        as_root("umask 077; echo CANARY > /etc/ssl/certs/server.key");
        w.inside(&[], "cat /etc/ssl/certs/server.key").fails().lacks("CANARY");
    });
}

#[test]
fn covers_in_etc_outlast_the_replacement_of_their_files() {
    both_users(|w| {
        // For this agent, `/etc` is put together entry by entry.
        w.write("~/bin/claude", "#!/bin/bash\neval \"$SCRIPT\"");
        let bundle = "/etc/ssl/certs/ca-certificates.crt";
        let script = format!(
            "look() {{ cat /etc/resolv.conf /etc/hosts /etc/npmrc {bundle}; }}; look > /tmp/before; touch started
             until [ -e replaced ] && look | cmp -s - /tmp/before; do sleep 0.05; done; cat /etc/resolv.conf /etc/npmrc"
        );
        for command in ["bash ~/bin/claude", "claude --version"] {
            as_root("echo //registry.example.com/:_authToken=CANARY > /etc/npmrc");
            let run = format!("PATH=~/bin:$PATH pinfold run --timeout 20s --env SCRIPT {command}");
            let mut bash = w.command("bash");
            bash.args(["-c", &run]).env("SCRIPT", &script);
            let run = bash.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
            wait_until("the command runs", || w.exists("started"));
            as_root(&format!(
                "for file in /etc/{{resolv.conf,hosts,npmrc}} {bundle}; do
                     (echo '# newer'; cat $file) > $file.new; mv $file.new $file
                 done"
            ));
            w.write("replaced", "");
            let output = Output::from(run.wait_with_output().unwrap());
            output.ok().prints("nameserver 127.0.0.1").lacks("newer").lacks("CANARY");
            w.host("rm started replaced").ok();
        }
    });
}

#[test]
fn a_second_home_is_guarded_like_the_first() {
    world(|w| {
        as_root("mount -t tmpfs -o mode=755 none /home");
        let windows = "/mnt/c/Users/Dev";
        for home in [windows, "/home/second"] {
            for file in [".aws/credentials", ".config/gh/hosts.yml", ".git/HEAD", "AppData/x"] {
                w.write(format!("{home}/{file}"), "CANARY");
            }
            w.write(format!("{home}/src/app/main.c"), "source");
            let read = format!("cat main.c {home}/.aws/credentials {home}/.config/gh/hosts.yml");
            let from =
                |place: &str| w.contained(&[], &read).current_dir(place).run().lacks("CANARY");
            from(home).exits(125).says("a home directory");
            from(&format!("{home}/src/app")).prints("source");
            for part in [".aws", ".config"] {
                w.inside(&["--read", &format!("{home}/{part}")], &read)
                    .exits(125)
                    .says("credentials");
            }
            w.pinfold(&["check", "--", &format!("cat {home}/.aws/credentials")]).exits(1);
        }
        for above in ["/mnt/c", "/mnt/c/Users"] {
            w.inside(&["--read", above], "true").exits(125).says("Windows's home directories");
        }
        w.write("/home/project/main.c", "source");
        w.contained(&[], "cat main.c").current_dir("/home/project").run().ok();
    });
}

#[test]
fn a_snap_says_why_it_cannot_start() {
    world(|w| {
        own_root("snap");
        overlay("/usr/bin", "");
        program("/usr/bin/snap", "/bin/sh");
        as_root("mkdir -p /snap/bin; ln -s /usr/bin/snap /snap/bin/snapped");
        w.host("PATH=$PATH:/snap/bin pinfold run snapped").exits(126).says("snapped is a snap");
    });
}

#[test]
fn two_machines_with_one_home_on_nfs_keep_one_whole_ledger() {
    world(|w| {
        w.inside(&[], "echo before").ok();
        // A machine has memory of its own, and its `statfs` gives NFS's magic number.
        let ledger = w.path("~/.local/share/pinfold/ledger/ledger.db").display().to_string();
        let on = |machine: &str, command: &str| {
            let memory = w.write(w.outside.join(machine), "").display().to_string();
            let script = format!(
                "touch {ledger}-shm; mount --bind {memory} {ledger}-shm
                 setpriv --reuid {0} --regid {0} --clear-groups strace -fo /dev/null -P {ledger} -e statfs \
                     -e inject=statfs:poke_exit=@arg2=6969000000000000 pinfold {command}",
                w.id
            );
            let mut unshare = Command::new("unshare");
            unshare.args(["--mount", "bash", "-ec", &script]).env("HOME", &w.home);
            unshare.current_dir(&w.workspace).run()
        };
        std::thread::scope(|scope| {
            let asks = "--ask wait --timeout 50s curl -s http://wanted.test/";
            let first = scope.spawn(move || on("first", &format!("run {asks}")));
            let mut pending = Vec::new();
            wait_until("the first machine asks", || {
                pending = on("second", "pending --json").ok().json_lines();
                !pending.is_empty()
            });
            on("second", "run echo elsewhere").ok();
            // No pipe leads to the other machine.
            w.host("rm ~/.local/share/pinfold/ledger/waiting/*").ok();
            on("second", &format!("deny {}", pending[0]["id"].as_str().unwrap())).ok();
            first.join().unwrap().ok().prints("wanted.test");
        });
        on("third", "audit verify").ok();
        on("third", "log").ok().prints("echo before").prints("echo elsewhere").prints("curl");
        // The file server sees a local disk, and must keep to the same journal.
        w.inside(&[], "true").ok();
        w.host(&format!("sqlite3 {ledger} 'PRAGMA journal_mode'")).ok().prints("delete");
    });
}

#[test]
#[ignore = "it needs a kernel with eCryptfs, which `scripts/guest` has"]
fn a_home_on_ecryptfs_works() {
    world(|w| {
        let key = "1000100010001000";
        let home = w.home.display();
        let lower = w.outside.join("lower");
        w.make_directory(&lower);
        as_root(&format!(
            r#"keyctl add user master made-up @s; keyctl add encrypted {key} "new ecryptfs user:master 64" @s
            mount -it ecryptfs -o ecryptfs_sig={key},ecryptfs_cipher=aes,ecryptfs_key_bytes=32 {} {home}"#,
            lower.display()
        ));
        w.write("file", "before\n");
        w.write("~/notes", "CANARY");
        let script = "ls && cat file && echo after > file && touch ~/own && ! cat ~/notes";
        w.inside(&[], script).ok().prints("file\nbefore\n").lacks("CANARY");
        w.inside(&[], &format!("ls {}", lower.display())).fails();
        assert_eq!(w.read("file"), "after\n");
    });
}
