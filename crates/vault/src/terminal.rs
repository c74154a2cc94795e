//! Asking a person, on their terminal even when the standard streams are pipes.

use std::fs::File;
use std::io::{self, Read, Write};

use rustix::termios::{LocalModes, OptionalActions, SpecialCodeIndex, tcgetattr, tcsetattr};
use zeroize::Zeroizing;

use crate::{Error, MAX_VALUE_BYTES};

const DEVICE: &str = "/dev/tty";

pub struct Terminal(File);

impl Terminal {
    /// `None` if the process has no terminal.
    pub fn open() -> Option<Self> {
        File::options().read(true).write(true).open(DEVICE).ok().map(Self)
    }

    /// Reads a line that may be shown.
    pub fn ask(&self, prompt: &str) -> Result<String, Error> {
        let line = (&self.0).write_all(prompt.as_bytes()).and_then(|()| self.read_line());
        let line = line.map_err(Error::io("ask on", DEVICE))?;
        Ok(String::from_utf8_lossy(&line).trim().into())
    }

    /// Reads a line without showing it.
    pub fn ask_hidden(&self, prompt: &str) -> Result<Zeroizing<Vec<u8>>, Error> {
        self.read_hidden(prompt).map_err(Error::io("ask on", DEVICE))
    }

    fn read_hidden(&self, prompt: &str) -> io::Result<Zeroizing<Vec<u8>>> {
        let saved = tcgetattr(&self.0)?;
        let mut hidden = saved.clone();
        // Line mode cuts a pasted token at 4,096 bytes, and a signal would leave the echo off.
        hidden.local_modes -= LocalModes::ECHO | LocalModes::ICANON | LocalModes::ISIG;
        hidden.special_codes[SpecialCodeIndex::VMIN] = 1;
        tcsetattr(&self.0, OptionalActions::Now, &hidden)?;
        let line = (&self.0).write_all(prompt.as_bytes()).and_then(|()| self.read_line());
        tcsetattr(&self.0, OptionalActions::Now, &saved)?;
        (&self.0).write_all(b"\n")?;
        line
    }

    fn read_line(&self) -> io::Result<Zeroizing<Vec<u8>>> {
        const CTRL_C: u8 = 3;
        const CTRL_D: u8 = 4;
        const CTRL_U: u8 = 21;
        let mut line = Zeroizing::new(Vec::with_capacity(MAX_VALUE_BYTES + 1));
        loop {
            let mut byte = [CTRL_D];
            let _ = (&self.0).read(&mut byte)?;
            match byte {
                [b'\n' | b'\r'] => return Ok(line),
                [CTRL_C | CTRL_D] => return Err(io::Error::other("cancelled")),
                [CTRL_U] => line.clear(),
                [8 | 127] => while line.pop().is_some_and(|byte| byte & 0xc0 == 0x80) {},
                // The rest of an overlong paste is read too, or the shell would get it.
                [byte] if line.len() <= MAX_VALUE_BYTES => line.push(byte),
                [_] => {}
            }
        }
    }
}
