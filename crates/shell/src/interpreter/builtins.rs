//! The builtins that change the shell's own state, or run code in it.

use super::{CWD, Interpreter, POSITIONAL};
use crate::syntax::is_name;
use crate::value::{ANY, Arg, BREAK, derived, is_known};

impl Interpreter<'_> {
    pub(super) fn builtin(&mut self, name: &str, args: &[Arg]) -> Option<String> {
        let is_option = |arg: &&Arg| arg.text.len() > 1 && arg.text.starts_with(['-', '+']);
        let (options, operands) = args.split_at(args.iter().take_while(is_option).count());
        let has = |letter| options.iter().any(|option| option.text.contains(letter));
        let mut output = String::new();
        match name {
            "cd" | "pushd" => self.change_directory(operands.first()),
            "popd" => {
                // The directory before the last is only a guess at the top of the stack.
                self.files.has_moved_work = true;
                self.change_directory(Some(&Arg { text: "-".into(), ..Arg::default() }));
            }
            "export" | "local" | "declare" | "typeset" | "readonly" => {
                self.variables.distrusted |=
                    name != "export" && ['n', 'u', 'l', 'c'].into_iter().any(has);
                let exports = name == "export" || has('x');
                for arg in operands.iter() {
                    self.declare(&arg.text, exports);
                }
                if operands.is_empty() {
                    output = crate::value::SECRET.into();
                }
            }
            "unset" | "let" => {
                let names_functions = has('f');
                for arg in operands {
                    self.latent_code(&arg.text);
                    if !names_functions && is_known(&arg.text) {
                        self.store(&arg.text, "");
                    }
                }
            }
            "read" | "mapfile" | "readarray" | "getopts" => self.read_input(name, args),
            "set" => self.set(args, operands),
            "shift" => {
                let all = self.value_of(POSITIONAL);
                let count = operands.first().map_or(Ok(1), |count| count.text.parse());
                let rest = match count
                    .map(|count: usize| all.splitn(count.saturating_add(1), BREAK).nth(count))
                {
                    Ok(Some(rest)) => rest.into(),
                    Ok(None) if is_known(&all) => String::new(),
                    Ok(None) => all.clone(),
                    Err(_) => ANY.into(),
                };
                self.variables.set(POSITIONAL, &rest);
            }
            "eval" => {
                let args = args.get(usize::from(options.iter().any(|o| o.text == "--"))..);
                output = args
                    .and_then(Arg::joined)
                    .map(|code| self.run_script(&code))
                    .unwrap_or_default();
            }
            "trap" => {
                if let [handler, _, ..] = operands
                    && handler.text != "-"
                {
                    self.traps.push(handler.clone());
                }
            }
            "alias" => {
                let definitions = operands.iter().filter_map(|arg| arg.text.split_once('='));
                self.aliases.extend(definitions.map(|(name, text)| (name.into(), text.into())));
            }
            "hash" | "enable" if has('p') || has('f') => self.harm("code.computed-program"),
            _ => return None,
        }
        self.harm("shell.builtin");
        Some(output)
    }

    /// Changes the directory, as `cd` does.
    pub fn change_directory(&mut self, target: Option<&Arg>) {
        let target = match target.map(|arg| arg.text.as_str()) {
            None => self.value_of("HOME"),
            Some("-") => self.value_of("OLDPWD"),
            Some(path) => path.into(),
        };
        let old = self.value_of(CWD);
        let (new, exists) = self.files.directory(&old, &target, &self.machine);
        self.spend((target.len() + self.files.followed.take()) * 16);
        self.stranded = (!exists && !self.exits_on_error).then(|| old.clone());
        self.variables.set("OLDPWD", &old);
        self.variables.set(CWD, &new);
    }

    fn declare(&mut self, text: &str, export: bool) {
        let (name, value) = text.split_once('=').map_or((text, None), |(n, v)| (n, Some(v)));
        self.latent_code(text);
        let plain = name.trim_end_matches('+');
        match value {
            _ if !is_known(name) => self.variables.distrusted = true,
            // `declare -a 'a=($(cmd))'` expands what is in the parentheses.
            Some(value) if value.starts_with('(') => {
                let value = self.expand_again(value);
                self.assign(plain, &derived([value.as_str()]));
            }
            Some(value) if is_name(name) => {
                let value = self.with_tilde(value).into_owned();
                self.assign(name, &value);
            }
            Some(value) => self.assign(plain.split('[').next().unwrap_or(plain), &derived([value])),
            None => {}
        }
        if export {
            self.variables.export(plain);
        }
    }

    fn set(&mut self, args: &[Arg], operands: &[Arg]) {
        let is_short = |arg: &&Arg| arg.text.starts_with('-') && arg.text != "--";
        let letters: String = args.iter().take_while(is_short).map(|arg| &*arg.text).collect();
        self.exits_on_error |= letters.contains('e');
        match args.iter().position(|arg| arg.text == "--") {
            Some(dashes) => self.set_positional(args.get(dashes + 1..).unwrap_or_default()),
            None if !operands.is_empty() && !letters.contains('o') => self.set_positional(operands),
            None => {}
        }
    }

    fn read_input(&mut self, builtin: &str, args: &[Arg]) {
        let input = self.input();
        let mut names = Vec::new();
        let mut whole_lines = builtin == "read";
        let mut args = args.iter();
        while let Some(arg) = args.next() {
            self.latent_code(&arg.text);
            let Some(letters) = arg.text.strip_prefix('-') else {
                names.push(arg.text.as_str());
                continue;
            };
            whole_lines &= !letters.contains(['a', 'n', 'N', 'u']);
            let takes_value = letters.ends_with(['d', 'i', 'n', 'N', 'p', 'u', 'C', 'c', 's', 'O'])
                && (builtin != "read" || !letters.ends_with('s'))
                || builtin == "read" && letters.ends_with('t');
            if let Some(value) = takes_value.then(|| args.next()).flatten() {
                whole_lines &= !letters.ends_with('d') || value.text.is_empty();
                if letters.ends_with('C') {
                    self.run_script(value);
                }
            }
        }
        if names.is_empty() {
            names.extend(["REPLY", "MAPFILE"].get(usize::from(builtin != "read")));
        }
        names.extend((builtin == "getopts").then_some("OPTARG"));
        for line in input.lines() {
            self.latent_code(line);
        }
        let part = derived([&*input]);
        for name in &names {
            if whole_lines && names.len() == 1 && is_name(name) && !input.contains('\\') {
                self.variables.set_any_of(name, input.lines().map(str::trim));
            } else {
                self.store(name, &part);
            }
        }
    }
}
