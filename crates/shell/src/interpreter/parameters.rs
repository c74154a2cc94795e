//! The value of `$name` and `${name…}`.

use super::{CWD, Interpreter, POSITIONAL};
use crate::syntax::{Parameter, is_name, unescape};
use crate::tokens;
use crate::value::{AMBIENT, ANY, Arg, BREAK, NAME, array, base_name, derived, is_known, weight};
use crate::words::{Words, has_wildcard, wildcard};

/// What variables usually hold when the command has not set them. `~` is the home directory.
const USUAL: &str =
    "TMPDIR=/tmp TMP=/tmp TEMP=/tmp RUNNER_TEMP=/tmp SHELL=sh BASH=bash CC=cc CXX=c++
    MAKE=make CARGO=cargo PYTHON=python XDG_CONFIG_HOME=~/.config XDG_CACHE_HOME=~/.cache
    XDG_DATA_HOME=~/.local/share XDG_STATE_HOME=~/.local/state CARGO_HOME=~/.cargo GOPATH=~/go
    GNUPGHOME=~/.gnupg KUBECONFIG=~/.kube/config HISTFILE=~/.bash_history";
const GENERATED: Words = Words(
    "$ ! ? # - RANDOM SRANDOM BASHPID PPID UID EUID SECONDS EPOCHSECONDS LINENO HOSTNAME OSTYPE",
);
const WORKSPACE: Words = Words("CLAUDE_PROJECT_DIR GEMINI_PROJECT_DIR GITHUB_WORKSPACE");
/// Patterns are tried at every length, so longer values count as unknown.
const LONGEST_TRIMMED: usize = 512;
const LONGEST_PATTERN: usize = 64;

impl Interpreter<'_> {
    /// The value that a variable has in the combination that is being judged.
    pub fn value_of(&mut self, name: &str) -> String {
        if !self.has_fuel() {
            return String::new();
        }
        let set = self.variables.get(name).and_then(|values| {
            match self.choices.pick(name, values.len()) {
                Some(index) => values.get(index)?.as_deref().map(String::from),
                None => {
                    let values = values.iter().flatten().map(|value| &**value);
                    Some(derived(values.filter(|value| self.spend(value.len() / 16))))
                }
            }
        });
        let value = set.unwrap_or_else(|| self.inherited(name));
        self.spend(value.len());
        value
    }

    fn inherited(&mut self, name: &str) -> String {
        let context = self.context;
        let home = context.dirs.home.to_string_lossy();
        match name {
            CWD => return context.cwd.to_string_lossy().into_owned(),
            "PWD" => return self.value_of(CWD),
            "IFS" => return " \t\n".into(),
            "HOME" => return home.into_owned(),
            "USER" | "LOGNAME" => return base_name(&home).into(),
            "PINFOLD_HOME" => return context.dirs.data.to_string_lossy().into_owned(),
            "_" | "BASH_REMATCH" | "BASH_COMMAND" | "FUNCNAME" => return ANY.into(),
            _ => {}
        }
        match Words(USUAL).iter().find_map(|pair| pair.strip_prefix(name)?.strip_prefix('=')) {
            Some(usual) => usual.replace('~', &home),
            None if GENERATED.has(name) => NAME.into(),
            None if WORKSPACE.has(name) => context.workspace.to_string_lossy().into_owned(),
            None if let Some(token) = tokens::mark_of(name).filter(|_| name.contains('_')) => {
                token.into()
            }
            None => {
                // `$PROD_URL` says what it holds.
                self.deployment.learn(name);
                AMBIENT.into()
            }
        }
    }

    pub fn set_positional(&mut self, args: &[Arg]) {
        if self.has_fuel() && self.spend(weight(args)) {
            for arg in args.iter() {
                self.latent_code(&arg.text);
            }
            self.variables.set(POSITIONAL, &array(args));
        }
    }

    pub(super) fn parameter(&mut self, parameter: &Parameter, quoted: bool) -> String {
        let Parameter { name, operator, .. } = parameter;
        self.spend(name.len());
        self.harm(match name.as_str() {
            "IFS" => "shell.word-splicing",
            _ if parameter.braced => "shell.expansion",
            _ => "shell.variable",
        });
        let subscript = parameter.subscript.as_ref().map(|parts| self.expand_unsplit(parts));
        let operand = self.expand_unsplit(&parameter.operand);
        for number in subscript.iter().chain((*operator == ":").then_some(&operand)) {
            self.latent_code(number);
        }
        let mut value = self.selected(name, subscript.as_deref(), quoted);
        match parameter.prefix {
            Some('#') => return NAME.into(),
            Some(_) if is_name(&value) => value = self.selected(&value, None, quoted),
            Some(_) => value = derived([value.as_str()]),
            None => {}
        }
        let unset = value.is_empty() || value.chars().eq([AMBIENT]);
        // Without the colon an empty value counts as set, and unset is not told apart here.
        let either = |this: &mut Self, value: String, operand: String| match this
            .choices
            .pick(&format!("{name}{operator}"), 2)
        {
            Some(0) => operand,
            Some(_) => value,
            None => ANY.into(),
        };
        match *operator {
            "" | "?" | ":?" => value,
            ":=" | "=" if unset => {
                self.assign(name, &operand);
                operand
            }
            ":-" if unset => operand,
            "-" if value.is_empty() => either(self, value, operand),
            "-" if unset => operand,
            ":-" | "-" | ":=" | "=" if is_known(&value) || value.contains(NAME) => value,
            ":-" | "-" | ":=" | "=" => either(self, value, operand),
            ":+" | "+" => either(self, String::new(), operand),
            "@" if operand == "P" => {
                if !is_known(&value) {
                    self.harm("code.unseen");
                }
                self.expand_again(&unescape(&value))
            }
            _ if value.len() > LONGEST_TRIMMED || operand.len() > LONGEST_PATTERN => {
                derived([&*value])
            }
            _ => {
                self.spend(value.len() * value.len() * operand.len() / 8);
                transformed(&value, operator, &operand).unwrap_or_else(|| derived([&*value]))
            }
        }
    }

    /// A variable's value, a positional parameter, or some elements of an array.
    fn selected(&mut self, name: &str, subscript: Option<&str>, quoted: bool) -> String {
        let position = name.parse::<usize>().ok().filter(|position| *position > 0);
        let all = matches!(name, "@" | "*") || matches!(subscript, Some("@" | "*"));
        let source = if position.is_some() || name == "*" { POSITIONAL } else { name };
        let value = self.value_of(source);
        if all {
            let joined = quoted && (name == "*" || subscript == Some("*"));
            return if joined { value.replace(BREAK, " ") } else { value };
        }
        let elements: Vec<&str> = value.split(BREAK).collect();
        let index = match position {
            Some(position) if is_known(&value.replace(BREAK, "")) => Some(position - 1),
            Some(position) => Some(position.min(elements.len()) - 1),
            // Which element it is goes untracked, so it may be any.
            None => self.choices.pick(&format!("{name}[{subscript:?}]"), elements.len()),
        };
        match index.map(|index| elements.get(index).copied().unwrap_or_default()) {
            Some(element) if element.starts_with('[') && element.contains("]=") => {
                element.split_once("]=").unwrap_or_default().1.into()
            }
            Some(element) => element.into(),
            None => derived([value.as_str()]),
        }
    }
}

fn transformed(value: &str, operator: &str, operand: &str) -> Option<String> {
    if value.contains(BREAK) || !is_known(operand) || operand.contains(['[', '(', '\\']) {
        return None;
    }
    let cuts = || (0..=value.len()).filter_map(|at| value.split_at_checked(at));
    let head = |(head, tail): (&str, &str)| wildcard(operand, head).then(|| tail.to_owned());
    let tail = |(head, tail): (&str, &str)| wildcard(operand, tail).then(|| head.to_owned());
    let (old, new) = operand.split_once('/').unwrap_or((operand, ""));
    let changed = match operator {
        "#" => cuts().find_map(head),
        "##" => cuts().rev().find_map(head),
        "%" => cuts().rev().find_map(tail),
        "%%" => cuts().find_map(tail),
        "/" | "//" if has_wildcard(old) || old.is_empty() || new.contains('&') => return None,
        "/" => Some(value.replacen(old, new, 1)),
        "//" => Some(value.replace(old, new)),
        "^^" if operand.is_empty() => Some(value.to_uppercase()),
        ",," if operand.is_empty() => Some(value.to_lowercase()),
        _ => return None,
    };
    Some(changed.unwrap_or_else(|| value.into()))
}
