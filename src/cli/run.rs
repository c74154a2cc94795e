//! `pinfold run`.

use std::ffi::OsString;

use clap::ValueEnum;
use pinfold_sandbox::{Sandbox, SandboxError};
use pinfold_supervisor::{Asking, Ended, Options, RunError, say};
use pinfold_undo::Mode;

use super::Outcome;
use super::flags::PolicyFlags;

#[derive(clap::Args)]
#[command(
    after_help = "Exits with the command's status, 128+N after signal N, 124 on time-out, 125 if Pinfold fails, \
                        and 126 or 127 as a shell does."
)]
pub struct Args {
    #[command(flatten)]
    policy: PolicyFlags,
    /// Open a port of the run on this machine's loopback, for a dev server
    #[arg(long, value_name = "PORT", value_delimiter = ',', value_parser = clap::value_parser!(u16).range(1..))]
    publish: Vec<u16>,
    /// Where questions go [default: terminal if there is one, else never]
    #[arg(long, value_name = "WHERE")]
    ask: Option<Ask>,
    /// Run on a copy-on-write view, show the diff, and change the workspace only if you approve
    #[arg(long)]
    preview: bool,
    /// Take no snapshots, so that the run cannot be undone
    #[arg(long, conflicts_with = "preview")]
    no_undo: bool,
    /// Print no notices and no closing summary
    #[arg(long, short)]
    quiet: bool,
    /// The command and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Ask {
    /// In this terminal
    Terminal,
    /// Wait for `pinfold approve` or the console
    Wait,
    /// Refuse at once, and keep the request for later
    Never,
}

pub fn main(args: Args, sandbox: Result<Sandbox, SandboxError>) -> Outcome {
    let (policy, flags) = args.policy.into_layers();
    let ask = args.ask.map(|ask| match ask {
        Ask::Terminal => Asking::Terminal,
        Ask::Wait => Asking::Wait,
        Ask::Never => Asking::Never,
    });
    let undo = match (args.preview, args.no_undo) {
        (true, _) => Mode::Preview,
        (_, true) => Mode::NoUndo,
        _ => Mode::Undo,
    };
    let Args { command, publish, quiet, .. } = args;
    let options = Options { command, policy, flags, ask, publish, quiet, undo };
    let ran = sandbox.map_err(RunError::from).and_then(|it| pinfold_supervisor::run(it, options));
    let Ended { status, to_review } = ran.unwrap_or_else(|error| {
        say(&error);
        Ended { status: error.exit_status(), to_review: None }
    });
    // The status stays the command's, whatever becomes of the review.
    if let Some((project, held)) = to_review
        && let Err(error) = super::review::offer(&project, held)
    {
        say(error);
    }
    Ok(status.into())
}
