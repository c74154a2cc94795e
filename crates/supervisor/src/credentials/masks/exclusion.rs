//! Keeping masks out of commits: git inside ignores them, and refuses to add one by force.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use pinfold_sandbox::Mount;
use pinfold_undo::git::directory_of;

use crate::credentials::git::MASKS_CONFIG;
use crate::credentials::settings::DIRECTORY;
use crate::credentials::settings::git::GitSettings;

const FILTER: &str = "[filter \"pinfold-masked\"]
\tclean = echo pinfold: %f is masked in this run, so git cannot add it >&2 && false
\tsmudge = cat
\trequired = true
";

/// The keys that name a list of files, each with how a masked file's line ends.
const LISTS: [(&str, &str); 2] =
    [("excludesfile", "\n"), ("attributesfile", " filter=pinfold-masked\n")];

/// The masked files of each checkout.
pub(super) type Excluded = BTreeMap<PathBuf, BTreeSet<PathBuf>>;

pub(super) struct Exclusion {
    /// The user's own lists, in the order of `LISTS`.
    own: [String; 2],
    excluded: Excluded,
    lists_made: usize,
}

/// Every kind of git's patterns reads `?` alike, and they differ in how they quote.
fn pattern(path: &Path) -> impl Iterator<Item = u8> {
    let is_special = |byte: u8| byte.is_ascii_whitespace() || b"*[\\\"".contains(&byte);
    path.as_os_str().as_bytes().iter().map(move |&byte| if is_special(byte) { b'?' } else { byte })
}

impl Exclusion {
    pub fn new(git: &GitSettings) -> Self {
        let own = LISTS.map(|(key, _)| git.file(&format!("core.{key}")).to_owned());
        Self { own, excluded: Excluded::new(), lists_made: 0 }
    }

    /// The steps that have git keep out these files from now on.
    pub fn change_to(&mut self, excluded: Excluded) -> Vec<Mount> {
        let mut mounts = Vec::new();
        if excluded == self.excluded {
            return mounts;
        }
        let mut config = FILTER.as_bytes().to_vec();
        for (checkout, files) in &excluded {
            self.lists_made += 1;
            let stem = format!("{DIRECTORY}/masks.{}", self.lists_made);
            let mut core = "[core]\n".to_owned();
            for ((key, ending), own) in LISTS.iter().zip(&self.own) {
                let mut text = format!("{own}\n").into_bytes();
                for file in files {
                    text.push(b'/');
                    text.extend(pattern(file.strip_prefix(checkout).unwrap_or(file)));
                    text.extend(ending.bytes());
                }
                core += &format!("\t{key} = {stem}.{key}\n");
                mounts.push(Mount::file(format!("{stem}.{key}"), text));
            }
            mounts.push(Mount::file(&stem, core));
            // Another checkout may track a file of the same name.
            config.extend(b"[includeIf \"gitdir:");
            config.extend(pattern(&directory_of(checkout).unwrap_or(checkout.join(".git"))));
            config.extend(format!("\"]\n\tpath = {stem}\n").bytes());
        }
        mounts.push(Mount::file(MASKS_CONFIG, config));
        self.excluded = excluded;
        mounts
    }
}
