//! `pinfold relay`, which git calls inside a run.

use super::Outcome;

#[derive(clap::Args)]
#[command(disable_help_flag = true)]
pub struct Args {
    service: String,
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    arguments: Vec<String>,
}

pub fn main(args: Args) -> Outcome {
    Ok(pinfold_supervisor::relay::call(&args.service, &args.arguments)?.into())
}
