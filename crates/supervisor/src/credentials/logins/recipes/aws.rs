//! AWS profiles. Inside, each has a credential process that asks for the login, and answers with stand-ins.

use std::collections::BTreeMap;
use std::path::PathBuf;

use pinfold_plumbing::disk;
use pinfold_policy::text::shell_word;
use serde_json::json;
use zeroize::Zeroizing;

use super::ini::{self, Section};
use super::table::{AWS, AWS_SSO};
use super::{Finder, filled};
use crate::control::BINARY;
use crate::credentials::logins::SERVICE;
use crate::credentials::logins::answer::Answer;
use crate::credentials::logins::login::Login;
use crate::credentials::settings::host_of;
use crate::trusted_host::TrustedHost;

/// The settings that come along.
const CARRIED: [&str; 12] = [
    "cli_binary_format",
    "cli_pager",
    "cli_timestamp_format",
    "endpoint_url",
    "max_attempts",
    "output",
    "region",
    "request_checksum_calculation",
    "response_checksum_validation",
    "retry_mode",
    "s3",
    "use_fips_endpoint",
];
/// Settings with which only the `aws` program can work a profile's keys out.
const INDIRECT: [&str; 5] =
    ["credential_process", "login_session", "role_arn", "sso_session", "sso_start_url"];
const KEY_ID: &str = "aws_access_key_id";
const LARGEST_FILE: u64 = 1 << 20;

type Profiles = BTreeMap<String, Section>;

pub(super) fn find(finder: &mut Finder) {
    let files = [
        finder.carrier.path("AWS_CONFIG_FILE", ".aws/config"),
        finder.carrier.path("AWS_SHARED_CREDENTIALS_FILE", ".aws/credentials"),
    ];
    let [config, credentials] = files.each_ref().map(|file| finder.read(file, ini::parse));
    let profiles = profiles_in(config.unwrap_or_default(), credentials.unwrap_or_default());
    let mut config = String::new();
    for (name, profile) in &profiles {
        let heading = match name.as_str() {
            "default" => name.clone(),
            _ => format!("profile {}", shell_word(name)),
        };
        config += &profile.text(&heading, |key| CARRIED.contains(&key));
        if INDIRECT.iter().chain(&[KEY_ID]).all(|key| profile.get(key).is_none()) {
            continue;
        }
        let login = login(finder, name, &profiles, &files);
        let process = format!("{BINARY} relay {SERVICE} {}", shell_word(&login.name));
        if finder.offer(login).is_some() {
            config += &format!("credential_process = {process}\n");
        }
    }
    if !config.is_empty() {
        finder.place(".aws/config", config);
    }
}

fn profiles_in(config: Vec<Section>, credentials: Vec<Section>) -> Profiles {
    let mut profiles = Profiles::new();
    for section in config {
        let default = Some("default").filter(|name| *name == section.name);
        if let Some(name) = section.name.strip_prefix("profile ").or(default) {
            let name = name.trim().trim_matches(['"', '\'']);
            profiles.entry(name.into()).or_default().settings.extend(section.settings);
        }
    }
    for section in credentials {
        profiles.entry(section.name).or_default().settings.extend(section.settings);
    }
    profiles
}

/// A profile, and those whose keys it uses.
fn chain<'a>(profiles: &'a Profiles, name: &str) -> impl Iterator<Item = &'a Section> + use<'a> {
    let source = |profile: &&'a Section| profiles.get(profile.get("source_profile")?);
    std::iter::successors(profiles.get(name), source).take(profiles.len())
}

fn login(finder: &Finder, name: &str, profiles: &Profiles, files: &[PathBuf; 2]) -> Login {
    let is_sso =
        chain(profiles, name).any(|it| it.get("sso_session").or(it.get("sso_start_url")).is_some());
    let recipe = if is_sso { &AWS_SSO } else { &AWS };
    let own_endpoint = profiles.get(name).and_then(|profile| profile.get("endpoint_url"));
    let endpoint = finder.carrier.variable("AWS_ENDPOINT_URL").or(own_endpoint);
    let trusted_host = finder.carrier.trusted_host.clone();
    let files = files.clone();
    let profile = name.to_owned();
    let fetch = move || {
        // Read again, since people paste new keys in every hour.
        let [config, credentials] = files.each_ref().map(|file| read_again(&trusted_host, file));
        let profiles = profiles_in(config, credentials);
        if let Some(answer) = profiles.get(&profile).and_then(stored_keys) {
            return answer;
        }
        for process in chain(&profiles, &profile).filter_map(|it| it.get("credential_process")) {
            trusted_host.vet(process).map_err(|error| error.to_string())?;
        }
        recipe.run(&trusted_host, &filled(recipe.command, &profile))
    };
    let mut login = recipe.login(name, endpoint.and_then(host_of).into_iter().collect(), fetch);
    login.title = format!("your AWS login `{name}`");
    login.detail = "a profile".into();
    login.watched.clear();
    login
}

fn read_again(trusted_host: &TrustedHost, file: &std::path::Path) -> Vec<Section> {
    let bytes = trusted_host.trusted(file).and_then(|real| disk::read(&real, LARGEST_FILE).ok());
    let bytes = Zeroizing::new(bytes.unwrap_or_default());
    ini::parse(String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}')).unwrap_or_default()
}

/// The keys of a profile that has them written out. Those need no `aws` program.
fn stored_keys(profile: &Section) -> Option<Result<Answer, String>> {
    if INDIRECT.iter().any(|key| profile.get(key).is_some()) {
        return None;
    }
    Some(AWS.answer_in(&json!({
        "AccessKeyId": profile.get(KEY_ID)?,
        "SecretAccessKey": profile.get("aws_secret_access_key")?,
        "SessionToken": profile.get("aws_session_token"),
    })))
}
