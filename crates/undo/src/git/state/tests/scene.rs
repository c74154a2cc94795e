//! A repository in which a run and the user both use git.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{OsStr, OsString};
use std::fs;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use crate::git::state::*;
use crate::testing::{scratch, sh};

/// `commit NAME` commits a change to the file of that name.
const HELPERS: &str = r#"commit() { echo "$1" >>"$1"; git add "$1"; git commit -qm "$1"; }"#;

const LISTING: &str = r#"
    git for-each-ref --format='%(refname) %(objectname) %(symref)'
    git stash list --format='stash %H %gs %gn %ge %gd' --date=raw
    for top in $(git worktree list --porcelain | sed -n 's/^worktree //p'); do
        git -C $top symbolic-ref -q HEAD || git -C $top rev-parse HEAD
        git -C $top ls-files --stage -v --sparse
        git -C $top diff --name-only --diff-filter=A
    done"#;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Backend {
    Files,
    Reftable,
}

/// Makes a module with one test for each backend, from a function of the same name.
macro_rules! with_each_backend {
    ($($test:ident),* $(,)?) => {$(
        mod $test {
            #[test]
            fn files() {
                super::$test(super::Backend::Files);
            }

            #[test]
            fn reftable() {
                super::$test(super::Backend::Reftable);
            }
        }
    )*};
}
pub(super) use with_each_backend;

/// The files of a git directory at one moment, but for its objects.
#[derive(Default)]
pub struct Snapshot(pub BTreeMap<PathBuf, Vec<u8>>);

impl Snapshot {
    pub fn of(git: &Path) -> Self {
        let mut files = BTreeMap::new();
        let mut waiting = vec![git.to_owned()];
        while let Some(path) = waiting.pop() {
            files.extend(Disk.read(&path).map(|bytes| (path.clone(), bytes)));
            let names =
                Disk.names(&path).into_iter().filter(|name| name != "objects" && name != "hooks");
            waiting.extend(names.map(|name| path.join(name)));
        }
        Self(files)
    }
}

impl Files for Snapshot {
    fn read(&self, path: &Path) -> Option<Vec<u8>> {
        self.0.get(path).cloned()
    }

    fn names(&self, directory: &Path) -> Vec<OsString> {
        let names =
            self.0.keys().filter_map(|path| path.strip_prefix(directory).ok()?.iter().next());
        names.collect::<BTreeSet<_>>().into_iter().map(OsStr::to_owned).collect()
    }
}

pub struct Scene {
    _guard: TempDir,
    outer: PathBuf,
    prelude: String,
    pub top: PathBuf,
    pub git: PathBuf,
    pub start: Snapshot,
    /// What git listed at the start.
    pub listed: String,
    /// What the run has done so far.
    pub edits: Vec<Edit>,
}

impl Scene {
    /// On `main`, with one commit, and then whatever `prepare` does.
    pub fn new(backend: Backend, prepare: &str) -> Self {
        Self::empty(backend, "sha1", &format!("commit first\n{prepare}"))
    }

    pub fn empty(backend: Backend, hash: &str, prepare: &str) -> Self {
        let (guard, outer) = scratch();
        let mut prelude = format!("{HELPERS}\n");
        let mut options = format!("-q -b main --object-format={hash}");
        if backend == Backend::Reftable {
            let programs = crate::git::recent_git_directory();
            prelude += &format!("PATH='{}':$PATH\n", programs.display());
            options += " --ref-format=reftable";
        }
        fs::write(outer.join("pause.c"), include_str!("pause.c")).unwrap();
        // Git must not go on working in the background after a command has ended.
        let settings = "git config maintenance.auto false; git config gc.auto 0";
        sh(
            &outer,
            &format!(
                "{prelude}cc -shared -fPIC -o pause.so pause.c; git init {options} work; cd work; {settings}\n{prepare}"
            ),
        );
        let top = outer.join("work");
        let git = top.join(".git");
        let mut scene = Self {
            _guard: guard,
            outer,
            prelude,
            top,
            git,
            start: Snapshot::default(),
            listed: String::new(),
            edits: Vec::new(),
        };
        scene.begin();
        scene
    }

    /// Starts a new run.
    pub fn begin(&mut self) {
        self.listed = self.listing();
        self.start = Snapshot::of(&self.git);
        self.edits.clear();
    }

    pub fn user(&self, script: &str) -> String {
        sh(&self.top, &format!("{}{script}", self.prelude)).trim_end().to_owned()
    }

    /// Notes the edits that the script's renames and unlinks make, each just before it happens.
    pub fn run(&mut self, script: &str) -> Vec<Edit> {
        let socket = self.outer.join("socket");
        let listener = UnixListener::bind(&socket).unwrap();
        let library = self.outer.join("pause.so");
        let script = format!(
            "export PAUSE_SOCKET={} LD_PRELOAD={}\n{script}",
            socket.display(),
            library.display()
        );
        let (edits, ended) = std::thread::scope(|scope| {
            let running = scope.spawn(|| {
                let ended = std::panic::catch_unwind(|| self.user(&script));
                UnixStream::connect(&socket).unwrap();
                ended
            });
            let mut edits = Vec::new();
            for call in listener.incoming() {
                let mut call = call.unwrap();
                let mut text = Vec::new();
                call.read_to_end(&mut text).unwrap();
                let parts: Vec<_> = text.split(|byte| *byte == 0).map(OsStr::from_bytes).collect();
                let [directory, from, to] = parts[..] else { break };
                let from = (!from.is_empty()).then(|| Path::new(directory).join(from));
                edits.extend(self.edits_of_call(from.as_deref(), &Path::new(directory).join(to)));
            }
            (edits, running.join().unwrap())
        });
        ended.unwrap();
        fs::remove_file(socket).unwrap();
        self.edits.extend(edits.clone());
        edits
    }

    fn edits_of_call(&self, from: Option<&Path>, to: &Path) -> Vec<Edit> {
        let Ok(parent) = to.parent().unwrap().canonicalize() else { return Vec::new() };
        let to = parent.join(to.file_name().unwrap());
        let content = from.and_then(|from| fs::read(from).ok());
        let directories = self.directories();
        let inside = directories.iter().filter_map(|git| Some((git, to.strip_prefix(git).ok()?)));
        let mut holding = inside.filter(|(_, within)| holds_state(within));
        holding
            .next()
            .map(|(git, within)| edits_if_replaced(git, within, content.as_deref()))
            .unwrap_or_default()
    }

    fn directories(&self) -> Vec<PathBuf> {
        let worktrees = self.git.join("worktrees");
        let linked = Disk.names(&worktrees).into_iter().map(|name| worktrees.join(name));
        linked.chain([self.git.clone()]).collect()
    }

    /// All that has changed since the start.
    pub fn overall(&self) -> Vec<Edit> {
        self.directories().iter().flat_map(|git| edits_between(git, &self.start, &Disk)).collect()
    }

    pub fn listing(&self) -> String {
        self.user(LISTING)
    }

    pub fn id(&self, name: &str) -> String {
        self.user(&format!("git rev-parse {name}"))
    }

    pub fn request(&self) -> Request<'_> {
        Request {
            edits: &self.edits,
            are_the_runs: true,
            force: false,
            start: Some(&self.start),
            undo_id: "u1",
        }
    }

    pub fn undo(&self) -> Reversal {
        self.carry_out(&self.request())
    }

    /// Also checks that git finds nothing wrong afterwards, and that nothing is left to do.
    #[track_caller]
    pub fn carry_out(&self, request: &Request<'_>) -> Reversal {
        let reversal = plan(request);
        let failures = apply(&reversal.edits);
        assert!(failures.is_empty(), "{failures:?}");
        assert_eq!(plan(request).edits, []);
        self.check();
        reversal
    }

    #[track_caller]
    pub fn check(&self) {
        let complaints = self
            .user("git -c advice.sparseIndexExpanded=false fsck --no-dangling --no-progress 2>&1 || echo failed");
        assert!(complaints.lines().all(|line| line.starts_with("notice:")), "{complaints}");
        assert_eq!(self.user("find .git -name '*.lock' -o -name '.pinfold*'"), "");
    }

    /// Undoes the run to the very start, redoes it, and undoes it again.
    #[track_caller]
    pub fn assert_undone_and_redone(&self) {
        let listed_at_end = self.listing();
        let end = Snapshot::of(&self.git);
        let reversal = self.undo();
        assert_eq!(reversal.kept, []);
        assert_eq!(self.listing(), self.listed);
        assert_eq!(self.overall(), []);
        self.carry_out(&Request {
            edits: &reversal.edits,
            start: Some(&end),
            undo_id: "u2",
            ..self.request()
        });
        self.user(
            "git for-each-ref --format='delete %(refname)' refs/pinfold | git update-ref --stdin",
        );
        assert_eq!(self.listing(), listed_at_end);
        self.undo();
    }
}

/// The names of what a reversal keeps.
pub fn kept(reversal: &Reversal) -> Vec<&str> {
    reversal.kept.iter().map(|(_, what, _)| what.as_str()).collect()
}

/// In an order that does not depend on how they were found.
pub fn sorted(mut edits: Vec<Edit>) -> Vec<Edit> {
    edits.sort_by_key(|edit| (edit.directory().to_owned(), edit.item.clone()));
    edits
}
