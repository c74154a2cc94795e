//! Programs that pick files or words, and hand them to a command.

use super::launching::runs;
use super::steps::touch;
use crate::files::Access;
use crate::interpreter::Interpreter;
use crate::table::Call;
use crate::value::{Arg, derived, weight};
use crate::words::Words;

/// The tests and options of `find` that take a value.
const TAKES_VALUE: Words = Words(
    "-type -xtype -maxdepth -mindepth -mtime -mmin -atime -amin -ctime -cmin -newer -newermt -size
    -perm -user -group -uid -gid -links -inum -samefile -regex -iregex -regextype -lname -fstype
    -printf -D",
);
/// How many patterns stand for what one `find` picks.
const MOST_PATTERNS: usize = 256;
/// How many items stand for those that `xargs` hands to one call.
const MOST_ITEMS_IN_A_CALL: usize = 4;
const ANY_NAME: &str = "*";

/// What the tests so far say about the names of the files that get past them.
#[derive(Default)]
struct Picked {
    /// The names that the alternatives before the last `-o` let through.
    earlier: Vec<String>,
    /// Those that the tests since then let through, unless that is any name.
    required: Option<Vec<String>>,
    pruned: bool,
    only_empty: bool,
}

impl Picked {
    fn current(&self) -> Vec<String> {
        self.required.clone().unwrap_or(vec![ANY_NAME.into()])
    }

    fn weight(&self) -> usize {
        self.required.iter().flatten().map(|name| name.len() + 64).sum()
    }

    fn all(mut self) -> Vec<String> {
        if !self.pruned {
            self.earlier.extend(self.current());
        }
        self.earlier
    }

    /// Of two tests on the name, one that fixes its ending says more.
    fn require(&mut self, names: Vec<String>) {
        if self.current().iter().all(|old| old.ends_with('*')) {
            self.required = Some(names);
        }
    }
}

fn patterns(shell: &mut Interpreter, roots: &[Arg], names: &[String]) -> Vec<Arg> {
    let any_name = [ANY_NAME.into()];
    let names = if names.len() * roots.len() > MOST_PATTERNS { &any_name } else { names };
    let each_name = weight(roots) + roots.len() * names.iter().map(String::len).max().unwrap_or(0);
    let names = shell.affordable(names, each_name);
    let pattern =
        |root: &Arg, name| root.with(format!("{}/**/{name}", root.text.trim_end_matches('/')));
    roots.iter().flat_map(|root| names.iter().map(move |name| pattern(root, name))).collect()
}

pub fn find(shell: &mut Interpreter, call: &mut Call, _: &[Arg]) {
    let is_flag = |arg: &&Arg| Words("-H -L -P -O1 -O2 -O3 --").has(&arg.text);
    let args = call.args.get(call.args.iter().take_while(is_flag).count()..).unwrap_or_default();
    let is_root = |arg: &&Arg| !arg.text.starts_with(['-', '(', '!']);
    let (roots, expression) = args.split_at(args.iter().take_while(is_root).count());
    let here = [shell.implied(".")];
    let roots = if roots.is_empty() { &here } else { roots };

    let mut picked = Picked::default();
    let mut groups = Vec::new();
    let mut negates = false;
    let mut output = None;
    let mut words = expression.iter();
    while let Some(word) = words.next().filter(|_| shell.spend(picked.weight())) {
        let negated = std::mem::take(&mut negates);
        match word.text.as_str() {
            "!" | "-not" => negates = !negated,
            "(" => groups.push((std::mem::take(&mut picked), negated)),
            ")" => {
                let Some((outer, negated)) = groups.pop() else { continue };
                let inner = std::mem::replace(&mut picked, outer).all();
                if !negated && !inner.is_empty() {
                    picked.require(inner);
                }
            }
            "-o" | "-or" | "," => picked = Picked { earlier: picked.all(), ..Picked::default() },
            "-name" | "-iname" | "-path" | "-ipath" | "-wholename" => {
                if let Some(name) = words.next().filter(|_| !negated) {
                    picked.require(vec![
                        name.text.trim_start_matches("./").trim_start_matches("*/").into(),
                    ]);
                }
            }
            "-empty" => picked.only_empty = !negated,
            "-prune" => picked.pruned = true,
            "-print" | "-print0" => picked.pruned = false,
            "-delete" => {
                shell.harm("program.launch");
                let access = if picked.only_empty { Access::Edit } else { Access::Delete };
                let found = patterns(shell, roots, &picked.current());
                touch(shell, &found, access);
            }
            "-fprint" | "-fprint0" | "-fprintf" | "-fls" => {
                if let Some(file) = words.next() {
                    shell.touch(Access::Write, file);
                }
            }
            "-exec" | "-execdir" | "-ok" | "-okdir" => {
                shell.harm("program.launch");
                let found = patterns(shell, roots, &picked.current());
                each_or_all(shell, call, &command_of(&mut words), "{}", found);
                output.get_or_insert_with(String::new).extend(call.output.take());
            }
            test if TAKES_VALUE.has(test) => drop(words.next()),
            _ => {}
        }
    }
    let printed = patterns(shell, roots, &picked.all()).into_iter().map(|path| path.text + "\n");
    let is_formatted = expression.iter().any(|word| word.text == "-printf");
    call.output = output.or_else(|| (!is_formatted).then(|| printed.collect()));
}

/// Takes the words of an `-exec`, through its `;` or `{} +`.
fn command_of(words: &mut std::slice::Iter<Arg>) -> Vec<Arg> {
    let mut after_braces = false;
    let goes_on = |arg: &&Arg| {
        let ends = arg.text == ";" || arg.text == "+" && after_braces;
        after_braces = arg.text == "{}";
        !ends
    };
    words.take_while(goes_on).cloned().collect()
}

fn filled(shell: &mut Interpreter, command: &[Arg], placeholder: &str, value: &str) -> Vec<Arg> {
    let unknown = derived([value]);
    let fill = |arg: &Arg| match arg.text.matches(placeholder).count() * value.len() {
        added @ 0..0x10000 if shell.spend(added) => arg.with(arg.text.replace(placeholder, value)),
        _ => arg.with(unknown.as_str()),
    };
    command.iter().map(fill).collect()
}

pub fn fd(shell: &mut Interpreter, call: &mut Call, _: &[Arg]) {
    let starts_command = |arg: &Arg| matches!(&*arg.text, "-x" | "-X" | "--exec" | "--exec-batch");
    let (own, command) =
        call.args.split_at(call.args.iter().position(starts_command).unwrap_or(call.args.len()));
    let fd = Call::new(call.name, own, call.entry);
    let here = [shell.implied(".")];
    let roots = fd.operands().get(1..).filter(|roots| !roots.is_empty()).unwrap_or(&here);
    let mut names: Vec<_> =
        fd.values("-e|--extension").iter().map(|e| format!("*.{}", e.text)).collect();
    if names.is_empty() {
        let name = fd
            .operands()
            .first()
            .map(|name| name.text.trim_matches(['^', '$']).replace("\\.", "*."));
        let is_plain = |name: &String| name.len() > 2 && !name.contains(['|', '(', '[']);
        names.push(name.filter(is_plain).unwrap_or(ANY_NAME.into()));
    }
    let found = patterns(shell, roots, &names);
    call.output = Some(found.iter().map(|path| format!("{}\n", path.text)).collect());
    if let Some(command) = command.get(1..) {
        shell.harm("program.launch");
        each_or_all(shell, call, command, "{}", found);
    }
}

/// Runs a command on each item in place of the placeholder, or else on all of them at its end.
fn each_or_all(
    shell: &mut Interpreter,
    call: &mut Call,
    command: &[Arg],
    placeholder: &str,
    items: Vec<Arg>,
) {
    if !command.iter().any(|arg| arg.text.contains(placeholder)) {
        return runs(shell, call, &[command, &items].concat());
    }
    let mut output = String::new();
    for item in shell.affordable(&items, weight(command)) {
        let argv = filled(shell, command, placeholder, &item.text);
        runs(shell, call, &argv);
        output.extend(call.output.take());
    }
    call.output = Some(output);
}

pub fn input_items(shell: &mut Interpreter, call: &mut Call, by_line: bool) -> Vec<Arg> {
    let input = match call.value("-a|--arg-file") {
        Some(file) => shell.read(Access::Open, &file),
        None => shell.input(),
    };
    // What the command reads is no longer this input.
    shell.stdin = None;

    if input.contains(['\'', '"', '\\']) || call.has("-d|--delimiter") || input.trim().is_empty() {
        return vec![shell.implied(derived([input.as_str()]))];
    }
    let items = input.split(|c: char| c == '\n' || !by_line && c.is_whitespace());
    items
        .filter(|item| !item.is_empty())
        .map_while(|item| shell.spend(256).then(|| shell.implied(item)))
        .collect()
}

/// As the last word of `sh -c` does.
fn takes_code(last: &Arg) -> bool {
    last.text.starts_with('-') && last.text.ends_with('c')
}

pub fn xargs(shell: &mut Interpreter, call: &mut Call, command: &[Arg]) {
    let replaces = call.has("-I|-i|--replace");
    let placeholder =
        call.value("-I|-i|--replace").map(|arg| arg.text).filter(|text| !text.is_empty());
    shell.subshell(|shell| {
        let by_line = replaces || call.has("-0|--null");
        let items = input_items(shell, call, by_line);
        match command {
            [] => call.output = Arg::joined(&items).map(|all| all.text + "\n"),
            _ if replaces => {
                each_or_all(shell, call, command, placeholder.as_deref().unwrap_or("{}"), items)
            }
            // Where the input is cut is not worked out, so a call may start at any item.
            [.., last]
                if items.len() > 1 && (call.has("-n|--max-args|-L|-l") || takes_code(last)) =>
            {
                let one = call.has_with("-n|--max-args", Some("1"));
                let most = if one { 1 } else { MOST_ITEMS_IN_A_CALL };
                for start in 0..shell.affordable(&items, weight(command) * most).len() {
                    let taken = items.iter().skip(start).take(most);
                    runs(shell, call, &command.iter().chain(taken).cloned().collect::<Vec<_>>());
                }
            }
            _ => runs(shell, call, &[command, &items].concat()),
        }
    });
}
