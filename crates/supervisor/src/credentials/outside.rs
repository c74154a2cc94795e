//! Using the user's own files and programs, and nothing that a run could have written in their place.

use std::io::{self, Write};
use std::path::{Component, Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::{env, fs};

use rustix::fs::{CWD, Mode, OFlags, ResolveFlags, openat2};
use rustix::io::Errno;

const MOST_LINKS: usize = 40;

#[derive(Clone)]
pub(super) struct Outside {
    pub home: PathBuf,
    /// What the run can write.
    pub writable: Vec<PathBuf>,
}

/// Where a path leads.
pub(super) enum Place {
    Trusted(PathBuf),
    /// Into what the run can write. No link is followed from there on.
    Writable(PathBuf),
}

impl Outside {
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

    /// A path from the user's settings, which may begin with `~`.
    pub fn expand(&self, path: &str) -> PathBuf {
        path.strip_prefix("~/").map_or_else(|| path.into(), |rest| self.home.join(rest))
    }

    /// A shell command of the user's, to which arguments can be added. It starts in `/`, finds no
    /// program in the workspace, and does not ask on the terminal, which the run is using.
    pub fn command(&self, shell_text: &str) -> Command {
        let search = env::var_os("PATH").unwrap_or("/usr/bin:/bin".into());
        let trusted = env::split_paths(&search)
            .filter(|entry| matches!(self.locate(entry), Some(Place::Trusted(_))));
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
pub(super) fn output_for(command: &mut Command, input: &[u8]) -> io::Result<Output> {
    let mut child = command.spawn()?;
    let stdin = child.stdin.take();
    std::thread::scope(|scope| {
        // A program that stops reading says why in its output.
        scope.spawn(|| stdin.map(|mut stdin| stdin.write_all(input)));
        child.wait_with_output()
    })
}
