//! Which files hold secrets, and which of those a mask can hide.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use pinfold_policy::text::listed;
use pinfold_sandbox::{Content, Mount};
use pinfold_undo::disk::{self, Dir};
use pinfold_undo::git::Index;
use pinfold_vault::{credential_parts, dotenv, holds_private_key, may_hold_secrets};
use zeroize::Zeroizing;

use super::memory::Memory;
use super::shown;

const LARGEST_KEY_FILE: u64 = 1 << 20;
/// Tracked files are searched for a value in this order of endings, as far as these limits.
const LIKELY_ENDINGS: &[&str] =
    &[".yml", ".yaml", ".toml", ".properties", ".ini", ".conf", "file", ".sh", ".md", ".json"];
const MOST_SEARCHED: usize = 200;
const LARGEST_SEARCHED: u64 = 64 * 1024;
const MOST_NAMED: usize = 4;

pub(super) fn text_at(path: &Path) -> io::Result<Zeroizing<String>> {
    let (directory, name) = Dir::holding(path)?;
    dotenv::text_of(directory.file(name)?.0)
}

/// What a run sees in place of a file.
pub(super) enum Cover {
    Masked {
        real: Zeroizing<String>,
        shown: String,
        variables: Vec<String>,
    },
    /// A private key.
    Hidden,
    /// A file that may hold secrets but cannot be read for them, and why.
    Unread(String),
}

impl Cover {
    /// `None` for a file that is gone, or is no private key after all.
    pub fn of(path: &Path, is_public: &dyn Fn(&str) -> bool) -> Option<Self> {
        let name = path.file_name()?.as_bytes();
        // A file of any other name is here because a link leads to it.
        let cover = if dotenv::is_dotenv(name) || !may_hold_secrets(name) {
            text_at(path).map(|real| {
                let dotenv::Masked { text, hidden } = dotenv::mask(&real, is_public);
                let mut variables: Vec<_> =
                    hidden.iter().map(|(name, _)| name.unwrap_or("a comment").to_owned()).collect();
                variables.dedup();
                Some(Self::Masked { shown: text, variables, real })
            })
        } else {
            match disk::read(path, LARGEST_KEY_FILE).map(Zeroizing::new) {
                Err(error) if error.kind() == io::ErrorKind::FileTooLarge => Ok(None),
                read => read.map(|bytes| holds_private_key(name, &bytes).then_some(Self::Hidden)),
            }
        };
        cover.unwrap_or_else(|error| {
            (!disk::is_absent(&error)).then(|| Self::Unread(error.to_string()))
        })
    }

    pub fn mount(&self, path: &Path) -> Mount {
        match self {
            Self::Masked { shown, .. } => Mount::file(path, shown.as_str()),
            Self::Hidden | Self::Unread(_) => Mount::new(path, Content::Hidden),
        }
    }

    fn hides_something(&self) -> bool {
        !matches!(self, Self::Masked { variables, .. } if variables.is_empty())
    }

    fn values(&self) -> Vec<&str> {
        let Self::Masked { real, .. } = self else { return Vec::new() };
        dotenv::mask(real, |_| false).hidden.into_iter().map(|(_, value)| value).collect()
    }
}

/// Whether a value is a secret by its shape alone, and so no example or local password.
fn is_evident(value: &str) -> bool {
    !credential_parts("", value).is_empty()
}

pub(super) struct Covered {
    pub path: PathBuf,
    /// The top of the git checkout that it is in.
    pub checkout: PathBuf,
    pub cover: Cover,
}

#[derive(Default)]
pub(super) struct Survey {
    pub covered: Vec<Covered>,
    /// Values that tracked files hold too.
    pub public: BTreeSet<String>,
    /// Files that were masked once, and that the user has since added to git.
    pub released: Vec<PathBuf>,
    /// Tracked files with secrets in them.
    exposed: BTreeSet<PathBuf>,
}

impl Survey {
    pub fn of(found: BTreeSet<PathBuf>, roots: &[PathBuf], memory: &Memory) -> Self {
        let mut survey = Self::default();
        let mut indexes = BTreeMap::new();
        for path in found {
            let Some(cover) = Cover::of(&path, &|_| false).filter(Cover::hides_something) else {
                continue;
            };
            let Some(root) = roots.iter().find(|root| path.starts_with(root)) else { continue };
            let mut above = path.ancestors().skip(1).take_while(|above| above.starts_with(root));
            let checkout =
                above.find(|above| above.join(".git").exists()).unwrap_or(root).to_owned();
            let index = indexes
                .entry(checkout.clone())
                .or_insert_with(|| Index::holding(&checkout, root).unwrap_or_default().1);

            let relative = path.strip_prefix(&checkout).unwrap_or(&path);
            // Only someone who has seen a masked file can have staged its real contents.
            let is_staged = || {
                disk::read(&path, LARGEST_KEY_FILE)
                    .is_ok_and(|real| index.has_staged(relative, &real))
            };
            if index.get(relative).is_none() || (memory.holds(&path) && !is_staged()) {
                survey.covered.push(Covered { path, checkout, cover });
                continue;
            }
            survey.released.extend(memory.holds(&path).then(|| path.clone()));
            let is_live = path.ends_with(".env");
            if matches!(cover, Cover::Hidden)
                || cover.values().into_iter().any(|value| is_live || is_evident(value))
            {
                survey.exposed.insert(path);
            }
        }
        for (checkout, index) in indexes.iter() {
            survey.find_public(checkout, index);
        }
        if !survey.public.is_empty() {
            survey.covered.retain_mut(|file| {
                let cover = Cover::of(&file.path, &|value| survey.public.contains(value));
                cover.filter(Cover::hides_something).map(|cover| file.cover = cover).is_some()
            });
        }
        survey
    }

    fn find_public(&mut self, checkout: &Path, index: &Index) {
        let own = self.covered.iter().filter(|file| file.checkout == checkout);
        let mut sought: BTreeSet<_> = own.flat_map(|file| file.cover.values()).collect();
        if sought.is_empty() {
            return;
        }
        let rank = |path: &Path| {
            let bytes = path.as_os_str().as_bytes();
            let ending =
                LIKELY_ENDINGS.iter().position(|ending| bytes.ends_with(ending.as_bytes()));
            let is_dotenv = path.file_name().is_some_and(|name| dotenv::is_dotenv(name.as_bytes()));
            (!is_dotenv, ending.unwrap_or(usize::MAX), bytes.len())
        };
        let mut tracked: Vec<_> = index.paths().map(|path| (rank(path), path)).collect();
        tracked.sort_unstable_by_key(|(rank, _)| *rank);
        for path in tracked.iter().take(MOST_SEARCHED).map(|(_, path)| checkout.join(path)) {
            let is_covered = self.covered.iter().any(|file| file.path == path);
            let Some(bytes) =
                (!is_covered).then(|| disk::read(&path, LARGEST_SEARCHED).ok()).flatten()
            else {
                continue;
            };
            let text = String::from_utf8_lossy(&bytes);
            for value in sought.extract_if(.., |value| holds_word(&text, value)) {
                self.public.insert(value.into());
                self.exposed.extend(is_evident(value).then(|| path.clone()));
            }
            if sought.is_empty() {
                break;
            }
        }
    }

    pub fn notices(&self, workspace: &Path) -> Vec<String> {
        let describe = |file: &Covered| match (&file.cover, shown(&file.path, workspace)) {
            (Cover::Masked { variables, .. }, name) => {
                format!("{name} ({})", listed(variables, MOST_NAMED))
            }
            (Cover::Hidden, name) => format!("{name} (a private key)"),
            (Cover::Unread(why), name) => format!("all of {name} ({why})"),
        };
        let masked = (!self.covered.is_empty()).then(|| {
            let files = listed(&Vec::from_iter(self.covered.iter().map(describe)), MOST_NAMED);
            format!("masked {files}\n`--read FILE` shows one as it is; `pinfold secret import FILE` lets a run use its keys unseen")
        });
        let exposed = (!self.exposed.is_empty()).then(|| {
            let files = Vec::from_iter(self.exposed.iter().map(|path| shown(path, workspace)));
            let files = listed(&files, MOST_NAMED);
            format!("git tracks secrets in {files}, which no mask can hide")
        });
        masked.into_iter().chain(exposed).collect()
    }
}

/// Whether `word` stands in `text` by itself, and not as part of a longer one.
fn holds_word(text: &str, word: &str) -> bool {
    let goes_on = |c: char| c.is_alphanumeric() || c == '_';
    text.contains(word)
        && text.match_indices(word).any(|(at, _)| {
            let before = text.get(..at).unwrap_or_default();
            let after = text.get(at + word.len()..).unwrap_or_default();
            !before.ends_with(goes_on) && !after.starts_with(goes_on)
        })
}
