//! The command line. Each command has a file, which reads its arguments and prints; the work is done in the crates.

mod output;
mod policy;
mod run;

use std::process::ExitCode;

use clap::{Parser, Subcommand};
use pinfold_supervisor::say;

/// Whatever a command fails with is printed, and the process exits 1. Other statuses are the command's to return.
type Outcome = Result<ExitCode, Box<dyn std::error::Error>>;

/// Give an untrusted AI agent real work on a Linux machine, and walk away.
#[derive(Parser)]
#[command(name = "pinfold", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run a command in a sandbox
    Run(Box<run::Args>),
    /// Show or check the policy
    #[command(subcommand)]
    Policy(policy::Command),
}

pub fn main() -> ExitCode {
    let outcome = match Cli::parse().command {
        Command::Run(args) => run::main(*args),
        Command::Policy(command) => policy::main(command),
    };
    outcome.unwrap_or_else(|error| {
        if output::reader_left(&*error) {
            return ExitCode::SUCCESS;
        }
        say(error);
        ExitCode::FAILURE
    })
}
