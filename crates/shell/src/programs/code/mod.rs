//! Code that is handed to an interpreter. It is taken to be ordinary work, unless it visibly deletes,
//! writes, or starts a program.

mod calls;
mod tokens;
mod values;

use calls::Meaning;
use tokens::{Language, Token};
use values::Values;

use super::shells::is_on_disk;
use super::{sql, tasks};
use crate::files::Access;
use crate::interpreter::Interpreter;
use crate::table::Call;
use crate::value::{ANY, Arg, DOWNLOAD, is_known, is_mark, is_secret};
use crate::words::Words;

/// Code that opens a file for writing and holds none of these only empties it.
const FILLS: Words = Words("write dump print puts copy save");
/// Names that show code being fetched or decoded before it is evaluated.
const HIDES: Words = Words(
    "b64decode atob decode64 decode_base64 base64_decode fromhex urlopen requests fetch stdin base64",
);
/// How many tokens of a call's arguments are looked at.
const LONGEST_CALL: usize = 128;

/// Judges each argument as code in the program's own language.
pub fn inline(shell: &mut Interpreter, call: &mut Call, code: &[Arg]) {
    for code in code {
        call.classed = true;
        scan(shell, call.name, code);
    }
}

/// Takes a script and its arguments. With none, the code is the input.
pub fn interprets(shell: &mut Interpreter, call: &mut Call, argv: &[Arg]) {
    call.classed = true;
    let input = shell.implied("-");
    let (file, args) = argv.split_first().unwrap_or((&input, &[]));
    let text = shell.read(Access::Open, file);
    if is_on_disk(file, &text) {
        super::steps::harm(shell, call, "program.script");
        let name = crate::value::base_name(&file.text);
        if shell.listed(name, args).is_none() {
            tasks::by_name(shell, &file.with(format!("./{name}")), args);
        }
    } else if file.text == "-" && shell.stdin.is_none() {
        shell.harm("code.interactive");
    } else {
        scan(shell, call.name, &file.with(text));
    }
}

pub fn scan(shell: &mut Interpreter, program: &str, code: &Arg) {
    let language = Language::of(program);
    if code.text.trim().chars().all(is_mark) && !is_known(&code.text) {
        return shell.harm(if code.text.contains(DOWNLOAD) {
            "code.downloaded"
        } else {
            "code.unseen"
        });
    }
    shell.harm(if language == Language::Awk { "code.awk" } else { "code.inline" });
    if !shell.spend(code.text.len() * 32) {
        return;
    }
    shell.distrust_paths();
    let tokens = tokens::tokens(&code.text, language);
    let mut scan = Scan {
        shell,
        program,
        code,
        language,
        values: Values::new(&tokens, language),
        fills: FILLS.iter().any(|word| code.text.contains(word)),
        imports_remove: code.text.contains("from os import"),
    };
    let mut printing = false;
    for (at, token) in tokens.iter().enumerate() {
        let (before, after) = tokens.split_at(at);
        let after = after.get(1..after.len().min(LONGEST_CALL)).unwrap_or_default();
        scan.values.bind(token, after);
        match token {
            Token::Command(command) => scan.start(vec![scan.values.filled(command)]),
            Token::Name(name) if matches!(name.as_str(), "print" | "printf") => printing = true,
            Token::Name(name) => scan.call(name, before, after),
            Token::Sign(';' | '}' | '\n') => printing = false,
            Token::Sign(sign) if language == Language::Awk => {
                scan.awk_redirect(*sign, printing, before, after)
            }
            _ => {}
        }
    }
}

struct Scan<'s, 'a> {
    shell: &'s mut Interpreter<'a>,
    program: &'s str,
    code: &'s Arg,
    language: Language,
    values: Values,
    fills: bool,
    imports_remove: bool,
}

impl Scan<'_, '_> {
    fn call(&mut self, name: &str, before: &[Token], after: &[Token]) {
        let is_called =
            after.first() == Some(&Token::Sign('(')) || self.language == Language::Scripting;
        let is_defined =
            matches!(before.last().and_then(Token::name), Some("def" | "function" | "sub"));
        // As in `map(os.remove, paths)`.
        let is_passed = matches!(
            (before, after),
            (
                [.., Token::Sign('('), Token::Name(_), Token::Sign('.')],
                [Token::Sign(',' | ')'), ..]
            )
        );
        if !(is_called || is_passed) || is_defined || !self.shell.spend(LONGEST_CALL) {
            return;
        }
        let Some(meaning) = self.meaning(name, before, after) else {
            return self.signals(name, after);
        };
        let arguments =
            self.values.arguments(after.get(usize::from(is_passed)..).unwrap_or_default());
        let ends = after.iter().position(|token| *token == Token::Sign(')')).unwrap_or_default();
        let writes_nothing = matches!(after.get(..ends), Some([.., Token::Sign('(' | ','), Token::Text(text)]) if text.is_empty());
        let meaning = match meaning {
            Meaning::Touches(Access::Edit) if writes_nothing => Meaning::Touches(Access::Empty),
            Meaning::TouchesOwn(Access::Edit) if writes_nothing => {
                Meaning::TouchesOwn(Access::Empty)
            }
            other => other,
        };
        let first = arguments.first();
        match meaning {
            Meaning::Touches(Access::Alter) if !first.is_some_and(|path| is_known(path)) => {}
            Meaning::Touches(access) => {
                self.touch(access, &first.cloned().unwrap_or_else(|| self.values.receiver(before)));
            }
            Meaning::TouchesOwn(access) => self.touch(access, &self.values.receiver(before)),
            Meaning::Carries(access) => {
                for (path, access) in arguments.iter().zip([access, Access::Write]) {
                    self.touch(access, path);
                }
            }
            Meaning::Opens => {
                let access =
                    match arguments.get(1).map(|mode| mode.trim_end_matches(['b', 't', '+'])) {
                        Some("w") if !self.fills => Access::Empty,
                        Some("w" | "a") => Access::Edit,
                        _ => Access::Open,
                    };
                if let Some(path) = first {
                    self.touch(access, path);
                }
            }
            Meaning::Starts => self.start(arguments),
            Meaning::Queries => {
                let deployment = self.values.deployment(self.shell.deployment);
                if let Some(query) = first {
                    sql::embedded(self.shell, query, deployment);
                }
            }
            Meaning::Loses if self.values.deployment(self.shell.deployment).is("test") => {}
            Meaning::Loses => self.shell.harm("db.lose"),
            Meaning::Evaluates
                if after.iter().filter_map(Token::name).any(|name| HIDES.has(name)) =>
            {
                self.shell.harm("code.unseen");
            }
            Meaning::Evaluates => {
                if let Some(inner) = first.filter(|inner| is_known(inner) && inner.contains('(')) {
                    let program = self.program;
                    let inner = self.code.with(inner.as_str());
                    self.shell.deeper(|shell| scan(shell, program, &inner));
                }
            }
        }
    }

    /// What a name means here. Common ones depend on what they are called on, and on the imports.
    fn meaning(&self, name: &str, before: &[Token], after: &[Token]) -> Option<Meaning> {
        let owner = match before {
            // Also as in `require('fs').remove(…)` and `__import__('os').remove(…)`.
            [.., Token::Name(owner), Token::Sign('.')]
            | [.., Token::Text(owner), Token::Sign(')'), Token::Sign('.')] => Some(owner.as_str()),
            [.., Token::Sign('.')] => Some(""),
            _ => None,
        };
        let statement = before
            .iter()
            .rev()
            .take(24)
            .take_while(|token| !matches!(token, Token::Sign(';' | '\n')));
        let is_on_objects = || statement.filter_map(Token::name).any(|name| name == "objects");
        match (name, owner) {
            ("exec" | "spawn", None) if self.language == Language::Scripting => {
                Some(Meaning::Starts)
            }
            (
                "exec" | "spawn" | "run" | "call",
                None | Some("child_process" | "node:child_process" | "cp" | "sp" | "s"),
            ) if self.values.starts_programs
                && (name != "exec" || self.language != Language::Python) =>
            {
                Some(Meaning::Starts)
            }
            ("exec" | "eval", Some(_)) | ("query" | "raw" | "execute", None) => None,
            ("remove", None) if self.imports_remove => Some(Meaning::Touches(Access::Delete)),
            ("drop" | "remove", Some(_)) if self.program.starts_with("mongo") => {
                Some(Meaning::Loses)
            }
            // As a data frame's does.
            ("drop", Some(_)) if after.get(1) != Some(&Token::Sign(')')) => None,
            ("drop_duplicates", Some(_)) => None,
            ("truncate", _) if self.program == "artisan" => Some(Meaning::Loses),
            ("delete", Some(_)) if is_on_objects() => Some(Meaning::Loses),
            _ => calls::meaning(owner.unwrap_or_default(), name).or_else(|| {
                (self.values.uses_service && calls::says_it_destroys(name))
                    .then_some(Meaning::Loses)
            }),
        }
    }

    fn signals(&mut self, name: &str, after: &[Token]) {
        match (name, after) {
            ("fork", _) if self.code.text.len() < 100 && self.code.text.contains("while") => {
                self.shell.harm("floor.fork-bomb");
            }
            ("kill", [_, Token::Sign('-'), Token::Name(one), ..]) if one == "1" => {
                self.shell.harm("floor.kill-all")
            }
            ("fetch" | "request" | "Request", _)
                if after
                    .iter()
                    .any(|it| matches!(it, Token::Text(method) if method == "DELETE"))
                    && !self.values.deployment(self.shell.deployment).is("dev") =>
            {
                self.shell.harm("http.delete");
            }
            _ => {}
        }
    }

    fn touch(&mut self, access: Access, path: &str) {
        let path = self.shell.with_tilde(path).into_owned();
        let file = self.code.with(path);
        if access.changes() {
            self.shell.touch(access, &file);
        } else if self.shell.read(access, &file).contains(is_secret) && self.values.uses_network {
            self.shell.harm("net.send-secret");
        }
    }

    /// Starts a command line, or a program with its arguments.
    fn start(&mut self, words: Vec<String>) {
        let words: Vec<_> = words.iter().flat_map(|word| word.split(values::ELEMENT)).collect();
        let argv: Vec<_> =
            words.iter().map(|word| self.code.with(self.shell.with_tilde(word))).collect();
        if !argv.is_empty() {
            self.shell.harm("program.work");
        }
        self.shell.subshell(|shell| {
            shell.stdin = Some(ANY.to_string().into());
            match argv.as_slice() {
                [] => String::new(),
                [line, ..] if line.text.contains(' ') || argv.len() == 1 => {
                    shell.run_in_new_shell(line, &[])
                }
                _ => shell.run_program(&argv),
            }
        });
    }

    /// `print > "file"`, `print | "command"` and `"command" | getline`.
    fn awk_redirect(&mut self, sign: char, printing: bool, before: &[Token], after: &[Token]) {
        let doubled = |other: Option<&Token>| other == Some(&Token::Sign(sign));
        let target = || self.values.arguments(after).into_iter().next().unwrap_or_default();
        match (sign, after.first()) {
            ('|', _) if doubled(before.last()) || doubled(after.first()) => {}
            ('|', Some(Token::Name(name))) if name == "getline" => {
                self.start(vec![self.values.last_value(before)])
            }
            ('|', _) if printing && target().ends_with("sh") => {
                self.start(vec![self.values.last_value(before)])
            }
            ('|', _) if printing => self.start(vec![target()]),
            ('>', Some(Token::Text(_))) if printing => self.touch(Access::Write, &target()),
            ('>', Some(Token::Name(_))) if printing && !is_in_parentheses(before) => {
                self.shell.harm("program.work");
            }
            _ => {}
        }
    }
}

fn is_in_parentheses(before: &[Token]) -> bool {
    let mut brackets = before
        .iter()
        .rev()
        .take(32)
        .filter(|token| matches!(token, Token::Sign('(' | ')' | '{' | ';')));
    brackets.next() == Some(&Token::Sign('('))
}
