//! Pinfold's own words, which go to stderr.

use std::fmt::Display;
use std::io::{self, Write};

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
