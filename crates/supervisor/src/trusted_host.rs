//! Using the user's own files and programs, and nothing that a run could have written in their place.

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::{Component, Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::sync::{Arc, Mutex};
use std::{env, fs};

use pinfold_plumbing::lock;
use pinfold_policy::Policy;
use pinfold_policy::text::visible_path;
use rustix::fs::{CWD, Mode, OFlags, ResolveFlags, openat2};
use rustix::io::Errno;

use crate::home_listing::HomeListing;
use crate::location::path_from;
use crate::{Location, RunError};

pub(crate) const MOST_LINKS: usize = 40;

#[derive(Clone)]
pub(crate) struct TrustedHost {
    pub home: PathBuf,
    /// What the run can write.
    pub writable: Vec<PathBuf>,
    /// Where the user's relative paths start.
    directory: PathBuf,
    trust: Arc<Trust>,
    home_listing: Arc<HomeListing>,
}

/// Keeps a directory that is granted in mid-run apart from what is used outside the run.
#[derive(Debug, Default)]
pub struct Trust(Mutex<TrustedPaths>);

#[derive(Debug, Default)]
struct TrustedPaths {
    /// Found to be out of the run's reach, and perhaps used later for that reason.
    relied_on: Vec<PathBuf>,
    /// The directories that the run has been granted since it began.
    withdrawn: Vec<PathBuf>,
}

impl Trust {
    pub fn relies_on(&self, directory: &Path) -> bool {
        lock(&self.0).relies_on(directory)
    }

    /// From now on nothing in the directory is trusted. Fails if something there has been.
    pub fn withdraw_from(&self, directory: &Path) -> Result<(), RunError> {
        let mut paths = lock(&self.0);
        if paths.relies_on(directory) {
            return Err(RunError::ReliedOn(directory.into()));
        }
        paths.withdrawn.push(directory.into());
        Ok(())
    }
}

impl TrustedPaths {
    fn relies_on(&self, directory: &Path) -> bool {
        self.relied_on.iter().any(|path| path.starts_with(directory))
    }

    fn is_withdrawn(&self, path: &Path) -> bool {
        self.withdrawn.iter().any(|directory| path.starts_with(directory))
    }
}

/// Where a path leads.
pub(crate) enum Place {
    Trusted(PathBuf),
    /// Into what the run can write. No link is followed from there on.
    Writable(PathBuf),
}

impl TrustedHost {
    pub fn new(location: &Location, policy: &Policy) -> Self {
        let granted = policy.writable.iter().map(|root| root.value.clone());
        Self {
            home: location.dirs.home.clone(),
            writable: [location.workspace.clone()].into_iter().chain(granted).collect(),
            directory: location.directory.clone(),
            trust: location.trust.clone(),
            home_listing: location.home_listing.clone(),
        }
    }

    /// `None` if nothing is there.
    pub fn locate(&self, path: &Path) -> Option<Place> {
        let real = match self.find(path)? {
            Place::Trusted(real) => real,
            writable => return Some(writable),
        };
        let mut paths = lock(&self.trust.0);
        if paths.is_withdrawn(&real) {
            return Some(Place::Writable(real));
        }
        if !paths.relied_on.iter().any(|known| known.as_os_str() == path) {
            paths.relied_on.extend([path.to_owned(), real.clone()]);
        }
        Some(Place::Trusted(real))
    }

    fn find(&self, path: &Path) -> Option<Place> {
        if self.home_listing.lacks(path) {
            return None;
        }
        let how = OFlags::PATH | OFlags::CLOEXEC;
        let no_links = ResolveFlags::NO_SYMLINKS;
        // Nearly every path is absent or plain, and one call tells.
        match openat2(
            CWD,
            Some(path).filter(|path| path.is_absolute())?,
            how,
            Mode::empty(),
            no_links,
        ) {
            Ok(_)
                if !self.is_in_a_root(path)
                    && !path.components().any(|it| it == Component::ParentDir) =>
            {
                return Some(Place::Trusted(path.into()));
            }
            Ok(_) | Err(Errno::LOOP) if path.exists() => {}
            _ => return None,
        }
        self.follow(path)
    }

    pub fn is_in_a_root(&self, path: &Path) -> bool {
        self.writable.iter().any(|root| path.starts_with(root))
            || lock(&self.trust.0).is_withdrawn(path)
    }

    /// Whether a run has a say in what is at an absolute path, now or later.
    pub fn is_writable(&self, path: &Path) -> bool {
        !matches!(self.follow(path), Some(Place::Trusted(_)))
    }

    /// Where a path leads, whether or not anything is there. `None` for links in a loop.
    pub fn follow(&self, path: &Path) -> Option<Place> {
        let mut done = PathBuf::new();
        let mut left = path.to_owned();
        let mut links = 0;
        loop {
            if self.is_in_a_root(&done) {
                done.extend(&left);
                return Some(Place::Writable(done));
            }
            let mut components = left.components();
            match components.next() {
                None => return Some(Place::Trusted(done)),
                Some(Component::ParentDir) => drop(done.pop()),
                Some(next) => done.push(next),
            }
            left = components.as_path().to_owned();
            if let Ok(target) = fs::read_link(&done) {
                links = Some(links + 1).filter(|&links| links <= MOST_LINKS)?;
                done.pop();
                left = target.join(left);
            }
        }
    }

    /// Where a path leads, if something is there that no run could have put there.
    pub fn trusted(&self, path: &Path) -> Option<PathBuf> {
        match self.locate(path)? {
            Place::Trusted(real) => Some(real),
            Place::Writable(_) => None,
        }
    }

    /// A path from the user's settings, which may begin with `~`.
    pub fn expand(&self, path: &str) -> PathBuf {
        path.strip_prefix("~/").map_or_else(|| path.into(), |rest| self.home.join(rest))
    }

    /// The first path that a command line or a variable's value names, and that a run can write.
    fn writable_in(&self, text: &str) -> Option<PathBuf> {
        let has_spaces = |root: &&PathBuf| {
            root.to_str().is_some_and(|root| root.contains(' ') && text.contains(root))
        };
        let words: Vec<_> =
            text.split(|c: char| c.is_whitespace() || "\"'=,;!".contains(c)).collect();
        let before = [""].into_iter().chain(words.iter().copied());
        // A deploy key for `ssh` is only data.
        let words = words.iter().zip(before).filter(|(_, before)| *before != "-i");
        let mut paths = words.map(|(word, _)| {
            let after_option = word.strip_prefix('-').and_then(|rest| rest.get(1..));
            self.expand(&after_option.unwrap_or(word).replacen("$HOME/", "~/", 1))
        });
        let withdrawn = lock(&self.trust.0).withdrawn.clone();
        (self.writable.iter().chain(&withdrawn).find(has_spaces).cloned())
            .or_else(|| paths.find(|path| path.is_absolute() && self.is_writable(path)))
    }

    /// Refuses a command of the user's that a run could take over.
    pub fn vet(&self, shell_text: &str) -> io::Result<()> {
        self.writable_in(shell_text).map_or(Ok(()), |path| {
            Err(io::Error::other(format!(
                "a command in your settings names {}, which this run can write, so it is not \
                 started outside; move that out of the workspace",
                visible_path(path)
            )))
        })
    }

    /// Has a program start in `/`, with no variable that leads to what a run can write. Such as
    /// `LD_LIBRARY_PATH` and `PYTHONPATH` often do, and the program would load the run's code.
    pub fn clean_environment(&self, command: &mut Command) {
        for (name, value) in env::vars_os() {
            let value = value.to_string_lossy();
            let (lost, kept): (Vec<_>, Vec<_>) =
                value.split(':').partition(|entry| self.writable_in(entry).is_some());
            if kept.is_empty() {
                command.env_remove(name);
            } else if !lost.is_empty() {
                command.env(name, kept.join(":"));
            }
        }
        command.current_dir("/");
    }

    /// A shell command of the user's, to which arguments can be added. It gets a clean environment, and does not
    /// ask on the terminal, which the run is using.
    pub fn command(&self, shell_text: &str) -> io::Result<Command> {
        self.vet(shell_text)?;
        let mut command = Command::new("/bin/sh");
        self.clean_environment(command.args(["-c", &format!("{shell_text} \"$@\""), "sh"]));
        command.env("SSH_ASKPASS_REQUIRE", "force").env_remove("GPG_TTY");
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        Ok(command)
    }

    /// The paths in one of the user's variables: those that a run can write, and the others.
    pub fn paths_in(&self, variable: &str) -> (Vec<PathBuf>, Vec<PathBuf>) {
        let value = env::var_os(variable).unwrap_or_default();
        let paths = env::split_paths(&value).filter(|path| !path.as_os_str().is_empty());
        let paths = paths.map(|path| path_from(&self.directory, &path));
        paths.partition(|path| self.is_writable(path))
    }

    /// One of the user's variables, for Pinfold's own connections. A run adds no authority to those.
    pub fn variable(&self, name: &str) -> Option<OsString> {
        if pinfold_gate::authority_variables().any(|variable| variable == name) {
            env::join_paths(self.paths_in(name).1).ok()
        } else {
            env::var_os(name)
        }
    }
}

/// Runs a command to its end on this input.
pub(crate) fn output_for(command: &mut Command, input: &[u8]) -> io::Result<Output> {
    let mut child = command.spawn()?;
    let stdin = child.stdin.take();
    std::thread::scope(|scope| {
        // A program that stops reading says why in its output.
        scope.spawn(|| stdin.map(|mut stdin| stdin.write_all(input)));
        child.wait_with_output()
    })
}
