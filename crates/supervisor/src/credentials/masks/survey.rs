//! Which files need a mask when a run starts.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use pinfold_plumbing::disk::{self, Dir};
use pinfold_policy::text::listed;
use pinfold_undo::Listed;
use pinfold_undo::git::Index;
use pinfold_vault::files::{self, Format, Syntax};
use rustix::fs::FileType;

use super::cover::{Cover, MOST_NAMED, Past};
use super::mask::{Mask, Version};
use super::memory::Memory;
use super::public::Public;
use super::scope::Scope;
use super::shown;

/// Past these many entries of read-only directories, and files whose names do not speak of secrets, the search goes on
/// beside the command.
const MOST_LISTED_FIRST: usize = 200_000;
const MOST_READ_FIRST: usize = 2000;
/// Reading this many files is quicker than asking git's index about them.
const FEW: usize = 8;
/// Where builds copy a project's `.env` files to, in trees that are not searched. Beneath it, a copy has the path that
/// its original has from one of the directories above.
const BUILT_COPIES: &str = ".next/standalone";

/// The files to read, each with its format.
type Candidates = BTreeMap<PathBuf, Format>;

#[derive(Default)]
pub(super) struct Survey {
    pub masks: Vec<Mask>,
    pub public: Public,
    /// Files that were masked once, and that the user has since added to git.
    pub released: Vec<PathBuf>,
    pub progress: Progress,
    /// Tracked files with secrets in them.
    exposed: BTreeSet<PathBuf>,
    /// Whether a file is masked that no earlier run had masked.
    has_news: bool,
}

/// How far a search has come.
#[derive(Default)]
pub(super) struct Progress {
    /// The directories that were listed.
    pub searched: Vec<PathBuf>,
    pub read: Vec<Version>,
    /// The files that are still to be read.
    pub unread: Vec<PathBuf>,
}

impl Survey {
    /// `listed` has the directories that the run can write.
    pub fn of(mut listed: Vec<Listed>, scope: &Scope, memory: &Memory) -> Self {
        listed.extend(list_read_only(scope));
        let has_git = |listed: &&Listed| listed.entries.iter().any(|(name, _)| name == ".git");
        let tops =
            HashSet::<&Path>::from_iter(listed.iter().filter(has_git).map(|it| &*it.directory));

        let mut by_checkout = BTreeMap::<PathBuf, Candidates>::new();
        for (path, format) in candidates(&listed, scope) {
            if !memory.holds(&path) {
                let checkout = scope.checkout_by(&path, |directory| tops.contains(directory));
                by_checkout.entry(checkout.into()).or_default().insert(path, format);
            }
        }
        let mut survey = Self::default();
        for (checkout, candidates) in &mut by_checkout {
            drop_tracked_settings(checkout, candidates);
        }
        survey.put_off_surplus(&mut by_checkout);
        for (path, format) in memory.files().filter(|(path, _)| scope.holds_file(path)) {
            let checkout = scope.checkout_of(path).into();
            by_checkout.entry(checkout).or_default().insert(path.clone(), *format);
        }
        for (checkout, candidates) in &by_checkout {
            survey.read(checkout, candidates, memory);
        }
        survey.masks.retain_mut(|mask| {
            mask.cover.reconsider(mask.format, &survey.public);
            mask.cover.is_needed(mask.format)
        });
        survey.has_news = survey.masks.iter().any(|mask| !memory.holds(&mask.first_path));
        survey.progress.searched = listed.into_iter().map(|listed| listed.directory).collect();
        survey
    }

    fn put_off_surplus(&mut self, by_checkout: &mut BTreeMap<PathBuf, Candidates>) {
        let all = by_checkout.values().flatten();
        let ordinary = all.filter(|(_, format)| matches!(format, Format::Settings(_)));
        let mut ordinary = Vec::from_iter(ordinary.map(|(path, _)| path));
        if ordinary.len() <= MOST_READ_FIRST {
            return;
        }
        ordinary.sort_by_cached_key(|path| path.components().count());
        self.progress.unread = ordinary.into_iter().skip(MOST_READ_FIRST).cloned().collect();
        let unread = HashSet::<&PathBuf>::from_iter(&self.progress.unread);
        for candidates in by_checkout.values_mut() {
            candidates.retain(|path, _| !unread.contains(path));
        }
    }

    fn read(&mut self, checkout: &Path, candidates: &Candidates, memory: &Memory) {
        let mut index = None;
        let first = self.masks.len();
        for (path, format) in candidates {
            let past = if memory.holds(path) { Past::Masked } else { Past::Unmasked };
            let Ok((directory, name)) = Dir::holding(path) else { continue };
            let version = Version::of(&directory, name);
            self.progress.read.extend(version);
            let cover = Cover::of(&directory, name, *format, past, &Public::default());
            let Some(cover) = cover.filter(|cover| cover.is_needed(*format)) else { continue };
            let index = index.get_or_insert_with(|| index_of(checkout));
            if !is_tracked(index, checkout, path, past) {
                self.masks.push(Mask::new(directory, path, *format, cover, version));
                continue;
            }
            if past == Past::Masked {
                self.released.push(path.clone());
            }
            if is_worth_naming(path, *format, &cover) {
                self.exposed.insert(path.clone());
            }
        }
        let Some(index) = index else { return };
        let masks = self.masks.get(first..).unwrap_or_default();
        let values = masks.iter().flat_map(|mask| mask.cover.secrets()).map(|it| it.value.as_str());
        let is_masked = |path: &Path| masks.iter().any(|mask| mask.first_path == path);
        self.exposed.extend(self.public.search(checkout, &index, values, is_masked));
    }

    pub fn notices(&self, workspace: &Path) -> Vec<String> {
        let mut notices = Vec::new();
        let hiding = self.masks.iter().filter(|mask| mask.cover.hides_something());
        let describe = |mask: &Mask| {
            format!("{} ({})", shown(&mask.first_path, workspace), mask.cover.describe())
        };
        let masked = Vec::from_iter(hiding.map(describe));
        if !masked.is_empty() {
            let mut notice = format!("masked {}", listed(&masked, MOST_NAMED));
            if self.has_news {
                notice += "\n`--read FILE` shows one as it is; `pinfold secret import FILE` lets a run use its keys unseen";
            }
            notices.push(notice);
        }
        if !self.exposed.is_empty() {
            let files = Vec::from_iter(self.exposed.iter().map(|path| shown(path, workspace)));
            notices.push(tracked_notice(&listed(&files, MOST_NAMED)));
        }
        notices
    }
}

pub(super) fn tracked_notice(files: &str) -> String {
    format!("git tracks secrets in {files}, which no mask can hide")
}

/// Whether to tell the user of the secrets in a tracked file.
pub(super) fn is_worth_naming(path: &Path, format: Format, cover: &Cover) -> bool {
    let is_live = path.ends_with(".env") && cover.hides_something();
    is_live || (matches!(format, Format::Dotenv | Format::Key) && cover.hides_something_evident())
}

pub(super) fn index_of(checkout: &Path) -> Index {
    Index::holding(checkout, checkout).unwrap_or_default().1
}

pub(super) fn is_tracked(index: &Index, checkout: &Path, path: &Path, past: Past) -> bool {
    let relative = path.strip_prefix(checkout).unwrap_or(path);
    // Only someone who has seen a masked file can have staged its real contents.
    let is_staged =
        || disk::read(path, files::MAX_BYTES).is_ok_and(|real| index.has_staged(relative, &real));
    index.get(relative).is_some() && (past == Past::Unmasked || is_staged())
}

/// The file that a link leads to, and how to read it: as its own name says, unless the link's says more.
pub(super) fn behind_link(link: &Path, format: Format, scope: &Scope) -> Option<(PathBuf, Format)> {
    let path = link.canonicalize().ok().filter(|path| scope.holds_file(path))?;
    let says_more = matches!(format, Format::Dotenv | Format::Key | Format::Secrets(Syntax::Pairs));
    let format = match scope.format_of(&path) {
        Some(Format::Settings(_)) if says_more => format,
        own => own.unwrap_or(format),
    };
    Some((path, format))
}

fn candidates(listed: &[Listed], scope: &Scope) -> Candidates {
    let mut files = Candidates::new();
    let mut linked = Candidates::new();
    for Listed { directory, entries } in listed {
        for (name, kind) in entries.iter().filter(|(name, _)| name != ".git") {
            let path = directory.join(name);
            let Some(format) = scope.format_of(&path) else { continue };
            if format == Format::Dotenv {
                files.extend(built_copies(directory, name, scope).map(|copy| (copy, format)));
            }
            if *kind == FileType::RegularFile {
                files.insert(path, format);
            } else {
                linked.extend(behind_link(&path, format, scope));
            }
        }
    }
    files.append(&mut linked);
    files
}

fn built_copies(directory: &Path, name: &OsStr, scope: &Scope) -> impl Iterator<Item = PathBuf> {
    let built = directory.join(BUILT_COPIES);
    let tops = built.is_dir().then(|| directory.ancestors()).into_iter().flatten();
    let copies = tops.filter_map(move |top| {
        built.join(directory.strip_prefix(top).ok()?).join(name).canonicalize().ok()
    });
    copies.filter(|copy| copy.is_file() && scope.holds_file(copy))
}

/// Most settings files are tracked, and need not be read.
fn drop_tracked_settings(checkout: &Path, candidates: &mut Candidates) {
    if candidates.len() <= FEW {
        return;
    }
    let mut untracked = HashMap::new();
    for (path, format) in candidates.iter() {
        if let Ok(relative) = path.strip_prefix(checkout)
            && matches!(format, Format::Settings(_) | Format::Secrets(_))
        {
            untracked.insert(relative.as_os_str().as_bytes(), path);
        }
    }
    let mut tracked = Vec::new();
    if untracked.len() > FEW {
        Index::visit_paths(checkout, |path| tracked.extend(untracked.remove(path).cloned()));
    }
    for path in tracked {
        candidates.remove(&path);
    }
}

/// The shallowest directories first.
fn list_read_only(scope: &Scope) -> Vec<Listed> {
    let is_outermost = |root: &&PathBuf| scope.root_of(root) == Some(root.as_path());
    let roots = BTreeSet::from_iter(scope.read_only.iter().filter(is_outermost).cloned());
    let mut waiting = VecDeque::from_iter(roots);
    let mut listed = Vec::new();
    let mut size = 0;
    while let Some(path) = waiting.pop_front().filter(|_| size < MOST_LISTED_FIRST) {
        if !scope.is_in_writable_root(&path)
            && let Some(listing) = Dir::open(&path).ok().and_then(|dir| scope.list(&path, dir))
        {
            size += listing.size;
            waiting.extend(listing.children);
            listed.push(Listed { directory: path, entries: listing.picked });
        }
    }
    listed
}
