//! Previews and reports as text, the same for a person and for an agent. Nothing in it can act on a terminal.

use std::fmt;

use pinfold_ledger::Timestamp;
use pinfold_policy::text::{visible, visible_lines};

use crate::{Pending, Preview, Reply, Report, Status};

/// Indents every line, so that text from the machine cannot pass for a heading.
fn section<'a>(
    f: &mut fmt::Formatter<'_>,
    heading: &str,
    texts: impl IntoIterator<Item = &'a String>,
) -> fmt::Result {
    let mut lines = texts.into_iter().flat_map(|text| text.split_terminator('\n')).peekable();
    if lines.peek().is_some() {
        write!(f, "\n\n{heading}")?;
    }
    lines.try_for_each(|line| write!(f, "\n  {}", visible_lines(line)))
}

impl fmt::Display for Preview {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { invocation, risk, role, .. } = self;
        writeln!(f, "{}", visible(&invocation.to_string()))?;
        write!(f, "{}. Risk: {risk}. Role: {role}.", invocation.action().summary)?;
        for fact in &self.facts {
            section(f, &visible(&fact.label), [&fact.text])?;
        }
        section(f, "Steps", &self.steps)?;
        if self.steps.is_empty() {
            return f.write_str("\n\nThere is nothing to change.");
        }
        section(f, "To take it back", &self.undo)?;
        section(f, "Mind", &self.warnings)?;
        match self.confirm_seconds {
            Some(seconds) => {
                write!(f, "\n\nIt reverts unless it is confirmed within {seconds} seconds.")
            }
            None if self.undo.is_empty() && *risk != crate::Risk::Read => {
                f.write_str("\n\nThis cannot be undone.")
            }
            None => Ok(()),
        }
    }
}

impl Pending {
    /// What happens next.
    fn advice(&self) -> String {
        let id = &self.id;
        match (self.open, self.approved) {
            (true, _) => format!(
                "{id} waits for approval: a person runs `pinfold admin approve {id}`, \
                 and then `pinfold admin run {id}` executes it"
            ),
            (_, true) => format!("{id} is approved; `pinfold admin run {id}` executes it"),
            _ => format!("{id} is closed: it was denied, has expired or has been used"),
        }
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(serde_json::to_value(self).unwrap_or_default().as_str().unwrap_or_default())
    }
}

impl std::str::FromStr for Status {
    type Err = serde_json::Error;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        serde_json::from_value(text.to_ascii_lowercase().into())
    }
}

impl Report {
    /// Whether the change is in force, if only until it reverts.
    pub fn took_effect(&self) -> bool {
        matches!(self.status, Status::Succeeded | Status::Unconfirmed)
    }

    /// What came of it, and what can be done next.
    fn advice(&self) -> String {
        let id = &self.id;
        let outcome = match self.status {
            Status::Running => "is running".into(),
            Status::Succeeded => "succeeded".into(),
            Status::Unconfirmed => {
                let left =
                    self.reverts_at.map_or(0, |at| at.duration_since(Timestamp::now()).as_secs());
                format!(
                    "is in effect, and reverts in {} seconds unless a person who can still log in \
                     runs `pinfold admin confirm {id}`",
                    left.max(0)
                )
            }
            Status::Failed => "failed".into(),
            Status::RolledBack => "failed, and was rolled back".into(),
            Status::Reverted => "was not confirmed, and was reverted".into(),
            Status::Incomplete => "could not be taken back in full; look at the machine".into(),
            Status::Interrupted => "was interrupted when the daemon died".into(),
            Status::Undone => "was undone".into(),
        };
        let undo = self.can_undo.then(|| format!("; `pinfold admin undo {id}` takes it back"));
        format!("{id} {outcome}{}", undo.unwrap_or_default())
    }
}

impl Reply {
    /// What came of the call, and what can be done next.
    pub fn advice(&self) -> Option<String> {
        match self {
            Self::Pending(pending) => Some(pending.advice()),
            Self::Ran(report) => Some(report.advice()),
            Self::Waiting { pending } if pending.is_empty() => {
                Some("nothing is waiting for approval".into())
            }
            Self::History { jobs } if jobs.is_empty() => Some("no change is on record".into()),
            _ => None,
        }
    }
}

impl fmt::Display for Reply {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Output { output } => f.write_str(&visible_lines(output.trim_end())),
            Self::Harmless(preview) => preview.fmt(f),
            Self::Pending(pending) => pending.preview.fmt(f),
            Self::Ran(report) => f.write_str(&visible_lines(report.message.trim_end())),
            Self::Waiting { pending } => {
                let line = |Pending { id, user, preview, .. }: &Pending| {
                    visible(&format!("{id}  {:6}  {user:10}  {}", preview.risk, preview.invocation))
                        .into()
                };
                f.write_str(&pending.iter().map(line).collect::<Vec<String>>().join("\n"))
            }
            Self::History { jobs } => {
                let line = |Report { id, started, status, user, summary, .. }: &Report| {
                    visible(&format!("{id}  {started:.0}  {status:11}  {user:10}  {summary}"))
                        .into()
                };
                f.write_str(&jobs.iter().map(line).collect::<Vec<String>>().join("\n"))
            }
            Self::Answered { .. } => Ok(()),
            Self::Refused { reason, .. } => f.write_str(&visible_lines(reason)),
        }
    }
}
