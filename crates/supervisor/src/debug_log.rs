//! Starting the debug log, which goes to stderr.

use std::fs::File;
use std::io;
use std::os::fd::AsFd;

use pinfold_plumbing::messages::{say, with_line_ends_for};
use pinfold_policy::text::visible;

/// Starts the debug log if `PINFOLD_LOG` asks for it. Call it before a sandbox is begun, so that init logs too.
pub fn start_log() {
    let Some(level) = std::env::var_os("PINFOLD_LOG").filter(|level| !level.is_empty()) else {
        return;
    };
    if level != "debug" {
        return say("PINFOLD_LOG has no effect; its one value is `debug`");
    }
    match io::stderr().as_fd().try_clone_to_owned() {
        Ok(output) => pinfold_plumbing::log::start(output.into(), log_line),
        Err(error) => say(format_args!("cannot start the debug log: {error}")),
    }
}

fn log_line(output: &File, module: &str, message: &str) -> String {
    let part = module.split("::").next().unwrap_or(module).trim_start_matches("pinfold_");
    let message = pinfold_vault::redact(message);
    with_line_ends_for(output, format!("pinfold: debug: {part}: {}\n", visible(&message)))
}
