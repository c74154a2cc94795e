//! `pinfold package`.

use std::io::{self, IsTerminal, Write};
use std::process::ExitCode;
use std::sync::Arc;

use pinfold_ledger::{Approver, Event, Kind, Ledger};
use pinfold_policy::Dirs;
use pinfold_policy::text::{counted, visible};
use pinfold_supervisor::say;
use pinfold_tools::packages::{Manifest, Package, PackageStore};
use serde_json::{Value, json};

use super::ledger::open_ledger;
use super::{Outcome, output};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Copy a package in, disabled until you review it
    Add {
        /// A directory, or a git URL that may end in #DIRECTORY
        source: String,
        /// The branch, tag or commit to take from git
        #[arg(long, value_name = "REVISION")]
        rev: Option<String>,
    },
    /// Show what a package asks for and, in a terminal, offer to enable it
    Review {
        /// As `pinfold package list` shows it
        name: String,
        /// Print it as JSON, and enable nothing
        #[arg(long)]
        json: bool,
    },
    /// List the packages, and which are enabled
    List {
        /// Print one JSON object a line
        #[arg(long)]
        json: bool,
    },
    /// Take back a package's review
    Disable {
        /// As `pinfold package list` shows it
        name: String,
    },
    /// Delete a package
    Remove {
        /// As `pinfold package list` shows it
        name: String,
    },
}

pub fn main(command: Command) -> Outcome {
    let ledger = Arc::new(open_ledger()?);
    let store = PackageStore::of_user(&Dirs::from_env()?);
    let by = Approver::this_user("package");
    match command {
        Command::Add { source, rev } => {
            let package = PackageStore::fetch(&source, rev.as_deref())?;
            let name = &package.manifest.name;
            let source = pinfold_vault::redact(&source);
            let detail = json!({ "source": source, "module": package.module_hash() });
            ledger.append(Event::new(Kind::Admin, "package.add", name).detail(&detail))?;
            store.add(&package)?;
            if store.is_enabled(&package, &ledger)? {
                say(format!("{name} has not changed, and stays enabled"));
            } else {
                store.disable(name, &ledger, &by)?;
                say(format!(
                    "added {name}, disabled; `pinfold package review {name}` shows what it asks for"
                ));
            }
        }
        Command::Review { name, json } => review(&store, &store.get(&name)?, &ledger, json)?,
        Command::List { json } => return list(&store, &ledger, json),
        Command::Disable { name } => {
            store.disable(&store.get(&name)?.manifest.name, &ledger, &by)?;
            say(format!("disabled {name}"));
        }
        Command::Remove { name } => {
            store.disable(&name, &ledger, &by)?;
            store.must_have(&name)?;
            ledger.append(Event::new(Kind::Admin, "package.remove", &name))?;
            store.remove(&name)?;
            say(format!("removed {name}"));
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn list(store: &PackageStore, ledger: &Arc<Ledger>, as_json: bool) -> Outcome {
    let names = store.names();
    let mut status = ExitCode::SUCCESS;
    if names.is_empty() && !as_json {
        say("there are no packages; `pinfold package add` adds one");
    }
    for name in names {
        let Ok(package) = store.get(&name).inspect_err(|error| say(error)) else {
            status = ExitCode::FAILURE;
            continue;
        };
        let is_enabled = store.is_enabled(&package, ledger)?;
        let state = if is_enabled { "enabled" } else { "disabled" };
        let tools = counted(package.manifest.tools.len(), "tool");
        let line = format!(
            "{name:24} {state:8}  {tools:8}  {:.80}",
            visible(&package.manifest.description)
        );
        output::result(as_json, &facts(&package, is_enabled), line.trim_end())?;
    }
    Ok(status)
}

fn review(
    store: &PackageStore,
    package: &Package,
    ledger: &Arc<Ledger>,
    as_json: bool,
) -> Result<(), Box<dyn std::error::Error>> {
    let name = &package.manifest.name;
    let is_enabled = store.is_enabled(package, ledger)?;
    output::result(as_json, &facts(package, is_enabled), &described(package))?;
    if as_json {
        return Ok(());
    } else if is_enabled {
        say(format!("{name} is enabled; `pinfold package disable {name}` takes that back"));
        return Ok(());
    } else if !io::stdin().is_terminal() || !io::stdout().is_terminal() {
        say(format!(
            "{name} stays disabled: enabling needs a terminal, so that a person reads this"
        ));
        return Ok(());
    }
    write!(io::stderr(), "\nEnable {name} with these grants? [y/N] ")?;
    let mut typed = String::new();
    io::stdin().read_line(&mut typed)?;
    if !["y", "yes"].iter().any(|yes| yes.eq_ignore_ascii_case(typed.trim())) {
        return Err(format!("{name} stays disabled").into());
    }
    store.enable(package, ledger, &Approver::this_user("package"))?;
    say(format!(
        "enabled {name}; `pinfold mcp serve` offers its tools, until it changes in any way"
    ));
    Ok(())
}

fn facts(package: &Package, is_enabled: bool) -> Value {
    let Manifest { name, description, tools, grants, limits, .. } = &package.manifest;
    json!({
        "name": name,
        "description": description,
        "enabled": is_enabled,
        "module": package.module_hash(),
        "tools": tools,
        "actions": grants.actions(),
        "grants": grants,
        "limits": limits,
    })
}

/// The grants come last, so that no amount of the package's own text pushes them off the screen.
fn described(package: &Package) -> String {
    fn listed(items: &[impl ToString]) -> String {
        let items = Vec::from_iter(items.iter().map(ToString::to_string));
        if items.is_empty() { "none".into() } else { items.join(", ") }
    }

    let manifest @ Manifest { name, description, tools, grants, limits, .. } = &package.manifest;
    let mut rows = vec![("Package", format!("{name}: {description}"))];
    for tool in tools {
        rows.push(("Tool", format!("{}: {}", manifest.full_name(tool), tool.description)));
        rows.extend(
            tool.arguments.iter().map(|(name, schema)| ("", format!("  {name}: {schema}"))),
        );
    }
    rows.extend([
        ("Module", format!("sha256:{}", package.module_hash())),
        (
            "Limits",
            format!(
                "{} fuel, {} MB and {} s a call",
                limits.fuel, limits.memory_mb, limits.seconds
            ),
        ),
        ("Actions", listed(&grants.actions())),
        ("Reads", listed(&grants.read)),
        ("Writes", listed(&grants.write)),
        ("Hosts", listed(&grants.hosts)),
        ("Secrets", listed(&grants.secrets)),
    ]);
    Vec::from_iter(rows.iter().map(|(label, text)| format!("{label:9}{}", visible(text))))
        .join("\n")
}
