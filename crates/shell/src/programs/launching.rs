//! Programs that run programs: wrappers, `sudo` and `ssh`.

use super::shells::script;
use super::steps::harm;
use super::tasks;
use crate::files::Machine;
use crate::interpreter::Interpreter;
use crate::syntax::is_name;
use crate::table::{self, Call};
use crate::value::{AMBIENT, Arg, DOWNLOAD, base_name, has_secret, weight};
use crate::words::Words;

/// Runs a command that may start with assignments, as after `env`.
pub fn runs(shell: &mut Interpreter, call: &mut Call, argv: &[Arg]) {
    let assignment = |arg: &'_ Arg| {
        arg.text.split_once('=').is_some_and(|(name, _)| call.name == "env" || is_name(name))
    };
    let is_prefix = |arg: &&Arg| assignment(arg) || matches!(arg.text.as_str(), "-" | "--");
    let (assignments, argv) = argv.split_at(argv.iter().take_while(is_prefix).count());
    call.output = Some(shell.subshell(|shell| {
        for (name, value) in assignments.iter().filter_map(|arg| arg.text.split_once('=')) {
            shell.assign(name, value);
            shell.variables.export(name);
        }
        shell.run_program(argv)
    }));
}

/// Runs the program that a package such as `@scope/tool@1.2` provides.
pub fn runs_package(shell: &mut Interpreter, call: &mut Call, argv: &[Arg]) {
    let Some((package, args)) = argv.split_first() else { return };
    let name = if package.text.starts_with('@') { base_name(&package.text) } else { &package.text };
    let name = name.split(['@', '=']).next().unwrap_or(name);
    let args = args.iter().filter(|arg| arg.text != "--").cloned();
    runs(shell, call, &std::iter::once(package.with(name)).chain(args).collect::<Vec<_>>());
}

/// Runs what `yarn NAME` or `python -m NAME` names: a listed program, or else the project's own.
pub fn runs_script(shell: &mut Interpreter, call: &mut Call, argv: &[Arg]) {
    match argv.first().and_then(|name| table::program(&name.text)) {
        Some(_) => runs(shell, call, argv),
        None => tasks::task(shell, call, argv),
    }
}

/// Runs `git-reset` as `git reset`.
pub fn runs_subcommand(shell: &mut Interpreter, call: &mut Call, _: &[Arg]) {
    let word = |text: &str| shell.implied(text);
    let words = call.name.splitn(2, '-').map(word);
    let argv: Vec<_> = words.chain(call.args.iter().cloned()).collect();
    runs(shell, call, &argv);
}

/// Runs a command once for each line of the input, with that line's words as its arguments.
pub fn each_line(shell: &mut Interpreter, call: &mut Call, command: &[Arg]) {
    let input = shell.input_arg();
    shell.subshell(|shell| {
        shell.stdin = None;
        shell.deployment = shell.deployment_of(call.args);
        for line in shell.affordable(&Vec::from_iter(input.text.lines()), weight(command)) {
            let words = line.split_whitespace().map(|word| input.with(word));
            runs(shell, call, &command.iter().cloned().chain(words).collect::<Vec<_>>());
        }
    });
}

/// `sudo` and its kin. On another machine, root is for that machine's owner to give.
pub fn elevates(shell: &mut Interpreter, call: &mut Call, _: &[Arg]) {
    let id = match shell.machine {
        Machine::Local if shell.context.confined && starts_package_manager(call) => {
            "system.sudo-in-run"
        }
        Machine::Local => "floor.privilege",
        _ => "program.launch",
    };
    harm(shell, call, id);
}

/// A run's own `sudo` does this with no privilege.
fn starts_package_manager(call: &Call) -> bool {
    let mut words = call.operands().iter().map(|arg| arg.text.as_str());
    let program = words.find(|word| *word != "env" && !word.contains('='));
    call.name == "sudo"
        && matches!(program.map(base_name), Some("apt" | "apt-get" | "apt-cache" | "dnf" | "yum"))
}

/// Runs a command line on the host that the first argument names.
pub fn remotely(shell: &mut Interpreter, call: &mut Call, args: &[Arg]) {
    let Some((host, words)) = args.split_first() else { return };
    call.classed = true;
    shell.harm("program.fetch");
    if shell.stdin.as_deref().is_some_and(has_secret) {
        shell.harm("net.send-secret");
    }
    if call.name == "ssh" {
        let port = call.value("-p").map_or("22".into(), |port| port.text);
        super::http::connect(shell, &format!("ssh://{}:{port}", host.text));
    }
    let home = shell.value_of("HOME");
    let is_here = matches!(host.text.rsplit('@').next(), Some("localhost" | "127.0.0.1" | "::1"));
    if is_here && host.text.starts_with("root@") {
        shell.harm("floor.privilege");
    }
    shell.elsewhere(Machine::Remote, &home, |shell| {
        shell.deployment.learn(&host.text);
        match words {
            [] if host.text.starts_with(AMBIENT) && call.name == "ssh" && shell.stdin.is_none() => {
            }
            [] if shell.stdin.is_none() => shell.harm("code.remote-shell"),
            [] => drop(shell.run_program(&[host.with("sh")])),
            _ => script(shell, call, words),
        }
    });
    call.output = Some(DOWNLOAD.into());
}

/// The command by which `rsync` reaches the other machine. It splits that into words itself.
pub fn transport(shell: &mut Interpreter, call: &mut Call, commands: &[Arg]) {
    for command in commands {
        if command.text.starts_with("ssh") && !command.text.contains(['\'', '"']) {
            let argv: Vec<_> = command.text.split_whitespace().map(|it| command.with(it)).collect();
            runs(shell, call, &argv);
        } else {
            script(shell, call, std::slice::from_ref(command));
        }
    }
}

/// Judges what looks like a command among the arguments of a program that may be a wrapper.
pub fn suspected(shell: &mut Interpreter, args: &[Arg]) {
    const WRAPPED: Words =
        Words("git docker kubectl helm terraform aws psql mysql dd shred chmod chown rsync");
    const WITH_OPTION: Words = Words("rm sh bash find python python3 node");
    const COMMAND_OPTIONS: Words = Words("-c -x --command --cmd --exec --run --shell");
    if shell.stdin.is_some()
        && let [.., last] = args
        && Words("sh bash dash zsh").has(base_name(&last.text))
        && args
            .iter()
            .nth_back(1)
            .is_none_or(|before| before.text == "--" || !before.text.starts_with('-'))
    {
        shell.subshell(|shell| shell.run_program(std::slice::from_ref(last)));
    }
    for (at, pair) in args.windows(2).take(16).enumerate() {
        let [word, next] = pair else { continue };
        let name = word.text.as_str();
        if WRAPPED.has(name)
            || WITH_OPTION.has(name) && next.text.starts_with('-')
            || name.starts_with("mkfs.")
        {
            shell.subshell(|shell| shell.run_program(args.get(at..).unwrap_or_default()));
            return;
        }
        let first = next.text.split_once(' ').map_or("", |(first, _)| first);
        let is_command = WRAPPED.has(first) || WITH_OPTION.has(first) || first == "sudo";
        if COMMAND_OPTIONS.has(name) && is_command && crate::syntax::parse(&next.text).is_ok() {
            shell.run_in_new_shell(next, &[]);
        }
    }
}
