//! The named effects in `table/harms.txt`.

use std::borrow::Cow;

use pinfold_policy::text::shell_word;
use pinfold_policy::{Action, Effect, Kind, Tier};

use super::{HARMS, find, text};

/// What a harm falls on, which decides where it stops mattering.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Scope {
    /// It matters everywhere.
    Shared,
    /// The machine, which a throwaway container can afford to lose, and a run does not reach.
    Host,
    /// The machine's services and settings, which a run has no way to change.
    System,
    /// The home directory, which is private in a run.
    Home,
    /// Working files, which undo can bring back.
    Worktree,
    /// Whatever unseen code does, which a run confines.
    Unseen,
}

#[derive(Clone, Copy)]
pub struct Harm {
    pub id: &'static str,
    pub tier: Tier,
    pub kind: Kind,
    pub scope: Scope,
    /// `{}` stands for what is harmed.
    pub reason: &'static str,
    pub safer: Option<&'static str>,
}

impl Harm {
    /// A name that is missing from the table fails closed.
    pub fn named(id: &str) -> Self {
        Self::find(id).unwrap_or(Self {
            id: "floor.internal",
            tier: Tier::Dangerous,
            kind: Kind::Floor,
            scope: Scope::Shared,
            reason: "has an effect that Pinfold's table does not describe; please report this",
            safer: None,
        })
    }

    pub fn find(id: &str) -> Option<Self> {
        let [name_start, name_length, _, start, length] = find(&HARMS, id)?;
        let mut fields = text(start, length).split('|').map(str::trim_ascii);
        let mut classes = fields.next()?.split(' ');
        let tier = classes.next()?.parse().ok()?;
        let kind = match classes.next()? {
            "inspection" => Kind::Inspection,
            "ordinary" => Kind::Ordinary,
            "outside" => Kind::WriteOutside,
            "remote" => Kind::Remote,
            "indirection" => Kind::Indirection,
            "inline" => Kind::InlineCode,
            "unseen" => Kind::UnseenCode,
            "suspect" => Kind::Suspect,
            "floor" => Kind::Floor,
            _ => return None,
        };
        let scope = match classes.next() {
            None if kind == Kind::UnseenCode => Scope::Unseen,
            None => Scope::Shared,
            Some("host") => Scope::Host,
            Some("system") => Scope::System,
            Some("home") => Scope::Home,
            Some("worktree") => Scope::Worktree,
            Some(_) => return None,
        };
        let id = text(name_start, name_length);
        Some(Self { id, tier, kind, scope, reason: fields.next()?, safer: fields.next() })
    }

    /// `object` names what is harmed for a person, and `path` for a command in the hint.
    pub fn effect(self, object: &str, path: Option<&str>) -> Effect {
        let object = object.get(..object.floor_char_boundary(200)).unwrap_or(object);
        let filled = |text: &'static str, object: &str| match text.contains('{') {
            true => Cow::Owned(text.replace("{}", object)),
            false => Cow::Borrowed(text),
        };
        let reason = filled(self.reason, object);
        let mut effect = Effect::new(Action::ShellExec, self.kind, self.tier, self.id, reason);
        effect.safer =
            self.safer.map(|safer| filled(safer, &path.map_or("PATH".into(), shell_word)));
        effect
    }
}
