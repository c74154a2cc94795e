//! Which repositories are the project's: those that its remotes name, unless a run added the remote.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use pinfold_plumbing::lock;
use pinfold_policy::{Dirs, Host};
use pinfold_undo::git;
use pinfold_undo::git::state::Item;
use pinfold_vault::Url;
use sha2::{Digest, Sha256};

use crate::credentials::settings::git::remotes;
use crate::{Location, RunError, say};

/// Hosts where anybody can have a repository, and let the user write to it.
const PUBLIC_FORGES: [&str; 7] = [
    "altssh.gitlab.com",
    "bitbucket.org",
    "codeberg.org",
    "gist.github.com",
    "github.com",
    "gitlab.com",
    "ssh.github.com",
];
/// How many entries of a directory that is no checkout are looked at for checkouts.
const MOST_ENTRIES: usize = 64;

pub(in crate::credentials) struct Project {
    checkouts: Vec<PathBuf>,
    /// Holds an empty file for each repository that first became a remote during a run.
    added: PathBuf,
    /// The remotes at the start, and those that a person has since allowed a push to.
    known: Mutex<BTreeSet<Repository>>,
    /// The forges that the user has a login for.
    forges: Mutex<Vec<Host>>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Repository {
    /// `None` for a name that the user's SSH or git settings may give to any host.
    host: Option<String>,
    path: String,
}

impl Repository {
    fn new(host: Option<&str>, path: &str) -> Self {
        let path = path.trim_matches('/').to_ascii_lowercase();
        let path = path.strip_suffix(".git").unwrap_or(&path);
        let path = path.strip_suffix(".wiki").unwrap_or(path);
        let host = host.map(|host| {
            let mut prefixes = ["ssh.", "altssh.", "www."].iter();
            prefixes.find_map(|it| host.strip_prefix(it)).unwrap_or(host).to_ascii_lowercase()
        });
        Self { host, path: path.into() }
    }

    /// It takes a URL, or git's `user@host:path`.
    fn of_remote(remote: &str) -> Option<Self> {
        let (host, path) = match Url::parse(remote) {
            Some(url) if url.scheme.starts_with("http") => {
                return Some(Self::new(Some(url.host()), url.rest));
            }
            Some(url) => (url.host(), url.rest),
            None => remote.split_once(':')?,
        };
        let host = host.rsplit('@').next().filter(|host| PUBLIC_FORGES.contains(host));
        Some(Self::new(host, path))
    }

    fn covers(&self, other: &Self) -> bool {
        self.path == other.path && (self.host.is_none() || self.host == other.host)
    }
}

impl Project {
    /// `roots` are what the run can write.
    pub fn read(location: &Location, roots: &[PathBuf]) -> Self {
        let checkouts: Vec<_> = roots.iter().flat_map(|root| checkouts_at(root)).collect();
        Self {
            known: remotes_of(&checkouts).into(),
            checkouts,
            added: location.state().join("added-remotes"),
            forges: Mutex::default(),
        }
    }

    pub fn add_forge(&self, host: Host) {
        lock(&self.forges).push(host);
    }

    /// Whether a repository is on a known forge, and is not the project's.
    pub fn is_foreign(&self, host: &Host, path: &str) -> bool {
        let is_forge = PUBLIC_FORGES.contains(&host.as_str()) || lock(&self.forges).contains(host);
        is_forge && !self.has(host.as_str(), path)
    }

    pub fn has(&self, host: &str, path: &str) -> bool {
        let repository = Repository::new(Some(host), path);
        let is_users = |remote| self.mark_of(remote).try_exists().is_ok_and(|is_added| !is_added);
        lock(&self.known).iter().any(|remote| remote.covers(&repository) && is_users(remote))
    }

    /// The URLs of the remotes as they are now. A run may have written them.
    pub fn urls(&self) -> Vec<String> {
        self.checkouts.iter().flat_map(|checkout| remotes(checkout)).collect()
    }

    /// Whether no run in this workspace is on record as having added the repository at this URL.
    pub fn has_remote(&self, url: &str) -> bool {
        let mark = Repository::of_remote(url).map(|remote| self.mark_of(&remote));
        mark.is_some_and(|mark| mark.try_exists().is_ok_and(|is_added| !is_added))
    }

    /// Makes a repository the project's for good, if it is a remote now.
    pub fn adopt(&self, host: &Host, path: &str) {
        let repository = Repository::new(Some(host.as_str()), path);
        for remote in remotes_of(&self.checkouts).into_iter().filter(|it| it.covers(&repository)) {
            let _ = fs::remove_file(self.mark_of(&remote));
            lock(&self.known).insert(remote);
        }
    }

    /// Whether a branch is checked out, or has been worked on here. The run decides that.
    pub fn has_branch(&self, name: &str) -> bool {
        let full_name = format!("refs/heads/{name}");
        self.checkouts.iter().any(|checkout| {
            let Some(directory) = git::directory_of(checkout) else { return false };
            git::state::head_branch(&directory) == Some(Item::Ref(full_name.clone().into()))
                || !name.contains("..") && directory.join(&full_name).is_file()
        })
    }

    /// Once the run is over, notes the remotes that it added.
    pub fn note_added(&self) {
        let known = lock(&self.known);
        for remote in remotes_of(&self.checkouts).difference(&known) {
            let noted =
                Dirs::create(&self.added).and_then(|()| fs::write(self.mark_of(remote), ""));
            if let Err(error) = noted {
                say(RunError::state(&self.added)(error));
            }
        }
    }

    fn mark_of(&self, repository: &Repository) -> PathBuf {
        let name = format!("{}/{}", repository.host.as_deref().unwrap_or("*"), repository.path);
        self.added.join(hex::encode(Sha256::digest(name)))
    }
}

/// The directory itself, and if that is no checkout, the checkouts right below it.
fn checkouts_at(root: &Path) -> Vec<PathBuf> {
    let is_checkout = |directory: &Path| directory.join(".git").symlink_metadata().is_ok();
    let mut checkouts = vec![root.to_owned()];
    if !is_checkout(root) {
        let entries = fs::read_dir(root).into_iter().flatten().flatten().take(MOST_ENTRIES);
        let directories = entries.filter(|it| it.file_type().is_ok_and(|kind| kind.is_dir()));
        checkouts.extend(directories.map(|entry| entry.path()).filter(|path| is_checkout(path)));
    }
    checkouts
}

fn remotes_of(checkouts: &[PathBuf]) -> BTreeSet<Repository> {
    let urls = checkouts.iter().flat_map(|checkout| remotes(checkout));
    urls.filter_map(|url| Repository::of_remote(&url)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_spelling_of_a_remote_names_its_repository_alone() {
        for remote in [
            "https://github.com/Acme/Site.git",
            "https://me:token@github.com/acme/site/",
            "git@github.com:acme/site.git",
            "ssh://git@ssh.github.com:443/acme/site",
            "git@github-work:acme/site",
            "gh:acme/site",
        ] {
            let remote = Repository::of_remote(remote).unwrap();
            assert!(remote.covers(&Repository::new(Some("github.com"), "/acme/site.wiki.git")));
            assert!(!remote.covers(&Repository::new(Some("github.com"), "acme/site2")));
        }
        let elsewhere = Repository::of_remote("git@gitlab.com:acme/site").unwrap();
        assert!(!elsewhere.covers(&Repository::new(Some("github.com"), "acme/site")));
    }
}
