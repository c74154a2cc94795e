//! Programs that run shell code: from their arguments, their input or a file.

use super::{code, tasks};
use crate::files::Access;
use crate::interpreter::Interpreter;
use crate::table::Call;
use crate::value::{AMBIENT, ANY, Arg, DOWNLOAD, base_name, is_known, is_mark, is_secret};

/// Runs the arguments, joined by spaces, as shell code.
pub fn script(shell: &mut Interpreter, call: &mut Call, words: &[Arg]) {
    if let Some(script) = Arg::joined(words) {
        call.classed = true;
        shell.harm("program.launch");
        call.output = Some(shell.run_in_new_shell(&script, &[script.with(AMBIENT)]));
    }
}

/// Runs each argument as shell code, for a program that does more than start it.
pub fn scripts(shell: &mut Interpreter, call: &mut Call, scripts: &[Arg]) {
    for code in scripts {
        shell.harm("program.work");
        script(shell, call, std::slice::from_ref(code));
    }
}

/// `sh` and its kin, which take code from `-c`, from a file, or from their input.
pub fn shell(shell: &mut Interpreter, call: &mut Call, operands: &[Arg]) {
    call.classed = true;
    shell.harm("program.launch");
    if call.args.iter().take(call.args.len() - operands.len()).any(|option| !is_known(&option.text))
    {
        shell.harm("code.unseen");
    }
    // `+o NAME` and `+e` are options too.
    let mut operands = operands;
    while let [first, rest @ ..] = operands
        && (first.text.starts_with('+') || first.text == "-")
    {
        operands = rest.get(usize::from(first.text.ends_with(['o', 'O']))..).unwrap_or_default();
    }
    let output = match operands {
        [option, code, rest @ ..] if option.text.starts_with('-') && option.text.ends_with('c') => {
            shell.run_in_new_shell(code, rest.get(1..).unwrap_or_default())
        }
        [code, rest @ ..] if call.has("-c") => {
            if let Some(name) = rest.first() {
                shell.variables.set("0", &name.text);
                shell.variables.export("0");
            }
            shell.run_in_new_shell(code, rest.get(1..).unwrap_or_default())
        }
        [file, args @ ..] if !call.has("-s") => run_script_file(shell, file, args, true),
        args => {
            let code = shell.input_arg();
            shell.stdin = shell.stdin.as_ref().map(|_| ANY.to_string().into());
            if shell.stdin.is_some() {
                shell.run_in_new_shell(&code, args)
            } else {
                shell.harm("code.interactive");
                String::new()
            }
        }
    };
    call.output = Some(output);
}

pub fn source(shell: &mut Interpreter, call: &mut Call, operands: &[Arg]) {
    if let Some((file, args)) = operands.split_first() {
        call.output = Some(run_script_file(shell, file, args, false));
    }
}

/// Whether text is that of a file on disk, of which nothing is known.
pub fn is_on_disk(file: &Arg, text: &str) -> bool {
    let is_stream = file.text.starts_with("/dev/") || file.text.starts_with("/proc/");
    !is_stream && file.text != "-" && text.chars().all(|c| matches!(c, ANY | '\n') || is_secret(c))
}

fn run_script_file(
    shell: &mut Interpreter,
    file: &Arg,
    args: &[Arg],
    in_new_shell: bool,
) -> String {
    let text = shell.read(Access::Open, file);
    if is_on_disk(file, &text) {
        shell.harm("program.script");
        tasks::by_name(shell, &file.with(format!("./{}", file.text)), args);
        ANY.into()
    } else if in_new_shell {
        shell.run_in_new_shell(&file.with(text), args)
    } else {
        shell.run_script(&file.with(text))
    }
}

impl Interpreter<'_> {
    /// Runs a program by its path, if the command itself wrote it or it is a link to a system program.
    pub fn run_file(&mut self, program: &Arg, args: &[Arg]) -> Option<String> {
        let target = self.target(Access::Open, &program.text);
        let name = base_name(&target.path);
        if target.path.starts_with("/usr/bin/") && name != base_name(&program.text) {
            self.listed(name, args);
        }
        if target.path.starts_with("/etc/init.d/") {
            return self.listed("service", &[&[program.with(name)], args].concat());
        }
        let text = self.files.content(&target);
        if text.contains(DOWNLOAD) {
            self.harm("code.downloaded");
        }
        if text.chars().all(|c| is_mark(c) || c == '\n') {
            return None;
        }
        let first_line = text.lines().next().and_then(|line| line.strip_prefix("#!"));
        let interpreter = first_line
            .and_then(|line| line.split(' ').map(base_name).rfind(|w| !w.starts_with('-')));
        Some(match interpreter.filter(|name| !name.ends_with("sh")) {
            Some(name) => {
                code::scan(self, name, &program.with(text.as_str()));
                ANY.into()
            }
            None => self.run_in_new_shell(&program.with(text.as_str()), args),
        })
    }
}
