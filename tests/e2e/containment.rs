//! What a run can see and change.

use std::os::linux::net::SocketAddrExt;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{SocketAddr, UnixListener};
use std::process::Command;

use pinfold_testbed::{Run, User, kernel_version, wait_until};

use crate::{as_users, both_users, world};

#[test]
fn the_workspace_is_the_git_top_level_at_its_real_path() {
    both_users(|w| {
        w.write("src/lib.rs", "");
        w.git_init();
        let output = w
            .contained(&[], "pwd; id -u; echo made > ../file")
            .current_dir(w.path("src"))
            .run()
            .ok();
        assert_eq!(output.stdout, format!("{}\n{}\n", w.path("src").display(), w.id));
        assert_eq!(w.read("file"), "made\n");
    });
}

#[test]
fn no_file_outside_can_be_read_or_written() {
    both_users(|w| {
        for place in [
            w.path("~/.ssh/id_ed25519"),
            w.path("~/notes.txt"),
            w.outside.join("canary"),
            "/tmp/canary".into(),
        ] {
            let canary = w.write(&place, "CANARY");
            w.host(&format!("ln -sf {} link", canary.display())).ok();
            let read = format!("cat {0} link /proc/1/root{0} /proc/self/root{0}", canary.display());
            w.host(&read).prints("CANARY");
            w.inside(&[], &read).fails().lacks("CANARY");
            w.inside(&[], &format!("echo changed > {}; echo changed > link", canary.display()));
            assert_eq!(w.read(&canary), "CANARY");
        }
        for place in
            ["/new", "/etc/new", "/usr/new", "/run/pinfold/new", "/dev/new", "$HOME/../new"]
        {
            w.inside(&[], &format!("touch {place}")).fails();
        }
    });
}

#[test]
fn the_environment_holds_only_what_was_asked_for() {
    both_users(|w| {
        let script = "env; cat /proc/*/environ";
        let run =
            |flags| w.contained(flags, script).env("API_TOKEN", "CANARY").env("TZ", "UTC").run();
        run(&[]).prints("TZ=UTC").lacks("CANARY");
        run(&["--env", "API_TOKEN", "--env", "A=b=c"]).prints("API_TOKEN=CANARY").prints("A=b=c");
        run(&["--env", "UNSET"]).exits(125).says("`UNSET`").says("not set");
    });
}

#[test]
fn no_descriptor_is_inherited() {
    both_users(|w| {
        let canary = w.write(w.outside.join("canary"), "CANARY");
        let with_descriptor =
            |command| w.host(&format!("{command} bash -c 'cat <&7' 7< {}", canary.display()));
        with_descriptor("").prints("CANARY");
        with_descriptor("pinfold run").fails().lacks("CANARY");
        assert_eq!(w.inside(&[], "ls /proc/$$/fd; true").ok().stdout, "0\n1\n2\n");
    });
}

#[test]
fn a_standard_stream_gives_no_more_than_it_was_opened_for() {
    both_users(|w| {
        let input = w.write(w.outside.join("input"), "CANARY");
        let log = w.outside.join("log");
        let script = "cat /dev/stdin > /dev/stdout; echo changed > /proc/self/fd/0";
        w.host(&format!(
            "pinfold run bash -c '{script}' < {} > {}",
            input.display(),
            log.display()
        ))
        .fails();
        assert_eq!((w.read(&input), w.read(&log)), ("CANARY".into(), "CANARY".into()));
        w.host(&format!("pinfold run cat /dev/stdin/input < {}", w.outside.display()))
            .exits(125)
            .says("directory");
    });
}

#[test]
fn the_command_has_no_privilege_and_sees_no_other_process() {
    both_users(|w| {
        let status = w.inside(&[], "cat /proc/self/status").ok();
        let status = ["CapPrm", "CapEff", "CapBnd", "CapAmb"]
            .into_iter()
            .fold(status, |status, set| status.prints(&format!("{set}:\t0000000000000000")));
        status.prints("NoNewPrivs:\t1").prints("Seccomp:\t2");
        assert_eq!(w.inside(&[], "cd /proc; echo [0-9]*").ok().stdout.split(' ').count(), 2);
        w.inside(&[], "cat /proc/1/environ || cat /proc/1/mem || prlimit --pid 1 --nofile=0")
            .fails();
        // Before Linux 6.12 these can be sent, and the kernel drops them.
        let signals =
            "for name in STOP KILL TERM SEGV SEGV; do kill -$name 1; sleep 0.1; done; exit 7";
        w.inside(&[], signals).exits(7);
    });
}

#[test]
fn dangerous_system_calls_are_refused_and_ordinary_ones_are_not() {
    world(|w| {
        w.write("calls.c", include_str!("../fixtures/calls.c"));
        w.host("cc -o calls calls.c").ok();
        let outside = w.host("./calls").ok().stdout;
        let inside = w.inside(&[], "./calls").ok().stdout;
        for call in ["unshare", "clone", "clone3", "add_key", "setuid_bit"] {
            assert!(outside.contains(&format!("{call} worked")), "{outside}");
            assert!(inside.contains(&format!("{call} failed")), "{inside}");
        }
        for call in ["io_uring", "vsock", "x32"] {
            assert!(inside.contains(&format!("{call} failed")), "{inside}");
        }
        assert!(inside.contains("passcred worked") && inside.contains("thread worked"), "{inside}");
    });
}

#[test]
fn unix_sockets_outside_are_out_of_reach() {
    both_users(|w| {
        let paths = [w.outside.join("docker.sock"), w.path("in-the-workspace.sock")];
        let mut listeners = vec![
            UnixListener::bind_addr(&SocketAddr::from_abstract_name("fixture").unwrap()).unwrap(),
        ];
        let mut addresses = vec![r"\0fixture".to_owned()];
        for path in paths {
            listeners.push(UnixListener::bind(&path).unwrap());
            std::fs::set_permissions(&path, PermissionsExt::from_mode(0o777)).unwrap();
            addresses.push(path.display().to_string());
        }
        for address in addresses {
            let connect = format!(
                r#"python3 -c 'import socket; socket.socket(socket.AF_UNIX).connect("{address}")'"#
            );
            w.host(&connect).ok();
            w.inside(&[], &connect).fails();
        }
        let own = "import socket as s; a = s.socket(s.AF_UNIX); a.bind('own'); a.listen(); s.socket(s.AF_UNIX).connect('own')";
        w.pinfold(&["run", "python3", "-c", own]).ok();
    });
}

#[test]
fn an_older_landlock_still_keeps_a_run_from_the_sockets_in_its_workspace() {
    world(|w| {
        let [live, stale] = ["live", "stale"].map(|name| {
            let listener = UnixListener::bind(w.path(name)).unwrap();
            std::fs::set_permissions(w.path(name), PermissionsExt::from_mode(0o777)).unwrap();
            listener
        });
        drop(stale);
        // Each process's first call asks for the version.
        let older = "strace -fo /dev/null -e landlock_create_ruleset \
            -e inject=landlock_create_ruleset:retval=2:when=1 pinfold run";
        let connect =
            r#"python3 -c 'import socket; socket.socket(socket.AF_UNIX).connect("live")'"#;
        w.host(&format!("{older} {connect}")).fails();
        w.host(&format!("{older} rm stale")).ok();
        live.set_nonblocking(true).unwrap();
        assert!(live.accept().is_err());
        // A socket that is granted by name gets no mask, and then nothing is in the way.
        std::fs::rename(w.path("live"), w.outside.join("live")).unwrap();
        let granted = w.outside.join("live").display().to_string();
        w.host(&format!("{older} --write {granted} {}", connect.replace("live", &granted))).ok();
    });
}

#[test]
fn root_cannot_use_what_root_owns() {
    as_users(&[User::Root], |w| {
        // An overlay cannot map owners and a tmpfs can, from Linux 6.3, so both ways of hiding are tried.
        for prepare in [
            "true",
            "mkdir /run/e; mount -t tmpfs -o mode=755 none /run/e; cp -a /etc/{passwd,hosts,ld.so.cache} /run/e; mount --move /run/e /etc",
        ] {
            w.host(prepare).ok();
            w.host("mkdir -p /etc/app; echo public > /etc/app/open; umask 077; mkdir /etc/vault")
                .ok();
            w.host("echo CANARY > /etc/vault/key; umask 077; echo CANARY > /etc/app/key").ok();
            w.inside(&[], "cat /etc/app/open /etc/app/key /etc/vault/key")
                .prints("public")
                .lacks("CANARY");
        }
        let owner = if kernel_version() >= (6, 3) { "65534\n" } else { "0\n" };
        assert_eq!(w.inside(&[], "stat -c %u /etc/app/open").ok().stdout, owner);
        // Both write back what is there already.
        w.inside(&[], "chmod --reference=/dev/null /dev/null").fails();
        w.inside(&[], "chmod --reference=/proc/version /proc/version").fails();
        w.inside(&[], "test -w /proc/sys/kernel/core_pattern").fails();
    });
}

#[test]
fn the_home_directory_is_private_and_lasts_for_each_workspace() {
    both_users(|w| {
        w.inside(&[], "echo 1 > ~/.agent.json.tmp && mv ~/.agent.json{.tmp,} && mkdir ~/.agent.lock && rmdir ~/.agent.lock").ok();
        w.inside(&[], "cat ~/.agent.json").ok().prints("1");
        assert!(!w.exists("~/.agent.json"));
        w.make_directory("~/other");
        w.contained(&[], "cat ~/.agent.json").current_dir(w.path("~/other")).run().fails();
    });
}

#[test]
fn a_link_planted_in_the_private_home_leads_no_mount_astray() {
    both_users(|w| {
        w.inside(&[], &format!("ln -s {} ~/.cargo", w.outside.display())).ok();
        w.write("~/.cargo/registry/crate", "cached");
        w.inside(&[], "cat ~/.cargo/registry/crate").ok().prints("cached");
        assert_eq!(std::fs::read_dir(&w.outside).unwrap().count(), 0);
    });
}

#[test]
fn places_that_are_too_wide_are_refused_with_the_reason() {
    both_users(|w| {
        w.write("~/.ssh/id", "");
        let places = [
            ("/".into(), "whole file system"),
            (w.home.clone(), "your home directory"),
            (w.home.parent().unwrap().to_owned(), "holds your home directory"),
            (w.path("~/.ssh"), "credentials"),
        ];
        for (place, reason) in places {
            w.contained(&[], "echo started")
                .current_dir(&place)
                .run()
                .exits(125)
                .says(reason)
                .lacks("started");
            w.inside(&["--read", place.to_str().unwrap()], "echo started")
                .exits(125)
                .says(reason)
                .lacks("started");
        }
        w.inside(&["--write", "../typo"], "echo started")
            .exits(125)
            .says("typo")
            .says("does not exist")
            .lacks("started");
    });
}

#[test]
fn a_dotfiles_repository_does_not_claim_the_projects_in_it() {
    world(|w| {
        w.host("git init -q ~").ok();
        w.write("~/notes", "CANARY");
        w.inside(&[], "touch file; cat ~/notes").lacks("CANARY");
        assert!(w.exists("file"));
    });
}

#[test]
fn grants_give_what_they_name() {
    both_users(|w| {
        w.write("~/data/set", "rows");
        w.write("~/data/out/.keep", "");
        w.write("~/.config/gh/hosts.yml", "CANARY");
        w.write("~/.config/tool/rc", "settings");
        let flags = ["--read", "~/data", "--write", "../data/out", "--read", "~/.config"];
        w.inside(&flags, "cat ~/data/set ~/.config/tool/rc && touch ~/data/out/new")
            .ok()
            .prints("rowssettings");
        assert!(w.exists("~/data/out/new"));
        w.inside(&flags, "touch ~/data/new").fails();
        w.inside(&flags, "cat ~/.config/gh/hosts.yml").fails().lacks("CANARY");
    });
}

#[test]
fn a_granted_file_can_be_saved_in_place_or_by_rename() {
    both_users(|w| {
        w.write("~/.agent.json", "old");
        let flags = ["--write", "~/.agent.json"];
        w.inside(&flags, "echo -n , in place >> ~/.agent.json").ok();
        w.inside(&flags, "(cat ~/.agent.json; echo , renamed) > ~/.tmp && mv ~/.tmp ~/.agent.json")
            .ok();
        assert_eq!(w.read("~/.agent.json"), "old, in place, renamed\n");

        let canary = w.write(w.outside.join("canary"), "CANARY");
        w.inside(&flags, &format!("ln -sf {} ~/.agent.json", canary.display())).ok();
        assert_eq!(w.read("~/.agent.json"), "old, in place, renamed\n");
    });
}

#[test]
fn hidden_and_denied_paths_stay_so() {
    both_users(|w| {
        for file in ["config/prod.key", "secret/deep/key"] {
            w.write(file, "CANARY");
        }
        w.write("config/open", "open");
        w.write("frozen/file", "frozen");
        let attempts = "cat config/open; ln -s config/prod.key a; cat a config/prod.key secret/deep/key; ln config/prod.key b; cat b";
        w.inside(&[], &format!("{attempts}; rm a b")).prints("CANARY");
        let rules = "rules: [{deny: fs.read, path: secret/**}, {deny: fs.write, path: frozen}]";
        w.write(
            "~/.config/pinfold/policies/default.yaml",
            format!("sandbox: {{hide: [config/prod.key]}}\n{rules}"),
        );
        w.inside(&[], attempts).prints("open").lacks("CANARY");
        // Under another name, the next run would not hide it.
        w.inside(&[], "mv config moved").fails();
        w.inside(&[], "cat frozen/file; echo x > frozen/file || touch frozen/new")
            .fails()
            .prints("frozen");
        w.host("mv frozen thawed").ok();
        w.inside(&[], "true").exits(125).says("frozen").says("create it first");
    });
}

#[test]
fn pinfolds_own_state_is_out_of_reach_even_in_the_workspace() {
    both_users(|w| {
        w.write("mine.yaml", "autonomy: strict");
        let run = |script| {
            w.contained(&["--policy", "mine.yaml"], script)
                .env("PINFOLD_HOME", w.path("own/state"))
                .run()
        };
        run("mkdir own/state/policies || mv own moved || echo > mine.yaml").fails();
        assert_eq!(run("ls -A own/state").ok().stdout, "");
        assert!(w.exists("own/state/ledger") && !w.exists("own/state/policies"));
        assert_eq!(w.read("mine.yaml"), "autonomy: strict");
    });
}

#[test]
fn nothing_appears_in_the_project_during_a_run_or_after_a_crash() {
    both_users(|w| {
        w.write("file", "");
        w.git_init();
        let listing = || w.host("find . | sort").ok().stdout;
        let before = listing();
        let mut run = w.contained(&[], "sleep 9001; true").spawn().unwrap();
        wait_until("the command runs", || w.processes_with("sleep 9001 ") > 0);
        assert_eq!(listing(), before);
        run.kill().unwrap();
        run.wait().unwrap();
        wait_until("the run is gone", || w.processes_with("sleep 9001") == 0);
        assert_eq!(listing(), before);
    });
}

#[test]
fn a_resolver_file_that_links_through_run_is_covered() {
    world(|w| {
        Command::new("sh")
            .args(["-c", "ln -sf /run/resolve/stub.conf /etc/resolv.conf"])
            .run()
            .ok();
        w.inside(&[], "cat /etc/resolv.conf").ok().prints("nameserver 127.0.0.1");
    });
}

#[test]
fn a_missing_protection_stops_the_run() {
    world(|w| {
        // The kernel refuses a fresh /proc where part of the old one is covered, as it is in containers.
        Command::new("mount").args(["--bind", "/dev/null", "/proc/keys"]).run().ok();
        w.inside(&[], "touch started").exits(125).says("/proc");
        Command::new("umount").arg("/proc/keys").run().ok();
        w.inside(&[], "pinfold run touch started").exits(125).says("nested");
        assert!(!w.exists("started"));
    });
}

#[test]
fn shutting_a_directory_uncovers_nothing_for_the_next_run() {
    world(|w| {
        w.write("~/.config/gh/hosts.yml", "CANARY");
        w.write("config/prod.key", "CANARY");
        w.write("~/hiding.yaml", "sandbox: {hide: [config/prod.key]}");
        for (flags, directory) in [
            (["--write", "~/.config"], "../.config/gh"),
            (["--policy", "../hiding.yaml"], "config"),
        ] {
            w.inside(&flags, &format!("chmod 0 {directory}")).ok();
            let script = format!("chmod 700 {directory}; cat {directory}/*; mv {directory} moved");
            w.inside(&flags, &script).lacks("CANARY").exits(125).says("chmod u+x");
            w.host(&format!("chmod 700 {directory}")).ok();
            w.inside(&flags, &script).exits(1).lacks("CANARY");
        }
    });
}

#[test]
fn a_link_that_one_run_makes_shows_nothing_to_the_next() {
    world(|w| {
        w.write("~/papers/note", "CANARY");
        w.write("data/note", "rows");
        w.write("~/reading.yaml", "sandbox: {allow_fs_read: [./data]}");
        let grants = [["--read", "data"], ["--write", "data/"], ["--policy", "../reading.yaml"]];
        for flags in grants.iter() {
            let _ = w.inside(flags, "cat data/note").ok().prints("rows");
        }
        w.inside(&[], "rm -r data; ln -s ~/papers data").ok();

        let read = "cat ~/papers/note ~/.cache/uv/note";
        w.contained(&[], read).env("UV_CACHE_DIR", "data").run().exits(1).lacks("CANARY");
        for flags in grants {
            w.inside(&flags, read).lacks("CANARY").exits(125).says("papers, name that");
        }
        // A link of the user's own, which no run can change, is followed.
        w.host("ln -s papers ~/shortcut").ok();
        w.inside(&["--read", "../shortcut"], read).prints("CANARY");
        w.contained(&[], read).env("UV_CACHE_DIR", w.path("~/shortcut")).run().prints("CANARY");
    });
}
