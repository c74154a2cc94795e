//! Files that the host runs or obeys on its own. A run's change to one waits for `pinfold review`.

use std::ffi::OsStr;
use std::path::Path;

/// Held wherever they lie.
const FILES: &[&str] = &[
    ".aider.conf.yml",
    ".devcontainer.json",
    ".dir-locals.el",
    ".envrc",
    ".exrc",
    ".lazy.lua",
    ".mcp.json",
    ".mise.local.toml",
    ".mise.toml",
    ".nvim.lua",
    ".nvimrc",
    ".pinfold.yaml",
    "mise.local.toml",
    "mise.toml",
    "opencode.json",
    "opencode.jsonc",
];

/// Directories of settings, and what is held in each, with all beneath it. An empty list holds everything.
const DIRECTORIES: &[(&str, &[&str])] = &[
    (".claude", &["settings.json", "settings.local.json", "scheduled_tasks.json", "hooks"]),
    (".codex", &["config.toml", "environments.toml", "hooks.json", "hooks", "rules"]),
    (".cursor", &["cli.json", "environment.json", "hooks.json", "hooks", "mcp.json"]),
    (".devcontainer", &["devcontainer.json"]),
    (".gemini", &[".env", "extensions", "hooks", "policies", "settings.json"]),
    (".githooks", &[]),
    (".husky", &[]),
    (".idea", &["runConfigurations", "startup.xml", "tools", "watcherTasks.xml"]),
    (".opencode", &["package.json", "plugin", "plugins", "tool", "tools"]),
    (".vscode", &["launch.json", "mcp.json", "settings.json", "tasks.json"]),
    (".windsurf", &["hooks.json"]),
    (".zed", &["debug.json", "settings.json", "tasks.json"]),
];

/// What is held in a git directory. Of a config file, only the keys that are not known to be harmless.
const IN_GIT_DIRECTORY: &[&str] = &["commondir", "config", "config.worktree", "hooks"];

/// Letter case is ignored, as some file systems do.
fn among(names: &[&str], name: &OsStr) -> bool {
    names.iter().any(|known| name.eq_ignore_ascii_case(known))
}

/// The directories of settings that hold held files.
pub fn settings_directories() -> impl Iterator<Item = &'static str> {
    DIRECTORIES.iter().map(|(name, _)| *name)
}

/// Whether a path, relative to a writable root, is an editor's, a shell's or an agent's held file.
/// A directory of settings counts too, since a link in its place would stand for all that it holds.
pub fn is_held_setting(path: &Path) -> bool {
    let mut names = path.iter().peekable();
    while let Some(name) = names.next() {
        let directory = DIRECTORIES.iter().find(|(known, _)| name.eq_ignore_ascii_case(known));
        let held = match (directory, names.peek()) {
            (Some((_, held)), Some(next)) => held.is_empty() || among(held, next),
            (Some(_), None) => true,
            (None, Some(_)) => false,
            (None, None) => among(FILES, name),
        };
        if held {
            return true;
        }
    }
    false
}

/// Whether a path, relative to a writable root, is held, as far as its spelling tells.
pub fn is_held(path: &Path) -> bool {
    let in_git = || path.iter().skip_while(|name| !name.eq_ignore_ascii_case(".git")).skip(1);
    let is_of_refs = in_git().any(|name| among(&["refs", "logs"], name));
    is_held_setting(path) || (!is_of_refs && in_git().any(|name| among(IN_GIT_DIRECTORY, name)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn settings_are_held_at_any_depth_and_their_neighbours_are_not() {
        for path in [
            ".envrc",
            "app/.ENVRC",
            ".claude/hooks/a/b.sh",
            "web/.vscode/tasks.json",
            ".git/hooks/pre-commit",
            "vendor/x/.git/modules/y/config",
        ] {
            assert!(is_held(Path::new(path)), "{path}");
        }
        for path in ["envrc", ".claude/notes.md", "hooks/use.ts", ".git/refs/heads/config"] {
            assert!(!is_held(Path::new(path)), "{path}");
        }
    }
}
