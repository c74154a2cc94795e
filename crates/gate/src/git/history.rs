//! What each update does to its ref's history.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use pinfold_warden::OwnTip;
use tokio::sync::OnceCell;
use tokio::time::timeout;

use super::commands::Update;
use super::pack::{self, Parents};
use super::recording_reader::RecordingReader;
use super::{MAX_HELD, ObjectId, PushError, Remote, pktline};

/// Moves past this many in one push are not looked into, and count as rewrites.
const MAX_MOVES: usize = 256;
const BRANCHES: &str = "refs/heads/";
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
    /// It replaces only what this repository pushed, on a branch other than the default.
    RewriteOwn,
    Rewrite,
    /// Neither the pack nor the server showed that it only adds commits.
    Unproven,
    Delete,
}

/// What each update does, and the tips that would then be this repository's own.
pub(super) async fn changes(
    updates: &[Update],
    parents: &Parents,
    own_tips: &[OwnTip],
    remote_name: &str,
    remote: &impl Remote,
) -> (Vec<Change>, Vec<OwnTip>) {
    let mut changes = Vec::new();
    let mut new_tips = Vec::new();
    let mut moves = 0;
    let server = Server { remote, advertised: OnceCell::new() };
    for update in updates {
        moves += usize::from(update.moves());
        let mut change = match update {
            _ if update.new.is_zero() => Change::Delete,
            _ if update.old.is_zero() => Change::Create,
            _ if update.name.starts_with("refs/tags/") => Change::Rewrite,
            _ if moves > MAX_MOVES => Change::Unproven,
            _ => match contains(&update.new, &update.old, parents, &server).await {
                Some(true) => Change::Advance,
                Some(false) => Change::Rewrite,
                None => Change::Unproven,
            },
        };
        let own = own_tips.iter().rfind(|it| {
            it.remote == remote_name && it.branch == update.name && it.tip == update.old.0
        });
        let base = own.map_or_else(|| update.old.clone(), |own| ObjectId(own.base.clone()));
        if change == Change::Advance && server.may_be_default(&update.name).await {
            change = Change::AdvanceDefault;
        } else if change == Change::Rewrite
            && own.is_some()
            && !server.may_be_default(&update.name).await
            && (base.is_zero()
                || contains(&update.new, &base, parents, &server).await == Some(true))
        {
            change = Change::RewriteOwn;
        }
        // The server refuses an update whose old id is wrong, and then the new one is not this repository's.
        if change != Change::Delete
            && new_tips.len() < MAX_MOVES
            && server.is_at_old_tip(update).await
        {
            let tip = update.new.0.clone();
            new_tips.push(OwnTip {
                remote: remote_name.into(),
                branch: update.name.clone(),
                tip,
                base: base.0,
            });
        }
        changes.push(change);
    }
    (changes, new_tips)
}

/// Whether `earlier` is in the history of `tip`, if that can be learnt.
async fn contains(
    tip: &ObjectId,
    earlier: &ObjectId,
    parents: &Parents,
    server: &Server<'_, impl Remote>,
) -> Option<bool> {
    timeout(TIMEOUT, search(tip, earlier, parents, server)).await.ok()?.ok()
}

async fn search(
    tip: &ObjectId,
    earlier: &ObjectId,
    parents: &Parents,
    server: &Server<'_, impl Remote>,
) -> Result<bool, PushError> {
    let mut seen = HashSet::new();
    let mut unvisited = vec![tip];
    let mut outside_pack = Vec::new();
    while let Some(commit) = unvisited.pop() {
        if commit == earlier {
            return Ok(true);
        }
        if seen.insert(commit) {
            match parents.get(commit) {
                Some(parents) => unvisited.extend(parents),
                None => outside_pack.push(commit),
            }
        }
    }
    Ok(!outside_pack.is_empty() && is_contained(earlier, &outside_pack, server).await?)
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
    advertised: OnceCell<Option<Advertised>>,
}

/// What a server says first.
#[derive(Default)]
struct Advertised {
    capabilities: Vec<String>,
    /// The tip of each branch, unless they could not all be read.
    branches: Option<HashMap<String, String>>,
}

impl<R: Remote> Server<'_, R> {
    /// `None` if the server gives no answer.
    async fn advertised(&self) -> Option<&Advertised> {
        let ask = || async { timeout(TIMEOUT, read_advertised(self.remote)).await.ok()?.ok() };
        self.advertised.get_or_init(ask).await.as_ref()
    }

    async fn capabilities(&self) -> Option<&[String]> {
        Some(&self.advertised().await?.capabilities)
    }

    /// Whether an update is of a branch, and is right about where that stands.
    async fn is_at_old_tip(&self, update: &Update) -> bool {
        if !update.name.starts_with(BRANCHES) {
            return false;
        }
        let branches = self.advertised().await.and_then(|it| it.branches.as_ref());
        branches.is_some_and(|branches| match branches.get(&update.name) {
            Some(tip) => *tip == update.old.0,
            None => update.old.is_zero(),
        })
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

async fn read_advertised(remote: &impl Remote) -> Result<Advertised, PushError> {
    let mut answer = RecordingReader::new(remote.upload_pack(None).await?, MAX_HELD);
    let mut advertised = Advertised::default();
    let mut branches = HashMap::new();
    // The server lists its capabilities on its first ref.
    let mut line = loop {
        let packet = pktline::read(&mut answer).await?.unwrap_or_default();
        if let Some((first, capabilities)) = String::from_utf8_lossy(&packet).split_once('\0') {
            advertised.capabilities = capabilities.split_whitespace().map(Into::into).collect();
            break first.to_owned();
        }
    };
    loop {
        let (id, name) = line.trim_end().split_once(' ').unwrap_or_default();
        if name.starts_with(BRANCHES) {
            branches.insert(name.to_owned(), id.to_owned());
        } else if name.starts_with("refs/") && name > BRANCHES {
            // Refs come in order, and a forge has far more of other kinds.
            break;
        }
        match pktline::read(&mut answer).await {
            Ok(Some(packet)) => line = String::from_utf8_lossy(&packet).into_owned(),
            Ok(None) => break,
            Err(_) => return Ok(advertised),
        }
    }
    Ok(Advertised { branches: Some(branches), ..advertised })
}
