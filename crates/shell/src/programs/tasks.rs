//! Judging by names: a project's own scripts and tasks, and programs that the table does not list.

use super::reading::{self, rehearses};
use super::steps::harm;
use super::verbs::leading_words;
use crate::interpreter::Interpreter;
use crate::table::Call;
use crate::value::{Arg, base_name};
use crate::words::{Words, split_name};

/// Words that make a script or task dangerous by themselves.
const RUINOUS: Words = Words(
    "destroy wipe nuke teardown decommission obliterate deploy redeploy undeploy publish unpublish
    rollback dropdb resetdb flushdb flushall",
);
/// Words that do so together with one of the `STORES`.
const EMPTYING: Words =
    Words("drop delete remove purge truncate reset flush erase clear restore recreate prune fresh");
const STORES: Words = Words(
    "db database databases table tables schema data all everything users accounts customers orders
    records bucket buckets volume volumes cluster tenant tenants backups queue queues index
    migrate migrations",
);
/// Words that say a script only looks, or works on what can be made again.
const HARMLESS: Words = Words(
    "test tests spec check lint validate verify dry dryrun preview plan build list show status help
    local localhost generate gen cache caches mock example template render diff",
);

fn is_dangerous_name(name: &str, in_production: bool) -> bool {
    let words = split_name(name);
    let has = |list: Words| words.iter().any(|word| list.has(word));
    let changes_production = in_production
        && (has(EMPTYING) || has(Words("migrate seed release push apply upgrade restart cleanup")));
    let is_bare = |verbs: Words| matches!(words.as_slice(), [only] if verbs.has(only));
    let dangerous = has(RUINOUS)
        || has(EMPTYING) && has(STORES)
        || is_bare(Words("drop truncate"))
        || changes_production;
    dangerous && !has(HARMLESS)
}

fn judge_names(shell: &mut Interpreter, names: &[Arg], args: &[Arg]) {
    let mut deployment = shell.deployment_of(args);
    for name in names.iter() {
        deployment.learn(&name.text);
    }
    if !rehearses(args)
        && !deployment.is("test")
        && let Some(name) =
            names.iter().find(|name| is_dangerous_name(&name.text, deployment.is("prod")))
    {
        shell.harm_to("task.dangerous-name", name);
    }
}

/// Judges the targets of `make` and its like by their names.
pub fn tasks(shell: &mut Interpreter, call: &mut Call, names: &[Arg]) {
    harm(shell, call, "program.work");
    let names: Vec<_> =
        names.iter().filter(|name| !name.text.contains(['=', '/', '.', ' '])).cloned().collect();
    judge_names(shell, &names, call.args);
}

/// Judges one named task, which takes the other operands as its arguments.
pub fn task(shell: &mut Interpreter, call: &mut Call, argv: &[Arg]) {
    harm(shell, call, "program.work");
    if let Some((name, args)) = argv.split_first() {
        by_name(shell, &name.with(format!("./{}", name.text)), args);
    }
}

/// Judges the subcommands that an entry does not list: the selected operands, or else all of them.
pub fn guesses(shell: &mut Interpreter, call: &mut Call, selected: &[Arg]) {
    harm(shell, call, "program.work");
    let options = call.args.iter().filter(|arg| arg.text.starts_with('-'));
    let narrowed: Vec<_> = selected.iter().chain(options).cloned().collect();
    by_name(
        shell,
        &shell.implied(call.name),
        if selected.is_empty() { call.args } else { &narrowed },
    );
}

/// Notes that a call's words say that it destroys something, unless that is only a trial.
pub fn unless_rehearsed(shell: &mut Interpreter, args: &[Arg]) {
    if !rehearses(args) && !shell.deployment_of(args).is("test") {
        shell.harm("program.delete");
    }
}

/// Judges a script or an unlisted program by its name, its subcommand and its options.
pub fn by_name(shell: &mut Interpreter, program: &Arg, args: &[Arg]) {
    let file = base_name(&program.text);
    let stem = file
        .rsplit_once('.')
        .filter(|(_, ending)| ending.len() <= 4)
        .map_or(file, |(stem, _)| stem);
    let mut names = vec![program.with(stem)];
    let words = split_name(stem);
    let makes_file =
        words.last().is_some_and(|last| matches!(last.as_str(), "create" | "new" | "make"));
    if makes_file && words.len() < 3
        || words.iter().any(|word| HARMLESS.has(word) && word != "local")
    {
        return;
    }
    let is_plain = |arg: &&Arg| !arg.text.starts_with('-');
    let operands: Vec<_> = args.iter().filter(is_plain).take(3).cloned().collect();
    let subcommand: Vec<_> = leading_words(&operands).cloned().collect();
    // The script's name can be the noun for its subcommand, as in `db.sh reset`.
    if let Some(joined) = Arg::joined(&subcommand) {
        names.push(joined.with(format!("{stem} {}", joined.text)));
    }
    let is_flag = |arg: &&Arg| arg.text.starts_with("--") && !arg.text.starts_with("--no-");
    let flags = args.iter().filter(is_flag).filter(|flag| !flag.text.contains('='));
    names.extend(flags.take(16).filter(|flag| !flag.text.contains("publish")).cloned());
    judge_names(shell, &names, args);
    // An installed program that says `delete` is no toy of the project's.
    let is_installed = !program.text.contains('/');
    // With no operand, a program in a pipe works on the text that passes through.
    let is_filter = shell.stdin.is_some() && operands.is_empty();
    if is_installed && !is_filter && reading::destroys(stem, args) {
        unless_rehearsed(shell, args);
    }
}
