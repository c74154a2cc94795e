//! Single files of the user's that a run gets a copy of, less the secrets that can be told in them.

use std::borrow::Cow;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use pinfold_plumbing::debug;
use pinfold_plumbing::disk;
use pinfold_policy::{Action, places};
use pinfold_sandbox::{Content, Mount};
use pinfold_vault::files::{Format, Syntax};
use pinfold_vault::{is_secret_name, looks_random, mask_free_text};

use super::ProfileSetup;
use super::scripts::is_script;

const LARGEST_TEXT: u64 = 16 << 20;
const MOST_COPIES: usize = 512;

impl ProfileSetup<'_> {
    /// Where a path of the host leads, if that is the user's own, is no credential, and the policy does not hide it.
    pub(super) fn showable(&self, path: &Path) -> Option<PathBuf> {
        let real = self.trusted_host.trusted(path)?;
        let policy = &*self.run.policy;
        let mut hidden = policy.hidden.iter().cloned().chain(policy.denied_trees(Action::FsRead));
        let is_kept_out = hidden.any(|tree| real.starts_with(&tree.value))
            || places::is_credential(&real, &self.trusted_host.home)
            || self.run.location.dirs.holds(&real)
            || is_a_file_of_secrets(&real);
        (!is_kept_out).then_some(real)
    }

    /// Puts a [showable](Self::showable) file at a path inside, and returns its text. A change to the copy lasts for the run.
    pub(super) fn copy_in(&mut self, inside: &Path, real: &Path) -> Option<String> {
        let copies = &self.agent.view_requests.copies;
        let is_copied = copies.iter().any(|(_, mount)| mount.target == inside);
        let is_settings = self.profile.settings.iter().any(|it| self.inside(&it.file) == inside);
        if is_copied || is_settings || copies.len() >= MOST_COPIES {
            return None;
        }
        let is_program = fs::metadata(real).ok()?.permissions().mode() & 0o111 != 0;
        let Some(text) = read_text(real) else {
            if is_program {
                self.show_at(inside, real);
            }
            return None;
        };
        if is_a_bare_secret(real, &text) {
            debug!("not copying {}: it holds only a secret", real.display());
            return None;
        }
        let masked = mask_free_text(&text);
        if let Cow::Owned(_) = masked {
            debug!("the copy of {} has stand-ins for its secrets", real.display());
        }
        let mode = if is_program { 0o555 } else { 0o644 };
        self.request_copy(inside, real, Content::File { bytes: masked.as_bytes().into(), mode });
        Some(text)
    }

    /// Shows a compiled program or installed packages as they are, read-only.
    pub(super) fn show_at(&mut self, inside: &Path, real: &Path) {
        self.request_copy(inside, real, Content::Host { source: real.into(), writable: false });
    }

    fn request_copy(&mut self, inside: &Path, real: &Path, content: Content) {
        self.agent.view_requests.copies.push((real.into(), Mount::new(inside, content).optional()));
    }
}

/// A regular file's text. No link is followed.
pub(super) fn read_text(path: &Path) -> Option<String> {
    String::from_utf8(disk::read(path, LARGEST_TEXT).ok()?).ok()
}

/// A script such as `block-secrets.sh` is about secrets, and is not one.
fn is_a_file_of_secrets(path: &Path) -> bool {
    match path.file_name().and_then(|name| Format::of(name.as_encoded_bytes())) {
        None | Some(Format::Settings(_) | Format::Secrets(Syntax::Code)) => false,
        Some(_) => path.is_file() && !is_script(path),
    }
}

fn is_a_bare_secret(path: &Path, text: &str) -> bool {
    let word = text.trim();
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    !word.contains([' ', '\n', '{', '[']) && (looks_random(word) || is_secret_name(&name))
}

/// The sorted entries of a directory of the user's, by name.
pub(super) fn entries(directory: &Path) -> Vec<String> {
    let entries = fs::read_dir(directory).into_iter().flatten().flatten();
    let mut names: Vec<_> = entries.filter_map(|it| it.file_name().into_string().ok()).collect();
    names.sort();
    names
}
