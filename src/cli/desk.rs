//! `pinfold desk`: what the shims and hooks inside a run call.

use std::io::{self, Write};
use std::process::ExitCode;

use pinfold_supervisor::desktop;
use serde_json::json;

use super::{Outcome, output};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Print what an agent should know about its sandbox
    Briefing {
        /// As a SessionStart hook's answer
        #[arg(long)]
        json: bool,
    },
    /// Offer a URL to the user's browser
    Open { url: String },
    /// Stand in for xclip or wl-paste
    Paste { arguments: Vec<String> },
}

pub fn main(command: Command) -> Outcome {
    let answer = match &command {
        Command::Briefing { .. } => desktop::call("briefing", ""),
        Command::Open { url } => desktop::call("open", url),
        Command::Paste { arguments } => desktop::call("paste", &arguments.join(" ")),
    }?;
    if let Command::Briefing { json: true } = command {
        let context = json!({ "hookEventName": "SessionStart", "additionalContext": String::from_utf8_lossy(&answer) });
        output::json_line(&mut io::stdout(), &json!({ "hookSpecificOutput": context }))?;
    } else {
        io::stdout().write_all(&answer)?;
    }
    Ok(ExitCode::SUCCESS)
}
