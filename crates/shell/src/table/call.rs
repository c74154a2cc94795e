//! One call of a program, with its arguments sorted into options and operands.

use super::entry::{Choice, Entry, Fact};
use crate::value::{Arg, derived};
use crate::words::{Words, wildcard};

/// Values that turn a flag off, as in `--dry-run=false`.
const OFF: Words = Words("false False none no 0");

struct Given {
    name: String,
    value: Option<Arg>,
}

pub struct Call<'a> {
    pub name: &'a str,
    pub args: &'a [Arg],
    pub entry: &'static Entry,
    options: Vec<Given>,
    all_operands: Vec<Arg>,
    /// Where each operand stands among the arguments.
    positions: Vec<usize>,
    /// How many operands come before `--`.
    dashes: Option<usize>,
    /// How many operands the current rule has matched as subcommands.
    pub subcommands: usize,
    /// The text that it has read.
    pub content: Vec<String>,
    /// What it prints, where that is known.
    pub output: Option<String>,
    /// Whether some step has said what kind of command this is.
    pub classed: bool,
}

fn matches_choice(choice: Choice, text: &str) -> bool {
    choice.split('|').any(|wanted| match wanted.contains(['*', '?']) {
        true => wildcard(wanted, text),
        false => wanted.eq_ignore_ascii_case(text),
    })
}

impl<'a> Call<'a> {
    pub fn new(name: &'a str, args: &'a [Arg], entry: &'static Entry) -> Self {
        let mut call = Self {
            name,
            args,
            entry,
            options: Vec::new(),
            all_operands: Vec::new(),
            positions: Vec::new(),
            dashes: None,
            subcommands: 0,
            content: Vec::new(),
            output: None,
            classed: false,
        };
        let mut queue = args.iter();
        while let Some(arg) = queue.next() {
            let count = call.all_operands.len();
            let stop = call.facts().find_map(|fact| match fact {
                Fact::Stops(stop) => Some(*stop),
                _ => None,
            });
            let ended = call.dashes.is_some() || stop.is_some_and(|stop| count >= stop);
            if !ended && arg.text == "--" {
                call.dashes = Some(count);
            } else if !ended && arg.text.len() > 1 && arg.text.starts_with('-') {
                call.option(arg, &mut queue);
            } else {
                call.all_operands.push(arg.clone());
                call.positions.push(args.len() - queue.len() - 1);
            }
        }
        call
    }

    fn facts(&self) -> impl Iterator<Item = &'static Fact> {
        let in_scope = |scope: &[Choice]| {
            scope.len() <= self.all_operands.len()
                && scope.iter().zip(&self.all_operands).all(|(c, arg)| matches_choice(c, &arg.text))
        };
        self.entry.syntax.iter().filter(move |syntax| in_scope(&syntax.scope)).map(|s| &s.fact)
    }

    fn takes_value(&self, name: &str) -> bool {
        self.facts().fold(false, |takes, fact| match fact {
            Fact::Takes(options)
                if name.len() > 2 && options.contains(name) && self.may_be_short(name) =>
            {
                true
            }
            Fact::Takes(options) => takes || Words(options).has(name),
            Fact::Flags(options) => takes && !Words(options).has(name),
            _ => takes,
        })
    }

    fn option(&mut self, arg: &Arg, queue: &mut std::slice::Iter<Arg>) {
        if self.entry.single_dash || arg.text.starts_with("--") {
            let (name, value) = match arg.text.split_once('=') {
                Some((name, value)) => (name, Some(arg.with(value))),
                None if self.takes_value(&arg.text) => (arg.text.as_str(), queue.next().cloned()),
                None => (arg.text.as_str(), None),
            };
            return self.options.push(Given { name: name.into(), value });
        }
        let mut letters = arg.text.chars();
        letters.next();
        while let Some(letter) = letters.next() {
            let name = format!("-{letter}");
            let rest = letters.as_str();
            let attaches =
                |fact: &Fact| matches!(fact, Fact::Attaches(all) if Words(all).has(&name));
            let leads = |fact: &Fact| matches!(fact, Fact::Leads(all) if Words(all).has(&name));
            if self.all_operands.is_empty() && self.facts().any(leads) {
                let value =
                    if rest.is_empty() { queue.next().cloned() } else { Some(arg.with(rest)) };
                return self.options.push(Given { name: name + "^", value });
            } else if rest.is_empty() && self.takes_value(&name) {
                return self.options.push(Given { name, value: queue.next().cloned() });
            } else if !rest.is_empty()
                && (rest.starts_with('=') || self.takes_value(&name) || self.facts().any(attaches))
            {
                let value = Some(arg.with(
                    rest.strip_prefix('=').filter(|value| !value.is_empty()).unwrap_or(rest),
                ));
                return self.options.push(Given { name, value });
            } else if !self.options.iter().take(64).any(|given| given.name == name) {
                self.options.push(Given { name, value: None });
            }
        }
    }

    /// Whether a long option could be short for another: it is none that the entry spells out.
    fn may_be_short(&self, name: &str) -> bool {
        let text = self.entry.text;
        let ends_at =
            |at: usize| text.as_bytes().get(at).is_none_or(|byte| b" |=;\n".contains(byte));
        self.entry.abbreviates
            && name.starts_with("--")
            && name.len() > 2
            && !text.match_indices(name).any(|(at, _)| ends_at(at + name.len()))
    }

    fn is_one_of(&self, given: &str, names: &str) -> bool {
        names
            .split('|')
            .any(|name| name == given || name.starts_with(given) && self.may_be_short(given))
    }

    /// Whether one of the options is in force, with one of `values` if those are given.
    pub fn has_with(&self, names: &str, values: Option<Choice>) -> bool {
        for given in self.options.iter().rev() {
            let value = given.value.as_ref().map(|value| value.text.as_str());
            if self.is_one_of(&given.name, names) {
                return match values {
                    Some(values) => value.is_some_and(|value| matches_choice(values, value)),
                    None => !value.is_some_and(|v| OFF.has(v) && !self.takes_value(&given.name)),
                };
            }
            let negated = given.name.strip_prefix("--no-");
            if negated.is_some_and(|negated| self.is_one_of(&format!("--{negated}"), names)) {
                return false;
            }
        }
        false
    }

    pub fn has(&self, names: &str) -> bool {
        self.has_with(names, None)
    }

    pub fn values(&self, names: &str) -> Vec<Arg> {
        let named = self.options.iter().filter(|given| self.is_one_of(&given.name, names));
        named.filter_map(|given| given.value.clone()).collect()
    }

    pub fn value(&self, names: &str) -> Option<Arg> {
        self.values(names).pop()
    }

    /// Unknown text made from all that it has read.
    pub fn derived_content(&self) -> String {
        derived(self.content.iter().map(String::as_str))
    }

    /// The operands after the subcommands.
    pub fn operands(&self) -> &[Arg] {
        self.all_operands.get(self.subcommands..).unwrap_or_default()
    }

    pub fn has_operand(&self, choice: Choice) -> bool {
        self.operands().iter().any(|operand| matches_choice(choice, &operand.text))
    }

    pub fn next_is(&self, choice: Choice) -> bool {
        self.operands().first().is_some_and(|operand| matches_choice(choice, &operand.text))
    }

    pub fn after_dashes(&self) -> Option<&[Arg]> {
        self.all_operands.get(self.dashes?..)
    }

    /// Every argument from the first operand after the subcommands on.
    pub fn rest(&self) -> &'a [Arg] {
        let start = self.positions.get(self.subcommands);
        start.and_then(|start| self.args.get(*start..)).unwrap_or_default()
    }
}
