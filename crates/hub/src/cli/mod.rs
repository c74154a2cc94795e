//! The command line of `pinfold-hub`. Most commands are one call each, and come from the table of calls.

mod calls;
mod input;
mod login;
mod print;

use std::fs::File;
use std::io::{BufReader, BufWriter};
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use pinfold_policy::text::{counted, visible_path};
use pinfold_supervisor::say;

use crate::client::{Login, run};
use crate::private_file::read_private;
use crate::server::{self, Storage};
use crate::store::backup;
use crate::{Code, Result, device, telegram};

/// People, devices and chat approvals across many machines.
#[derive(Parser)]
#[command(name = "pinfold-hub", bin_name = "pinfold", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Print one JSON object a line
    #[arg(long, global = true)]
    json: bool,
}

#[derive(Subcommand)]
enum Command {
    /// Serve or use a hub
    #[command(subcommand)]
    Hub(Hub),
    /// Log in to a hub
    Login(login::Options),
    /// End this machine's login to a hub
    Logout,
    /// Join this machine to a hub, take calls from it, or use another machine
    #[command(subcommand)]
    Device(Device),
}

#[derive(Subcommand)]
enum Hub {
    /// Serve a hub
    Serve(server::Options),
    /// Serve a Telegram bot, through which linked users approve
    Telegram {
        /// The hub's address
        hub: String,
        /// The file that holds a token from `pinfold token create --role service`
        #[arg(long, value_name = "FILE")]
        token_file: PathBuf,
        #[command(flatten)]
        trust: login::Trust,
        #[command(flatten)]
        options: telegram::Options,
    },
    /// Write the whole database to a file, while hubs go on running
    Backup {
        /// Where to write it
        file: PathBuf,
        #[command(flatten)]
        storage: Storage,
    },
    /// Fill a new database, of either kind, from a backup
    Restore {
        /// What `pinfold hub backup` wrote
        file: PathBuf,
        #[command(flatten)]
        storage: Storage,
    },
    /// Read a request from any of your machines, and approve it
    Approve(calls::Approve),
    /// The copies of machines' ledgers
    #[command(subcommand)]
    Ledger(Ledger),
    /// Make any call, and print its result as JSON
    Call(calls::Any),
}

#[derive(Subcommand)]
enum Ledger {
    /// Print a copy as `pinfold audit verify FILE --key KEY` reads it
    Export {
        /// A machine, or the id of a copy
        ledger: String,
    },
}

#[derive(Subcommand)]
enum Device {
    /// Join this machine to the hub, so that its asks and its ledger go there
    Join(login::Join),
    /// Stop sending anything to the hub
    Leave,
    /// Take calls, and run them in a sandbox whose workspace is the current directory
    Serve(device::Options),
    /// Send the hub what is new, as every run does by itself
    Sync {
        #[arg(long, hide = true)]
        follow: bool,
    },
}

/// The whole command line.
pub fn command() -> clap::Command {
    calls::add_all(Cli::command())
}

/// Runs the command that this process's arguments name.
pub fn main() -> ExitCode {
    let matches = command().get_matches();
    let json = matches.get_flag("json");
    let outcome = run(async {
        match calls::chosen(&matches) {
            Some((spec, matches)) => calls::perform(spec, matches, json).await,
            None => {
                let cli = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
                perform(cli.command).await.map(|()| ExitCode::SUCCESS)
            }
        }
    });
    outcome.unwrap_or_else(|failure| {
        if json {
            let _ = print::text(&format!("{}\n", serde_json::json!({ "error": failure })));
        }
        say(failure);
        ExitCode::FAILURE
    })
}

async fn perform(command: Command) -> Result<()> {
    match command {
        Command::Login(options) => login::log_in(options).await,
        Command::Logout => login::log_out().await,
        Command::Device(Device::Join(options)) => login::join(options).await,
        Command::Device(Device::Leave) => login::leave(),
        Command::Device(Device::Serve(options)) => device::serve(options).await,
        Command::Device(Device::Sync { follow }) => device::sync(follow).await,
        Command::Hub(Hub::Serve(options)) => server::serve(options).await,
        Command::Hub(Hub::Telegram { hub, token_file, trust, options }) => {
            telegram::serve(options, Login::new(&hub, read_private(&token_file)?, trust.read()?)?)
                .await
        }
        Command::Hub(Hub::Backup { file, storage }) => back_up(file, storage).await,
        Command::Hub(Hub::Restore { file, storage }) => {
            let backup = File::open(&file)
                .map_err(Code::Invalid.cannot(format!("read {}", visible_path(&file))))?;
            let rows = backup::restore(&storage.open().await?.1, BufReader::new(backup)).await?;
            say(format!("restored {}", counted(rows, "row")));
            Ok(())
        }
        Command::Hub(Hub::Approve(options)) => calls::approve(options).await,
        Command::Hub(Hub::Ledger(Ledger::Export { ledger })) => calls::export(ledger).await,
        Command::Hub(Hub::Call(options)) => calls::any(options).await,
    }
}

/// The file is private, and takes the place of an older one only when it is whole.
async fn back_up(file: PathBuf, storage: Storage) -> Result<()> {
    let file = std::path::absolute(file)?;
    let (_, store) = storage.open().await?;
    let unwritable = || Code::Unavailable.cannot(format!("write {}", visible_path(&file)));
    let draft = pinfold_plumbing::Draft::new(&file).map_err(unwritable())?;
    let rows = backup::write(&store, BufWriter::new(&draft.file)).await?;
    if rows == 0 {
        return Err(
            Code::NotFound.because("this database is empty; give the hub's --state or --database")
        );
    }
    draft.put_in_place().map_err(unwritable())?;
    let holds = if store.is_sealed().await? {
        "its tokens open only with the sealing key"
    } else {
        "it holds OAuth and MCP tokens"
    };
    say(format!("wrote {}; {holds}, and it is to be kept private", counted(rows, "row")));
    Ok(())
}
