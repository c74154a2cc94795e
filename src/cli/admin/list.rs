//! `pinfold admin list`. It needs no daemon.

use std::io::Write;
use std::process::ExitCode;

use pinfold_admin::catalogue::{self, Action};

use crate::cli::{Outcome, output};

#[derive(clap::Args)]
pub struct Args {
    /// Such as `service` or `disk space`. The actions that mention it are shown with their parameters
    word: Option<String>,
    /// Print one JSON object a line
    #[arg(long)]
    json: bool,
    /// Print the reference page
    #[arg(long, conflicts_with_all = ["word", "json"])]
    markdown: bool,
}

pub fn main(Args { word, json, markdown }: Args) -> Outcome {
    let is_wanted = |action: &&Action| word.as_ref().is_none_or(|word| action.mentions(word));
    let actions = catalogue::actions().filter(is_wanted).collect::<Vec<_>>();
    let mut out = output::stdout();
    if actions.is_empty() {
        return Err("no action mentions that; `pinfold admin list` shows them all".into());
    }
    if markdown {
        out.write_all(pinfold_admin::reference().as_bytes())?;
    }
    for action in actions.into_iter().filter(|_| !markdown) {
        if json {
            output::json_line(&mut out, &action.listing())?;
        } else {
            writeln!(out, "{}", action.describe(word.is_some()))?;
        }
    }
    out.flush()?;
    Ok(ExitCode::SUCCESS)
}
