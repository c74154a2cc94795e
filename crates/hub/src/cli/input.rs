//! What a person types or pipes in.

use std::io::{self, IsTerminal, Read};

use pinfold_vault::terminal::Terminal;

use crate::wire::MESSAGE_BYTES;
use crate::{Code, Result};

fn terminal() -> Option<Terminal> {
    Terminal::open().filter(|_| io::stdin().is_terminal())
}

/// Asks on the terminal, where it is not shown, or else takes the next line of standard input.
pub fn secret(what: &str) -> Result<String> {
    let mut line = String::new();
    match terminal() {
        Some(terminal) => {
            line = String::from_utf8_lossy(&terminal.ask_hidden(&format!("{what}: "))?).into()
        }
        None => drop(io::stdin().read_line(&mut line)?),
    }
    let secret = line.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']);
    let absent = || {
        Code::Invalid.because(format!("{what}: type it, or give it as a line of standard input"))
    };
    Some(secret.to_owned()).filter(|secret| !secret.is_empty()).ok_or_else(absent)
}

/// A typed one is asked for twice.
pub fn new_password(what: &str) -> Result<String> {
    let password = secret(what)?;
    if terminal().is_some() && secret("Again")? != password {
        return Err(Code::Invalid.because("the two passwords differ"));
    }
    Ok(password)
}

/// `None` without a terminal.
pub fn line(prompt: &str) -> Result<Option<String>> {
    Ok(terminal().map(|terminal| terminal.ask(prompt)).transpose()?)
}

pub fn all() -> Result<String> {
    io::read_to_string(io::stdin().take(MESSAGE_BYTES as u64 + 1))
        .map_err(Code::Invalid.cannot("read standard input"))
}
