//! The remotes that the user gave the project. Git reaches these with no question.
//!
//! A remote counts by its whole URL, so a run that changes any part of one has added another.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use pinfold_plumbing::token;
use pinfold_plumbing::url::Url;
use pinfold_policy::{Dirs, Host, WebServer};

use super::Project;
use crate::credentials::settings::git::GitSettings;
use crate::{Location, RunError, say};

const FORMAT: &str = "pinfold remotes 1";

pub(in crate::credentials) struct OwnRemotes {
    addresses: Vec<Address>,
    /// The digests of the URLs at the start.
    at_start: BTreeSet<String>,
    /// Holds an empty file for each URL that a run added. It serves all projects, since worktrees share remotes.
    added: PathBuf,
    /// Lists `at_start` until the end, so that what a killed run added is still found. It is locked meanwhile.
    list: Option<(PathBuf, File)>,
}

#[derive(Debug, PartialEq)]
enum Address {
    Web { host: Host, port: u16, path: String },
    Ssh { user: Option<String>, alias: String, port: Option<u16>, path: String },
}

/// Servers take a path with or without these endings.
fn bare(path: &str) -> String {
    let path = path.trim_end_matches('/');
    path.strip_suffix(".git").unwrap_or(path).into()
}

impl Address {
    fn ssh(user: Option<&str>, alias: &str, port: Option<u16>, path: &str) -> Self {
        let alias = alias.trim_matches(['[', ']']).into();
        Self::Ssh { user: user.map(Into::into), alias, port, path: bare(path) }
    }

    /// It takes a URL, or git's `user@host:path`.
    fn of(remote: &str) -> Option<Self> {
        let url = Url::split(remote);
        match url.scheme {
            Some("ssh" | "git+ssh" | "ssh+git") => {
                let port = url.port.map(str::parse).transpose().ok()?;
                let path = url.rest.strip_prefix('/').filter(|path| path.starts_with('~'));
                Some(Self::ssh(url.user_info, url.host, port, path.unwrap_or(url.rest)))
            }
            Some(_) => {
                let path = bare(url.path());
                let WebServer { host, port, .. } = WebServer::of(Url { user_info: None, ..url })?;
                Some(Self::Web { host, port, path })
            }
            None => {
                let (server, path) = remote.split_once(':').filter(|it| !it.0.contains('/'))?;
                let server = Url::split(server);
                Some(Self::ssh(server.user_info, server.host, None, path))
            }
        }
    }
}

/// Where git fetches from and pushes to, under the user's `insteadOf` and `pushInsteadOf`.
fn rewritten(url: &str, settings: &GitSettings) -> [String; 2] {
    let rewrite = |ending: &str| {
        let rules = settings.host.iter().filter_map(|(key, start)| {
            Some((
                key.strip_prefix("url.")?.strip_suffix(ending)?,
                url.strip_prefix(start.as_str())?,
            ))
        });
        rules.min_by_key(|(_, rest)| rest.len()).map(|(base, rest)| [base, rest].concat())
    };
    let fetched = rewrite(".insteadof").unwrap_or_else(|| url.into());
    [rewrite(".pushinsteadof").unwrap_or_else(|| fetched.clone()), fetched]
}

impl OwnRemotes {
    pub fn read(location: &Location, project: &Project, settings: &GitSettings) -> Self {
        let urls = project.urls();
        let mut own = Self {
            addresses: Vec::new(),
            at_start: urls.iter().map(|url| token::digest(url)).collect(),
            added: location.dirs.data.join("added-remotes"),
            list: None,
        };
        let lists = location.state().join("remotes-at-start");
        if let Err(error) = own.catch_up(&lists).and_then(|()| own.write_list(&lists)) {
            location.notice(RunError::state(&lists)(error));
            return own;
        }
        // A wrapped MCP server is not the project's agent.
        if location.tenant.is_none() {
            let is_users = |url: &&String| {
                let mark = own.added.join(token::digest(url));
                mark.try_exists().is_ok_and(|is_added| !is_added) && project.has_remote(url)
            };
            let places = urls.iter().filter(is_users).flat_map(|url| rewritten(url, settings));
            own.addresses = places.filter_map(|url| Address::of(&url)).collect();
        }
        own
    }

    /// Marks what has appeared since the start of any run that has not reached its end.
    fn catch_up(&self, lists: &Path) -> io::Result<()> {
        for entry in fs::read_dir(lists).into_iter().flatten().flatten() {
            let Ok(file) = File::open(entry.path()) else { continue };
            let text = io::read_to_string(&file)?;
            // An empty one is being written, by a run whose command has not started.
            if text.is_empty() {
                continue;
            }
            self.mark(self.at_start.iter().filter(|digest| !text.lines().any(|it| it == *digest)))?;
            if file.try_lock().is_ok() {
                let _ = fs::remove_file(entry.path());
            }
        }
        Ok(())
    }

    fn write_list(&mut self, lists: &Path) -> io::Result<()> {
        Dirs::create(lists)?;
        let path = lists.join(token::new::<8>()?);
        let mut file = File::create_new(&path)?;
        file.lock()?;
        let lines: Vec<_> =
            [FORMAT].into_iter().chain(self.at_start.iter().map(String::as_str)).collect();
        file.write_all(lines.join("\n").as_bytes())?;
        self.list = Some((path, file));
        Ok(())
    }

    fn mark<'a>(&self, digests: impl Iterator<Item = &'a String>) -> io::Result<()> {
        for digest in digests {
            Dirs::create(&self.added)?;
            fs::write(self.added.join(digest), "")?;
        }
        Ok(())
    }

    /// Once the run is over, notes the remotes that it added.
    pub fn note_added(&self, project: &Project) {
        let now: BTreeSet<_> = project.urls().iter().map(|url| token::digest(url)).collect();
        if let Err(error) = self.mark(now.difference(&self.at_start)) {
            say(RunError::state(&self.added)(error));
        } else if let Some((path, _)) = &self.list {
            let _ = fs::remove_file(path);
        }
    }

    pub fn has_web_server(&self, host: &Host, port: u16) -> bool {
        self.addresses.iter().any(|address| {
            matches!(address, Address::Web { host: own, port: own_port, .. } if own == host && *own_port == port)
        })
    }

    pub fn has_web(&self, host: &Host, port: u16, path: &str) -> bool {
        self.addresses.contains(&Address::Web { host: host.clone(), port, path: bare(path) })
    }

    pub fn has_ssh(&self, user: Option<&str>, alias: &str, port: Option<u16>, path: &str) -> bool {
        self.addresses.contains(&Address::ssh(user, alias, port, path))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_remote_is_read_as_git_passes_it_on() {
        for (remote, user, port, path) in [
            ("git@forge:acme/site.git", Some("git"), None, "acme/site"),
            ("ssh://git@forge:2222/acme/site/", Some("git"), Some(2222), "/acme/site"),
            ("ssh://forge/~ann/site", None, None, "~ann/site"),
        ] {
            assert_eq!(Address::of(remote), Some(Address::ssh(user, "forge", port, path)));
        }
        let web = Address::Web { host: "a.test".parse().unwrap(), port: 443, path: "/b".into() };
        assert_eq!(Address::of("https://me:token@a.test/b.git"), Some(web));
        for remote in ["../a:b", "/srv/site", "git://a.test/b", "file:///srv/site"] {
            assert_eq!(Address::of(remote), None);
        }
    }
}
