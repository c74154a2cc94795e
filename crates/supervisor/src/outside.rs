//! Using the user's own files and programs, and nothing that a run could have written in their place.

use std::io::{self, Write};
use std::path::{Component, Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::{env, fs};

use pinfold_policy::Policy;
use rustix::fs::{CWD, Mode, OFlags, ResolveFlags, openat2};
use rustix::io::Errno;

use crate::Setting;

const MOST_LINKS: usize = 40;

#[derive(Clone)]
pub(crate) struct Outside {
    pub home: PathBuf,
    /// What the run can write.
    pub writable: Vec<PathBuf>,
}

/// Where a path leads.
pub(crate) enum Place {
    Trusted(PathBuf),
    /// Into what the run can write. No link is followed from there on.
    Writable(PathBuf),
}

impl Outside {
    pub fn new(setting: &Setting, policy: &Policy) -> Self {
        let granted = policy.writable.iter().map(|root| root.value.clone());
        Self {
            home: setting.dirs.home.clone(),
            writable: [setting.workspace.clone()].into_iter().chain(granted).collect(),
        }
    }

    /// `None` if nothing is there.
    pub fn locate(&self, path: &Path) -> Option<Place> {
        let is_writable = |path: &Path| self.writable.iter().any(|root| path.starts_with(root));
        let (how, no_links) = (OFlags::PATH | OFlags::CLOEXEC, ResolveFlags::NO_SYMLINKS);
        // Nearly every path is absent or plain, and one call tells.
        match openat2(
            CWD,
            Some(path).filter(|path| path.is_absolute())?,
            how,
            Mode::empty(),
            no_links,
        ) {
            Ok(_)
                if !is_writable(path)
                    && !path.components().any(|it| it == Component::ParentDir) =>
            {
                return Some(Place::Trusted(path.into()));
            }
            Ok(_) | Err(Errno::LOOP) if path.exists() => {}
            _ => return None,
        }
        let (mut done, mut left, mut links) = (PathBuf::new(), path.to_owned(), 0);
        loop {
            if is_writable(&done) {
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

    /// A shell command of the user's, to which arguments can be added. It starts in `/`, finds no
    /// program in the workspace, and does not ask on the terminal, which the run is using.
    pub fn command(&self, shell_text: &str) -> Command {
        let search = env::var_os("PATH").unwrap_or("/usr/bin:/bin".into());
        let trusted = env::split_paths(&search).filter(|entry| self.trusted(entry).is_some());
        let mut command = Command::new("/bin/sh");
        command.args(["-c", &format!("{shell_text} \"$@\""), "sh"]).current_dir("/");
        // An empty `PATH` would mean the current directory, which holds no programs.
        command.env("PATH", env::join_paths(trusted).unwrap_or_default());
        command.env("SSH_ASKPASS_REQUIRE", "force").env_remove("GPG_TTY");
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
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
