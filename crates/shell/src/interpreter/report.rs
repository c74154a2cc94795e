//! Noting effects: of programs, of the shell's own constructs, and on files.

use std::path::Path;

use pinfold_policy::{Action, Effect, Kind, Tier};

use super::{CWD, Current, Interpreter, STEP};
use crate::files::{Access, Machine, Place, Target};
use crate::syntax::Span;
use crate::table::Harm;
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
        let effect = self.effect(Harm::named(id), "", None);
        self.note(effect, self.current.span);
    }

    /// Like [`Self::harm`], for a reason that names what is harmed.
    pub fn harm_to(&mut self, id: &str, object: &Arg) {
        let effect = self.effect(Harm::named(id), &shown(&object.text), None);
        self.note(effect, self.current.span);
    }

    /// Notes a piece of syntax that belongs to no simple command.
    pub(super) fn construct(&mut self, id: &str, span: Span) {
        let effect = self.effect(Harm::named(id), "", None);
        self.note(effect, self.place(span));
    }

    /// Notes that the current command reaches a host, where the policy lists hosts and no gate will ask.
    pub fn connects(&mut self, host: &str, port: u16) {
        let is_here = matches!(host, "localhost" | "127.0.0.1" | "0.0.0.0" | "[::1]");
        if matches!(self.machine, Machine::Local | Machine::Throwaway(_))
            && !is_here
            && self.context.surroundings.limits_hosts()
            && self.spend(STEP)
            && let Ok(host) = host.parse()
        {
            // It has no command, so that only a rule about the host allows it.
            let Span { start, end } = self.current.span;
            self.analysis.effects.push(Effect::connect(host, port, None).at(start..end));
        }
    }

    /// How many effects there are so far, for [`Self::has_only_read_since`].
    pub fn effect_count(&self) -> usize {
        self.analysis.effects.len()
    }

    pub fn has_only_read_since(&self, count: usize) -> bool {
        let mut since = self.analysis.effects.iter().skip(count);
        since.all(|effect| effect.tier == Tier::Passive && effect.rule != "program.fetch")
    }

    fn note(&mut self, mut effect: Effect, span: Span) {
        if !self.has_fuel() {
            return;
        }
        effect.span = (span.end > span.start).then_some(span.start..span.end);
        let is_repeat = self.analysis.effects.last().is_some_and(|last| {
            (&last.rule, &last.span, &last.subject.path, last.tier)
                == (&effect.rule, &effect.span, &effect.subject.path, effect.tier)
                && last.reason == effect.reason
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
        // A command's secrets are followed to its output instead.
        let exposed = self.source.is_empty() && !self.context.confined;
        let Some(id) = target.harm(access, exposed).filter(|_| !file.text.is_empty()) else {
            return target;
        };
        let harm = self.harm_to_file(Harm::named(id), access, &target);
        self.files.has_moved_work |=
            access == Access::Move && !matches!(target.place, Place::Disposable | Place::Scratch);
        let effect = self.effect_on(harm, access, &target);
        self.note(effect, file.span);
        target
    }

    fn effect_on(&mut self, harm: Harm, access: Access, target: &Target) -> Effect {
        let operand = harm.safer.and_then(|_| self.files.operand(target));
        let mut effect = self.effect(harm, &self.files.name(target), operand.as_deref());
        if let Some(kind) = target.kind(access).filter(|_| effect.kind != Kind::Floor) {
            effect.kind = self.kind_here(kind);
        }
        effect.action = if access.changes() { Action::FsWrite } else { Action::FsRead };
        effect.subject.path = target.is_local.then(|| shown(&target.path).into_owned());
        effect
    }

    /// Notes a read, and returns what is known of the file's text.
    pub fn read(&mut self, access: Access, file: &Arg) -> String {
        if matches!(file.text.as_str(), "-" | "/dev/stdin" | "/dev/fd/0" | "/proc/self/fd/0") {
            return self.input();
        }
        let target = self.access(access, file);
        let content = self.files.content(&target);
        self.spend(content.len());
        // In a run, the file holds stand-ins.
        if target.place == Place::Secret && !self.context.confined && self.spend(STEP) {
            let mut effect = self.effect_on(Harm::named("fs.show-secret"), access, &target);
            effect.span = Some(file.span.start..file.span.end).filter(|span| !span.is_empty());
            effect.subject.command = self.current.copy();
            self.secrets_read.push(effect);
        }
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
