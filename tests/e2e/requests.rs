//! Rules about single requests, and package registries.

use pinfold_testbed::{Internet, World};

use crate::network::talk;
use crate::world;

/// Flags for a run that may reach the mock hosts under these rules.
fn under(w: &World, rules: &str) -> [&'static str; 4] {
    w.write("~/rules.yaml", format!("rules: [{rules}]"));
    ["--allow-host", "ok.test,ok.test:8080,ok.test:7007,nginx.test", "--policy", "../rules.yaml"]
}

#[test]
fn each_request_on_a_connection_is_judged() {
    world(|w| {
        let internet = Internet::start(w);
        let flags = under(w, "{ deny: net.request, host: ok.test, method: DELETE }");
        for (version, scheme) in
            [("--http1.1", "https"), ("--http2", "https"), ("--http1.1", "http")]
        {
            let each = format!(
                "-s {version} -o /dev/null -w '%{{http_code}}/%{{num_connects}} ' {scheme}://ok.test/x"
            );
            let script = format!("curl {each} --next -X DELETE {each} --next -d data {each}");
            w.inside(&flags, &script).prints("200/1 403/0 200/0").says("DELETE");
        }
        for disguise in [
            "-X delete",
            "-d x -H 'X-HTTP-Method-Override: DELETE'",
            "-G -X POST -d _method=delete",
        ] {
            w.inside(&flags, &format!("curl -fs {disguise} https://ok.test/x")).exits(22);
        }
        assert_eq!(internet.requests(), ["GET ok.test/x", "POST ok.test/x"].repeat(3));
        w.pinfold(&["log", "--json"]).prints("POST https://ok.test/x");
    });
}

#[test]
fn a_path_must_pass_however_a_server_may_read_it() {
    world(|w| {
        let internet = Internet::start(w);
        let try_all = |flags: &[&str], paths: &str| {
            let script = "set -f; for path in $(cat paths); do curl -s --path-as-is https://ok.test$path; done";
            w.write("paths", paths);
            w.inside(flags, script).ok();
        };
        let only_public = under(
            w,
            r#"{ deny: net.request, host: ok.test }, { allow: net.request, host: ok.test, path: "/pub/**" }"#,
        );
        try_all(
            &only_public,
            r"/x /pub/../x /pub/..;a/x /pub/%2e%2e/x /pub/..%2fx /pub/..\x /pub%2fx /x/../pub/a /public /pub/a%2fb?../..",
        );
        let not_admin = under(w, r#"{ deny: net.request, path: "/admin/**" }"#);
        try_all(
            &not_admin,
            "/admin //admin/x /%61dmin/x /admin;a/x /admin%2fx /./admin/x /admin%00/x /administer",
        );
        assert_eq!(internet.requests(), ["GET ok.test/pub/a%2fb?../..", "GET ok.test/administer"]);
    });
}

#[test]
fn no_other_protocol_slips_a_request_past_the_rules() {
    world(|w| {
        let internet = Internet::start(w);
        let flags = under(w, "{ deny: net.request, method: DELETE }");
        let slowly = r"exec 3<>/dev/tcp/ok.test/8080; for part in '\r\n' DEL 'ETE /x' ' HTTP/1.0\r\n\r\n'; do sleep .3; printf $part >&3; done; cat <&3";
        w.inside(&flags, &slowly.replace("$part", "\"$part\"")).prints("403");
        w.inside(&flags, &talk("ok.test", 8080, r"DELETE /x\r\n\r\n")).prints("400");
        w.inside(&flags, "curl -s -p -x ok.test:8080 http://ok.test/x").fails();
        w.inside(&flags, "curl -s --http2-prior-knowledge -X DELETE http://ok.test:8080/x")
            .prints("refused");
        assert!(internet.requests().is_empty());

        w.inside(&flags, "curl -fs --http2 http://ok.test/upgrade").ok();
        assert!(internet.request("/upgrade")["headers"]["upgrade"].is_null());
        // A server that skips the body of a GET would read it as the next request.
        w.inside(&flags, "curl -fs -X GET -d 'DELETE /x HTTP/1.1' http://ok.test/body").ok();
        assert_eq!(internet.request("/body")["headers"]["connection"], "close");
        w.inside(&flags, r"exec 3<>/dev/tcp/ok.test/7007; printf '*1\r\n' >&3; head -1 <&3")
            .prints("*1");
    });
}

#[test]
fn only_a_plainly_spelt_audit_may_post_to_a_registry() {
    world(|w| {
        let internet = Internet::start(w);
        w.write("~/.npmrc", "registry=https://ok.test/\n");
        let post =
            |path| w.inside(&[], &format!("curl -fs --path-as-is -d data 'https://ok.test{path}'"));
        for path in [
            "/legacy/",
            "/legacy/;/-/npm/v1/security/audits",
            "/-/npm/v1/security/audits/../../../../../legacy/",
            "/git-upload-pack",
        ] {
            post(path).exits(22);
        }
        post("/-/npm/v1/security/advisories/bulk").ok();
        assert_eq!(internet.requests().len(), 1);
    });
}

#[test]
fn connections_to_a_host_are_reused_and_replaced_when_it_closes_them() {
    world(|w| {
        let internet = Internet::start(w);
        let flags = under(w, "{ deny: net.request, method: DELETE }");
        w.inside(&flags, "for n in 1 2 3; do curl -fsS --http1.1 https://ok.test/$n || exit; done")
            .ok();
        assert_eq!(internet.request("/1")["connection"], internet.request("/3")["connection"]);
        let output = w.inside(&flags, "curl -fsS --http1.1 'https://ok.test/once?[1-30]'").ok();
        assert_eq!(output.stdout, "once\n".repeat(30));
        w.inside(&flags, "curl -fsS https://ok.test/unframed").ok().prints("all of it");
        w.inside(&flags, "curl -fsS https://ok.test/unframed/short").fails();
    });
}

#[test]
fn http2_runs_end_to_end_and_large_bodies_pass_both_ways() {
    world(|w| {
        let mut internet = Internet::start(w);
        let data: Vec<u8> = (0..9_000_000u32).map(|index| (index % 251) as u8).collect();
        w.write(internet.directory.join("data"), &data);
        w.write("data", &data);
        let server = "listen 203.0.113.20:443 ssl http2; root .; location = /via { return 200 '$server_protocol $connection\\n'; }";
        internet.nginx(443, &format!("server {{ {server} }}"));
        let flags = under(w, "{ deny: net.request, method: DELETE }");
        w.inside(&flags, "curl -fsSZ 'https://nginx.test/via?[1-20]' | sort | uniq -c")
            .prints("20 HTTP/2.0");
        for version in ["--http1.1", "--http2"] {
            w.inside(&flags, &format!("curl -fsS {version} https://nginx.test/data | cmp - data"))
                .ok();
            w.inside(&flags, &format!("curl -fsSI {version} https://nginx.test/data"))
                .prints("ength: 9000000");
            w.inside(
                &flags,
                &format!("curl -fsS {version} -T - https://ok.test/up{version} <data"),
            )
            .ok();
            assert_eq!(internet.request(&format!("/up{version}"))["size"], data.len());
            w.inside(
                &flags,
                &format!("curl -sS {version} -X DELETE -H Expect: -T data https://ok.test/up"),
            )
            .ok()
            .prints("refused");
        }
    });
}
