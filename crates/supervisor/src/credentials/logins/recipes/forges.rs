//! The logins of `gh` and `glab`, one for each host.

use pinfold_policy::HostPattern;
use serde_json::{Map, Value as Json, json};

use super::table::{GITHUB, GITLAB, GITLAB_OAUTH};
use super::{Finder, is_plain, only, parse_yaml, text_at};

const GH_SETTINGS: [&str; 5] = ["aliases", "editor", "git_protocol", "pager", "prompt"];
const GLAB_SETTINGS: [&str; 4] = ["editor", "git_protocol", "host", "no_prompt"];
const GLAB_HOST_SETTINGS: [&str; 6] =
    ["api_host", "api_protocol", "git_protocol", "ssh_host", "subfolder", "user"];

pub(super) fn find_github(finder: &mut Finder) {
    let directory = match finder.carrier.variable("GH_CONFIG_DIR") {
        Some(directory) => finder.carrier.trusted_host.expand(directory),
        None => finder.carrier.config_home().join("gh"),
    };
    let Some(Json::Object(hosts)) = finder.read(&directory.join("hosts.yml"), parse_yaml) else {
        return;
    };
    let mut inside = Map::new();
    for (host, entry) in &hosts {
        let Some(user) = text_at(entry, "user") else { continue };
        let is_hosted = host == "github.com" || host.ends_with(".ghe.com");
        let prefixes: &[&str] = if is_hosted { &["api.", "uploads.", ""] } else { &[""] };
        let names = prefixes.iter().filter_map(|prefix| exact(&format!("{prefix}{host}")));
        let mut login = finder.login(&GITHUB, host, names.collect());
        login.detail = user.into();
        // `gh` always begins at the API, so downloads from the main host can stay spliced.
        login.watched.truncate(1);
        let Some(token) = finder.offer_token(login) else { continue };
        let mut entry = only(entry, &["git_protocol", "user"]);
        entry.insert("users".into(), json!({ user: { "oauth_token": token } }));
        entry.insert("oauth_token".into(), token.into());
        inside.insert(host.clone(), entry.into());
    }
    if inside.is_empty() {
        return;
    }
    let settings = finder.read(&directory.join("config.yml"), parse_yaml).unwrap_or_default();
    let mut settings = only(&settings, &GH_SETTINGS);
    if let Some(Json::Object(aliases)) = settings.get_mut("aliases") {
        aliases.retain(|_, command| command.as_str().is_some_and(is_plain));
    }
    settings.insert("version".into(), "1".into());
    // It would be a question about a host that nobody wanted.
    settings.insert("telemetry".into(), "disabled".into());
    finder.place(".config/gh/config.yml", format!("{:#}\n", Json::from(settings)));
    finder.place(".config/gh/hosts.yml", format!("{:#}\n", Json::from(inside)));
}

pub(super) fn find_gitlab(finder: &mut Finder) {
    let directory = match finder.carrier.variable("GLAB_CONFIG_DIR") {
        Some(directory) => finder.carrier.trusted_host.expand(directory),
        None => finder.carrier.config_home().join("glab-cli"),
    };
    // glab writes a token that was once empty as `!!null TOKEN`.
    let parse = |text: &str| parse_yaml(&text.replace("!!null ", ""));
    let Some(settings) = finder.read(&directory.join("config.yml"), parse) else { return };
    let mut hosts = Map::new();
    for (host, entry) in settings.get("hosts").and_then(Json::as_object).into_iter().flatten() {
        if text_at(entry, "token").or(text_at(entry, "user")).is_none() {
            continue;
        }
        let is_oauth = entry.get("is_oauth2").is_some_and(|it| it == "true" || it == true);
        let api_host = text_at(entry, "api_host").and_then(|it| it.split('/').next());
        let mut names: Vec<_> = api_host.into_iter().chain([&**host]).filter_map(exact).collect();
        names.dedup();
        let mut login = finder.login(if is_oauth { &GITLAB_OAUTH } else { &GITLAB }, host, names);
        login.detail = text_at(entry, "user").unwrap_or(host).into();
        let Some(token) = finder.offer_token(login) else { continue };
        let mut entry = only(entry, &GLAB_HOST_SETTINGS);
        entry.insert("token".into(), token.into());
        if is_oauth {
            entry.insert("is_oauth2".into(), "true".into());
            entry.insert("oauth2_expiry_date".into(), "01 Jan 60 00:00 UTC".into());
        }
        hosts.insert(host.clone(), entry.into());
    }
    if hosts.is_empty() {
        return;
    }
    let mut settings = only(&settings, &GLAB_SETTINGS);
    settings.insert("hosts".into(), hosts.into());
    // Either would be a use of the login that nobody wanted.
    settings.insert("check_update".into(), false.into());
    settings.insert("telemetry".into(), false.into());
    finder.place(".config/glab-cli/config.yml", format!("{:#}\n", Json::from(settings)));
}

fn exact(authority: &str) -> Option<HostPattern> {
    authority.parse().ok().filter(|pattern: &HostPattern| pattern.exact_host().is_some())
}
