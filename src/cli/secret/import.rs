//! `pinfold secret import`.

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, IsTerminal};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use pinfold_plumbing::disk::Dir;
use pinfold_policy::text::{counted, visible, visible_path};
use pinfold_supervisor::say;
use pinfold_vault::terminal::Terminal;
use pinfold_vault::{
    Name, Secret, Secrets, Source, Unlocked, Value, credential_parts, dotenv, stand_in,
};
use zeroize::Zeroizing;

use super::{Keeper, Result, binding};

#[derive(clap::Args)]
pub struct Args {
    /// A .env file [default: the environment]
    file: Option<PathBuf>,
    /// Take just this variable, even if it replaces a secret or does not look like one
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    only: Vec<String>,
    /// A host for the variables named by --only [default: those of a well-known key]
    #[arg(long, value_name = "HOST[:PORT]", value_delimiter = ',', value_parser = binding, requires = "only")]
    host: Vec<String>,
    /// Leave stand-ins in the file for good
    #[arg(long, requires = "file")]
    stand_ins: bool,
    /// Take the proposed hosts without asking, as happens with no terminal
    #[arg(long, short)]
    yes: bool,
}

type Variables = BTreeMap<String, Zeroizing<String>>;

pub fn main(keeper: &Keeper, args: Args) -> Result {
    let text = args.file.as_deref().map(read).transpose()?;
    let variables = match args.file.as_deref().zip(text.as_ref()) {
        Some((file, text)) => {
            let entries =
                dotenv::parse(text).map_err(|fault| format!("{}: {fault}", visible_path(file)))?;
            entries.iter().map(|entry| (entry.name.into(), entry.value())).collect()
        }
        None => environment(),
    };
    if let Some(absent) = args.only.iter().find(|name| !variables.contains_key(*name)) {
        return Err(format!("there is no variable {} to import", visible(absent)).into());
    }
    let terminal = Terminal::open().filter(|_| !args.yes && io::stdin().is_terminal());
    let open = keeper.open()?;

    let mut taken = Secrets::new();
    for (name, value) in &variables {
        let is_wanted = match args.only.as_slice() {
            [] => !credential_parts(name, value).is_empty(),
            only => only.contains(name),
        };
        if is_wanted {
            match consider(name, value, open.as_ref(), &args, terminal.as_ref())? {
                Ok((name, secret)) => drop(taken.insert(name, secret)),
                Err(why) if args.only.is_empty() => say(format!("left {name}: {why}")),
                Err(why) => return Err(format!("cannot import {name}: {why}").into()),
            }
        }
    }
    if taken.is_empty() {
        say("found nothing to import");
        return Ok(());
    }
    keeper.store(open, taken.clone())?;
    for (name, secret) in &taken {
        say(format!("stored {name} for {}", secret.hosts.join(", ")));
    }
    let names: Vec<_> = taken.keys().map(Name::as_str).collect();
    say(format!("lend them with `pinfold run --secret {}`", names.join(",")));

    let Some((file, text)) = args.file.as_deref().zip(text) else { return Ok(()) };
    let question = format!(
        "Leave stand-ins in {} for good? Programs outside a run then lose these values. [y/N] ",
        visible_path(file)
    );
    let answer = terminal.filter(|_| !args.stand_ins).map(|terminal| terminal.ask(&question));
    if args.stand_ins || answer.transpose()?.is_some_and(|answer| answer.starts_with(['y', 'Y'])) {
        leave_stand_ins(file, &text, &taken)?;
        say(format!("left {} in {}", counted(taken.len(), "stand-in"), visible_path(file)));
    }
    Ok(())
}

fn read(file: &Path) -> Result<Zeroizing<String>> {
    let text = fs::File::open(file).and_then(pinfold_vault::files::text_of);
    Ok(text.map_err(|error| format!("cannot read {}: {error}", visible_path(file)))?)
}

fn environment() -> Variables {
    let variables = std::env::vars_os();
    variables
        .filter_map(|(name, value)| {
            Some((name.into_string().ok()?, value.into_string().ok()?.into()))
        })
        .collect()
}

/// The secret to store for a variable, or why there is none.
fn consider(
    name: &str,
    text: &str,
    open: Option<&Unlocked>,
    args: &Args,
    terminal: Option<&Terminal>,
) -> Result<std::result::Result<(Name, Secret), String>> {
    let (name, value) = match (name.parse::<Name>(), Value::new(text.as_bytes())) {
        (Ok(name), Ok(value)) => (name, value),
        (Err(error), _) | (_, Err(error)) => return Ok(Err(error.to_string())),
    };
    let old = open.and_then(|open| open.secrets().get(&name));
    if args.only.is_empty() {
        if credential_parts(name.as_str(), text).iter().all(|part| part.len() < text.len()) {
            return Ok(Err("only part of it is a credential, as in a database URL".into()));
        }
        if old.is_some_and(|old| old.value().ok() != Some(&value)) {
            return Ok(Err(format!(
                "the vault has another value; replace that with --only {name}"
            )));
        }
    }
    let mut secret = crate::Keeper::successor(open, &name, Source::Value(value), args.host.clone());
    if let Some(terminal) = terminal.filter(|_| args.host.is_empty()) {
        secret.hosts = ask_hosts(terminal, &name, secret.hosts)?;
    }
    if secret.hosts.is_empty() {
        return Ok(Err(format!("it has no host; import it with --only {name} --host HOST")));
    }
    Ok(Ok((name, secret)))
}

fn ask_hosts(terminal: &Terminal, name: &Name, proposed: Vec<String>) -> Result<Vec<String>> {
    let default = if proposed.is_empty() { "-".into() } else { proposed.join(" ") };
    loop {
        let answer = terminal.ask(&format!("Hosts for {name}, or - to leave it [{default}]: "))?;
        let typed = answer.split([' ', ',']).filter(|host| !host.is_empty()).map(binding);
        match (answer.as_str(), typed.collect()) {
            ("" | "y", _) => return Ok(proposed),
            ("-" | "n", _) => return Ok(Vec::new()),
            (_, Ok(hosts)) => return Ok(hosts),
            (_, Err(error)) => say(error),
        }
    }
}

fn leave_stand_ins(file: &Path, text: &str, taken: &Secrets) -> Result {
    if *read(file)? != text {
        return Err(
            format!("{} changed meanwhile, so it was left as it is", visible_path(file)).into()
        );
    }
    let entries = dotenv::parse(text)?;
    let stand_in_for = |entry: &dotenv::Entry| {
        let value = taken.get(&entry.name.parse::<Name>().ok()?)?.value().ok()?;
        // An earlier line for the same name may hold a value that was not stored.
        (value.expose() == entry.value().trim()).then(|| stand_in(entry.name, value.expose()))
    };
    let changes: Vec<_> =
        entries.iter().filter_map(|entry| Some((entry, stand_in_for(entry)?))).collect();
    let replace = || {
        let file = file.canonicalize()?;
        let (directory, name) = Dir::holding(&file)?;
        // By way of the handle, which no link that a run makes can redirect.
        let held = Path::new(&pinfold_plumbing::handle_path(&directory)).join(name);
        let new = dotenv::rewrite(text, &changes);
        let mode = directory.stat(name)?.st_mode & 0o777;
        pinfold_plumbing::replace_file(
            &held,
            &pinfold_vault::files::bytes_of(&new),
            Some(fs::Permissions::from_mode(mode)),
        )
    };
    Ok(replace().map_err(|error| format!("cannot write {}: {error}", visible_path(file)))?)
}
