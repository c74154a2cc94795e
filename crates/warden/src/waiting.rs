//! Held requests. Each open ask has one thread, which sleeps until it is woken, a key is pressed
//! or its time is up. Identical requests share it.

use std::{
    collections::{HashMap, VecDeque},
    io::{self, IsTerminal},
    os::fd::{AsFd, BorrowedFd},
    sync::Arc,
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use pinfold_ledger::{Approver, Choice, Error, STANDING, Wakeup};
use pinfold_plumbing::lock;
use pinfold_plumbing::messages::{say, write_to_terminal};
use pinfold_policy::Effect;
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use crate::{
    Ask, Prompt, Warden,
    asking::WaitingRequest,
    dialogue::{Dialogue, Reply},
    notify,
    summary::brief,
    warden::Shared,
};

/// After "later", no question comes for this long, so that an agent cannot keep the terminal.
const HUSH: Duration = Duration::from_secs(5);
const NOTIFICATION_INTERVAL: Duration = Duration::from_secs(5);
/// Longer than anyone waits, and short enough to add to an `Instant`.
const LONGEST_WAIT: Duration = Duration::from_secs(365 * 24 * 3600);

const MOST_TOGETHER: usize = 8;
const BELL: &[u8] = b"\x07";

/// The sending half of a channel. Dropping it wakes the request.
type Waker = Box<dyn Send>;

#[derive(Default)]
pub(crate) struct WaitingList {
    wakers: HashMap<String, Vec<Waker>>,
    /// Each thread's ask and what wakes it, oldest first. The first has the terminal.
    queue: VecDeque<(String, Arc<Wakeup>)>,
    /// Until the queue is empty, each question has a screen of its own.
    asks_singly: bool,
    threads: Vec<JoinHandle<()>>,
    hushed: Option<Instant>,
    notified: Option<Instant>,
    closed: bool,
}

impl WaitingList {
    fn spawn(&mut self, work: impl FnOnce() + Send + 'static) -> io::Result<()> {
        self.threads.retain(|thread| !thread.is_finished());
        self.threads.push(thread::Builder::new().name("ask".into()).spawn(work)?);
        Ok(())
    }

    /// How many requests wait for an ask.
    pub fn held(&self, id: &str) -> usize {
        self.wakers.get(id).map_or(0, Vec::len)
    }

    fn sends_away(&self) -> bool {
        self.closed || self.hushed.is_some_and(|at| at.elapsed() < HUSH)
    }
}

impl Warden {
    /// Keeps `waker` until the ask is answered or parked. Whatever fails here drops it at once.
    pub(crate) fn hold(&self, held: &WaitingRequest, effects: &[Effect], waker: Waker) {
        let mut room = lock(&self.0.room);
        if let Some(wakers) = room.wakers.get_mut(&held.id) {
            return wakers.push(waker);
        }
        let wakeup = match self.0.ledger.wakeup() {
            Ok(wakeup) => Arc::new(wakeup),
            Err(error) => return lock(&self.0.summary).trouble(Some(error)),
        };
        let case = Case {
            warden: self.clone(),
            id: held.id.clone(),
            effects: effects.to_vec(),
            deadline: Instant::now() + held.timeout.min(LONGEST_WAIT),
            wakeup: Arc::clone(&wakeup),
            released: false,
        };
        if room.spawn(move || case.attend()).is_ok() {
            room.wakers.insert(held.id.clone(), vec![waker]);
            // The question on the screen takes this one in.
            if let Some((_, first)) = room.queue.front() {
                first.wake();
            }
            room.queue.push_back((held.id.clone(), wakeup));
        }
    }

    /// Tells the desktop of a new ask, if there is a desktop.
    pub(crate) fn notify(&self, ask: &pinfold_ledger::Ask) {
        let mut room = lock(&self.0.room);
        if room.notified.is_some_and(|at| at.elapsed() < NOTIFICATION_INTERVAL) {
            return;
        }
        room.notified = Some(Instant::now());
        let title = ask.preview().headline;
        let body = format!("{}\npinfold approve {}", brief(&ask.summary), ask.id);
        let send = move || notify::send(&title, &body);
        // A hook on a bare host exits as soon as it has its answer.
        if self.0.asker.run.is_none() { send() } else { drop(room.spawn(send)) }
    }

    /// Until the guard is dropped, questions may take the terminal. After that they are parked.
    pub fn share_terminal(&self) -> impl Drop {
        struct Sharing<'a>(&'a Warden);
        impl Drop for Sharing<'_> {
            fn drop(&mut self) {
                if matches!(self.0.0.ask, Ask::Terminal(_)) {
                    self.0.empty_room();
                }
            }
        }
        Sharing(self)
    }

    /// Sends every held request away, and returns once the terminal has been given back.
    pub(crate) fn empty_room(&self) {
        let threads = {
            let mut room = lock(&self.0.room);
            room.closed = true;
            for (_, wakeup) in &room.queue {
                wakeup.wake();
            }
            std::mem::take(&mut room.threads)
        };
        for thread in threads {
            drop(thread.join());
        }
    }
}

/// One ask that is being waited on.
struct Case {
    warden: Warden,
    id: String,
    effects: Vec<Effect>,
    deadline: Instant,
    wakeup: Arc<Wakeup>,
    released: bool,
}

impl Case {
    fn attend(mut self) {
        let outcome = self.wait();
        self.release();
        let Shared { room, summary, .. } = &*self.warden.0;
        lock(summary).trouble(outcome.err());
        let mut room = lock(room);
        room.queue.retain(|(_, wakeup)| !Arc::ptr_eq(wakeup, &self.wakeup));
        match room.queue.front() {
            Some((_, next)) => next.wake(),
            None => room.asks_singly = false,
        }
    }

    /// Lets the requests go. They read the answer from the ledger.
    fn release(&mut self) {
        if !std::mem::replace(&mut self.released, true) {
            let Shared { room, ledger, summary, .. } = &*self.warden.0;
            if ledger.find_ask(&self.id).is_ok_and(|ask| ask.state.is_open()) {
                let parked = ledger.park(&self.id);
                lock(summary).trouble(parked.err());
            }
            lock(room).wakers.remove(&self.id);
        }
    }

    fn wait(&mut self) -> Result<(), Error> {
        let mut mode = Some(self.warden.0.ask.clone());
        while let Some(ask) = self.still_open()? {
            let is_first = lock(&self.warden.0.room)
                .queue
                .front()
                .is_some_and(|(_, it)| Arc::ptr_eq(it, &self.wakeup));
            match mode.take() {
                Some(Ask::Terminal(prompt)) if is_first => match self.prompt(&*prompt, &ask) {
                    Some(outcome) => return outcome,
                    None => mode = Some(Ask::Wait),
                },
                Some(Ask::Wait) => announce(&ask),
                queued => {
                    mode = queued;
                    self.sleep(None, self.deadline);
                }
            }
        }
        Ok(())
    }

    /// The ask, unless there is no more reason to wait for it.
    fn still_open(&self) -> Result<Option<pinfold_ledger::Ask>, Error> {
        let Shared { ledger, room, .. } = &*self.warden.0;
        self.wakeup.clear();
        let ask = ledger.find_ask(&self.id)?;
        if !ask.state.is_open() || Instant::now() >= self.deadline || lock(room).sends_away() {
            return Ok(None);
        }
        let is_granted = self.warden.grants_cover(&ask.question, &self.effects)?;
        Ok(if is_granted { None } else { Some(ask) })
    }

    /// Sleeps until `until`, a wake-up or a key, and says whether there is a key to read.
    fn sleep(&self, terminal: Option<BorrowedFd<'_>>, until: Instant) -> bool {
        let mut watched = vec![PollFd::new(&*self.wakeup, PollFlags::IN)];
        watched.extend(terminal.map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN)));
        let left = until.saturating_duration_since(Instant::now()).min(self.wakeup.timeout);
        let left = Timespec::try_from(left).ok();
        // An interruption is one more reason to look again.
        let _ = poll(&mut watched, left.as_ref());
        watched.get(1).is_some_and(|terminal| !terminal.revents().is_empty())
    }

    /// Asks in the run's terminal. `None` if the terminal cannot be had, or is lost.
    fn prompt(
        &mut self,
        prompt: &dyn Prompt,
        ask: &pinfold_ledger::Ask,
    ) -> Option<Result<(), Error>> {
        let mut outcome = None;
        let _ = prompt.borrow(&mut |terminal| {
            outcome = self.converse(terminal, ask).ok();
            // Restoring the screen may take a while, and the request need not wait for it.
            if outcome.is_some() {
                self.release();
            }
        });
        outcome
    }

    /// This ask, and those behind it that can be answered with it. A dangerous one stands alone.
    fn together_with(&self, ask: &pinfold_ledger::Ask) -> Vec<pinfold_ledger::Ask> {
        let Shared { ledger, room, .. } = &*self.warden.0;
        let ids: Vec<_> = {
            let room = lock(room);
            if ask.is_dangerous() || room.asks_singly {
                return vec![ask.clone()];
            }
            room.queue.iter().skip(1).map(|(id, _)| id.clone()).collect()
        };
        let others = ids.iter().filter_map(|id| ledger.find_ask(id).ok());
        let others = others
            .filter(|other| other.id != ask.id && other.state.is_open() && !other.is_dangerous());
        std::iter::once(ask.clone()).chain(others).take(MOST_TOGETHER).collect()
    }

    fn converse(
        &self,
        terminal: BorrowedFd<'_>,
        ask: &pinfold_ledger::Ask,
    ) -> io::Result<Result<(), Error>> {
        let room = &self.warden.0.room;
        write_to_terminal(terminal, BELL)?;
        let mut shown = self.together_with(ask);
        let mut dialogue = Dialogue::open(terminal, &shown, self.deadline)?;
        loop {
            let held = if shown.len() == 1 { lock(room).held(&self.id) } else { 1 };
            dialogue.draw(held)?;
            let has_key = self.sleep(Some(terminal), dialogue.next_draw());
            match if has_key { dialogue.read()? } else { None } {
                Some(Reply::Choice(choice)) => return Ok(self.answer(&shown, choice)),
                Some(Reply::Singly) => lock(room).asks_singly = true,
                Some(Reply::Later) => {
                    lock(room).hushed = Some(Instant::now());
                    return Ok(Ok(()));
                }
                None => {}
            }
            match self.still_open() {
                Ok(Some(_)) => {}
                done => return Ok(done.map(drop)),
            }
            // Nothing that was typed counts for a question that came later.
            let now = self.together_with(ask);
            if !now.iter().map(|it| &it.id).eq(shown.iter().map(|it| &it.id)) {
                shown = now;
                dialogue = Dialogue::open(terminal, &shown, self.deadline)?;
            }
        }
    }

    fn answer(&self, shown: &[pinfold_ledger::Ask], choice: Choice) -> Result<(), Error> {
        let by = Approver::this_user("terminal");
        for ask in shown {
            match self.warden.0.ledger.answer(ask, choice, STANDING, &by) {
                // Someone else was quicker.
                Ok(_) | Err(Error::Approval(_)) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }
}

/// Says how to answer, since the request would otherwise seem to hang.
fn announce(ask: &pinfold_ledger::Ask) {
    let request = &ask.question.request;
    let id = &ask.id;
    let headline = ask.preview().headline;
    say(format!("{headline}: {} waits for `pinfold approve {id}`", brief(&request.target)));
    if io::stderr().is_terminal() {
        let _ = write_to_terminal(io::stderr().as_fd(), BELL);
    }
}
