//! Adding the files of a directory that the run wrote to one of the system's read-only trees.
//!
//! An overlay does not show what is mounted in its layers, and would uncover what those mounts hide. So one goes only
//! over a directory with no mount in it. Any other directory is unfolded, and gets a link to each new entry.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use pinfold_plumbing::handle_path;
use rustix::fs::{Dir, Mode, OFlags, StatVfsMountFlags};
use rustix::io::Errno;
use rustix::mount::MountAttrFlags;

use super::{HARMLESS, View, make_link, new_filesystem};
use crate::init::targets::{is_directory, open_handle};

const LIST: OFlags = OFlags::DIRECTORY.union(OFlags::CLOEXEC);

/// What earlier merges did.
#[derive(Default)]
pub(super) struct Merged {
    overlays: BTreeSet<PathBuf>,
    /// The directories that take links.
    unfolded: BTreeSet<PathBuf>,
    links: BTreeSet<PathBuf>,
}

impl View {
    /// Does nothing unless both are directories. Merging again shows what has changed in `source` since.
    pub(super) fn merge(
        &mut self,
        source: &Path,
        target: &Path,
        except: &[OsString],
    ) -> io::Result<()> {
        if !self.has_directory(source) || !self.has_directory(target) {
            return Ok(());
        }
        let mut table = Vec::new();
        let file = rustix::fs::openat(&self.proc, "self/mountinfo", OFlags::CLOEXEC, Mode::empty());
        File::from(file?).read_to_end(&mut table)?;
        let lines = table.split(|byte| *byte == b'\n');
        let places = lines.filter_map(|line| line.split(|byte| *byte == b' ').nth(4));
        let mount_points: Vec<_> = places.map(OsStr::from_bytes).map(Path::new).collect();

        // An overlay remembers what it did not find, so a new one takes its place.
        let is_renewed = |at: &PathBuf| at.starts_with(target) && !holds_a_mount(at, &mount_points);
        for overlay in Vec::from_iter(self.merged.overlays.extract_if(.., is_renewed)) {
            self.unmount(&overlay)?;
        }
        if self.unfolded.contains(target) {
            self.merged.unfolded.insert(target.to_owned());
        }
        self.merge_directory(source, target, &mount_points, except)
    }

    fn has_directory(&self, path: &Path) -> bool {
        self.targets.existing(path).and_then(is_directory) == Ok(true)
    }

    fn merge_directory(
        &mut self,
        source: &Path,
        target: &Path,
        mount_points: &[&Path],
        except: &[OsString],
    ) -> io::Result<()> {
        let added = self.targets.open(source, LIST)?;
        let shown = self.targets.open(target, LIST)?;
        let is_read_only = rustix::fs::fstatvfs(&shown)?.f_flag.contains(StatVfsMountFlags::RDONLY);
        let is_granted = self.writable.iter().any(|root| target.starts_with(root));
        if is_granted || !(is_read_only || self.merged.unfolded.contains(target)) {
            return Ok(());
        }
        let holds_an_exception = except.iter().any(|path| Path::new(path).starts_with(target));
        if is_read_only && !holds_a_mount(target, mount_points) && !holds_an_exception {
            return self.overlay_read_only(&added, &shown, target);
        }
        let mut in_both = Vec::new();
        for entry in Dir::read_from(&added)? {
            let entry = entry?;
            let name = OsStr::from_bytes(entry.file_name().to_bytes());
            if name == "." || name == ".." || except.iter().any(|path| target.join(name) == *path) {
                continue;
            }
            let adds_a_directory = is_directory(open_handle(&added, name)?)?;
            match self.targets.existing(&target.join(name)).and_then(is_directory) {
                Ok(true) if adds_a_directory => in_both.push(name.to_owned()),
                Ok(true) => {}
                // What is there may be a link to a directory of the system's.
                Ok(false) if adds_a_directory => {}
                _ => self.link(&source.join(name), target, name)?,
            }
        }
        // After the links, since unfolding would put a copy in the place of each overlay.
        for name in in_both {
            self.merge_directory(&source.join(&name), &target.join(&name), mount_points, except)?;
        }
        Ok(())
    }

    fn overlay_read_only(
        &mut self,
        added: &OwnedFd,
        shown: &OwnedFd,
        target: &Path,
    ) -> io::Result<()> {
        let lower = format!("{}:{}", handle_path(added), handle_path(shown));
        let options = [("lowerdir", Some(lower.as_str())), ("userxattr", None)];
        let attributes = HARMLESS | MountAttrFlags::MOUNT_ATTR_RDONLY;
        self.attach(&new_filesystem("overlay", &options, attributes)?, target)?;
        self.merged.overlays.insert(target.to_owned());
        Ok(())
    }

    fn link(&mut self, source: &Path, directory: &Path, name: &OsStr) -> io::Result<()> {
        let target = directory.join(name);
        if self.merged.links.contains(&target) {
            return Ok(());
        }
        if !self.merged.unfolded.contains(directory) {
            // Unfolding makes all that is beneath read-only.
            if self.writable.iter().any(|root| root.starts_with(directory)) {
                return Err(Errno::BUSY.into());
            }
            self.unfold(directory)?;
            self.merged.unfolded.retain(|inner| !inner.starts_with(directory));
            self.merged.unfolded.insert(directory.to_owned());
        }
        self.place_made(&target, false, |entry| make_link(entry, source))?;
        self.merged.links.insert(target);
        Ok(())
    }
}

/// A path that the table of mounts would spell in another way is taken to hold one.
fn holds_a_mount(directory: &Path, mount_points: &[&Path]) -> bool {
    let is_escaped = directory.as_os_str().as_bytes().iter().any(|it| b" \t\n\\".contains(it));
    is_escaped || mount_points.iter().any(|at| *at != directory && at.starts_with(directory))
}
