//! Pinfold's other programs, from beside this one and never from `PATH`, where a run may be able to write.

use std::io;
use std::os::unix::process::CommandExt;
use std::process::Command;

/// A command for one of Pinfold's programs, which lies beside this one.
pub fn command(program: &str) -> io::Result<Command> {
    Ok(Command::new(std::env::current_exe()?.with_file_name(program)))
}

/// The message for one that could not be started.
pub fn unstarted(program: &str, error: &io::Error) -> String {
    format!("cannot start {program}, which must be installed beside pinfold: {error}")
}

/// Has one take this process's place and arguments. Returns why that failed.
pub fn hand_over(program: &str) -> String {
    let failure =
        command(program).map(|mut command| command.args(std::env::args_os().skip(1)).exec());
    unstarted(program, &failure.unwrap_or_else(|error| error))
}
