//! Starting the command, and standing between it and the user's session until it ends.

use std::io::PipeReader;
use std::os::fd::AsFd;

use pinfold_ledger::Kind;
use pinfold_sandbox::{Ending, Event, Launched, Signals, Terminal};
use rustix::event::{PollFd, PollFlags};
use rustix::process::Signal;

use super::layout::Layout;
use super::limits;
use crate::control::Control;

use crate::{RunError, Warden, say};

const KILLED: u8 = Signal::KILL.as_raw() as u8;
const CAUGHT: [Signal; 8] = [
    Signal::HUP,
    Signal::INT,
    Signal::QUIT,
    Signal::TERM,
    Signal::USR1,
    Signal::USR2,
    Signal::TSTP,
    Signal::WINCH,
];

pub(super) fn follow(
    layout: &Layout<'_>,
    launched: Launched<'_>,
    keyboard: Terminal,
    mut surface: Option<PipeReader>,
    control: &Control,
    warden: &Warden,
) -> Result<Ending, RunError> {
    let sandbox = layout.sandbox;
    let limits = layout.limits;
    let terminal = layout.terminal.as_ref();
    let signals = Signals::catch(&CAUGHT).map_err(RunError::system("catch signals"))?;
    let master = launched.start()?;
    let relay = terminal.zip(master).map(|(terminal, master)| terminal.relay(master, keyboard));
    let mut relay = relay.transpose().map_err(RunError::system("take over the terminal"))?;
    // Dropped before the relay, which would otherwise wait for an open question to be answered.
    let mut questions = Some(warden.share_terminal());
    let mut asked_to_suspend = false;
    let mut is_dismissed = false;
    loop {
        let surface_or_filler = surface.as_ref().map_or(signals.as_fd(), AsFd::as_fd);
        let mut sources = [signals.as_fd(), sandbox.as_fd(), control.as_fd(), surface_or_filler]
            .map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN));
        rustix::io::retry_on_intr(|| rustix::event::poll(&mut sources, None))
            .map_err(RunError::system("wait"))?;
        let [signalled, reported, called, done] =
            sources.map(|source| !source.revents().is_empty());

        if done && surface.take().is_some() {
            is_dismissed = true;
            sandbox.signal(Signal::KILL);
        }
        for signal in if signalled { signals.take() } else { Vec::new() } {
            asked_to_suspend |= signal == Signal::TSTP;
            match &relay {
                Some(relay) if signal == Signal::WINCH => relay.resize(),
                _ => sandbox.signal(signal),
            }
        }
        if called {
            control.accept();
        }
        if !reported {
            continue;
        }
        let Some(event) = sandbox.next_event()? else { continue };
        if let Event::Ended(_) = event {
            drop(questions.take());
            relay = None;
        }
        if let Some((limit, message)) = limits::reached(&event, limits) {
            say(&message);
            warden.record(pinfold_ledger::Event::new(Kind::Outcome, limit, message))?;
        }
        match (event, &relay) {
            (Event::Ended(Ending::Signalled(KILLED)), _) if is_dismissed => {
                return Ok(Ending::Exited(0));
            }
            (Event::Ended(ending), _) => return Ok(ending),
            (Event::NoOverlays(errors), _) => {
                if let Some(first) = errors.first() {
                    layout.location.notice(format_args!(
                        "this run lacks {} of the overlays for your caches, tools and packages ({first}); \
                     set PINFOLD_HOME to a place on a local disk, which overlays need",
                        errors.len()
                    ));
                }
            }
            (Event::WantsTerminal, Some(relay)) => {
                relay.hand_over_keyboard();
                sandbox.signal(Signal::CONT);
            }
            // With no terminal, a command that stops itself must not stop whatever started Pinfold.
            (Event::Suspended, _) if relay.is_some() || std::mem::take(&mut asked_to_suspend) => {
                // Nothing inside should go on while the gate is stopped.
                sandbox.signal_all(Signal::STOP);
                let suspend = || layout.history.while_suspended(|| signals.suspend_job());
                relay
                    .as_ref()
                    .map_or_else(suspend, |relay| relay.aside(suspend))
                    .map_err(RunError::system("suspend"))?;
                sandbox.signal_all(Signal::CONT);
            }
            _ => {}
        }
    }
}
