//! The web console, over HTTP and in Chromium.

use std::io::{BufRead, BufReader};
use std::process::{Child, Stdio};

use pinfold_testbed::{Internet, Output, Run, TOOLS, World};
use serde_json::json;

use crate::approvals::{FETCH, finish, held, hook, the_ask};
use crate::ledger::log;
use crate::world;

pub struct Console<'a> {
    world: &'a World,
    pub process: Child,
    link: String,
    session: Option<String>,
}

impl<'a> Console<'a> {
    pub fn start(world: &'a World) -> Self {
        let mut process =
            world.command("pinfold").arg("console").stdout(Stdio::piped()).spawn().unwrap();
        let link = BufReader::new(process.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        Self { world, process, link, session: None }
    }

    fn origin(&self) -> &str {
        self.link.split_once("/#").unwrap().0
    }

    fn curl(&self, arguments: &[&str], path: &str) -> Output {
        let url = format!("{}/{path}", self.origin());
        self.world.command("curl").args(["-sS", "--fail-with-body", &url]).args(arguments).run()
    }

    fn log_in(&self) -> Output {
        let origin = format!("origin: {}", self.origin());
        let token = self.link.split_once('=').unwrap().1;
        self.curl(&["-H", &origin, "-d", &format!("token={token}")], "api/login")
    }

    fn authorization(&mut self) -> String {
        let session = self.session.take().unwrap_or_else(|| {
            self.log_in().ok().json_lines()[0]["session"].as_str().unwrap().into()
        });
        format!("authorization: Bearer {}", self.session.insert(session))
    }

    /// Calls the interface as its page would.
    pub fn call(&mut self, arguments: &[&str], name: &str) -> Output {
        let headers = ["-H", &self.authorization(), "-H", &format!("origin: {}", self.origin())];
        self.curl(&[&headers, arguments].concat(), &format!("api/{name}"))
    }
}

impl Drop for Console<'_> {
    fn drop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}

#[test]
fn only_its_own_page_with_a_session_gets_in() {
    world(|world| {
        world.inside(&[], &hook(world, "Bash", json!({ "command": "git push --force" })));
        let mut console = Console::start(world);
        let port = console.origin().rsplit(':').next().unwrap().to_owned();
        world.pinfold(&["console", "--port", &port]).fails().says("cannot listen");
        assert!(std::net::TcpStream::connect(format!("127.0.0.2:{port}")).is_err());
        console
            .curl(&["-i"], "")
            .ok()
            .prints("default-src 'none'")
            .lacks("access-control")
            .lacks("unsafe-");
        console.curl(&[], "api/pending").fails().says("401");
        let token = format!("authorization: Bearer {}", console.link.split_once('=').unwrap().1);
        console.curl(&["-H", &token], "api/pending").fails().says("401");

        let session = console.authorization();
        console.log_in().fails().prints("has been used");
        console.call(&["-i"], "pending").ok().prints("git push --force").lacks("set-cookie");
        console.call(&["-H", &format!("host: rebound.test:{port}")], "pending").fails().says("403");
        let answer = format!("id={}&choice=once", the_ask(world));
        let confirmed = format!("{answer}&confirmation=shell.exec");
        for origin in ["origin:", "origin: null", "origin: http://127.0.0.1:3000"] {
            console
                .curl(&["-H", &session, "-H", origin, "-d", &confirmed], "api/answer")
                .fails()
                .says("403");
        }
        console.call(&[], &format!("answer?{confirmed}")).fails().says("404");
        console.call(&["-d", &answer], "answer").fails().prints("type allow");
        console
            .call(&["-d", &confirmed.replace("once", "always")], "answer")
            .fails()
            .prints("dangerous");
        console.call(&["-d", &"x".repeat(20_000)], "answer").fails().says("413");
        console.call(&[], "events?since=soon").fails().says("400");
        console.call(&["-d", &confirmed], "answer").ok();
        console.call(&["-d", &confirmed], "answer").fails().prints("already answered");
    });
}

#[test]
fn a_request_is_approved_in_a_real_browser_and_markup_stays_text() {
    world(|world| {
        let internet = Internet::start(world);
        let command = "git push --force '<img src=x onerror=alert(1)></pre><script>alert(2)</script>\u{202e}'";
        world.inside(
            &[],
            &format!(
                "echo '<b>new</b>' > notes; {}",
                hook(world, "Bash", json!({ "command": command }))
            ),
        );
        let console = Console::start(world);
        let run = held(world, &format!("until [ -e browsing ]; do sleep 0.05; done; {FETCH}"));
        let script = world.write("~/browse.cjs", include_str!("../fixtures/console.cjs"));
        let modules = format!("{TOOLS}/lib/node_modules");
        world.command("node").arg(script).arg(&console.link).env("NODE_PATH", modules).run().ok();
        finish(run).ok().prints("hello from the mock");
        assert_eq!(internet.requests().len(), 1);
        let answers = log(world, &["--kind", "approval"]);
        let verdicts: Vec<_> = answers.iter().map(|event| &event["verdict"]).collect();
        assert_eq!(verdicts, ["approved", "denied", "revoked"]);
        assert!(answers.iter().all(|event| event["detail"]["by"]["via"] == "console"));
    });
}
