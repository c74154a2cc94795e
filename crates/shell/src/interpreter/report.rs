//! Noting effects: of programs, of the shell's own constructs, and on files.

use std::path::Path;

use pinfold_policy::{Action, Effect, Kind, Tier};

use super::{CWD, Current, Interpreter, STEP};
use crate::files::{Access, Machine, Place, Target};
use crate::syntax::Span;
use crate::table::{Harm, Scope};
use crate::value::{Arg, base_name, shown};

/// How many bytes of copies of its text one command's effects may hold.
const MOST_COPIED: usize = 1 << 20;

impl Current {
    /// The command's text for one more effect. Without it, only the rules that allow go unmatched.
    pub(super) fn copy(&mut self) -> Option<String> {
        self.copied += self.text.as_ref()?.len();
        self.text.as_ref().filter(|_| self.copied <= MOST_COPIED).cloned()
    }
}

impl Interpreter<'_> {
    /// Notes that the current command has the effect with this id in `table/harms.txt`.
    pub fn harm(&mut self, id: &str) {
        let effect = self.effect(Harm::named(id), "");
        self.note(effect, self.current.span);
    }

    /// Like [`Self::harm`], for a reason that names what is harmed.
    pub fn harm_to(&mut self, id: &str, object: &Arg) {
        let effect = self.effect(Harm::named(id), &shown(&object.text));
        self.note(effect, self.current.span);
    }

    /// Notes a piece of syntax that belongs to no simple command.
    pub(super) fn construct(&mut self, id: &str, span: Span) {
        let effect = self.effect(Harm::named(id), "");
        self.note(effect, self.place(span));
    }

    fn effect(&mut self, harm: Harm, object: &str) -> Effect {
        let mut effect = harm.effect(object);
        let contained = match (harm.scope, &self.machine) {
            (Scope::Host | Scope::Worktree, Machine::Throwaway(mounts)) => {
                harm.scope == Scope::Host || mounts.is_empty()
            }
            (Scope::Host | Scope::Unseen, Machine::Container) => harm.tier < Tier::Dangerous,
            (Scope::Unseen, Machine::Throwaway(_)) => true,
            // A run installs system packages into a layer of its own.
            (Scope::Host, Machine::Local) => self.context.confined && harm.id == "system.install",
            (Scope::Unseen | Scope::Home, Machine::Local) => self.context.confined,
            (Scope::Home, Machine::Container | Machine::Throwaway(_)) => true,
            (Scope::Worktree, Machine::Local) => {
                let here = self.target(Access::Edit, ".");
                here.place == Place::Scratch
                    || Path::new(&here.path).starts_with(self.context.workspace)
                        && self.undo_covers(self.context.workspace)
            }
            _ => false,
        };
        if contained {
            effect.tier = effect.tier.min(Tier::Active);
            if effect.kind == Kind::Floor {
                effect.kind = Kind::Indirection;
            }
        }
        effect
    }

    fn undo_covers(&mut self, path: &Path) -> bool {
        // The answer can take a walk of the whole tree.
        let ask = || self.context.surroundings.undo_covers(path);
        let covered = *self.covered.entry(path.into()).or_insert_with(ask);
        self.analysis.relies_on_undo |= covered;
        covered
    }

    fn note(&mut self, mut effect: Effect, span: Span) {
        if !self.has_fuel() {
            return;
        }
        effect.span = (span.end > span.start).then_some(span.start..span.end);
        let is_repeat = self.analysis.effects.last().is_some_and(|last| {
            (&last.rule, &last.span, &last.subject.path, last.tier)
                == (&effect.rule, &effect.span, &effect.subject.path, effect.tier)
                && last.subject.command == self.current.text
        });
        if is_repeat {
            self.spend(self.current.text.as_ref().map_or(0, String::len) / 64);
        } else {
            effect.subject.command = self.current.copy();
            self.spend(STEP + effect.subject.command.as_ref().map_or(0, String::len));
            self.analysis.effects.push(effect);
        }
    }

    pub fn target(&mut self, access: Access, path: &str) -> Target {
        let cwd = self.value_of(CWD);
        let mounts = if let Machine::Throwaway(mounts) = &self.machine { mounts.len() } else { 0 };
        if !self.spend((cwd.len() + path.len() + mounts) * 16) {
            return Target::default();
        }
        let target = self.files.target(&cwd, path, access, &self.machine);
        self.spend(self.files.followed.take() * 16);
        if target.is_local {
            self.context.surroundings.note_use(Path::new(target.fixed_part()));
        }
        target
    }

    /// Notes what an access to a file comes to.
    pub fn touch(&mut self, access: Access, file: &Arg) {
        self.access(access, file);
        // After a `cd` that failed, `rm -rf *` clears the directory that the shell was in.
        let sweeps = access == Access::Delete && matches!(base_name(&file.text), "*" | ".");
        if let Some(directory) =
            self.stranded.clone().filter(|_| sweeps && !file.text.contains('/'))
        {
            self.access(access, &file.with(format!("{directory}/{}", file.text)));
        }
    }

    fn access(&mut self, access: Access, file: &Arg) -> Target {
        let target = self.target(access, &file.text);
        if !self.has_fuel() {
            return target;
        }
        let exposed = !self.captured && !self.context.confined;
        let id = target.harm(access, exposed);
        let Some(mut harm) = id.filter(|_| !file.text.is_empty()).map(Harm::named) else {
            return target;
        };
        // Undo is asked about the file itself, and not about the whole workspace.
        if harm.scope == Scope::Worktree {
            harm.scope = Scope::Shared;
            if !target.computed && self.undo_covers(Path::new(target.fixed_part())) {
                harm = Harm::named("fs.undoable");
            }
        }
        let mut effect = self.effect(harm, &self.files.name(&target));
        if let Some(kind) = target.kind(access).filter(|_| effect.kind != Kind::Floor) {
            effect.kind = kind;
        }
        effect.action = if access.changes() { Action::FsWrite } else { Action::FsRead };
        effect.subject.path = target.is_local.then(|| shown(&target.path).into_owned());
        self.note(effect, file.span);
        target
    }

    /// Notes a read, and returns what is known of the file's text.
    pub fn read(&mut self, access: Access, file: &Arg) -> String {
        if matches!(file.text.as_str(), "-" | "/dev/stdin" | "/dev/fd/0" | "/proc/self/fd/0") {
            return self.input();
        }
        let target = self.access(access, file);
        let content = self.files.content(&target);
        self.spend(content.len());
        content
    }

    /// Notes a write, and remembers the text for a later command that reads or runs the file.
    pub fn write(&mut self, access: Access, file: &Arg, content: String) {
        let target = self.access(access, file);
        if self.spend(content.len()) {
            self.files.record_text(&target, access, &content);
        }
    }

    /// What the current command would read from its standard input.
    pub fn input(&mut self) -> String {
        if !self.has_fuel() {
            return String::new();
        }
        let input = self.stdin.as_deref().map_or_else(|| crate::value::ANY.into(), String::from);
        self.spend(input.len());
        input
    }

    /// An argument that the current command implies, rather than one that it was given.
    pub fn implied(&self, text: impl Into<String>) -> Arg {
        Arg { text: text.into(), span: self.current.span }
    }

    /// The input, as such an argument.
    pub fn input_arg(&mut self) -> Arg {
        let input = self.input();
        self.implied(input)
    }
}
