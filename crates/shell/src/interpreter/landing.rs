//! Where an effect lands. What a run, undo or a container takes care of needs no question, and nor does what loses nothing.

use std::path::Path;

use pinfold_policy::{Effect, Kind, Tier};

use super::{CWD, Interpreter};
use crate::Reach;
use crate::files::{Access, Machine, Place, Target};
use crate::table::{Harm, Scope};
use crate::value::is_known;

impl<'a> Interpreter<'a> {
    /// The effect that a harm has on the machine where the current command runs.
    pub(super) fn effect(&mut self, harm: Harm, object: &str, path: Option<&str>) -> Effect {
        let is_in_run = self.context.confined && self.machine == Machine::Local;
        if harm.scope == Scope::System && is_in_run {
            return Harm::named("run.no-system").effect(harm.reason, None);
        }
        let mut effect = harm.effect(object, path);
        if self.contains(harm) {
            effect.tier = effect.tier.min(Tier::Active);
            if effect.kind == Kind::Floor {
                effect.kind = Kind::Indirection;
            }
        }
        effect.kind = self.kind_here(effect.kind);
        effect
    }

    /// The safety levels bound what is done to this machine, and let network clients work.
    pub(super) fn kind_here(&self, kind: Kind) -> Kind {
        match kind {
            Kind::WriteOutside | Kind::Indirection | Kind::InlineCode | Kind::UnseenCode
                if self.machine == Machine::Remote =>
            {
                Kind::Remote
            }
            _ => kind,
        }
    }

    fn contains(&mut self, harm: Harm) -> bool {
        use Scope::{Home, Host, System, Unseen, Worktree};
        match (harm.scope, &self.machine) {
            (Host | System | Unseen | Home, Machine::Throwaway(_)) => true,
            (Worktree, Machine::Throwaway(mounts)) => mounts.is_empty(),
            (Host | System | Unseen, Machine::Container) => harm.tier < Tier::Dangerous,
            (Home, Machine::Container) => true,
            (Host | Unseen | Home, Machine::Local) => {
                self.context.confined && harm.kind != Kind::Floor
            }
            (Worktree, Machine::Local) => self.can_spare_this_checkout(),
            _ => false,
        }
    }

    fn can_spare_this_checkout(&mut self) -> bool {
        let here = self.target(Access::Edit, ".");
        let path = Path::new(&here.path);
        if here.place == Place::Scratch {
            return true;
        }
        match self.roots().find(|root| path.starts_with(root)) {
            Some(root) if !here.computed => self.undo_covers(root),
            // If the run has no such directory, the command stays where it was.
            _ if here.computed || self.context.surroundings.reach(path) != Reach::Host => {
                self.undo_covers_everything()
            }
            _ => false,
        }
    }

    /// What a harm to a file comes to, given what is there and who could bring it back.
    pub(super) fn harm_to_file(&mut self, harm: Harm, access: Access, target: &Target) -> Harm {
        // Undo is asked about the file itself, and not about the whole checkout.
        let is_working_file = harm.scope == Scope::Worktree
            || target.place == Place::History && target.is_git_state();
        let scope = if harm.scope == Scope::Worktree { Scope::Shared } else { harm.scope };
        let unchanged = Harm { scope, ..harm };
        if harm.kind == Kind::Floor
            || harm.tier <= Tier::Active
            || !access.changes()
            || !target.is_local
        {
            return unchanged;
        }
        let fixed = Path::new(target.fixed_part());
        let may_be_in_a_root = !target.path.starts_with('/')
            || fixed != Path::new(&target.path) && self.roots().any(|root| root.starts_with(fixed));
        let id = if target.in_roots && !target.computed {
            if is_working_file && self.undo_covers(fixed) {
                Some("fs.undoable")
            } else {
                let is_spare = is_working_file
                    && harm.id != "fs.write-history"
                    && self.can_trust_the_disk()
                    && self.files.has_nothing_to_lose(target, access);
                is_spare.then_some("fs.nothing-lost")
            }
        } else if !self.context.confined || target.place == Place::History && !is_working_file {
            None
        } else if target.in_roots || may_be_in_a_root {
            self.undo_covers_everything().then_some("fs.undoable")
        } else {
            match self.context.surroundings.reach(fixed) {
                Reach::Host => None,
                Reach::Private => Some("run.private"),
                Reach::Hidden if access == Access::Delete => Some("fs.nothing-lost"),
                Reach::Hidden | Reach::ReadOnly => Some("run.read-only"),
            }
        };
        id.map_or(unchanged, Harm::named)
    }

    /// Whether the disk shows what the current command will find, in the directory where it will look.
    pub fn can_trust_the_disk(&mut self) -> bool {
        !self.files.has_moved_work && self.knows_its_directory()
    }

    pub fn knows_its_directory(&mut self) -> bool {
        self.machine == Machine::Local
            && !self.current.is_wrapped
            && self.stranded.is_none()
            && is_known(&self.value_of(CWD))
    }

    /// Marks the paths of the current command as guesses.
    pub fn distrust_paths(&mut self) {
        self.current.is_wrapped = true;
    }

    fn roots(&self) -> impl Iterator<Item = &'a Path> + use<'a> {
        std::iter::once(self.context.workspace).chain(self.context.writable.iter().copied())
    }

    fn undo_covers_everything(&mut self) -> bool {
        self.roots().filter(|root| root.exists()).all(|root| self.undo_covers(root))
            && self.undo_covers(self.context.workspace)
    }

    fn undo_covers(&mut self, path: &Path) -> bool {
        // The answer can take a walk of the whole tree.
        let ask = || self.context.surroundings.undo_covers(path);
        let covered = *self.covered.entry(path.into()).or_insert_with(ask);
        self.analysis.relies_on_undo |= covered;
        covered
    }
}
