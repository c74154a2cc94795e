//! Showing undo's waits and notices on stderr.

use std::io::{self, IsTerminal, Write};

use pinfold_undo::Screen;

use crate::say;

pub struct Stderr {
    /// Notices are shown all the same, since each says that something is gone.
    pub quiet: bool,
}

impl Screen for Stderr {
    fn progress(&self, line: &str, is_first: bool) {
        if self.quiet {
            return;
        }
        if io::stderr().is_terminal() {
            let _ = write!(io::stderr(), "\rpinfold: {line}\x1b[K");
        } else if is_first {
            say(format_args!("{line} …"));
        }
    }

    fn end_progress(&self) {
        if !self.quiet && io::stderr().is_terminal() {
            let _ = write!(io::stderr(), "\r\x1b[K");
        }
    }

    fn notice(&self, message: &str) {
        say(message);
    }
}
