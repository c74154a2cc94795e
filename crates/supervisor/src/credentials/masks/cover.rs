//! What a run sees in place of one file.

use std::ffi::{OsStr, OsString};
use std::io;
use std::os::unix::ffi::OsStrExt;

use pinfold_plumbing::disk::{self, Dir};
use pinfold_policy::text::listed;
use pinfold_vault::files::{self, Format, Hidden, Masked};
use pinfold_vault::{credential_parts, holds_private_key};
use zeroize::Zeroizing;

use super::public::Public;

/// A larger file is data, unless its name says that it is for secrets.
const LARGEST_SETTINGS: u64 = 128 << 10;
pub(super) const MOST_NAMED: usize = 4;

pub(super) enum Cover {
    Masked {
        real: Zeroizing<String>,
        masked: Masked,
    },
    /// Nothing of it, and why.
    Whole(String),
}

/// Whether a file has had a mask before.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Past {
    Unmasked,
    Masked,
}

impl Cover {
    /// `None` for a file that is gone, or that is not what its name suggests.
    pub fn of(
        directory: &Dir,
        name: &OsStr,
        format: Format,
        past: Past,
        public: &Public,
    ) -> Option<Self> {
        if format == Format::Swap {
            let is_secret = directory.file(name).is_ok() && swaps_secrets(directory, name, public);
            return is_secret.then(|| Self::Whole("an editor's copy".into()));
        }
        let is_suspect = past == Past::Masked || format == Format::Dotenv;
        let limit = match format {
            Format::Settings(_) if !is_suspect => LARGEST_SETTINGS,
            _ => files::MAX_BYTES,
        };
        let bytes = match directory.read(name, limit) {
            Ok(bytes) => Zeroizing::new(bytes),
            Err(error) if disk::is_absent(&error) || !is_suspect => return None,
            Err(error) if error.kind() == io::ErrorKind::FileTooLarge => {
                return Some(Self::Whole("it is larger than 1 MiB".into()));
            }
            Err(error) => return Some(Self::Whole(error.to_string())),
        };
        if format == Format::Key && holds_private_key(name.as_bytes(), &bytes) {
            return Some(Self::Whole("a private key".into()));
        }
        match files::text_of(bytes.as_slice()) {
            Ok(real) => Some(Self::of_text(real, format, public)),
            Err(why) if is_suspect || is_utf16_with_secrets(&bytes, format, public) => {
                Some(Self::Whole(why.to_string()))
            }
            Err(_) => None,
        }
    }

    fn of_text(real: Zeroizing<String>, format: Format, public: &Public) -> Self {
        let masked = files::mask(&real, format, |value| public.holds(value));
        Self::Masked { real, masked }
    }

    /// Shows the values that have turned out to be public.
    pub fn reconsider(&mut self, format: Format, public: &Public) {
        if self.secrets().iter().any(|secret| public.holds(&secret.value))
            && let Self::Masked { real, .. } = self
        {
            *self = Self::of_text(std::mem::take(real), format, public);
        }
    }

    pub fn text(&self) -> &str {
        match self {
            Self::Masked { masked, .. } => &masked.text,
            Self::Whole(_) => "",
        }
    }

    pub fn secrets(&self) -> &[Hidden] {
        match self {
            Self::Masked { masked, .. } => &masked.hidden,
            Self::Whole(_) => &[],
        }
    }

    pub fn hides_something(&self) -> bool {
        matches!(self, Self::Whole(_)) || !self.secrets().is_empty()
    }

    /// A file that waits for a key is masked too: one that is then saved in place is never uncovered.
    pub fn is_needed(&self, format: Format) -> bool {
        let awaits_secret = matches!(self, Self::Masked { masked, .. } if masked.awaits_secret);
        self.hides_something() || (awaits_secret && format == Format::Dotenv)
    }

    /// Whether it hides what is a secret by its shape alone.
    pub fn hides_something_evident(&self) -> bool {
        matches!(self, Self::Whole(_)) || self.secrets().iter().any(|it| is_evident(&it.value))
    }

    /// What is hidden, for a notice.
    pub fn describe(&self) -> String {
        if let Self::Whole(why) = self {
            return why.clone();
        }
        let name = |secret: &Hidden| match secret.name.as_str() {
            "" => "a value with no name".to_owned(),
            name => format!("{name:.60}"),
        };
        let mut names = Vec::from_iter(self.secrets().iter().map(name));
        names.dedup();
        listed(&names, MOST_NAMED)
    }
}

/// Whether a value is a secret by its shape alone, and so no example or local password.
pub(super) fn is_evident(value: &str) -> bool {
    !credential_parts("", value).is_empty()
}

fn is_utf16_with_secrets(bytes: &[u8], format: Format, public: &Public) -> bool {
    let ([0xff, 0xfe, rest @ ..] | [0xfe, 0xff, rest @ ..]) = bytes else { return false };
    let narrow = Zeroizing::new(Vec::from_iter(rest.iter().copied().filter(|byte| *byte != 0)));
    files::text_of(narrow.as_slice())
        .is_ok_and(|text| Cover::of_text(text, format, public).hides_something())
}

/// Whether a swap file is of a file with secrets. Vim adds `.swp`, and a dot in front if there is none.
fn swaps_secrets(directory: &Dir, name: &OsStr, public: &Public) -> bool {
    let dotted = name.as_bytes().get(..name.len().saturating_sub(".swp".len())).unwrap_or_default();
    [dotted, dotted.get(1..).unwrap_or_default()].into_iter().any(|original| {
        let name = OsString::from(OsStr::from_bytes(original));
        match Format::of(original) {
            None | Some(Format::Swap) => false,
            Some(format @ Format::Settings(_)) => {
                Cover::of(directory, &name, format, Past::Unmasked, public)
                    .is_some_and(|cover| cover.hides_something())
            }
            // What is typed reaches the swap file before it is saved.
            Some(_) => true,
        }
    })
}
