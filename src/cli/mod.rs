//! The command line. Each command has a file, which reads its arguments and prints; the work is done in the crates.

mod admin;
mod approvals;
mod audit;
mod check;
mod clean;
mod console;
mod desk;
mod diff;
mod doctor;
mod flags;
mod grants;
mod hook;
mod hub;
mod ledger;
mod log;
mod manuals;
mod mcp;
mod output;
mod package;
mod policy;
mod project;
mod relay;
mod review;
mod run;
mod secret;
mod tools;
mod undo;

use std::process::ExitCode;

use clap::{Parser, Subcommand};
use pinfold_sandbox::Sandbox;
use pinfold_supervisor::say;
pub use tools::Tools;

/// Whatever a command fails with is printed, and the process exits 1. Other statuses are the command's to return.
type Outcome = Result<ExitCode, Box<dyn std::error::Error>>;

/// Give an untrusted AI agent real work on a Linux machine, and walk away.
#[derive(Parser)]
#[command(name = "pinfold", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

// Deferred, so that a command pays for building only its own options.
#[derive(Subcommand)]
#[command(defer = true)]
enum Command {
    /// Run a command in a sandbox
    Run(Box<run::Args>),
    /// Keep the credentials that runs use without seeing them
    #[command(subcommand)]
    Secret(secret::Command),
    /// Judge a shell command without running it
    Check(Box<check::Args>),
    /// Answer an agent's pre-tool hook, or install it
    #[command(subcommand)]
    Hook(hook::Command),
    #[command(hide = true)]
    Relay(relay::Args),
    /// Show what a run changed
    Diff(diff::Args),
    /// Take back what a run changed
    Undo(undo::Args),
    /// Accept or reject a run's changes to files that the host would run
    Review(review::Args),
    /// Show and free the room that snapshots, private homes and caches take
    Clean(clean::Args),
    #[command(hide = true)]
    StandGuard,
    /// List the requests that wait for your approval
    Pending(approvals::Pending),
    /// Read a request and approve it
    Approve(approvals::Approve),
    /// Deny a request
    Deny(approvals::Deny),
    /// List, add or revoke standing approvals
    Grants(grants::Args),
    /// Serve the web console: approvals, runs, the ledger and grants
    Console(console::Args),
    /// Print what runs did, and what was decided
    Log(Box<log::Args>),
    /// Verify, export and look after the signed ledger
    Audit(audit::Args),
    /// Show, check or suggest a policy
    #[command(subcommand)]
    Policy(policy::Command),
    /// Operate this machine as root, through typed actions that a person approves
    #[command(subcommand)]
    Admin(admin::Command),
    #[command(flatten)]
    Tools(Tools),
    /// Serve or use a hub: approvals, runs and files across many machines
    Hub(hub::Args),
    /// Log in to a hub
    Login(hub::Args),
    /// End this machine's login to a hub
    Logout(hub::Args),
    /// Join this machine to a hub, take calls from it, or use another machine
    Device(hub::Args),
    /// Make, list and revoke a hub's tokens
    Token(hub::Args),
    /// Link a chat account to yours, to approve from there
    Link(hub::Args),
    /// Try each promise on this machine, and say how to fix what does not hold
    Doctor(doctor::Args),

    #[command(subcommand, hide = true)]
    Desk(desk::Command),
}

/// `tools` is [`Tools::run`] or [`Tools::hand_over`].
pub fn main(tools: impl FnOnce(Tools) -> Outcome) -> ExitCode {
    pinfold_supervisor::start_log();
    if let Some(status) = hook::answer_if_called() {
        return status;
    }
    // Its namespaces are made while the arguments are read.
    let sandbox = std::env::args_os().nth(1).filter(|word| word == "run").map(|_| Sandbox::begin());
    let command = match Cli::try_parse() {
        _ if hub::help_is_wanted() => Command::Hub(hub::Args::default()),
        Ok(cli) => cli.command,
        Err(usage) => {
            drop(sandbox);
            usage.exit()
        }
    };
    let outcome = match command {
        Command::Run(args) => run::main(*args, sandbox.unwrap_or_else(Sandbox::begin)),
        Command::Secret(command) => secret::main(command),
        Command::Check(args) => check::main(*args),
        Command::Hook(command) => hook::main(command),
        Command::Relay(args) => relay::main(args),
        Command::Diff(args) => diff::main(args),
        Command::Undo(args) => undo::main(args),
        Command::Review(args) => review::main(args),
        Command::Clean(args) => clean::main(args),
        Command::StandGuard => review::watch_as_substitute(),
        Command::Pending(args) => approvals::pending(args),
        Command::Approve(args) => approvals::approve(args),
        Command::Deny(args) => approvals::deny(args),
        Command::Grants(args) => grants::main(args),
        Command::Console(args) => console::main(args),
        Command::Log(args) => log::main(*args),
        Command::Audit(args) => audit::main(args),
        Command::Policy(command) => policy::main(command),
        Command::Admin(command) => admin::main(command),
        Command::Tools(command) => tools(command),
        Command::Hub(_)
        | Command::Login(_)
        | Command::Logout(_)
        | Command::Device(_)
        | Command::Token(_)
        | Command::Link(_) => hub::main(),
        Command::Doctor(args) => doctor::main(args),

        Command::Desk(command) => desk::main(command),
    };
    outcome.unwrap_or_else(|error| {
        if output::reader_left(&*error) {
            return ExitCode::SUCCESS;
        }
        say(error);
        ExitCode::FAILURE
    })
}
