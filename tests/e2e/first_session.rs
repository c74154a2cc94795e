//! A first session asks nothing: the tools' default registries, and the project's own remotes.

use std::process::Stdio;

use pinfold_testbed::{Internet, Run, TOOLS, World, wait_for_port, wait_until};

use crate::approvals::pending;
use crate::world;

const NEVER: &[&str] = &["--ask", "never"];
const ORIGIN: &str = "https://ok.test/git/repo.git";
const PUSH: &str = "git fetch && git switch -qc topic && git commit -q --allow-empty -m work && git push -u origin topic";
/// The real tools' own defaults. On the test's machine, these names lead to its mock.
const NPM: &str = "registry.npmjs.org";
const PYPI: &str = "pypi.org";
const CRATES: &str = "index.crates.io";

/// The three indexes name `files.test` for their files. npm's redirects to `storage.test`.
fn serve_registries(w: &World, internet: &mut Internet) {
    let names = [NPM, PYPI, CRATES, "files.test", "storage.test"];
    for name in names {
        w.add_host(name, "203.0.113.20");
    }
    let certify = format!(
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -config /dev/null \
         -subj /CN=Mock -keyout mirror.key -out mirror.pem -CA authority.pem -CAkey authority.key \
         -addext subjectAltName=DNS:{}",
        names.join(",DNS:")
    );
    w.command("bash").args(["-c", &certify]).current_dir(&internet.directory).run().ok();
    let packages = format!("{TOOLS}/packages");
    let server = [include_str!("../fixtures/registry.py"), &packages, "https://files.test:8090"];
    drop(w.command("python3").arg("-c").args(server).spawn().unwrap());
    wait_for_port(8090);
    let server = |name: &str, files: &str, rest: &str| {
        format!(
            "server {{ listen 203.0.113.20:443 ssl; server_name {name};
               ssl_certificate mirror.pem; ssl_certificate_key mirror.key; sub_filter_types *; sub_filter_once off;
               sub_filter files.test:8090 {files}; {rest} }}"
        )
    };
    let pass = |from: &str, to: &str| {
        format!("location {from} {{ proxy_pass http://127.0.0.1:8090{to}; }}")
    };
    let redirect = "location /files/ { return 302 https://storage.test$uri; }";
    let servers = [
        server(NPM, NPM, &(pass("/", "/npm/") + redirect)),
        server(PYPI, "files.test", &pass("/simple/", "/pypi/")),
        server(CRATES, "files.test", &pass("/", "/cargo/")),
        server("files.test storage.test", "files.test", &pass("/", "/")),
    ];
    internet.nginx(443, &servers.concat());
}

/// Commits the workspace's files, and makes it a fresh clone of that. The forge has a stranger's repository too.
fn clone(w: &World, internet: &Internet) {
    w.git_init();
    let served = internet.directory.join("git").display().to_string();
    w.host(&format!(
        "set -e; git clone -q --bare . {served}/repo.git; git clone -q --bare . {served}/stranger.git
         find . -mindepth 1 -delete; git clone -q {ORIGIN} ."
    ))
    .ok();
}

/// Returns after the script and a push have passed with no flag and no question.
fn first_session(w: &World, script: &str, prints: &str) -> Internet {
    let mut internet = Internet::start(w);
    serve_registries(w, &mut internet);
    clone(w, &internet);
    w.inside(NEVER, &format!("{script} && {PUSH}")).ok().prints(prints).lacks("refused");
    assert_eq!(pending(w).len(), 0);
    w.host(&format!("git ls-remote {ORIGIN}")).ok().prints("refs/heads/topic");
    internet
}

#[test]
fn a_node_project_asks_nothing_until_it_publishes() {
    world(|w| {
        let manifest = r#"{"name": "demo", "version": "1.0.0", "dependencies": {"is-number": "7"},
            "scripts": {"test": "node -p \"require('is-number')(7) && 'is a number'\""}}"#;
        w.write("package.json", manifest);
        let _internet = first_session(w, "npm install && npm ci && npm test", "is a number");

        let publish = format!("npm publish --//{NPM}/:_authToken=made-up");
        w.inside(NEVER, &publish).fails().says("publishes to a package registry");
        let file = "files/is-number-7.0.0.tgz";
        let script = format!(
            "curl -fsSLo /dev/null https://{NPM}/{file} && curl -s https://storage.test/files/hex-0.4.3.crate"
        );
        w.inside(NEVER, &script).ok().prints("does more than download from storage.test");

        // A rule counts, and so does turning the network off.
        let fetch = format!("curl -fsS https://{NPM}/is-number");
        w.inside(NEVER, &fetch).ok();
        for policy in [
            format!("rules: [{{ ask: net.connect, host: {NPM} }}]"),
            "sandbox: { allow_network: false }".into(),
        ] {
            w.write("~/.config/pinfold/policies/default.yaml", policy);
            w.inside(NEVER, &fetch).fails().says("403");
        }
    });
}

#[test]
fn a_python_project_asks_nothing() {
    world(|w| {
        w.write("test_it.py", "def test_it():\n    assert 1 + 1 == 2\n");
        let script =
            "python3 -m venv .venv && .venv/bin/pip install -q pytest && .venv/bin/pytest -q";
        let _internet = first_session(w, script, "1 passed");
        w.inside(NEVER, "curl -s -d data https://files.test/upload")
            .prints("does more than download");
    });
}

#[test]
fn a_rust_project_asks_nothing() {
    world(|w| {
        let manifest =
            "[package]\nname = 'demo'\nedition = '2021'\n[workspace]\n[dependencies]\nhex = '0.4'";
        w.write("Cargo.toml", manifest);
        w.write("src/lib.rs", "#[test] fn encodes() { assert_eq!(hex::encode([255]), \"ff\"); }");
        first_session(w, "cargo test", "1 passed");
    });
}

#[test]
fn each_tool_names_its_registry() {
    world(|w| {
        let internet = Internet::start(w);
        w.host(&format!(
            "python3 -m zipfile -e {TOOLS}/packages/uv-*.whl ~/uv && install -D ~/uv/*.data/scripts/uv ~/tools/bin/uv"
        ))
        .ok();
        let tools = w.path("~/tools/bin");
        let path = format!("{}:{TOOLS}/node-managers/bin:{}", tools.display(), w.search_path);
        for (executable, tool, host) in [
            ("node", "yarn", "registry.yarnpkg.com"),
            ("node", "pnpm", NPM),
            ("uv", "uv", PYPI),
            ("go", "go", "proxy.golang.org"),
            ("go", "go", "sum.golang.org"),
            ("ruby", "gem", "rubygems.org"),
            ("php", "composer", "repo.packagist.org"),
            ("java", "mvn", "repo.maven.apache.org"),
        ] {
            // The mock resolver knows none of them, so a request that is allowed ends there.
            let script =
                format!("cp /usr/bin/curl /tmp/{executable}; /tmp/{executable} -s https://{host}/");
            w.contained(NEVER, &script)
                .env("PATH", &path)
                .run()
                .prints(&format!("cannot find {host}"));
            assert!(
                w.read(format!("~/.local/share/pinfold/registries/{tool}.json")).contains(host)
            );
        }
        assert_eq!(internet.requests().len(), 0);
    });
}

#[test]
fn a_tool_is_asked_once_and_never_one_that_the_run_could_write() {
    world(|w| {
        let _internet = Internet::start(w);
        let calls = w.outside.join("calls");
        let tool = |registry: &str| {
            format!("#!/bin/sh\necho called >> {}\necho https://{registry}/\n", calls.display())
        };
        w.write("bin/npm", tool("no.test"));
        w.write("~/tools/bin/npm", tool("other.test"));
        let path = format!(
            "{}:{}:{}",
            w.path("bin").display(),
            w.path("~/tools/bin").display(),
            w.search_path
        );
        let run = |script: &str| w.contained(NEVER, script).env("PATH", &path).run().ok();
        let fetch = |host: &str| {
            run(&format!("node -e \"fetch('https://{host}/').then(it => console.log(it.status))\""))
                .stdout
        };
        run("true");
        assert!(!calls.exists());
        assert_eq!(
            [fetch("other.test"), fetch("no.test"), fetch("other.test")],
            ["200\n", "403\n", "200\n"]
        );
        assert_eq!(w.read(&calls), "called\n");

        w.write("~/tools/bin/npm", tool("www.ok.test"));
        assert_eq!([fetch("www.ok.test"), fetch("other.test")], ["200\n", "403\n"]);
    });
}

#[test]
fn nothing_else_at_the_forge_comes_with_a_remote() {
    world(|w| {
        let internet = Internet::start(w);
        clone(w, &internet);
        let before = internet.requests().len();
        let refs = "info/refs?service=git-upload-pack";
        for script in [
            "git ls-remote https://ok.test/git/stranger.git".into(),
            "git push https://ok.test/git/stranger.git HEAD:topic".into(),
            "curl -fsS https://ok.test/".into(),
            "curl -fsS https://ok.test:8443/".into(),
            format!("curl -fsS {ORIGIN}/issues"),
            format!("curl -fsS -d text {ORIGIN}/{refs}"),
            format!("curl -fsS -H 'X-HTTP-Method-Override: DELETE' {ORIGIN}/{refs}"),
            format!("curl -fsS --path-as-is {ORIGIN}/info/lfs/../../../stranger.git/{refs}"),
        ] {
            w.inside(NEVER, &script).fails().says("403");
        }
        assert_eq!(internet.requests().len(), before);
        w.inside(NEVER, &format!("curl -fsS {ORIGIN}/{refs}")).ok();

        w.approve("goes beyond the project's own repository", "--always");
        w.inside(NEVER, "git ls-remote https://ok.test/git/stranger.git").ok();
    });
}

#[test]
fn a_remote_that_a_run_added_is_asked_about_in_any_worktree() {
    world(|w| {
        let internet = Internet::start(w);
        clone(w, &internet);
        w.host("git worktree add -q ../tree").ok();
        let in_tree = |script: &str| w.contained(NEVER, script).current_dir(w.path("~/tree")).run();
        w.inside(
            NEVER,
            "git remote add planted https://other.test/git/repo.git; git fetch planted",
        )
        .fails()
        .says("403");
        w.inside(NEVER, "git fetch planted").fails().says("403");
        in_tree("git fetch planted").fails().says("403");
        in_tree("git fetch origin").ok();

        let script = "git remote add late https://no.test/git/repo.git; touch added; sleep 600";
        let mut killed = w.contained(NEVER, script).stderr(Stdio::null()).spawn().unwrap();
        wait_until("the remote is added", || w.exists("added"));
        killed.kill().unwrap();
        killed.wait().unwrap();
        for _ in 0..2 {
            w.inside(NEVER, "git ls-remote https://no.test/git/repo.git").fails().says("403");
        }

        w.host("git config --global url.https://www.ok.test/git/.insteadOf ours:; git remote add mine ours:repo.git").ok();
        w.inside(NEVER, "git fetch mine").ok();
    });
}
