//! Programs that run programs: wrappers, shells, scripts and `ssh`.

use super::steps::harm;
use super::{code, verbs};
use crate::files::{Access, Machine};
use crate::interpreter::{CWD, Interpreter};
use crate::syntax::is_name;
use crate::table::{self, Call};
use crate::value::{AMBIENT, ANY, Arg, DOWNLOAD, SECRET, base_name, is_known, is_mark, weight};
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
        None => verbs::task(shell, call, argv),
    }
}

/// Runs `git-reset` as `git reset`.
pub fn runs_subcommand(shell: &mut Interpreter, call: &mut Call, _: &[Arg]) {
    let word = |text: &str| Arg { text: text.into(), span: shell.span() };
    let words = call.name.splitn(2, '-').map(word);
    let argv: Vec<_> = words.chain(call.args.iter().cloned()).collect();
    runs(shell, call, &argv);
}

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

/// Runs a command once for each line of the input, with that line's words as its arguments.
pub fn each_line(shell: &mut Interpreter, call: &mut Call, command: &[Arg]) {
    let input = Arg { text: shell.input(), span: shell.span() };
    shell.subshell(|shell| {
        shell.stdin = None;
        shell.setting = shell.setting_of(call.args);
        for line in shell.affordable(&Vec::from_iter(input.text.lines()), weight(command)) {
            let words = line.split_whitespace().map(|word| input.with(word));
            runs(shell, call, &command.iter().cloned().chain(words).collect::<Vec<_>>());
        }
    });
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
            let code = Arg { text: shell.input(), span: shell.span() };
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
    !is_stream && file.text != "-" && text.chars().all(|c| matches!(c, ANY | SECRET | '\n'))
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
        verbs::by_name(shell, &file.with(format!("./{}", file.text)), args);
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

    /// Runs something on another machine, where it starts in `directory`.
    pub fn elsewhere(&mut self, machine: Machine, directory: &str, run: impl FnOnce(&mut Self)) {
        self.subshell(|this| {
            this.machine = machine;
            this.variables.set(CWD, directory);
            run(this);
        });
    }
}

/// `sudo` and its kin. On another machine, root is for that machine's owner to give.
pub fn elevates(shell: &mut Interpreter, call: &mut Call, _: &[Arg]) {
    harm(
        shell,
        call,
        if shell.machine == Machine::Local { "floor.privilege" } else { "program.launch" },
    );
}

/// Runs a command line on the host that the first argument names.
pub fn remotely(shell: &mut Interpreter, call: &mut Call, args: &[Arg]) {
    let Some((host, words)) = args.split_first() else { return };
    call.classed = true;
    shell.harm("program.fetch");
    if shell.stdin.as_deref().is_some_and(|input| input.contains(SECRET)) {
        shell.harm("net.send-secret");
    }
    let home = shell.value_of("HOME");
    let is_here = matches!(host.text.rsplit('@').next(), Some("localhost" | "127.0.0.1" | "::1"));
    if is_here && host.text.starts_with("root@") {
        shell.harm("floor.privilege");
    }
    shell.elsewhere(Machine::Remote, &home, |shell| {
        shell.setting.learn(&host.text);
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

/// Judges what looks like a command among the arguments of a program that may be a wrapper.
pub fn suspected(shell: &mut Interpreter, args: &[Arg]) {
    const WRAPPED: Words =
        Words("git docker kubectl helm terraform aws psql mysql dd shred chmod chown rsync");
    const WITH_OPTION: Words = Words("rm sh bash find python python3 node");
    const COMMAND_OPTIONS: Words = Words("-c -x --command --cmd --exec --run --shell");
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
