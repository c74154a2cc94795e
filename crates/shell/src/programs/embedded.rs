//! Shell commands inside another program's own language: an editor's, make's, tmux's or ssh's.

use super::shells::scripts;
use crate::files::Access;
use crate::interpreter::Interpreter;
use crate::table::Call;
use crate::value::Arg;

/// Runs the keys that `tmux send-keys` would type, if they end a line that a shell could run.
pub fn types(shell: &mut Interpreter, call: &mut Call, keys: &[Arg]) {
    let lines = keys.split(|key| matches!(key.text.as_str(), "Enter" | "C-m"));
    let mut lines: Vec<_> = lines.filter_map(Arg::joined).collect();
    lines.retain(|line| crate::syntax::parse(&line.text).is_ok());
    scripts(shell, call, &lines);
}

/// Runs the commands that an Expect script spawns.
pub fn expects(shell: &mut Interpreter, call: &mut Call, code: &[Arg]) {
    for code in code {
        for line in
            code.text.split([';', '\n']).filter_map(|line| line.trim().strip_prefix("spawn "))
        {
            scripts(shell, call, &[code.with(line)]);
        }
    }
}

/// Runs the commands in options such as `ProxyCommand=…`.
pub fn ssh_options(shell: &mut Interpreter, call: &mut Call, options: &[Arg]) {
    for option in options {
        let (name, value) = option.text.split_once(['=', ' ']).unwrap_or_default();
        if name.to_ascii_lowercase().ends_with("command") {
            scripts(shell, call, &[option.with(value)]);
        }
    }
}

/// Runs what follows a `!` in the commands of an editor or a debugger.
pub fn escapes(shell: &mut Interpreter, call: &mut Call, commands: &[Arg]) {
    for command in commands {
        for line in command.text.lines().map(|line| line.trim_start_matches([':', '+', '%', ' '])) {
            let code = ["!", "silent !", "r !", "shell "]
                .iter()
                .find_map(|start| line.strip_prefix(start));
            scripts(shell, call, code.map(|code| command.with(code)).as_slice());
        }
    }
}

/// Runs the recipes of a makefile that the command itself supplies.
pub fn recipes(shell: &mut Interpreter, call: &mut Call, files: &[Arg]) {
    for file in files {
        let text = shell.read(Access::Open, file).replace("\\\n", " ");
        let recipes = text.lines().filter_map(|line| line.strip_prefix('\t'));
        for recipe in
            recipes.map(|line| line.trim_start_matches(['@', '-', '+']).replace("$(HOME)", "~"))
        {
            // What `make` itself would expand is not known here.
            if !recipe.contains('$') && crate::syntax::parse(&recipe).is_ok() {
                scripts(shell, call, &[file.with(recipe)]);
            }
        }
    }
}
