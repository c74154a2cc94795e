//! Lists, pipelines, branches and loops.

use super::variables::{Changes, Choices, unknown};
use super::{Interpreter, POSITIONAL, STEP};
use crate::syntax::{Chain, Command, Condition, Form, List, Pipeline, Word};
use crate::value::{BREAK, derived};

impl Interpreter<'_> {
    pub(super) fn list(&mut self, list: &[Chain]) -> String {
        let mut output = String::new();
        for chain in self.affordable(list, 16) {
            output += &if chain.background { self.background(chain) } else { self.chain(chain) };
        }
        self.spend(output.len());
        output
    }

    fn background(&mut self, chain: &Chain) -> String {
        if let Some(command) = chain.pipelines.first().and_then(|first| first.commands.first()) {
            self.construct("shell.background", command.span);
        }
        self.forked(|this| this.chain(chain))
    }

    fn forked(&mut self, run: impl FnOnce(&mut Self) -> String) -> String {
        self.forks += 1;
        let output = self.subshell(run);
        self.forks -= 1;
        output
    }

    fn chain(&mut self, chain: &Chain) -> String {
        let mut outputs: Vec<String> = Vec::new();
        let mut stranded = None;
        let mut handled = None;
        let mut upcoming = chain.pipelines.iter().skip(1).map(|pipeline| pipeline.condition);
        for run in chain.pipelines.chunk_by(|a, b| a.condition == b.condition) {
            // A run of `&&` may stop after any of its commands.
            let mut stops = Vec::new();
            let mark = self.variables.mark();
            for pipeline in self.affordable(run, 16) {
                let before = self.variables.mark();
                let earlier = self.stranded.clone();
                let output = self.pipeline(pipeline);
                match outputs.last_mut() {
                    Some(last) if pipeline.condition == Condition::AfterSuccess => *last += &output,
                    _ => outputs.push(output),
                }
                let next = upcoming.next();
                // A `cd` that is tested strands only what does not depend on its success.
                if self.stranded != earlier && next.is_some() {
                    if (next == Some(Condition::AfterSuccess)) != pipeline.negated {
                        stranded = std::mem::replace(&mut self.stranded, earlier);
                    } else {
                        handled.get_or_insert(earlier);
                    }
                }
                if pipeline.condition != Condition::Always && self.variables.mark() > before {
                    stops.push(self.state_since(mark));
                }
            }
            self.stop_at_any(mark, stops);
        }
        self.stranded = stranded.or(handled.unwrap_or(self.stranded.take()));
        self.either(chain, outputs)
    }

    fn branch_since(&mut self, mark: usize) -> Changes {
        self.spend((self.variables.mark() - mark) * STEP);
        let changes = self.variables.roll_back(mark);
        self.spend(changes.iter().map(|(name, variable)| name.len() + variable.size() / 16).sum());
        changes
    }

    /// The changes since `mark`, which stay in force.
    fn state_since(&mut self, mark: usize) -> Changes {
        let changes = self.branch_since(mark);
        self.variables.merge(std::slice::from_ref(&changes));
        changes
    }

    /// Goes on from the state at `mark`, or from any of the later ones.
    fn stop_at_any(&mut self, mark: usize, mut stops: Vec<Changes>) {
        if !stops.is_empty() {
            self.variables.roll_back(mark);
            stops.push(Changes::new());
            self.variables.merge(&stops);
        }
    }

    fn pipeline(&mut self, pipeline: &Pipeline) -> String {
        match pipeline.commands.as_slice() {
            [] => String::new(),
            [only] => self.command(only),
            [stages @ .., last] => self.in_every_world(pipeline, |this| this.pipe(stages, last)),
        }
    }

    fn pipe(&mut self, stages: &[Command], last: &Command) -> String {
        let outer = (self.stdin.clone(), std::mem::replace(&mut self.captured, true));
        for stage in stages {
            self.stdin = Some(self.forked(|this| this.command(stage)).into());
        }
        self.captured = outer.1;
        // With `lastpipe`, the last stage runs in this shell.
        let mark = self.variables.mark();
        self.forks += 1;
        let output = self.command(last);
        self.forks -= 1;
        self.perhaps_since(mark);
        self.stdin = outer.0;
        output
    }

    /// Keeps both the state at `mark` and the present one, and tells whether they differ.
    pub(super) fn perhaps_since(&mut self, mark: usize) -> bool {
        let changes = self.branch_since(mark);
        self.variables.merge(&[changes, Changes::new()])
    }

    pub(super) fn command(&mut self, command: &Command) -> String {
        self.deeper(|this| {
            this.in_every_world(command, |this| match &command.form {
                Form::Simple { assignments, words } => this.simple(command, assignments, words),
                _ => this.redirected(&command.redirects, None, |this| this.compound(command)),
            })
        })
    }

    /// Runs something once for each combination of the values that its variables may have.
    fn in_every_world<T>(&mut self, node: &T, run: impl Fn(&mut Self) -> String) -> String {
        let outer = std::mem::replace(&mut self.choices, Choices::new(self.in_outline));
        let mark = self.variables.mark();
        let mut outputs = vec![run(self)];
        let mut branches = Vec::new();
        while self.choices.advance() && self.spend(STEP) {
            branches.push(self.branch_since(mark));
            outputs.push(run(self));
        }
        if !branches.is_empty() {
            branches.push(self.branch_since(mark));
            self.variables.merge(&branches);
        }
        self.choices = outer;
        self.either(node, outputs)
    }

    fn compound(&mut self, command: &Command) -> String {
        self.construct("shell.compound", command.span);
        match &command.form {
            Form::Group(list) => return self.list(list),
            Form::Subshell(list) => return self.subshell(|this| this.list(list)),
            Form::If(branches) => return self.conditional(branches),
            Form::While { test, body } => return self.repeat(test, body),
            Form::For { name, items, body } => return self.iterate(name, items.as_deref(), body),
            Form::Case { subject, arms } => return self.case(subject, arms),
            Form::Coprocess(inner) => drop(self.forked(|this| this.command(inner))),
            Form::Arithmetic(parts) => self.arithmetic(parts),
            Form::Test(words) => {
                for word in words {
                    let text = self.expand_unsplit(&word.parts);
                    self.latent_code(&text);
                }
            }
            Form::Function { name, body } => self.define(name, body),
            Form::Simple { .. } => {}
        }
        String::new()
    }

    fn conditional(&mut self, branches: &[(List, List)]) -> String {
        let mut outputs = Vec::new();
        let mut changes = Vec::new();
        for (test, body) in branches {
            let stranded = self.stranded.clone();
            outputs.push(self.list(test));
            self.stranded = stranded;
            let mark = self.variables.mark();
            outputs.push(self.list(body));
            changes.push(self.branch_since(mark));
        }
        if branches.last().is_some_and(|(test, _)| !test.is_empty()) {
            changes.push(Changes::new());
        }
        self.variables.merge(&changes);
        self.either(branches.as_ptr(), outputs)
    }

    fn case(&mut self, subject: &Word, arms: &[(Vec<Word>, List)]) -> String {
        self.expand_unsplit(&subject.parts);
        let mut outputs = Vec::new();
        for (patterns, body) in arms {
            for pattern in patterns.iter() {
                drop(self.expand_unsplit(&pattern.parts));
            }
            // An arm may fall through, so the next one starts from either state.
            let mark = self.variables.mark();
            outputs.push(self.list(body));
            self.perhaps_since(mark);
        }
        self.either(subject, outputs)
    }

    /// Runs a loop until its variables settle. The third time, what still changes is unknown.
    fn repeat(&mut self, test: &[Chain], body: &[Chain]) -> String {
        let mut outputs = Vec::new();
        for round in 0..4 {
            let mark = self.variables.mark();
            outputs.push(self.list(test) + &self.list(body));
            let mut changes = self.branch_since(mark);
            if round == 2 {
                for variable in changes.values_mut() {
                    variable.add(Some(unknown()));
                }
            }
            if !self.variables.merge(&[changes, Changes::new()]) {
                break;
            }
        }
        self.either(body.as_ptr(), outputs)
    }

    fn iterate(&mut self, name: &str, items: Option<&[Word]>, body: &[Chain]) -> String {
        let items: Vec<String> = match items {
            Some(words) => self.expand_words(words).into_iter().map(|arg| arg.text).collect(),
            None => self.value_of(POSITIONAL).split(BREAK).map(String::from).collect(),
        };
        // A loop may be left early, so it can end in the state after any item.
        let mark = self.variables.mark();
        let mut output = String::new();
        let mut stops = Vec::new();
        for item in items.iter().map(String::as_str).chain(items.is_empty().then_some("")) {
            if !self.spend(name.len()) {
                break;
            }
            self.assign(name, item);
            output += &self.list(body);
            stops.push(self.state_since(mark));
        }
        self.stop_at_any(mark, stops);
        output
    }

    /// What is printed when one of `outputs` is. Whatever reads it is judged with each.
    pub(super) fn either<T>(&mut self, node: *const T, mut outputs: Vec<String>) -> String {
        outputs.retain(|output| !output.is_empty());
        outputs.dedup();
        if !self.captured || outputs.len() < 2 {
            return outputs.concat();
        }
        match self.choices.pick(&format!("{node:p}"), outputs.len()) {
            Some(index) => outputs.swap_remove(index),
            None => derived(outputs.iter().map(String::as_str)),
        }
    }
}
