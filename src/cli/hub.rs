//! `pinfold hub`, `login`, `logout`, `device`, `token` and `link`, which are all `pinfold-hub`'s.

use std::ffi::OsString;

use pinfold_supervisor::{hub, sibling};

use super::Outcome;

const COMMANDS: [&str; 6] = ["hub", "login", "logout", "device", "token", "link"];

#[derive(clap::Args, Default)]
#[command(disable_help_flag = true)]
pub struct Args {
    #[arg(trailing_var_arg = true, allow_hyphen_values = true, hide = true)]
    arguments: Vec<OsString>,
}

/// Whether this is `pinfold help hub` or the like, which only `pinfold-hub` can answer.
pub fn help_is_wanted() -> bool {
    let mut words = std::env::args_os().skip(1);
    words.next().is_some_and(|word| word == "help")
        && words.next().is_some_and(|word| COMMANDS.iter().any(|name| word == *name))
}

pub fn main() -> Outcome {
    Err(sibling::hand_over(hub::PROGRAM).into())
}
