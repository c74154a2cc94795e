//! Variables, each with the values that it may have, and a journal that takes changes back.

use std::collections::BTreeMap;
use std::rc::Rc;

use crate::value::ANY;

/// The working directory, under a name that no script can assign.
pub const CWD: &str = ".";
pub const POSITIONAL: &str = "@";

/// Past this many possible values, the rest count as unknown.
const MOST_VALUES: usize = 16;
/// How many combinations of values one command is judged with.
const MOST_WORLDS: usize = 64;

#[derive(Clone, PartialEq)]
pub struct Variable {
    /// `None` is the value from before the command.
    pub values: Vec<Option<Rc<str>>>,
    /// How many shells deep it was set, unless it is exported.
    shell: Option<usize>,
}

/// What one branch did to the variables.
pub type Changes = BTreeMap<String, Variable>;

#[derive(Default)]
pub struct Variables {
    current: BTreeMap<String, Variable>,
    journal: Vec<(String, Option<Variable>)>,
    /// How many shells deep the interpreter is.
    pub shells: usize,
    /// Set once `declare -n` or the like makes any value uncertain.
    pub distrusted: bool,
}

impl Variables {
    /// The possible values, if the script has set any that this shell can see.
    pub fn get(&self, name: &str) -> Option<Vec<Option<Rc<str>>>> {
        let variable = self.current.get(name)?;
        let mut values = variable.values.clone();
        if variable.shell.is_some_and(|shell| shell != self.shells) {
            values = vec![None];
        } else if self.distrusted && name != CWD {
            values.push(Some(ANY.to_string().into()));
        }
        Some(values)
    }

    pub fn set(&mut self, name: &str, value: &str) {
        self.set_any_of(name, [value]);
    }

    pub fn set_any_of<'a>(&mut self, name: &str, values: impl IntoIterator<Item = &'a str>) {
        let inherited = matches!(name, CWD | "HOME" | "PATH" | "TMPDIR");
        let exported = inherited || self.current.get(name).is_some_and(|old| old.shell.is_none());
        let mut variable = Variable { values: vec![], shell: (!exported).then_some(self.shells) };
        for value in values {
            variable.add(Some(value.into()));
        }
        self.store(name, variable);
    }

    pub fn export(&mut self, name: &str) {
        let values = self.current.get(name).map_or(vec![None], |old| old.values.clone());
        self.store(name, Variable { values, shell: None });
    }

    fn store(&mut self, name: &str, variable: Variable) {
        let old = self.current.insert(name.into(), variable);
        self.journal.push((name.into(), old));
    }

    pub fn saved(&self, name: &str) -> Option<Variable> {
        self.current.get(name).cloned()
    }

    pub fn restore(&mut self, name: &str, saved: Option<Variable>) {
        self.store(name, saved.unwrap_or(Variable { values: vec![None], shell: None }));
    }

    pub fn mark(&self) -> usize {
        self.journal.len()
    }

    /// Takes back every change since `mark`, and returns the latest of each variable.
    pub fn roll_back(&mut self, mark: usize) -> Changes {
        let mut changes = Changes::new();
        for (name, old) in self.journal.drain(mark.min(self.journal.len())..).rev() {
            let newer = match old {
                Some(old) => self.current.insert(name.clone(), old),
                None => self.current.remove(&name),
            };
            if let Some(newer) = newer {
                changes.entry(name).or_insert(newer);
            }
        }
        changes
    }

    /// Goes on as if any one of `branches` had run, and tells whether that is news.
    pub fn merge(&mut self, branches: &[Changes]) -> bool {
        let mut merged: BTreeMap<&str, (Variable, usize)> = BTreeMap::new();
        for (name, changed) in branches.iter().flatten() {
            let (variable, count) = merged.entry(name).or_insert_with(|| (changed.clone(), 0));
            for value in &changed.values {
                variable.add(value.clone());
            }
            *count += 1;
        }
        let mut news = false;
        for (name, (mut variable, count)) in merged {
            let old = self.current.get(name).map_or(vec![None], |old| old.values.clone());
            news |= variable.values.iter().any(|value| !old.contains(value));
            if count < branches.len() {
                for value in old {
                    variable.add(value);
                }
            }
            self.store(name, variable);
        }
        news
    }
}

impl Variable {
    pub fn size(&self) -> usize {
        self.values.iter().flatten().map(|value| value.len()).sum()
    }

    pub fn add(&mut self, value: Option<Rc<str>>) {
        let value = if self.values.len() < MOST_VALUES { value } else { Some(unknown()) };
        if !self.values.contains(&value) {
            self.values.push(value);
        }
    }
}

pub fn unknown() -> Rc<str> {
    ANY.to_string().into()
}

/// An odometer over the values of the variables that one command reads.
pub struct Choices {
    wheels: Vec<Wheel>,
    most_worlds: usize,
}

struct Wheel {
    name: String,
    position: usize,
    size: usize,
}

impl Choices {
    pub fn new(in_outline: bool) -> Self {
        Self { wheels: Vec::new(), most_worlds: if in_outline { 1 } else { MOST_WORLDS } }
    }

    /// Which of `size` values `name` has this time, or `None` if there are too many combinations.
    pub fn pick(&mut self, name: &str, size: usize) -> Option<usize> {
        if size <= 1 {
            return Some(0);
        }
        if let Some(wheel) = self.wheels.iter().find(|w| w.name == name && w.size == size) {
            return Some(wheel.position);
        }
        let worlds: usize = self.wheels.iter().map(|wheel| wheel.size).product();
        (worlds * size <= self.most_worlds).then(|| {
            self.wheels.push(Wheel { name: name.into(), position: 0, size });
            0
        })
    }

    /// Turns to the next combination, if there is one.
    pub fn advance(&mut self) -> bool {
        while let Some(wheel) = self.wheels.last_mut() {
            wheel.position += 1;
            if wheel.position < wheel.size {
                return true;
            }
            self.wheels.pop();
        }
        false
    }
}
