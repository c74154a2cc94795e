//! Well-known keys in the user's environment or in a masked file. Keys for the same hosts make one login.

use std::sync::Arc;

use pinfold_gate::{Source, Value};
use pinfold_plumbing::lock;
use pinfold_policy::HostPattern;
use pinfold_vault::files::Hidden;
use pinfold_vault::{is_secret_name, known_hosts, stand_in};

use super::Finder;
use super::table::{APIS_OF_KEYS, HOST_VARIABLES};
use crate::credentials::logins::answer::SigningKey;
use crate::credentials::logins::apis::ApiKind;
use crate::credentials::logins::login::{Login, Secret};
use crate::credentials::settings::host_of;

/// A value that the run does not see.
#[derive(Clone, Copy)]
struct Key<'a> {
    name: &'a str,
    value: &'a str,
    stand_in: &'a str,
}

pub(super) fn find(finder: &mut Finder) {
    let mut logins = Vec::new();
    let mut host_variables = Vec::new();
    for (name, value) in finder.carrier.all_variables() {
        let value = value.trim();
        let is_for_enterprise = name.ends_with("_ENTERPRISE_TOKEN");
        let mut hosts = usual_hosts(name, value);
        if hosts.is_empty() && !is_for_enterprise || finder.is_taken(name) {
            continue;
        }
        let variable = HOST_VARIABLES.iter().find(|(start, _)| name.starts_with(start));
        match variable.and_then(|&(_, it)| Some((it, finder.carrier.variable(it)?))) {
            Some((variable, place)) => {
                hosts = host_of(place)
                    .or_else(|| host_of(&format!("https://{place}")))
                    .into_iter()
                    .collect();
                host_variables.push(variable);
            }
            None if is_for_enterprise => continue,
            None => {}
        }
        let key = Key { name, value, stand_in: &stand_in(name, value) };
        add(&mut logins, "your environment", key, hosts);
    }
    for login in logins {
        let names: Vec<_> = lock(&login.secrets).iter().map(|secret| secret.name.clone()).collect();
        for (name, stand_in) in names.iter().zip(finder.offer(login).unwrap_or_default()) {
            finder.carrier.additions.set(name, stand_in);
        }
    }
    for variable in host_variables {
        finder.pass_variable(variable);
    }
}

/// A file that a run can write names no host, so these keys go only to their usual ones.
pub(in crate::credentials::logins) fn logins_of_masked(
    file: &str,
    hidden: &[Hidden],
) -> Vec<Login> {
    let mut logins = Vec::new();
    for Hidden { name, value, stand_in, .. } in hidden.iter().filter(|it| !it.name.is_empty()) {
        add(&mut logins, file, Key { name, value, stand_in }, usual_hosts(name, value));
    }
    // A secret takes the place of another of its name.
    for login in &logins {
        for secret in lock(&login.secrets).iter_mut() {
            secret.name = format!("{} in {file}", secret.name);
        }
    }
    logins
}

fn usual_hosts(name: &str, value: &str) -> Vec<HostPattern> {
    // A prefix alone may be chance, as in a path or a title.
    let value = if is_secret_name(name) || value.len() >= 20 { value } else { "" };
    known_hosts(name, value).iter().filter_map(|host| host.parse().ok()).collect()
}

fn add(logins: &mut Vec<Login>, origin: &str, key: Key, hosts: Vec<HostPattern>) {
    let Key { name, value, stand_in } = key;
    if hosts.is_empty()
        || value.contains(' ')
        || pinfold_vault::Value::new(value.as_bytes()).is_err()
    {
        return;
    }
    let mut source: Arc<dyn Source> = Arc::new(Value::new(value.to_owned().into()));
    if name.eq_ignore_ascii_case("AWS_SECRET_ACCESS_KEY") {
        source = Arc::new(SigningKey(source));
    }
    let secret = Secret { name: name.into(), field: "", stand_in: stand_in.into(), source };
    if let Some(login) = logins.iter().find(|login| login.hosts == hosts) {
        lock(&login.secrets).push(secret);
        return;
    }
    let is_aws = hosts.iter().any(|host| host.to_string().ends_with(".amazonaws.com"));
    let api = APIS_OF_KEYS.iter().find(|(start, _)| name.starts_with(start)).map(|(_, api)| *api);
    logins.push(Login {
        name: format!("key/{name}"),
        title: format!("your key {name}"),
        detail: format!("in {origin}"),
        watched: hosts.clone(),
        hosts,
        api: if is_aws { Some(ApiKind::Aws) } else { api },
        secrets: vec![secret].into(),
        ..Login::default()
    });
}
