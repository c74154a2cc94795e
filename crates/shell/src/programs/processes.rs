//! Signals.

use crate::interpreter::Interpreter;
use crate::table::Call;
use crate::value::{Arg, PROCESSES};
use crate::words::Words;

/// Services that other people and programs depend on.
const SERVICES: Words = Words(
    "sshd systemd init dockerd containerd postgres mysqld mariadbd mongod redis-server nginx apache2
    httpd Xorg tmux code",
);
/// Development servers, watchers and test tools, which an agent starts and stops all day.
const DEVELOPMENT_TOOLS: Words = Words(
    "vite webpack webpack-dev-server next-server nodemon esbuild jest vitest storybook uvicorn
    runserver http.server pytest chromedriver",
);

/// `kill`, whose first option is the signal. A later `-1` is every process.
pub fn kills(shell: &mut Interpreter, call: &mut Call, _: &[Arg]) {
    let texts: Vec<_> = call.args.iter().map(|arg| arg.text.as_str()).collect();
    let (signal, targets) = match texts.as_slice() {
        ["-s" | "-n" | "--signal", signal, targets @ ..] => (*signal, targets),
        [signal, targets @ ..] if signal.starts_with('-') => {
            (signal.trim_start_matches('-'), targets)
        }
        targets => ("", targets),
    };
    call.classed = true;
    shell.harm(if matches!(signal, "0" | "l" | "L" | "list") {
        "program.read"
    } else if targets.iter().any(|target| matches!(*target, "-1" | "1")) {
        "floor.kill-all"
    } else if targets.iter().any(|target| target.contains(PROCESSES)) {
        "process.kill-by-name"
    } else {
        "program.work"
    });
}

/// Whether a pattern is narrow enough to mean one job, rather than every `node` or `python`.
fn is_narrow(call: &Call, pattern: &str) -> bool {
    let is_command_line = call.has("-f|--full") && pattern.contains([' ', '/', '.', '_', '-']);
    let names_service = pattern.split([' ', '/', ':', '|']).any(|word| SERVICES.has(word));
    let has_substance = pattern.chars().filter(char::is_ascii_alphabetic).count() > 4;
    !names_service && (is_command_line && has_substance || DEVELOPMENT_TOOLS.has(pattern))
}

/// `pkill` and `killall`, and `pgrep`, whose output may be handed to `kill`.
pub fn kills_by_name(shell: &mut Interpreter, call: &mut Call, patterns: &[Arg]) {
    let are_children =
        call.args.iter().any(|arg| matches!(&*arg.text, "-P" | "--parent" | "-F" | "--pidfile"));
    let narrow = are_children
        || !patterns.is_empty() && patterns.iter().all(|arg| is_narrow(call, &arg.text));
    if call.name == "pgrep" {
        call.output = (!narrow).then(|| PROCESSES.into());
    } else if patterns.iter().any(|arg| matches!(&*arg.text, "." | ".*" | "" | "systemd" | "init"))
    {
        shell.harm("floor.kill-all");
    } else if !narrow {
        super::steps::harm(shell, call, "process.kill-by-name");
    }
}
