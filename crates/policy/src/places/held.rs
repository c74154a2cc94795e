//! Files that the host runs or obeys with no further act of trust. A run's change to one waits for `pinfold review`.
//!
//! A tool that asks again whenever the content changes has no entry. Neovim does so for `.nvim.lua` and `.lazy.lua`.

use std::ffi::OsStr;
use std::path::Path;

/// Files that one tool reads for one purpose.
#[derive(Debug)]
pub struct HeldKind {
    /// The directory of settings that they lie in. Empty if they count anywhere.
    within: &'static str,
    /// A `*` stands for any text. In a directory of settings, all beneath a name counts too.
    names: &'static [&'static str],
    /// The tool's name, for people.
    pub tool: &'static str,
    /// What runs it, and when.
    pub runs: &'static str,
    /// Whether removing it takes a restriction away, so that this is held too.
    pub restricts: bool,
    /// Which changes to such a file need no review.
    pub passes: Passes,
}

/// Which changes need no review.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Passes {
    /// Every change is held.
    Nothing,
    /// A change to keys that are known to start nothing.
    HarmlessKeys(Settings),
    /// Any, as direnv asks again after each, unless the user's settings for it trust the place.
    WhereDirenvAsks,
}

/// A kind of settings whose keys are known.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Settings {
    Aider,
    Claude,
    Codex,
    DevContainer,
    Gemini,
    /// Lists of servers, tasks, hooks or things to debug.
    Launchers,
    Mise,
    OpenCode,
    Pinfold,
    VsCode,
    Zed,
}

/// The tool of the files that are, or belong to, git's hooks.
pub const GIT_HOOKS: &str = "git hooks";

const fn kind(
    tool: &'static str,
    within: &'static str,
    names: &'static [&'static str],
    runs: &'static str,
) -> HeldKind {
    HeldKind { within, names, tool, runs, restricts: false, passes: Passes::Nothing }
}

impl HeldKind {
    const fn restricting(self) -> Self {
        Self { restricts: true, ..self }
    }

    const fn by_key(self, settings: Settings) -> Self {
        Self { passes: Passes::HarmlessKeys(settings), ..self }
    }

    const fn unless_direnv_asks(self) -> Self {
        Self { passes: Passes::WhereDirenvAsks, ..self }
    }

    fn has(&self, name: &OsStr) -> bool {
        self.names.iter().any(|pattern| matches(pattern, name))
    }
}

const MISE_RUNS: &str = "mise sets its variables and runs its hooks when your shell enters a directory that you once trusted";
const MISE_INSIDE: &[&str] = &["config.toml", "config.*.toml", "conf.d"];
const CONTAINER_RUNS: &str = "an editor runs its initializeCommand on the host, and grants its mounts, when it opens the container";

#[rustfmt::skip]
const KINDS: &[HeldKind] = &[
    kind("Pinfold", "", &[".pinfold.yaml", ".pinfold.yml", ".pinfold.json"], "Pinfold takes this project's restrictions from it in every run")
        .restricting().by_key(Settings::Pinfold),

    kind(GIT_HOOKS, ".githooks", &["*"], "git runs it as a hook once core.hooksPath leads here").restricting(),
    kind(GIT_HOOKS, ".husky", &["*"], "git runs it through husky when you commit, merge, check out or push").restricting(),
    kind(GIT_HOOKS, ".lefthook", &["*"], "Lefthook runs it from git's hooks").restricting(),
    kind(GIT_HOOKS, ".lefthook-local", &["*"], "Lefthook runs it from git's hooks").restricting(),

    kind("direnv", "", &[".envrc"], "direnv runs it when your shell enters the directory, which is on your whitelist")
        .unless_direnv_asks(),
    kind("mise", "", &["mise.toml", "mise.*.toml", ".mise.toml", ".mise.*.toml"], MISE_RUNS).by_key(Settings::Mise),
    kind("mise", ".mise", MISE_INSIDE, MISE_RUNS).by_key(Settings::Mise),
    kind("mise", "mise", MISE_INSIDE, MISE_RUNS).by_key(Settings::Mise),

    kind("Dev Containers", "", &[".devcontainer.json", "devcontainer.json"], CONTAINER_RUNS).by_key(Settings::DevContainer),
    kind("Dev Containers", ".devcontainer", &["devcontainer.json"], CONTAINER_RUNS).by_key(Settings::DevContainer),
    kind("Emacs", "", &[".dir-locals.el", ".dir-locals-2.el"], "Emacs evaluates it when you open a file, if you once trusted the directory"),
    kind("Helix", ".helix", &["config.toml", "languages.toml"], "Helix starts the servers and formatters that it names when you open a file"),
    kind("JetBrains", ".idea", &["runConfigurations", "startup.xml", "tools", "watcherTasks.xml"],
        "a JetBrains IDE runs it when the project opens, a file is saved or you press Run"),
    kind("Vim", "", &[".exrc", ".gvimrc", ".vimrc"], "Vim runs it when it starts here with 'exrc' set"),
    kind("VS Code", "", &["*.code-workspace"], "VS Code obeys its settings and runs its tasks when you open it"),
    kind("VS Code", ".vscode", &["settings.json"], "VS Code and its extensions start the programs that it names when the folder opens")
        .by_key(Settings::VsCode),
    kind("VS Code", ".vscode", &["launch.json", "mcp.json", "tasks.json"], "VS Code runs its commands when the folder opens, or you build, debug or chat")
        .by_key(Settings::Launchers),
    kind("Zed", ".zed", &["settings.json"], "Zed starts the servers and formatters that it names when you open a file")
        .by_key(Settings::Zed),
    kind("Zed", ".zed", &["debug.json", "tasks.json"], "Zed runs its commands when you start a task or debug"),

    kind("MCP", "", &[".mcp.json"], "an agent starts its servers when it starts here").by_key(Settings::Launchers),
    kind("Aider", "", &[".aider.conf.yml"], "Aider runs its lint and test commands after each edit").by_key(Settings::Aider),
    kind("Claude Code", ".claude", &["settings.json", "settings.local.json"], "Claude Code takes its hooks and permissions from it when it starts here")
        .restricting().by_key(Settings::Claude),
    kind("Claude Code", ".claude", &["hooks"], "Claude Code runs it as a hook").restricting(),
    kind("Claude Code", ".claude", &["scheduled_tasks.json"], "Claude Code carries out its prompts on a schedule"),
    kind("Codex", ".codex", &["config.toml"], "Codex takes its servers and its sandbox from it when it starts here")
        .restricting().by_key(Settings::Codex),
    // Codex asks about a changed `hooks.json`, but skips the hook until then, and never looks at a hook's script.
    kind("Codex", ".codex", &["hooks.json", "hooks", "rules"], "Codex runs or consults it around each command").restricting(),
    kind("Codex", ".codex", &["environments.toml", "environments"], "Codex runs its set-up commands when it starts a task"),
    kind("Copilot", ".github", &["hooks"], "Copilot runs it as a hook, in its command line and in VS Code").restricting(),
    kind("Cursor", ".cursor", &["cli.json", "hooks.json", "hooks"], "Cursor takes its hooks and permissions from it when its agent works here")
        .restricting(),
    kind("Cursor", ".cursor", &["environment.json", "mcp.json"], "Cursor runs its commands when its agent starts").by_key(Settings::Launchers),
    kind("Gemini CLI", ".gemini", &["settings.json"], "Gemini CLI takes its hooks, servers and permissions from it when it starts here")
        .restricting().by_key(Settings::Gemini),
    kind("Gemini CLI", ".gemini", &["hooks", "policies"], "Gemini CLI runs or consults it around each tool call").restricting(),
    kind("Gemini CLI", ".gemini", &[".env", "extensions"], "Gemini CLI loads it when it starts here"),
    kind("OpenCode", "", &["opencode.json", "opencode.jsonc"], "OpenCode takes its plugins, servers and permissions from it when it starts here")
        .restricting().by_key(Settings::OpenCode),
    kind("OpenCode", ".opencode", &["package.json", "plugin", "plugins", "tool", "tools"], "OpenCode installs or runs it when it starts here"),
    kind("Windsurf", ".windsurf", &["hooks.json"], "Windsurf runs its commands around each step of its agent").restricting(),
];

/// Directories in the table that are mostly ordinary work.
const SHARED: &[&str] = &[".github", "mise"];

/// What is held in a git directory. Of a config file, only the keys that are not known to be harmless.
const IN_GIT_DIRECTORY: &[&str] = &["commondir", "config", "config.worktree", "hooks"];

/// Letter case is ignored, as some file systems do.
fn among(names: &[&str], name: &OsStr) -> bool {
    names.iter().any(|known| name.eq_ignore_ascii_case(known))
}

fn matches(pattern: &str, name: &OsStr) -> bool {
    let name = name.as_encoded_bytes();
    let Some((start, end)) = pattern.split_once('*') else {
        return name.eq_ignore_ascii_case(pattern.as_bytes());
    };
    let Some((first, rest)) = name.split_at_checked(start.len()) else { return false };
    let last = rest.get(rest.len().saturating_sub(end.len())..).unwrap_or_default();
    first.eq_ignore_ascii_case(start.as_bytes()) && last.eq_ignore_ascii_case(end.as_bytes())
}

/// A walk asks about every name, and this spares most of them the table.
fn could_be_held(name: &OsStr) -> bool {
    const ENDINGS: [&[u8]; 4] = [b".json", b".jsonc", b".toml", b".code-workspace"];
    let name = name.as_encoded_bytes();
    let ending = name.iter().rposition(|byte| *byte == b'.').and_then(|dot| name.get(dot..));
    name.starts_with(b".")
        || ending
            .is_some_and(|ending| ENDINGS.iter().any(|known| ending.eq_ignore_ascii_case(known)))
}

/// The directories that exist for a tool's settings, and hold held files.
pub fn settings_directories() -> impl Iterator<Item = &'static str> {
    let of_one_directory = KINDS.chunk_by(|a, b| a.within == b.within);
    let directories = of_one_directory.filter_map(<[_]>::first).map(|kind| kind.within);
    directories.filter(|name| !name.is_empty() && !SHARED.contains(name))
}

/// Whether a directory of this name can hold files that are held for lying in it.
pub fn can_hold_settings(name: &OsStr) -> bool {
    KINDS.iter().any(|kind| !kind.within.is_empty() && name.eq_ignore_ascii_case(kind.within))
}

/// The table's entries for a path, from the innermost, each with the directory in which its tool reads it.
pub fn held_kinds(path: &Path) -> impl Iterator<Item = (&'static HeldKind, &Path)> {
    let by_name = path.file_name().filter(|name| could_be_held(name)).and_then(|name| {
        KINDS.iter().find(|kind| kind.within.is_empty() && kind.has(name)).zip(path.parent())
    });
    let by_directory = path.ancestors().filter_map(|entry| {
        let (directory, name) = entry.parent().zip(entry.file_name())?;
        let within = directory.file_name()?;
        let is_it = |kind: &&HeldKind| within.eq_ignore_ascii_case(kind.within) && kind.has(name);
        KINDS.iter().find(is_it).zip(directory.parent())
    });
    by_name.into_iter().chain(by_directory)
}

/// The outermost entry, so that a name in `.husky` is a hook whatever else it could be.
pub fn held_kind(path: &Path) -> Option<(&'static HeldKind, &Path)> {
    held_kinds(path).last()
}

/// Whether a path, relative to a writable root, is an editor's, a shell's or an agent's held file.
/// A directory of settings counts too, since a link in its place would stand for all that it holds.
pub fn is_held_setting(path: &Path) -> bool {
    let is_directory =
        |name: &OsStr| could_be_held(name) && can_hold_settings(name) && !among(SHARED, name);
    held_kind(path).is_some() || path.file_name().is_some_and(is_directory)
}

fn is_held_in_git(path: &Path) -> bool {
    let in_git = || path.iter().skip_while(|name| !name.eq_ignore_ascii_case(".git")).skip(1);
    let is_of_refs = in_git().any(|name| among(&["refs", "logs"], name));
    !is_of_refs && in_git().any(|name| among(IN_GIT_DIRECTORY, name))
}

/// Whether a path, relative to a writable root, is held, as far as its spelling tells.
pub fn is_held(path: &Path) -> bool {
    is_held_setting(path) || is_held_in_git(path)
}

/// Whether removing a path, relative to the workspace, is held. Deeper files go with their directories.
pub fn is_removal_held(path: &Path) -> bool {
    match held_kind(path) {
        Some((kind, directory)) => kind.restricts && directory.as_os_str().is_empty(),
        None => path.starts_with(".git") && is_held_in_git(path),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn settings_are_held_at_any_depth_and_their_neighbours_are_not() {
        for path in [
            "app/.EXRC",
            ".claude/hooks/a/b.sh",
            "web/.vscode/tasks.json",
            ".config/mise/conf.d/a.toml",
            ".devcontainer/gpu/devcontainer.json",
            ".git/hooks/pre-commit",
            "vendor/x/.git/modules/y/config",
        ] {
            assert!(is_held(Path::new(path)), "{path}");
        }
        for path in [
            "exrc",
            ".nvim.lua",
            ".github",
            ".github/workflows/ci.yml",
            "bin/mise",
            ".claude/notes.md",
            "hooks/use.ts",
            ".git/refs/heads/config",
        ] {
            assert!(!is_held(Path::new(path)), "{path}");
        }
    }

    #[test]
    fn every_entry_of_the_table_is_found() {
        for kind in KINDS {
            for name in kind.names {
                let path = Path::new(kind.within).join(name.replace('*', "any"));
                assert_eq!(held_kind(&path).map(|(found, _)| found.runs), Some(kind.runs));
            }
        }
    }
}
