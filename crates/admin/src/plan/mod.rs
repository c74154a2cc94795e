//! What an action would do to the machine as it is now, and how to take that back. Planning changes nothing.
//!
//! Commands are written as templates: `"systemctl start {unit}"`. A template is split at its spaces before any
//! value goes in, so a value is never split or parsed. A word that is only `{name}` becomes one word for each item
//! of a list, and a word that names an absent value is left out.

pub mod lines;
mod step;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
pub use step::Step;

use crate::locks::Locks;
use crate::machine::command::{self, Finished};
use crate::machine::files::{self, Access, File};
use crate::{Error, Risk};

const LOOKING_TIME: Duration = Duration::from_secs(120);

pub type Planned<T = ()> = Result<T, Error>;

/// A command that shows part of the state. It is run again when the change is to be undone.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Probe {
    label: String,
    argv: Vec<String>,
}

/// What a job keeps of its plan.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Work {
    /// The action whose role and rules apply. For an undo, that is the action being undone.
    pub subject: String,
    pub risk: Risk,
    pub locks: Locks,
    pub seconds_allowed: u64,
    /// It could cut off the administrator, so it reverts unless it is confirmed.
    pub is_provisional: bool,
    pub probes: Vec<Probe>,
    pub steps: Vec<Step>,
    pub undo: Vec<Step>,
    /// The job that it takes back.
    pub undoes: Option<String>,
    /// Whether a step's failure is passed over, because it is not known how much there is to take back.
    pub is_best_effort: bool,
}

/// Something about the machine that a preview shows.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fact {
    /// What it is about.
    pub label: String,
    /// From the machine, so untrusted.
    pub text: String,
}

pub struct Plan {
    pub work: Work,
    pub facts: Vec<Fact>,
    pub warnings: Vec<String>,
    values: BTreeMap<&'static str, Vec<String>>,
    new_directories: Vec<PathBuf>,
}

pub fn digest(value: &impl Serialize) -> String {
    hex::encode(Sha256::digest(serde_json::to_vec(value).unwrap_or_default()))
}

impl Plan {
    /// Has `fill` add to `work`, given the parameters' values.
    pub fn make(
        work: Work,
        values: BTreeMap<&'static str, Vec<String>>,
        fill: impl FnOnce(&mut Self) -> Planned,
    ) -> Planned<Self> {
        let mut plan = Self {
            work,
            values,
            facts: Vec::new(),
            warnings: Vec::new(),
            new_directories: Vec::new(),
        };
        fill(&mut plan)?;

        let directories = plan.new_directories.drain(..).rev();
        plan.work.undo.extend(directories.map(|path| Step::RemoveEmptyDirectory { path }));
        for step in plan.work.steps.iter().chain(&plan.work.undo) {
            if let Step::Run { argv, .. } = step
                && let Some(program) = argv.first()
            {
                command::find(program)?;
            }
        }
        Ok(plan)
    }

    /// Equal for two plans only if they saw the same and would do the same.
    pub fn state(&self) -> String {
        digest(&(&self.work, &self.facts))
    }
}

/// Values: the parameters, and whatever an action adds.
impl Plan {
    pub fn list(&self, name: &str) -> Vec<String> {
        self.values.get(name).cloned().unwrap_or_default()
    }

    /// Empty if it is absent.
    pub fn get(&self, name: &str) -> String {
        self.list(name).join(" ")
    }

    pub fn has(&self, name: &str) -> bool {
        self.values.get(name).is_some_and(|items| !items.is_empty())
    }

    pub fn set(&mut self, name: &'static str, value: impl ToString) {
        self.values.insert(name, vec![value.to_string()]);
    }

    pub fn set_list(&mut self, name: &'static str, items: impl IntoIterator<Item = impl ToString>) {
        self.values.insert(name, items.into_iter().map(|item| item.to_string()).collect());
    }

    /// Fills in one word or line, unless it names an absent value.
    fn filled(&self, template: &str) -> Option<String> {
        let mut text = String::new();
        let mut rest = template;
        while let Some((before, after)) = rest.split_once('{') {
            let (name, after) = after.split_once('}')?;
            text = text + before + &self.has(name).then(|| self.get(name))?;
            rest = after;
        }
        Some(text + rest)
    }

    /// Fills in a text, leaving out each line that names an absent value.
    pub fn text(&self, template: &'static str) -> String {
        template.split_inclusive('\n').filter_map(|line| self.filled(line)).collect()
    }

    fn argv(&self, template: &'static str) -> Vec<String> {
        let words =
            |word: &str| match word.strip_prefix('{').and_then(|rest| rest.strip_suffix('}')) {
                Some(name) if !name.contains('}') => self.list(name),
                _ => self.filled(word).into_iter().collect(),
            };
        template.split_whitespace().flat_map(words).collect()
    }
}

/// Looking.
impl Plan {
    fn look_at(argv: &[String], input: Option<&str>) -> Planned<Finished> {
        command::run(argv, input, Instant::now() + LOOKING_TIME)
    }

    /// Runs a command that changes nothing, however it ends.
    pub fn try_look(&self, template: &'static str) -> Planned<Finished> {
        Self::look_at(&self.argv(template), None)
    }

    /// What a command that changes nothing prints, or an error if it fails.
    pub fn look(&self, template: &'static str) -> Planned<String> {
        Ok(self.try_look(template)?.output()?.trim_end().into())
    }

    /// Has a program check a text before anything is written.
    pub fn look_with(&self, template: &'static str, input: &str) -> Planned<String> {
        Ok(Self::look_at(&self.argv(template), Some(input))?.output()?.trim_end().into())
    }

    /// Shows what a command prints, which is nothing if it fails. If that changes, the approval no longer fits.
    pub fn observe(&mut self, label: &str, template: &'static str) -> Planned<String> {
        self.probe(Probe { label: label.into(), argv: self.argv(template) })
    }

    /// Like [`observe`](Self::observe), where what the command would print is known already.
    pub fn observed(&mut self, label: &str, template: &'static str, text: &str) {
        self.fact(label, text);
        self.work.probes.push(Probe { label: label.into(), argv: self.argv(template) });
    }

    pub fn probe(&mut self, probe: Probe) -> Planned<String> {
        let text = Self::look_at(&probe.argv, None)?.stdout.trim_end().to_owned();
        self.fact(&probe.label, &text);
        self.work.probes.push(probe);
        Ok(text)
    }

    /// Shows something that was worked out. If that changes, the approval no longer fits.
    pub fn fact(&mut self, label: &str, text: impl ToString) {
        self.facts.push(Fact { label: label.into(), text: text.to_string() });
    }

    pub fn warn(&mut self, warning: impl ToString) {
        self.warnings.push(warning.to_string());
    }

    /// Raises the risk, for what these parameters would do.
    pub fn high_risk(&mut self, why: impl ToString) {
        self.work.risk = Risk::High;
        self.warn(why);
    }

    /// The text of a system file; empty if there is none.
    pub fn read(&self, path: impl AsRef<Path>) -> Planned<String> {
        Ok(files::read(&files::resolved(path))?.map(|file| file.text).unwrap_or_default())
    }

    pub fn unfit<T>(&self, why: &'static str) -> Planned<T> {
        Err(Error::Unfit(self.text(why)))
    }
}

/// Changing. Steps, and the steps that take them back, each run in the order in which they are added.
impl Plan {
    pub fn run(&mut self, template: &'static str) -> &mut Self {
        self.work.steps.push(Step::Run { argv: self.argv(template), input: None });
        self
    }

    /// A step with this text on its standard input.
    pub fn feed(&mut self, template: &'static str, input: String) {
        self.work.steps.push(Step::Run { argv: self.argv(template), input: Some(input) });
    }

    pub fn undo(&mut self, template: &'static str) -> &mut Self {
        self.undo_with(template, None)
    }

    pub fn undo_with(&mut self, template: &'static str, input: Option<String>) -> &mut Self {
        self.work.undo.push(Step::Run { argv: self.argv(template), input });
        self
    }

    /// A step that both the change and its undoing need, such as a reload.
    pub fn both(&mut self, template: &'static str) -> &mut Self {
        self.run(template).undo(template)
    }

    /// Sets a system file's text, and says whether that changes it. No text removes the file.
    pub fn write(&mut self, path: impl AsRef<Path>, text: &str) -> Planned<bool> {
        self.write_as(files::resolved(path), text, Access::root(0o644))
    }

    pub fn edit(&mut self, path: &str, change: impl FnOnce(&str) -> String) -> Planned<bool> {
        self.write(path, &change(&self.read(path)?))
    }

    /// Like [`write`](Self::write), following no link. `access` is for a file that is new.
    pub fn write_as(&mut self, path: PathBuf, text: &str, access: Access) -> Planned<bool> {
        let old = files::read(&path)?;
        if old.as_ref().map_or("", |old| &old.text) == text {
            return Ok(false);
        }
        let access = old.as_ref().map_or(access, |old| old.access);
        if let Some(parent) = path.parent() {
            // Whoever may read the file may enter its directory.
            self.make_directory(
                parent,
                Access { mode: access.mode | (access.mode & 0o444) >> 2, ..access },
            );
        }
        let file = (!text.is_empty()).then(|| File { text: text.into(), access });
        self.work.steps.push(Step::Write { path: path.clone(), file });
        self.work.undo.push(Step::Write { path, file: old });
        Ok(true)
    }

    /// Saves a file that a command is going to change, so that undoing restores it.
    pub fn keep(&mut self, path: &str) -> Planned {
        let path = files::resolved(path);
        self.work.undo.push(Step::Write { file: files::read(&path)?, path });
        Ok(())
    }

    pub fn make_directory(&mut self, path: &Path, access: Access) {
        if path.symlink_metadata().is_err() && !self.new_directories.iter().any(|new| new == path) {
            if let Some(parent) = path.parent() {
                self.make_directory(parent, access);
            }
            self.work.steps.push(Step::MakeDirectory { path: path.into(), access });
            self.new_directories.push(path.into());
        }
    }
}
