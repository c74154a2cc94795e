//! Carrying a machine's ledger and open asks to the hub, and the answers back.
//!
//! The hub says where its copy ends, so the machine keeps no cursor, and catching up is the same as keeping up.

use std::cell::Cell;
use std::fs::File;
use std::ops::ControlFlow;
use std::time::Duration;

use pinfold_ledger::{Approver, Ask, Choice, Error, Filter, Ledger, Place, STANDING};
use pinfold_supervisor::say;
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use crate::calls::asks::{Answer, LARGEST_PREVIEW, MOST_ASKS, Reported};
use crate::calls::copies::{PART_BYTES, PART_EVENTS, Part};
use crate::client::{directory, dirs};
use crate::wire::Peer;
use crate::{Code, Result};

/// How often to look although nothing was written, for what merely expires.
const ROUND: Duration = Duration::from_secs(30);
const RETRY: Duration = Duration::from_millis(500);

/// Where a copy of a ledger is kept.
pub trait LedgerCopy {
    const PART_EVENTS: usize;
    async fn tip(&self) -> Result<Option<Place>>;
    async fn keep(&self, part: Part) -> Result<Place>;
}

impl LedgerCopy for Peer {
    const PART_EVENTS: usize = PART_EVENTS;

    async fn tip(&self) -> Result<Option<Place>> {
        Ok(serde_json::from_value(self.call("device.ledger.tip", json!({})).await?)?)
    }

    async fn keep(&self, part: Part) -> Result<Place> {
        Ok(serde_json::from_value(self.call("device.ledger.push", json!({ "part": part })).await?)?)
    }
}

/// Brings the copy up to the ledger's present head.
pub async fn copy<K: LedgerCopy>(ledger: &Ledger, copy: &K) -> Result<()> {
    // In this order, so that a copy that someone else has just extended is not ahead of the head.
    let mut tip = copy.tip().await?;
    let header = ledger.header()?;
    let mut after = match tip {
        Some(tip) if ledger.passes_through(tip)? => tip,
        _ => header.start(),
    };
    while tip != Some(after) || after.seq < header.end().seq {
        let mut entries = Vec::new();
        let mut bytes = 0;
        let rest =
            Filter { after: after.seq, before: Some(header.end().seq + 1), ..Filter::default() };
        ledger.each(&rest, |entry| {
            entries.extend(serde_json::to_string(&entry).inspect(|line| bytes += line.len()));
            let is_full = entries.len() == K::PART_EVENTS || bytes > PART_BYTES;
            if is_full { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        })?;
        if entries.is_empty() && tip == Some(after) {
            return Err(Code::Unavailable
                .because("this ledger has lost events; `pinfold audit verify` says which"));
        }
        after = copy
            .keep(Part { after, tip, entries, header: serde_json::to_string(&header)? })
            .await?;
        tip = Some(after);
    }
    Ok(())
}

pub struct HubSync {
    ledger: Ledger,
    /// Locked by the one process that follows the ledger for this machine.
    lock: File,
    holds_lock: Cell<bool>,
    changes: Cell<Option<watch::Receiver<()>>>,
}

impl HubSync {
    pub fn start() -> Result<Self> {
        // A process of an older release may still hold the lock, so its name stays.
        let lock = File::create(directory()?.join("courier.lock"))?;
        Ok(Self {
            ledger: Ledger::of_user(&dirs()?)?,
            lock,
            holds_lock: Cell::new(false),
            changes: Cell::new(None),
        })
    }

    /// Takes the lock if it is free.
    pub fn holds_lock(&self) -> bool {
        self.holds_lock.update(|has| has || self.lock.try_lock().is_ok());
        self.holds_lock.get()
    }

    pub async fn wait_for_lock(&self) {
        while !self.holds_lock() {
            sleep(RETRY).await;
        }
    }

    /// One round: the answers that wait, the asks as they then stand, and the ledger.
    pub async fn sync_once(&self, hub: &Peer) -> Result<()> {
        // Whoever holds the lock reports the asks, and a second report could undo a newer one.
        if self.holds_lock()
            && self.apply_all(hub.call("device.asks.sync", self.open_asks()?).await?)? > 0
        {
            hub.call("device.asks.sync", self.open_asks()?).await?;
        }
        loop {
            match copy(&self.ledger, hub).await {
                Err(why) if matches!(why.code, Code::Busy | Code::Conflict) => {
                    sleep(RETRY / 4).await
                }
                done => return done,
            }
        }
    }

    /// Goes on until the connection ends. A failure on the hub's side is waited out, and does not end it.
    pub async fn follow(&self, hub: &Peer) -> Result<()> {
        self.wait_for_lock().await;
        let changes = self.changes.take().map_or_else(|| self.watch(), Ok)?;
        self.changes.set(Some(changes.clone()));
        let has_asks = watch::Sender::new(false);
        let report = async |reported: &mut Value| {
            let asks = self.open_asks()?;
            if asks != *reported {
                hub.call("device.asks.sync", asks.clone()).await?;
                has_asks.send_replace(asks.pointer("/asks/0").is_some());
                *reported = asks;
            }
            Ok(())
        };
        let collect = async || {
            let _ = has_asks.subscribe().wait_for(|has| *has).await;
            self.apply_all(hub.call("device.asks.answers", json!({})).await?)?;
            // The hub gives an answer until it hears that the ask is closed.
            sleep(RETRY / 4).await;
            Ok(())
        };
        let mut reported = Value::Null;
        // Apart, so that a question does not wait behind a long ledger.
        tokio::join!(
            repeat(Some(changes.clone()), async || report(&mut reported).await),
            repeat(Some(changes), async || copy(&self.ledger, hub).await),
            repeat(None, collect),
        );
        Ok(())
    }

    /// Signals each write to the ledger, by whichever process.
    fn watch(&self) -> Result<watch::Receiver<()>> {
        let (changed, changes) = watch::channel(());
        let ledger = Ledger::open(self.ledger.dir())?;
        std::thread::Builder::new().name("watch".into()).spawn(move || {
            let watch = ledger.watch().inspect_err(|error| say(error))?;
            while changed.send(()).is_ok() {
                watch.wait().unwrap_or_else(|_| std::thread::sleep(RETRY));
            }
            Ok::<_, Error>(())
        })?;
        Ok(changes)
    }

    /// The arguments of `device.asks.sync`: the newest open asks.
    fn open_asks(&self) -> Result<Value> {
        let pending = self.ledger.pending()?;
        let newest = pending.iter().skip(pending.len().saturating_sub(MOST_ASKS));
        Ok(json!({ "asks": newest.map(reported).collect::<Result<Vec<_>>>()? }))
    }

    fn apply_all(&self, answers: Value) -> Result<usize> {
        let answers: Vec<Answer> = serde_json::from_value(answers)?;
        for answer in &answers {
            self.apply(answer)?;
        }
        Ok(answers.len())
    }

    /// Gives the answer here, where the receipt is made, if it is to the very question that was reported.
    fn apply(&self, answer: &Answer) -> Result<()> {
        let give = |ask: Ask| {
            if ask.asker.fingerprint(&ask.question).to_string() != answer.fingerprint {
                return Ok(());
            }
            // A yes for a run that has since ended still covers the retry.
            let choice = if ask.check(answer.choice).is_ok() || answer.choice == Choice::Deny {
                answer.choice
            } else {
                Choice::Once
            };
            let via = if answer.via == "telegram" { "telegram" } else { "hub" };
            let by = Approver { user: answer.user.clone(), uid: answer.uid, via };
            self.ledger.answer(&ask, choice, STANDING, &by).map(drop)
        };
        match self.ledger.find_ask(&answer.id).and_then(give) {
            // It has been answered here, or this answer has come before.
            Ok(()) | Err(Error::Approval(_)) => Ok(()),
            Err(error) => Err(error.into()),
        }
    }
}

fn reported(ask: &Ask) -> Result<Reported> {
    let fingerprint = ask.asker.fingerprint(&ask.question).to_string();
    let mut all: Reported = serde_json::from_value(
        json!({ "listing": ask, "preview": ask.preview(), "fingerprint": fingerprint }),
    )?;
    // These reach beyond the request's project or host, so they are given on the machine itself.
    all.preview.choices.retain(|choice| !matches!(choice, Choice::Everywhere | Choice::Reading));
    all.listing.summary = format!("{:.500}", all.listing.summary);
    if serde_json::to_string(&all.preview)?.len() > LARGEST_PREVIEW {
        all.preview.target = format!(
            "{:.500}…\nThis is too large to show here. Approve it on its machine.",
            all.preview.target
        );
        all.preview.fields.clear();
        all.preview.choices = vec![Choice::Deny];
    }
    Ok(all)
}

/// Does a job again after each change, and soon after each failure, which is said once.
async fn repeat(
    mut changes: Option<watch::Receiver<()>>,
    mut job: impl AsyncFnMut() -> Result<()>,
) {
    let mut said = None;
    let mut pause = RETRY;
    loop {
        match (job().await, &mut changes) {
            (Err(why), _) => {
                let is_passing = matches!(why.code, Code::Busy | Code::Conflict);
                if !is_passing && said.replace(why.clone()).as_ref() != Some(&why) {
                    say(format!("{why}; trying again"));
                }
                sleep(pause).await;
                pause = if is_passing { RETRY } else { (pause * 2).min(10 * RETRY) };
            }
            (Ok(()), Some(changes)) => {
                pause = RETRY;
                // With no watcher, the ledger is polled.
                if let Ok(Err(_)) = timeout(ROUND, changes.changed()).await {
                    sleep(RETRY).await;
                }
            }
            (Ok(()), None) => pause = RETRY,
        }
    }
}
