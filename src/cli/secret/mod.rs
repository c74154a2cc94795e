//! `pinfold secret`.

mod import;

use std::error::Error;
use std::io::{self, IsTerminal, Read, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use clap::Subcommand;
use pinfold_ledger::Timestamp;
use pinfold_policy::text::{parse_duration, visible};
use pinfold_supervisor::{control, say};
use pinfold_vault::terminal::Terminal;
use pinfold_vault::{
    Asking, Keyring, MAX_VALUE_BYTES, Name, Passphrase, RecoveryCode, Secret, Secrets, Source,
    Unlocked, Value, redact_named,
};
use rustix::process::{DumpableBehavior, set_dumpable_behavior};
use serde_json::json;
use zeroize::Zeroizing;

use super::ledger::local_time;
use super::{Outcome, output};
use crate::binding;

type Result<T = ()> = std::result::Result<T, Box<dyn Error>>;

const NEW_PASSPHRASE_FLAG: &str = "--new-passphrase-file";
const USUAL_LIFETIME: Duration = Duration::from_secs(3600);

#[derive(Subcommand)]
pub enum Command {
    /// Store a secret, from stdin or a prompt, or a command that prints it
    Set(Set),
    /// List names, hosts, fingerprints and last uses
    List {
        /// Print one JSON object a line
        #[arg(long)]
        json: bool,
    },
    /// Remove secrets
    Rm {
        /// As `pinfold secret list` shows them
        #[arg(required = true, value_name = "NAME")]
        names: Vec<String>,
    },
    /// Store the credentials of a .env file, or of the environment
    Import(import::Args),
    /// Encrypt the vault under a new key, and print a new recovery code
    Rotate {
        /// Replace only this secret's value instead, as `set` does
        #[arg(conflicts_with = "new_passphrase_file")]
        name: Option<String>,
        #[command(flatten)]
        new: NewPassphrase,
    },
    /// Set a new passphrase with the recovery code, from stdin or a prompt
    Recover(NewPassphrase),
    /// Put the vault's key in the keyring, so that runs don't ask
    Unlock,
    /// Take the vault's key out of the keyring
    Lock,
}

#[derive(clap::Args, Default)]
pub struct Set {
    /// Its variable inside a run
    name: String,
    /// A host that it may be sent to [default: as before, or those of a well-known key]
    #[arg(long, value_name = "HOST[:PORT]", value_delimiter = ',', value_parser = binding)]
    host: Vec<String>,
    /// A header that may carry it, besides the authentication headers
    #[arg(long, value_name = "NAME", value_parser = field)]
    header: Option<String>,
    /// A query parameter that may carry it
    #[arg(long, value_name = "NAME", value_parser = field)]
    query: Option<String>,
    /// A shell command that prints it. It runs outside, when a run first needs the value
    #[arg(long, value_name = "COMMAND", value_parser = shell_command)]
    from: Option<String>,
    /// How long the command's answer is used [default: 1h]
    #[arg(long = "for", value_name = "DURATION", value_parser = parse_duration, requires = "from")]
    lifetime: Option<Duration>,
    /// Caught here, so that no usage message repeats a value
    #[arg(hide = true)]
    value: Vec<String>,
}

#[derive(clap::Args)]
pub struct NewPassphrase {
    /// Take the passphrase from here on from this file [default: $PINFOLD_PASSPHRASE_FILE, or a prompt]
    #[arg(long, value_name = "FILE")]
    new_passphrase_file: Option<PathBuf>,
}

fn field(text: &str) -> std::result::Result<String, &'static str> {
    let is_plain = text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte));
    if is_plain && !text.is_empty() {
        Ok(text.into())
    } else {
        Err("give the name alone, with no value")
    }
}

fn shell_command(text: &str) -> std::result::Result<String, &'static str> {
    match text.trim() {
        "" => Err("give a command that prints the secret, as in 'pass show NAME'"),
        text => Ok(text.into()),
    }
}

pub fn main(command: Command) -> Outcome {
    if control::is_inside_a_run() {
        return Err("the vault cannot be reached from inside a run".into());
    }
    set_dumpable_behavior(DumpableBehavior::NotDumpable)?;
    let keeper = Keeper(crate::Keeper::new()?);
    match command {
        Command::Set(args) => keeper.set(args),
        Command::List { json } => keeper.list(json),
        Command::Rm { names } => keeper.remove(&names),
        Command::Import(args) => import::main(&keeper, args),
        Command::Rotate { name: Some(name), .. } => {
            keeper.vault.unlock(Asking::Allowed)?.get(&name.parse()?)?;
            keeper.set(Set { name, ..Set::default() })
        }
        Command::Rotate { name: None, new } => {
            keeper.rekey(keeper.vault.unlock(Asking::Allowed)?, "secret.rotate", new)
        }
        Command::Recover(new) => {
            let code: RecoveryCode = String::from_utf8_lossy(&input("Recovery code: ")?).parse()?;
            keeper.rekey(keeper.vault.recover(&code)?, "secret.recover", new)
        }
        Command::Unlock => {
            keeper.vault.unlock(Asking::Allowed)?;
            say(cached(keeper.vault.cached_in()?));
            Ok(())
        }
        Command::Lock => Ok(keeper.vault.lock()?),
    }?;
    Ok(ExitCode::SUCCESS)
}

/// The commands, on top of the library's keeper.
struct Keeper(crate::Keeper);

impl std::ops::Deref for Keeper {
    type Target = crate::Keeper;

    fn deref(&self) -> &crate::Keeper {
        &self.0
    }
}

impl Keeper {
    fn store(&self, open: Option<Unlocked>, new: Secrets) -> Result {
        self.0.store(open, new)?.map_or(Ok(()), show_new_key)
    }

    fn set(&self, args: Set) -> Result {
        if !args.value.is_empty() {
            return Err(
                "give the value on stdin or at the prompt: other programs can read arguments"
                    .into(),
            );
        }
        let name: Name = args.name.parse()?;
        let open = self.open()?;
        let source = match args.from {
            Some(text) => {
                let lifetime = args.lifetime.unwrap_or(USUAL_LIFETIME);
                Source::Command(pinfold_vault::Command { text, lifetime })
            }
            None => Source::Value(Value::new(&input(&format!("Value of {name}: "))?)?),
        };
        let mut secret = crate::Keeper::successor(open.as_ref(), &name, source, args.host);
        if secret.hosts.is_empty() {
            return Err(format!("say where {name} may be sent, with --host HOST").into());
        }
        secret.header = args.header.or(secret.header);
        secret.query = args.query.or(secret.query);
        let stored = format!(
            "stored {name} for {}; lend it with `pinfold run --secret {name}`",
            secret.hosts.join(", ")
        );
        self.store(open, [(name, secret)].into())?;
        say(stored);
        Ok(())
    }

    fn list(&self, as_json: bool) -> Result {
        let open = self.open()?;
        let secrets: Vec<_> = open.iter().flat_map(Unlocked::secrets).collect();
        let width = secrets.iter().map(|(name, _)| name.as_str().len()).max().unwrap_or(0).max(4);
        let mut out = output::stdout();
        if secrets.is_empty() {
            say("no secrets yet; store one with `pinfold secret set NAME --host HOST`");
        } else if !as_json {
            writeln!(out, "{:width$}  FINGERPRINT   {:19}  HOSTS", "NAME", "LAST USE")?;
        }
        for (name, secret) in secrets {
            let Secret { source, hosts, header, query } = secret;
            let last_use =
                self.vault.last_use(name).and_then(|time| Timestamp::try_from(time).ok());
            let fingerprint = secret.value().ok().map(Value::fingerprint);
            let command = match source {
                Source::Command(command) => Some(redact_named(&command.text)),
                Source::Value(_) => None,
            };
            if as_json {
                let row = json!({
                    "name": name, "hosts": hosts, "header": header, "query": query, "fingerprint": fingerprint,
                    "stand_in": secret.stand_in(name), "last_use": last_use, "from": command,
                });
                output::json_line(&mut out, &row)?;
                continue;
            }
            let last_use = last_use.map_or("never".into(), |time| local_time(time).to_string());
            let header = header.iter().map(|header| format!("header {header}"));
            let query = query.iter().map(|query| format!("query {query}"));
            let command = command.map(|command| format!("from `{command}`"));
            let places: Vec<_> =
                hosts.iter().cloned().chain(header).chain(query).chain(command).collect();
            let fingerprint = fingerprint.as_deref().unwrap_or("-");
            writeln!(
                out,
                "{name:width$}  {fingerprint:12}  {last_use:19}  {}",
                visible(&places.join(", "))
            )?;
        }
        Ok(out.flush()?)
    }

    fn remove(&self, names: &[String]) -> Result {
        let names = names.iter().map(|name| Ok(name.parse()?)).collect::<Result<Vec<Name>>>()?;
        let open = self.vault.unlock(Asking::Allowed)?;
        names.iter().try_for_each(|name| open.get(name).map(drop))?;
        names.iter().try_for_each(|name| self.record("secret.rm", name.to_string()))?;
        Ok(open.update(|secrets| secrets.retain(|name, _| !names.contains(name)))?)
    }

    fn rekey(&self, open: Unlocked, action: &str, new: NewPassphrase) -> Result {
        let file = new.new_passphrase_file.as_deref().or(self.vault.passphrase_file());
        let passphrase = Passphrase::choose(file, NEW_PASSPHRASE_FLAG)?;
        self.record(action, "a new key and recovery code".into())?;
        show_new_key(open.rotate(&passphrase)?)
    }
}

/// All of stdin, or a hidden line if a person is typing.
fn input(prompt: &str) -> Result<Zeroizing<Vec<u8>>> {
    if let Some(terminal) = Terminal::open().filter(|_| io::stdin().is_terminal()) {
        return Ok(terminal.ask_hidden(prompt)?);
    }
    let mut bytes = Zeroizing::new(Vec::with_capacity(MAX_VALUE_BYTES + 2));
    io::stdin().take(MAX_VALUE_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}

fn show_new_key((code, keyring): (RecoveryCode, Option<Keyring>)) -> Result {
    say(cached(keyring));
    say(
        "keep this recovery code away from this machine; it is shown once, and replaces any before it:",
    );
    Ok(writeln!(io::stdout(), "{}", *code.expose())?)
}

fn cached(keyring: Option<Keyring>) -> String {
    match keyring {
        Some(keyring) => format!("the vault's key is kept in {keyring}"),
        None => {
            "there is no keyring here, so each use needs the passphrase or $PINFOLD_PASSPHRASE_FILE"
                .into()
        }
    }
}
