//! Git's credential helper: the user's own runs outside, and git inside gets a stand-in.

use std::io::Read;
use std::sync::Arc;

use pinfold_gate::{Credential, Value};
use pinfold_policy::{Host, HostPattern};
use pinfold_vault::{credential_parts, stand_in};

use super::{Git, block_on};
use crate::Warden;
use crate::credentials::relay::{Call, STDOUT, Served};
use crate::credentials::settings::git::GitSettings;
use crate::credentials::settings::host_of;
use crate::trusted_host::output_for;

const LONGEST_QUESTION: u64 = 64 * 1024;
/// A name that no helper has a login for, unless it gives one to every host.
const NOWHERE: &str = "pinfold.invalid";

pub(super) fn settings(settings: &GitSettings) -> impl Iterator<Item = &(String, String)> {
    settings.host.iter().filter(|(key, _)| key.starts_with("credential."))
}

pub(super) fn serve(git: &Git, warden: &Warden, call: Call) -> Served {
    // A run neither stores nor erases the user's logins.
    if call.arguments != ["get"] {
        return Ok(0);
    }
    let mut question = String::new();
    call.input.take(LONGEST_QUESTION).read_to_string(&mut question)?;
    let (Some(protocol @ ("https" | "http")), Some(authority)) =
        (field(&question, "protocol"), field(&question, "host"))
    else {
        return Ok(0);
    };
    // The helper is asked about the very host that the login is then bound to.
    let named: HostPattern = authority.parse()?;
    let host: &Host = named.exact_host().ok_or("that is not a host")?;
    let port = named.port().unwrap_or(if protocol == "http" { 80 } else { 443 });
    // The gate keeps the login to the remote's own repository, until the whole host is allowed.
    let is_own = git.own_remotes.has_web_server(host, port);
    block_on(pinfold_gate::admit_for_git(warden, host, port, is_own))?
        .map_err(|error| error.explained())?;
    let mut helpers = settings(&git.settings).filter(|(key, _)| key.ends_with(".helper"));
    helpers.try_for_each(|(_, helper)| git.trusted_host.vet(helper))?;

    let bound = HostPattern::exactly(host.clone(), port);

    let more = ["path", "username"]
        .map(|key| field(&question, key).map(|value| format!("{key}={value}\n")));
    let more: String = more.into_iter().flatten().collect();
    let ask =
        |authority: &str| fill(git, &format!("protocol={protocol}\nhost={authority}\n{more}"));
    let Some((user, password)) = ask(&named.to_string()) else { return Ok(0) };
    if !git.remotes.is_users(&bound)
        && !names(git, &bound)
        && ask(NOWHERE).is_some_and(|(_, any)| any == password)
    {
        return Err(format!(
            "the credential helper gives one login to every host, so it is lent only to the remotes that you added; \
             to lend it here, set it as credential.{protocol}://{named}.helper"
        )
        .into());
    }

    let place =
        [named.to_string().as_str(), field(&question, "path").unwrap_or_default()].join("/");
    let lend = |part: &str, value: Value| {
        let name = format!("git's {part} for {}", place.trim_end_matches('/'));
        let stand_in = stand_in(&name, &value);
        let hosts = vec![bound.clone()];
        let source = Box::new(value);
        git.credentials.lend(Credential::new(name, stand_in.clone(), hosts, source));
        stand_in
    };
    // Some servers take the token as the user name.
    let user = if credential_parts("", &user).is_empty() {
        user.to_string()
    } else {
        lend("user name", user)
    };
    let password = if password.is_empty() { String::new() } else { lend("password", password) };
    call.reply.send(STDOUT, format!("username={user}\npassword={password}\n").as_bytes())?;
    Ok(0)
}

/// A value with a control character could smuggle in a line of its own.
fn field<'a>(lines: &'a str, key: &str) -> Option<&'a str> {
    let mut values = lines.split('\n').filter_map(|line| line.strip_prefix(key)?.strip_prefix('='));
    values.next().filter(|value| !value.contains(char::is_control))
}

/// Whether one of the user's credential settings is for this host.
fn names(git: &Git, host: &HostPattern) -> bool {
    let urls = settings(&git.settings)
        .filter_map(|(key, _)| key.strip_prefix("credential.")?.rsplit_once('.'));
    urls.filter_map(|(url, _)| host_of(url)).any(|named| named == *host)
}

/// Asks the user's helpers, under the settings that were read when the run began and no others.
fn fill(git: &Git, question: &str) -> Option<(Value, Value)> {
    let mut command = git.trusted_host.command("git credential fill").ok()?;
    for (name, _) in
        std::env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"GIT_"))
    {
        command.env_remove(name);
    }
    command.envs([
        ("GIT_CONFIG_NOSYSTEM", "1"),
        ("GIT_CONFIG_GLOBAL", "/dev/null"),
        ("GIT_TERMINAL_PROMPT", "0"),
        ("GIT_ASKPASS", ""),
        ("GCM_INTERACTIVE", "never"),
    ]);
    command.env("GIT_CONFIG_COUNT", settings(&git.settings).count().to_string());
    for (number, (key, value)) in settings(&git.settings).enumerate() {
        command
            .env(format!("GIT_CONFIG_KEY_{number}"), key)
            .env(format!("GIT_CONFIG_VALUE_{number}"), value);
    }
    let output = output_for(&mut command, question.as_bytes())
        .ok()
        .filter(|output| output.status.success())?;
    let answer: Value = Arc::new(String::from_utf8(output.stdout).ok()?.into());
    let part = |key| Some(Arc::new(field(&answer, key)?.to_owned().into()));
    part("username").zip(part("password"))
}
