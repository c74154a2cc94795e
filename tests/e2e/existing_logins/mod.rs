//! The logins that the user already has, through the real clients against `mocks/services.py`.

mod clouds;
mod forges;
mod kubernetes;
mod sources;

use std::process::{Command, Stdio};

use pinfold_testbed::{Internet, Output, Run, TOOLS, World, wait_until};

use crate::approvals::finish;
use crate::vault::search_for;

/// Every real secret holds this.
const REAL: &str = "REALVALUE";
const GITHUB_TOKEN: &str = "gho_REALVALUE0github0123456789abcdefghijk";
const ALLOW_LOGINS: &str = "rules: [{ allow: login.use }]";
/// Keeps the clients from any host but the mocks.
const OFFLINE: &str = "export AWS_EC2_METADATA_DISABLED=true CLOUDSDK_CORE_CHECK_GCE_METADATA=false \
    CLOUDSDK_COMPONENT_MANAGER_DISABLE_UPDATE_CHECK=true CLOUDSDK_CORE_DISABLE_USAGE_REPORTING=true \
    GCE_METADATA_ROOT=ok.test GCE_METADATA_HOST=ok.test GCE_METADATA_IP=ok.test \
    AZURE_CORE_COLLECT_TELEMETRY=false GH_TELEMETRY=false GH_NO_UPDATE_NOTIFIER=1 GLAB_CHECK_UPDATE=false";

/// A user who has the clients, and the mock services.
struct Machine {
    world: World,
    internet: Internet,
}

impl Machine {
    fn new(world: &World) -> Self {
        let mut internet = Internet::start(world);
        internet.services(world);
        let bin = format!("{TOOLS}/clients/bin");
        let system = "/etc/ssl/certs/ca-certificates.crt";
        let programs = [
            ("gh", format!("{bin}/gh")),
            ("glab", format!("{bin}/glab")),
            ("kubectl", format!("{bin}/kubectl")),
            ("aws", format!("env AWS_CA_BUNDLE={system} {bin}/python {bin}/aws")),
            (
                "gcloud",
                format!(
                    "env CLOUDSDK_PYTHON={bin}/python CLOUDSDK_CORE_CUSTOM_CA_CERTS_FILE={system} {bin}/python {bin}/../share/google-cloud-sdk-*/lib/gcloud.py"
                ),
            ),
            (
                "az",
                format!(
                    "env PYTHONPATH={TOOLS}/azure/usr/lib/python3/dist-packages /usr/bin/python3 -m azure.cli"
                ),
            ),
        ];
        for (name, command) in programs {
            world.write(
                format!("~/bin/{name}"),
                format!("#!/bin/sh\n{OFFLINE}\nexec {command} \"$@\"\n"),
            );
        }
        let search_path = format!("{}/bin:{}", world.home.display(), world.search_path);
        Self { world: World { search_path, ..world.clone() }, internet }
    }

    fn policy(&self, text: &str) {
        self.world.write("~/.config/pinfold/policies/default.yaml", text);
    }

    fn command(&self, flags: &[&str], script: &str) -> Command {
        let mut command = self.world.contained(flags, script);
        // A run sees what a search path leads to.
        command.env("PYTHONPATH", format!("{TOOLS}/clients:{TOOLS}/azure"));
        command
    }

    /// Runs a script with nobody to answer.
    #[track_caller]
    fn run(&self, script: &str) -> Output {
        self.command(&[], script).run().lacks(REAL)
    }

    /// Runs a script, says yes to each of these questions once, and then searches the run for real values.
    #[track_caller]
    fn run_approving(&self, questions: &[&str], script: &str) -> Output {
        self.approve_for(self.waiting(script), questions)
    }

    fn waiting(&self, script: &str) -> Command {
        let search = search_for(REAL).replace("/mnt/*/outside", "/mnt/dev/outside");
        self.command(&["--ask", "wait"], &format!("set -e; {script}; set +e; {search}"))
    }

    #[track_caller]
    fn approve_for(&self, mut command: Command, questions: &[&str]) -> Output {
        let asked_before = self.questions().len();
        // A question that the test does not expect must fail it, and not hang it.
        self.world.write(".pinfold.yaml", "ask_timeout_seconds: 20");
        let mut run = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        for question in questions {
            let is_open = || self.world.pinfold(&["pending", "--json"]).stdout.contains(question);
            wait_until(question, || is_open() || run.try_wait().unwrap().is_some());
            assert!(is_open(), "{question} was not asked about: {:?}", finish(run));
            self.world.approve(question, "");
        }
        let output = finish(run).ok().lacks(REAL);
        let asked = self.questions().split_off(asked_before);
        assert_eq!(asked.len(), questions.len(), "{asked:?}");
        output
    }

    /// What has been asked about so far.
    fn questions(&self) -> Vec<String> {
        let log = self.world.pinfold(&["log", "--json", "--all"]).ok().lacks(REAL).json_lines();
        let asks = log.iter().filter(|event| event["verdict"] == "ask");
        asks.map(|event| event["summary"].as_str().unwrap().to_owned()).collect()
    }

    /// The requests that have arrived and hold this text, in their line or their body.
    fn arrived(&self, text: &str) -> usize {
        let lines = self.internet.requests().into_iter().zip(self.internet.seen("request"));
        lines.filter(|(line, request)| format!("{line} {}", request["body"]).contains(text)).count()
    }
}
