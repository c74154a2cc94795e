//! `pinfold completions` and `pinfold manpages`, both made from the command line's own definition.

use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;

use clap::{Command, CommandFactory};
use clap_complete::Shell;

use super::{Cli, Outcome};

/// The command line, with the hub's commands in the place of those that only hand over to it.
fn everything() -> Command {
    let hub = pinfold_hub::command();
    hub.get_subcommands().fold(Cli::command(), |all, own| {
        all.mut_subcommand(own.get_name(), |_| own.clone().args(hub.get_arguments().cloned()))
    })
}

pub fn completions(shell: Shell) -> Outcome {
    // The generator panics if it cannot write.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut everything(), "pinfold", &mut script);
    io::stdout().write_all(&script)?;
    Ok(ExitCode::SUCCESS)
}

pub fn manpages(directory: &Path) -> Outcome {
    let written = std::fs::create_dir_all(directory)
        .and_then(|()| clap_mangen::generate_to(everything(), directory));
    written.map_err(|error| format!("cannot write to {}: {error}", directory.display()))?;
    Ok(ExitCode::SUCCESS)
}
