//! Signing commits and tags, and nothing else, with keys that stay outside.

use std::fs;
use std::io::{self, Read};
use std::process::{Command, Output};

use pinfold_policy::text::shell_word;
use pinfold_policy::{Action, Effect, Kind, Request, Tier};

use super::Git;
use crate::Warden;
use crate::credentials::relay::{Call, STDERR, STDOUT, Served};
use crate::trusted_host::output_for;

const LARGEST_OBJECT: u64 = 4 << 20;

pub(super) fn serve(git: &Git, warden: &Warden, call: Call) -> Served {
    let [format, key] = call.arguments.as_slice() else {
        return Err("name a format and a key".into());
    };
    let mut object = Vec::new();
    if call.input.take(LARGEST_OBJECT + 1).read_to_end(&mut object)? as u64 > LARGEST_OBJECT {
        return Err("a commit or tag of more than 4 MiB is not signed".into());
    }
    let text = String::from_utf8_lossy(&object);
    let kind = kind_of(&text).ok_or("only commits and tags are signed")?;
    let (tier, rule, whose) = if is_users_choice(git, format, key) {
        (Tier::Active, "git.sign", "your signing key")
    } else {
        (Tier::Privileged, "git.sign-other-key", "a key that your own git settings don't name")
    };
    let effect = Effect::new(
        Action::GitSign,
        Kind::Traffic,
        tier,
        rule,
        format!("signs a {kind} with {whose}"),
    );
    // The request holds no time, so that git's next try is the one that was approved.
    let request = Request::new(Action::GitSign, key.as_str())
        .with("object", text.lines().next())
        .with("subject", text.split_once("\n\n").and_then(|(_, message)| message.lines().next()));
    let _allowed = warden
        .decide(request, &[effect])
        .map_err(|refusal| pinfold_gate::GateError::from(refusal).explained())?;

    let output =
        if format == "ssh" { with_ssh(git, key, &object) } else { with_gpg(git, key, &object) }?;
    call.reply.send(STDOUT, &output.stdout)?;
    call.reply.send(STDERR, &output.stderr)?;
    Ok((!output.status.success()).into())
}

fn kind_of(object: &str) -> Option<&'static str> {
    let mut lines = object.split('\n').map(|line| line.split_once(' ').unwrap_or_default());
    let (first, id) = lines.next()?;
    let (second, _) = lines.next()?;
    let is_id = matches!(id.len(), 40 | 64) && id.bytes().all(|byte| byte.is_ascii_hexdigit());
    match (first, second) {
        ("tree", "parent" | "author") if is_id => Some("commit"),
        ("object", "type") if is_id => Some("tag"),
        _ => None,
    }
}

fn is_users_choice(git: &Git, format: &str, key: &str) -> bool {
    let get = |key| git.settings.get(key);
    let signs = ["commit.gpgsign", "tag.gpgsign"]
        .into_iter()
        .filter_map(get)
        .any(|value| ["true", "yes", "on", "1"].iter().any(|yes| yes.eq_ignore_ascii_case(value)));
    match get("user.signingkey").map(|chosen| chosen.trim_start_matches("key::")) {
        Some(chosen) => git.trusted_host.expand(chosen).as_os_str() == key,
        // Git then asks gpg for the committer's key.
        None => {
            let identity = get("user.name")
                .zip(get("user.email"))
                .map(|(name, email)| format!("{name} <{email}>"));
            signs && format != "ssh" && identity.is_some_and(|identity| identity == key)
        }
    }
}

fn program(git: &Git, keys: &[&str], default: &str) -> io::Result<Command> {
    let named = keys.iter().find_map(|key| git.settings.get(key)).unwrap_or(default);
    git.trusted_host.command(&shell_word(&git.trusted_host.expand(named).to_string_lossy()))
}

fn with_gpg(git: &Git, key: &str, object: &[u8]) -> io::Result<Output> {
    output_for(
        program(git, &["gpg.openpgp.program", "gpg.program"], "gpg")?.args([
            "--status-fd=2",
            "-bsau",
            key,
        ]),
        object,
    )
}

/// `key` is a path, or a public key that the user's agent holds. Other signers than `ssh-keygen`
/// expect files, as git gives them.
fn with_ssh(git: &Git, key: &str, object: &[u8]) -> io::Result<Output> {
    // The temporary directory may be the workspace, or lie in it.
    let scratch = tempfile::Builder::new().prefix("signing-").tempdir_in(&git.state)?;
    let [public, payload] = ["key.pub", "object"].map(|name| scratch.path().join(name));
    let mut command = program(git, &["gpg.ssh.program"], "ssh-keygen")?;
    command.args(["-Y", "sign", "-n", "git", "-f"]);
    if key.starts_with('/') {
        command.arg(key);
    } else {
        fs::write(&public, key)?;
        command.arg(public).arg("-U");
    }
    fs::write(&payload, object)?;
    let output = output_for(command.arg(&payload), b"")?;
    Ok(Output { stdout: fs::read(payload.with_extension("sig")).unwrap_or_default(), ..output })
}
