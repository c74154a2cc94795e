//! An ask's life: open, then denied, expired, or approved and claimed once.

use std::time::Duration;

use jiff::Timestamp;
use pinfold_policy::{Action, Question, RuleId, Tier};
use rusqlite::{Connection, OptionalExtension, Row, params};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::scope::{EVERYWHERE, is_same_everywhere, project_for};
use super::{
    ApprovalError, Approver, Asker, Covers, Grant, after, commitment, from_json, grants, json,
    new_id,
};
use crate::{
    Ledger,
    bytes::Hash,
    error::{Error, Fault},
    event::Event,
    key::{SecretKey, Statement},
    store::{rows, write::Writing},
};

const RECEIPT_LIFE: Duration = Duration::from_secs(15 * 60);
const PARKED_LIFE: Duration = Duration::from_secs(24 * 3600);
/// How long a finished ask is kept, to say what became of its id.
const AFTERLIFE_MILLIS: i64 = 7 * 24 * 3600 * 1000;
const MOST_OPEN_ASKS: u64 = 100;
const MOST_QUESTION_BYTES: usize = 8 << 20;

/// How far an ask has got.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    /// Open, and its request is being held.
    Waiting,
    /// Open, though its request was refused. If it is approved, the retry passes.
    Parked,
    /// Nobody answered in time.
    Expired,
    /// The answer was no.
    Denied,
    /// The answer was yes, and its request may claim it.
    Approved,
    /// Approved, but not claimed in time.
    Lapsed,
    /// Approved, and claimed.
    Used,
}

impl State {
    /// Whether it can still be answered.
    pub fn is_open(self) -> bool {
        matches!(self, Self::Waiting | Self::Parked)
    }
}

/// A person's answer.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Choice {
    /// Yes, for one use.
    Once,
    /// Yes, until the run ends.
    Run,
    /// Yes, for every run in the repository, whichever worktree it is in.
    Always,
    /// Yes, for every run in any project.
    Everywhere,
    /// Until the run ends, requests that only read may go to any public site.
    Reading,
    /// No.
    Deny,
}

impl Choice {
    /// As a person is offered it.
    pub fn label(self) -> &'static str {
        match self {
            Self::Once => "once",
            Self::Run => "for this run",
            Self::Always => "always in this project",
            Self::Everywhere => "always, in all my projects",
            Self::Reading => "reading any site, for this run",
            Self::Deny => "deny",
        }
    }
}

/// A question that was put to a person.
#[derive(Debug, Clone)]
pub struct Ask {
    /// To answer it by.
    pub id: String,
    /// Where the request came from.
    pub asker: Asker,
    /// The request, and why it needs a yes.
    pub question: Question,
    /// The request's target as the chain has it, with any token left out.
    pub summary: String,
    /// When it was read.
    pub state: State,
    /// When it was first asked.
    pub created: Timestamp,
    /// When the ask ends if it is open, or its receipt if it is approved.
    pub expires: Timestamp,
    run_ended: bool,
    answered_by: Option<String>,
    commitment: Option<Hash>,
}

impl Ask {
    fn read(row: &Row) -> rusqlite::Result<Self> {
        let now = rows::now();
        let expires = rows::time(row, "expires")?;
        let state = match (row.get_ref("state")?.as_str()?, now < expires) {
            ("open", true) if now < rows::time(row, "waits_until")? => State::Waiting,
            ("open", true) => State::Parked,
            ("open", false) => State::Expired,
            ("approved", true) => State::Approved,
            ("approved", false) => State::Lapsed,
            ("used", _) => State::Used,
            _ => State::Denied,
        };
        Ok(Self {
            id: row.get("id")?,
            asker: Asker { run: row.get("run")?, workspace: row.get("workspace")? },
            question: from_json(row, "question")?,
            summary: row.get("summary")?,
            state,
            created: rows::time(row, "created")?,
            expires,
            run_ended: row.get("run_ended")?,
            answered_by: row.get("answered_by")?,
            commitment: row.get("commitment")?,
        })
    }

    fn fingerprint(&self) -> Hash {
        self.asker.fingerprint(&self.question)
    }

    fn receipt(&self) -> Statement {
        let hash = self.question.request.hash();
        let expires = self.expires.as_millisecond();
        let shown = self.fingerprint().0;
        let expires = expires.to_be_bytes();
        Statement::new("receipt", &[hash.as_bytes(), &shown, &expires, self.id.as_bytes()])
    }

    /// Whether its request has the highest tier.
    pub fn is_dangerous(&self) -> bool {
        self.question.explanation.tier == Tier::Dangerous
    }

    fn is_about_a_site(&self) -> bool {
        self.question.is_watched && self.question.explanation.is_by(RuleId::Unlisted)
    }

    /// The grant that an answer makes, if it lasts.
    fn grant_for(&self, choice: Choice, expires: Timestamp) -> Option<Grant> {
        let Asker { run, workspace } = self.asker.clone();
        let scope = match choice {
            Choice::Once | Choice::Deny => return None,
            Choice::Run | Choice::Reading => Asker { run, workspace },
            Choice::Always => Asker {
                run: None,
                workspace: project_for(self.question.request.action, &workspace),
            },
            Choice::Everywhere => Asker { run: None, workspace: EVERYWHERE.into() },
        };
        let covers =
            if choice == Choice::Reading { Covers::Reading } else { Covers::of(self, &scope) };
        let Asker { run, workspace } = scope;
        Some(Grant { id: self.id.clone(), covers, workspace, run, expires })
    }

    /// Fails, saying why, unless the ask can be given this answer.
    pub fn check(&self, choice: Choice) -> Result<(), ApprovalError> {
        let id = self.id.clone();
        let by = self.answered_by.clone().unwrap_or_default();
        let why = match (self.state, choice) {
            (State::Expired, _) => return Err(ApprovalError::Expired { id }),
            (state, _) if !state.is_open() => {
                let answer = if state == State::Denied { "denied" } else { "approved" };
                return Err(ApprovalError::Answered { id, answer, by });
            }
            (_, Choice::Always | Choice::Everywhere) if self.is_dangerous() => "it is dangerous",
            (_, Choice::Everywhere) if !is_same_everywhere(self.question.request.action) => {
                "it would mean something else in another project"
            }
            (_, Choice::Reading) if !self.is_about_a_site() => "it is not about a public web site",
            (_, Choice::Run | Choice::Reading) if self.asker.run.is_none() => {
                "it did not come from a run"
            }
            (_, Choice::Run | Choice::Reading) if self.run_ended => "its run has ended",
            _ => return Ok(()),
        };
        Err(ApprovalError::NotOffered { id, choice: choice.label(), why })
    }
}

/// A line of `pinfold pending --json`.
impl Serialize for Ask {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Question { request, explanation, .. } = &self.question;
        let listing = json!({
            "id": self.id,
            "action": request.action,
            "summary": self.summary,
            "tier": explanation.tier,
            "reason": explanation.reason,
            "state": self.state,
            "run": self.asker.run,
            "workspace": self.asker.workspace,
            "created": self.created,
            "expires": self.expires,
        });
        listing.serialize(serializer)
    }
}

fn find(db: &Connection, id: &str) -> Result<Ask, Fault> {
    let mut select = db.prepare_cached("SELECT * FROM asks WHERE id = lower(?)")?;
    let unknown = || ApprovalError::Unknown { id: id.to_owned(), command: "pending" }.into();
    select.query_row([id.trim()], Ask::read).optional()?.ok_or_else(unknown)
}

/// The unexpired asks of a workspace about one request that are stored in `state`, newest first.
fn about(
    db: &Connection,
    asker: &Asker,
    question: &Question,
    state: &str,
) -> Result<Vec<Ask>, Fault> {
    let mut select = db.prepare_cached(
        "SELECT * FROM asks WHERE request = ? AND workspace = ? AND state = ? AND expires > ? \
         ORDER BY rowid DESC",
    )?;
    let values =
        params![question.request.hash(), asker.workspace, state, rows::now().as_millisecond()];
    Ok(select.query_map(values, Ask::read)?.collect::<Result<_, _>>()?)
}

impl Ledger {
    /// Stores a question whose request will be held for `wait`, or joins an identical open one.
    /// `announce` makes the event for a new ask from its id. Also says whether the ask is new.
    ///
    /// A connection that was denied in this run is not asked about again, since programs redial by
    /// themselves: the denied ask is returned.
    pub fn ask(
        &self,
        asker: &Asker,
        question: &Question,
        wait: Duration,
        announce: impl FnOnce(&str) -> Event,
    ) -> Result<(Ask, bool), Error> {
        let fingerprint = asker.fingerprint(question);
        self.write(|writing| {
            let db = writing.db;
            let now = writing.now.as_millisecond();
            let same = |ask: &Ask| ask.fingerprint() == fingerprint;
            if question.request.action == Action::NetConnect && asker.run.is_some() {
                let denied = about(db, asker, question, "denied")?;
                if let Some(ask) = denied.into_iter().find(|ask| same(ask) && ask.asker == *asker) {
                    return Ok((ask, false));
                }
            }
            let waits_until = after(writing.now, wait);
            let expires = after(waits_until, PARKED_LIFE).as_millisecond();
            let waits_until = waits_until.as_millisecond();
            let joinable = |ask: &Ask| ask.asker == *asker || ask.state == State::Parked;
            let open = about(db, asker, question, "open")?;
            if let Some(ask) = open.into_iter().find(|ask| same(ask) && joinable(ask)) {
                db.execute(
                    "UPDATE asks SET run = ?, run_ended = 0, waits_until = max(waits_until, ?), \
                     expires = max(expires, ?) WHERE id = ?",
                    params![asker.run, waits_until, expires, ask.id],
                )?;
                let from_another_run = ask.asker != *asker;
                writing.record(from_another_run.then(|| announce(&ask.id)))?;
                return Ok((find(db, &ask.id)?, false));
            }

            let open: u64 = db.query_row(
                "SELECT count(*) FROM asks \
                 WHERE state = 'open' AND expires > ? AND run IS ? AND workspace = ?",
                params![now, asker.run, asker.workspace],
                |row| row.get(0),
            )?;
            if open >= MOST_OPEN_ASKS {
                return Err(ApprovalError::TooMany(open).into());
            }
            let id = new_id()?;
            let stored = json(question);
            let hash = question.request.hash();
            if stored.len() > MOST_QUESTION_BYTES {
                return Err(ApprovalError::TooLarge.into());
            }
            let event = announce(&id);
            db.execute("DELETE FROM asks WHERE expires < ?", [now - AFTERLIFE_MILLIS])?;
            db.execute(
                "INSERT INTO asks VALUES (?, ?, ?, ?, 'open', ?, ?, ?, 0, NULL, NULL, ?, ?)",
                params![
                    id,
                    asker.run,
                    asker.workspace,
                    hash,
                    now,
                    waits_until,
                    expires,
                    event.summary,
                    stored
                ],
            )?;
            writing.record([event])?;
            Ok((find(db, &id)?, true))
        })
    }

    /// An ask, open or not.
    pub fn find_ask(&self, id: &str) -> Result<Ask, Error> {
        self.read(|db| find(db, id))
    }

    /// The open asks, oldest first.
    pub fn pending(&self) -> Result<Vec<Ask>, Error> {
        self.read(|db| {
            let sql = "SELECT * FROM asks WHERE state = 'open' AND expires > ? ORDER BY rowid";
            let mut select = db.prepare_cached(sql)?;
            let open = select.query_map([rows::now().as_millisecond()], Ask::read)?;
            Ok(open.collect::<Result<_, _>>()?)
        })
    }

    /// Notes that nothing is held for this ask any more.
    pub fn park(&self, id: &str) -> Result<(), Error> {
        let sql = "UPDATE asks SET waits_until = 0 WHERE id = ?";
        self.write(|writing| Ok(writing.db.execute(sql, [id]).map(drop)?))
    }

    /// Closes the open asks about a question that a grant has since answered.
    pub fn settle(&self, asker: &Asker, question: &Question) -> Result<(), Error> {
        self.write(|writing| {
            let fingerprint = asker.fingerprint(question);
            // Another run's request may still be held, and the grant may not be for that run.
            let is_moot = |ask: &&Ask| {
                ask.fingerprint() == fingerprint
                    && (ask.asker == *asker || ask.state == State::Parked)
            };
            for ask in about(writing.db, asker, question, "open")?.iter().filter(is_moot) {
                let sql = "UPDATE asks SET state = 'used', answered_by = 'a grant' WHERE id = ?";
                writing.db.execute(sql, [&ask.id])?;
            }
            Ok(())
        })
    }

    /// Parks a run's asks and ends its grants.
    pub fn end_run(&self, run: &str) -> Result<(), Error> {
        self.write(|writing| {
            writing
                .db
                .execute("UPDATE asks SET waits_until = 0, run_ended = 1 WHERE run = ?", [run])?;
            Ok(writing.db.execute("DELETE FROM grants WHERE run = ?", [run]).map(drop)?)
        })
    }

    /// Answers the ask that the person was `shown`, and wakes whatever waits for it. Every yes makes
    /// a receipt; a wider one also makes the grant that is returned, lasting `life`.
    pub fn answer(
        &self,
        shown: &Ask,
        choice: Choice,
        life: Duration,
        by: &Approver,
    ) -> Result<Option<Grant>, Error> {
        let grant = self.write(|writing| {
            let mut ask = find(writing.db, &shown.id)?;
            ask.check(choice)?;
            if ask.fingerprint() != shown.fingerprint() {
                return Err(ApprovalError::Stale { id: ask.id, why: "is for another request" }.into());
            }
            let state = if choice == Choice::Deny { "denied" } else { "approved" };
            if choice != Choice::Deny {
                ask.expires = after(writing.now, RECEIPT_LIFE);
                ask.commitment = Some(commitment(writing.key, &ask.receipt()));
            }
            writing.db.execute(
                "UPDATE asks SET state = ?, expires = ?, answered_by = ?, commitment = ? WHERE id = ?",
                params![state, ask.expires.as_millisecond(), by.user, ask.commitment, ask.id],
            )?;
            if choice == Choice::Reading {
                // The receipt would open the connection to any request.
                spend(writing, &ask.id)?;
            }
            let grant = ask.grant_for(choice, after(writing.now, life));
            if let Some(grant) = &grant {
                grants::insert(writing, grant)?;
            }
            let request = &ask.question.request;
            let detail = json!({
                "id": ask.id,
                "choice": choice,
                "request": request.hash(),
                "commitment": ask.commitment,
                "grant": grant,
            });
            let event = by.event(request.action.as_str(), state, &ask.summary, detail);
            writing.record([ask.asker.stamp(event)])?;
            Ok(grant)
        })?;
        self.wake();
        Ok(grant)
    }

    /// The asks about this request that hold an unspent receipt.
    pub fn receipts(&self, asker: &Asker, question: &Question) -> Result<Vec<Ask>, Error> {
        self.read(|db| about(db, asker, question, "approved"))
    }

    /// Spends the receipt of ask `id` on `question`. Of all who try, one succeeds.
    pub fn claim(&self, id: &str, asker: &Asker, question: &Question) -> Result<(), Error> {
        self.write(|writing| {
            let ask = find(writing.db, id)?;
            let why = match ask.state {
                State::Used => "has been used",
                State::Lapsed => "is more than 15 minutes old",
                State::Approved if ask.fingerprint() != asker.fingerprint(question) => {
                    "is for another request"
                }
                State::Approved
                    if ask.commitment == Some(commitment(writing.key, &ask.receipt())) =>
                {
                    return spend(writing, &ask.id);
                }
                _ => "was never given",
            };
            Err(ApprovalError::Stale { id: ask.id, why }.into())
        })
    }
}

pub(super) fn spend(writing: &Writing, id: &str) -> Result<(), Fault> {
    let sql =
        "UPDATE asks SET state = 'used', commitment = NULL WHERE id = ? AND state = 'approved'";
    Ok(writing.db.execute(sql, [id]).map(drop)?)
}

pub(super) fn hand_over(writing: &Writing, successor: &SecretKey) -> Result<(), Fault> {
    let mut select = writing.db.prepare("SELECT * FROM asks WHERE state = 'approved'")?;
    for ask in select.query_map([], Ask::read)?.collect::<Result<Vec<_>, _>>()? {
        if ask.commitment == Some(commitment(writing.key, &ask.receipt())) {
            let values = params![commitment(successor, &ask.receipt()), ask.id];
            writing.db.execute("UPDATE asks SET commitment = ? WHERE id = ?", values)?;
        }
    }
    Ok(())
}
