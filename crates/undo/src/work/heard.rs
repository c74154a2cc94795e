//! The work of a run that has a journal. What its snapshots show beyond the journal is somebody else's.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::Path;

use super::{Author, Edit, GitEdit, SnapshotFiles, Work};
use crate::Result;
use crate::format::AnyPath;
use crate::git::state;
use crate::snapshot::{self, Change, Entry, FileId, Lookup, Node, Why, are_alike};
use crate::store::{Note, Pack, Record, Stored};

/// Whether the host may have this version of a path with no review. It is told the git directory that the path is in.
pub type IsReviewed<'a> = &'a mut dyn FnMut(&Path, Option<&Path>, &Entry) -> bool;

/// A stretch of time in which only the run changed a path.
struct Span {
    before: Option<Entry>,
    step: usize,
    /// `None` while the run is still changing it.
    after: Option<Option<Entry>>,
    /// What was there before the last call.
    if_call_failed: Option<Entry>,
    is_expected: bool,
    is_mixed: bool,
}

/// What a journal comes to.
#[derive(Default)]
struct Replay {
    spans: BTreeMap<AnyPath, Vec<Span>>,
    copies: HashMap<FileId, Stored>,
    trees: BTreeSet<AnyPath>,
    linked: HashSet<u64>,
    git: Vec<GitEdit>,
    missed: BTreeSet<Option<AnyPath>>,
    step: usize,
    dropped_steps: usize,
}

impl Replay {
    fn of(notes: Vec<Note>) -> Self {
        let mut replay = Self::default();
        for note in notes {
            replay.take(note);
        }
        for span in replay.spans.values_mut().flatten() {
            for entry in span.before.iter_mut().chain(span.after.iter_mut().flatten()) {
                if let Node::File { stamp, content: content @ Stored::Nothing } = &mut entry.node {
                    *content =
                        replay.copies.get(&stamp.file_id()).copied().unwrap_or(Stored::Nothing);
                }
            }
        }
        replay
    }

    fn take(&mut self, note: Note) {
        match note {
            Note::Begin { path, before } => self.spans.entry(path).or_default().push(Span {
                if_call_failed: before.clone(),
                before,
                step: self.step,
                after: None,
                is_expected: false,
                is_mixed: false,
            }),
            Note::Resume { path, now } => self.change_last(&path, |span| {
                span.if_call_failed = now;
                span.after = None;
                span.is_expected = false;
            }),
            Note::Leave { path, after, is_expected } => self.change_last(&path, |span| {
                span.after = Some(after);
                span.is_expected = is_expected;
            }),
            Note::Mixed { path } => self.change_last(&path, |span| span.is_mixed = true),
            Note::Copied { file, content } => _ = self.copies.entry(file).or_insert(content),
            Note::Tree { path } => _ = self.trees.insert(path),
            Note::Linked { inode } => _ = self.linked.insert(inode),
            Note::Git(edits) => {
                let own = |edit| GitEdit { edit, author: Author::Run, step: self.step };
                self.git.extend(edits.into_iter().map(own));
            }
            Note::Missed { git } => _ = self.missed.insert(git),
            Note::Step => self.step += 1,
            Note::DropSteps(count) => self.drop_steps(count),
        }
    }

    fn change_last(&mut self, path: &Path, change: impl FnOnce(&mut Span)) {
        if let Some(span) = self.spans.get_mut(path).and_then(|spans| spans.last_mut()) {
            change(span);
        }
    }

    /// Joins the spans that only these steps kept apart.
    fn drop_steps(&mut self, count: usize) {
        self.dropped_steps = count;
        for spans in self.spans.values_mut() {
            spans.dedup_by(|later, earlier| {
                let follows =
                    earlier.after.as_ref().is_none_or(|after| are_alike(after, &later.before));
                let joins = follows && later.step <= count && !earlier.is_mixed;
                if joins {
                    std::mem::swap(&mut later.before, &mut earlier.before);
                    std::mem::swap(later, earlier);
                }
                joins
            });
        }
    }

    /// Who made a change that no span accounts for.
    fn author_of(&self, Change { path, old, new }: &Change) -> Author {
        let is_linked = old
            .iter()
            .filter_map(Entry::stamp)
            .zip(new.iter().filter_map(Entry::stamp))
            .any(|(old, new)| old.inode == new.inode && self.linked.contains(&old.inode));
        let is_new = old.as_ref().is_none_or(Entry::is_dir) && new.is_some();
        if is_linked || (is_new && path.ancestors().any(|above| self.trees.contains(above))) {
            Author::Run
        } else if self.missed.contains(&None) {
            Author::Unknown
        } else {
            Author::Others
        }
    }
}

/// The versions of files that a live run's journal needs to have kept.
pub fn versions_in(notes: Vec<Note>) -> Vec<Entry> {
    let spans = Replay::of(notes).spans.into_values().flatten();
    spans.flat_map(|span| [span.before, span.after.flatten()]).flatten().collect()
}

/// Two sightings of one thing, of which the second may say more.
fn is_same_thing(one: &Option<Entry>, other: &Option<Entry>) -> bool {
    let are_directories = |(a, b): (&Entry, &Entry)| a.is_dir() && b.is_dir() && a.mode == b.mode;
    are_alike(one, other) || one.as_ref().zip(other.as_ref()).is_some_and(are_directories)
}

/// A large file that was written can have kept its size and its time.
fn has_changed(before: &Option<Entry>, after: &Option<Entry>) -> bool {
    let was_rewritten = |(before, after): (&Entry, &Entry)| {
        let is_touched = before.stamp().zip(after.stamp()).is_some_and(|(a, b)| !a.is_untouched(b));
        is_touched && !before.is_left_out() && after.is_left_out()
    };
    !are_alike(before, after) || before.as_ref().zip(after.as_ref()).is_some_and(was_rewritten)
}

impl Span {
    /// How the run left the path, given how it was seen `next`.
    fn outcome(&self, next: &Option<Entry>) -> Option<Entry> {
        let is_directory = |entry: &Option<Entry>| entry.as_ref().is_some_and(Entry::is_dir);
        match (&self.after, &self.if_call_failed) {
            (None, _) => next.clone(),
            // The mode of a new directory was not known beforehand.
            (Some(after), _) if is_directory(after) && is_directory(next) => next.clone(),
            (Some(after), _) if are_alike(after, next) => {
                let says_less = next.as_ref().is_some_and(Entry::is_left_out);
                if says_less && self.is_expected { after.clone() } else { next.clone() }
            }
            (_, unchanged) if self.is_expected && is_same_thing(unchanged, next) => next.clone(),
            (Some(after), _) => after.clone(),
        }
    }
}

impl Work {
    /// `record` has the snapshots from before and after the run, and is told which rebuildable trees were written in.
    pub(crate) fn heard(
        pack: &Pack,
        record: &mut Record,
        notes: Vec<Note>,
        is_reviewed: IsReviewed<'_>,
    ) -> Result<Self> {
        let mut replay = Replay::of(notes);
        let mut work = Self { dropped_steps: replay.dropped_steps, ..Self::default() };
        let mut start = Lookup::new(pack, &record.before);
        let mut end = Lookup::new(pack, &record.after);
        for (path, spans) in &replay.spans {
            let mut last = end.exactly(path)?;
            let is_beyond_snapshot =
                last.is_none() && end.get(path)?.is_some_and(|it| it.is_left_out());
            if is_beyond_snapshot {
                // What the run made there goes with the directory that is left out.
                match (spans.first(), spans.last()) {
                    (Some(Span { before: Some(_), .. }), Some(span)) => {
                        last = span.after.clone().flatten()
                    }
                    _ => continue,
                }
            }
            work.add_path(&replay, record, path, spans, start.exactly(path)?, last);
        }
        for change in snapshot::changes(pack, &record.before, &record.after)? {
            if !replay.spans.contains_key(change.path.as_path()) {
                let author = replay.author_of(&change);
                let edit = Edit::new(&change.path, change.old, change.new, author);
                work.files.push(Edit { step: replay.step, ..edit });
            }
        }

        record.rebuilt.clear();
        for tree in &replay.trees {
            if end.exactly(tree)?.is_some_and(|entry| entry.node == Node::LeftOut(Why::Rebuildable))
            {
                record.rebuilt.push(tree.clone());
            }
        }

        let views = [&record.before, &record.after].map(|side| SnapshotFiles::new(pack, side));
        work.sort(|path| {
            let has = |mark: &str| replay.spans.contains_key(path.join(mark).as_path());
            Ok(views.iter().any(|view| view.is_git_directory(path)) || (has("HEAD") && has("refs")))
        })?;
        work.mark_unreviewed(&mut start, is_reviewed)?;
        work.git = std::mem::take(&mut replay.git);
        work.add_git_of_others(&replay, &views);
        Ok(work)
    }

    /// Adds one path's spans, and what happened between them.
    fn add_path(
        &mut self,
        replay: &Replay,
        record: &Record,
        path: &Path,
        spans: &[Span],
        first: Option<Entry>,
        last: Option<Entry>,
    ) {
        let add_gap = |files: &mut Vec<Edit>, old: &Option<Entry>, new: &Option<Entry>, step| {
            if !is_same_thing(old, new) {
                let change = Change { path: path.into(), old: old.clone(), new: new.clone() };
                let author = replay.author_of(&change);
                files.push(Edit { step, ..Edit::new(path, change.old, change.new, author) });
            }
        };
        let mut state = first;
        for (number, span) in spans.iter().enumerate() {
            add_gap(&mut self.files, &state, &span.before, span.step.saturating_sub(1));
            let is_directory = state.as_ref().is_some_and(Entry::is_dir);
            let before = if is_directory && is_same_thing(&state, &span.before) {
                state
            } else {
                span.before.clone()
            };
            let following = spans.get(number + 1);
            let after = span.outcome(following.map_or(&last, |next| &next.before));
            let is_late = following.is_none()
                && span.after.is_none()
                && after.as_ref().is_some_and(|after| after.is_later_than(record.ended))
                && record.crashed
                && !record.landed.contains(path);
            if has_changed(&before, &after) {
                let edit = Edit::new(path, before, after.clone(), Author::Run);
                self.files.push(Edit {
                    step: span.step,
                    is_mixed: span.is_mixed || is_late,
                    ..edit
                });
            }
            state = after;
        }
        add_gap(&mut self.files, &state, &last, replay.step);
    }

    fn mark_unreviewed(
        &mut self,
        start: &mut Lookup<&Pack>,
        is_reviewed: IsReviewed<'_>,
    ) -> Result<()> {
        let mut files = std::mem::take(&mut self.files);
        for edit in &mut files {
            if let Some(before) = edit.before.as_ref().filter(|before| !before.is_dir())
                && !are_alike(&edit.before, &start.exactly(&edit.path)?)
            {
                let git = self.git_directory_of(&edit.path);
                edit.is_before_unreviewed = !is_reviewed(&edit.path, git, before);
            }
        }
        self.files = files;
        Ok(())
    }

    fn add_git_of_others(&mut self, replay: &Replay, [start, end]: &[SnapshotFiles<'_>; 2]) {
        for git in &self.git_directories {
            let holds_state =
                |edit: &Edit| edit.path.strip_prefix(&git.0).is_ok_and(state::holds_state);
            let beneath =
                self.files.iter().skip(self.files.partition_point(|edit| edit.path < *git));
            let mut beneath = beneath.take_while(|edit| edit.path.starts_with(&git.0));
            let own = self.git.iter().filter(|own| own.edit.directory() == git.0);
            let own: Vec<_> = own.map(|own| own.edit.clone()).collect();
            if own.is_empty() && !beneath.any(holds_state) {
                continue;
            }
            let is_missed =
                [None, Some(git.clone())].iter().any(|place| replay.missed.contains(place));
            // Only a git directory that was there at the start, or is called `.git`, is heard ref by ref.
            let is_heard = !is_missed && (git.ends_with(".git") || start.is_git_directory(git));
            let author = if is_heard { Author::Others } else { Author::Unknown };
            let edits = state::edits_of_others(&own, &state::edits_between(git, start, end));
            self.git.extend(edits.into_iter().map(|edit| GitEdit {
                edit,
                author,
                step: replay.step,
            }));
        }
    }
}
