//! An MCP server or a model provider in an agent's settings: the hosts that it uses, and its secrets.

use std::collections::BTreeMap;
use std::ops::Range;

use pinfold_gate::Credential;
use pinfold_policy::HostPattern;
use pinfold_vault::{
    credential_parts, credentials_in, is_secret_name, is_stand_in, known_hosts, redact,
};
use serde_json::Value;

use super::keys::{fixed, host_of};
use super::variables::Variables;

/// Keys whose values are the names of variables.
const NAMING_KEYS: [&str; 4] = ["env_key", "env_vars", "bearer_token_env_var", "env_http_headers"];

#[derive(Default)]
pub(super) struct Service {
    pub hosts: Vec<HostPattern>,
    /// With no hosts if it is not known where one goes.
    pub credentials: Vec<Credential>,
    /// The host's variables that it refers to, as the run gets them.
    pub variables: BTreeMap<String, String>,
}

impl Service {
    /// Reads an entry, and puts stand-ins in the place of its secrets.
    pub fn take(name: &str, entry: &mut Value, variables: &Variables) -> Self {
        let mut service = Self::default();
        each_string(entry, &mut Vec::new(), &mut |path, text| {
            let key = path.last().map_or("", String::as_str);
            let header =
                path.iter().any(|step| step.to_lowercase().ends_with("headers")).then_some(key);
            let is_name = path.iter().any(|step| NAMING_KEYS.contains(&step.as_str()));
            for variable in if is_name { vec![text.as_str()] } else { references(text) } {
                if let Some(mut value) = variables.get(variable) {
                    service.examine(variable, variable, header, &mut value);
                    service.variables.insert(variable.to_owned(), value);
                }
            }
            if !is_name {
                service.examine(&format!("{name} {key}"), key, header, text);
            }
        });
        for credential in &mut service.credentials {
            if !service.hosts.is_empty() {
                credential.hosts.clone_from(&service.hosts);
            }
        }
        service
            .hosts
            .extend(service.credentials.iter().flat_map(|credential| credential.hosts.clone()));
        service.hosts.sort_by_key(HostPattern::to_string);
        service.hosts.dedup();
        service
    }

    /// Reads one header's value, in which the agent expands no variable, and puts stand-ins in the place of its secrets.
    pub fn of_header(label: &str, name: &str, value: &mut String) -> Self {
        let mut service = Self::default();
        service.examine_whole(label, name, Some(name), value);
        let parts = credentials_in(value);
        service.take_out(&format!("{label} within"), name, Some(name), value, parts);
        service
    }

    fn examine(&mut self, label: &str, key: &str, header: Option<&str>, text: &mut String) {
        // In a text that is partly a variable's or a stand-in already, the rest is seldom a secret.
        if !refers(text) && !holds_stand_in(text) {
            self.hosts.extend(host_of(text));
            self.examine_whole(label, key, header, text);
        }
        let parts = credentials_in(text);
        self.take_out(&format!("{label} within"), key, header, text, parts);
    }

    fn examine_whole(&mut self, label: &str, key: &str, header: Option<&str>, text: &mut String) {
        // A scheme such as `Bearer`, or an option's own name, is not part of the secret.
        let (key, start) = match text.split_once([' ', '=']) {
            Some((option, _)) if option.starts_with("--") => (option, option.len() + 1),
            Some((scheme, _)) if header.is_some() && text.contains(' ') => (key, scheme.len() + 1),
            _ => (key, 0),
        };
        let value = text.get(start..).unwrap_or_default();
        let parts = if header.is_some() || may_be_secret(key, value) {
            credential_parts(key, value)
        } else {
            Vec::new()
        };
        let parts = parts.into_iter().map(|part| start + part.start..start + part.end).collect();
        let key = key.to_owned();
        self.take_out(label, &key, header, text, parts);
    }

    /// Puts stand-ins in the place of these parts of a text.
    fn take_out(
        &mut self,
        label: &str,
        key: &str,
        header: Option<&str>,
        text: &mut String,
        parts: Vec<Range<usize>>,
    ) {
        for (number, part) in parts.into_iter().enumerate().rev() {
            let Some((before, secret)) = text.get(..part.start).zip(text.get(part.clone())) else {
                continue;
            };
            let label = if number == 0 { label.to_owned() } else { format!("{label} {number}") };
            let usual =
                known_hosts(key, secret).iter().filter_map(|host| host.parse().ok()).collect();
            let query = before
                .strip_suffix('=')
                .and_then(|before| Some(before.rsplit_once(['?', '&'])?.1.to_owned()));
            let credential = Credential {
                header: header.map(str::to_owned),
                query,
                ..fixed(&label, secret, usual)
            };
            text.replace_range(part, &credential.stand_in);
            self.credentials.push(credential);
        }
    }
}

/// Puts stand-ins, which lead nowhere, in the place of whatever is secret in a setting.
pub(super) fn mask(key: &str, text: &mut String) {
    Service::default().examine(key, key, None, text);
}

/// A password may hold a `$` too, so a bare `$NAME` counts only at the start of a word.
fn refers(text: &str) -> bool {
    let starts_word = |word: &str| word.starts_with('$') && !references(word).is_empty();
    text.contains("${")
        || text.contains("{env:")
        || text.split([' ', ':', '=', '/', '"']).any(starts_word)
}

fn holds_stand_in(text: &str) -> bool {
    text.split(|c: char| !c.is_ascii_alphanumeric() && !"_-".contains(c)).any(is_stand_in)
}

/// Settings hold many random-looking names of models and accounts, so looks alone count only for a variable.
fn may_be_secret(key: &str, value: &str) -> bool {
    let is_variable = !key.is_empty() && !key.contains(char::is_lowercase);
    is_variable || is_secret_name(key) || redact(value) != value || value.contains("://")
}

/// Visits every string, with the keys that lead to it. In a list, an option stands as the key of what follows it.
pub(super) fn each_string(
    node: &mut Value,
    path: &mut Vec<String>,
    visit: &mut impl FnMut(&[String], &mut String),
) {
    let depth = path.len();
    match node {
        Value::String(text) => visit(path, text),
        Value::Array(items) => {
            for item in items {
                each_string(item, path, visit);
                path.truncate(depth);
                path.extend(
                    item.as_str()
                        .filter(|text| text.starts_with("--") && !text.contains('='))
                        .map(str::to_owned),
                );
            }
        }
        Value::Object(entries) => {
            for (key, value) in entries {
                path.push(key.clone());
                each_string(value, path, visit);
                path.truncate(depth);
            }
        }
        _ => {}
    }
    path.truncate(depth);
}

/// The variables that a string refers to, as `$NAME`, `${NAME}` or `{env:NAME}`.
fn references(text: &str) -> Vec<&str> {
    let starts = text
        .split('$')
        .skip(1)
        .map(|rest| rest.trim_start_matches('{'))
        .chain(text.split("{env:").skip(1));
    let names = starts
        .filter_map(|rest| rest.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').next());
    names.filter(|name| name.len() > 1 && !name.contains(char::is_lowercase)).collect()
}
