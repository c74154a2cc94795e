//! Programs that notice more of the gate than curl usually does.

use pinfold_testbed::{Headless, Internet, Run, ScriptedModel};
use serde_json::json;

use crate::swapping::{internet_with_key, keep, with_key};
use crate::world;

const HELLO: &str = "hello from the mock";
const DISTRUST: &str =
    "the run's certificate authority, which answers for this host because a secret is bound to it";

#[test]
fn chromium_trusts_an_opened_host_in_each_run() {
    world(|w| {
        let _internet = internet_with_key(w, &[]);
        let browse = "chromium --headless --disable-gpu --disable-background-networking --dump-dom https://ok.test";
        // The second run has another authority, and the first one's home.
        with_key(w, &[], &format!("{browse} && {browse}")).ok().prints(HELLO).lacks("ERR_CERT");
        with_key(w, &[], browse).ok().prints(HELLO).lacks(DISTRUST);

        with_key(w, &[], &format!("rm ~/.pki/nssdb/*; {browse}")).lacks(HELLO);
        w.pinfold(&["log", "--json"]).prints(DISTRUST);
    });
}

#[test]
fn the_summary_says_when_and_why_a_client_refuses_the_runs_authority() {
    world(|w| {
        let internet = internet_with_key(w, &[]);
        w.write("pinned.pem", w.read(internet.authority()));
        for client in [
            "curl -fsS --capath /nowhere --cacert pinned.pem",
            r#"python3 -c 'import requests, sys; requests.get(sys.argv[1], verify="pinned.pem")'"#,
            r#"node -e 'https.get(process.argv[1], {ca: fs.readFileSync("pinned.pem")}, it => it.resume())'"#,
        ] {
            let refusing = with_key(w, &[], &format!("{client} https://ok.test"));
            refusing.fails().says("failed ok.test:443").says(DISTRUST).says("$SSL_CERT_FILE");
            with_key(w, &[], &format!("{client} https://other.test")).ok().lacks("authority");
        }
        with_key(w, &[], "openssl s_client -connect ok.test:443").ok().lacks(DISTRUST);
    });
}

#[test]
fn names_have_addresses_that_look_public() {
    world(|w| {
        let script = "python3 -c 'import ipaddress, socket; \
            assert ipaddress.ip_address(socket.gethostbyname(\"ok.test\")).is_global'";
        w.inside(&[], script).ok();
    });
}

#[test]
fn geminis_fetch_tool_reads_a_page() {
    world(|w| {
        let internet = Internet::start(w);
        let calls = json!([{ "name": "web_fetch", "args": { "url": "https://ok.test/page" } }]);
        let model = ScriptedModel::start_on(w, 8090, &calls, &[]);
        let gemini = Headless::new(w, "gemini");
        // Without this, the tool has the model's provider do the fetching.
        let settings = w.read("~/.gemini/settings.json");
        let direct = r#"{"experimental": {"directWebFetch": true}, "#;
        w.write("~/.gemini/settings.json", settings.replacen('{', direct, 1));
        let mut run = w.command("pinfold");
        run.args(["run", "--allow-host", "ok.test", "--timeout", "120s"]).args(&gemini.words);
        run.envs(gemini.env).env("GOOGLE_GEMINI_BASE_URL", "http://127.0.0.1:8090");
        run.env("NODE_EXTRA_CA_CERTS", internet.authority());
        let output = run.run().ok().prints(ScriptedModel::DONE);
        assert_eq!(internet.requests(), ["GET ok.test/page"], "{output:?}");
        assert!(model.heard().contains(HELLO));
    });
}

#[test]
fn a_streamed_message_that_ends_like_a_secrets_start_is_not_held_up() {
    world(|w| {
        keep(w, "OTHER", "another-value-0123456789", &["--host", "ok.test"]);
        let _internet = internet_with_key(w, &[]);
        // The host goes on only once the client has had each message. A second for each would outlast the run.
        let script = r#"python3 - <<'END'
from http.client import HTTPSConnection
messages = [b"ends in s", b"ends in a", b"ends in sk-"] * 60
stream, control = HTTPSConnection("ok.test"), HTTPSConnection("ok.test")
stream.request("POST", "/turns", b",".join(messages))
answer = stream.getresponse()
for message in messages:
    assert answer.read(len(message)) == message
    control.request("GET", "/next")
    control.getresponse().read()
END"#;
        with_key(w, &["--secret", "OTHER", "--timeout", "100s"], script).ok();
    });
}

#[test]
fn an_answer_that_comes_before_the_end_of_an_upload_arrives() {
    const TRIES: usize = 10;
    world(|w| {
        let mut internet = internet_with_key(w, &["--host", "nginx.test"]);
        internet.nginx(443, "server { listen 203.0.113.20:443 ssl http2; error_log /dev/null; }");
        w.write("large", vec![b'.'; 4 << 20]);
        for url in ["https://nginx.test/", "https://ok.test/too-large"] {
            for version in ["--http1.1", "--http2"] {
                let upload = format!(
                    "curl -sS {version} -H Expect: --data-binary @large -o /dev/null -w '%{{http_code}} ' {url}"
                );
                let script = format!("for _ in $(seq {TRIES}); do {upload} || exit; done");
                with_key(w, &[], &script).ok().prints(&"413 ".repeat(TRIES));
            }
        }
    });
}
