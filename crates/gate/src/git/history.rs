//! What each update does to its ref's history.

use std::collections::HashSet;
use std::time::Duration;

use tokio::sync::OnceCell;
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
/// Of each group, the first that the server offers is asked for. Azure DevOps serves no client without `multi_ack`, and
/// other servers refuse one that asks for what they lack.
const WANTED_CAPABILITIES: [&[&str]; 3] =
    [&["multi_ack_detailed", "multi_ack"], &["no-progress"], &["ofs-delta"]];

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
    let server = Server { remote, capabilities: OnceCell::new() };
    for update in updates {
        moves += usize::from(update.moves());
        let mut change = match update {
            _ if update.new.is_zero() => Change::Delete,
            _ if update.old.is_zero() => Change::Create,
            _ if update.name.starts_with("refs/tags/") => Change::Rewrite,
            _ if moves > MAX_MOVES => Change::Unproven,
            _ => match timeout(TIMEOUT, keeps_history(update, parents, &server)).await {
                Ok(Ok(true)) => Change::Advance,
                Ok(Ok(false)) => Change::Rewrite,
                _ => Change::Unproven,
            },
        };
        if change == Change::Advance && server.may_be_default(&update.name).await {
            change = Change::AdvanceDefault;
        }
        changes.push(change);
    }
    changes
}

async fn keeps_history(
    update: &Update,
    parents: &Parents,
    server: &Server<'_, impl Remote>,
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
    Ok(!outside_pack.is_empty() && is_contained(&update.old, &outside_pack, server).await?)
}

/// Asks the server for `old` as a client that has `later`. If it finds nothing to send, `later` contains `old`.
async fn is_contained(
    old: &ObjectId,
    later: &[&ObjectId],
    server: &Server<'_, impl Remote>,
) -> Result<bool, PushError> {
    let offered = server.capabilities().await.unwrap_or_default();
    let mut want = vec!["want", &old.0];
    for choices in WANTED_CAPABILITIES {
        want.extend(choices.iter().find(|choice| offered.iter().any(|it| it == *choice)));
    }
    if old.0.len() == 64 {
        want.push("object-format=sha256");
    }
    let mut request = Vec::new();
    pktline::write(&mut request, format!("{}\n", want.join(" ")).as_bytes());
    request.extend(pktline::FLUSH);
    for commit in later.iter().take(MAX_HAVES) {
        pktline::write(&mut request, format!("have {}\n", commit.0).as_bytes());
    }
    pktline::write(&mut request, b"done\n");

    let mut answer =
        RecordingReader::new(server.remote.upload_pack(Some(request)).await?, MAX_HELD);
    while !answer.peek(4).await?.starts_with(b"PACK") {
        pktline::read(&mut answer).await?;
    }
    Ok(pack::read_header(&mut answer).await? == 0)
}

struct Server<'a, R> {
    remote: &'a R,
    capabilities: OnceCell<Option<Vec<String>>>,
}

impl<R: Remote> Server<'_, R> {
    /// `None` if the server gives no answer.
    async fn capabilities(&self) -> Option<&[String]> {
        let ask = || async { timeout(TIMEOUT, read_capabilities(self.remote)).await.ok()?.ok() };
        self.capabilities.get_or_init(ask).await.as_deref()
    }

    /// With no answer, any branch may be the default.
    async fn may_be_default(&self, name: &str) -> bool {
        let Some(capabilities) = self.capabilities().await else { return true };
        match capabilities.iter().find_map(|it| it.strip_prefix("symref=HEAD:")) {
            Some(default) => default == name,
            None => USUAL_DEFAULTS.contains(&name),
        }
    }
}

/// The server lists them on its first ref.
async fn read_capabilities(remote: &impl Remote) -> Result<Vec<String>, PushError> {
    let mut answer = RecordingReader::new(remote.upload_pack(None).await?, MAX_HELD);
    loop {
        let packet = pktline::read(&mut answer).await?.unwrap_or_default();
        if let Some((_, capabilities)) = String::from_utf8_lossy(&packet).split_once('\0') {
            return Ok(capabilities.split_whitespace().map(Into::into).collect());
        }
    }
}
