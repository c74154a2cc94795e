//! The vault's passphrase, from a file or a person.

use std::path::Path;

use zeroize::Zeroizing;

use crate::stamp::{Stamp, read};
use crate::terminal::Terminal;
use crate::{Error, MAX_VALUE_BYTES};

pub struct Passphrase {
    pub(crate) bytes: Zeroizing<Vec<u8>>,
    /// Of the file that it came from, or zeros.
    pub(crate) source: Stamp,
}

impl Passphrase {
    /// The file's text, without a byte order mark or the closing line break.
    pub fn from_file(path: &Path) -> Result<Self, Error> {
        let mut text = Zeroizing::new(Vec::with_capacity(MAX_VALUE_BYTES));
        let source = read(path, MAX_VALUE_BYTES, &mut text)
            .map_err(Error::io("read the passphrase file", path))?;
        let mut bytes = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&text);
        while let [rest @ .., b'\n' | b'\r'] = bytes {
            bytes = rest;
        }
        Self::new(Zeroizing::new(bytes.into()), source)
    }

    /// A passphrase for a new key: from `file`, or typed twice. `option` says how to name a file.
    pub fn choose(file: Option<&Path>, option: &'static str) -> Result<Self, Error> {
        if let Some(file) = file {
            return Self::from_file(file);
        }
        let terminal = Terminal::open().ok_or(Error::NoNewPassphrase(option))?;
        let first = Self::ask(&terminal, "New passphrase for the vault: ")?;
        if first.bytes != terminal.ask_hidden("The same again: ")? {
            return Err(Error::PassphrasesDiffer);
        }
        Ok(first)
    }

    pub(crate) fn ask(terminal: &Terminal, prompt: &str) -> Result<Self, Error> {
        Self::new(terminal.ask_hidden(prompt)?, Stamp::default())
    }

    fn new(bytes: Zeroizing<Vec<u8>>, source: Stamp) -> Result<Self, Error> {
        if bytes.is_empty() { Err(Error::EmptyPassphrase) } else { Ok(Self { bytes, source }) }
    }
}
