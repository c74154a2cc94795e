//! The user's terminal: relaying it to the command's pty, and lending it out for a question.

mod paint;
mod screen;

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;

use pinfold_plumbing::lock;
use pinfold_plumbing::messages::write_to_terminal;
use pinfold_sandbox::Terminal as HandOver;
use rustix::event::{EventfdFlags, PollFd, PollFlags, Timespec};
use rustix::fs::FileType;
use rustix::stdio::{stderr, stdin, stdout};
use rustix::termios::{OptionalActions, Termios, isatty, tcgetattr, tcgetwinsize, tcsetattr};

use crate::Prompt;
use screen::Screen;

/// A shell need not tell a running job that it has been brought to the foreground.
const FOREGROUND_CHECK: Timespec = Timespec { tv_sec: 0, tv_nsec: 200_000_000 };

pub(crate) struct Terminal {
    /// Open for reading and writing.
    tty: File,
    cooked: Termios,
    wake: OwnedFd,
    /// Whoever holds this has the terminal.
    state: Mutex<State>,
}

/// Sees each burst of keys before the command does, and may change it.
type KeyFilter = Box<dyn Fn(&mut Vec<u8>) + Send>;

#[derive(Default)]
struct State {
    master: Option<Arc<OwnedFd>>,
    screen: Screen,
    /// Keys that the command's pty has had no room for yet.
    typed: Vec<u8>,
    key_filter: Option<KeyFilter>,
    wants_keyboard: bool,
    is_raw: bool,
}

impl Terminal {
    /// The terminal that one of the standard streams is, if any.
    pub fn attach() -> io::Result<Option<Arc<Self>>> {
        let Some(stream) = [stdout(), stderr(), stdin()].into_iter().find(|stream| isatty(stream))
        else {
            return Ok(None);
        };
        // A redirection opens a terminal one way only.
        let tty = if rustix::fs::fcntl_getfl(stream)?.contains(rustix::fs::OFlags::RDWR) {
            stream.try_clone_to_owned()?.into()
        } else {
            File::options().read(true).write(true).open("/dev/tty")?
        };
        let wake = rustix::event::eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?;
        Ok(Some(Arc::new(Self { cooked: tcgetattr(&tty)?, tty, wake, state: Mutex::default() })))
    }

    /// In a pipeline the keyboard may be meant for a pager, and a background job must leave it alone.
    pub fn when_to_hand_over() -> HandOver {
        let is_piped = rustix::fs::fstat(stdout())
            .is_ok_and(|stat| FileType::from_raw_mode(stat.st_mode).is_fifo());
        if isatty(stdin()) && is_foreground(stdin()) && !is_piped {
            HandOver::AtOnce
        } else {
            HandOver::OnDemand
        }
    }

    pub fn filter_keys(&self, filter: KeyFilter) {
        lock(&self.state).key_filter = Some(filter);
    }

    pub fn relay(self: &Arc<Self>, master: OwnedFd, hand_over: HandOver) -> io::Result<Relay> {
        rustix::io::ioctl_fionbio(&master, true)?;
        let master = Arc::new(master);
        let mut relay = Relay { terminal: self.clone(), master: master.clone(), thread: None };
        let mut state = lock(&self.state);
        state.master = Some(master);
        state.wants_keyboard = hand_over == HandOver::AtOnce;
        self.take_keyboard(&mut state);
        drop(state);
        relay.resize();
        let terminal = self.clone();
        relay.thread =
            Some(std::thread::Builder::new().spawn(move || while terminal.carry().is_some() {})?);
        Ok(relay)
    }

    /// Waits for either side to have something, and carries it across. `None` once the relay is over.
    fn carry(&self) -> Option<()> {
        let (master, reads_keys, has_keys, awaits_keyboard) = {
            let state = lock(&self.state);
            let has_keys = !state.typed.is_empty();
            (
                state.master.clone()?,
                state.is_raw && !has_keys,
                has_keys,
                state.wants_keyboard && !state.is_raw,
            )
        };
        let when = |condition, flags| if condition { flags } else { PollFlags::empty() };
        let mut sources = [
            PollFd::new(&self.wake, PollFlags::IN),
            PollFd::new(&master, PollFlags::IN | when(has_keys, PollFlags::OUT)),
            PollFd::new(&self.tty, when(reads_keys, PollFlags::IN)),
        ];
        let _ = rustix::event::poll(&mut sources, awaits_keyboard.then_some(&FOREGROUND_CHECK));
        let [woken, from_command, from_user] = sources.map(|source| source.revents());
        if !woken.is_empty() {
            let _ = rustix::io::read(&self.wake, &mut [0; 8]);
        }

        let mut state = lock(&self.state);
        self.take_keyboard(&mut state);
        if from_command.contains(PollFlags::IN) {
            self.show_output(&mut state, &master);
        }
        // A question may have taken the keys since the poll, and reading would then block.
        if from_user.contains(PollFlags::IN)
            && state.is_raw
            && rustix::io::ioctl_fionread(&self.tty).is_ok_and(|n| n > 0)
        {
            state.typed.reserve(4096);
            let _ = rustix::io::read(&self.tty, rustix::buffer::spare_capacity(&mut state.typed));
            let State { key_filter, typed, .. } = &mut *state;
            for filter in key_filter.iter() {
                filter(typed);
            }
        }
        if !state.typed.is_empty() {
            let taken = rustix::io::write(&*master, &state.typed).unwrap_or(0);
            state.typed.drain(..taken);
        }
        let hung_up = |events: PollFlags| events.contains(PollFlags::HUP);
        (!hung_up(from_user) && !hung_up(from_command)).then_some(())
    }

    /// Shows what the command has written, and returns whether there was any.
    fn show_output(&self, state: &mut State, master: &OwnedFd) -> bool {
        let mut buffer = [0; 16 << 10];
        let count = rustix::io::read(master, &mut buffer).unwrap_or(0);
        self.write(&state.screen.pass(buffer.get(..count).unwrap_or_default()));
        count > 0
    }

    fn take_keyboard(&self, state: &mut State) {
        if state.wants_keyboard && !state.is_raw && is_foreground(self.tty.as_fd()) {
            self.set_raw(state, true);
        }
    }

    fn set_raw(&self, state: &mut State, raw: bool) {
        let mut settings = self.cooked.clone();
        if raw {
            settings.make_raw();
        }
        if state.is_raw != raw && tcsetattr(&self.tty, OptionalActions::Now, &settings).is_ok() {
            state.is_raw = raw;
        }
    }

    /// A terminal that is gone ends the relay when it is next polled.
    fn write(&self, bytes: &[u8]) {
        let _ = write_to_terminal(self.tty.as_fd(), bytes);
    }

    fn wake(&self) {
        let _ = rustix::io::write(&self.wake, &1u64.to_ne_bytes());
    }
}

impl Prompt for Terminal {
    fn borrow(&self, dialogue: &mut dyn FnMut(BorrowedFd<'_>)) -> io::Result<()> {
        let mut state = lock(&self.state);
        if !is_foreground(self.tty.as_fd()) {
            return Err(io::Error::other("the run is in the background"));
        }
        // Kept as found: in a pipeline, the settings may be a pager's.
        let found = tcgetattr(&self.tty)?;
        let mut raw = self.cooked.clone();
        raw.make_raw();
        tcsetattr(&self.tty, OptionalActions::Now, &raw)?;
        self.write(state.screen.clear_for_question().as_bytes());
        dialogue(self.tty.as_fd());
        state.screen.resize(tcgetwinsize(&self.tty)?);
        self.write(state.screen.restore_after_question().as_bytes());
        Ok(tcsetattr(&self.tty, OptionalActions::Now, &found)?)
    }
}

/// A terminal that is not this process's controlling one has no background.
fn is_foreground(tty: BorrowedFd<'_>) -> bool {
    rustix::termios::tcgetpgrp(tty).map_or(true, |group| group == rustix::process::getpgrp())
}

/// The terminal while it is connected to the command. Dropping it shows the last output and restores the terminal.
pub(crate) struct Relay {
    terminal: Arc<Terminal>,
    master: Arc<OwnedFd>,
    thread: Option<JoinHandle<()>>,
}

impl Relay {
    pub fn resize(&self) {
        if let Ok(size) = tcgetwinsize(&self.terminal.tty) {
            // During a question the lock is taken, and the screen is resized when that ends.
            if let Ok(mut state) = self.terminal.state.try_lock() {
                state.screen.resize(size);
            }
            let _ = rustix::termios::tcsetwinsize(&self.master, size);
        }
    }

    pub fn hand_over_keyboard(&self) {
        let mut state = lock(&self.terminal.state);
        state.wants_keyboard = true;
        // In the background this stops the job until `fg`, as it would stop any program.
        self.terminal.set_raw(&mut state, true);
        self.terminal.wake();
    }

    /// Runs `job` with the terminal back as the user's shell left it.
    pub fn aside<T>(&self, job: impl FnOnce() -> T) -> T {
        let terminal = &self.terminal;
        let mut state = lock(&terminal.state);
        // Bounded, because the command's other processes can keep writing.
        for _ in 0..64 {
            terminal.show_output(&mut state, &self.master);
        }
        terminal.set_raw(&mut state, false);
        let result = job();
        terminal.take_keyboard(&mut state);
        drop(state);
        terminal.wake();
        self.resize();
        result
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        let terminal = &self.terminal;
        let mut state = lock(&terminal.state);
        state.master = None;
        state.wants_keyboard = false;
        while terminal.show_output(&mut state, &self.master) {}
        terminal.write(state.screen.leave().as_bytes());
        terminal.set_raw(&mut state, false);
        drop(state);
        terminal.wake();
        self.thread.take().map(JoinHandle::join);
    }
}
