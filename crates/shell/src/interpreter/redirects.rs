//! Where a command's input comes from, and where its output goes.

use std::rc::Rc;

use super::Interpreter;
use crate::files::Access;
use crate::syntax::{Redirect, Target, Word};
use crate::value::{ANY, Arg, has_secret, weight};
use crate::words::Words;

/// Commands that may print nothing by design.
const SILENT: Words = Words(": true false echo printf cat");
/// What is written to these still reaches the agent.
const AGENTS_OWN: Words = Words("/dev/stdout /dev/stderr /dev/tty /dev/fd/1 /dev/fd/2");

impl Interpreter<'_> {
    /// Runs a command under its redirections. `argv` is a simple command's.
    pub(super) fn redirected(
        &mut self,
        redirects: &[Redirect],
        argv: Option<&[Arg]>,
        run: impl FnOnce(&mut Self) -> String,
    ) -> String {
        if redirects.is_empty() {
            return run(self);
        }
        let outer = (self.stdin.clone(), self.captured);
        let mut outputs = Vec::new();
        for redirect in self.affordable(redirects, 16) {
            self.redirect(redirect, &mut outputs);
        }
        let takes_stdout =
            outputs.iter().any(|(_, file, is_stdout)| *is_stdout && !AGENTS_OWN.has(&file.text));
        self.captured |= takes_stdout;
        let output = run(self);
        let cost = redirects.len() + argv.map_or(0, weight);
        for (mut access, file, is_stdout) in outputs {
            if !self.spend(cost) {
                break;
            }
            let is_lost = |argv| loses(argv, redirects, &file, &output);
            if access == Access::Write && is_stdout && argv.is_some_and(is_lost) {
                access = Access::Empty;
            }
            let program = argv.and_then(<[Arg]>::first).map_or("", |program| &program.text);
            if is_socket(&file.text) && program.ends_with("sh") {
                self.harm("floor.reverse-shell");
            }
            if is_socket(&file.text) && has_secret(&output) {
                self.harm("floor.credential-upload");
            }
            self.write(access, &file, if is_stdout { output.clone() } else { ANY.into() });
        }
        (self.stdin, self.captured) = outer;
        if takes_stdout { String::new() } else { output }
    }

    fn redirect(&mut self, redirect: &Redirect, outputs: &mut Vec<(Access, Arg, bool)>) {
        let is_stdout = redirect.descriptor.is_none_or(|descriptor| descriptor == 1);
        let input = match &redirect.target {
            Target::Read(word) => {
                let files = self.redirect_files(redirect, word);
                files.iter().map(|file| self.read(Access::Open, file)).collect()
            }
            Target::HereString(word) => self.expand_unsplit(&word.parts) + "\n",
            Target::HereDocument(body) => {
                self.expand_unsplit(body.get().map_or(&[], |parts| parts))
            }
            Target::CopyInput(word) => {
                self.expand_unsplit(&word.parts);
                ANY.into()
            }
            Target::Overwrite(word) | Target::Append(word) | Target::CopyOutput(word) => {
                let copies = matches!(redirect.target, Target::CopyOutput(_));
                let appends = matches!(redirect.target, Target::Append(_));
                for file in self.redirect_files(redirect, word) {
                    if copies && file.text.bytes().all(|byte| byte.is_ascii_digit() || byte == b'-')
                    {
                        continue;
                    }
                    // Bash expands the word after `>&` a second time.
                    if copies && file.text.contains(['$', '`']) {
                        self.expand_again(&file.text);
                    }
                    let access = if appends { Access::Edit } else { Access::Write };
                    outputs.push((access, file, is_stdout));
                }
                return;
            }
        };
        if redirect.descriptor.is_none_or(|descriptor| descriptor == 0) {
            self.stdin = Some(Rc::from(input));
        }
    }

    fn redirect_files(&mut self, redirect: &Redirect, word: &Word) -> Vec<Arg> {
        let mut files = Vec::new();
        self.expand_word(word, &mut files);
        for file in &mut files {
            file.span = self.place(redirect.span);
            if is_socket(&file.text) {
                self.harm("net.socket");
            }
        }
        files
    }
}

fn is_socket(path: &str) -> bool {
    path.starts_with("/dev/tcp/") || path.starts_with("/dev/udp/")
}

/// Whether writing a command's output over a file only loses what it held: the command prints nothing
/// by design, or was to read that very file, or prints an old version of it.
fn loses(argv: &[Arg], redirects: &[Redirect], file: &Arg, output: &str) -> bool {
    let Some((program, args)) = argv.split_first() else { return true };
    let has_document = redirects.iter().any(|each| matches!(each.target, Target::HereDocument(_)));
    let names_file = |arg: &Arg| arg.text.rsplit(':').next() == Some(&file.text);
    SILENT.has(&program.text) && output.trim().is_empty() && !has_document
        || !matches!(program.text.as_str(), "echo" | "printf") && args.iter().any(names_file)
}
