//! Reading the verbs in a program's name, subcommands and options, where the table has no rule for the call.

use super::verbs::{self, Verb, deciding_verb, leading_words, verb_of};
use crate::value::Arg;
use crate::words::{Words, split_name};

/// Options that make a program only say what it would do.
pub const REHEARSALS: &str = "--dry-run|--dryrun|--simulate|--what-if|--noop|--pretend|--no-act|--print-only|--validate-only";
/// Verbs that only look, and that are seldom the name of a thing.
const LOOKS: Words =
    Words("list ls show info status describe get search help version inspect view query print");
/// Verbs that mean loss in any program. `remove` and `reset` are everyday work in many.
const PLAINLY_DESTROYS: Words =
    Words("delete destroy purge wipe erase drop nuke obliterate expunge terminate");
/// As an option, most other verbs say how to print or what to leave out.
const OPTION_VERBS: Words = Words(
    "del remove uninstall autoremove depclean unmerge unregister unenroll undefine shred zap revoke hard",
);
/// Verbs that lose something only together with one of `KEPT`.
const CLEARS: Words = Words("clear empty cleanup reset drop remove kill prune flush");
const MAKES: Words = Words("make new generate scaffold");
/// What people keep.
const KEPT: Words = Words(
    "all everything data db database databases table tables file files source user users home key keys
    history snapshot snapshots backup backups volume volumes kernel kernels trash generations factory
    orphans package packages partition disk device",
);
/// What can be made again, or is only a part of the text that a program prints.
const SPARE: Words = Words(
    "cache caches cached tmp temp build builds artifacts unused imports comments whitespace css bg
    background metadata output outputs conflicting dependency dependencies breakpoint buffer",
);

fn is_option(arg: &&Arg) -> bool {
    arg.text.starts_with('-')
}

/// The first operands, which may be subcommands.
fn operands(args: &[Arg]) -> Vec<Arg> {
    // What follows `make:controller` or `new` is a name, whatever it says.
    let makes = |arg: &Arg| split_name(&arg.text).first().is_some_and(|first| MAKES.has(first));
    let plain = args.iter().filter(|arg| !is_option(arg)).take(6);
    plain.take_while(|arg| !makes(arg)).cloned().collect()
}

/// The words in the name of each option.
fn options(args: &[Arg]) -> impl Iterator<Item = Vec<String>> {
    let own = args.iter().take_while(|arg| arg.text != "--").filter(is_option).take(32);
    own.map(|option| split_name(option.text.split('=').next().unwrap_or_default()))
}

fn has(words: &[String], list: Words) -> bool {
    words.iter().any(|word| list.has(word))
}

pub fn rehearses(args: &[Arg]) -> bool {
    const ALSO: Words = Words("--dry --help -h --check --list DRY_RUN=1 DRY_RUN=true");
    args.iter().any(|arg| ALSO.has(&arg.text) || REHEARSALS.split('|').any(|it| it == arg.text))
}

pub fn only_looks(args: &[Arg]) -> bool {
    has_only_looking_options(args) || has_looking_subcommand(&operands(args))
}

/// As in `--list` and `--print-label DISK`.
pub fn has_only_looking_options(args: &[Arg]) -> bool {
    let looks = |words: Vec<String>| words.first().is_some_and(|first| LOOKS.has(first));
    args.first().is_some_and(|first| is_option(&first))
        && options(args).all(looks)
        && deciding_verb(&operands(args)).is_none_or(|verb| verb == Verb::Read)
}

/// As in `plugin list` and `remote-info NAME`, where no word says anything else.
pub fn has_looking_subcommand(operands: &[Arg]) -> bool {
    let looks = |operand: &Arg| {
        let words = split_name(&operand.text);
        verb_of(&operand.text) == Some(Verb::Read)
            && words.first().into_iter().chain(words.last()).any(|word| LOOKS.has(word))
    };
    leading_words(operands.get(..2).unwrap_or(operands)).any(looks)
        && leading_words(operands).all(|word| verb_of(&word.text) <= Some(Verb::Read))
}

/// For a call of a listed program that none of its rules foresaw.
pub fn plainly_destroys(args: &[Arg]) -> bool {
    let operands = operands(args);
    let operands = operands.get(..3).unwrap_or(&operands);
    let words: Vec<_> = leading_words(operands).flat_map(|word| split_name(&word.text)).collect();
    deciding_verb(operands) == Some(Verb::Destroy)
        && has(&words, PLAINLY_DESTROYS)
        && !has(&words, SPARE)
}

/// Whether an installed program's name, subcommand or options say that it destroys something.
pub fn destroys(name: &str, args: &[Arg]) -> bool {
    let operands = operands(args);
    let verb = deciding_verb(&operands);
    let name = split_name(name);
    let subcommand: Vec<_> = leading_words(&operands).flat_map(|it| split_name(&it.text)).collect();
    if has(&name, SPARE) || has(subcommand.get(..3).unwrap_or(&subcommand), SPARE) {
        return false;
    }
    let ends_a_job = |words: &[String]| has(words, Words("kill"));
    let by_name = name.iter().any(|word| verbs::verb(word) == Some(Verb::Destroy))
        && !ends_a_job(&name)
        || clears_what_is_kept(&name);
    let starts_with_a_thing = subcommand.first().is_some_and(|first| KEPT.has(first));
    let is_search = matches!(operands.as_slice(), [first, _] if first.text == "search");
    let clears =
        verb.is_none() && operands.iter().take(2).any(|it| Words("clear empty").has(&it.text));
    let by_subcommand = verb == Some(Verb::Destroy) && !ends_a_job(&subcommand) && !is_search
        || clears
        || (verb.is_none_or(|verb| verb == Verb::Destroy) || starts_with_a_thing)
            && clears_what_is_kept(&subcommand);
    let by_value = args.iter().filter(is_option).any(|option| {
        option.text.split_once('=').is_some_and(|(_, value)| PLAINLY_DESTROYS.has(value))
    });
    let by_option = by_value || options(args).any(|words| option_destroys(&words));
    by_subcommand || (by_name || by_option) && !only_looks(args)
}

fn clears_what_is_kept(words: &[String]) -> bool {
    let clears = has(words, CLEARS) || words.iter().any(|word| word.ends_with("clean"));
    // `clean all` is about a build.
    clears && words.iter().any(|word| KEPT.has(word) && (word != "all" || has(words, CLEARS)))
}

fn option_destroys(words: &[String]) -> bool {
    let is_verb = |word: &str| PLAINLY_DESTROYS.has(word) || OPTION_VERBS.has(word);
    match words {
        [only] => is_verb(only) || verbs::is_joined_destroyer(only),
        [first, ..] if matches!(first.as_str(), "no" | "skip" | "keep") => false,
        _ if has(words, SPARE) || has(words, LOOKS) => false,
        [first, ..] if PLAINLY_DESTROYS.has(first) && first != "drop" => true,
        [first, last] if first == "force" && is_verb(last) => true,
        _ => has(words, CLEARS) && has(words, KEPT),
    }
}
