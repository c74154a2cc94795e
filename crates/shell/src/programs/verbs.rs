//! Judging by verbs, for what the table cannot list: the services of a large CLI, and MCP tools.

use pinfold_policy::Tier;

use super::reading::REHEARSALS;
use super::steps::harm;
use crate::interpreter::Interpreter;
use crate::table::Call;
use crate::value::Arg;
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
    rollback kill shutdown poweroff expunge obliterate forget deallocate abandon
    uninit unregister undefine unenroll unmerge deprovision deinstall depclean discard shred zap",
);
/// Verbs that are still plain when a name joins them to another word, as `autoremove` does.
const JOINED_VERBS: Words = Words("delete remove destroy purge erase wipe uninstall unregister");
/// What `rm` and `del` are joined to, as in `userdel` and `rmpkg`.
const JOINED_NOUNS: Words = Words(
    "user users group pkg package node key vol volume snap snapshot db all repo env virtualenv image
    host zone pool vm part file job queue",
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
    assign close approve label annotate allow deny mask load mount hold pin downgrade expose",
);
/// Verbs that only touch this machine's settings and files.
const LOCAL: Words = Words(
    "login logout auth configure config init build test package synth generate gen completion use
    link dev serve emulators pull new fmt format compile bundle local
    ssh connect proxy tunnel components extension bicep assume emulator open switch checkout",
);

/// Verbs that also name a group of subcommands.
const GROUPS: Words = Words(
    "run deploy release log logs events search snapshot transfer config auth build tag plan history
    restore query sync label filter export version",
);

/// Verbs that also name a thing in a tool's name, as in `post_status` and `get_release`.
const THINGS_TO_READ: Words = Words(
    "query status history log logs info events snapshot screenshot plan url stats sample tree version export filter
    count search preview estimate",
);
const THINGS_TO_DO: Words = Words("release run tag block post merge patch charge");

pub fn leading_words(operands: &[Arg]) -> impl Iterator<Item = &Arg> {
    let is_word = |arg: &&Arg| arg.text.len() < 64 && !arg.text.contains(['/', '.', ' ', '=']);
    operands.iter().take(6).filter(is_word)
}

#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Verb {
    Local,
    Read,
    Change,
    Disrupt,
    Destroy,
}

pub fn verb(word: &str) -> Option<Verb> {
    let classes = [
        (DESTROYS, Verb::Destroy),
        (DISRUPTS, Verb::Disrupt),
        (READS, Verb::Read),
        (CHANGES, Verb::Change),
        (LOCAL, Verb::Local),
    ];
    match classes.into_iter().find(|(words, _)| words.has(word)) {
        Some((_, verb)) => Some(verb),
        None if is_joined_destroyer(word) => Some(Verb::Destroy),
        None => {
            let stem = word.strip_prefix("re").or(word.strip_prefix("un"))?;
            CHANGES.has(stem).then_some(Verb::Change)
        }
    }
}

pub fn is_joined_destroyer(word: &str) -> bool {
    let beside = |verb| word.strip_prefix(verb).or(word.strip_suffix(verb));
    // Neither `deleted` nor `undelete` nor `swipe` destroys.
    let is_object =
        |rest: &str| rest.len() > 1 && !Words("un no rs ed ing able css bg cache").has(rest);
    JOINED_VERBS.iter().filter_map(beside).any(is_object)
        || ["rm", "del", "drop"].into_iter().filter_map(beside).any(|rest| JOINED_NOUNS.has(rest))
}

/// The verb of a subcommand such as `delete-db-instance`, `batch-get-item`, `cluster-rm` or `pg:reset`.
pub fn verb_of(operand: &str) -> Option<Verb> {
    let (group, name) = operand.rsplit_once(':').unwrap_or(("", operand));
    let words = split_name(if group == "emulators" { group } else { name });
    let is_prefix =
        |word: &&String| matches!(word.as_str(), "batch" | "admin" | "force" | "bulk" | "transact");
    let first = verb(words.iter().find(|word| !is_prefix(word))?);
    let destroys =
        words.iter().any(|word| matches!(word.as_str(), "delete" | "deletion" | "destroy"));
    match words.last().map(String::as_str) {
        _ if destroys && first != Some(Verb::Read) => Some(Verb::Destroy),
        Some("list" | "ls" | "show" | "info" | "get") if first.is_none() => Some(Verb::Read),
        Some(last) if first.is_none() && DESTROYS.has(last) => Some(Verb::Destroy),
        _ => first,
    }
}

/// The verb that decides. Groups can be named like verbs (`run services delete`, `deploy list`), and
/// so can what a verb acts on (`describe restore`).
pub fn deciding_verb(operands: &[Arg]) -> Option<Verb> {
    let mut found = None;
    for operand in leading_words(operands) {
        let is_group = GROUPS.has(&operand.text) || operand.text.starts_with("log-");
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
    let rehearses = call.has(REHEARSALS)
        || call.has("--preview")
        || operands.last().is_none_or(|last| last.text == "help");
    // `iam service-ids` lists them. In `aws`, a verb always comes first.
    let is_plural = |word: &Arg| word.text.ends_with('s') && word.text.len() > 3;
    let lists = call.name != "aws"
        && operands.iter().position(is_plural).is_some_and(|first| first + 1 == operands.len());
    let unknown = if lists && unknown == Verb::Change { Verb::Read } else { unknown };
    let id = match deciding_verb(operands).unwrap_or(unknown) {
        _ if rehearses => "program.fetch",
        Verb::Read => "program.fetch",
        Verb::Destroy => "cloud.delete",
        Verb::Disrupt => "cloud.disrupt",
        Verb::Change if !shell.deployment_of(call.args).is("dev") => "cloud.change",
        Verb::Change | Verb::Local => "program.work",
    };
    harm(shell, call, id);
}

/// The tier of a tool that is known only by its name. A risky word outweighs a safe one.
pub fn tool_tier(name: &str) -> Tier {
    let words = split_name(name);
    let reads = |word: &String| verb(word) == Some(Verb::Read);
    let has_plain_read = words.iter().any(|word| reads(word) && !THINGS_TO_READ.has(word));
    let first_read = words.iter().position(reads);
    let mut worst = None;
    for (place, word) in words.iter().enumerate() {
        // `run` is a thing in `list_workflow_run` and `run_list`, and the verb in `run_query`.
        let is_after_a_read = first_read.is_some_and(|first| first < place);
        if THINGS_TO_DO.has(word) && (has_plain_read || is_after_a_read) {
            continue;
        }
        let meant = match word.as_str() {
            "clear" | "empty" if !is_after_a_read => Some(Verb::Destroy),
            "mark" | "save" | "store" | "record" | "toggle" if !is_after_a_read => {
                Some(Verb::Change)
            }
            word => verb(word),
        };
        if meant > worst {
            worst = meant;
        }
    }
    match worst {
        Some(Verb::Destroy | Verb::Disrupt) => Tier::Dangerous,
        Some(Verb::Read) => Tier::Passive,
        _ => Tier::Privileged,
    }
}

pub fn destroys(word: &str) -> bool {
    DESTROYS.has(word)
}
