//! Judging a push by its refs, whatever carries it.
//!
//! Nothing that the client says is believed. The server refuses an update whose old id is wrong. Commits in the pack
//! are named by their own hashes. For the rest of the history, and for the default branch, the gate asks the server.

mod commands;
mod history;
mod pack;
mod pktline;
mod recording_reader;

use std::io;

use pinfold_policy::{
    Action, Allowed, Effect, Host, Kind, Policy, Refusal, Request, RuleId, Subject, Tier,
};
use pinfold_warden::{Description, OwnTip, Warden};
use tokio::io::AsyncRead;

use self::commands::{Commands, Update};
use self::history::Change;
use self::pack::Parents;
use self::recording_reader::RecordingReader;

/// The most of a push, or of a server's answer, that is held in memory.
const MAX_HELD: usize = 32 << 20;
const FOREIGN: &str =
    ", which is not the project's repository (if it is a remote here, a yes makes it so)";

/// Why a push cannot be judged.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "each message says what it is")]
pub enum PushError {
    #[error("{0} is malformed")]
    Malformed(&'static str),
    #[error("it ends too early")]
    Truncated,
    #[error("it is too large; push fewer refs at a time")]
    TooLarge,
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// The server that a push goes to.
pub trait Remote: Sync {
    /// Whether the repository is on a known forge, and is not the project's.
    fn is_foreign(&self, host: &Host, repository: &str) -> bool;

    /// Called when a person has allowed a push to such a repository. If it is a remote, it becomes the project's.
    fn adopt(&self, host: &Host, repository: &str);

    /// Runs the repository's `git-upload-pack` in protocol version 0, sends it `request` if there is one, and returns
    /// its output. The output may be dropped before its end.
    fn upload_pack(
        &self,
        request: Option<Vec<u8>>,
    ) -> impl Future<Output = io::Result<impl AsyncRead + Unpin + Send>> + Send;
}

/// In lower-case hexadecimal.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct ObjectId(String);

impl ObjectId {
    fn from_bytes(bytes: &[u8]) -> Self {
        Self(hex::encode(bytes))
    }

    fn from_hex(text: &[u8]) -> Option<Self> {
        hex::decode(text)
            .ok()
            .filter(|bytes| matches!(bytes.len(), 20 | 32))
            .map(|bytes| Self::from_bytes(&bytes))
    }

    fn is_zero(&self) -> bool {
        self.0.bytes().all(|digit| digit == b'0')
    }
}

/// The start of what a client sends to `git-receive-pack`.
pub struct Push {
    commands: Commands,
    parents: Parents,
    bytes: Vec<u8>,
}

impl Push {
    /// Reads the commands, and as much of the pack as judging them needs.
    pub async fn read(client: &mut (impl AsyncRead + Unpin)) -> Result<Self, PushError> {
        let mut reader = RecordingReader::new(client, MAX_HELD);
        let commands = Commands::read(&mut reader).await?;
        let mut parents = Parents::new();
        if let Some(moved) = commands.updates.iter().find(|update| update.moves()) {
            // A pack that cannot be read proves nothing, and then the server is asked.
            let _ = pack::read_commits(&mut reader, moved.new.0.len() / 2, &mut parents).await;
        }
        Ok(Self { commands, parents, bytes: reader.into_bytes() })
    }

    /// Whether it changes no ref, as when the client is up to date or only probes for a login. Nothing needs judging.
    pub fn is_empty(&self) -> bool {
        self.commands.updates.is_empty()
    }

    /// Puts the push to the warden. `repository` is its path on the host.
    pub async fn judge(
        &self,
        warden: &Warden,
        server: (&Host, u16),
        repository: &str,
        remote: &impl Remote,
    ) -> Result<Allowed, Refusal> {
        let own_tips = warden.own_tips();
        let (Description { request, effects, .. }, new_tips) =
            self.describe(warden.policy(), &own_tips, server, repository, remote).await;
        let allowed = warden.decide_async(request, &effects).await?;
        warden.keep_own_tips(new_tips);
        let (host, _) = server;
        if allowed.explanation().is_by(RuleId::Approval) && remote.is_foreign(host, repository) {
            remote.adopt(host, repository);
        }
        Ok(allowed)
    }

    /// What the push would do to each ref, which may take asking the server, and the tips that it would add to `own_tips`.
    pub async fn describe(
        &self,
        policy: &Policy,
        own_tips: &[OwnTip],
        (host, port): (&Host, u16),
        repository: &str,
        remote: &impl Remote,
    ) -> (Description, Vec<OwnTip>) {
        let path = format!("/{}", repository.trim_matches('/'));
        let target = format!(
            "{}{path}",
            if matches!(port, 22 | 80 | 443) { host.to_string() } else { host.with_port(port) }
        );
        let updates = &self.commands.updates;
        let name = target.trim_end_matches(".git");
        let (changes, new_tips) =
            history::changes(updates, &self.parents, own_tips, name, remote).await;
        let mut effects = Vec::new();
        for path in spellings(policy, path) {
            let subject = Subject {
                host: Some(host.clone()),
                port: Some(port),
                path: Some(path),
                ..Subject::default()
            };
            let updates = self.commands.updates.iter().zip(&changes);
            effects.extend(
                updates.map(|(update, &change)| effect(update, change, &target, subject.clone())),
            );
        }
        if remote.is_foreign(host, repository) {
            for effect in &mut effects {
                effect.tier = Tier::Dangerous;
                effect.rule = "git.push-foreign".into();
                effect.reason.to_mut().push_str(FOREIGN);
            }
        }
        let refs = self
            .commands
            .updates
            .iter()
            .map(|Update { old, new, name }| format!("{name} {} {}", old.0, new.0));
        let request = Request::new(Action::GitPush, target).with("refs", refs.collect::<Vec<_>>());
        (Description::new(request, effects), new_tips)
    }

    /// The answer that makes git report each ref as rejected, for this reason.
    pub fn rejection(&self, reason: &str) -> Vec<u8> {
        self.commands.rejection(reason)
    }

    /// What has been read from the client, which must reach the server before the rest.
    pub fn into_bytes(self) -> Vec<u8> {
        self.bytes
    }
}

/// Servers take a repository's path with or without `.git`, so a rule about one spelling holds for both.
fn spellings(policy: &Policy, path: String) -> Vec<String> {
    let other = path.strip_suffix(".git").map_or_else(|| format!("{path}.git"), Into::into);
    let singled_out = |this: &str, that: &str| {
        let selectors = policy
            .rules()
            .map(|(rule, _)| &rule.selector)
            .filter(|it| it.action == Action::GitPush);
        selectors
            .filter_map(|it| it.path.as_ref())
            .any(|pattern| pattern.matches_path(this) && !pattern.matches_path(that))
    };
    match (singled_out(&path, &other), singled_out(&other, &path)) {
        (_, false) => vec![path],
        (false, true) => vec![other],
        (true, true) => vec![path, other],
    }
}

fn effect(update: &Update, change: Change, target: &str, subject: Subject) -> Effect {
    let (tier, rule, does) = match change {
        Change::Create => (Tier::Active, "git.push", "creates"),
        Change::Advance => (Tier::Active, "git.push", "advances"),
        Change::AdvanceDefault => {
            (Tier::Privileged, "git.push-default", "advances the default branch")
        }
        Change::RewriteOwn => (Tier::Active, "git.push-rewrite-own", "replaces its own commits in"),
        Change::Rewrite => (Tier::Dangerous, "git.push-rewrite", "rewrites the history of"),
        Change::Unproven => (Tier::Dangerous, "git.push-rewrite", "may rewrite the history of"),
        Change::Delete => (Tier::Dangerous, "git.push-delete", "deletes"),
    };
    let mut reason = format!("{does} {} on {target}", update.name);
    if change == Change::RewriteOwn {
        reason += &format!(", whose old tip is {}", update.old.0);
    }
    Effect::new(Action::GitPush, Kind::Traffic, tier, rule, reason)
        .about(Subject { git_ref: Some(update.name.clone()), ..subject })
}
