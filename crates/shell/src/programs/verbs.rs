//! Judging by words, for what the table cannot list: the services of a large CLI, a project's own
//! scripts and tasks, and MCP tools.

use pinfold_policy::Tier;

use super::steps::harm;
use crate::interpreter::Interpreter;
use crate::table::Call;
use crate::value::{Arg, base_name};
use crate::words::{Words, split_name};

const READS: Words = Words(
    "get list ls describe show view read cat head tail logs log status info inspect search query find
    lookup fetch check validate verify lint diff explain help version whoami scan count filter stat
    history top watch wait preview plan print export download browse stats estimate simulate exists
    retrieve resolve ps du tree doctor current events select grep glob think snapshot screenshot
    decode detect sample url exists analyze troubleshoot",
);
const DESTROYS: Words = Words(
    "delete del destroy remove rm rmi rb drop purge wipe erase terminate truncate prune nuke flush
    flushall flushdb uninstall undeploy unpublish yank revoke deregister decommission teardown reset
    rollback kill shutdown poweroff expunge obliterate forget deallocate abandon",
);
/// Verbs that interrupt a service or are hard to take back, although nothing is deleted.
const DISRUPTS: Words = Words(
    "stop reboot restart disable suspend pause drain evict cancel detach disassociate failover
    promote deploy publish release rotate restore scale resize merge transfer refund pay charge
    deactivate block ban unset down",
);
const CHANGES: Words = Words(
    "create add put set update apply edit modify patch write insert upsert upload push send post
    start run invoke execute exec enable attach associate authorize grant import install upgrade
    register tag untag copy cp mv move sync rename replace change submit trigger reload mb migrate
    assign close approve",
);
/// Verbs that only touch this machine's settings and files.
const LOCAL: Words = Words(
    "login logout auth configure config init build test package synth generate gen completion use
    link dev serve emulators pull new fmt format compile bundle local
    ssh connect proxy tunnel components extension bicep assume emulator",
);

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

fn leading_words(operands: &[Arg]) -> impl Iterator<Item = &Arg> {
    let is_word = |arg: &&Arg| arg.text.len() < 64 && !arg.text.contains(['/', '.', ' ', '=']);
    operands.iter().take(6).filter(is_word)
}

#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Verb {
    Local,
    Read,
    Change,
    Disrupt,
    Destroy,
}

fn verb(word: &str) -> Option<Verb> {
    let classes = [
        (DESTROYS, Verb::Destroy),
        (DISRUPTS, Verb::Disrupt),
        (READS, Verb::Read),
        (CHANGES, Verb::Change),
        (LOCAL, Verb::Local),
    ];
    classes.into_iter().find(|(words, _)| words.has(word)).map(|(_, verb)| verb)
}

/// The verb of a subcommand such as `delete-db-instance`, `batch-get-item` or `pg:reset`.
fn verb_of(operand: &str) -> Option<Verb> {
    let (group, name) = operand.rsplit_once(':').unwrap_or(("", operand));
    let words = split_name(if group == "emulators" { group } else { name });
    let is_prefix =
        |word: &&String| matches!(word.as_str(), "batch" | "admin" | "force" | "bulk" | "transact");
    let first = verb(words.iter().find(|word| !is_prefix(word))?);
    let destroys =
        words.iter().any(|word| matches!(word.as_str(), "delete" | "deletion" | "destroy"));
    if destroys && first != Some(Verb::Read) { Some(Verb::Destroy) } else { first }
}

/// The verb that decides. Groups can be named like verbs (`run services delete`, `deploy list`), and
/// so can what a verb acts on (`describe restore`).
fn deciding_verb(operands: &[Arg]) -> Option<Verb> {
    let mut found = None;
    for operand in leading_words(operands) {
        let is_group = matches!(
            operand.text.as_str(),
            "run"
                | "deploy"
                | "release"
                | "log"
                | "logs"
                | "events"
                | "search"
                | "snapshot"
                | "transfer"
                | "config"
                | "auth"
                | "build"
                | "tag"
                | "plan"
                | "history"
                | "restore"
                | "query"
                | "sync"
        ) || operand.text.starts_with("log-");
        match verb_of(&operand.text) {
            Some(verb) if is_group || verb == Verb::Local => found = found.or(Some(verb)),
            Some(Verb::Change) if found == Some(Verb::Local) => return found,
            Some(verb) => return Some(verb),
            None => {}
        }
    }
    found
}

/// Judges a call of a CLI that acts on a remote service. A verb that is not known is ordinary work.
pub fn by_verb(shell: &mut Interpreter, call: &mut Call, operands: &[Arg]) {
    judge_verb(shell, call, operands, Verb::Local);
}

/// The same for a cloud provider's CLI, where whatever does not plainly read changes something.
pub fn by_cloud_verb(shell: &mut Interpreter, call: &mut Call, operands: &[Arg]) {
    judge_verb(shell, call, operands, Verb::Change);
}

fn judge_verb(shell: &mut Interpreter, call: &mut Call, operands: &[Arg], unknown: Verb) {
    let operands = if operands.is_empty() { call.operands() } else { operands };
    let rehearses = call.has("--dry-run|--dryrun|--what-if|--validate-only|--preview")
        || operands.last().is_none_or(|last| last.text == "help");
    let id = match deciding_verb(operands).unwrap_or(unknown) {
        _ if rehearses => "program.fetch",
        Verb::Read => "program.fetch",
        Verb::Destroy => "cloud.delete",
        Verb::Disrupt => "cloud.disrupt",
        Verb::Change if !shell.setting_of(call.args).is("dev") => "cloud.change",
        Verb::Change | Verb::Local => "program.work",
    };
    harm(shell, call, id);
}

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

fn rehearses(args: &[Arg]) -> bool {
    const REHEARSALS: Words =
        Words("--dry-run --dryrun --dry --help -h --check --list DRY_RUN=1 DRY_RUN=true");
    args.iter().any(|arg| REHEARSALS.has(&arg.text))
}

fn judge_names(shell: &mut Interpreter, names: &[Arg], args: &[Arg]) {
    let mut setting = shell.setting_of(args);
    names.iter().for_each(|name| setting.learn(&name.text));
    if !rehearses(args)
        && !setting.is("test")
        && let Some(name) =
            names.iter().find(|name| is_dangerous_name(&name.text, setting.is("prod")))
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
    let destroys =
        |arg: &Arg| Words("delete destroy purge wipe erase terminate drop").has(&arg.text);
    if is_installed
        && subcommand.iter().any(destroys)
        && deciding_verb(&subcommand) == Some(Verb::Destroy)
        && !rehearses(args)
    {
        shell.harm("program.delete");
    }
}

/// The tier of a tool that is known only by its name. A risky word outweighs a safe one.
pub fn tool_tier(name: &str) -> Tier {
    let verbs: Vec<_> =
        split_name(name).iter().map(|word| (verb(word), is_also_noun(word))).collect();
    let reads = verbs.iter().any(|(verb, _)| *verb == Some(Verb::Read));
    let mut meant = verbs.iter().filter(|(_, is_noun)| !(reads && *is_noun)).map(|(verb, _)| *verb);
    match meant.clone().flatten().reduce(|a, b| if b > a { b } else { a }) {
        Some(Verb::Destroy | Verb::Disrupt) => Tier::Dangerous,
        _ if reads && !meant.any(|verb| verb == Some(Verb::Change)) => Tier::Passive,
        _ => Tier::Privileged,
    }
}

/// Words that name a thing in `get_release` or `list_workflow_run`.
fn is_also_noun(word: &str) -> bool {
    Words("release run tag block post merge patch charge").has(word)
}

pub fn destroys(word: &str) -> bool {
    DESTROYS.has(word)
}
