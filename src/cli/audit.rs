//! `pinfold audit`.

use std::error::Error;
use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use pinfold_ledger::{
    Checkpoint, Intact, Ledger, PublicKey, Timestamp, Trust, parse_age, verify_export,
};
use pinfold_policy::Dirs;
use pinfold_policy::text::{counted, visible, visible_path};
use pinfold_supervisor::say;
use serde_json::json;

use super::ledger::open_ledger;
use super::{Outcome, output};

/// Years of hourly checkpoints.
const MOST_FILE_BYTES: u64 = 32 << 20;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
    /// Print one JSON object a line
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Check the ledger or an export; exits 0 if intact, 1 if broken, 2 if it cannot be checked
    Verify(Verify),
    /// Print the whole chain as JSON lines, which verify with the public key alone
    Export,
    /// Print the public key
    Key,
    /// Print a signed note of where the chain stands; kept elsewhere, it exposes a rollback or rewrite
    Checkpoint,
    /// Replace the signing key; the chain stays whole, and earlier public keys still verify it
    Rotate,
    /// Remove old events; the rest stays verifiable
    Prune {
        /// Such as 90d [default: retention_days of ledger.yaml]
        #[arg(long, value_name = "AGE", value_parser = parse_age)]
        older_than: Option<Duration>,
    },
}

#[derive(clap::Args)]
struct Verify {
    /// An export, or - for standard input [default: this user's ledger]
    file: Option<PathBuf>,
    /// What `audit key` printed [default: the key of this user's ledger]
    #[arg(long, value_name = "PUBLIC_KEY_FILE")]
    key: Option<PathBuf>,
    /// What `audit checkpoint` printed, once or many times
    #[arg(long, value_name = "FILE")]
    checkpoint: Vec<PathBuf>,
}

pub fn main(Args { command, json }: Args) -> Outcome {
    let (value, text) = match command {
        Command::Verify(args) => return report(verify(&args), json),
        Command::Export => {
            return match open_ledger()?.export(output::stdout()) {
                Err(pinfold_ledger::Error::Stream(kind, why)) => {
                    Err(io::Error::new(kind, why).into())
                }
                exported => Ok(exported.map(|()| ExitCode::SUCCESS)?),
            };
        }
        Command::Key => key_line(open_ledger()?.public_key()?),
        Command::Rotate => key_line(open_ledger()?.rotate_key()?),
        Command::Checkpoint => {
            let checkpoint = json!(open_ledger()?.checkpoint()?);
            (checkpoint.clone(), checkpoint.to_string())
        }
        Command::Prune { older_than } => {
            let ledger = open_ledger()?;
            let given =
                older_than.map(|age| Timestamp::now().checked_sub(age).unwrap_or(Timestamp::MIN));
            let cutoff = given.or(ledger.retention_cutoff());
            let pruned =
                ledger.prune(cutoff.ok_or("say what to remove, as in --older-than 90d")?)?;
            (json!({ "pruned": pruned }), format!("pruned {}", events(pruned)))
        }
    };
    output::result(json, &value, &text)?;
    Ok(ExitCode::SUCCESS)
}

fn key_line(key: PublicKey) -> (serde_json::Value, String) {
    (json!({ "key": key }), key.to_string())
}

fn events(count: u64) -> String {
    counted(usize::try_from(count).unwrap_or(usize::MAX), "event")
}

fn in_file(path: &Path, error: impl std::fmt::Display) -> Box<dyn Error> {
    format!("{}: {error}", visible_path(path)).into()
}

fn read<T>(
    path: &Path,
    parse: fn(&str) -> Result<T, pinfold_ledger::Error>,
) -> Result<T, Box<dyn Error>> {
    let text = File::open(path).and_then(|file| io::read_to_string(file.take(MOST_FILE_BYTES)));
    parse(&text.map_err(|error| in_file(path, error))?).map_err(|error| in_file(path, error))
}

/// Opening a ledger that is not there would make one, and an empty ledger proves nothing.
fn existing_ledger(otherwise: &str) -> Result<Ledger, Box<dyn Error>> {
    let dir = Ledger::dir_of(&Dirs::from_env()?);
    if dir.try_exists().is_ok_and(|exists| !exists) {
        return Err(format!("there is no ledger in {}; {otherwise}", visible_path(dir)).into());
    }
    open_ledger()
}

fn verify(args: &Verify) -> Result<Intact, Box<dyn Error>> {
    let key = args.key.as_deref().map(|path| read(path, PublicKey::parse)).transpose()?;
    let mut checkpoints = Vec::new();
    for path in &args.checkpoint {
        checkpoints.extend(read(path, Checkpoint::parse_all)?);
    }
    let own_key = |ledger: &Ledger| {
        ledger
            .public_key()
            .map_err(|error| format!("{error}\nA saved public key can be given with --key"))
    };
    let Some(path) = &args.file else {
        let ledger = existing_ledger("the first run makes one")?;
        // A missing head breaks the chain, whereas a missing key only leaves it unchecked.
        ledger.head()?;
        return Ok(ledger
            .verify(&Trust { key: key.map_or_else(|| own_key(&ledger), Ok)?, checkpoints })?);
    };
    let key = match key {
        Some(key) => key,
        None => own_key(&existing_ledger("give the export's public key with --key")?)?,
    };
    let source = if path == Path::new("-") { Path::new("/dev/stdin") } else { path };
    let file = File::open(source).map_err(|error| in_file(path, error))?;
    verify_export(BufReader::with_capacity(1 << 16, file), &Trust { key, checkpoints })
        .map_err(|error| if error.is_broken() { error.into() } else { in_file(path, error) })
}

fn report(outcome: Result<Intact, Box<dyn Error>>, as_json: bool) -> Outcome {
    let error = match outcome {
        Ok(intact) => {
            let pruned = (intact.pruned > 0).then(|| format!(" after {} pruned", intact.pruned));
            let count = events(intact.events);
            let pruned = pruned.unwrap_or_default();
            let text = format!("intact: {count}{pruned}, signed by {}", intact.key);
            output::result(as_json, &json!({ "status": "intact", "chain": intact }), &text)?;
            return Ok(ExitCode::SUCCESS);
        }
        Err(error) => error,
    };
    let message = error.to_string();
    // The status must get out even if nothing reads the words.
    match error.downcast_ref::<pinfold_ledger::Error>().filter(|error| error.is_broken()) {
        Some(broken) => {
            let found =
                if let pinfold_ledger::Error::Broken(found) = broken { Some(found) } else { None };
            let value = json!({ "status": "broken", "break": found, "message": message });
            let _ = output::result(as_json, &value, &format!("broken: {}", visible(&message)));
            Ok(ExitCode::from(1))
        }
        None => {
            if as_json {
                let _ = output::result(
                    true,
                    &json!({ "status": "unverified", "message": message }),
                    "",
                );
            }
            say(format!("cannot verify: {message}"));
            Ok(ExitCode::from(2))
        }
    }
}
