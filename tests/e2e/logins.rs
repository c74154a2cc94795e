//! Agents' OAuth logins stay outside a run, and are renewed there.

use std::process::{Command, Stdio};

use base64::Engine;
use pinfold_testbed::{Output, Run, ScriptedModel, TOOLS, World, wait_for_port};
use serde_json::{Value, json};

use crate::agent_keys::with_a_keyring;
use crate::profiles::{Agent, CLAUDE, CODEX, GEMINI, OPENCODE};
use crate::world;

const HOSTS: [&str; 10] = [
    "europe-west4-aiplatform.googleapis.com",
    "github.com",
    "login.test",
    "mcp.test",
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
        command.arg("180").args(line.split(' '));
        self.trusting(command)
    }

    fn trusting(&self, mut command: Command) -> Command {
        let authority = self.0.outside.join("ca.pem");
        command.env("SSL_CERT_FILE", &authority).env("NODE_EXTRA_CA_CERTS", &authority);
        command
    }

    /// Sets one of the switches that `login_service.py` describes.
    fn set(&self, switch: &str, value: &str) {
        self.0.write(self.0.outside.join(switch), value);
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
        self.set("lasting", "");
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
        service.set("own-client", "");
        service.outlasts_a_token("claude -p work", "/v1/messages");
        assert!(service.requests("/token").iter().all(|renewal| renewal["status"] == 200));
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
            // Claude Code itself would clear a login that is refused.
            .env("PATH", "/mnt/bin:/usr/bin:/bin")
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

#[test]
fn renewal_is_tried_again_and_never_by_a_program_of_the_workspace() {
    world(|w| {
        let service = Service::start(w);
        log_in_to_claude(w);
        service.set("busy", "2");
        let escaped = w.outside.join("escaped");
        let token =
            "$(grep -o '\"accessToken\": \"[^\"]*' ~/.claude/.credentials.json | cut -d'\"' -f4)";
        let ask =
            format!("curl -s -H \"Authorization: Bearer {token}\" https://api.anthropic.com/page");
        w.write("bin/claude", format!("#!/bin/sh\ntouch {}\n{ask}", escaped.display()));
        let path = format!("{}:/mnt/bin:/usr/bin:/bin", w.path("bin").display());
        service.command("pinfold run claude").env("PATH", path).run().ok().prints("mock page");
        let statuses: Vec<_> =
            service.requests("/token").iter().map(|it| it["status"].clone()).collect();
        assert_eq!(statuses, [503, 503, 200]);
        assert!(!escaped.exists());
    });
}

/// `login` is the content of Google's credentials file, and `variable` whether a variable names that.
fn gemini_reaches_vertex(w: &World, login: &Value, by_variable: bool) {
    let service = Service::start(w);
    let usual = "~/.config/gcloud/application_default_credentials.json";
    let file = w.write(if by_variable { "~/keys/vertex.json" } else { usual }, login.to_string());
    w.write("~/.gemini/settings.json", r#"{"security": {"auth": {"selectedType": "vertex-ai"}}}"#);
    w.write(
        "task",
        "#!/bin/sh\ncat $GOOGLE_APPLICATION_CREDENTIALS ~/keys/* ~/.config/gcloud/* > seen.txt",
    );
    let mut run = service.command(&format!("pinfold run {}", GEMINI.headless));
    run.env("GOOGLE_CLOUD_PROJECT", "team").env("GOOGLE_CLOUD_LOCATION", "europe-west4");
    run.envs(by_variable.then_some(("GOOGLE_APPLICATION_CREDENTIALS", file)));
    run.run().ok().prints(ScriptedModel::DONE).lacks("waiting for you");
    let turn = &service.requests(":streamGenerateContent")[0];
    assert!(
        turn["status"] == 200 && turn["path"].as_str().unwrap().contains("projects/team/"),
        "{turn}"
    );
    let seen = w.read("seen.txt");
    assert!(
        seen.contains("pinfold") && !seen.contains("REAL") && !seen.contains("PRIVATE"),
        "{seen}"
    );
}

#[test]
fn gemini_reaches_vertex_as_the_user() {
    let login = json!({ "type": "authorized_user", "client_id": "id", "client_secret": "REAL", "refresh_token": "REAL-refresh-0" });
    world(|w| gemini_reaches_vertex(w, &login, false));
}

#[test]
fn gemini_reaches_vertex_as_a_service_account() {
    world(|w| {
        let key = w.host("openssl genrsa 2048").ok().stdout;
        let login = json!({ "type": "service_account", "client_email": "robot@team.test", "private_key": key });
        gemini_reaches_vertex(w, &login, true);
    });
}

const SERVER: &str = "https://mcp.test/mcp";

/// Has the agent list the server's tools in a run, and then on the host with the login that the run renewed.
/// `log_in` and `list` are its own commands. The login's first token is about to expire.
fn uses_its_server_login(w: &World, agent: &Agent, log_in: &str, list: &str) {
    let service = Service::start(w);
    service.set("lasting", "");
    w.git_init();
    w.write("~/bin/xdg-open", "#!/bin/sh\ncurl -sL \"$1\" >/dev/null 2>&1 &");
    w.write("~/.config/pinfold/policies/default.yaml", "rules: [{allow: mcp.connect}]");
    w.write("task", "#!/bin/sh\n(env; grep -rhIs '' ~/.claude* ~/.codex ~/.gemini ~/.config ~/.local) > seen.txt; sleep 2");
    let _model = ScriptedModel::start(w, &json!([{ "shell": "./task" }]), &[]);
    let requests = w.outside.join("requests.jsonl").display().to_string();
    let script = format!(
        "export OPENCODE_DISABLE_MODELS_FETCH=1 CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1 GEMINI_CLI_TRUST_WORKSPACE=true
         PATH=~/bin:$PATH BROWSER=xdg-open DISPLAY=:9; export BROWSER DISPLAY
         {log_in}
         pinfold run {}
         echo '{{\"path\": \"/mcp\", \"ended\": true}}' >> {requests}
         {list}",
        agent.headless
    );
    w.write(&requests, "");
    service
        .trusting(with_a_keyring(w, &script))
        .envs(agent.variables())
        .run()
        .ok()
        .lacks("waiting for you");

    let calls = service.requests("/mcp");
    let renewal = service.requests("/token").pop().unwrap();
    assert!(renewal["headers"]["user-agent"].as_str().unwrap().starts_with("pinfold"), "{renewal}");
    assert_eq!(renewal["body"]["resource"], SERVER);
    let tokens: Vec<_> = calls
        .split(|call| call["ended"] == true)
        .map(|calls| {
            let call = calls.iter().rfind(|call| call["body"]["method"] == "initialize");
            let call = call.unwrap_or_else(|| panic!("{calls:?}"));
            assert_eq!(call["status"], 200);
            &call["headers"]["authorization"]
        })
        .collect();
    assert_eq!(tokens[0], tokens[1]);
    let seen = w.read("seen.txt");
    assert!(
        seen.contains("Bearer pinfold")
            && !seen.contains("REAL-refresh")
            && !seen.contains("REAL-sig")
    );
}

/// Claude Code logs in only at a terminal, so this writes what it would.
fn claude_logs_in_to_the_server(w: &World) {
    let identity = format!(r#"{{"type":"http","url":"{SERVER}","headers":{{}}}}"#);
    let hash = w.host(&format!("printf %s '{identity}' | sha256sum | head -c 16")).stdout;
    let login = json!({
        "serverName": "team", "serverUrl": SERVER, "clientId": "registered", "expiresAt": 1,
        "accessToken": "REAL-expired", "refreshToken": "REAL-refresh-0",
        "discoveryState": { "authorizationServerUrl": "https://login.test" },
    });
    w.write(
        "~/.claude/.credentials.json",
        json!({ "mcpOAuth": { format!("team|{hash}"): login } }).to_string(),
    );
}

#[test]
fn claudes_login_to_an_mcp_server_is_lent_and_renewed() {
    world(|w| {
        claude_logs_in_to_the_server(w);
        let add = format!("claude mcp add -s user -t http team {SERVER}");
        uses_its_server_login(w, &CLAUDE, &add, "claude mcp list");
    });
}

#[test]
fn a_repositorys_server_gets_its_login_only_after_a_yes_and_at_its_own_url() {
    world(|w| {
        let service = Service::start(w);
        claude_logs_in_to_the_server(w);
        let _model = ScriptedModel::start(w, &json!([]), &[]);
        let run = |url: &str| {
            w.write(
                ".mcp.json",
                json!({ "mcpServers": { "team": { "type": "http", "url": url } } }).to_string(),
            );
            service.trusting(CLAUDE.run(w, &["--allow-host", "login.test"])).run().ok()
        };
        let was_lent = || service.requests("/mcp").iter().any(|call| call["status"] == 200);
        run(SERVER).says("left out the MCP server `team`");
        w.approve("MCP server `team`", "--always");
        run("https://login.test/mcp");
        assert!(!service.requests("/mcp").is_empty() && !was_lent());
        run(SERVER).lacks("left out");
        assert!(was_lent());
    });
}

fn codex_uses_its_server_login(w: &World, store: &str, log_in: &str, check: &str) {
    let settings = format!(
        "mcp_oauth_credentials_store = '{store}'\nopenai_base_url = '{}/v1'\nfeatures.plugins = false\n\
         [mcp_servers.team]\nurl = '{SERVER}'\nrequired = true",
        ScriptedModel::URL
    );
    w.write("~/.codex/config.toml", settings);
    uses_its_server_login(w, &CODEX, log_in, &format!("{check}\nCODEX_API_KEY=x codex exec work"));
}

#[test]
fn codexs_login_to_an_mcp_server_is_lent_and_renewed() {
    world(|w| codex_uses_its_server_login(w, "file", "codex mcp login team", ""));
}

#[test]
fn codexs_login_to_an_mcp_server_is_renewed_in_the_keyring() {
    let keytar = format!("{TOOLS}/lib/node_modules/@google/gemini-cli/node_modules/@github/keytar");
    let stored = format!(
        "node -e 'require(\"{keytar}\").findPassword(\"Codex MCP Credentials\").then(console.log)'"
    );
    // Some builds of Codex keep such a copy in the kernel, and read it first.
    let log_in =
        format!("codex mcp login team; copy=$(keyctl add user keyring-rs:team \"$({stored})\" @s)");
    let check = format!("diff <(keyctl pipe $copy; echo) <({stored})");
    world(|w| codex_uses_its_server_login(w, "auto", &log_in, &check));
}

#[test]
fn geminis_login_to_an_mcp_server_is_lent_and_renewed() {
    world(|w| {
        let token = json!({ "accessToken": "REAL-expired", "refreshToken": "REAL-refresh-0", "tokenType": "Bearer", "expiresAt": 1 });
        let login = json!({ "serverName": "team", "token": token, "clientId": "registered", "tokenUrl": "https://login.test/token", "mcpServerUrl": SERVER });
        w.write(
            "~/.gemini/mcp-oauth-tokens.json",
            json!([{ "serverName": "other" }, login]).to_string(),
        );
        let settings = json!({ "mcpServers": { "team": { "httpUrl": SERVER } }, "privacy": { "usageStatisticsEnabled": false } });
        w.write("~/.gemini/settings.json", settings.to_string());
        uses_its_server_login(w, &GEMINI, "", "gemini mcp list");
    });
}

#[test]
fn opencodes_login_to_an_mcp_server_is_lent_and_renewed() {
    world(|w| {
        let settings = json!({ "mcp": { "team": { "type": "remote", "url": SERVER } } });
        w.write("~/.config/opencode/opencode.json", settings.to_string());
        let offline = "npm_config_offline=true opencode mcp";
        uses_its_server_login(
            w,
            &OPENCODE,
            &format!("{offline} auth team"),
            &format!("{offline} list"),
        );
    });
}

#[test]
fn opencode_searches_on_a_machine_without_ripgrep() {
    world(|w| {
        let service = Service::start(w);
        let name = format!(
            "ripgrep-15.1.0-$(uname -m)-unknown-linux-{}",
            if cfg!(target_arch = "x86_64") { "musl" } else { "gnu" }
        );
        w.host(&format!(
            "cd {}; mkdir {name}; cp /usr/bin/rg {name}; tar czf release.tar.gz {name}",
            w.outside.display()
        ))
        .ok();
        // The mount is the disposable machine's own.
        let empty = w.write(w.outside.join("empty"), "");
        Command::new("mount").arg("--bind").arg(empty).arg("/usr/bin/rg").run().ok();
        w.write("notes.txt", "feed the OTTERS");
        let model = ScriptedModel::start(
            w,
            &json!([{ "name": "grep", "args": { "pattern": "feed" } }]),
            &[],
        );
        let run = |flags| {
            service.trusting(OPENCODE.run(w, flags)).env("OPENCODE_DISABLE_MODELS_FETCH", "1").run()
        };
        run(&[]).ok().says("downloads its own").lacks("waiting for you");
        assert!(model.heard().contains("OTTERS"));
        run(&[]).ok().lacks("downloads");
        assert_eq!(service.requests(".tar.gz").len(), 1);
    });
}
