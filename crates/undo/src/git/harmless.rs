//! The config keys that a run may set for the host. Git has too many that name a program to list those.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::config::{Key, Value};

/// Sections, and their keys, whose every value is harmless. `*` is any key.
const KEYS: &[(&str, &str)] = &[
    ("advice", "*"),
    (
        "branch",
        "autosetupmerge autosetuprebase description gh-merge-base merge rebase sort vscode-merge-base",
    ),
    ("color", "*"),
    ("column", "*"),
    ("commit", "cleanup status verbose"),
    (
        "core",
        "abbrev autocrlf bare commentchar compression eol filemode ignorecase logallrefupdates longpaths \
         precomposeunicode preloadindex quotepath repositoryformatversion safecrlf sparsecheckout \
         sparsecheckoutcone splitindex symlinks untrackedcache whitespace",
    ),
    ("diff", "algorithm colormoved context mnemonicprefix noprefix renamelimit renames"),
    ("extensions", "objectformat refstorage relativeworktrees worktreeconfig"),
    ("feature", "manyfiles"),
    ("fetch", "parallel prune"),
    ("gc", "auto autodetach"),
    ("index", "sparse version"),
    ("init", "defaultbranch"),
    ("lfs", "access locksverify repositoryformatversion"),
    ("log", "abbrevcommit date decorate follow"),
    ("maintenance", "auto"),
    ("merge", "conflictstyle ff renamelimit"),
    ("pull", "ff rebase"),
    ("push", "autosetupremote default followtags"),
    ("rebase", "autosquash autostash updaterefs"),
    ("remote", "fetch gh-resolved partialclonefilter promisor prune tagopt"),
    ("rerere", "autoupdate enabled"),
    ("status", "branch short"),
    ("submodule", "active branch shallow"),
    ("tag", "sort"),
    ("user", "email name useconfigonly"),
];

/// Keys that name a repository, by URL, by path or as a remote.
const REPOSITORIES: &[(&str, &str)] =
    &[("branch", "pushremote remote"), ("remote", "pushdefault pushurl url"), ("submodule", "url")];

fn is_among(table: &[(&str, &str)], key: &Key) -> bool {
    let has = |names: &str| names.split(' ').any(|name| name == "*" || name == key.name);
    table.iter().any(|(section, names)| *section == key.section && has(names))
}

/// Where a config file is, and what a run can write.
pub struct Surroundings<'a> {
    pub git: &'a Path,
    /// Whether a resolved path is in a writable root, where hooks and config are guarded.
    pub is_guarded: &'a dyn Fn(&Path) -> bool,
    /// Whether it is in a run's private home or caches, where they are not.
    pub is_private: &'a dyn Fn(&Path) -> bool,
}

/// Whether a key may be given these values, or none, with no review.
pub fn is_harmless(key: &Key, values: &[Value], around: &Surroundings<'_>) -> bool {
    let all =
        |check: &dyn Fn(&[u8]) -> bool| values.iter().all(|v| v.as_deref().is_some_and(check));
    // Git passes the names of remotes and branches to other programs, and tries them as URLs.
    let name = key.subsection.as_deref().unwrap_or_default();
    if name.starts_with(b"-") || name.iter().any(u8::is_ascii_control) {
        return false;
    }
    match (key.section.as_str(), key.name.as_str()) {
        ("core", "worktree") => all(&|path| {
            super::resolve(around.git, path).is_some_and(|top| (around.is_guarded)(&top))
        }),
        ("submodule", "update") => {
            all(&|way| matches!(way, b"checkout" | b"merge" | b"none" | b"rebase"))
        }
        _ if is_among(REPOSITORIES, key) => all(&|url| is_plain_repository(url, around)),
        _ => is_among(KEYS, key),
    }
}

/// Whether git reaches this repository by itself, and finds no hook there that a run could have planted.
fn is_plain_repository(url: &[u8], around: &Surroundings<'_>) -> bool {
    let Ok(url) = str::from_utf8(url) else { return false };
    if url.starts_with(['-', '~']) || url.contains(|c: char| c.is_control()) {
        return false;
    }
    let is_host = |host: &str| {
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "-._@:[]".contains(c);
        !host.starts_with('-')
            && !host.contains("@-")
            && !host.contains("[-")
            && host.chars().all(is_plain)
    };
    let (start, rest) =
        url.split_once(':').filter(|(start, _)| !start.contains('/')).unwrap_or(("", url));
    let path = match (start, rest.strip_prefix("//")) {
        ("", _) => url,
        ("file", Some(path)) if path.starts_with('/') && !path.contains('%') => path,
        ("http" | "https", Some(_)) => return true,
        ("git" | "ssh", Some(rest)) => return rest.split('/').next().is_some_and(is_host),
        // `helper::address` and an unknown scheme both start `git-remote-…`.
        (host, slashes) => return slashes.is_none() && !rest.starts_with(':') && is_host(host),
    };
    let top = around.git.parent().unwrap_or(around.git);
    // What a path under these leads to depends on which process follows it.
    let is_per_process =
        Path::new(path).iter().any(|name| matches!(name.as_bytes(), b"proc" | b"fd"));
    let mut tried =
        ["", ".git", "/.git", ".git/.git"].into_iter().map(|end| format!("{path}{end}"));
    !is_per_process
        && tried.all(|path| {
            super::resolve(top, path.as_bytes()).is_some_and(|p| !(around.is_private)(&p))
        })
}

#[cfg(test)]
mod tests {
    use super::super::config::Config;
    use super::*;

    fn judge(text: &str) -> bool {
        let around = Surroundings {
            git: Path::new("/nowhere/work/.git"),
            is_guarded: &|path| path.starts_with("/nowhere/work"),
            is_private: &|path| path.starts_with("/nowhere/state"),
        };
        let edits = Config::default().edits_to(&Config::parse(text.as_bytes()).unwrap());
        edits.iter().all(|(key, values)| is_harmless(key, values, &around))
    }

    #[test]
    fn everyday_keys_pass() {
        for text in [
            "[branch \"a/b\"]\nremote = origin\nmerge = refs/heads/a/b",
            "[remote \"o\"]\nurl = git@ok.test:a/b.git\nfetch = +refs/heads/*:refs/remotes/o/*",
            "[remote \"o\"]\nurl = https://ok.test/a\npushurl = ssh://git@[::1]:22/a",
            "[remote \"o\"]\nurl = ../bare.git",
            "[core]\nworktree = ../sub\n[user]\nname = A",
        ] {
            assert!(judge(text), "{text}");
        }
    }

    #[test]
    fn whatever_could_start_a_program_does_not() {
        for text in [
            "[core]\nfsmonitor = x",
            "[CORE]\nHooksPath = x",
            "[core]\nworktree = /nowhere",
            "[include]\npath = x",
            "[alias]\nst = !x",
            "[diff \"a\"]\ntextconv = x",
            "[key-of-a-later-git]\nanything = x",
            "[submodule \"a\"]\nupdate = !x",
            "[remote \"o\"]\nuploadpack = x",
            "[remote \"o\"]\nurl = ext::sh",
            "[remote \"o\"]\nurl = helper://x",
            "[remote \"o\"]\nurl = ssh://-oProxyCommand=x/a",
            "[remote \"o\"]\nurl = ssh://a$(x)/a",
            "[remote \"o\"]\nurl = ../state/home/planted",
            "[remote \"--upload-pack=x\"]\nurl = a",
            "[branch \"a\"]\nremote = ext::sh",
            "[branch \"a\"]\nmergeoptions = -s x",
        ] {
            assert!(!judge(text), "{text}");
        }
    }
}
