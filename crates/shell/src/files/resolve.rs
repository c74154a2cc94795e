//! From a path as written to the file that the kernel would reach.

use std::fs;
use std::os::unix::fs::MetadataExt;

use super::paths::below;
use super::{Files, Made};
use crate::value::{ANY, is_open_mark};

/// The kernel's own limits.
const MOST_LINKS: usize = 40;
pub const LONGEST_PATH: usize = 4096;

#[derive(Default)]
pub struct Resolved {
    /// Absolute, or else starting with the mark of an unknown directory.
    pub path: String,
    pub exists: bool,
    pub is_directory: bool,
    pub has_other_names: bool,
}

impl Resolved {
    fn unknown() -> Self {
        Self { path: ANY.into(), ..Self::default() }
    }
}

impl Files<'_> {
    /// Follows `..` and, `on_disk`, every link, dangling or not. `cwd` is already resolved.
    pub(super) fn resolve(
        &self,
        cwd: &str,
        path: &str,
        follow_last: bool,
        on_disk: bool,
    ) -> Resolved {
        let mut found = Resolved { exists: on_disk, is_directory: on_disk, ..Resolved::default() };
        let mut rest = path.to_owned();
        if path.starts_with(is_open_mark) {
            let (start, tail) = path.split_once('/').unwrap_or((path, ""));
            (found.path, rest) = (start.into(), tail.into());
        } else if !path.starts_with('/') {
            found.path = cwd.trim_end_matches('/').into();
            if rest.split('/').all(|name| matches!(name, "" | ".")) {
                found.is_directory = on_disk && fs::metadata(cwd).is_ok();
            }
        }
        let mut at = 0;
        let mut links = 0;
        while let Some(remaining) = rest.get(at..) {
            let (name, tail) =
                remaining.split_once('/').map_or((remaining, None), |(n, t)| (n, Some(t)));
            at += name.len() + 1;
            match name {
                "" | "." => {}
                ".." => leave(&mut found.path),
                _ => {
                    let parent = found.path.len();
                    found.path.extend(["/", name]);
                    if found.path.len() > LONGEST_PATH {
                        return Resolved::unknown();
                    }
                    let link = if on_disk { self.look_at(&mut found, cwd) } else { None };
                    let Some(link) = link.filter(|_| follow_last || tail.is_some()) else {
                        continue;
                    };
                    links += 1;
                    self.followed.set(self.followed.get() + link.len());
                    if links > MOST_LINKS {
                        return Resolved::unknown();
                    }
                    found.path.truncate(if link.starts_with('/') { 0 } else { parent });
                    (rest, at) = (tail.map_or(link.clone(), |tail| format!("{link}/{tail}")), 0);
                }
            }
        }
        if found.path.is_empty() {
            found.path.push('/');
        }
        found
    }

    /// Notes what is at the path so far, and returns where it leads if it is a link.
    fn look_at(&self, found: &mut Resolved, cwd: &str) -> Option<String> {
        let path = found.path.as_str();
        (found.exists, found.is_directory, found.has_other_names) = (false, false, false);
        if let Some(Made::Link(link)) = self.made.get(path) {
            return Some(link.clone());
        }
        // These links mean the command's own process, and not this one.
        match path.strip_prefix("/proc/").and_then(|rest| rest.split_once('/')) {
            Some((_, "root")) => return Some("/".into()),
            Some((_, "cwd")) => return Some(cwd.into()),
            _ => {}
        }
        if below(&self.workspace, path).is_some() {
            (found.exists, found.is_directory) = (true, true);
            return None;
        }
        let is_own =
            ["/proc/", "/dev/fd", "/dev/std", "/dev/null"].iter().any(|p| path.starts_with(p));
        if is_own || !path.starts_with('/') {
            return None;
        }
        let metadata = fs::symlink_metadata(path).ok()?;
        (found.exists, found.is_directory) = (true, metadata.is_dir());
        found.has_other_names = metadata.is_file() && metadata.nlink() > 1;
        let link = metadata.is_symlink().then(|| fs::read_link(path).ok())??;
        Some(link.to_string_lossy().into_owned())
    }
}

/// Goes up one directory. Above something unknown lies something unknown.
fn leave(path: &mut String) {
    match path.rsplit_once('/') {
        Some((_, last)) if last.contains(is_open_mark) || last == "**" => *path = ANY.into(),
        Some((parent, _)) => path.truncate(parent.len()),
        None => {}
    }
}
