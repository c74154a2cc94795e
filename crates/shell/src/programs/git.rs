//! The parts of git that a table line cannot say.

use super::launching::runs;
use super::push::BRANCH;
use super::shells::scripts;
use crate::files::{Access, Place};
use crate::interpreter::{CWD, Interpreter};
use crate::table::Call;
use crate::value::{Arg, base_name, is_known, is_open};
use crate::words::{Words, has_wildcard};

/// The directory in which the command has stashed every change, under a name that no script can assign.
const STASHED: &str = ".stashed";

/// Settings whose value is a command.
const COMMAND_KEYS: Words = Words(
    "core.pager core.editor core.fsmonitor core.sshcommand core.askpass core.gitproxy pager.*
    sequence.editor diff.external diff.*.command diff.*.textconv merge.*.driver filter.* *tool.*.cmd
    credential*.helper gpg*.program *.uploadpack *.receivepack interactive.difffilter",
);
/// Settings that lead git to other settings, hooks or servers.
const STEERING_KEYS: Words = Words(
    "core.hookspath include.path includeif.* init.templatedir url.* protocol.* core.worktree",
);
/// Values of those settings that run nothing of the repository's.
const INERT: Words = Words("true false cat less more vi vim nano emacs cache /dev/null");

/// Files and directories that have no ending, and after which nobody names a branch.
const WELL_KNOWN_PATHS: Words =
    Words("src Makefile Dockerfile Gemfile Rakefile Justfile LICENSE README");

/// Overwrites or removes working files from what git holds.
pub fn discards(shell: &mut Interpreter, call: &mut Call, paths: &[Arg]) {
    let cleans = call.args.iter().any(|arg| arg.text == "clean");
    let everything = [shell.implied("*")];
    for path in if paths.is_empty() { &everything } else { paths } {
        if shell.target(Access::Delete, &path.text).place == Place::Vital && cleans {
            shell.touch(Access::Delete, path);
        }
    }
    let revisions = call.operands().len().saturating_sub(paths.len());
    let has_source = call.has("-s|--source")
        || call.operands().iter().take(revisions).any(|it| it.text != "HEAD");
    let may_look = !cleans && looks_at_its_checkout(shell, call);
    let is_stashed = may_look && is_stashed(shell);
    let has_work = |path: &Arg| {
        let target = shell.target(Access::Empty, &path.text);
        // Another commit can have files that are untracked here.
        let is_clean = may_look
            && is_known(&target.path)
            && !(has_source && target.is_directory)
            && (is_stashed
                || shell.files.may_ask()
                    && shell.context.surroundings.git_is_clean(target.path.as_ref()));
        target.place != Place::Disposable && !is_clean
    };
    if paths.is_empty() || paths.iter().any(has_work) {
        super::steps::harm(shell, call, if cleans { "git.clean" } else { "git.discard" });
    }
}

/// `git reset --hard` and `--merge`.
pub fn resets(shell: &mut Interpreter, call: &mut Call, revisions: &[Arg]) {
    let revision = revisions.first().map_or("HEAD", |revision| &revision.text);
    let directory = shell.value_of(CWD);
    let loses_nothing = looks_at_its_checkout(shell, call)
        && (revision == "HEAD" && is_stashed(shell)
            // An earlier `git switch` changes what a move would leave behind.
            || (revision == "HEAD" || shell.variables.get(BRANCH).is_none())
                && shell.files.may_ask()
                && shell.context.surroundings.git_can_reset(directory.as_ref(), revision));
    if !loses_nothing {
        super::steps::harm(shell, call, "git.reset-hard");
    }
}

/// A `git stash` of every change.
pub fn stashes(shell: &mut Interpreter, call: &mut Call, subcommand: &[Arg]) {
    if subcommand.iter().all(|word| word.text == "push") && looks_at_its_checkout(shell, call) {
        let directory = shell.value_of(CWD);
        shell.variables.set(STASHED, &directory);
    }
}

fn is_stashed(shell: &mut Interpreter) -> bool {
    shell.value_of(STASHED) == shell.value_of(CWD)
}

/// Whether git will work on the checkout that holds the directory, as it is on disk. In a run, undo is asked instead,
/// so that it has a step to go back to.
fn looks_at_its_checkout(shell: &mut Interpreter, call: &Call) -> bool {
    !shell.context.confined && shell.can_trust_the_disk() && !is_redirected(shell, call)
}

/// Whether options or variables lead git to another repository, or to other settings.
pub fn is_redirected(shell: &Interpreter, call: &Call) -> bool {
    let variables =
        Words("GIT_DIR GIT_WORK_TREE GIT_INDEX_FILE GIT_CONFIG_COUNT GIT_CONFIG_GLOBAL");
    call.has("--git-dir|--work-tree|--recurse-submodules|--config-env|-c^")
        || variables.iter().any(|name| shell.variables.get(name).is_some())
}

/// `git checkout X` switches to a branch, or throws away the edits to a file.
pub fn checkout(shell: &mut Interpreter, call: &mut Call, operands: &[Arg]) {
    let is_path = |shell: &mut Interpreter, operand: &Arg| {
        let ending = base_name(&operand.text).rsplit_once('.').map_or("", |(_, ending)| ending);
        let is_file = ending.len() > 1 && ending.bytes().all(|b| b.is_ascii_lowercase())
            || matches!(ending, "c" | "h");
        is_file && !operand.text.starts_with("origin/")
            || operand.text.starts_with(['.', '/', ':'])
            || operand.text.ends_with('/')
            || WELL_KNOWN_PATHS.has(base_name(&operand.text))
            || has_wildcard(&operand.text)
            || !is_open(&operand.text) && shell.target(Access::Open, &operand.text).exists
    };
    match operands {
        [only] if is_path(shell, only) => discards(shell, call, operands),
        [_, paths @ ..] if !paths.is_empty() => discards(shell, call, paths),
        _ => super::push::switches(shell, call, operands),
    }
}

/// Whether a setting makes git run code of the repository's choosing.
pub fn git_setting_runs_program(key: &str, value: &str) -> bool {
    let key = key.to_ascii_lowercase();
    let is_shell_alias = key.starts_with("alias.") && value.starts_with('!');
    let runs = is_shell_alias
        || is_open(&key)
        || COMMAND_KEYS.matches(&key)
        || STEERING_KEYS.matches(&key);
    runs && !value.is_empty() && !INERT.has(value)
}

/// `git config KEY VALUE`, which later commands of the user's obey.
pub fn config(shell: &mut Interpreter, call: &mut Call, operands: &[Arg]) {
    // It may change where a push goes.
    shell.variables.set(BRANCH, crate::value::ANY.encode_utf8(&mut [0; 4]));
    if let [key, value, ..] = operands
        && git_setting_runs_program(&key.text, &value.text)
        && !is_reviewed(shell, call)
        && !(shell.context.confined && call.has("--global"))
    {
        shell.harm_to("git.config-runs", key);
    }
    if call.has("--system") {
        shell.harm("system.change");
    } else if call.has("--global") {
        shell.harm("program.user-setting");
    }
    for file in call.values("-f|--file").iter() {
        shell.touch(Access::Edit, file);
    }
}

/// Whether `git config` writes a file whose keys wait for review.
fn is_reviewed(shell: &mut Interpreter, call: &Call) -> bool {
    let files = call.values("-f|--file");
    let file = files.last().map_or(".git/config", |file| &file.text);
    !call.has("--system|--global") && shell.target(Access::Edit, file).place == Place::Reviewed
}

/// `git -c KEY=VALUE`, which can name a program or hide a subcommand behind an alias.
pub fn overrides(shell: &mut Interpreter, call: &mut Call, settings: &[Arg]) {
    for setting in settings {
        let (key, value) = setting.text.split_once('=').unwrap_or((&setting.text, ""));
        let lower = key.to_ascii_lowercase();
        let is_cosmetic =
            Words("color.* core.quotepath core.pager advice.* user.* log.*").matches(&lower);
        if git_setting_runs_program(key, value) {
            shell.harm("shell.steering");
        } else if !is_cosmetic {
            shell.harm("program.read");
        }
        let called = call
            .rest()
            .split_first()
            .filter(|(name, _)| lower.strip_prefix("alias.") == Some(&name.text));
        match (value.strip_prefix('!'), called) {
            (Some(code), _) => scripts(shell, call, &[setting.with(code)]),
            (None, Some((_, args))) if shell.has_fuel() => {
                let words = ["git"].into_iter().chain(value.split_whitespace());
                let argv: Vec<_> =
                    words.map(|word| setting.with(word)).chain(args.iter().cloned()).collect();
                runs(shell, call, &argv);
            }
            (None, None) if COMMAND_KEYS.matches(&lower) && !INERT.has(value) => {
                scripts(shell, call, &[setting.with(value)]);
            }
            (None, _) => {}
        }
    }
}

/// A git command that only inspects, unless the repository's settings make it start a program.
pub fn inspects(shell: &mut Interpreter, call: &mut Call, _: &[Arg]) {
    let directory = shell.value_of(CWD);
    let is_steered =
        call.has("--git-dir") || shell.context.surroundings.git_runs_programs(directory.as_ref());
    call.classed = true;
    shell.harm(if is_steered { "git.steered" } else { "program.inspect" });
}
