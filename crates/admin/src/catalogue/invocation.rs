//! An action with checked parameters. There is no other way to name an action, so an unknown one goes no further.

use std::collections::BTreeMap;
use std::fmt;

use pinfold_policy::text::{UnknownWord, shell_word};
use pinfold_policy::{Effect, Kind, Request, Subject, Tier};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{Action, FAMILIES, Family, actions, undo};
use crate::Error;
use crate::job::Job;
use crate::locks::Locks;
use crate::plan::{Plan, Planned, Work};

/// An action with parameters that have been checked.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "Written", into = "Written")]
pub struct Invocation {
    family: &'static Family,
    action: &'static Action,
    values: BTreeMap<&'static str, Vec<String>>,
}

#[derive(Serialize, Deserialize)]
struct Written {
    action: String,
    #[serde(default)]
    parameters: Map<String, Value>,
}

impl TryFrom<Written> for Invocation {
    type Error = Error;

    fn try_from(written: Written) -> Result<Self, Error> {
        Self::new(&written.action, &written.parameters)
    }
}

impl From<Invocation> for Written {
    fn from(invocation: Invocation) -> Self {
        let parameters =
            invocation.values.iter().map(|(name, items)| ((*name).into(), items.join(",").into()));
        Self { action: invocation.action.name.into(), parameters: parameters.collect() }
    }
}

/// What an action does, as rules see it: `{ deny: admin.service.stop }`.
pub fn effect(action: &str, tier: Tier) -> Effect {
    let does = format!("takes the root action {action}");
    let kind = if tier == Tier::Passive { Kind::Inspection } else { Kind::Ordinary };
    Effect::new(pinfold_policy::Action::Admin, kind, tier, "admin.action", does)
        .about(Subject { tool: Some(action.into()), ..Subject::default() })
}

fn find(name: &str) -> Result<(&'static Family, &'static Action), Error> {
    let name = name.trim().to_ascii_lowercase();
    let name = name.strip_prefix("admin.").unwrap_or(&name);
    let mut all = FAMILIES
        .iter()
        .flat_map(|family| family.actions.iter().map(move |action| (family, action)));
    all.find(|(_, action)| action.name == name).ok_or_else(|| {
        let (area, _) = name.split_once('.').unwrap_or((name, ""));
        let near = |known: &&str| area.len() > 2 && known.starts_with(area.trim_end_matches('s'));
        match actions().map(|action| action.name).filter(near).collect::<Vec<_>>().as_slice() {
            [] => Error::UnknownAction(name.chars().take(80).collect()),
            near => UnknownWord::new("action", name, near).into(),
        }
    })
}

impl Invocation {
    /// Checks the action's name and each parameter.
    pub fn new(action: &str, given: &Map<String, Value>) -> Result<Self, Error> {
        let (family, action) = find(action)?;
        let names: Vec<_> = action.parameters.iter().map(|parameter| parameter.name).collect();
        if let Some(unknown) = given.keys().find(|name| !names.contains(&name.as_str())) {
            return Err(match names.is_empty() {
                true => Error::Malformed(format!("{} takes no parameters", action.name)),
                false => UnknownWord::new("parameter", unknown, &names).into(),
            });
        }
        let mut values = BTreeMap::new();
        for parameter in action.parameters {
            let items = parameter.read(action.name, given.get(parameter.name))?;
            values.extend(items.map(|items| (parameter.name, items)));
        }
        Ok(Self { family, action, values })
    }

    /// Reads `NAME=VALUE` words. Values with no name go to the parameters in their order.
    pub fn from_words(action: &str, words: &[String]) -> Result<Self, Error> {
        let (_, found) = find(action)?;
        let mut given = Map::new();
        for word in words {
            let is_name =
                |name: &str| name.bytes().all(|byte| byte.is_ascii_alphabetic() || byte == b'_');
            let next =
                || found.parameters.iter().find(|parameter| !given.contains_key(parameter.name));
            let (name, value) = (word.split_once('=').filter(|(name, _)| is_name(name)))
                .or_else(|| Some((next()?.name, word)))
                .ok_or_else(|| {
                    Error::Malformed(format!(
                        "`{word}` is one value too many for: {}",
                        found.usage()
                    ))
                })?;
            if given.insert(name.to_ascii_lowercase(), value.into()).is_some() {
                return Err(Error::Malformed(format!("{name} is given twice")));
            }
        }
        Self::new(action, &given)
    }

    /// Its entry in the catalogue.
    pub fn action(&self) -> &'static Action {
        self.action
    }

    /// As events name it: `admin.service.restart`.
    pub fn dotted(&self) -> String {
        format!("admin.{}", self.action.name)
    }

    /// What the policy decides, and a person approves.
    pub fn request(&self) -> Request {
        Request::new(pinfold_policy::Action::Admin, self.to_string())
    }

    /// Works out what it would do to the machine as it is now.
    pub(crate) fn plan(&self) -> Planned<Plan> {
        let work = Work {
            subject: self.action.name.into(),
            risk: self.action.risk,
            locks: self.family.locks,
            seconds_allowed: self.family.seconds_allowed,
            is_provisional: self.action.is_provisional,
            probes: Vec::new(),
            steps: Vec::new(),
            undo: Vec::new(),
            undoes: None,
            is_best_effort: false,
        };
        Plan::make(work, self.values.clone(), |plan| self.action.plan(plan))
    }

    pub(crate) fn locks(&self) -> Result<Locks, Error> {
        match self.values.get(undo::JOB.name) {
            Some(id) => Ok(Job::find(&id.concat())?.work.locks),
            None => Ok(self.family.locks),
        }
    }
}

impl PartialEq for Invocation {
    fn eq(&self, other: &Self) -> bool {
        self.action.name == other.action.name && self.values == other.values
    }
}

impl Eq for Invocation {}

/// As it would be typed after `pinfold admin run`.
impl fmt::Display for Invocation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.action.name)?;
        let mut given =
            self.action.parameters.iter().filter_map(|it| self.values.get_key_value(it.name));
        given.try_for_each(|(name, items)| write!(f, " {name}={}", shell_word(&items.join(","))))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(action: &str, words: &[&str]) -> Result<String, String> {
        let words: Vec<_> = words.iter().map(|word| word.to_string()).collect();
        let invocation =
            Invocation::from_words(action, &words).map_err(|error| error.to_string())?;
        let again: Invocation = serde_json::from_value(serde_json::json!(invocation)).unwrap();
        assert_eq!(again, invocation);
        Ok(invocation.to_string())
    }

    #[test]
    fn a_request_has_one_spelling() {
        let canonical = Ok("service.logs unit=nginx.service lines=100".into());
        assert_eq!(read("service.logs", &["nginx"]), canonical);
        assert_eq!(read("admin.Service.Logs", &["LINES=0100", "unit= nginx.service\r"]), canonical);
        assert_eq!(
            read("package.install", &["g++, jq"]),
            Ok("package.install packages=g++,jq recommends=yes".into())
        );
    }

    #[test]
    fn mistakes_are_named() {
        let says = |action, words, text: &str| {
            let error = read(action, words).unwrap_err();
            assert!(error.contains(text), "{error}");
        };
        says("shell.run", &[], "unknown action `shell.run`");
        says("services.restart", &[], "did you mean `service.restart`");
        says("service.restart", &[], "needs unit=");
        says("service.restart", &["unti=a"], "did you mean `unit`");
        says("service.restart", &["a", "b"], "one value too many");
        says("service.restart", &["unit=a", "unit=b"], "twice");
        says("service.logs", &["a", "0"], "from 1 to 10000");
        // However long a name is, `read` finds that what is accepted reads back with its ending.
        assert!((1..300).any(|length| read("service.status", &[&"a".repeat(length)]).is_err()));
    }

    #[test]
    fn no_parameter_takes_an_option_a_second_line_or_shell_syntax() {
        for action in actions() {
            for parameter in action.parameters {
                for hostile in [
                    "",
                    "-f",
                    "--root=/",
                    "a\nb",
                    "a\0b",
                    "a;b",
                    "$(a)",
                    "`a`",
                    "a'b",
                    "a\"b",
                    "../a",
                    "/a/../b",
                    "%n",
                    "a\\b",
                    "{a}",
                    "a\u{202e}b",
                ] {
                    let read = parameter.read(action.name, Some(&hostile.into()));
                    assert!(read.is_err(), "{} took {}={hostile:?}", action.name, parameter.name);
                }
                let _ = parameter.read(action.name, None).map_err(|error| {
                    assert!(matches!(error, Error::MissingParameter { .. }), "{error}");
                });
            }
        }
    }

    #[test]
    fn names_are_unique() {
        let names: std::collections::BTreeSet<_> = actions().map(|action| action.name).collect();
        assert_eq!(names.len(), actions().count());
    }
}
