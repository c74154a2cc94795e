//! Code that is defined in one place and runs in another: functions, aliases and traps.

use std::cell::Cell;
use std::rc::Rc;

use super::variables::unknown;
use super::{Frame, Interpreter, POSITIONAL};
use crate::syntax::{Command, Span};
use crate::value::{AMBIENT, ANY, Arg};

/// A trap's handler may set a trap in turn, even itself.
const MOST_NESTED_TRAPS: usize = 4;
/// In outline, the call after this many stands for all later ones.
const MOST_CALLS_IN_OUTLINE: usize = 8;

pub struct Function {
    body: Rc<Command>,
    frame: Frame,
    calls: Cell<usize>,
}

impl Interpreter<'_> {
    pub(super) fn define(&mut self, name: &str, body: &Rc<Command>) {
        self.spend(name.len());
        let function = Function { body: body.clone(), frame: self.frame, calls: 0.into() };
        self.functions.entry(name.into()).or_default().push(Rc::new(function));
    }

    /// Runs the alias and the function of this name, if there is either.
    pub(super) fn call_defined(&mut self, name: &str, args: &[Arg]) -> Option<String> {
        let expanding = self.calls.iter().any(|(called, _)| called == name);
        let alias = self.aliases.get(name).filter(|_| !expanding).cloned();
        let expanded = alias.map(|alias| {
            // Such an alias takes its here-document from the lines after its use.
            if alias.contains("<<") {
                self.harm("code.unseen");
            }
            let outer = self.variables.saved(POSITIONAL);
            self.calls.push((name.into(), usize::MAX));
            self.set_positional(args);
            let text = if args.is_empty() { alias } else { alias + " \"$@\"" };
            let output = self.run_script(&self.implied(text));
            self.calls.pop();
            self.variables.restore(POSITIONAL, outer);
            output
        });
        self.call_function(name, args).or(expanded)
    }

    /// Runs every definition that `name` has had, and returns `None` if it has had none.
    fn call_function(&mut self, name: &str, args: &[Arg]) -> Option<String> {
        let definitions = self.functions.get(name)?.clone();
        let mut earlier = self.calls.iter().filter(|(called, _)| called == name);
        let first = earlier.next().map(|(_, forks)| *forks);
        let second = earlier.next().is_some();
        if first.is_some_and(|forks| self.forks > forks) {
            self.harm("floor.fork-bomb");
            return Some(String::new());
        } else if second {
            return Some(ANY.into());
        }
        // A recursive call stands for all the deeper ones, so its arguments are also unknown.
        let outer = self.variables.saved(POSITIONAL);
        self.calls.push((name.into(), self.forks));
        let mut outputs = Vec::new();
        for function in definitions {
            let calls = function.calls.replace(function.calls.get() + 1);
            if self.in_outline && calls > MOST_CALLS_IN_OUTLINE {
                outputs.push(ANY.into());
                continue;
            }
            self.set_positional(args);
            if first.is_some() || self.in_outline && calls == MOST_CALLS_IN_OUTLINE {
                let given = self.value_of(POSITIONAL);
                self.variables.set_any_of(POSITIONAL, [given.as_str(), &unknown()]);
            }
            // It may return early, so what it assigns may not hold.
            let mark = self.variables.mark();
            outputs.push(self.in_frame(function.frame, |this| this.command(&function.body)));
            self.perhaps_since(mark);
        }
        self.calls.pop();
        self.variables.restore(POSITIONAL, outer);
        Some(self.either(&raw const self.functions, outputs))
    }

    /// An agent's shell may live on, and call these in a later command.
    pub(super) fn run_uncalled_functions(&mut self) {
        let uncalled = |this: &Self| -> Vec<String> {
            let waiting =
                |all: &[Rc<Function>]| all.iter().any(|function| function.calls.get() == 0);
            let names = this.functions.iter().filter(|(_, all)| waiting(all));
            names.map(|(name, _)| name.clone()).collect()
        };
        let args = [Arg { text: AMBIENT.into(), span: Span::default() }];
        for _ in 0..4 {
            for name in uncalled(self) {
                self.call_function(&name, &args);
            }
        }
    }

    /// Runs the handlers that were set, with the variables as the shell leaves them.
    pub(super) fn run_traps(&mut self) {
        for handler in std::mem::take(&mut self.traps) {
            if self.running_traps == MOST_NESTED_TRAPS {
                return self.harm("code.unseen");
            }
            self.running_traps += 1;
            self.subshell(|this| this.run_script(&handler));
            self.running_traps -= 1;
        }
    }
}
