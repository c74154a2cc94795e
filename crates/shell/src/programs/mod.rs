//! Applies a program's table entry to a call. The files beside this one hold the steps that entries name.

mod code;
mod containers;
mod copying;
mod deployment;
mod embedded;
mod finding;
mod forge;
mod git;
mod http;
mod launching;
mod parallel;
mod permissions;
mod printing;
mod processes;
mod push;
mod reading;
mod secrets;
mod sed;
mod shells;
mod sql;
mod steps;
mod tasks;
mod verbs;

pub use deployment::Deployment;
pub use git::git_setting_runs_program;
pub use sql::sql_tier;
pub use verbs::tool_tier;

use pinfold_policy::{Kind, Tier};

use crate::files::{Access, Place};
use crate::interpreter::{CWD, Interpreter};
use crate::table::{self, Call, Harm, Rule, Selector, Step, Term};
use crate::value::{Arg, derived, is_open, is_open_mark};
use crate::words::Words;

/// Options by which programs are told which credential to use. They do not print it.
const IDENTITY_OPTIONS: Words = Words(
    "-i -F -s --identity --identity-file --key --key-file --private-key --ssh-key --ssh --keyring
    --kubeconfig --config --userconfig --settings --defaults-file --defaults-extra-file --netrc-file
    --homedir --credentials-file --config-file --cert --cacert",
);

const DISKS: Words = Words(
    "/dev/sd* /dev/nvme* /dev/vd* /dev/xvd* /dev/hd* /dev/mmcblk* /dev/md* /dev/dm-* /dev/mapper/* /dev/disk/* /dev/mem",
);

impl Interpreter<'_> {
    /// Judges a call of a program that the table lists.
    pub fn listed(&mut self, name: &str, args: &[Arg]) -> Option<String> {
        let entry = table::program(name)?;
        // Each letter of a bundle of options is looked up.
        let looked_up =
            |text: &str| if text.starts_with('-') { text.len() } else { text.len().min(64) };
        if !self.spend(args.iter().map(|arg| 16 * looked_up(&arg.text) + arg.text.len()).sum()) {
            return Some(String::new());
        }
        let mut call = Call::new(name, args, entry);
        let directory = self.variables.saved(CWD);
        let effect_count = self.effect_count();
        let mut is_covered = false;
        for rule in &entry.rules {
            call.subcommands = 0;
            if rule.terms.iter().all(|(wanted, term)| self.holds(&mut call, term, *wanted)) {
                for step in rule.steps() {
                    self.step(&mut call, step, rule);
                }
                is_covered = !rule.continues;
                if is_covered {
                    break;
                }
            }
        }
        call.subcommands = 0;
        if !is_covered && !call.classed && reading::plainly_destroys(call.operands()) {
            tasks::unless_rehearsed(self, args);
        }
        if !call.classed {
            steps::harm(self, &mut call, "program.work");
        }
        if self.variables.saved(CWD) != directory && !matches!(name, "builtin" | "command") {
            self.variables.restore(CWD, directory);
        }
        let content = call.content.iter().map(String::as_str);
        let output = call.output.take().unwrap_or_else(|| {
            let output = self.unknown_output(args, content);
            if self.has_only_read_since(effect_count) { output } else { secrets::used(output) }
        });
        Some(secrets::as_printed_by(&call, output))
    }

    /// Judges a call of a program of which only the name and the arguments are known.
    pub fn unlisted(&mut self, program: &Arg, args: &[Arg]) -> String {
        if is_only_asking(args) && !program.text.contains('/') {
            self.harm("program.read");
        } else {
            self.harm("program.work");
            self.look_over_arguments(args);
            tasks::by_name(self, program, args);
            launching::suspected(self, args);
        }
        secrets::used(self.unknown_output(args, std::iter::empty()))
    }

    fn unknown_output<'t>(
        &'t self,
        args: &'t [Arg],
        read: impl Iterator<Item = &'t str>,
    ) -> String {
        derived(args.iter().map(|arg| arg.text.as_str()).chain(self.stdin.as_deref()).chain(read))
    }

    fn holds(&mut self, call: &mut Call, term: &Term, wanted: bool) -> bool {
        let holds = match *term {
            Term::Subcommand(choice) => call.next_is(choice),
            Term::Operand(choice) => call.has_operand(choice),
            Term::Option { names, values } => call.has_with(names, values),
            Term::Count(count) => call.operands().len() >= count,
            Term::Dashes => call.after_dashes().is_some(),
            Term::Circumstance("computed") => call.operands().iter().any(|arg| is_open(&arg.text)),
            Term::Circumstance("unnamed") => {
                call.operands().first().is_some_and(|first| first.text.starts_with(is_open_mark))
            }
            Term::Circumstance("input") => self.stdin.is_some(),
            Term::Circumstance(name) => self.deployment_of(call.args).is(name),
        };
        call.subcommands += usize::from(holds && matches!(term, Term::Subcommand(_)));
        holds == wanted
    }

    fn step(&mut self, call: &mut Call, step: Step, rule: &Rule) {
        let mut args = Vec::new();
        for (selector, is_fallback) in step.selectors() {
            if !is_fallback || args.is_empty() {
                self.select(call, &selector, &mut args);
            }
        }
        match steps::named(step.verb) {
            Some(run) => run(self, call, &args),
            None if rule.continues => self.harm(step.verb),
            None if is_spared(call, rule, step.verb) => steps::harm(self, call, "program.fetch"),
            None => steps::harm(self, call, step.verb),
        }
    }

    fn select(&mut self, call: &Call, selector: &Selector, args: &mut Vec<Arg>) {
        let operands = call.operands();
        match *selector {
            Selector::Operands { first, only } => {
                let count = if only { 1 } else { usize::MAX };
                args.extend(operands.iter().skip(first).take(count).cloned());
            }
            Selector::Last => args.extend(operands.last().cloned()),
            Selector::AfterDashes => {
                args.extend_from_slice(call.after_dashes().unwrap_or_default())
            }
            Selector::Rest => args.extend_from_slice(call.rest()),
            Selector::Values(names) => args.extend(call.values(names)),
            Selector::Keyed(key) => args.extend(
                operands.iter().filter_map(|arg| Some(arg.with(arg.text.strip_prefix(key)?))),
            ),
            Selector::Input if self.stdin.is_some() => {
                args.push(self.input_arg());
            }
            Selector::Input => {}
            Selector::Literal(text) => {
                let text = self.with_tilde(text);
                args.push(self.implied(text));
            }
        }
    }

    /// A program that is handed a credential file or a disk can be taken to use it.
    fn look_over_arguments(&mut self, args: &[Arg]) {
        let mut option = "";
        for arg in args {
            let (key, value) = arg.text.split_once('=').unwrap_or((option, &arg.text));
            let path = value.trim_start_matches('@').trim_start_matches("file://");
            let may_leave = path.starts_with(['/', '.']) || path.contains("/.");
            if may_leave && !IDENTITY_OPTIONS.has(key) && !path.contains([' ', '\n']) {
                let target = self.target(Access::Open, path);
                if target.place == Place::Credential {
                    self.read(Access::Open, &arg.with(path));
                } else if target.place == Place::Device
                    && DISKS.matches(&target.path)
                    && !reading::only_looks(args)
                {
                    self.harm_to("system.disk", &arg.with(path));
                }
            }
            option = &arg.text;
        }
    }
}

/// Whether a call's own words take back the harm that a rule gives it: it is a rehearsal, or it only looks and the
/// entry had no rule for it.
fn is_spared(call: &Call, rule: &Rule, id: &str) -> bool {
    let looks = || {
        reading::has_only_looking_options(call.args)
            || call.entry.has_subcommands() && reading::has_looking_subcommand(call.operands())
    };
    let harm = Harm::named(id);
    harm.tier > Tier::Active
        && !matches!(harm.kind, Kind::Floor | Kind::UnseenCode)
        && (call.has(reading::REHEARSALS) || rule.catches_all() && looks())
}

fn is_only_asking(args: &[Arg]) -> bool {
    matches!(args, [only] if matches!(only.text.as_str(), "--help" | "--version"))
}

#[cfg(test)]
mod tests {
    use super::steps;
    use crate::table::{Harm, Term, every_entry};

    #[test]
    fn every_line_of_the_table_means_something() {
        let circumstances = ["computed", "unnamed", "input", "prod", "dev", "test"];
        for (name, entry) in every_entry() {
            let flags = usize::from(entry.abbreviates) + usize::from(entry.single_dash);
            let understood = flags + entry.syntax.len() + entry.rules.len();
            assert_eq!(
                understood,
                entry.text.lines().count(),
                "a line of `{name}` is not understood"
            );
            for rule in &entry.rules {
                for step in rule.steps() {
                    let known =
                        steps::named(step.verb).is_some() || Harm::find(step.verb).is_some();
                    assert!(known, "`{name}` has the unknown step `{}`", step.verb);
                }
                for (_, term) in &rule.terms {
                    if let Term::Circumstance(fact) = term {
                        assert!(circumstances.contains(fact), "`{name}` tests for `@{fact}`");
                    }
                }
            }
        }
    }
}
