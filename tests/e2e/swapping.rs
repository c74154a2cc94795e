//! Secrets on the wire: added on the way to their hosts, and taken out of what comes back.

use pinfold_testbed::{Internet, Output, Run, TOOLS, World};

use crate::pushes::IDENTITY;
use crate::{both_users, world};

pub const REAL: &str = "sk-test-Zq7/real+value/Xw93kLm2Pd0";
/// A part of the value that no encoding of a URL changes.
pub const TELLTALE: &str = "Xw93kLm2Pd0";
pub const BEARER: &str = r#"-H "Authorization: Bearer $KEY""#;

pub fn keep(w: &World, name: &str, value: &str, flags: &[&str]) {
    let passphrase = w.write(w.outside.join("passphrase"), "correct horse battery");
    let mut set = w.command("pinfold");
    set.args(["secret", "set", name])
        .args(flags)
        .env("PINFOLD_PASSPHRASE_FILE", passphrase)
        .run_with_input(value)
        .ok();
}

/// Runs a script that holds `$KEY`, and checks that its output does not hold the real value.
#[track_caller]
pub fn with_key(w: &World, flags: &[&str], script: &str) -> Output {
    let flags = [&["--secret", "KEY", "--allow-host", "ok.test,other.test"], flags].concat();
    w.contained(&flags, script)
        .env("PINFOLD_PASSPHRASE_FILE", w.outside.join("passphrase"))
        .run()
        .lacks(TELLTALE)
}

pub fn internet_with_key(w: &World, flags: &[&str]) -> Internet {
    keep(w, "KEY", REAL, &[&["--host", "ok.test"], flags].concat());
    Internet::start(w)
}

pub fn stand_in(w: &World) -> String {
    with_key(w, &[], "printf %s $KEY").ok().stdout
}

#[test]
fn every_client_authenticates_unconfigured_and_sees_only_the_stand_in() {
    world(|w| {
        let internet = internet_with_key(w, &[]);
        w.write("Fetch.java", include_str!("../clients/Fetch.java"));
        w.write("fetch.go", include_str!("../clients/fetch.go"));
        w.write("fetch.py", include_str!("../clients/fetch.py"));
        let node = "fetch(process.argv[1], {headers: {authorization: `Bearer ${process.env.KEY}`}}).then(r => r.text()).then(console.log)";
        let stand_in = stand_in(w);
        for (client, command) in [
            ("curl", format!("env -i /usr/bin/curl -fsS {BEARER}")),
            ("urllib", "python3 fetch.py urllib".into()),
            ("requests", "python3 fetch.py requests".into()),
            ("node", format!("node -e '{node}'")),
            ("go", "go run fetch.go".into()),
            ("java", "env -i KEY=$KEY /usr/bin/java Fetch.java".into()),
        ] {
            let output = with_key(w, &["-q"], &format!("{command} https://ok.test/echo/{client}"))
                .ok()
                .prints(&stand_in);
            assert_eq!(output.stderr, "", "{client}");
            assert_eq!(
                internet.request(&format!("/echo/{client}"))["headers"]["authorization"],
                format!("Bearer {REAL}")
            );
        }
    });
}

#[test]
fn git_and_rustls_clients_log_in_with_basic() {
    world(|w| {
        let internet = internet_with_key(w, &[]);
        let bare = internet.directory.join("git/repo.git");
        w.git_init();
        w.host(&format!("git clone -q --bare . {}", bare.display())).ok();
        w.write(bare.join("password"), REAL);
        let script = "git clone -q https://me:$KEY@ok.test/git/repo.git copy && cd copy && git commit -q --allow-empty -m two
            git push origin HEAD:topic && git commit -q --allow-empty -m three && git push origin HEAD:topic";
        with_key(w, &[], &format!("{IDENTITY}; {script}")).ok();
        with_key(w, &[], "cd copy; git push").fails().says("default branch");
        with_key(w, &[], "git ls-remote https://me:wrong@ok.test/git/repo.git")
            .fails()
            .says("neither lent to this run");

        w.host(&format!("python3 -m zipfile -e {TOOLS}/packages/uv-*.whl /tmp/uv && install /tmp/uv/*/scripts/uv .")).ok();
        with_key(
            w,
            &[],
            "./uv pip install --target lib --index-url https://me:$KEY@ok.test/simple nothing",
        );
        let expected = w.host(&format!("printf me:{REAL} | base64")).stdout;
        assert_eq!(
            internet.request("/simple/nothing/")["headers"]["authorization"],
            format!("Basic {}", expected.trim())
        );
    });
}

#[test]
fn a_value_goes_only_to_its_host_and_only_where_a_secret_belongs() {
    both_users(|w| {
        keep(w, "OTHER", "another-value-0123456789", &["--host", "other.test"]);
        let internet = internet_with_key(w, &["--header", "X-Own", "--query", "token"]);
        let script = format!(
            r#"for url in https://ok.test/bound https://other.test/unbound http://ok.test/plain https://ok.test:8443/port; do
                 curl -fsS {BEARER} -H "X-Api-Key: [CREDENTIAL:KEY]" -H "X-Own: a $KEY b" -H "X-Note: $KEY" -d "$KEY" "$url?X-Amz-Credential=$KEY&token=$KEY" || exit
               done; curl -fsS --location-trusted {BEARER} https://ok.test/redirect"#
        );
        with_key(w, &["--secret", "OTHER", "--allow-host", "ok.test:8443"], &script)
            .ok()
            .says("use https");

        let bound = internet.request("/bound");
        let stand_in = stand_in(w);
        assert_eq!(bound["headers"]["authorization"], format!("Bearer {REAL}"));
        assert_eq!(bound["headers"]["x-api-key"], REAL);
        assert_eq!(bound["headers"]["x-own"], format!("a {REAL} b"));
        assert_eq!(
            bound["path"],
            format!(
                "/bound?X-Amz-Credential={stand_in}&token=sk-test-Zq7%2Freal%2Bvalue%2F{TELLTALE}"
            )
        );
        assert_eq!([&bound["headers"]["x-note"], &bound["body"]], [&stand_in; 2]);
        for path in ["/unbound", "/plain", "/port", "/landed"] {
            assert_eq!(
                internet.request(path)["headers"]["authorization"],
                format!("Bearer {stand_in}")
            );
            assert!(!internet.request(path).to_string().contains(TELLTALE));
        }
        w.pinfold(&["audit", "export"])
            .prints("POST https://ok.test/bound")
            .prints("KEY")
            .lacks(TELLTALE);
    });
}

#[test]
fn plain_http_carries_a_value_to_the_loopback() {
    world(|w| {
        let internet = internet_with_key(w, &["--host", "localhost:8080"]);
        let flags = ["--allow-host", "localhost:8080"];
        with_key(w, &flags, &format!("curl -fsS {BEARER} http://127.0.0.1:8080/echo/local")).ok();
        assert_eq!(
            internet.request("/echo/local")["headers"]["authorization"],
            format!("Bearer {REAL}")
        );
        with_key(w, &flags, &format!("curl -sS {BEARER} -H 'Host: no.test' http://localhost:8080"))
            .prints("names no.test");
    });
}

#[test]
fn nothing_is_sent_to_a_host_that_fails_its_check_or_goes_by_another_name() {
    world(|w| {
        let internet = internet_with_key(w, &["--host", "wrong.test"]);
        with_key(
            w,
            &["--allow-host", "wrong.test"],
            &format!("curl -sS {BEARER} https://wrong.test"),
        )
        .prints("nothing was sent")
        .says("TLS to wrong.test");
        for version in ["--http1.1", "--http2"] {
            with_key(
                w,
                &[],
                &format!("curl -sS {version} {BEARER} -H 'Host: no.test' https://ok.test"),
            )
            .prints("names no.test");
        }
        assert!(internet.requests().is_empty());
    });
}

#[test]
fn an_echoed_value_comes_back_as_the_stand_in() {
    world(|w| {
        let _internet = internet_with_key(w, &["--query", "token"]);
        let echoed = format!("<Bearer {}>", stand_in(w));
        let ways = ["body", "header", "trickle", "large", "gzip", "gzip-trickle", "deflate"];
        let fetch = |options: &str| {
            format!("curl -sSi {options} {BEARER} https://ok.test/echo/{{{}}}", ways.join(","))
        };
        for options in ["--http1.1", "--http1.1 --compressed", "--http2 --compressed"] {
            assert_eq!(
                with_key(w, &[], &fetch(options)).ok().stdout.matches(&echoed).count(),
                ways.len(),
                "{options}"
            );
        }
        assert_eq!(
            w.host(&format!("KEY={REAL}; {}", fetch("--compressed"))).stdout.matches(REAL).count(),
            ways.len() - 1
        );

        with_key(w, &[], &format!("curl -sSi --http1.1 {BEARER} https://ok.test/echo/status"))
            .prints("401");
        with_key(w, &[], "curl -sS -g 'https://ok.test/echo/url?token=[CREDENTIAL:KEY]'")
            .prints(&format!("token={}", stand_in(w)));
        with_key(w, &[], "curl -sS -u me:$KEY https://ok.test/echo/decoded")
            .prints(&format!("me:{}", stand_in(w)));
        with_key(w, &[], "curl -sS -u me:$KEY https://ok.test/echo/body | grep -F $(printf me:$KEY | base64 -w0)").ok();
        with_key(w, &[], &format!("curl -sS {BEARER} https://ok.test/echo/unknown"))
            .prints("withheld");
    });
}

#[test]
fn a_stored_compressed_file_arrives_unchanged_or_not_at_all() {
    world(|w| {
        let _internet = internet_with_key(w, &[]);
        w.host("curl -fsS https://ok.test/echo/stored >direct").ok();
        with_key(w, &[], "curl -fsS https://ok.test/echo/stored | cmp - direct").ok();
        with_key(w, &[], &format!("curl -fsS {BEARER} https://ok.test/echo/stored | gunzip"))
            .fails()
            .says("holds a secret");
    });
}

#[test]
fn events_arrive_as_they_are_sent() {
    world(|w| {
        let _internet = internet_with_key(w, &[]);
        // The host sends the second event only once the client has seen the first.
        let script = format!(
            "curl -fsSN {BEARER} https://ok.test/events | {{ read first; curl -s https://ok.test/release; echo $first; cat; }}"
        );
        with_key(w, &["--timeout", "60s"], &script)
            .ok()
            .prints("data: first")
            .prints(&format!("data: Bearer {}", stand_in(w)));
    });
}

#[test]
fn a_websocket_logs_in_by_header_and_its_messages_are_scrubbed() {
    world(|w| {
        let internet = internet_with_key(w, &[]);
        w.write("fetch.py", include_str!("../clients/fetch.py"));
        let output = with_key(w, &[], "python3 fetch.py websocket wss://ok.test/socket").ok();
        output.prints(&format!("Bearer {}", stand_in(w))).says("WebSocket message");
        assert_eq!(
            internet.request("/socket")["headers"]["authorization"],
            format!("Bearer {REAL}")
        );
    });
}

#[test]
fn deleting_with_a_credential_is_asked_about() {
    world(|w| {
        let internet = internet_with_key(w, &[]);
        let delete =
            format!("curl -sS --fail-with-body -X DELETE {BEARER} https://ok.test/repos/x?force=1");
        with_key(w, &["--autonomy", "loose"], &delete)
            .exits(22)
            .prints("deletes with a credential");
        with_key(w, &[], "curl -fsS -X DELETE https://ok.test/anonymous").ok();
        assert_eq!(internet.requests(), ["DELETE ok.test/anonymous"]);

        w.approve("force=1", "");
        with_key(w, &[], &delete.replace("force=1", "force=2")).exits(22);
        with_key(w, &[], &delete).ok();
    });
}

#[test]
fn aws_requests_are_signed_again_with_the_real_key() {
    world(|w| {
        keep(w, "KEY_ID", "AKIAREALKEYID0000000", &["--host", "ok.test"]);
        keep(w, "SESSION", "real/session+token/0123456789==", &["--host", "ok.test"]);
        let internet = internet_with_key(w, &[]);
        w.write("aws.py", include_str!("../clients/aws.py"));
        let flags = ["--secret", "KEY_ID", "--secret", "SESSION"];
        let curl = "curl -fsS --aws-sigv4 aws:amz:eu-west-1:sqs -u $KEY_ID:$KEY -d Action=Send https://ok.test/queue";
        with_key(w, &flags, &format!("python3 aws.py call && {curl}")).ok();
        let verify = |key| {
            w.command("python3")
                .args(["aws.py", "verify", key])
                .run_with_input(serde_json::json!(internet.seen("request")).to_string())
        };
        verify(REAL).ok().prints("5 signed by AKIAREALKEYID0000000");
        verify("another key").fails();
        assert_eq!(
            internet.seen("request")[0]["headers"]["x-amz-security-token"],
            "real/session+token/0123456789=="
        );

        with_key(w, &flags, &curl.replace(":$KEY ", ":unknown ").replace("-fsS", "-sS"))
            .prints("cannot sign");
    });
}
