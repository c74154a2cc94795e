//! What each update does to its ref's history.

use std::collections::HashSet;
use std::time::Duration;

use tokio::time::timeout;

use super::commands::Update;
use super::pack::{self, Parents};
use super::recording_reader::RecordingReader;
use super::{MAX_HELD, ObjectId, PushError, Remote, pktline};

/// Moves past this many in one push are not looked into, and count as rewrites.
const MAX_MOVES: usize = 256;
const MAX_HAVES: usize = 256;
const TIMEOUT: Duration = Duration::from_secs(60);
/// Taken for the default where the server names none.
const USUAL_DEFAULTS: [&str; 2] = ["refs/heads/main", "refs/heads/master"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Change {
    Create,
    Advance,
    AdvanceDefault,
    Rewrite,
    /// Neither the pack nor the server showed that it only adds commits.
    Unproven,
    Delete,
}

pub(super) async fn changes(
    updates: &[Update],
    parents: &Parents,
    remote: &impl Remote,
) -> Vec<Change> {
    let mut changes = Vec::new();
    let mut moves = 0;
    let mut head = None;
    for update in updates {
        moves += usize::from(update.moves());
        let mut change = match update {
            _ if update.new.is_zero() => Change::Delete,
            _ if update.old.is_zero() => Change::Create,
            _ if update.name.starts_with("refs/tags/") => Change::Rewrite,
            _ if moves > MAX_MOVES => Change::Unproven,
            _ => match timeout(TIMEOUT, keeps_history(update, parents, remote)).await {
                Ok(Ok(true)) => Change::Advance,
                Ok(Ok(false)) => Change::Rewrite,
                _ => Change::Unproven,
            },
        };
        if change == Change::Advance {
            if head.is_none() {
                head = Some(timeout(TIMEOUT, default_branch(remote)).await);
            }
            let is_default = match &head {
                Some(Ok(Ok(Some(name)))) => *name == update.name,
                Some(Ok(Ok(None))) => USUAL_DEFAULTS.contains(&update.name.as_str()),
                // With no answer, any branch may be the default.
                _ => true,
            };
            if is_default {
                change = Change::AdvanceDefault;
            }
        }
        changes.push(change);
    }
    changes
}

async fn keeps_history(
    update: &Update,
    parents: &Parents,
    remote: &impl Remote,
) -> Result<bool, PushError> {
    let mut seen = HashSet::new();
    let mut unvisited = vec![&update.new];
    let mut outside_pack = Vec::new();
    while let Some(commit) = unvisited.pop() {
        if *commit == update.old {
            return Ok(true);
        }
        if seen.insert(commit) {
            match parents.get(commit) {
                Some(parents) => unvisited.extend(parents),
                None => outside_pack.push(commit),
            }
        }
    }
    Ok(!outside_pack.is_empty() && is_contained(&update.old, &outside_pack, remote).await?)
}

/// Asks the server for `old` as a client that has `later`. If it finds nothing to send, `later` contains `old`.
async fn is_contained(
    old: &ObjectId,
    later: &[&ObjectId],
    remote: &impl Remote,
) -> Result<bool, PushError> {
    let format = if old.0.len() == 64 { " object-format=sha256" } else { "" };
    let mut request = Vec::new();
    pktline::write(
        &mut request,
        format!("want {} no-progress ofs-delta{format}\n", old.0).as_bytes(),
    );
    request.extend(pktline::FLUSH);
    for commit in later.iter().take(MAX_HAVES) {
        pktline::write(&mut request, format!("have {}\n", commit.0).as_bytes());
    }
    pktline::write(&mut request, b"done\n");

    let mut answer = RecordingReader::new(remote.upload_pack(Some(request)).await?, MAX_HELD);
    while !answer.peek(4).await?.starts_with(b"PACK") {
        pktline::read(&mut answer).await?;
    }
    Ok(pack::read_header(&mut answer).await? == 0)
}

/// The server says where `HEAD` points among the capabilities on its first ref.
async fn default_branch(remote: &impl Remote) -> Result<Option<String>, PushError> {
    let mut answer = RecordingReader::new(remote.upload_pack(None).await?, MAX_HELD);
    loop {
        let packet = pktline::read(&mut answer).await?.unwrap_or_default();
        if let Some((_, capabilities)) = String::from_utf8_lossy(&packet).split_once('\0') {
            return Ok(capabilities
                .split_whitespace()
                .find_map(|it| it.strip_prefix("symref=HEAD:"))
                .map(Into::into));
        }
    }
}
