//! What a run installs into the user's toolchains lasts for the project, and never reaches the host.

use std::process::{Child, Command, Stdio};

use pinfold_testbed::{Output, Run, World, wait_until};

use crate::toolchains::{ALLOW, start_registry};
use crate::{both_users, world};

/// Starts a run that does something and then waits for a file called `NAME.done`.
fn lingering(w: &World, name: &str, script: &str) -> Child {
    let script = format!("{script}; touch {name}; until [ -e {name}.done ]; do sleep .05; done");
    let run = w.contained(&[], &script).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
    wait_until("the run has done it", || w.exists(name));
    run.unwrap()
}

fn finish(w: &World, name: &str, run: Child) -> Output {
    w.write(format!("{name}.done"), "");
    Output::from(run.wait_with_output().unwrap()).ok()
}

#[test]
fn an_install_is_for_one_project_alone() {
    both_users(|w| {
        w.write("~/.pyenv/version", "host\n");
        w.inside(&[], "echo run > ~/.pyenv/version").ok();
        assert_eq!(w.inside(&[], "cat ~/.pyenv/version").stdout, "run\n");
        assert_eq!(w.read("~/.pyenv/version"), "host\n");
        assert_eq!(w.inside(&["--safety", "medium"], "cat ~/.pyenv/version").stdout, "host\n");
        w.make_directory("~/other");
        let mut in_other = w.contained(&[], "cat ~/.pyenv/version");
        assert_eq!(in_other.current_dir(w.path("~/other")).run().stdout, "host\n");
    });
}

#[test]
fn the_rest_of_the_home_cannot_be_reached_from_a_toolchain() {
    both_users(|w| {
        w.write("~/.pyenv/version", "host");
        w.write("~/.dotnet/corefx/cryptography/x509stores/my/key.pfx", "CANARY");
        w.write("~/.cache/ms-playwright/chromium-1200/chrome", "browser");
        w.write("~/.cache/ms-playwright/mcp-chrome/Default/Cookies", "CANARY");
        w.write("~/.cache/deno/location_data/local_storage", "CANARY");
        w.write("~/notes", "CANARY");
        let script = "cd ~/.pyenv; cat version ~/.cache/ms-playwright/*/chrome ../notes; ln -s ../notes link; cat link; grep -r CANARY ~/ /run";
        w.host(&format!("DOTNET_ROOT=~/.dotnet pinfold run bash -c '{script}'"))
            .prints("hostbrowser")
            .lacks("CANARY");
        w.host(script).prints("CANARY");
    });
}

#[test]
fn runs_at_the_same_time_keep_each_others_installs() {
    world(|w| {
        w.write("~/.pyenv/lib/host", "");
        w.write("~/.pyenv/old/host", "");
        let first = lingering(w, "first", "touch ~/.pyenv/lib/first ~/.pyenv/old/first");
        let script =
            "cd ~/.pyenv; ls lib; touch lib/second; rm -r old; mkdir old; chmod 555 lib; cd -";
        let second = lingering(w, "second", script);
        finish(w, "second", second).prints("first\nhost\n");
        finish(w, "first", first);
        assert_eq!(
            w.inside(&[], "cd ~/.pyenv; ls old; ls lib").ok().stdout,
            "first\nhost\nsecond\n"
        );
    });
}

#[test]
fn installs_work_in_a_home_that_has_another_file_system_in_it() {
    world(|w| {
        w.write("~/.pyenv/version", "host\n");
        w.inside(&[], "echo before >> ~/.pyenv/version").ok();
        w.make_directory("~/drive");
        Command::new("mount").args(["-t", "tmpfs", "none"]).arg(w.path("~/drive")).run().ok();
        let output = w.inside(&[], "echo after >> ~/.pyenv/version; cat ~/.pyenv/version").ok();
        assert_eq!(output.stdout, "host\nbefore\nafter\n");
        assert_eq!(w.read("~/.pyenv/version"), "host\n");
    });
}

#[test]
fn npm_installs_globally_beside_the_systems_node() {
    both_users(|w| {
        start_registry(w);
        let install = "npm install -g --registry http://registry.test:8080/npm/ --no-audit husky";
        w.inside(&ALLOW, install).ok();
        w.inside(&[], "command -v husky").ok();
        w.host("command -v husky").fails();
    });
}

#[test]
fn the_caches_of_version_0_1_are_kept() {
    world(|w| {
        w.inside(&[], "true").ok();
        w.write("~/.cargo/registry/host", "");
        let old = "caches/0/cargo-registry";
        w.host(&format!(
            "cd ~/.local/share/pinfold/workspaces/*; mkdir -p {old}/{{upper,work}}; touch {old}/upper/kept"
        ))
        .ok();
        assert_eq!(w.inside(&[], "ls ~/.cargo/registry").ok().stdout, "host\nkept\n");
    });
}

#[test]
fn conda_has_its_own_python_while_another_environment_is_active() {
    world(|w| {
        let python = w.write("~/conda/bin/python", "#!/bin/sh\ntouch $CONDA_PREFIX/installed");
        w.write("~/conda/condabin/conda", format!("#!{}", python.display()));
        for directory in ["~/conda/lib", "~/conda/conda-meta", "~/conda/envs/mine"] {
            w.make_directory(directory);
        }
        let run = "CONDA_PREFIX=~/conda/envs/mine PATH=~/conda/condabin:$PATH pinfold run";
        w.host(&format!("{run} conda && {run} ls ~/conda/envs/mine")).ok().prints("installed");
        assert!(!w.exists("~/conda/envs/mine/installed"));
    });
}

#[test]
fn a_record_of_installs_lasts_until_the_host_changes_its_own() {
    world(|w| {
        w.write("~/.tool-versions", "nodejs 20\n");
        w.inside(&[], "sed -i s/20/22/ ~/.tool-versions").ok();
        assert_eq!(w.inside(&[], "cat ~/.tool-versions").stdout, "nodejs 22\n");
        assert_eq!(w.read("~/.tool-versions"), "nodejs 20\n");
        w.write("~/.tool-versions", "nodejs 24\n");
        assert_eq!(w.inside(&[], "cat ~/.tool-versions").stdout, "nodejs 24\n");
    });
}
