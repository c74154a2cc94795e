//! Every action that the daemon can take. The tables are constants, so they cost nothing until they are read.

mod accounts;
mod apt;
mod dns;
mod firewall;
mod invocation;
mod logs;
mod network;
mod packages;
mod parameter;
mod reference;
mod services;
mod ssh;
mod storage;
mod sudo;
mod system;
mod timers;
mod undo;

pub use invocation::{Invocation, effect};
pub use parameter::Parameter;
pub use reference::reference;
use serde_json::{Value, json};

use crate::daemon::Locks;
use crate::plan::{Plan, Planned};
use crate::{Error, Risk};

pub static FAMILIES: &[Family] = &[
    services::SERVICES,
    timers::TIMERS,
    logs::LOGS,
    packages::PACKAGES,
    accounts::ACCOUNTS,
    ssh::KEYS,
    ssh::SERVER,
    sudo::SUDO,
    firewall::FIREWALL,
    firewall::BANS,
    network::NETWORK,
    dns::DNS,
    network::SYSCTL,
    storage::STORAGE,
    system::SYSTEM,
    system::PROCESSES,
    system::REBOOT,
    undo::UNDO,
];

#[derive(Debug)]
pub struct Family {
    pub title: &'static str,
    pub actions: &'static [Action],
    pub(crate) locks: Locks,
    pub(crate) seconds_allowed: u64,
}

const fn family(title: &'static str, locks: Locks, actions: &'static [Action]) -> Family {
    Family { title, actions, locks, seconds_allowed: 600 }
}

#[derive(Debug)]
pub struct Action {
    pub name: &'static str,
    pub summary: &'static str,
    /// The least that it has. Its parameters can raise it.
    pub risk: Risk,
    pub parameters: &'static [Parameter],
    pub(crate) is_provisional: bool,
    /// False if it cannot run in the tests' disposable root.
    pub is_tested: bool,
    how: How,
}

#[derive(Debug)]
enum How {
    Command(&'static str),
    Planned(fn(&mut Plan) -> Planned),
}

type Text = &'static str;
type Parameters = &'static [Parameter];

const fn action(
    name: Text,
    risk: Risk,
    summary: Text,
    parameters: Parameters,
    how: fn(&mut Plan) -> Planned,
) -> Action {
    Action {
        name,
        summary,
        risk,
        parameters,
        is_provisional: false,
        is_tested: true,
        how: How::Planned(how),
    }
}

/// A read that is one command.
const fn read(name: Text, summary: Text, parameters: Parameters, command: Text) -> Action {
    Action {
        how: How::Command(command),
        ..action(name, Risk::Read, summary, parameters, |_| Ok(()))
    }
}

fn protected<T>(what: impl ToString, why: &'static str) -> Planned<T> {
    Err(Error::Protected { what: what.to_string(), why })
}

impl Action {
    const fn provisional(self) -> Self {
        Self { is_provisional: true, ..self }
    }

    const fn untested(self) -> Self {
        Self { is_tested: false, ..self }
    }

    pub(crate) fn plan(&self, plan: &mut Plan) -> Planned {
        match self.how {
            How::Command(command) => _ = plan.run(command),
            How::Planned(how) => how(plan)?,
        }
        Ok(())
    }

    /// Whether its name or summary holds a word.
    pub fn mentions(&self, word: &str) -> bool {
        let word = word.to_lowercase();
        self.name.contains(&word) || self.summary.to_lowercase().contains(&word)
    }

    /// `service.logs unit=UNIT [lines=100]`
    pub fn usage(&self) -> String {
        self.parameters.iter().fold(self.name.into(), |line, it| line + " " + &it.usage())
    }

    /// Its name and summary on one line, or else with its parameters too.
    pub fn describe(&self, in_full: bool) -> String {
        let role = self.risk.least_role();
        let summary = self.summary;
        if !in_full {
            return format!("{:24} {role:9} {summary}", self.name);
        }
        let parameters: String =
            self.parameters.iter().map(|it| format!("\n    {}", it.describe())).collect();
        format!("{}\n    {summary}. Role: {role}.{parameters}", self.usage())
    }

    pub fn listing(&self) -> Value {
        json!({
            "action": self.name,
            "summary": self.summary,
            "risk": self.risk,
            "role": self.risk.least_role(),
            "parameters": self.parameters.iter().map(Parameter::listing).collect::<Vec<_>>(),
            "tested": self.is_tested,
        })
    }
}

pub fn actions() -> impl Iterator<Item = &'static Action> {
    FAMILIES.iter().flat_map(|family| family.actions)
}
