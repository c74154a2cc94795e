//! Standing approvals: what one covers, where, and until when.

use std::{fmt, time::Duration};

use jiff::Timestamp;
use pinfold_policy::{
    Action, Approval, Effect, HostPattern, Matcher, Pattern, Question, RuleId, Selector, Tier,
    Verdict, Watch,
};
use rusqlite::{Connection, params};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::scope::{EVERYWHERE, repository_of};
use super::{
    ApprovalError, Approver, Ask, Asker, Pin, after, asks, commitment, from_json, json, new_id,
};
use crate::{
    Ledger,
    bytes::Hash,
    error::{Error, Fault},
    event::{Event, Kind},
    key::{SecretKey, Statement},
    store::{self, rows, write::Writing},
};

/// How long a grant lasts unless the person says otherwise.
pub const STANDING: Duration = Duration::from_secs(90 * 24 * 3600);
/// The life of a grant that lasts until what it covers changes, or it is revoked.
pub const FOR_GOOD: Duration = Duration::from_secs(100 * 365 * 24 * 3600);

/// A yes that lasts.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Grant {
    /// To revoke it by.
    pub id: String,
    /// What it says yes to.
    pub covers: Covers,
    /// The workspace that it holds in, with its linked worktrees, or [`EVERYWHERE`].
    pub workspace: String,
    /// The one run that it is for; `None` is every run in the workspace.
    pub run: Option<String>,
    /// When it ends.
    pub expires: Timestamp,
}

/// What a grant says yes to.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Covers {
    /// One question, as often as it is asked.
    Exactly {
        /// The request's.
        action: Action,
        /// The request's, for listings.
        target: String,
        /// Of all that the person was shown.
        fingerprint: Hash,
    },
    /// Whatever is selected and not dangerous. A host that resolves to a private address is
    /// covered only if the person was shown that, or wrote its name.
    Matching {
        /// As a rule would have them.
        selectors: Vec<Selector>,
        /// Whether a host at a private address is covered.
        private: bool,
    },
    /// The request with this hash, unless it is dangerous. It names no workspace, so it follows one that moves.
    Request {
        /// The request's.
        action: Action,
        /// The request's, for listings.
        target: String,
        /// The request's identity.
        hash: String,
    },
    /// A wrapped MCP server as it was accepted.
    Pinned(Pin),
    /// Requests with no credential and no body that only read, at any public site.
    Reading,
}

impl Covers {
    /// What a lasting yes to `ask` covers. A selector says all that matters of a place. Of a command,
    /// a tool or a server it would leave the input, arguments or program free, so whatever is not a
    /// place is covered only exactly as it was shown.
    pub(super) fn of(ask: &Ask, scope: &Asker) -> Self {
        let Question { request, selectors, show_whole_body, .. } = &ask.question;
        let is_about_a_place = matches!(
            request.action,
            Action::FsRead
                | Action::FsWrite
                | Action::FsGrant
                | Action::NetConnect
                | Action::NetRequest
                | Action::NetPublish
                | Action::GitPush
                | Action::DeskOpen
        );
        if request.action == Action::McpConnect {
            Self::Request {
                action: request.action,
                target: ask.summary.clone(),
                hash: request.hash(),
            }
        } else if !is_about_a_place
            || *show_whole_body
            || ask.is_dangerous()
            || selectors.is_empty()
        {
            let fingerprint = scope.fingerprint(&ask.question);
            Self::Exactly { action: request.action, target: ask.summary.clone(), fingerprint }
        } else {
            Self::Matching {
                selectors: selectors.clone(),
                private: ask.question.shows_private_address(),
            }
        }
    }

    /// The dotted name of the action that is covered.
    pub fn action(&self) -> &'static str {
        match self {
            Self::Exactly { action, .. } | Self::Request { action, .. } => action.as_str(),
            Self::Pinned(_) => Action::McpAccept.as_str(),
            Self::Reading => Action::NetConnect.as_str(),
            Self::Matching { selectors, .. } => {
                selectors.first().map_or("", |it| it.action.as_str())
            }
        }
    }

    /// Whether a grant of this takes the place of a grant of `earlier`.
    fn replaces(&self, earlier: &Self) -> bool {
        match (self, earlier) {
            (Self::Request { hash, .. }, Self::Request { hash: other, .. }) => hash == other,
            (Self::Pinned(pin), Self::Pinned(other)) => {
                pin.server == other.server && pin.command_digest == other.command_digest
            }
            _ => false,
        }
    }
}

impl fmt::Display for Covers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Exactly { action, target, .. } | Self::Request { action, target, .. } => {
                write!(f, "{action}, exactly: {target}")
            }
            Self::Pinned(pin) => write!(f, "{}, as pinned: {pin}", self.action()),
            Self::Reading => f.write_str("reading any site"),
            Self::Matching { selectors, .. } => f.write_str(
                &selectors.iter().map(Selector::to_string).collect::<Vec<_>>().join("; "),
            ),
        }
    }
}

impl Grant {
    fn statement(&self) -> Statement {
        Statement::new("grant", &[json(self).as_bytes()])
    }

    fn scope(&self) -> Asker {
        Asker { run: self.run.clone(), workspace: self.workspace.clone() }
    }

    fn approvals(&self, question: &Question, effects: &[Effect]) -> Vec<Approval> {
        if matches!(self.covers, Covers::Reading)
            && question.explanation.is_by(RuleId::Unlisted)
            && effects.iter().all(|effect| effect.subject.watch != Watch::Nothing)
        {
            return vec![Approval::in_part(&self.id, HostPattern::EVERYTHING)];
        }
        let approval = |matcher| Approval { id: self.id.clone(), matcher };
        self.matchers(question, effects).into_iter().map(approval).collect()
    }

    fn matchers(&self, question: &Question, effects: &[Effect]) -> Vec<Matcher> {
        match &self.covers {
            Covers::Exactly { fingerprint, .. } => (*fingerprint
                == self.scope().fingerprint(question))
            .then(|| Matcher::Request(question.request.hash()))
            .into_iter()
            .collect(),
            Covers::Request { hash, .. }
                if *hash == question.request.hash()
                    && question.explanation.tier < Tier::Dangerous =>
            {
                vec![Matcher::Request(hash.clone())]
            }
            Covers::Request { .. } | Covers::Pinned(_) | Covers::Reading => Vec::new(),
            Covers::Matching { private: false, .. } if question.shows_private_address() => {
                Vec::new()
            }
            Covers::Matching { selectors, .. } => {
                let action = question.request.action;
                let applies = |selector: &&Selector| {
                    effects.iter().any(|effect| selector.selects(Verdict::Allow, action, effect))
                };
                selectors
                    .iter()
                    .filter(applies)
                    .map(|it| Matcher::Effects(it.clone().into()))
                    .collect()
            }
        }
    }

    fn record(&self, writing: &mut Writing, verdict: &str, by: &Approver) -> Result<(), Error> {
        let detail = json!({ "id": self.id, "grant": self });
        let event = by.event(self.covers.action(), verdict, &self.covers.to_string(), detail);
        writing.record([self.scope().stamp(event)]).map(drop)
    }
}

/// The unexpired grants of one workspace or of all, with their commitments.
fn stored(db: &Connection, workspace: Option<&str>) -> rusqlite::Result<Vec<(Grant, Hash)>> {
    let sql = "SELECT * FROM grants WHERE (?1 IS NULL OR workspace = ?1) ORDER BY rowid";
    let read =
        |row: &rusqlite::Row| Ok((from_json::<Grant>(row, "terms")?, row.get("commitment")?));
    let mut all: Vec<_> =
        db.prepare_cached(sql)?.query_map([workspace], read)?.collect::<Result<_, _>>()?;
    all.retain(|(grant, _)| rows::now() < grant.expires);
    Ok(all)
}

/// The unexpired grants that hold in a workspace: its own, its repository's, and those for every project.
fn holding_in(db: &Connection, workspace: &str) -> rusqlite::Result<Vec<(Grant, Hash)>> {
    let repository = repository_of(workspace);
    let mut scopes = vec![workspace, &repository, EVERYWHERE];
    scopes.dedup();
    let mut all = Vec::new();
    for scope in scopes {
        let found = stored(db, Some(scope))?.into_iter();
        all.extend(found.filter(|(grant, _)| grant.workspace == scope));
    }
    Ok(all)
}

pub(super) fn insert(writing: &Writing, grant: &Grant) -> Result<(), Fault> {
    let Grant { id, workspace, run, expires, .. } = grant;
    if matches!(grant.covers, Covers::Request { .. } | Covers::Pinned(_) | Covers::Reading) {
        store::raise_format(writing.db)?;
    }
    let commitment = commitment(writing.key, &grant.statement());
    writing.db.execute("DELETE FROM grants WHERE expires < ?", [writing.now.as_millisecond()])?;
    let values = params![id, workspace, run, expires.as_millisecond(), json(grant), commitment];
    Ok(writing
        .db
        .execute("INSERT OR REPLACE INTO grants VALUES (?, ?, ?, ?, ?, ?)", values)
        .map(drop)?)
}

fn move_path(selector: &mut Selector, old: &str, new: &str) {
    if let (Action::FsRead | Action::FsWrite, Some(path)) = (selector.action, &mut selector.path)
        && let Some(rest) = path.as_str().strip_prefix(Pattern::literal(old).as_str())
        && (rest.is_empty() || rest.starts_with('/'))
    {
        *path = format!("{}{rest}", Pattern::literal(new).as_str()).into();
    }
}

pub(super) fn hand_over(writing: &Writing, successor: &SecretKey) -> Result<(), Fault> {
    for (grant, signed) in stored(writing.db, None)? {
        if signed == commitment(writing.key, &grant.statement()) {
            let values = params![commitment(successor, &grant.statement()), grant.id];
            writing.db.execute("UPDATE grants SET commitment = ? WHERE id = ?", values)?;
        }
    }
    Ok(())
}

impl Ledger {
    /// The stored grants of every workspace.
    pub fn grants(&self) -> Result<Vec<Grant>, Error> {
        self.read(|db| Ok(stored(db, None)?.into_iter().map(|(grant, _)| grant).collect()))
    }

    /// The unexpired grants that hold in one workspace. They are not verified.
    pub fn grants_in(&self, workspace: &str) -> Result<Vec<Grant>, Error> {
        self.read(|db| Ok(holding_in(db, workspace)?.into_iter().map(|(grant, _)| grant).collect()))
    }

    /// Whether the grant with this id has not been revoked.
    pub fn has_grant(&self, id: &str) -> Result<bool, Error> {
        self.read(|db| Ok(db.prepare_cached("SELECT 1 FROM grants WHERE id = ?")?.exists([id])?))
    }

    /// The signed pins of a wrapped server in a workspace, each after the id of its grant.
    pub fn pins(&self, workspace: &str, server: &str) -> Result<Vec<(String, Pin)>, Error> {
        self.write(|writing| {
            let mut pins = Vec::new();
            for (grant, signed) in stored(writing.db, Some(workspace))? {
                if let Covers::Pinned(pin) = &grant.covers
                    && pin.server == server
                    && grant.workspace == workspace
                    && signed == commitment(writing.key, &grant.statement())
                {
                    pins.push((grant.id.clone(), pin.clone()));
                }
            }
            Ok(pins)
        })
    }

    /// The signed, unexpired grants that bear on a question, as the decision takes them.
    /// Nothing is cached, so a revocation holds from the next request on.
    pub fn standing(
        &self,
        asker: &Asker,
        question: &Question,
        effects: &[Effect],
    ) -> Result<Vec<Approval>, Error> {
        self.write(|writing| {
            let mut approvals = Vec::new();
            let mut grants = holding_in(writing.db, &asker.workspace)?;
            // The first that matches counts, and a yes to a whole host is more than one to reading it.
            grants.sort_by_key(|(grant, _)| matches!(grant.covers, Covers::Reading));
            for (grant, signed) in grants {
                let given = grant.approvals(question, effects);
                if (grant.run.is_none() || grant.run == asker.run)
                    && !given.is_empty()
                    && signed == commitment(writing.key, &grant.statement())
                {
                    approvals.extend(given);
                }
            }
            Ok(approvals)
        })
    }

    /// Stores a yes that answers no ask. A newer pin of a command takes the place and the id of the older one.
    pub fn grant(
        &self,
        covers: Covers,
        workspace: String,
        life: Duration,
        by: &Approver,
    ) -> Result<Grant, Error> {
        let grant = self.write(|writing| {
            let mut earlier = stored(writing.db, Some(&workspace))?.into_iter();
            let id = match earlier.find(|(grant, _)| covers.replaces(&grant.covers)) {
                Some((replaced, _)) => replaced.id,
                None => new_id()?,
            };
            let expires = after(writing.now, life);
            let grant = Grant { id, covers, workspace, run: None, expires };
            insert(writing, &grant)?;
            grant.record(writing, "granted", by)?;
            Ok(grant)
        })?;
        self.wake();
        Ok(grant)
    }

    /// Has the grants of a workspace follow it to a new path, with the files that they name in it. Those that
    /// cover one exact question end, since the question named the old path.
    pub fn move_grants(&self, old: &str, new: &str) -> Result<(), Error> {
        self.write(|writing| {
            for (mut grant, signed) in stored(writing.db, Some(old))? {
                // Signing it anew must not make a forged one good.
                if grant.workspace != old || signed != commitment(writing.key, &grant.statement()) {
                    continue;
                }
                writing.db.execute("DELETE FROM grants WHERE id = ?", [&grant.id])?;
                let ends = grant.run.is_some() || matches!(grant.covers, Covers::Exactly { .. });
                if !ends {
                    if let Covers::Matching { selectors, .. } = &mut grant.covers {
                        for selector in selectors {
                            move_path(selector, old, new);
                        }
                    }
                    new.clone_into(&mut grant.workspace);
                    insert(writing, &grant)?;
                }
                let verdict = if ends { "ended" } else { "moved" };
                let summary = format!("{verdict}, as its project has moved: {}", grant.covers);
                let event = Event::new(Kind::Admin, "grant.move", summary).workspace(new);
                writing.record([event.detail(&json!({ "id": grant.id, "grant": grant }))])?;
            }
            Ok(())
        })
    }

    /// Ends a grant, records that, and returns it.
    pub fn revoke(&self, id: &str, by: &Approver) -> Result<Grant, Error> {
        self.write(|writing| {
            let mut all = stored(writing.db, None)?.into_iter();
            let Some((grant, _)) = all.find(|(grant, _)| grant.id.eq_ignore_ascii_case(id.trim()))
            else {
                return Err(ApprovalError::Unknown { id: id.to_owned(), command: "grants" }.into());
            };
            writing.db.execute("DELETE FROM grants WHERE id = ?", [&grant.id])?;
            // The receipt of the same yes goes with it.
            asks::spend(writing, &grant.id)?;
            grant.record(writing, "revoked", by)?;
            Ok(grant)
        })
    }
}
