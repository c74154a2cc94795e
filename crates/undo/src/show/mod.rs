//! Changes as people and programs read them.

mod git;
mod patch;
mod write;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use git::GitItem;
pub(crate) use git::git_name;
pub(crate) use patch::{Side, patch};
use pinfold_policy::places;
use pinfold_policy::text::counted;
use serde::Serialize;
pub use write::{Form, Style, write_patch};

use crate::disk;
use crate::git::state;
use crate::run::Layer;
use crate::snapshot::{Change, Entry, Node, are_alike};
use crate::store::{Pack, Record};
use crate::work::{Author, Edit, GitEdit, Work};
use crate::{Error, Project, Result};

/// A larger file is only said to differ.
const MAX_PATCHED: u64 = 2 << 20;

pub struct Diff {
    project: Project,
    changes: Vec<Change>,
    /// Rebuildable trees that were written in.
    rebuilt: Vec<PathBuf>,
    /// Refs and index entries.
    git: Vec<state::Edit>,
    /// The paths whose changes may not be the run's.
    unknown: BTreeSet<PathBuf>,
    /// Whether large files are kept before they are changed, and so are not left out.
    is_heard: bool,
    others: Option<Box<Diff>>,
    sides: Sides,
}

enum Sides {
    Store(Arc<Pack>),
    /// The real tree against these.
    Layers(Vec<Layer>),
}

/// One changed path. Its JSON is a line of `pinfold diff --json`.
#[derive(Clone, Debug, Serialize)]
pub struct Item {
    /// From the workspace. Bytes that are not UTF-8 are replaced.
    pub path: String,
    /// `added`, `deleted`, `modified`, `mode` or `type`.
    pub change: &'static str,
    /// `file`, `directory`, `link`, `fifo` or `special`.
    pub kind: &'static str,
    pub old_mode: Option<String>,
    pub new_mode: Option<String>,
    /// Why a snapshot lacks the content, if one does.
    pub left_out: Option<&'static str>,
    /// Whether it is part of git's own bookkeeping.
    pub git: bool,
    /// Whether it is not known who made the change.
    pub origin_unknown: bool,
    /// Whether the item before it is an earlier change to the same path, with somebody else's in between.
    #[serde(skip)]
    is_repeat: bool,
    /// Whether it goes without saying, as a new directory does when a file in it is listed.
    #[serde(skip)]
    pub is_implied: bool,
    #[serde(skip)]
    pub location: PathBuf,
    #[serde(skip)]
    position: Option<usize>,
}

fn kind_of(entry: &Entry) -> (&'static str, u32) {
    match entry.node {
        Node::File { .. } => ("file", 0o100000),
        Node::Dir(_) | Node::LeftOut(_) => ("directory", 0o40000),
        Node::Link(_) => ("link", 0o120000),
        Node::Fifo => ("fifo", 0o10000),
        Node::Special => ("special", 0o140000),
    }
}

impl Item {
    /// Whether it gets a line of its own in a summary.
    pub fn is_listed(&self) -> bool {
        !self.git && !self.is_implied && !self.is_repeat
    }

    /// As `git status --short` would have it, and safe to show.
    pub fn line(&self) -> String {
        self.marked(match self.change {
            "added" => "A",
            "deleted" => "D",
            "type" => "T",
            _ => "M",
        })
    }

    /// As a step of an undo.
    fn step(&self) -> String {
        self.marked(match self.change {
            "added" => "restore",
            "deleted" => "remove",
            _ => "revert",
        })
    }

    fn marked(&self, mark: &str) -> String {
        let slash = if self.kind == "directory" { "/" } else { "" };
        let note = match (self.left_out, &self.old_mode, &self.new_mode) {
            (Some(why), ..) => format!(" ({why})"),
            (_, Some(old), Some(new)) if self.change == "mode" => format!(" (mode {old} → {new})"),
            _ => String::new(),
        };
        format!("{mark} {}{slash}{note}", pinfold_policy::text::visible(&self.path))
    }
}

impl Diff {
    fn new(project: &Project, sides: Sides, changes: Vec<Change>) -> Self {
        Self {
            project: project.clone(),
            changes,
            rebuilt: Vec::new(),
            git: Vec::new(),
            unknown: BTreeSet::new(),
            is_heard: true,
            others: None,
            sides,
        }
    }

    pub(crate) fn of_changes(
        project: &Project,
        pack: Pack,
        changes: Vec<Change>,
        git: &[state::Edit],
    ) -> Self {
        Self { git: git.to_vec(), ..Self::new(project, Sides::Store(pack.into()), changes) }
    }

    /// The run's own changes from a step on, and with `all` everybody's.
    pub(crate) fn of_work(
        project: &Project,
        pack: Pack,
        record: &Record,
        work: &Work,
        first_step: usize,
        all: bool,
    ) -> Self {
        let pack = Arc::new(pack);
        let is_shown = |author, step| (all || author != Author::Others) && step >= first_step;
        let mut diff = Self::of_edits(project, &pack, work, is_shown);
        let is_listed = |tree: &Path| {
            diff.changes.binary_search_by(|change| change.path.as_path().cmp(tree)).is_ok()
        };
        let rebuilt = record.rebuilt.iter().filter(|tree| !is_listed(tree));
        diff.rebuilt = rebuilt.map(|tree| tree.0.clone()).collect();
        diff.is_heard = record.work.is_some();
        if !all {
            let is_others = |author, step| author == Author::Others && step >= first_step;
            diff.others = Some(Self::of_edits(project, &pack, work, is_others).into());
        }
        diff
    }

    pub(crate) fn of_others(project: &Project, pack: Pack, work: &Work) -> Self {
        Self::of_edits(project, &pack.into(), work, |author, _| author == Author::Others)
    }

    /// Edits that follow on each other are one change.
    fn of_edits(
        project: &Project,
        pack: &Arc<Pack>,
        work: &Work,
        is_shown: impl Fn(Author, usize) -> bool,
    ) -> Self {
        let mut diff = Self::new(project, Sides::Store(pack.clone()), Vec::new());
        let is_shown_edit = |edit: &Edit| is_shown(edit.author, edit.step);
        for edits in work.by_path().flat_map(|edits| edits.split(|edit| !is_shown_edit(edit))) {
            let (Some(first), Some(last)) = (edits.first(), edits.last()) else { continue };
            if !are_alike(&first.before, &last.after)
                || (edits.len() == 1 && first.before != last.after)
            {
                diff.changes.push(Change {
                    path: first.path.0.clone(),
                    old: first.before.clone(),
                    new: last.after.clone(),
                });
            }
            if edits.iter().any(|edit| edit.author == Author::Unknown) {
                diff.unknown.insert(first.path.0.clone());
            }
        }
        let whole = work.whole_repositories(work.files.iter().filter(|edit| is_shown_edit(edit)));
        let is_shown_git =
            |it: &&GitEdit| is_shown(it.author, it.step) && !whole.contains(it.edit.directory());
        let git: Vec<_> = work.git.iter().filter(is_shown_git).map(|it| it.edit.clone()).collect();
        diff.git = state::net(&git);
        diff
    }

    pub(crate) fn of_layers(project: &Project, layers: Vec<Layer>, changes: Vec<Change>) -> Self {
        Self::new(project, Sides::Layers(layers), changes)
    }

    /// What others changed during the run.
    pub fn others(&self) -> Option<&Self> {
        self.others.as_deref()
    }

    pub(crate) fn changes(&self) -> &[Change] {
        &self.changes
    }

    pub fn items(&self) -> Vec<Item> {
        if self.changes.is_empty() && self.rebuilt.is_empty() {
            return Vec::new();
        }
        let checkout = crate::git::Checkout::of(&self.project.workspace, &[]).ok().flatten();
        let mut trees = Vec::<&Path>::new();
        let mut items = Vec::new();
        for (position, Change { path, old, new }) in self.changes.iter().enumerate() {
            let Some(entry) = new.as_ref().or(old.as_ref()) else { continue };
            let relative = self.project.relative(path);
            let in_git =
                checkout.as_ref().and_then(|checkout| path.strip_prefix(&checkout.common).ok());
            let in_git = in_git.map(|within| Path::new(".git").join(within));
            let spelt = in_git.as_deref().unwrap_or(relative);
            let is_sample = path.extension().is_some_and(|extension| extension == "sample");
            let is_held = places::is_held(spelt) || spelt.ends_with(".git");
            let is_obeyed = is_held && !is_sample && !entry.is_dir();
            let is_followed = self
                .changes
                .get(position + 1)
                .is_some_and(|next| next.path.starts_with(path) && next.path != *path);
            let mut item = self.item(path, old.as_ref(), new.as_ref(), entry);
            item.git = spelt.iter().any(|name| name == ".git") && !is_obeyed;
            item.is_repeat = items.last().is_some_and(|last: &Item| last.location == *path);
            item.is_implied = is_followed && matches!(item.change, "added" | "deleted");
            // A layer has every file of a rebuildable tree, which stands for them all.
            if let Sides::Layers(layers) = &self.sides {
                let version =
                    layers.iter().find_map(|layer| Some((layer.version_of(path)?, layer)));
                if trees.last().is_some_and(|tree| path.starts_with(tree)) {
                    item.is_implied = true;
                } else if let Some((version, layer)) = version
                    && let Some(top) = places::rebuildable_tree(&version, &layer.upper)
                    && let Some(tree) =
                        path.ancestors().nth(version.iter().count() - top.iter().count())
                {
                    trees.push(tree);
                    items.push(self.rebuilt_item(tree));
                    item.is_implied = true;
                }
            }
            items.push(Item { position: Some(position), ..item });
        }
        items.extend(self.rebuilt.iter().map(|tree| self.rebuilt_item(tree)));
        items
    }

    fn item(&self, path: &Path, old: Option<&Entry>, new: Option<&Entry>, either: &Entry) -> Item {
        let change = match (old, new) {
            (None, _) => "added",
            (_, None) => "deleted",
            (Some(old), Some(new)) if kind_of(old) != kind_of(new) => "type",
            (Some(old), Some(new)) if old.mode != new.mode && old.holds_the_same(new) => "mode",
            _ => "modified",
        };
        let lacking = old.into_iter().chain(new).find(|entry| entry.is_left_out());
        let is_kept = |entry: &Entry| self.is_heard && self.project.is_large(entry);
        let lacking =
            lacking.filter(|entry| matches!(self.sides, Sides::Store(_)) && !is_kept(entry));
        let mode = |entry: &Entry| format!("{:03o}", entry.mode);
        Item {
            change,
            kind: kind_of(either).0,
            old_mode: old.map(mode),
            new_mode: new.map(mode),
            left_out: lacking.map(|entry| self.project.why_left_out(entry)),
            ..self.rebuilt_item(path)
        }
    }

    fn rebuilt_item(&self, path: &Path) -> Item {
        Item {
            path: self.project.relative(path).to_string_lossy().into_owned(),
            change: "modified",
            kind: "directory",
            old_mode: None,
            new_mode: None,
            left_out: Some("rebuildable"),
            git: false,
            origin_unknown: self.unknown.contains(path),
            is_repeat: false,
            is_implied: false,
            location: path.to_owned(),
            position: None,
        }
    }

    /// "14 files changed", "git's records changed", or `None` if nothing did that is worth a word.
    pub fn headline(&self, items: &[Item]) -> Option<String> {
        let files = items.iter().filter(|item| item.is_listed()).count();
        let is_news = |item: &Item| item.git && !item.location.ends_with("index");
        match files {
            0 if items.iter().any(is_news) || !self.git.is_empty() => {
                Some("git's records changed".into())
            }
            0 => None,
            files => Some(format!("{} changed", counted(files, "file"))),
        }
    }

    /// An item as a unified diff, safe to show. Empty if it has no text to compare.
    pub fn patch(&self, item: &Item) -> Result<String> {
        let Some(Change { path, old, new }) = item.position.and_then(|at| self.changes.get(at))
        else {
            return Ok(String::new());
        };
        let side = |entry: &Option<Entry>, is_new: bool| -> Result<Option<Side>> {
            let Some(entry) = entry.as_ref().filter(|entry| !entry.is_dir()) else {
                return Ok(None);
            };
            let size = entry.stamp().map_or(0, |stamp| stamp.size);
            let bytes = match (&entry.node, &self.sides) {
                (Node::Link(target), _) => Some(target.as_encoded_bytes().to_vec()),
                (Node::Fifo | Node::Special, _) => Some(Vec::new()),
                _ if size > MAX_PATCHED || item.left_out.is_some() => None,
                (_, Sides::Store(pack)) => pack.read(&entry.content(), MAX_PATCHED)?,
                (_, Sides::Layers(layers)) => {
                    let version =
                        layers.iter().filter(|_| is_new).find_map(|it| it.version_of(path));
                    let read = disk::read(version.as_deref().unwrap_or(path), MAX_PATCHED);
                    Some(read.map_err(Error::at(path))?)
                }
            };
            let (_, kind) = kind_of(entry);
            let permissions = if kind == 0o120000 { 0 } else { entry.mode };
            Ok(Some(Side { mode: kind | permissions, bytes, size }))
        };
        Ok(patch(&self.project.name(path), side(old, false)?, side(new, true)?, false))
    }
}
