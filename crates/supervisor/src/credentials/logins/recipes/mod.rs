//! Finding each tool's logins, and giving the tool inside its settings with stand-ins.
//!
//! This is on every run's path, so it reads a few small files and starts no program.

mod aws;
mod azure;
mod forges;
mod google;
mod ini;
mod keys;
mod kubernetes;
mod table;

use std::path::Path;
use std::sync::{Arc, Mutex};

use pinfold_policy::text::shell_word;
use pinfold_policy::{HostPattern, Policy, Ruling};
use pinfold_vault::stand_in;
use serde_json::Value as Json;

use super::answer::{Answer, Fetcher, SigningKey};
use super::login::{Login, Secret};
use crate::credentials::command::output_of;
use crate::credentials::settings::Carrier;
use crate::trusted_host::TrustedHost;
pub(super) use keys::logins_of_masked;
use table::{AWS_SECRET_KEY, CHOICES, Recipe};

pub(super) struct Finder<'a, 'b> {
    carrier: &'a mut Carrier<'b>,
    policy: &'a Policy,
    found: Vec<Login>,
}

impl<'a, 'b> Finder<'a, 'b> {
    pub fn find_all(carrier: &'a mut Carrier<'b>, policy: &'a Policy) -> Vec<Login> {
        let mut finder = Self { carrier, policy, found: Vec::new() };
        for name in CHOICES {
            finder.pass_variable(name);
        }
        keys::find(&mut finder);
        forges::find_github(&mut finder);
        forges::find_gitlab(&mut finder);
        aws::find(&mut finder);
        google::find(&mut finder);
        azure::find(&mut finder);
        kubernetes::find(&mut finder);
        finder.found
    }

    /// Returns the login's stand-ins, or `None` if the policy denies it. The tool inside is then not logged in.
    fn offer(&mut self, mut login: Login) -> Option<Vec<String>> {
        let ruling = pinfold_policy::decide(self.policy, login.request(), &login.effects(), &[]);
        if matches!(ruling, Ruling::Deny(_)) {
            return None;
        }
        let secrets = login.secrets.get_mut().ok()?;
        let stand_ins = secrets.iter().map(|secret| secret.stand_in.clone()).collect();
        self.found.push(login);
        Some(stand_ins)
    }

    /// Like [`offer`](Self::offer), for a login of one secret.
    fn offer_token(&mut self, login: Login) -> Option<String> {
        self.offer(login)?.pop()
    }

    /// What `parse` makes of a file of the user's. One that a run could have written names no login.
    fn read<T>(&mut self, path: &Path, parse: impl FnOnce(&str) -> Result<T, String>) -> Option<T> {
        self.carrier.read(path, |carrier, text| match carrier.is_trusted() {
            true => parse(text),
            false => Err("a run can write it; move it out of the workspace".into()),
        })
    }

    /// Puts a file at a place in the run's home.
    fn place(&mut self, place: &str, text: String) {
        self.carrier.place(self.carrier.trusted_host.home.join(place), text);
    }

    /// Whether the user or another part of the run gives a variable its value.
    fn is_taken(&self, name: &str) -> bool {
        self.carrier.additions.env.iter().any(|(taken, _)| taken == name)
            || self.policy.secrets.iter().any(|secret| secret.value == name)
            || self.policy.env.iter().any(|entry| entry.value.split('=').next() == Some(name))
    }

    fn pass_variable(&mut self, name: &str) {
        if let Some(value) = self.carrier.variable(name).filter(|it| is_plain(it))
            && !self.is_taken(name)
        {
            let value = value.to_owned();
            self.carrier.additions.set(name, value);
        }
    }

    /// A login whose values come from the recipe's command.
    fn login(&self, recipe: &'static Recipe, account: &str, hosts: Vec<HostPattern>) -> Login {
        let trusted_host = self.carrier.trusted_host.clone();
        let command = filled(recipe.command, account);
        recipe.login(account, hosts, move || recipe.run(&trusted_host, &command))
    }
}

impl Recipe {
    /// `hosts` are added to the recipe's own.
    fn login(
        &self,
        account: &str,
        mut hosts: Vec<HostPattern>,
        fetch: impl Fn() -> Result<Answer, String> + Send + Sync + 'static,
    ) -> Login {
        hosts.extend(self.hosts.iter().filter_map(|host| host.parse().ok()));
        let fetcher = Fetcher::new(self.lifetime, filled(self.remedy, account), fetch);
        let login = format!("{}/{account}", self.tool);
        let secret = |&(pointer, shape): &(&'static str, &str)| {
            let name =
                if self.fields.len() > 1 { [&login, pointer].concat() } else { login.clone() };
            let mut source = fetcher.field(pointer);
            if pointer == AWS_SECRET_KEY {
                source = Arc::new(SigningKey(source));
            }
            let field = pointer.trim_start_matches('/');
            Secret { stand_in: stand_in(&name, shape), name, field, source }
        };
        Login {
            secrets: Mutex::new(self.fields.iter().map(secret).collect()),
            name: login,
            title: format!("your {} login", self.service),
            detail: account.into(),
            watched: hosts.clone(),
            hosts,
            api: Some(self.api),
            ..Login::default()
        }
    }

    fn run(&self, trusted_host: &TrustedHost, command: &str) -> Result<Answer, String> {
        let tool = self.tool;
        let output = output_of(trusted_host, command).map_err(|it| format!("`{command}` {it}"))?;
        let document = match self.fields {
            [("", _)] => Json::from(String::from_utf8_lossy(&output).trim()),
            _ => serde_json::from_slice(&output).map_err(|_| format!("{tool} printed no JSON"))?,
        };
        self.answer_in(&document)
    }

    fn answer_in(&self, document: &Json) -> Result<Answer, String> {
        let mut answer = Answer::default();
        for (pointer, _) in self.fields {
            answer.take(document, pointer)?;
        }
        if let Some(pointer) = self.expiry {
            answer.take_expiry(document, pointer);
        }
        match self.fields.first() {
            Some((pointer, _)) if answer.values.contains_key(pointer) => Ok(answer),
            _ => Err(format!("{} is not logged in", self.tool)),
        }
    }
}

fn filled(command: &str, account: &str) -> String {
    command.replace("{}", &shell_word(account))
}

/// Whether a setting's value shows no sign of a credential.
fn is_plain(value: &str) -> bool {
    pinfold_vault::redact_named(value) == value
}

/// The error quotes nothing, since the text holds keys.
fn parse_yaml(text: &str) -> Result<Json, String> {
    pinfold_policy::parse_yaml(Path::new(""), text).map_err(|error| match error {
        pinfold_policy::FileError::Invalid { line, .. } => format!("line {line} is not valid YAML"),
        _ => "it is not valid YAML".into(),
    })
}

/// An object with only these keys of another.
fn only(object: &Json, keys: &[&str]) -> serde_json::Map<String, Json> {
    let present = keys.iter().filter_map(|&key| Some((key.to_owned(), object.get(key)?.clone())));
    present.filter(|(_, value)| !value.is_null()).collect()
}

/// The text under a key, unless it is empty.
fn text_at<'a>(object: &'a Json, key: &str) -> Option<&'a str> {
    object.get(key)?.as_str().filter(|text| !text.is_empty())
}

/// The items of the list under a key.
fn items_at<'a>(object: &'a Json, key: &str) -> impl Iterator<Item = &'a Json> + use<'a> {
    object.get(key).and_then(Json::as_array).into_iter().flatten()
}
