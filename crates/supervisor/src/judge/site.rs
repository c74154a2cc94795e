//! The place in which commands and tool calls are judged, and what git and undo can say about it.

use std::cell::{OnceCell, RefCell};
use std::path::{Path, PathBuf};

use pinfold_plumbing::disk;
use pinfold_policy::{Action, Policy, Safety, Verdict};
use pinfold_shell::{Branches, Context, Reach, Surroundings, git_setting_runs_program};
use pinfold_undo::git::config::Config;
use pinfold_undo::git::state::Status;
use pinfold_undo::git::{self, Index};

use super::MadeFiles;
use crate::neighbours::{MOST_NAMED, Neighbours};
use crate::{Location, view};

/// The largest file that is read to learn whether git has it.
const LARGEST_FILE: u64 = 4 << 20;

/// What is known of the place of a call: what is writable, and what git or undo could bring back.
pub struct Site<'a> {
    location: &'a Location,
    policy: &'a Policy,
    writable: Vec<&'a Path>,
    /// Inside a run: whether undo covers a path.
    run: Option<&'a dyn Fn(&Path) -> bool>,
    index: OnceCell<Index>,
    used_outside: RefCell<Vec<PathBuf>>,
    made: Option<&'a MadeFiles>,
    neighbours: Option<&'a Neighbours>,
}

impl<'a> Site<'a> {
    /// For a call on the host, with no sandbox and no undo.
    pub fn bare(location: &'a Location, policy: &'a Policy) -> Self {
        let writable = policy.writable.iter().map(|root| root.value.as_path()).collect();
        Self {
            location,
            policy,
            writable,
            run: None,
            index: OnceCell::new(),
            used_outside: RefCell::default(),
            made: None,
            neighbours: None,
        }
    }

    /// For an agent whose earlier calls are known.
    pub(crate) fn knowing(self, made: &'a MadeFiles) -> Self {
        Self { made: Some(made), ..self }
    }

    pub(super) fn in_run(
        location: &'a Location,
        policy: &'a Policy,
        writable: &'a [PathBuf],
        neighbours: &'a Neighbours,
        undo_covers: &'a dyn Fn(&Path) -> bool,
    ) -> Self {
        let writable = writable.iter().map(PathBuf::as_path).collect();
        Self {
            run: Some(undo_covers),
            writable,
            neighbours: Some(neighbours),
            ..Self::bare(location, policy)
        }
    }

    /// The paths outside what the run may write that were used here.
    pub(super) fn into_used_outside(self) -> Vec<PathBuf> {
        self.used_outside.into_inner()
    }

    /// The context of something that starts in `cwd`, which must be resolved.
    pub fn context(&'a self, cwd: &'a Path) -> Context<'a> {
        Context {
            dirs: &self.location.dirs,
            cwd,
            workspace: &self.location.workspace,
            writable: &self.writable,
            confined: self.run.is_some(),
            surroundings: self,
        }
    }

    fn status(&self, path: &Path) -> Option<Status> {
        Status::holding(path, &self.location.workspace)
    }

    /// The workspace's index, and a path as it would stand there.
    fn in_index<'p>(&self, path: &'p Path) -> Option<(&Index, &'p Path)> {
        let workspace = &self.location.workspace;
        let relative = path.strip_prefix(workspace).ok()?;
        let read =
            || Index::holding(workspace, workspace).map(|(_, index)| index).unwrap_or_default();
        Some((self.index.get_or_init(read), relative))
    }
}

impl Surroundings for Site<'_> {
    fn undo_covers(&self, path: &Path) -> bool {
        self.run.is_some_and(|covers| covers(path))
    }

    fn note_use(&self, path: &Path) {
        let mut used = self.used_outside.borrow_mut();
        let is_outside = || !self.writable.iter().any(|root| path.starts_with(root));
        if self.run.is_some() && used.len() < MOST_NAMED && path.is_absolute() && is_outside() {
            used.push(path.to_owned());
        }
    }

    fn git_has(&self, file: &Path) -> bool {
        self.in_index(file).is_some_and(|(index, relative)| {
            index.get(relative).is_some()
                && disk::read(file, LARGEST_FILE)
                    .is_ok_and(|bytes| index.has_staged(relative, &bytes))
        })
    }

    fn git_tracks_sources_in(&self, directory: &Path) -> bool {
        // An empty directory is kept in git by a file such as `.gitkeep`.
        let is_source = |path: &Path| {
            path.file_name().is_some_and(|name| !name.as_encoded_bytes().starts_with(b".git"))
        };
        self.in_index(directory).is_some_and(|(index, relative)| {
            index.paths().any(|path| path.starts_with(relative) && is_source(path))
        })
    }

    fn git_is_clean(&self, path: &Path) -> bool {
        self.status(path).is_some_and(|status| status.is_clean(path))
    }

    fn git_can_reset(&self, directory: &Path, revision: &str) -> bool {
        self.status(directory).is_some_and(|status| status.can_reset_to(revision))
    }

    fn git_branches(&self, directory: &Path, branch: Option<&str>) -> Branches {
        let Some(status) = self.status(directory) else { return Branches::default() };
        let current = branch.map(String::from).or_else(|| status.branch());
        let home = &self.location.dirs.home;
        let mut files = config_files(directory);
        files.extend([home.join(".gitconfig"), home.join(".config/git/config")]);
        let pushed = current.as_deref().and_then(|branch| pushed_by_default(&files, branch));
        Branches {
            current,
            pushed_by_default: pushed.unwrap_or_default(),
            shared: status.tags_and_default_branches(),
        }
    }

    fn agent_made(&self, path: &Path) -> bool {
        self.made.is_some_and(|made| made.has(path))
    }

    fn reach(&self, path: &Path) -> Reach {
        // A directory beside the run can still be granted.
        if self.neighbours.is_none_or(|neighbours| neighbours.is_neighbour(path)) {
            Reach::Host
        } else if self.policy.readable.iter().any(|root| path.starts_with(&root.value)) {
            Reach::ReadOnly
        } else if path.starts_with(&self.location.dirs.home) || view::is_scratch(path) {
            Reach::Private
        } else if view::shows(path) {
            Reach::ReadOnly
        } else {
            Reach::Hidden
        }
    }

    fn limits_hosts(&self) -> bool {
        let lists_a_host = self.policy.rules().any(|(rule, _)| {
            rule.verdict == Verdict::Allow && rule.selector.action == Action::NetConnect
        });
        self.run.is_none() && (lists_a_host || self.policy.network_off.is_some())
    }

    fn git_runs_programs(&self, directory: &Path) -> bool {
        // At any other level such a program may run anyway, so the files are not worth reading.
        self.policy.safety.value == Safety::High
            && config_files(directory)
                .iter()
                .filter_map(|file| disk::read(file, LARGEST_FILE).ok())
                .any(|text| {
                    Config::parse(&text).ok().is_none_or(|config| {
                        config.settings().iter().any(|setting| {
                            let value = String::from_utf8_lossy(
                                setting.value.as_deref().unwrap_or_default(),
                            );
                            git_setting_runs_program(&setting.key.dotted(), &value)
                        })
                    })
                })
    }
}

/// The repository's own settings that git would read in a directory.
fn config_files(directory: &Path) -> Vec<PathBuf> {
    let own = directory.ancestors().find_map(git::directory_of).unwrap_or(directory.into());
    let shared = own.parent().filter(|parent| parent.ends_with("worktrees")).and_then(Path::parent);
    vec![shared.unwrap_or(&own).join("config"), own.join("config.worktree")]
}

/// The branches that a plain `git push` from `branch` may move, unless the settings let it move any.
fn pushed_by_default(config_files: &[PathBuf], branch: &str) -> Option<Vec<String>> {
    let mut upstreams = Vec::new();
    let mut follows_upstream = false;
    for text in config_files.iter().filter_map(|file| read_config(file)) {
        for setting in Config::parse(&text).ok()?.settings() {
            let value = String::from_utf8_lossy(setting.value.as_deref().unwrap_or_default());
            let is_of_branch = setting.key.subsection.as_deref() == Some(branch.as_bytes());
            match (setting.key.section.as_str(), setting.key.name.as_str()) {
                ("remote", "push" | "mirror") => return None,
                ("push", "default") if value == "matching" => return None,
                ("push", "default") => {
                    follows_upstream |= value == "upstream" || value == "tracking"
                }
                // An included file may say so.
                ("include" | "includeif", _) => follows_upstream = true,
                ("branch", "merge") if is_of_branch => upstreams.push(value.into_owned()),
                _ => {}
            }
        }
    }
    upstreams.retain(|_| follows_upstream);
    upstreams.push(branch.into());
    Some(upstreams)
}

/// The user's own settings are often behind a link.
fn read_config(file: &Path) -> Option<Vec<u8>> {
    disk::read(&file.canonicalize().ok()?, LARGEST_FILE).ok()
}
