//! Simple commands: assignments, and the way from a first word to what it names.

use super::{Current, Interpreter, STEP};
use crate::files::Access;
use crate::syntax::{Assignment, Command, Span, Word, is_name};
use crate::value::{AMBIENT, ANY, Arg, BREAK, SETUP, base_name, derived, is_known, shown};
use crate::words::{Words, has_wildcard};

/// Variables that hold a command, which some program will run.
const COMMANDS: Words = Words(
    "PAGER MANPAGER GIT_PAGER EDITOR VISUAL GIT_EDITOR GIT_SEQUENCE_EDITOR GIT_SSH GIT_SSH_COMMAND
    GIT_EXTERNAL_DIFF GIT_ASKPASS SSH_ASKPASS GIT_PROXY_COMMAND RSYNC_RSH BROWSER PROMPT_COMMAND",
);
const PROMPTS: Words = Words("PS0 PS1 PS2 PS4 BASH_ENV ENV");
/// Variables that change which code a program runs.
const STEERING: Words = Words(
    "PATH IFS CDPATH GLOBIGNORE SHELLOPTS BASHOPTS HOME LD_* DYLD_* GCONV_PATH PYTHONPATH PYTHONHOME
    PYTHONSTARTUP NODE_OPTIONS NODE_PATH PERL5* RUBYOPT RUBYLIB RUSTC_*WRAPPER JAVA_TOOL_OPTIONS
    GIT_CONFIG* GIT_DIR GIT_EXEC_PATH LESSOPEN LESSCLOSE RIPGREP_CONFIG_PATH BASH_* XDG_CONFIG_HOME",
);
/// Variables that only change how output looks.
const COSMETIC: Words = Words("LC_* LANG LANGUAGE TZ NO_COLOR TERM COLUMNS");
const SYSTEM_DIRECTORIES: Words = Words("/bin /usr/bin /sbin /usr/sbin /usr/local/bin");

impl Interpreter<'_> {
    pub(super) fn simple(
        &mut self,
        command: &Command,
        assignments: &[Assignment],
        words: &[Word],
    ) -> String {
        let span = self.place(command.span);
        let is_wrapped = self.variables.shells > 0;
        let current = Current { span, is_wrapped, ..Current::default() };
        let outer = std::mem::replace(&mut self.current, current);
        let first_effect = self.analysis.effects.len();
        let deployment = self.deployment;
        let argv = self.expand_command(words);
        let mut shadowed = Vec::new();
        for assignment in assignments {
            shadowed.push((&assignment.name, self.variables.saved(&assignment.name)));
            self.assignment(assignment);
            if !argv.is_empty() {
                self.variables.export(&assignment.name);
            }
        }
        self.name_command(&argv, first_effect);
        let output =
            self.redirected(&command.redirects, Some(&argv), |this| match argv.as_slice() {
                // As in `$(<file)`.
                [] if assignments.is_empty() => this.stdin.as_deref().unwrap_or_default().into(),
                [] => String::new(),
                _ => this.dispatch(&argv, true),
            });
        if !argv.is_empty() {
            for (name, old) in shadowed.into_iter().rev() {
                self.variables.restore(name, old);
            }
            if argv.first().is_none_or(|program| program.text != "export") {
                self.deployment = deployment;
            }
        }
        self.current = outer;
        output
    }

    fn expand_command(&mut self, words: &[Word]) -> Vec<Arg> {
        let Some((program, rest)) = words.split_first() else { return Vec::new() };
        if matches!(program.bare(), Some("export" | "local" | "declare" | "typeset" | "readonly")) {
            let unsplit = |word: &Word| Arg {
                text: self.expand_unsplit(&word.parts),
                span: self.place(word.span),
            };
            return words.iter().map(unsplit).collect();
        }
        let mut argv = Vec::with_capacity(words.len());
        self.expand_word(program, &mut argv);
        if !program.parts.iter().all(crate::syntax::Part::is_literal) || argv.len() != 1 {
            self.harm("shell.indirect-program");
        }
        for word in rest.iter() {
            self.expand_word(word, &mut argv);
        }
        argv
    }

    /// Gives the command its text, which rules select on, also in the effects noted since `first`.
    fn name_command(&mut self, argv: &[Arg], first: usize) {
        let Some((program, args)) = argv.split_first() else { return };
        let mut text = String::from(system_name(&program.text).unwrap_or(&program.text));
        for arg in args.iter() {
            text.extend([" ", &arg.text]);
        }
        self.spend(text.len());
        self.current.text = Some(if is_known(&text) { text } else { shown(&text).into_owned() });
        for effect in self.analysis.effects.iter_mut().skip(first) {
            if effect.subject.command.is_none() && effect.subject.host.is_none() {
                effect.subject.command = self.current.copy();
            }
        }
    }

    fn assignment(&mut self, assignment: &Assignment) {
        let Assignment { name, subscript, append, value } = assignment;
        let mut text = self.expand_unsplit(&value.parts);
        if let Some(subscript) = subscript {
            self.arithmetic(subscript);
        }
        let is_array = matches!(value.parts.first(), Some(crate::syntax::Part::Array(_)));
        if *append || subscript.is_some() {
            let old = self.value_of(name);
            let separator = (is_array || subscript.is_some()).then_some(BREAK);
            if !old.chars().eq([AMBIENT]) {
                text = old + &String::from_iter(separator) + &text;
            }
        }
        self.assign(name, &text);
    }

    pub fn assign(&mut self, name: &str, value: &str) {
        self.spend(name.len());
        self.latent_code(value);
        self.deployment.learn(value);
        let is_environment = name.starts_with(|c: char| c.is_ascii_uppercase());
        if is_environment && name.ends_with("PAGER") && matches!(value, "" | "cat" | "less") {
            self.harm("shell.assignment");
        } else if is_environment && COMMANDS.has(name) {
            self.harm("shell.steering");
            self.run_in_new_shell(&self.implied(value), &[]);
        } else if is_environment && PROMPTS.has(name) {
            self.harm("shell.steering");
            self.expand_again(&crate::syntax::unescape(value));
        } else if is_environment && STEERING.matches(name) {
            self.harm("shell.steering");
        } else if !COSMETIC.matches(name) {
            self.harm("shell.assignment");
        }
        self.store(name, value);
    }

    /// Sets what a builtin was told to, which may be an element of an array, or no variable at all.
    pub(super) fn store(&mut self, target: &str, value: &str) {
        match target.split_once('[').map_or(target, |(name, _)| name) {
            name if !is_known(name) => self.variables.distrusted = true,
            name if !is_name(name) => {}
            name if name == target => self.variables.set(name, value),
            name => self.variables.set(name, &derived([value])),
        }
    }

    /// Runs a program with its arguments, as a wrapper does.
    pub fn run_program(&mut self, argv: &[Arg]) -> String {
        let (Some(first), Some(last)) = (argv.first(), argv.last()) else { return String::new() };
        let span = Span { start: first.span.start, end: last.span.end.max(first.span.end) };
        self.deeper(|this| {
            let current = Current { span, is_wrapped: true, ..Current::default() };
            let outer = std::mem::replace(&mut this.current, current);
            this.spend(argv.len() * STEP / 4);
            this.name_command(argv, usize::MAX);
            let output = this.dispatch(argv, false);
            this.current = outer;
            output
        })
    }

    fn dispatch(&mut self, argv: &[Arg], by_shell: bool) -> String {
        let Some((program, args)) = argv.split_first() else { return String::new() };
        // What any program prints is taken to be made from its input.
        if !self.spend(self.stdin.as_deref().map_or(0, str::len) / 16) {
            return String::new();
        }
        let name = base_name(&program.text);
        if !is_known(name) || has_wildcard(name) && !matches!(name, "[" | "[[") {
            return self.computed_program(program, args);
        }
        // A definition may not have been reached, so the program of that name is judged as well.
        let defined = if by_shell { self.call_defined(&program.text, args) } else { None };
        let mut output = None;
        if system_name(&program.text).is_none() {
            self.harm("shell.local-program");
            output = self.run_file(program, args);
        }
        let output =
            output.or_else(|| self.builtin(name, args)).or_else(|| self.listed(name, args));
        match (defined, output) {
            (Some(defined), _) => {
                self.harm("shell.compound");
                defined
            }
            (None, Some(output)) => output,
            (None, None) => self.unlisted(program, args),
        }
    }

    fn computed_program(&mut self, program: &Arg, args: &[Arg]) -> String {
        if program.text.chars().eq([SETUP]) {
            self.harm("shell.setup");
            return String::new();
        }
        self.harm("code.computed-program");
        // If it is `rm`, as its options suggest, the operands tell how bad that would be.
        if args.first().is_some_and(|option| matches!(option.text.as_str(), "-rf" | "-fr")) {
            for path in args.iter().skip(1) {
                self.touch(Access::Delete, path);
            }
        }
        ANY.into()
    }
}

/// The name of a program that is found on the path or in a system directory.
fn system_name(program: &str) -> Option<&str> {
    match program.rsplit_once('/') {
        Some((directory, name)) => SYSTEM_DIRECTORIES.has(directory).then_some(name),
        None => Some(program),
    }
}
