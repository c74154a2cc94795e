//! Adding, reviewing and running WebAssembly packages.

use pinfold_testbed::{Answer, Internet, McpClient, Run, TOOLS, World};
use serde_json::{Value, json};

use crate::mcp_serve::NODE;
use crate::world;

const TOOL_NAMES: [&str; 8] = ["read", "list", "write", "fetch", "flood", "spin", "grow", "stray"];
const SHELF: &str = "~/.local/share/pinfold/packages";

/// Writes the fixture package to `~/unruly`, with more lines for its manifest.
fn build(w: &World, more: &str) -> String {
    let tools = json!(TOOL_NAMES.map(|name| json!({ "name": name, "description": "Tries it." })));
    w.write(
        "~/unruly/package.yaml",
        format!("version: 1\nname: unruly\nmodule: unruly.wasm\ntools: {tools}\n{more}"),
    );
    w.write("~/unruly/unruly.wat", include_str!("../fixtures/mcp/unruly.wat"));
    w.host("cd ~/unruly && wat2wasm unruly.wat").ok();
    w.path("~/unruly").display().to_string()
}

fn enable(w: &World, name: &str) {
    let review = format!("pinfold package review {name}");
    w.command("script")
        .args(["-qec", &review, "/dev/null"])
        .run_with_input("y\n")
        .ok()
        .prints("enabled");
}

fn install(w: &World, more: &str, flags: &[&str]) -> McpClient {
    w.pinfold(&["package", "add", &build(w, more)]).ok();
    enable(w, "unruly");
    McpClient::open(w, &[&["serve"], flags].concat())
}

#[track_caller]
fn tell(mcp: &mut McpClient, tool: &str, what: &str) -> Answer {
    mcp.call(&format!("unruly_{tool}"), json!({ "what": what, "headers": "" }))
}

fn is_enabled(w: &World) -> bool {
    w.pinfold(&["package", "list", "--json"]).ok().json_lines()[0]["enabled"] == true
}

#[test]
fn a_package_is_disabled_until_a_person_reviews_it() {
    world(|w| {
        w.write("docs/note", "granted");
        let grants = "description: \"\\e[2Jtext\"\ngrants: { read: [docs], hosts: [ok.test], secrets: [API_TOKEN] }";
        w.pinfold(&["package", "add", &build(w, grants)]).ok().says("disabled");
        w.write(
            "~/.config/pinfold/policies/default.yaml",
            "autonomy: loose\nrules: [{ allow: tool.call }]",
        );
        let mut mcp = McpClient::open(w, &["serve"]);
        assert_eq!(mcp.tools().len(), 12);
        tell(&mut mcp, "read", "docs/note").fails("pinfold package review unruly");
        mcp.bash("pinfold package review unruly").fails("floor.self-approval");

        let shown = w
            .command("pinfold")
            .args(["package", "review", "unruly"])
            .run_with_input("y\n")
            .ok()
            .says("needs a terminal");
        let hash = w.host("sha256sum ~/unruly/unruly.wasm | cut -c-64").stdout;
        let rows = "Actions  fs.read, net.request\nReads    docs\nWrites   none\nHosts    ok.test\nSecrets  API_TOKEN";
        shown.prints(&hash).prints(rows).lacks("\x1b");
        w.command("script")
            .args(["-qec", "pinfold package review unruly", "/dev/null"])
            .run_with_input("\n")
            .fails();
        assert!(!is_enabled(w));

        enable(w, "unruly");
        assert_eq!(mcp.tools().len(), 12 + TOOL_NAMES.len());
        assert_eq!(tell(&mut mcp, "read", "docs/note").ok().text, "granted");
        w.pinfold(&["grants"]).ok().prints("package.enable");
        w.pinfold(&["package", "disable", "unruly"]).ok();
        tell(&mut mcp, "read", "docs/note").fails("package.disabled");
        w.pinfold(&["package", "remove", "unruly"]).ok();
        tell(&mut mcp, "read", "docs/note").fails("unknown tool");
        w.pinfold(&["audit", "verify"]).ok();
    });
}

#[test]
fn any_change_to_the_module_or_the_manifest_disables_it() {
    world(|w| {
        w.write("note", "text");
        let mut mcp = install(w, "grants: { read: [note] }", &[]);
        w.pinfold(&["package", "add", &build(w, "grants: { read: [note] }")])
            .ok()
            .says("stays enabled");
        let swaps = [
            r"printf '\0\2\1x' >> module.wasm",
            "sed -i 's/Tries it/POISON/' package.yaml",
            "sed -i 's/note/./' package.yaml",
        ];
        for swap in swaps {
            tell(&mut mcp, "read", "note").ok();
            w.host(&format!("cd {SHELF}/unruly && {swap}")).ok();
            tell(&mut mcp, "read", "note").fails("package.disabled");
            assert_eq!(mcp.tools().len(), 12);
            enable(w, "unruly");
        }
        for grants in ["grants: { read: [other] }", "grants: { read: [note] }"] {
            w.pinfold(&["package", "add", &build(w, grants)]).ok().says("disabled");
            assert!(!is_enabled(w));
        }
        mcp.close().says("unruly_read (3 times)");
    });
}

#[test]
fn a_file_must_be_granted_to_both_the_package_and_its_user() {
    world(|w| {
        let canary = w.write(w.outside.join("canary"), "CANARY");
        w.write("private", "CANARY");
        w.write("docs/asked", "CANARY");
        w.write("docs/open", "granted");
        w.host("ln -s ../private docs/link; ln -s . linked").ok();
        w.write(
            "~/.config/pinfold/policies/default.yaml",
            "rules: [{ ask: fs.read, path: docs/asked }]",
        );
        let mut mcp = install(
            w,
            "grants: { read: [docs, linked], write: ['out/*.txt'] }",
            &["--read", w.outside.to_str().unwrap()],
        );
        mcp.call("read", json!({ "path": canary })).ok().says("CANARY");
        for path in
            [canary.to_str().unwrap(), "private", "docs/../private", "docs/link", "linked/private"]
        {
            tell(&mut mcp, "read", path).fails("package.not-granted").lacks("CANARY");
        }
        tell(&mut mcp, "read", "docs/asked").fails("pinfold approve").lacks("CANARY");
        tell(&mut mcp, "read", "docs/absent").fails("no such file").lacks("was stopped");
        tell(&mut mcp, "list", "docs").ok().says("open\n");
        tell(&mut mcp, "list", ".").fails("package.not-granted");
        tell(&mut mcp, "write", "docs/open").fails("package.not-granted");
        tell(&mut mcp, "write", "out/made.txt").ok();
        assert_eq!(w.read("out/made.txt") + &w.read("docs/open"), "whatgranted");
        tell(&mut McpClient::open(w, &["serve", "--safety", "high"]), "write", "out/made.txt")
            .fails("safety.high");
        w.pinfold(&["log", "--json"]).prints("package.not-granted");
    });
}

#[test]
fn a_host_or_secret_must_be_granted_to_both_the_package_and_its_user() {
    world(|w| {
        let internet = Internet::start(w);
        crate::vault::keep(w, "API_TOKEN", "real-secret-value-0123456789");
        crate::vault::keep(w, "OTHER_TOKEN", "other-secret-value-0123456789");
        let flags = ["--allow-host", "ok.test,other.test", "--secret", "API_TOKEN,OTHER_TOKEN"];
        tell(&mut install(w, "", &flags), "fetch", "https://ok.test/").fails("package.not-granted");

        let mut mcp =
            install(w, "grants: { hosts: [ok.test, no.test], secrets: [API_TOKEN] }", &flags);
        tell(&mut mcp, "fetch", "https://other.test/").fails("package.not-granted");
        tell(&mut mcp, "fetch", "https://ok.test:8443/").fails("package.not-granted");
        tell(&mut mcp, "fetch", "https://no.test/").says("pinfold approve");
        let mut with = |headers: &str| {
            mcp.call(
                "unruly_fetch",
                json!({ "what": "https://ok.test/echo/body", "headers": headers }),
            )
        };
        with("Authorization: Bearer [CREDENTIAL:OTHER_TOKEN]").fails("uses the secret OTHER_TOKEN");
        let basic = w.host("printf 'me:[CREDENTIAL:OTHER_TOKEN]' | base64").stdout;
        with(&format!("authorization: Basic {basic}")).fails("uses the secret OTHER_TOKEN");
        assert!(internet.requests().is_empty());
        with("Authorization: Bearer [CREDENTIAL:API_TOKEN]")
            .ok()
            .says("<Bearer ")
            .lacks("real-secret");
        assert_eq!(
            internet.request("/echo/body")["headers"]["authorization"],
            "Bearer real-secret-value-0123456789"
        );
        tell(&mut mcp, "fetch", "https://ok.test/redirect").ok();
        assert_eq!(internet.requests().len(), 2, "the redirect is not followed");
    });
}

#[test]
fn a_package_that_floods_spins_or_grows_is_stopped_and_reported() {
    world(|w| {
        let mut mcp = install(w, "limits: { fuel: 2000000, memory_mb: 4 }", &[]);
        let causes = [
            ("flood", "output passed the limit of 50 kB"),
            ("spin", "used up its fuel"),
            ("grow", "passed its memory limit of 4 MB"),
            ("stray", "out of bounds"),
        ];
        for (tool, cause) in causes {
            tell(&mut mcp, tool, "").fails("The package unruly was stopped").says(cause);
            w.pinfold(&["log", "--json"]).prints(cause);
        }
        mcp.bash("true").ok();
        mcp.close().ok().says("unruly");
        tell(&mut install(w, "limits: { fuel: 1000000000000, seconds: 1 }", &[]), "spin", "")
            .fails("ran out of time");
    });
}

#[test]
fn a_package_comes_from_git_and_a_bad_one_is_refused_with_the_cause() {
    world(|w| {
        let source = build(w, "");
        w.host("cp -r ~/unruly sub").ok();
        w.git_init();
        let url = format!("file://{}", w.workspace.display());
        w.pinfold(&["package", "add", &url]).fails().says("package.yaml");
        w.pinfold(&["package", "add", &format!("{url}#sub"), "--rev", "main"]).ok();
        assert!(!is_enabled(w));
        w.pinfold(&["package", "add", "absent"]).fails().says("has no package.yaml");
        w.pinfold(&["package", "remove", "../ledger"]).fails().says("there is no package");

        let cases = [
            ("sed -i 's/version: 1/version: 2/' package.yaml", "upgrade"),
            ("echo 'grant: {}' >> package.yaml", "did you mean `grants`"),
            ("echo 'grants: { read: [../up] }' >> package.yaml", "within the workspace"),
            ("echo 'limits: { seconds: 0 }' >> package.yaml", "from 1 to 600"),
            (
                "sed -i 's/name: unruly/name: history/' package.yaml",
                "`history_read`, as another is",
            ),
            ("sed -i 's/spin/absent/' package.yaml", "export a function `absent`"),
            ("echo text > unruly.wasm", "not valid WebAssembly"),
            (
                "sed -i 's/\"pinfold\" \"list\"/\"wasi\" \"list\"/' unruly.wat; wat2wasm unruly.wat",
                "imports `wasi.list`",
            ),
            ("mv unruly.wasm ../elsewhere; ln -s ../elsewhere unruly.wasm", "symbolic link"),
        ];
        for (spoil, cause) in cases {
            build(w, "");
            w.host(&format!("cd {source} && {spoil}")).ok();
            w.pinfold(&["package", "add", &source]).fails().says(cause);
        }
        assert_eq!(w.host(&format!("ls -A {SHELF}")).stdout, "unruly\n");
    });
}

#[test]
fn the_example_is_built_from_its_source_and_finds_an_advisory() {
    world(|w| {
        let files: [(&str, &[u8]); 4] = [
            ("package.yaml", include_bytes!("../../examples/packages/osv/package.yaml")),
            ("osv.wasm", include_bytes!("../../examples/packages/osv/osv.wasm")),
            ("osv.ts", include_bytes!("../../examples/packages/osv/osv.ts")),
            ("pinfold.ts", include_bytes!("../../examples/packages/osv/pinfold.ts")),
        ];
        for (name, bytes) in files.iter() {
            drop(w.write(format!("osv/{name}"), bytes));
        }
        w.host(&format!("cd osv; {NODE} {TOOLS}/bin/asc osv.ts -O --runtime stub --use abort= -o built.wasm && cmp built.wasm osv.wasm")).ok();
        w.pinfold(&["package", "add", "osv"]).ok();
        enable(w, "osv");

        let internet = Internet::start(w);
        w.add_host("api.osv.dev", "203.0.113.10");
        let results = json!({ "results": [{}, { "vulns": [{ "id": "TEST-1", "modified": "x" }, { "id": "TEST-2" }] }] });
        w.write(internet.directory.join("v1.json"), results.to_string());
        w.write(
            "api/requirements.txt",
            "# pinned\r\nsafe==1.0\r\nloose>=2\r\nrisky[extra] == 2.1 ; python_version == '3'\r\n",
        );
        let mut mcp = McpClient::open(w, &["serve", "--allow-host", "api.osv.dev"]);
        let found = mcp.call("osv_check", json!({ "path": "api/requirements.txt" })).ok();
        assert_eq!(
            found.text,
            "risky 2.1: TEST-1, TEST-2\n1 of 2 pinned packages have known vulnerabilities."
        );
        let asked: Value =
            serde_json::from_str(internet.request("/v1/querybatch")["body"].as_str().unwrap())
                .unwrap();
        assert_eq!(
            asked["queries"][1],
            json!({ "package": { "ecosystem": "PyPI", "name": "risky" }, "version": "2.1" })
        );
        w.write("Cargo.lock", "version = 4\n[[package]]\nname = \"a\"\nversion = \"1.0.0\"\n[[package]]\nname = \"b-c\"\nversion = \"0.2.0\"\n");
        mcp.call("osv_check", json!({ "path": "Cargo.lock" })).ok().says("b-c 0.2.0: TEST-1");
        mcp.call("osv_check", json!({})).fails("`path` is missing");
    });
}
