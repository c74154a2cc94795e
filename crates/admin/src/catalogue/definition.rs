//! What an action and a family of them are, and the functions that the tables are written with.

use serde_json::{Value, json};

use super::parameter::Parameter;
use crate::locks::Locks;
use crate::plan::{Plan, Planned};
use crate::{Error, Risk};

/// Actions on one part of the machine.
#[derive(Debug)]
pub struct Family {
    /// Its heading in listings.
    pub title: &'static str,
    /// In the order in which they are listed.
    pub actions: &'static [Action],
    pub(crate) locks: Locks,
    pub(crate) seconds_allowed: u64,
}

pub(super) const fn family(
    title: &'static str,
    locks: Locks,
    actions: &'static [Action],
) -> Family {
    Family { title, actions, locks, seconds_allowed: 600 }
}

/// One thing that the daemon can do.
#[derive(Debug)]
pub struct Action {
    /// Such as `service.restart`.
    pub name: &'static str,
    /// One sentence, without its full stop.
    pub summary: &'static str,
    /// The least that it has. Its parameters can raise it.
    pub risk: Risk,
    /// In the order in which they are shown.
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

pub(super) const fn action(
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
pub(super) const fn read(
    name: Text,
    summary: Text,
    parameters: Parameters,
    command: Text,
) -> Action {
    Action {
        how: How::Command(command),
        ..action(name, Risk::Read, summary, parameters, |_| Ok(()))
    }
}

pub(super) fn protected<T>(what: impl ToString, why: &'static str) -> Planned<T> {
    Err(Error::Protected { what: what.to_string(), why })
}

impl Action {
    pub(super) const fn provisional(self) -> Self {
        Self { is_provisional: true, ..self }
    }

    pub(super) const fn untested(self) -> Self {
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

    /// Its line in `pinfold admin list --json`.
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
