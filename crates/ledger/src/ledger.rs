//! The handle that the rest of Pinfold holds.

mod commit_async;

use std::{
    io::Write,
    mem,
    ops::ControlFlow,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, OnceLock},
    task::Waker,
};

use jiff::{SignedDuration, Timestamp};
use pinfold_plumbing::lock;
use pinfold_policy::Dirs;
use rusqlite::Connection;

use crate::{
    chain::{Checkpoint, Head},
    error::{Error, Fault},
    event::{Entry, Event},
    export::{Header, write_line},
    forward::Forwarder,
    key::{PublicKey, SecretKey},
    settings::Settings,
    store::{
        Store, index,
        query::{self, Filter, Order, Page},
        rows,
        write::{self, Writing},
    },
    verify::{Intact, Trust, verify},
};

/// Pruning holds the write lock, so it goes in steps that others can get between.
const PRUNE_STEP: u64 = 20_000;

/// One connection to a ledger. Any number of threads may share it, and any number of processes may
/// have their own. A long read holds up this handle's writers, so give it a handle of its own.
pub struct Ledger {
    dir: PathBuf,
    store: Mutex<Store>,
    batch: Mutex<Batch>,
    /// Set while a task's commit is under way, with the tasks that wait for its end.
    committing: Mutex<Option<Vec<Waker>>>,
    forwarder: Mutex<Forwarder>,
    retention: Option<SignedDuration>,
}

/// The events that the next commit will take, and where it leaves the number of the first.
#[derive(Default)]
struct Batch {
    events: Vec<Event>,
    outcome: Arc<OnceLock<Result<u64, Error>>>,
}

/// An event that is queued, and not recorded until [`Ledger::commit`] says so.
#[must_use]
pub struct Ticket {
    place: u64,
    outcome: Arc<OnceLock<Result<u64, Error>>>,
}

impl Ledger {
    /// Where the user's ledger is kept.
    pub fn dir_of(dirs: &Dirs) -> PathBuf {
        dirs.data.join("ledger")
    }

    /// Opens the user's ledger, with the forwarding and retention of their settings.
    pub fn of_user(dirs: &Dirs) -> Result<Self, Error> {
        let settings = Settings::load(dirs).map_err(|error| Error::Settings(error.to_string()))?;
        let days =
            |days: std::num::NonZeroU16| SignedDuration::from_hours(24 * i64::from(days.get()));
        Ok(Self {
            retention: settings.retention_days.map(days),
            forwarder: Mutex::new(Forwarder::new(settings.journald_socket(), settings.syslog)),
            ..Self::open(Self::dir_of(dirs))?
        })
    }

    /// Whether other machines may be writing it, which no event of the kernel's tells of.
    pub(crate) fn is_shared(&self) -> bool {
        lock(&self.store).is_shared
    }

    /// Opens the ledger in `dir`, a directory of its own, which is made if it is absent or empty.
    /// It forwards nothing and keeps everything.
    pub fn open(dir: impl Into<PathBuf>) -> Result<Self, Error> {
        let dir = dir.into();
        let store = Store::open(&dir).map_err(|fault| fault.at(&dir))?;
        Ok(Self {
            dir,
            store: Mutex::new(store),
            batch: Mutex::default(),
            committing: Mutex::default(),
            forwarder: Mutex::default(),
            retention: None,
        })
    }

    /// Where this ledger is kept.
    pub fn dir(&self) -> &Path {
        &self.dir
    }

    /// Records an event, and returns its number once the operating system has it.
    pub fn append(&self, event: Event) -> Result<u64, Error> {
        self.commit(self.enqueue(event)?)
    }

    /// The first half of [`append`](Self::append). An async task yields between the halves, so that
    /// one commit takes the events of every task that is ready.
    pub fn enqueue(&self, event: Event) -> Result<Ticket, Error> {
        write::check_size(&event)?;
        let mut batch = lock(&self.batch);
        let place = batch.events.len() as u64;
        batch.events.push(event);
        Ok(Ticket { place, outcome: Arc::clone(&batch.outcome) })
    }

    /// Commits everything that is queued, unless another caller has already taken this event.
    pub fn commit(&self, ticket: Ticket) -> Result<u64, Error> {
        loop {
            if let Some(outcome) = ticket.outcome.get() {
                return outcome.clone().map(|first| first + ticket.place);
            }
            let mut store = lock(&self.store);
            if ticket.outcome.get().is_none() {
                self.commit_batch(&mut store);
            }
        }
    }

    fn commit_batch(&self, store: &mut Store) {
        let Batch { events, outcome } = mem::take(&mut *lock(&self.batch));
        let written = store.write(|writing| Ok(writing.record(events)?));
        outcome.get_or_init(|| self.finish(written));
    }

    pub(crate) fn write<T>(
        &self,
        change: impl FnOnce(&mut Writing) -> Result<T, Fault>,
    ) -> Result<T, Error> {
        self.finish(lock(&self.store).write(change))
    }

    fn finish<T>(&self, written: Result<(T, Vec<Entry>), Fault>) -> Result<T, Error> {
        let (value, entries) = written.map_err(|fault| fault.at(&self.dir))?;
        lock(&self.forwarder).forward(&entries);
        Ok(value)
    }

    pub(crate) fn read<T>(
        &self,
        read: impl FnOnce(&Connection) -> Result<T, Fault>,
    ) -> Result<T, Error> {
        lock(&self.store).read(read).map_err(|fault| fault.at(&self.dir))
    }

    /// The ends of the chain and its current key, as stored.
    pub fn head(&self) -> Result<Head, Error> {
        self.read(rows::head)
    }

    /// The current key. The database's word for it counts only if its secret half is here too.
    pub fn public_key(&self) -> Result<PublicKey, Error> {
        self.read(|db| Ok(SecretKey::load(&self.dir, rows::head(db)?.key)?.public()))
    }

    /// The newest `limit` matches.
    pub fn page(&self, filter: &Filter, limit: usize) -> Result<Page, Error> {
        self.read(|db| query::page(db, filter, limit))
    }

    /// The number of the match that has `newer` matches after it, if there are that many.
    pub fn nth_newest(&self, filter: &Filter, newer: usize) -> Result<Option<u64>, Error> {
        let mut passed = 0..newer;
        let pass = |_| passed.next().map_or(ControlFlow::Break(()), |_| ControlFlow::Continue(()));
        self.read(|db| query::scan(db, filter, Order::NewestFirst, usize::MAX, pass))
    }

    /// Visits every match, oldest first.
    pub fn each(
        &self,
        filter: &Filter,
        visit: impl FnMut(Entry) -> ControlFlow<()>,
    ) -> Result<(), Error> {
        self.read(|db| query::scan(db, filter, Order::OldestFirst, usize::MAX, visit).map(drop))
    }

    /// Checks the whole chain. See [`Error::is_broken`].
    pub fn verify(&self, trust: &Trust) -> Result<Intact, Error> {
        self.read(|db| {
            let header = Header::new(rows::head(db)?, rows::rotations(db)?);
            let mut select = db.prepare("SELECT * FROM events ORDER BY seq")?;
            let entries = select.query_map([], |row| Ok(rows::entry(row).ok()))?;
            let entries = entries.map(|item| item.map_err(|it| Fault::from(it).at(&self.dir)));
            let mut audit = index::Audit::new(db, header.head.last);
            let entries =
                entries.inspect(|item| item.iter().flatten().for_each(|it| audit.check(it)));
            let intact = verify(&header, trust, entries)?;
            audit.hidden.map_or(Ok(intact), |hidden| Err(Error::from(hidden).into()))
        })
    }

    /// Writes the chain as JSON lines, for [`verify_export`](crate::verify_export).
    pub fn export(&self, mut out: impl Write) -> Result<(), Error> {
        self.read(|db| {
            write_line(&mut out, &Header::new(rows::head(db)?, rows::rotations(db)?))?;
            let mut select = db.prepare("SELECT * FROM events ORDER BY seq")?;
            for entry in select.query_map([], rows::entry)? {
                write_line(&mut out, &entry?)?;
            }
            Ok(out.flush().map_err(Error::stream)?)
        })
    }

    /// Signs the chain's present end.
    pub fn checkpoint(&self) -> Result<Checkpoint, Error> {
        self.write(|writing| Ok(Checkpoint::new(&writing.head, writing.now, writing.key)))
    }

    /// Has the current key hand the chain to a new one, and deletes it.
    pub fn rotate_key(&self) -> Result<PublicKey, Error> {
        self.finish(lock(&self.store).rotate_key())
    }

    /// The time before which the settings say that events are not kept.
    pub fn retention_cutoff(&self) -> Option<Timestamp> {
        rows::now().checked_sub(self.retention?).ok()
    }

    /// Prunes if the oldest event is a day past retention, so about once a day.
    pub fn apply_retention(&self) -> Result<(), Error> {
        let Some(cutoff) = self.retention_cutoff() else { return Ok(()) };
        let oldest = self.read(|db| Ok(rows::oldest_time(db)?))?;
        if oldest.is_some_and(|time| cutoff.duration_since(time).as_hours() >= 24) {
            self.prune(cutoff)?;
        }
        Ok(())
    }

    /// Removes the events from before `cutoff`, and says how many. The rest still verifies.
    pub fn prune(&self, cutoff: Timestamp) -> Result<u64, Error> {
        let cutoff = cutoff.min(rows::now());
        let mut total = 0;
        loop {
            let pruned = self.write(|writing| write::prune(writing, cutoff, PRUNE_STEP))?;
            total += pruned;
            if pruned < PRUNE_STEP {
                return Ok(total);
            }
            std::thread::sleep(std::time::Duration::from_millis(3));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Kind;

    #[test]
    fn retention_prunes_once_the_oldest_event_is_a_day_overdue() {
        for (ages_in_hours, left) in [([200, 130, 100], 2), ([140, 130, 100], 3)] {
            let home = tempfile::TempDir::new().unwrap();
            std::fs::write(home.path().join("ledger.yaml"), "{retention_days: 5, journald: false}")
                .unwrap();
            let ledger = Ledger::of_user(&Dirs::under(home.path().into(), home.path())).unwrap();
            for age in ages_in_hours {
                let backdated = |writing: &mut Writing| {
                    writing.now -= SignedDuration::from_hours(age);
                    Ok(writing.record([Event::new(Kind::Start, "run", "true")])?)
                };
                ledger.write(backdated).unwrap();
            }
            ledger.apply_retention().unwrap();
            // Pruning adds an event of its own.
            assert_eq!(ledger.verify(&ledger.public_key().unwrap().into()).unwrap().events, left);
        }
    }
}
