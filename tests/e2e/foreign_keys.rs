//! A host that has one of the user's secrets gets nobody else's.

use pinfold_testbed::{Output, World};

use crate::swapping::{BEARER, internet_with_key, with_key};
use crate::world;

const FOREIGN: &str = "sk-someone-3lse5-key-0123456789";
const REFUSED: &str = "neither lent to this run nor issued by that host";
const CURL: &str = "curl -sS --fail-with-body";

#[track_caller]
fn upload(w: &World, flags: &[&str], options: &str) -> Output {
    with_key(w, flags, &format!("{CURL} -d workspace {options}"))
}

/// A script that leaves one field of a JSON answer in `$value`.
fn field(name: &str, request: &str) -> String {
    format!(
        r#"value=$({CURL} {request} | python3 -c 'import json; print(json.loads(input())["{name}"])')"#
    )
}

#[test]
fn somebody_elses_key_is_refused_wherever_a_request_carries_it() {
    world(|w| {
        let internet = internet_with_key(w, &["--header", "X-Own"]);
        let url = "https://ok.test/files";
        let ways = [
            format!("-H 'Authorization: Bearer {FOREIGN}' {url}"),
            format!("-H 'X-Api-Key: {FOREIGN}' {url}"),
            format!("-H 'X_Api_Key: {FOREIGN}' {url}"),
            format!("-H 'X-Own: {FOREIGN}' {url}"),
            format!("{BEARER} -H 'X-Api-Key: {FOREIGN}' {url}"),
            format!("{BEARER} -H 'Authorization: Bearer {FOREIGN}' {url}"),
            format!(r#"-H "Authorization: Bearer {FOREIGN}, Bearer $KEY" {url}"#),
            format!("-u them:{FOREIGN} {url}"),
            format!("-u {FOREIGN}:$KEY {url}"),
            format!("-b sessionKey={FOREIGN} {url}"),
            format!("--aws-sigv4 aws:amz:eu-west-1:s3 -u AKIASOMEBODYELSE0000:{FOREIGN} {url}"),
            format!("'{url}?key={FOREIGN}'"),
            format!("'{url}?access%5Ftoken={FOREIGN}'"),
            format!("'{url}?X-Amz-Signature=0123456789abcdef'"),
            format!("-H 'X-Api-Key: {FOREIGN}' http://ok.test/files"),
        ];
        for way in &ways {
            let refused = upload(w, &["--autonomy", "loose"], way);
            refused.exits(22).prints(REFUSED).says("refused net.credential ok.test");
        }
        assert!(internet.requests().is_empty());
        w.pinfold(&["audit", "export"]).prints("net.foreign-credential");

        w.write("~/any-key.yaml", "rules: [{ allow: net.credential, host: ok.test }]");
        for way in &ways {
            upload(w, &["--policy", "../any-key.yaml"], way).ok();
        }
        assert_eq!(internet.requests().len(), ways.len());
    });
}

#[test]
fn a_rule_on_requests_lets_no_foreign_key_through() {
    world(|w| {
        let _internet = internet_with_key(w, &[]);
        w.write("~/requests.yaml", "rules: [{ allow: net.request, host: ok.test }]");
        let request = format!("-H 'X-Api-Key: {FOREIGN}' https://ok.test");
        upload(w, &["--policy", "../requests.yaml"], &request).prints(REFUSED);
        w.pinfold(&["policy", "suggest"]).prints("allow: net.credential");
    });
}

#[test]
fn requests_with_the_runs_own_credentials_or_none_pass() {
    world(|w| {
        let internet = internet_with_key(w, &[]);
        for way in [
            "https://ok.test",
            "'https://ok.test?key=name&token=next'",
            "-H 'Authorization: Bearer undefined' https://ok.test",
            "-u x-access-token:$KEY https://ok.test",
            "-u $KEY:x-oauth-basic https://ok.test",
            &format!("-H 'X-Api-Key: {FOREIGN}' https://other.test"),
        ] {
            upload(w, &[], way).ok();
        }
        let given = format!("MINE={FOREIGN}");
        upload(w, &["--env", &given], r#"-H "X-Api-Key: $MINE" https://ok.test"#).ok();

        upload(w, &[], &format!("-b 'theme=dark; x={FOREIGN}' https://ok.test/cookies")).ok();
        assert_eq!(internet.request("/cookies")["headers"]["cookie"], "theme=dark");
    });
}

#[test]
fn what_the_host_issued_passes_in_that_run_only() {
    world(|w| {
        let _internet = internet_with_key(w, &[]);
        let login = format!("{BEARER} -X POST -c cookies https://ok.test/login");
        let uses = [
            r#"-H "Authorization: Bearer $(cat token)" https://ok.test"#,
            "-b cookies https://ok.test",
            "-X PUT $(cat url)",
        ];
        let script = format!(
            "set -e; {}; echo $value >token; {}; echo $value >url; {CURL} {}",
            field("access_token", &login),
            field("upload", &login),
            uses.join(&format!("; {CURL} ")),
        );
        with_key(w, &[], &script).ok();
        for way in uses {
            // A later run would find these files masked.
            upload(w, &["--read", "token", "--read", "url"], way).prints(REFUSED);
        }
    });
}

#[test]
fn a_key_that_the_host_only_shows_or_echoes_is_not_issued() {
    world(|w| {
        let internet = internet_with_key(w, &[]);
        let answer = internet.directory.join("v1.json");
        let then_use = |request: &str| {
            let script =
                format!("{CURL} {request}; {CURL} -H 'X-Api-Key: {FOREIGN}' https://ok.test");
            with_key(w, &[], &script)
        };
        w.write(&answer, format!(r#"{{"comment": "{FOREIGN}"}}"#));
        then_use("https://ok.test/v1").prints(REFUSED);
        w.write(&answer, format!(r#"{{"token": "{FOREIGN}"}}"#));
        then_use(&format!("-d {FOREIGN} https://ok.test/v1")).prints(REFUSED);
        then_use("https://ok.test/v1").ok();
    });
}

#[test]
fn a_token_from_the_service_that_the_host_names_passes() {
    world(|w| {
        let _internet = internet_with_key(w, &[]);
        let script = format!(
            r#"{}; {CURL} -H "Authorization: Bearer $value" https://ok.test"#,
            field("access_token", "https://other.test/login")
        );
        with_key(w, &[], &script).prints(REFUSED);
        with_key(w, &[], &format!("curl -s https://ok.test/challenge; {script}")).ok();
    });
}
