//! Walks a syntax tree as Bash would run it, with what is known of each value, and notes the effects.
//!
//! Every branch is taken. Each command returns what it would print, so that pipes and substitutions
//! carry values.

mod braces;
mod builtins;
mod definitions;
mod expand;
mod flow;
mod fuel;
mod landing;
mod parameters;
mod redirects;
mod report;
mod simple;
mod variables;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::rc::Rc;

use pinfold_policy::{Action, Effect, Tier};

use crate::files::{Access, Files, Machine};
use crate::programs::Deployment;
use crate::syntax::{self, Problem, Span, SyntaxError};
use crate::value::{self, Arg};
use crate::words::split_name;
use crate::{Analysis, Context};
use definitions::Function;
use fuel::{FUEL, STEP};
pub use variables::{CWD, POSITIONAL};
use variables::{Choices, Variables};

pub struct Interpreter<'a> {
    pub context: &'a Context<'a>,
    source: &'a str,
    analysis: Analysis,
    covered: BTreeMap<PathBuf, bool>,
    pub files: Files<'a>,
    pub machine: Machine,
    pub variables: Variables,
    choices: Choices,
    functions: BTreeMap<String, Vec<Rc<Function>>>,
    aliases: BTreeMap<String, String>,
    /// The functions and aliases that are running, each with the number of forks above it.
    calls: Vec<(String, usize)>,
    forks: usize,
    /// What the current command would read, unless that is the agent's own input.
    pub stdin: Option<Rc<str>>,
    /// Whether output goes to a pipe, a file or a substitution, and not to the agent.
    pub captured: bool,
    /// Where the shell would still be, had the last `cd` failed.
    pub stranded: Option<String>,
    exits_on_error: bool,
    traps: Vec<Arg>,
    running_traps: usize,
    /// What variables and host names have said about the system that is acted on.
    pub deployment: Deployment,
    current: Current,
    frame: Frame,
    depth: usize,
    fuel: usize,
    exceeded: Option<Problem>,
    /// Whether a variable with several values counts as unknown, and a function is followed only a few times.
    in_outline: bool,
    /// The effects that the reads of secret files have if what was read is printed in the end.
    secrets_read: Vec<Effect>,
}

/// The simple command whose effects are being noted.
#[derive(Default)]
struct Current {
    text: Option<String>,
    span: Span,
    /// How many bytes of copies of the text its effects hold.
    copied: usize,
    /// Whether another program starts it or spells its paths, perhaps in another directory.
    is_wrapped: bool,
}

/// Where the text that is being walked lies in the command that is judged.
#[derive(Clone, Copy)]
enum Frame {
    At(usize),
    Within(Span),
}

impl<'a> Interpreter<'a> {
    pub fn new(source: &'a str, context: &'a Context<'a>) -> Self {
        Self {
            context,
            source,
            analysis: Analysis::default(),
            covered: BTreeMap::new(),
            files: Files::new(context),
            machine: Machine::Local,
            variables: Variables::default(),
            choices: Choices::new(false),
            functions: BTreeMap::new(),
            aliases: BTreeMap::new(),
            calls: Vec::new(),
            forks: 0,
            stdin: None,
            captured: false,
            stranded: None,
            exits_on_error: false,
            traps: Vec::new(),
            running_traps: 0,
            deployment: Deployment::default(),
            current: Current::default(),
            frame: Frame::At(0),
            depth: 0,
            fuel: FUEL,
            exceeded: None,
            in_outline: false,
            secrets_read: Vec::new(),
        }
    }

    pub fn run_source(&mut self) {
        match syntax::parse(self.source) {
            Ok(list) if list.is_empty() => self.harm("floor.empty"),
            Ok(list) => {
                if self.list(&list).contains(value::SECRET_FILE) {
                    self.analysis.effects.append(&mut self.secrets_read);
                }
                self.run_traps();
                self.run_uncalled_functions();
                if self.analysis.effects.is_empty() {
                    self.harm("shell.compound");
                }
            }
            Err(error) => {
                let start = self.source.floor_char_boundary(error.offset);
                self.refuse(&error, Span { start, end: self.source.ceil_char_boundary(start + 1) });
            }
        }
    }

    /// Judges a command with too many ways through it again, without telling those ways apart.
    pub fn again_in_outline(self) -> Self {
        let mut outline = Self { in_outline: true, ..Self::new(self.source, self.context) };
        let found = self.analysis.effects.into_iter();
        outline.analysis.effects.extend(found.filter(|it| it.tier == Tier::Dangerous).take(64));
        outline.harm("code.intricate");
        outline.run_source();
        outline
    }

    pub fn file_tool(&mut self, access: Access, path: &str) {
        if path.is_empty() || path.contains('\0') || !value::is_known(path) {
            return self.harm(pinfold_policy::RuleId::BadPath.as_str());
        }
        let text = self.with_tilde(path).into_owned();
        self.touch(access, &Arg { text, span: Span::default() });
    }

    pub fn finish(mut self) -> Analysis {
        if let Some(problem) = self.exceeded.take() {
            // What was noted so far is incomplete, and may be vast.
            self.analysis = Analysis::default();
            self.refuse(&SyntaxError { problem, offset: 0 }, Span::default());
        }
        self.analysis
    }

    fn refuse(&mut self, error: &SyntaxError, span: Span) {
        let (rule, verdict) = if error.problem.is_limit() {
            ("floor.too-large", "is too large to judge")
        } else {
            ("floor.malformed", "is not valid Bash")
        };
        let mut effect = Effect::floor(Action::ShellExec, rule, format!("{verdict}: {error}"));
        if error.problem.is_limit() {
            effect = effect.with_safer("write long text with a file tool, and split long commands");
        }
        effect.span = (span.end > span.start).then_some(span.start..span.end);
        self.analysis.effects.push(effect);
    }

    /// Whether some word of the whole command passes a test.
    pub fn mentions(&mut self, test: impl Fn(&str) -> bool) -> bool {
        self.spend(self.source.len() * 16) && split_name(self.source).iter().any(|word| test(word))
    }

    fn place(&self, span: Span) -> Span {
        match self.frame {
            Frame::At(offset) => Span { start: span.start + offset, end: span.end + offset },
            Frame::Within(whole) => whole,
        }
    }

    fn in_frame<T>(&mut self, frame: Frame, run: impl FnOnce(&mut Self) -> T) -> T {
        let outer = std::mem::replace(&mut self.frame, frame);
        let result = run(self);
        self.frame = outer;
        result
    }

    /// Runs text as shell code in this shell, as `eval` does.
    pub fn run_script(&mut self, script: &Arg) -> String {
        if !self.spend(script.text.len() * 16) {
            return String::new();
        }
        if script.text.contains(value::DOWNLOAD) {
            self.harm("code.downloaded");
        } else if script.text.contains([value::ANY, value::PROCESSES])
            || value::has_secret(&script.text)
        {
            self.harm("code.unseen");
        }
        let written = self.source.get(script.span.start..script.span.end).unwrap_or_default();
        self.spend(written.len());
        let frame = match written.find(&script.text) {
            Some(offset) => Frame::At(script.span.start + offset),
            None => Frame::Within(script.span),
        };
        match syntax::parse_at_depth(&script.text, self.depth) {
            Ok(list) => return self.deeper(|this| this.in_frame(frame, |this| this.list(&list))),
            Err(error) if error.problem.is_limit() => self.exceeded = Some(error.problem),
            // What is missing may be what closes it.
            Err(_) if !value::is_known(&script.text) => self.harm("code.unseen"),
            Err(error) => self.refuse(&error, script.span),
        }
        String::new()
    }

    /// Runs text as shell code in a new shell, which has `args` as `$1` and so on.
    pub fn run_in_new_shell(&mut self, script: &Arg, args: &[Arg]) -> String {
        self.subshell(|this| {
            this.variables.shells += 1;
            this.set_positional(args);
            let output = this.run_script(script);
            this.variables.shells -= 1;
            output
        })
    }

    /// Runs something that cannot change this shell's variables or directory.
    pub fn subshell<T>(&mut self, run: impl FnOnce(&mut Self) -> T) -> T {
        let mark = self.variables.mark();
        let outer =
            (self.machine.clone(), self.stdin.clone(), self.stranded.clone(), self.deployment);
        let traps = std::mem::take(&mut self.traps);
        let result = run(self);
        self.run_traps();
        self.traps = traps;
        (self.machine, self.stdin, self.stranded, self.deployment) = outer;
        self.variables.roll_back(mark);
        result
    }

    /// Runs something on another machine, where it starts in `directory`.
    pub fn elsewhere(&mut self, machine: Machine, directory: &str, run: impl FnOnce(&mut Self)) {
        self.subshell(|this| {
            this.machine = machine;
            this.variables.set(CWD, directory);
            run(this);
        });
    }
}
