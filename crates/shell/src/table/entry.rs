//! One program's entry: how its options are written, and the rules that give its effects.

/// Alternatives separated by `|`.
pub type Choice = &'static str;

#[derive(Default)]
pub struct Entry {
    /// The whole text, in which every option that the entry knows can be found.
    pub text: &'static str,
    /// Whether a long option may be shortened.
    pub abbreviates: bool,
    /// Whether `-abc` is one option rather than three.
    pub single_dash: bool,
    pub syntax: Vec<Syntax>,
    pub rules: Vec<Rule>,
}

/// A fact about the options, which holds after the subcommands in `scope`.
pub struct Syntax {
    pub scope: Vec<Choice>,
    pub fact: Fact,
}

pub enum Fact {
    /// These options take a value.
    Takes(&'static str),
    /// These options may have a value, joined to them.
    Attaches(&'static str),
    /// These options take no value, whatever an earlier line says.
    Flags(&'static str),
    /// Before the first operand these options take a value, and are known with a `^` after them.
    Leads(&'static str),
    /// There are no options after this many operands.
    Stops(usize),
}

pub struct Rule {
    /// Whether later rules are tried even if this one applies.
    pub continues: bool,
    pub terms: Vec<(bool, Term)>,
    steps: &'static str,
}

pub enum Term {
    /// The next operand.
    Subcommand(Choice),
    /// Any later operand.
    Operand(Choice),
    Option {
        names: Choice,
        values: Option<Choice>,
    },
    /// At least this many later operands.
    Count(usize),
    Dashes,
    /// A fact about the whole call, such as `prod`.
    Circumstance(&'static str),
}

#[derive(Clone, Copy)]
pub struct Step {
    pub verb: &'static str,
    selectors: &'static str,
}

/// Which arguments a step acts on.
pub enum Selector {
    /// The operands after the subcommands, from this one on, or only this one.
    Operands {
        first: usize,
        only: bool,
    },
    Last,
    AfterDashes,
    /// Every argument from the first operand after the subcommands, options included.
    Rest,
    /// The values of options.
    Values(Choice),
    /// The values of operands such as `of=FILE`.
    Keyed(&'static str),
    Input,
    Literal(&'static str),
}

impl Entry {
    pub fn parse(text: &'static str) -> Self {
        let mut entry = Self { text, ..Self::default() };
        for line in text.lines() {
            match line {
                "abbreviates" => entry.abbreviates = true,
                "single-dash" => entry.single_dash = true,
                _ => match line.split_once("=> ") {
                    Some((terms, steps)) => entry.rules.push(Rule::parse(terms, steps)),
                    None => entry.syntax.extend(Syntax::parse(line)),
                },
            }
        }
        entry
    }

    /// Whether the program's first operand says what to do, and not what to do it to.
    pub fn has_subcommands(&self) -> bool {
        let mut terms = self.rules.iter().flat_map(|rule| &rule.terms);
        terms.any(|(_, term)| matches!(term, Term::Subcommand(_)))
    }
}

impl Syntax {
    fn parse(line: &'static str) -> Option<Self> {
        type Build = fn(&'static str) -> Fact;
        let kinds: [(&str, Build); 5] = [
            ("takes ", Fact::Takes),
            ("attaches ", Fact::Attaches),
            ("flags ", Fact::Flags),
            ("leads ", Fact::Leads),
            ("stops ", |count| Fact::Stops(count.parse().unwrap_or_default())),
        ];
        let (scope, fact) = kinds.into_iter().find_map(|(keyword, fact)| {
            line.split_once(keyword).map(|(scope, rest)| (scope, fact(rest)))
        })?;
        Some(Self { scope: scope.split_ascii_whitespace().collect(), fact })
    }
}

impl Rule {
    fn parse(terms: &'static str, steps: &'static str) -> Self {
        let (continues, terms) =
            terms.strip_prefix("+ ").map_or((false, terms), |rest| (true, rest));
        let term = |word: &'static str| match word.strip_prefix('!') {
            Some(negated) => (false, Term::parse(negated)),
            None => (true, Term::parse(word)),
        };
        Self { continues, terms: terms.split_ascii_whitespace().map(term).collect(), steps }
    }

    /// Whether it takes every call that the rules before it left.
    pub fn catches_all(&self) -> bool {
        self.terms.iter().all(|(wanted, term)| match term {
            Term::Count(_) | Term::Circumstance(_) => true,
            _ => !wanted,
        })
    }

    pub fn steps(&self) -> impl Iterator<Item = Step> {
        self.steps.split(';').map(str::trim_ascii).map(|step| {
            let (verb, selectors) = step.split_once(' ').unwrap_or((step, ""));
            Step { verb, selectors }
        })
    }
}

impl Term {
    fn parse(word: &'static str) -> Self {
        match word.split_at_checked(1) {
            Some(("-", "-")) => Self::Dashes,
            Some(("-", _)) => match word.split_once('=') {
                Some((names, values)) => Self::Option { names, values: Some(values) },
                None => Self::Option { names: word, values: None },
            },
            Some(("~", choice)) => Self::Operand(choice),
            Some(("#", count)) => Self::Count(count.parse().unwrap_or_default()),
            Some(("@", name)) => Self::Circumstance(name),
            _ => Self::Subcommand(word),
        }
    }
}

impl Step {
    /// Each selector, and whether it counts only when those before it found nothing.
    pub fn selectors(self) -> impl Iterator<Item = (Selector, bool)> {
        self.selectors.split_ascii_whitespace().map(|word| match word.strip_prefix('?') {
            Some(fallback) => (Selector::parse(fallback), true),
            None => (Selector::parse(word), false),
        })
    }
}

impl Selector {
    fn parse(word: &'static str) -> Self {
        match word {
            "$*" => Self::Operands { first: 0, only: false },
            "$last" => Self::Last,
            "$--" => Self::AfterDashes,
            "$rest" => Self::Rest,
            "$input" => Self::Input,
            _ if word.starts_with('-') => Self::Values(word),
            _ if word.ends_with('=') => Self::Keyed(word),
            _ => match word.strip_prefix('$').map(|n| n.trim_end_matches('.').parse::<usize>()) {
                Some(Ok(number @ 1..)) => {
                    Self::Operands { first: number - 1, only: !word.ends_with("..") }
                }
                _ => Self::Literal(word.trim_matches('\'')),
            },
        }
    }
}
