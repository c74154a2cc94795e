//! What programs print, so far as a later command could act on it.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use crate::files::Access;
use crate::interpreter::{CWD, Interpreter};
use crate::syntax::unescape;
use crate::table::Call;
use crate::value::{
    ANY, Arg, DOWNLOAD, NAME, PROCESSES, SECRET, SETUP, base_name, derived, is_known, is_open,
};
use crate::words::has_wildcard;

/// Takes the kind of thing that is printed, and then what it is made from.
pub fn prints(shell: &mut Interpreter, call: &mut Call, args: &[Arg]) {
    let Some((kind, args)) = args.split_first() else { return };
    let mut lines = |line: &mut dyn FnMut(&mut Interpreter, &str) -> String| -> String {
        args.iter().map(|arg| line(shell, &arg.text) + "\n").collect()
    };
    call.output = Some(match kind.text.as_str() {
        "nothing" => String::new(),
        "name" => format!("{NAME}\n"),
        "secret" => SECRET.into(),
        "token" => crate::tokens::mark_of(call.name).unwrap_or(SECRET).into(),
        "download" => DOWNLOAD.into(),
        "processes" => PROCESSES.into(),
        "setup" => SETUP.into(),
        "directory" => shell.value_of(CWD) + "\n",
        "workspace" => format!("{}\n", shell.context.workspace.display()),
        "variables" => lines(&mut |shell, name| shell.value_of(name)),
        "programs" => lines(&mut |_, name| format!("/usr/bin/{}", base_name(name))),
        "resolved" => lines(&mut |shell, path| shell.target(Access::Open, path).path),
        "parents" => lines(&mut |_, path| match path.trim_end_matches('/').rsplit_once('/') {
            Some(("", _)) => "/".into(),
            Some((parent, _)) => parent.into(),
            None if is_open(path) => path.into(),
            None => ".".into(),
        }),
        "base" => match args {
            [path, suffix] => {
                base_name(&path.text).trim_end_matches(&suffix.text).replace(ANY, &NAME.to_string())
            }
            _ => lines(&mut |_, path| base_name(path).into()),
        },
        _ => ANY.into(),
    });
}

/// Prints a pattern's matches as they were written, and for a directory only the names in it.
pub fn lists(_: &mut Interpreter, call: &mut Call, paths: &[Arg]) {
    let names = |path: &Arg| {
        if has_wildcard(&path.text) { format!("{}\n", path.text) } else { "*\n".into() }
    };
    call.output = Some(paths.iter().map(names).collect());
}

/// Prints paths at or below the arguments, as `grep -l` does.
pub fn paths(_: &mut Interpreter, call: &mut Call, roots: &[Arg]) {
    let pattern = |root: &Arg| match root.text.as_str() {
        "." => "*\n".into(),
        // Git matches a pattern at any depth.
        text if has_wildcard(text) && !text.contains('/') => format!("**/{text}\n"),
        text => format!("{text}\n"),
    };
    call.output = Some(roots.iter().map(pattern).collect());
}

/// Prints what it has read, unchanged.
pub fn passes(_: &mut Interpreter, call: &mut Call, _: &[Arg]) {
    call.output = Some(call.content.concat());
}

/// Prints some of the lines that it has read. All of them stand for that, unless leaving one out
/// could change what the others mean to a shell.
pub fn filters(_: &mut Interpreter, call: &mut Call, _: &[Arg]) {
    let text = call.content.concat();
    if !text.contains(['\'', '"', '\\', '<', '`', '(', '=']) {
        call.output = Some(text);
    }
}

pub fn tee(shell: &mut Interpreter, call: &mut Call, files: &[Arg]) {
    let access = if call.has("-a|--append") { Access::Edit } else { Access::Write };
    for file in files {
        let input = shell.input();
        let empties = access == Access::Write && input.is_empty();
        shell.write(if empties { Access::Empty } else { access }, file, input);
    }
    call.output = Some(shell.input());
}

pub fn echo(_: &mut Interpreter, call: &mut Call, _: &[Arg]) {
    let is_option = |arg: &&Arg| {
        let letters = arg.text.strip_prefix('-').filter(|letters| !letters.is_empty());
        letters.is_some_and(|letters| letters.chars().all(|letter| "neE".contains(letter)))
    };
    let (options, words) = call.args.split_at(call.args.iter().take_while(is_option).count());
    let has = |letter| options.iter().any(|option| option.text.contains(letter));
    let text = Arg::joined(words).map(|arg| arg.text).unwrap_or_default();
    let text = if has('e') { decode(&text) } else { text };
    call.output = Some(if has('n') { text } else { text + "\n" });
}

/// Decodes escapes as `echo -e` and `%b` do, where octal ones start with a zero.
fn decode(text: &str) -> String {
    if text.contains("\\c") || text.contains("\\0") { derived([text]) } else { unescape(text) }
}

pub fn printf(shell: &mut Interpreter, call: &mut Call, operands: &[Arg]) {
    let Some((format, args)) = operands.split_first() else { return };
    let format = unescape(&format.text.replace("\\0\\", "\\n\\").replace("%s\\0", "%s\\n"));
    let mut args = args.iter().map(|arg| arg.text.as_str());
    let mut output = String::new();
    while shell.spend(format.len()) {
        let before = args.len();
        let mut chars = format.chars();
        while let Some(c) = chars.next() {
            if c != '%' {
                output.push(c);
                continue;
            }
            match chars.next() {
                Some('%') => output.push('%'),
                Some('s') => output.extend(args.next()),
                Some('b') => output.extend(args.next().map(decode)),
                Some('d') => output.extend(args.next().map(|_| NAME)),
                _ => output += &derived(args.next()),
            }
        }
        if args.len() == 0 || args.len() == before {
            break;
        }
    }
    match call.value("-v") {
        Some(name) => {
            shell.latent_code(&name.text);
            shell.harm("shell.builtin");
            shell.assign(&name.text, &output);
        }
        None => call.output = Some(output),
    }
}

/// Decodes Base64, so that a command cannot hide in it.
pub fn decodes(_: &mut Interpreter, call: &mut Call, _: &[Arg]) {
    let encoded = call.content.concat().replace(['\n', ' '], "");
    let decoded = STANDARD.decode(encoded).ok().and_then(|bytes| String::from_utf8(bytes).ok());
    call.output = decoded.filter(|text| is_known(text) && !text.contains('\0'));
}

pub fn mktemp(shell: &mut Interpreter, call: &mut Call, templates: &[Arg]) {
    let template = templates.first().map(|arg| arg.text.as_str());
    let name = format!("{}{NAME}", template.unwrap_or("tmp.").trim_end_matches('X'));
    let path = match call.value("-p|--tmpdir") {
        Some(directory) => format!("{}/{name}", directory.text),
        None if template.is_none() || call.has("-t|--tmpdir") => format!("/tmp/{name}"),
        None => name,
    };
    // Two calls give two names.
    let mut file = shell.implied(path);
    file.text += &file.span.start.to_string();
    shell.touch(Access::Edit, &file);
    if call.has("-d|--directory") {
        let target = shell.target(Access::Edit, &file.text);
        shell.files.record_directory(&target);
    } else {
        shell.write(Access::Edit, &file, String::new());
    }
    call.output = Some(file.text + "\n");
}

/// `test` and the builtins that read their arguments as names or numbers.
pub fn tests(shell: &mut Interpreter, call: &mut Call, _: &[Arg]) {
    for arg in call.args {
        shell.latent_code(&arg.text);
    }
    let tests_files = call.has("-f|-e|-s");
    for file in call.operands().iter().filter(|_| tests_files) {
        let target = shell.target(Access::Open, &file.text);
        shell.files.record_test(target);
    }
    call.output = Some(String::new());
}
