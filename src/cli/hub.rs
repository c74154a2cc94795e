//! `pinfold hub`, `login`, `logout`, `device`, `token` and `link`, which are all `pinfold-hub`'s.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;

use pinfold_supervisor::hub;

use super::Outcome;

#[derive(clap::Args)]
#[command(disable_help_flag = true)]
pub struct Args {
    #[arg(trailing_var_arg = true, allow_hyphen_values = true, hide = true)]
    arguments: Vec<OsString>,
}

pub fn main() -> Outcome {
    Err(hub::unstarted(hub::command()?.args(std::env::args_os().skip(1)).exec()).into())
}
