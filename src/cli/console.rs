//! `pinfold console`.

use std::io::{self, IsTerminal};
use std::process::ExitCode;
use std::sync::Arc;
use std::thread;

use pinfold_console::Console;
use pinfold_supervisor::say;
use serde_json::json;

use super::ledger::open_ledger;
use super::{Outcome, output};

#[derive(clap::Args)]
pub struct Args {
    /// The port on 127.0.0.1 [default: a free one]
    #[arg(long)]
    port: Option<u16>,
    /// Print the link as a JSON object
    #[arg(long)]
    json: bool,
}

pub fn main(Args { port, json }: Args) -> Outcome {
    let diffs = Box::new(|run: &pinfold_console::RunAt| {
        super::diff::as_text(run).map_err(|error| error.to_string())
    });
    let console = Arc::new(Console::bind(open_ledger()?, diffs, port.unwrap_or(0))?);
    let print_link = move |console: &Console| {
        let link = console.link()?;
        output::result(json, &json!({ "url": link }), &link)
    };
    // A background job that read the terminal would be stopped.
    let can_read = io::stdin().is_terminal()
        && rustix::termios::tcgetpgrp(io::stdin()) == Ok(rustix::process::getpgrp());
    say(if can_read {
        "open this link, which works once. Enter prints another, and Ctrl-C ends the console"
    } else {
        "open this link, which works once"
    });
    print_link(&console)?;
    if can_read {
        let console = Arc::clone(&console);
        thread::Builder::new().spawn(move || {
            io::stdin().lines().try_for_each(|line| line.and_then(|_| print_link(&console)))
        })?;
    }
    console.serve()?;
    Ok(ExitCode::SUCCESS)
}
