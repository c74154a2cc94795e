//! The parts of git that a table line cannot say.

use super::launching::runs;
use super::shells::scripts;
use crate::files::{Access, Place};
use crate::interpreter::{CWD, Interpreter};
use crate::table::Call;
use crate::value::{Arg, base_name, is_open};
use crate::words::{Words, has_wildcard};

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
    let is_kept = |path: &Arg| shell.target(Access::Empty, &path.text).place != Place::Disposable;
    if paths.is_empty() || paths.iter().any(is_kept) {
        super::steps::harm(shell, call, if cleans { "git.clean" } else { "git.discard" });
    }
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
        _ => {}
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
    if let [key, value, ..] = operands
        && git_setting_runs_program(&key.text, &value.text)
        && !is_reviewed(shell, call)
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
