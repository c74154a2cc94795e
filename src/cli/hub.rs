//! `pinfold hub`, `login`, `logout`, `device`, `token` and `link`, which are all `pinfold-hub`'s.

use std::ffi::OsString;

use pinfold_supervisor::{hub, sibling};

use super::Outcome;

#[derive(clap::Args)]
#[command(disable_help_flag = true)]
pub struct Args {
    #[arg(trailing_var_arg = true, allow_hyphen_values = true, hide = true)]
    arguments: Vec<OsString>,
}

pub fn main() -> Outcome {
    Err(sibling::hand_over(hub::PROGRAM).into())
}
