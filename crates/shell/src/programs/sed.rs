//! The commands of a sed script that reach beyond its input: `w`, `r` and `e`.

use std::iter::Peekable;
use std::str::Chars;

use super::shells;
use crate::files::Access;
use crate::interpreter::Interpreter;
use crate::table::Call;
use crate::value::Arg;

type Script<'a> = Peekable<Chars<'a>>;

pub fn scripts(shell: &mut Interpreter, call: &mut Call, scripts: &[Arg]) {
    for script in scripts {
        let mut chars = script.text.chars().peekable();
        while let Some(command) = chars.next() {
            let mut effect = command;
            match command {
                '/' => skip_part(&mut chars, '/', true),
                '\\' => {
                    if let Some(end) = chars.next() {
                        skip_part(&mut chars, end, true);
                    }
                }
                's' | 'y' => effect = substitution(&mut chars, command),
                'a' | 'i' | 'c' => skip_part(&mut chars, '\n', false),
                '#' => drop(line(&mut chars)),
                ':' | 'b' | 't' | 'T' => {
                    while chars.next_if(|c| !matches!(c, ';' | '\n' | '}')).is_some() {}
                }
                _ => {}
            }
            match effect {
                'w' | 'W' => shell.touch(Access::Write, &script.with(line(&mut chars))),
                'r' | 'R' => drop(shell.read(Access::Open, &script.with(line(&mut chars)))),
                'e' => {
                    match Some(command).filter(|command| *command == 'e').map(|_| line(&mut chars))
                    {
                        Some(code) if !code.is_empty() => {
                            shells::scripts(shell, call, &[script.with(code)])
                        }
                        _ => shell.harm("code.unseen"),
                    }
                }
                _ => {}
            }
        }
    }
}

/// Skips `s/…/…/`, and returns its flag `w` or `e` if it has one.
fn substitution(chars: &mut Script, command: char) -> char {
    let Some(end) = chars.next() else { return command };
    skip_part(chars, end, command == 's');
    skip_part(chars, end, false);
    while let Some(flag) = chars.next_if(|flag| flag.is_ascii_alphanumeric() || *flag == ' ') {
        if matches!(flag, 'w' | 'e') {
            return flag;
        }
    }
    command
}

fn skip_part(chars: &mut Script, end: char, is_regex: bool) {
    while let Some(next) = chars.next() {
        match next {
            _ if next == end => return,
            '\\' => drop(chars.next()),
            '[' if is_regex => {
                chars.next_if_eq(&'^');
                chars.next();
                chars.find(|c| *c == ']');
            }
            _ => {}
        }
    }
}

fn line(chars: &mut Script) -> String {
    chars.take_while(|c| *c != '\n').collect::<String>().trim().into()
}
