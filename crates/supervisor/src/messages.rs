//! Pinfold's own words and its debug log, which go to stderr, and its short questions at the terminal.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, BufRead, Write};
use std::os::fd::AsFd;

use pinfold_policy::text::{visible, visible_lines};
use rustix::termios::{OutputModes, tcgetattr};

/// Prints a message under Pinfold's name. Whatever it quotes stays text.
pub fn say(message: impl Display) {
    let text = format!("pinfold: {}\n", visible_lines(&message.to_string()).replace('\n', "\n  "));
    let _ = io::stderr().write_all(with_line_ends_for(io::stderr(), text).as_bytes());
}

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

/// A raw terminal does not go back to the margin by itself.
fn with_line_ends_for(output: impl AsFd, text: String) -> String {
    let is_raw =
        tcgetattr(output).is_ok_and(|settings| !settings.output_modes.contains(OutputModes::OPOST));
    if is_raw { text.replace('\n', "\r\n") } else { text }
}

/// Puts a question at the terminal, and returns the answer in lower case.
/// What was typed ahead, or sent by the terminal in reply to a run, does not count.
pub fn prompt(question: &str) -> io::Result<String> {
    let terminal = File::options().read(true).write(true).open("/dev/tty")?;
    rustix::termios::tcflush(&terminal, rustix::termios::QueueSelector::IFlush)?;
    write!(&terminal, "{question} ")?;
    let mut answer = String::new();
    io::BufReader::new(terminal).read_line(&mut answer)?;
    Ok(answer.trim().to_lowercase())
}

/// Asks for a yes at the terminal.
pub fn confirm(question: &str) -> io::Result<bool> {
    Ok(matches!(prompt(&format!("{question} [y/N]"))?.as_str(), "y" | "yes"))
}

/// Whether output to this stream may be coloured.
pub fn has_colour(stream: &impl io::IsTerminal) -> bool {
    stream.is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
}
