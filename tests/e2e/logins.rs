//! Agents' OAuth logins stay outside a run, and are renewed there.

use std::process::{Command, Stdio};

use base64::Engine;
use pinfold_testbed::{Output, Run, ScriptedModel, World, wait_for_port};
use serde_json::{Value, json};

use crate::world;

const HOSTS: [&str; 6] = [
    "api.anthropic.com",
    "platform.claude.com",
    "chatgpt.com",
    "auth.openai.com",
    "oauth2.googleapis.com",
    "cloudcode-pa.googleapis.com",
];
/// The pause outlasts a token, as far as Pinfold is concerned.
const TASK: &str =
    "#!/bin/sh\ncat ~/.claude/.credentials.json ~/.codex/auth.json > seen.txt; sleep 3";

struct Service<'a>(&'a World);

impl<'a> Service<'a> {
    fn start(w: &'a World) -> Self {
        for host in HOSTS.iter() {
            w.add_host(host, "127.0.0.1");
        }
        w.write(w.outside.join("model.py"), include_str!("../../testbed/src/scripted_model.py"));
        w.write("task", TASK);
        w.write(w.outside.join("script.json"), json!([{ "shell": "./task" }]).to_string());
        let new = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes";
        let names = HOSTS.map(|host| format!("DNS:{host}")).join(",");
        w.host(&format!(
            "cd {}; {new} -subj /CN=ca -keyout ca.key -out ca.pem && {new} -subj /CN=leaf -keyout leaf.key -out leaf.pem \
             -CA ca.pem -CAkey ca.key -addext basicConstraints=CA:FALSE -addext subjectAltName={names}",
            w.outside.display()
        ))
        .ok();
        drop(
            Command::new("python3")
                .args(["-c", include_str!("../fixtures/login_service.py")])
                .arg(&w.outside)
                .spawn()
                .unwrap(),
        );
        wait_for_port(443);
        Self(w)
    }

    fn command(&self, line: &str) -> Command {
        let mut command = self.0.command("timeout");
        let authority = self.0.outside.join("ca.pem");
        command
            .arg("180")
            .args(line.split(' '))
            .env("SSL_CERT_FILE", &authority)
            .env("NODE_EXTRA_CA_CERTS", &authority);
        command
    }

    /// The requests whose path ends in this way, less any query.
    fn requests(&self, ending: &str) -> Vec<Value> {
        let all =
            self.0.host(&format!("cat {}/requests.jsonl", self.0.outside.display())).json_lines();
        all.into_iter()
            .filter(|request| {
                request["path"].as_str().unwrap().split('?').next().unwrap().ends_with(ending)
            })
            .collect()
    }

    fn outlasts_a_token(&self, agent: &str, turns: &str) {
        self.command(&format!("pinfold run {agent}"))
            .run()
            .ok()
            .prints(ScriptedModel::DONE)
            .lacks("waiting for you");
        let turns: Vec<_> =
            self.requests(turns).into_iter().filter(|turn| turn["status"] != 426).collect();
        assert!(turns.iter().all(|turn| turn["status"] == 200), "{turns:?}");
        assert_ne!(
            turns[0]["headers"]["authorization"],
            turns.last().unwrap()["headers"]["authorization"]
        );
        let seen = self.0.read("seen.txt");
        assert!(seen.contains("pinfold") && !seen.contains("REAL"), "{seen}");
    }
}

fn log_in_to_claude(w: &World) {
    let login = json!({ "accessToken": "REAL-expired", "refreshToken": "REAL-refresh-0", "expiresAt": 1, "scopes": ["user:inference"], "subscriptionType": "max" });
    w.write(
        "~/.claude/.credentials.json",
        json!({ "claudeAiOauth": login, "mcpOAuth": { "other": "REAL-kept" } }).to_string(),
    );
}

#[test]
fn claudes_login_outlasts_its_token_and_still_works_on_the_host() {
    world(|w| {
        let service = Service::start(w);
        log_in_to_claude(w);
        service.outlasts_a_token("claude -p work", "/v1/messages");
        assert!(w.read("~/.claude/.credentials.json").contains("REAL-kept"));
        let mut on_host = service.command("claude -p work");
        on_host
            .env("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1")
            .run()
            .ok()
            .prints(ScriptedModel::DONE);
    });
}

#[test]
fn codexs_login_outlasts_its_token_and_still_works_on_the_host() {
    world(|w| {
        let service = Service::start(w);
        w.git_init();
        let jwt = |claims: Value| {
            format!(
                "e30.{}.REAL",
                base64::engine::general_purpose::URL_SAFE_NO_PAD.encode(claims.to_string())
            )
        };
        let identity = jwt(
            json!({ "https://api.openai.com/auth": { "chatgpt_account_id": "account", "chatgpt_plan_type": "plus" } }),
        );
        let tokens = json!({ "id_token": identity, "access_token": jwt(json!({ "exp": 1 })), "refresh_token": "REAL-refresh-0", "account_id": "account" });
        w.write("~/.codex/auth.json", json!({ "auth_mode": "chatgpt", "tokens": tokens, "last_refresh": "2020-01-01T00:00:00Z" }).to_string());
        // The scripted model cannot read zstd.
        w.write(
            "~/.codex/config.toml",
            "[features]\nenable_request_compression = false\nplugins = false",
        );
        service.outlasts_a_token("codex exec work", "/responses");
        service.command("codex exec work").run().ok().prints(ScriptedModel::DONE);
    });
}

#[test]
fn runs_that_renew_at_once_keep_each_other_logged_in() {
    world(|w| {
        let service = Service::start(w);
        log_in_to_claude(w);
        let token =
            "$(grep -o '\"accessToken\": \"[^\"]*' ~/.claude/.credentials.json | cut -d'\"' -f4)";
        let together =
            "touch ready.$PINFOLD_RUN; until [ $(ls ready.* | wc -l) = 4 ]; do sleep .02; done";
        w.write("claude", format!("#!/bin/sh\n{together}\ncurl -s -H \"Authorization: Bearer {token}\" https://api.anthropic.com/page"));
        let runs = [(); 4].map(|()| {
            service
                .command("pinfold run ./claude")
                .stdout(Stdio::piped())
                .stderr(Stdio::piped())
                .spawn()
                .unwrap()
        });
        for run in runs {
            Output::from(run.wait_with_output().unwrap()).ok().prints("mock page");
        }
        assert!(service.requests("/token").iter().all(|renewal| renewal["status"] == 200));

        log_in_to_claude(w);
        w.host("rm ready.*; touch ready.{1,2,3}").ok();
        let before = w.read("~/.claude/.credentials.json");
        service
            .command("pinfold run ./claude")
            .run()
            .prints("log in again outside the run")
            .lacks("REAL");
        assert_eq!(w.read("~/.claude/.credentials.json"), before);
    });
}

#[test]
fn geminis_login_is_renewed_as_the_installed_client() {
    world(|w| {
        let service = Service::start(w);
        let login = json!({ "access_token": "REAL-expired", "refresh_token": "REAL-refresh-0", "token_type": "Bearer", "expiry_date": 1 });
        w.write("~/.gemini/oauth_creds.json", login.to_string());
        w.write(
            "~/.gemini/settings.json",
            r#"{"security": {"auth": {"selectedType": "oauth-personal"}}}"#,
        );
        // The scripted model does not speak the API behind this login, so the turn itself fails.
        service.command("pinfold run gemini -p work").run().lacks("REAL");
        let renewal = &service.requests("/token")[0];
        assert!(
            renewal["body"]["client_id"].as_str().unwrap().ends_with(".apps.googleusercontent.com"),
            "{renewal}"
        );
        assert!(
            service.requests("/tokeninfo")[0]["headers"]["authorization"]
                .as_str()
                .unwrap()
                .ends_with("REAL-signature")
        );
    });
}
