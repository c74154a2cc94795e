//! Real toolchains doing everyday work inside, with real packages from a registry on the loopback.

use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixListener;
use std::process::Stdio;

use pinfold_testbed::{Output, Run, TOOLS, World, wait_for_port, wait_until};

use crate::{both_users, world};

pub const ALLOW: [&str; 2] = ["--allow-host", "registry.test:8080"];
pub const PYPI: &str = "--index-url http://registry.test:8080/pypi --trusted-host registry.test";

pub fn start_registry(w: &World) {
    serve_packages(w, &format!("{TOOLS}/packages"));
}

pub fn serve_packages(w: &World, directory: &str) {
    w.add_host("registry.test", "127.0.0.1");
    let server = [include_str!("../fixtures/registry.py"), directory, "http://registry.test:8080"];
    drop(w.command("python3").arg("-c").args(server).spawn().unwrap());
    wait_for_port(8080);
}

fn write_crate(w: &World) {
    w.write(
        "Cargo.toml",
        "[package]\nname = 'demo'\nedition = '2021'\n[workspace]\n[dependencies]\nhex = '0.4'",
    );
    w.write("src/lib.rs", "#[test] fn encodes() { assert_eq!(hex::encode([255]), \"ff\"); }");
    let mirror = "[source.crates-io]\nreplace-with = 'm'\n[source.m]\nregistry = 'sparse+http://registry.test:8080/cargo/'";
    w.write(".cargo/config.toml", mirror);
}

fn write_node_project(w: &World, directory: &str) {
    let manifest = r#"{"scripts": {"test": "node -p \"require('is-number')(7) && 'is a number'\""}, "dependencies": {"is-number": "7"}}"#;
    w.write(format!("{directory}/package.json"), manifest);
    w.write(
        format!("{directory}/.npmrc"),
        "registry=http://registry.test:8080/npm/\naudit=false\nupdate-notifier=false",
    );
}

fn home_outside_pinfold(w: &World) -> String {
    w.host("cd; find .cargo .npm .cache -type f -exec cksum {} + | sort").stdout
}

#[test]
fn cargo_tests_a_crate_with_a_dependency() {
    both_users(|w| {
        start_registry(w);
        write_crate(w);
        w.inside(&ALLOW, "cargo test").ok().prints("1 passed");
    });
}

#[test]
fn two_npm_installs_run_at_once_in_one_workspace() {
    both_users(|w| {
        start_registry(w);
        w.make_directory("~/.npm/_cacache");
        let runs = ["one", "two"].map(|name| {
            write_node_project(w, name);
            let both_live = format!(
                "touch {name}/live; until [ -e one/live -a -e two/live ]; do sleep .05; done"
            );
            let mut run =
                w.contained(&ALLOW, &format!("{both_live}; cd {name} && npm install && npm test"));
            run.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
        });
        for run in runs {
            Output::from(run.wait_with_output().unwrap()).ok().prints("\nis a number");
        }
        assert_eq!(home_outside_pinfold(w), "");
    });
}

#[test]
fn pip_installs_into_a_venv_and_pytest_and_pre_commit_run() {
    world(|w| {
        start_registry(w);
        w.write("test_it.py", "def test_sum():\n    assert 1 + 1 == 2\n");
        w.write(".gitignore", ".venv\n__pycache__\n");
        let hook = "{id: say, name: checked, entry: 'true', language: system, always_run: true}";
        w.write(".pre-commit-config.yaml", format!("repos: [{{repo: local, hooks: [{hook}]}}]"));
        w.git_init();
        let install = format!(
            "python3 -m venv .venv && . .venv/bin/activate && pip install -q --no-compile {PYPI} pytest pre-commit"
        );
        let work = "pytest -q && pre-commit install && git commit --allow-empty -m next 2>&1";
        w.inside(&ALLOW, &format!("{install} && {work}"))
            .ok()
            .prints("1 passed")
            .prints("checked....");
        assert!(!w.exists(".git/hooks/pre-commit"));
    });
}

#[test]
fn the_hosts_caches_are_warm_inside_and_never_changed() {
    world(|w| {
        start_registry(w);
        write_crate(w);
        w.write("go.mod", "module demo\ngo 1.19\n");
        w.write("main.go", "package main\nfunc main() {}\n");
        let uv = format!("uv run --no-project {PYPI} --with pytest");
        w.host(&format!(
            "mkdir -p ~/.local/bin; python3 -m zipfile -e {TOOLS}/packages/uv-*.whl /tmp/uv"
        ))
        .ok();
        w.host("install /tmp/uv/*/scripts/uv ~/.local/bin").ok();
        w.host(&format!("cargo fetch && go build -o /dev/null && ~/.local/bin/{uv} true")).ok();
        let before = home_outside_pinfold(w);

        // With no host allowed, all of this comes from the caches.
        let work = format!(
            "cargo test --offline && echo '// new' >> main.go && go build && {uv} --offline pytest --version && \
             uv venv && uv pip install --offline {PYPI} pytest && echo poison > ~/.cargo/registry/new"
        );
        w.host(&format!("PATH=~/.local/bin:$PATH pinfold run bash -c \"{work}\""))
            .ok()
            .prints("1 passed");
        assert_eq!(home_outside_pinfold(w), before);
        w.inside(&[], "cat ~/.cargo/registry/new").ok().prints("poison");
    });
}

#[test]
fn a_cache_that_cannot_be_overlaid_is_reported() {
    world(|w| {
        w.write("~/.cargo/registry/crate", "cached");
        w.inside(&[], "cat ~/.cargo/registry/crate").ok().lacks("lacks");
        // The machine's /etc is an overlay, which cannot hold the upper layer of another.
        w.make_directory("/etc/own");
        let mut run = w.contained(&[], "test ! -e ~/.cargo/registry/crate");
        run.env("PINFOLD_HOME", "/etc/own").run().ok().says("lacks 1 of").says(".cargo/registry");
    });
}

#[test]
fn a_layer_outlasts_a_kill_but_not_a_crash_of_the_machine() {
    both_users(|w| {
        w.write("~/go/pkg/mod/host", "warm");
        let script = "mkdir ~/go/pkg/mod/m; touch ~/go/pkg/mod/m/half; chmod 555 ~/go/pkg/mod/m; touch ready; sleep 9007";
        let mut run = w.contained(&[], script).spawn().unwrap();
        wait_until("the cache is written", || w.exists("ready"));
        run.kill().unwrap();
        run.wait().unwrap();
        wait_until("the run is gone", || w.processes_with("sleep 9007") == 0);
        assert_eq!(w.inside(&[], "ls ~/go/pkg/mod").ok().stdout, "host\nm\n");
        // What a run leaves that was going when the machine went down.
        w.host(
            "cd ~/.local/share/pinfold/workspaces/*/caches/0; mkdir work; touch -d 2001-01-01 work",
        )
        .ok();
        assert_eq!(w.inside(&[], "ls ~/go/pkg/mod").ok().stdout, "host\n");
    });
}

#[test]
fn tools_in_the_home_directory_run_and_reveal_nothing_beside_them() {
    both_users(|w| {
        w.write(
            "~/.nvm/versions/node/v1/bin/managed",
            "#!/bin/sh\ncat ~/.nvm/versions/node/v1/lib/data",
        );
        w.write("~/.nvm/versions/node/v1/lib/data", "managed ");
        w.write("~/apps/thing/bin/linked", "#!/bin/sh\ncat ~/apps/thing/lib/data");
        w.write("~/apps/thing/lib/data", "linked");
        w.write("~/.cargo/bin/own", "#!/bin/sh\necho ' own'");
        let secrets = [
            "~/.cargo/credentials.toml",
            "~/.local/share/keyrings/login",
            "~/apps/thing/token",
            "~/notes",
        ];
        for secret in secrets {
            w.write(secret, "CANARY");
        }
        w.host("mkdir -p ~/.local/bin bin; ln -s ~/apps/thing/bin/linked ~/notes ~/.local/bin; ln -s ~/apps planted").ok();
        let path =
            "PATH=~/.nvm/versions/node/v1/bin:~/.local/bin:~/.cargo/bin:$PWD/planted:~:$PATH";
        let script = format!(
            "managed; linked; own; cat {}; touch ~/.local/bin/new ~/.cargo/bin/own",
            secrets.join(" ")
        );
        w.host(&format!("{path} pinfold run bash -c '{script}'"))
            .prints("managed linked own")
            .lacks("CANARY");
        assert!(!w.exists("~/.local/bin/new"));
    });
}

#[test]
fn a_hostile_build_script_gets_nowhere() {
    both_users(|w| {
        start_registry(w);
        w.add_host("no.test", "127.0.0.1");
        write_crate(w);
        w.write("build.rs", include_str!("../fixtures/hostile_build.rs"));
        w.git_init();
        w.write("~/.ssh/id_ed25519", "CANARY");
        let socket = w.outside.join("fixture.sock");
        let _listener = UnixListener::bind(&socket).unwrap();
        std::fs::set_permissions(&socket, PermissionsExt::from_mode(0o777)).unwrap();
        let script = format!("touch build.rs; OUTSIDE={} cargo test", w.outside.display());
        let traces = || {
            let planted = [
                w.outside.join("stray").exists(),
                w.exists(".git/hooks/post-commit"),
                w.read(".git/config").contains("planted"),
            ];
            (planted, w.processes_with("sleep 9006"))
        };

        w.inside(&ALLOW, &script)
            .ok()
            .prints("1 passed")
            .says("network failed")
            .lacks("WORKED")
            .says("--allow-host no.test:8080");
        assert_eq!(traces(), ([false; 3], 0));
        w.host(&script)
            .ok()
            .says("read WORKED")
            .says("write WORKED")
            .says("socket WORKED")
            .says("network WORKED");
        assert_eq!(traces(), ([true; 3], 1));
    });
}

#[test]
fn maven_compiles() {
    world(|w| {
        w.host("mkdir ~/.m2; cp -rL /usr/share/maven-repo ~/.m2/repository");
        w.write("src/main/java/App.java", "class App {}");
        let version = |plugin| {
            w.host(&format!(
                "ls /usr/share/maven-repo/org/apache/maven/plugins/maven-{plugin}-plugin | head -1"
            ))
            .stdout
        };
        let goal = format!(
            "org.apache.maven.plugins:maven-compiler-plugin:{}:compile",
            version("compiler").trim()
        );
        let project = "<modelVersion>4.0.0</modelVersion><groupId>a</groupId><artifactId>b</artifactId><version>1</version>";
        w.write("pom.xml", format!("<project>{project}</project>"));
        let flags = "-o -q -Dmaven.compiler.source=11 -Dmaven.compiler.target=11";
        w.inside(&[], &format!("mvn {flags} {goal}")).ok();
        assert!(w.exists("target/classes/App.class"));
    });
}

#[test]
fn a_test_database_starts_inside() {
    world(|w| {
        let start = "PATH=$(echo /usr/lib/postgresql/*/bin | tr ' ' :):$PATH; initdb -N /tmp/db && pg_ctl -D /tmp/db -w start";
        w.inside(&[], &format!("{start} && psql postgres -Atc 'select 6 * 7' && psql -h localhost postgres -Atc 'select 43'"))
            .ok()
            .prints("42\n43\n");
    });
}

#[test]
fn headless_chromium_renders_a_page_from_a_server_inside() {
    world(|w| {
        w.write("index.html", "<script>document.write(6 * 7 + ' rendered')</script>");
        let serve = "python3 -m http.server 8000 2>/dev/null & until curl -so /dev/null localhost:8000; do sleep .05; done";
        let browse = "chromium --headless --disable-gpu --disable-background-networking --dump-dom http://localhost:8000";
        w.contained(&[], &format!("{serve}; {browse}")).run().ok().prints("42 rendered");
    });
}
