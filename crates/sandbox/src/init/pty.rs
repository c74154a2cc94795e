//! The command's own terminal. It never holds the user's, so it can neither type into it nor read from it later.

use std::io;
use std::os::fd::OwnedFd;

use rustix::fs::{Mode, OFlags};
use rustix::process::{Pid, Signal};
use rustix::pty::OpenptFlags;
use rustix::stdio::{stderr, stdin, stdout};
use rustix::termios::{OptionalActions, OutputModes, Termios, isatty, tcgetattr, tcsetattr};

use super::streams::STREAMS;
use crate::Terminal;
use crate::kernel::signals;

/// Leaves the alternate screen, shows the cursor, and turns off mouse reports and colours.
const PLAIN_SCREEN: &[u8] =
    b"\x1b[?1047l\x1b[?25h\x1b[?1000l\x1b[?1002l\x1b[?1003l\x1b[?1006l\x1b[m";

pub(super) struct Pty {
    slave: OwnedFd,
    /// Keeps the command's terminal from hanging up while the supervisor's death is being handled.
    _master: OwnedFd,
    users: OwnedFd,
    settings: Termios,
    has_keyboard: bool,
}

impl Pty {
    /// A pty like the user's terminal, and its master side, if any standard stream is a terminal.
    pub fn open(terminal: Terminal) -> io::Result<Option<(Self, OwnedFd)>> {
        let Some(users) = [stdout(), stderr(), stdin()].into_iter().find(|stream| isatty(stream))
        else {
            return Ok(None);
        };
        let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
        let master = rustix::fs::open("/dev/pts/ptmx", flags, Mode::empty())?;
        rustix::pty::unlockpt(&master)?;
        let slave = rustix::pty::ioctl_tiocgptpeer(
            &master,
            OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC,
        )?;
        rustix::process::ioctl_tiocsctty(&slave)?;
        rustix::termios::tcsetwinsize(&slave, rustix::termios::tcgetwinsize(users)?)?;

        let settings = tcgetattr(users)?;
        let has_keyboard = terminal == Terminal::AtOnce;
        let mut first = settings.clone();
        if !has_keyboard {
            // Until then the user's terminal is not raw, and translates line ends itself.
            first.output_modes.remove(OutputModes::OPOST);
        }
        tcsetattr(&slave, OptionalActions::Now, &first)?;
        let pty = Self {
            slave,
            _master: master.try_clone()?,
            users: users.try_clone_to_owned()?,
            settings,
            has_keyboard,
        };
        Ok(Some((pty, master)))
    }

    /// In the command's process: replaces each standard stream that is a terminal.
    pub fn adopt(&self) -> io::Result<()> {
        for (.., replace) in STREAMS.into_iter().filter(|(stream, ..)| isatty(stream)) {
            replace(&self.slave)?;
        }
        if self.has_keyboard {
            signals::ignoring(Signal::TTOU, || {
                rustix::termios::tcsetpgrp(&self.slave, rustix::process::getpid())
            })??;
        }
        Ok(())
    }

    /// Gives the keyboard to a command that was started without it. Returns whether that was so.
    pub fn hand_over(&mut self, group: Pid) -> bool {
        let was_waiting = !std::mem::replace(&mut self.has_keyboard, true);
        if was_waiting {
            let _ = tcsetattr(&self.slave, OptionalActions::Now, &self.settings);
            let _ = rustix::termios::tcsetpgrp(&self.slave, group);
        }
        was_waiting
    }

    /// Puts the user's terminal back, if the supervisor died with it raw.
    pub fn rescue_users_terminal(&self) {
        let mut raw = self.settings.clone();
        raw.make_raw();
        let modes = |settings: &Termios| {
            (settings.input_modes, settings.output_modes, settings.local_modes)
        };
        if tcgetattr(&self.users)
            .is_ok_and(|now| modes(&now) == modes(&raw) && modes(&now) != modes(&self.settings))
        {
            let _ = tcsetattr(&self.users, OptionalActions::Now, &self.settings);
            let _ = rustix::io::write(&self.users, PLAIN_SCREEN);
        }
    }
}
