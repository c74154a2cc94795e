//! Pinfold's own words, which go to stderr, and its short questions at the terminal.

use std::fmt::Display;
use std::io::{self, BufRead, Write};

use pinfold_policy::text::visible_lines;
use rustix::termios::{OutputModes, tcgetattr};

/// Prints a message under Pinfold's name. Whatever it quotes stays text.
pub fn say(message: impl Display) {
    let text = format!("pinfold: {}\n", visible_lines(&message.to_string()).replace('\n', "\n  "));
    let is_raw = tcgetattr(io::stderr())
        .is_ok_and(|settings| !settings.output_modes.contains(OutputModes::OPOST));
    let text = if is_raw { text.replace('\n', "\r\n") } else { text };
    let _ = io::stderr().write_all(text.as_bytes());
}

/// Puts a question at the terminal, and returns the answer in lower case.
/// What was typed ahead, or sent by the terminal in reply to a run, does not count.
pub fn prompt(question: &str) -> io::Result<String> {
    let terminal = std::fs::File::options().read(true).write(true).open("/dev/tty")?;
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
