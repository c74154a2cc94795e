//! Keeping masks out of commits: git inside ignores them, and refuses to add one by force.

use std::os::unix::ffi::OsStrExt;

use pinfold_sandbox::Mount;

use super::survey::Covered;
use crate::credentials::git::MASKS_CONFIG;
use crate::credentials::settings::DIRECTORY;
use crate::credentials::settings::git::GitSettings;
use crate::location::Additions;

const FILTER: &str = "[filter \"pinfold-masked\"]
\tclean = echo pinfold: %f is masked in this run, so git cannot add it >&2 && false
\tsmudge = cat
\trequired = true
";

pub(super) fn keep_out_of_git(covered: &[Covered], git: &GitSettings, additions: &mut Additions) {
    if covered.is_empty() {
        return;
    }
    let mut config = format!("{FILTER}[core]\n");
    for (key, ending) in [("excludesfile", "\n"), ("attributesfile", " filter=pinfold-masked\n")] {
        let mut text = format!("{}\n", git.file(&format!("core.{key}"))).into_bytes();
        for file in covered {
            let path = file.path.strip_prefix(&file.checkout).unwrap_or(&file.path);
            text.push(b'/');
            // Both kinds of file read `?` alike, and differ in how they quote.
            let plain = |&byte: &u8| {
                if byte.is_ascii_whitespace() || b"*[\\\"".contains(&byte) { b'?' } else { byte }
            };
            text.extend(path.as_os_str().as_bytes().iter().map(plain).chain(ending.bytes()));
        }
        let place = format!("{DIRECTORY}/masks.{key}");
        config.extend(["\t", key, " = ", &place, "\n"]);
        additions.mounts.push(Mount::file(place, text));
    }
    additions.mounts.push(Mount::file(MASKS_CONFIG, config));
}
