//! Pinfold's own words, which go to stderr, and its short questions at the terminal.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, BufRead, Write};
use std::os::fd::{AsFd, BorrowedFd};

use rustix::event::{PollFd, PollFlags};
use rustix::io::Errno;
use rustix::termios::{OutputModes, tcgetattr};

use crate::visible_lines;

/// Prints a message under Pinfold's name. Whatever it quotes stays text.
pub fn say(message: impl Display) {
    let text = format!("pinfold: {}\n", visible_lines(&message.to_string()).replace('\n', "\n  "));
    let _ = io::stderr().write_all(with_line_ends_for(io::stderr(), text).as_bytes());
}

/// The text with the line ends that `output` needs: a raw terminal does not go back to the margin by itself.
pub fn with_line_ends_for(output: impl AsFd, text: String) -> String {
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

/// Writes all of `bytes`, even if another program has left the terminal non-blocking.
pub fn write_to_terminal(tty: BorrowedFd<'_>, mut bytes: &[u8]) -> io::Result<()> {
    while !bytes.is_empty() {
        match rustix::io::write(tty, bytes) {
            Ok(written) => bytes = bytes.get(written..).unwrap_or_default(),
            Err(Errno::AGAIN | Errno::INTR) => {
                let _ = rustix::event::poll(&mut [PollFd::new(&tty, PollFlags::OUT)], None);
            }
            Err(error) => return Err(error.into()),
        }
    }
    Ok(())
}
