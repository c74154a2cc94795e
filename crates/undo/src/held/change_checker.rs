//! Deciding which changes the host may have, and moving the others aside.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use pinfold_plumbing::debug;
use pinfold_policy::text::size;
use pinfold_sandbox::Activity;
use serde::{Deserialize, Serialize};

use super::marks::Marks;
use super::role::destination;
use super::treatment::is_restriction_at_top;
use super::{
    Baseline, Content, Findings, HeldFile, Network, Origin, Role, Suspect, Treatment, remotes,
};
use crate::disk::Dir;
use crate::format::AnyPath;
use crate::git::config::Edits;
use crate::git::{self, FileVersion, Surroundings};
use crate::moved::Moved;
use crate::track::Tracker;
use crate::{Error, Project, Result};

/// How often one run can have the remotes asked what they have.
const MOST_QUESTIONS: usize = 20;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Moment {
    /// The writer may not be done, so what is harmless as it stands is left for now.
    Running,
    Ended,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct ChangeChecker {
    pub run: String,
    /// The clock's tick when the command started.
    pub started: i64,
    pub roots: Vec<AnyPath>,
    pub baseline: Baseline,
    /// What the host has rightly come to have since.
    adopted: BTreeMap<AnyPath, Option<Content>>,
    #[serde(skip)]
    pub held: BTreeSet<PathBuf>,
    #[serde(skip)]
    pub notes: BTreeSet<String>,
    /// Whether anything in the roots was changed here.
    #[serde(skip)]
    pub has_acted: bool,
    /// Where something could not be written for want of room.
    #[serde(skip)]
    pub full: Option<PathBuf>,
    /// Told of what is written here, while the journal is open.
    #[serde(skip)]
    pub tracker: Option<Arc<Tracker>>,
    /// What was written here with no tracker to tell.
    #[serde(skip)]
    pub written_unnoted: BTreeSet<PathBuf>,
    /// `None` if the run's calls are not heard.
    #[serde(skip)]
    pub activity: Option<Arc<Activity>>,
    #[serde(skip)]
    pub marks: Marks,
    #[serde(skip)]
    pub network: Option<Arc<dyn Network>>,
    #[serde(skip)]
    times_remotes_were_asked: usize,
}

impl ChangeChecker {
    pub fn new(run: String, roots: &[PathBuf]) -> Self {
        Self { run, roots: roots.iter().map(AnyPath::from).collect(), ..Self::default() }
    }

    pub(crate) fn rebase(&mut self, moved: &Moved<'_>) {
        for root in &mut self.roots {
            moved.follow(root);
        }
        moved.keys(&mut self.adopted);
        moved.keys(&mut self.baseline.files);
        moved.keys(&mut self.baseline.destinations);
        for destination in self.baseline.destinations.values_mut() {
            moved.follow(destination);
        }
        self.baseline.leads.rebase(moved);
    }

    fn root_of(&self, path: &Path) -> Option<&Path> {
        self.roots.iter().map(|root| &**root).find(|root| path.starts_with(root))
    }

    /// What the host may have at a path, whatever the run does.
    pub fn known(&self, path: &Path) -> Option<Content> {
        self.adopted.get(path).cloned().unwrap_or_else(|| self.baseline.files.get(path).cloned())
    }

    /// Takes what is at a path as the host's own doing.
    pub fn adopt(&mut self, path: &Path) {
        let content = Content::at(path);
        if content != self.known(path) {
            debug!("the change to {} is the host's", path.display());
            let leads_to = content.as_ref().and_then(|content| destination(path, content));
            self.baseline.destinations.extend(leads_to.map(|to| (path.into(), AnyPath(to))));
            self.know(path, content);
        }
    }

    pub fn know(&mut self, path: &Path, content: Option<Content>) {
        self.adopted.insert(path.into(), content);
    }

    /// Every path at which the host has or had a held file.
    pub fn known_paths(&self) -> BTreeSet<PathBuf> {
        self.baseline.files.keys().chain(self.adopted.keys()).map(|path| path.0.clone()).collect()
    }

    /// Forgets a held change that the run has taken back.
    pub fn release(&mut self, project: &Project, path: &Path) {
        if self.held.remove(path) || project.held_store().has(path, &self.run) {
            let discarded = project.held_store().discard(path, &self.run);
            self.note(discarded);
        }
    }

    /// Judges a real file, and moves aside what the host may not have. Returns that.
    pub fn inspect(
        &mut self,
        project: &Project,
        suspect: &Suspect,
        moment: Moment,
    ) -> Option<Content> {
        let found = Content::at(&suspect.path)?;
        let known = self.known(&suspect.path);
        let is_inert = found.is_blank()
            || matches!(found, Content::File { mode, .. } if suspect.role == Role::Hook && mode & 0o111 == 0);
        // This is how it was left if there was no room to put it back.
        let was_blanked = || {
            found.is_blank()
                && known.as_ref().is_some_and(|known| !known.is_blank())
                && (suspect.role == Role::Config
                    || project.held_store().has(&suspect.path, &self.run))
                && !project.held_store().was_accepted(&suspect.path, Some(&found), self.started)
        };
        if is_inert && moment == Moment::Running {
            return None;
        } else if was_blanked() {
            self.put_back(&suspect.path, known.as_ref());
            return None;
        } else if self.permits(project, suspect, Some(&found), known.as_ref()) {
            // Config that passes is still judged against the start next time, as its paths may lead elsewhere by then.
            if suspect.role == Role::Setting
                || project.held_store().was_accepted(&suspect.path, Some(&found), self.started)
            {
                self.adopted.insert(suspect.path.clone(), Some(found));
            }
            return None;
        }
        let keep = self.hold_from(Origin::Unknown, project, suspect, Some(found.clone()), known);
        if self.full.is_some() && !self.held.contains(&*suspect.path) {
            let name = project.name(&suspect.path);
            self.notes.insert(format!("dropped the new {name}, as there was no room to hold it"));
        }
        self.put_back(&suspect.path, keep.as_ref());
        Some(found)
    }

    /// If the old content cannot be put back, the new must still go, and that may make the room.
    fn put_back(&mut self, path: &Path, old: Option<&Content>) {
        self.has_acted = true;
        let again = |_| Content::blank(path).and_then(|()| Content::write(old, path));
        let written = self.change(path, || Content::write(old, path).or_else(again));
        self.note(written);
    }

    /// Makes a real file hold this, or nothing, as part of the run's work.
    pub fn write(&mut self, content: Option<&Content>, path: &Path) -> Result<()> {
        self.change(path, || Content::write(content, path))
    }

    pub fn change<T>(&mut self, path: &Path, change: impl FnOnce() -> T) -> T {
        let change = || match &self.activity {
            Some(activity) => activity.during(change),
            None => change(),
        };
        match &self.tracker {
            Some(tracker) => tracker.own_change(path, change),
            None => {
                self.written_unnoted.insert(path.to_owned());
                change()
            }
        }
    }

    pub fn would_pass(&mut self, project: &Project, suspect: &Suspect, content: &Content) -> bool {
        self.permits(project, suspect, Some(content), self.known(&suspect.path).as_ref())
    }

    /// Whether the host may go from `current` to `proposed` with no review.
    pub fn permits(
        &mut self,
        project: &Project,
        Suspect { path, role }: &Suspect,
        proposed: Option<&Content>,
        current: Option<&Content>,
    ) -> bool {
        let root = self.root_of(path).unwrap_or(path).to_owned();
        let is_guarded = |path: &Path| self.root_of(path).is_some() && !project.dirs.holds(path);
        let is_as_before = [current, self.baseline.files.get(&**path)]
            .into_iter()
            .any(|known| Content::is_same(known, proposed));
        let is_harmless = match (role, proposed) {
            (Role::Pointer, Some(content)) => {
                destination(path, content).map_or(is_as_before, |to| {
                    let is_as_before =
                        self.baseline.destinations.get(&**path).is_some_and(|was| was.0 == to);
                    // A common directory needs no `HEAD`, and is known for one only by its `worktrees`.
                    let is_own_common = || {
                        path.parent().and_then(Path::parent) == Some(to.join("worktrees").as_path())
                    };
                    let is_commondir =
                        path.file_name().is_some_and(|name| name.eq_ignore_ascii_case("commondir"));
                    is_as_before || (is_guarded(&to) && (!is_commondir || is_own_common()))
                })
            }
            _ if is_as_before => true,
            (Role::Config, _) => self
                .split(project, path, proposed, current)
                .is_some_and(|[_, risky]| risky.values().all(Vec::is_empty)),
            (Role::Setting, _)
                if self.treatment(path).passes(proposed, current, &project.dirs.home) =>
            {
                true
            }
            (Role::Hook, _) if path.iter().any(|name| name.eq_ignore_ascii_case(".git")) => false,
            (Role::Setting | Role::Hook, Some(new)) => {
                self.is_projects_own(project, &root, path, *role, new)
            }
            (Role::Setting | Role::Hook, None) => {
                current.is_some_and(|old| self.is_projects_own(project, &root, path, *role, old))
                    && self.baseline.past.lacks(&root, path)
            }
            _ => false,
        };
        is_harmless || project.held_store().was_accepted(path, proposed, self.started)
    }

    /// Whether the repository had this content before the run, or its own remote has it.
    fn is_projects_own(
        &mut self,
        project: &Project,
        root: &Path,
        path: &Path,
        role: Role,
        content: &Content,
    ) -> bool {
        // Any script of the project's would do harm as a hook.
        let may_be_elsewhere = role == Role::Setting;
        let is_namesake = |(other, known): (&AnyPath, &Content)| {
            other.file_name() == path.file_name()
                && other.0 != path
                && Content::is_same(Some(known), Some(content))
        };
        let wanted = FileVersion { root, path, mode: content.git_mode(), bytes: content.bytes() };
        if may_be_elsewhere && self.baseline.files.iter().any(is_namesake) {
            return true;
        } else if project.held_store().is_unapproved(content) {
            return false;
        } else if self.baseline.past.has(&wanted, self.started, may_be_elsewhere) {
            return true;
        } else if self.times_remotes_were_asked == MOST_QUESTIONS
            || !self.baseline.past.is_stored(&wanted)
        {
            return false;
        }
        self.times_remotes_were_asked += 1;
        let remotes =
            remotes::of(project, self.network.as_deref(), |git| self.root_of(git).is_some());
        remotes.iter().any(|remote| self.baseline.past.is_on(remote, &wanted))
    }

    fn treatment<'a>(&self, path: &'a Path) -> Treatment<'a> {
        Treatment::of(path, &self.baseline.leads)
    }

    /// The harmless edits of a change to git config, and the others.
    pub fn split(
        &self,
        project: &Project,
        path: &Path,
        proposed: Option<&Content>,
        current: Option<&Content>,
    ) -> Option<[Edits; 2]> {
        let edits =
            Content::config(current).unwrap_or_default().edits_to(&Content::config(proposed)?);
        let around = Surroundings {
            git: path.parent()?,
            is_guarded: &|path| self.root_of(path).is_some(),
            is_private: &|path| project.dirs.holds(path),
        };
        let parts =
            edits.into_iter().partition(|(key, values)| git::is_harmless(key, values, &around));
        Some(<[Edits; 2]>::from(parts))
    }

    /// Shelves a change, and returns what the host is to have meanwhile.
    pub fn hold(
        &mut self,
        project: &Project,
        suspect: &Suspect,
        proposed: Option<Content>,
        current: Option<Content>,
    ) -> Option<Content> {
        self.hold_from(Origin::Run, project, suspect, proposed, current)
    }

    /// [`ChangeChecker::hold`], for a change that need not be the run's.
    pub fn hold_from(
        &mut self,
        origin: Origin,
        project: &Project,
        suspect: &Suspect,
        proposed: Option<Content>,
        current: Option<Content>,
    ) -> Option<Content> {
        let path = &*suspect.path;
        let split = || self.split(project, path, proposed.as_ref(), current.as_ref());
        let keep = match (suspect.role == Role::Config).then(split).flatten() {
            Some([harmless, _]) if !harmless.is_empty() => {
                let old = Content::config(current.as_ref()).unwrap_or_default();
                Some(Content::file_like(proposed.as_ref(), old.edited(&harmless)))
            }
            _ if suspect.role == Role::Setting
                && let Some(part) =
                    self.treatment(path).harmless_part(proposed.as_ref(), current.as_ref()) =>
            {
                Some(part)
            }
            // The same pointer can come to lead elsewhere, through a link.
            _ => current.filter(|current| !Content::is_same(Some(current), proposed.as_ref())),
        };
        self.has_acted = true;
        if let Some(Content::Unread { .. }) = proposed {
            let path = project.name(path);
            let most = size(Content::MAX_BYTES);
            self.notes.insert(format!("dropped the new {path}: only an ordinary file of up to {most} can be held for review"));
            return keep;
        }
        debug!("holding the change to {}", path.display());
        self.marks.want(path, proposed.as_ref());
        let held = HeldFile::new(suspect.clone(), self.run.clone(), origin, keep.clone(), proposed);
        if self.note(project.held_store().put(held)).is_some() {
            self.held.insert(path.to_owned());
        }
        keep
    }

    pub fn note<T>(&mut self, result: Result<T>) -> Option<T> {
        match result {
            Ok(value) => return Some(value),
            Err(Error::Full(path)) => self.full = Some(path),
            // The sandbox has ended, so no mount is needed.
            Err(Error::Sandbox(error)) if error.stage != pinfold_sandbox::Stage::Mount => {}
            Err(error) => drop(self.notes.insert(error.to_string())),
        }
        None
    }

    /// Holds the removal of a restriction at the top of the workspace.
    pub fn inspect_removals(&mut self, project: &Project, is_hosts: impl Fn(&Path) -> bool) {
        let is_at_top =
            |path: &Path| path.strip_prefix(&project.workspace).is_ok_and(is_restriction_at_top);
        let paths = self.baseline.files.keys().filter(|path| is_at_top(path) && !is_hosts(path));
        for path in paths.cloned().collect::<Vec<_>>() {
            let known = self.known(&path);
            let suspect = Suspect { path, role: Role::Setting };
            let is_gone =
                Dir::holding(&suspect.path).is_ok_and(|(dir, name)| dir.stat(name).is_err());
            if is_gone && !self.permits(project, &suspect, None, known.as_ref()) {
                let keep = self.hold(project, &suspect, None, known);
                let written = self.write(keep.as_ref(), &suspect.path);
                self.note(written);
            }
        }
    }

    /// Once the run is over, keeps git on the host from taking what waits for review for a change.
    pub fn mark_held_files(&mut self, project: &Project) {
        let waiting: BTreeSet<_> =
            project.held().unwrap_or_default().iter().map(|file| file.path().to_owned()).collect();
        self.marks.settle(|path| waiting.contains(path));
        self.marks.has_marked.set(false);
        self.mark_indexes(true);
        if self.marks.has_marked.get() {
            self.notes.insert("until `pinfold review`, git takes the staged files that are held for unchanged, even if you edit them, and checks out no other version".into());
        }
    }

    /// With `waits`, also an index that some git has locked.
    pub fn mark_indexes(&mut self, waits: bool) {
        let marked = self
            .marks
            .mark_indexes(waits, |git| self.roots.iter().any(|root| git.starts_with(&**root)));
        self.note(marked);
    }

    /// Takes off the setuid and setgid bits that the run set, and shuts what it buried too deep to inspect.
    pub fn disarm(&mut self, project: &Project, findings: &Findings) {
        let started = self.started;
        let baseline = &self.baseline;
        let special = findings.special.iter().filter(|(_, changed)| *changed >= started);
        let special =
            special.map(|(path, _)| (path, 0o1777, "took the setuid and setgid bits off"));
        let deep = findings.too_deep.iter().filter(|(_, inode)| !baseline.too_deep.contains(inode));
        let deep = deep
            .map(|(path, _)| (path, 0, "nested too deep to inspect, so took all permissions off"));
        for (path, kept_bits, did) in special.chain(deep).collect::<Vec<_>>() {
            let change = || {
                let (dir, name) = Dir::holding(path)?;
                dir.set_mode(name, dir.stat(name)?.st_mode & kept_bits)
            };
            let changed = self.change(path, change).map_err(Error::at(path));
            if self.note(changed).is_some() {
                self.notes.insert(format!("{did} {:.200}", project.name(path)));
                self.has_acted = true;
            }
        }
    }
}
