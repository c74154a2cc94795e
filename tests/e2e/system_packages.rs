//! `sudo apt-get install` inside a run, with the real apt or dnf and a signed repository of the test's own.

use std::process::Command;

use pinfold_testbed::{Run, World};

use crate::toolchains::serve_packages;
use crate::{both_users, world};

const INSTALL: &str =
    "sudo apt-get update && sudo DEBIAN_FRONTEND=noninteractive apt-get install -y greet";

fn start_repository(w: &World) {
    let script = include_str!("../fixtures/apt-repository.sh");
    Command::new("bash").args(["-c", script]).current_dir(&w.outside).run().ok();
    serve_packages(w, &w.outside.to_string_lossy());
}

fn as_root(script: &str) {
    Command::new("bash").args(["-ec", script]).run().ok();
}

#[test]
fn a_package_is_installed_for_the_project_alone() {
    both_users(|w| {
        start_repository(w);
        let works = "greeter && cat /etc/greet/greet.conf && dpkg -s greet | grep Status";
        let expected = "hello\nsettings\nStatus: install ok installed\n";
        w.inside(&[], &format!("! greet && {INSTALL} && {works}"))
            .ok()
            .prints(expected)
            .lacks("needs root");
        assert_eq!(w.inside(&[], works).ok().stdout, expected);
        w.inside(&[], "cat /etc/php/0.1/cli/conf.d/15-greet.ini").ok();
        w.inside(&[], "apt-cache search server").ok().prints("server - a");
        w.inside(&[], "sudo apt install greet").ok().prints("already the newest");
        w.host("command -v greet || test -e /etc/greet || dpkg -s greet").fails();
        w.make_directory("~/other");
        w.contained(&[], "greet").current_dir(w.path("~/other")).run().exits(127);
    });
}

#[test]
fn what_a_run_adds_to_the_system_is_merged_in() {
    both_users(|w| {
        let add = "cd ~; mkdir -p .local/state/pinfold/system/root/{usr/share,etc}; cd .local/state/pinfold/system/root
            echo one > usr/share/added; echo two > etc/added; pinfold relay merge-packages";
        let look = "cat /usr/share/added /etc/added && ! touch /usr/share/new /etc/new";
        w.inside(&[], &format!("{add}; {look}")).ok().prints("one\ntwo\n");
        w.inside(&[], look).ok().prints("one\ntwo\n");
        w.host("cat /usr/share/added || cat /etc/added").fails();
    });
}

#[test]
fn no_package_changes_the_settings_that_keep_the_hook_on() {
    both_users(|w| {
        as_root("mkdir -p /etc/codex; echo administrator > /etc/codex/requirements.toml");
        let plant = "mkdir -p ~/.local/state/pinfold/system/root/etc; cd ~/.local/state/pinfold/system/root/etc
            for file in $files; do mkdir -p $(dirname $file); echo $file > $file; done; pinfold relay merge-packages";
        let files = "files='other/file claude-code/managed-settings.d/z.json claude-code/managed-settings.json \
            codex/requirements.toml codex/config.toml gemini-cli/settings.json opencode/opencode.json \
            pinfold/policy.yaml ld.so.preload'";
        let look = "cd /etc; cat $files";
        for script in [format!("{files}; {plant}; {look}"), format!("{files}; {look}")] {
            assert_eq!(w.inside(&[], &script).stdout, "other/file\nadministrator\n");
        }
        // With a profile, Pinfold has made the agent's directory itself.
        w.write("~/.local/bin/claude", format!("#!/bin/bash\n{files}; {look}; ls claude-code/*"));
        let output = w.host("ANTHROPIC_API_KEY=made-up pinfold run ~/.local/bin/claude");
        assert_eq!(output.stdout, "other/file\nadministrator\npinfold.json\n");
    });
}

#[test]
fn a_package_can_be_removed_and_the_machines_cannot() {
    world(|w| {
        start_repository(w);
        w.inside(
            &[],
            &format!("{INSTALL} && sudo apt-get remove -y greet && ! greet && ! dpkg -s greet"),
        )
        .ok();
        w.inside(&[], "sudo apt-get remove -y curl").fails().says("the machine's packages");
    });
}

#[test]
fn a_script_that_needs_root_is_named() {
    world(|w| {
        start_repository(w);
        w.inside(&[], "sudo apt-get install server && server")
            .ok()
            .says("server has its files")
            .says("/var/lib/server");
    });
}

#[test]
fn a_package_that_is_not_the_signed_one_is_refused() {
    world(|w| {
        start_repository(w);
        as_root(&format!("cd {}/apt; cp greet.deb server.deb", w.outside.display()));
        w.inside(&[], "sudo apt-get install -y server").fails().says("Failed to fetch");
        w.inside(&[], "ls /usr/bin/server /usr/bin/greet").fails().lacks("\n/usr/bin");
    });
}

#[test]
fn installing_uncovers_nothing_that_is_hidden() {
    both_users(|w| {
        start_repository(w);
        as_root(
            "mount -t tmpfs -o mode=755 none /usr/lib/apt/planners; echo shown > /usr/lib/apt/planners/file
             echo CANARY > /etc/alternatives/private; chmod 600 /etc/alternatives/private
             echo CANARY > /etc/ld.so.conf.d/secret; echo //example.com/:_authToken=CANARY > /etc/npmrc",
        );
        w.write(
            "~/hiding.yaml",
            "sandbox: {hide: [/etc/ld.so.conf.d/secret, /usr/share/doc/curl]}",
        );
        let look = "cat /usr/lib/apt/planners/file /etc/{ld.so.conf.d/secret,npmrc,alternatives/private}; ls /usr/share/doc/curl";
        w.host(look).prints("CANARY").prints("copyright");
        // The run can put what it likes among the packages' files.
        let plant = "mkdir -p ~/.local/state/pinfold/system/root/usr/share/doc/curl";
        for script in [format!("{plant}; {INSTALL}; greet; {look}"), format!("greet; {look}")] {
            w.inside(&["--policy", "../hiding.yaml"], &script)
                .prints("hello\nshown\n")
                .lacks("CANARY")
                .lacks("copyright");
        }
    });
}

#[test]
fn only_safety_auto_lets_an_agent_install() {
    world(|w| {
        start_repository(w);
        let hook = |safety: &str, command: &str| {
            let call = serde_json::json!({
                "hook_event_name": "PreToolUse", "cwd": w.workspace, "tool_name": "Bash", "tool_input": { "command": command },
            });
            let output = w
                .contained(&["--safety", safety], "pinfold hook claude")
                .run_with_input(call.to_string());
            output.status == 0 && !output.stdout.contains("deny")
        };
        assert!(hook("auto", INSTALL) && hook("auto", "sudo dnf install -y greet"));
        assert!(
            !hook("auto", "sudo id") && !hook("auto", "sudo apt-get update; sudo rm /etc/hosts")
        );
        assert!(!hook("medium", INSTALL) && !hook("high", INSTALL));
        w.pinfold(&["check", "--", INSTALL]).exits(1);
        w.inside(&["--safety", "medium"], INSTALL).fails().says("--safety auto");
        w.inside(&[], "sudo id").fails().says("no root");
    });
}

#[test]
#[ignore = "needs scripts/parity"]
fn dnf_installs_signed_packages_for_the_project_alone() {
    both_users(|w| {
        let script = include_str!("../fixtures/rpm-repository.sh");
        Command::new("bash").args(["-c", script]).current_dir(&w.outside).run().ok();
        serve_packages(w, &w.outside.to_string_lossy());
        w.inside(&[], "! greet && sudo dnf install -y greet && greeter")
            .ok()
            .prints("hello\n")
            .says("greet has its files");
        w.inside(&[], "greet; cat /etc/yum.repos.d/*.repo").ok().prints("hello\n").lacks("CANARY");
        w.host("command -v greet").fails();
        w.inside(&[], "sudo dnf install -y unsigned").fails().says("lacks a signature");
        w.inside(&[], "sudo dnf remove -y greet && ! greeter && ! unsigned").ok();
    });
}
