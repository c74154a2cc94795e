//! Changing files: in one step, for good, and only if nobody else has changed them meanwhile.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Read as _, Write as _};
use std::os::fd::OwnedFd;
use std::path::Path;

use memchr::memmem;
use pinfold_plumbing::Draft;
use pinfold_policy::text::{counted, size, visible_path};
use rustix::fs::{
    Access, AtFlags, Gid, Mode, OFlags, RenameFlags, Stat, StatxAttributes, StatxFlags,
};
use rustix::io::Errno;

use super::Failure;
use super::files::{cannot, holder, open, open_regular, short};
use super::read::{BYTE_ORDER_MARK, whole};
use crate::jobs::{Delete, Edit, LARGEST_CONTENT, Replacement, Write};

/// How much of a file that is being replaced tells how its lines end.
const SAMPLE_BYTES: u64 = 1 << 20;

pub fn write(job: &Write) -> Result<String, Failure> {
    let path = Path::new(&job.path);
    let written = || {
        let target = Target::find(path, true)?;
        let mut sample = Vec::new();
        if let Some((file, _)) = &target.old {
            file.take(SAMPLE_BYTES).read_to_end(&mut sample)?;
        }
        // `read` shows neither carriage returns nor the mark, so a rewrite would lose them unawares.
        let mut content = line_ends_like(&sample, &job.content);
        if sample.starts_with(BYTE_ORDER_MARK) && !content.starts_with(BYTE_ORDER_MARK) {
            content.splice(..0, BYTE_ORDER_MARK.iter().copied());
        }
        target.replace(&content)?;
        let did = if target.old.is_some() { "Replaced" } else { "Created" };
        Ok(format!("{did} {} ({}).", visible_path(short(path)), size(content.len() as u64)))
    };
    written().map_err(cannot("write", &job.path))
}

pub fn edit(job: &Edit) -> Result<String, Failure> {
    let path = Path::new(&job.path);
    let edited = || {
        let target = Target::find(path, false)?;
        let mut content = whole(&target.old.as_ref().ok_or(Errno::NOENT)?.0, LARGEST_CONTENT)?;
        let mut count = 0;
        for (number, edit) in (1..).zip(&job.edits) {
            count += apply(&mut content, edit).map_err(|why| {
                let which =
                    if job.edits.len() > 1 { format!("in edit {number}, ") } else { String::new() };
                io::Error::other(format!("{which}{why}. Nothing was changed"))
            })?;
        }
        target.replace(&content)?;
        Ok(format!("Made {} in {}.", counted(count, "replacement"), visible_path(short(path))))
    };
    edited().map_err(cannot("edit", &job.path))
}

pub fn delete(job: &Delete) -> Result<String, Failure> {
    let path = Path::new(&job.path);
    let deleted = || {
        let (directory, name) = holder(path, false)?;
        match rustix::fs::unlinkat(&directory, name, AtFlags::empty()) {
            Err(Errno::ISDIR) if job.recursive => {
                // By way of the handle, which no link can redirect.
                let handle = pinfold_plumbing::handle_path(&directory);
                std::fs::remove_dir_all(Path::new(&handle).join(name))?;
            }
            Err(Errno::ISDIR) => rustix::fs::unlinkat(&directory, name, AtFlags::REMOVEDIR)?,
            unlinked => unlinked?,
        }
        rustix::fs::fsync(&directory)?;
        Ok(format!("Deleted {}.", visible_path(short(path))))
    };
    deleted().map_err(cannot("delete", &job.path))
}

/// A name that is about to get new content, and the file that has it now.
struct Target<'a> {
    directory: OwnedFd,
    name: &'a OsStr,
    old: Option<(File, Stat)>,
}

impl<'a> Target<'a> {
    fn find(path: &'a Path, create: bool) -> io::Result<Self> {
        let (directory, name) = holder(path, create)?;
        let old = match open_regular(&directory, name) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => None,
            opened => Some(opened?),
        };
        if let Some((_, stat)) = &old {
            if stat.st_nlink > 1 {
                return Err(io::Error::other("it has other hard links; copy it to a new name"));
            }
            // A rename would get past the file's own mode.
            rustix::fs::accessat(&directory, name, Access::WRITE_OK, AtFlags::empty())?;
        }
        Ok(Self { directory, name, old })
    }

    fn replace(&self, content: &[u8]) -> io::Result<()> {
        if self.old.as_ref().is_some_and(|(file, _)| is_mount_point(file)) {
            return self.overwrite(content);
        }
        let mode = if self.old.is_some() { 0o600 } else { 0o666 };
        let mut draft = Draft::under_random_name(self.directory.try_clone()?, self.name, mode)?;
        draft.file.write_all(content)?;
        if let Some((_, old)) = &self.old {
            // A group that the sandbox does not know cannot be named.
            let _ = rustix::fs::fchown(&draft.file, None, Some(Gid::from_raw(old.st_gid)));
            rustix::fs::fchmod(&draft.file, Mode::from_raw_mode(old.st_mode & 0o777))?;
        }
        let flags = if self.old.is_some() { RenameFlags::empty() } else { RenameFlags::NOREPLACE };
        draft.put_in_place_if(flags, || self.check_unchanged())
    }

    /// Nothing can be renamed over a file that is mounted by itself, such as a masked `.env`.
    fn overwrite(&self, content: &[u8]) -> io::Result<()> {
        let mut file = File::from(open(&self.directory, self.name, OFlags::WRONLY)?);
        self.check_unchanged()?;
        file.write_all(content)?;
        file.set_len(content.len() as u64)?;
        file.sync_all()
    }

    fn check_unchanged(&self) -> io::Result<()> {
        let identity =
            |it: &Stat| (it.st_dev, it.st_ino, it.st_size, it.st_ctime, it.st_ctime_nsec);
        let now = rustix::fs::statat(&self.directory, self.name, AtFlags::SYMLINK_NOFOLLOW).ok();
        if now.as_ref().map(identity) != self.old.as_ref().map(|(_, stat)| identity(stat)) {
            return Err(io::Error::other("something else changed it meanwhile; read it again"));
        }
        Ok(())
    }
}

fn is_mount_point(file: &File) -> bool {
    let stat = rustix::fs::statx(file, "", AtFlags::EMPTY_PATH, StatxFlags::empty());
    stat.is_ok_and(|stat| stat.stx_attributes.contains(StatxAttributes::MOUNT_ROOT))
}

/// Text with CRLF line ends if most of the model's lines have them and it has none of its own.
fn line_ends_like(model: &[u8], text: &str) -> Vec<u8> {
    let returns = memmem::find_iter(model, b"\r\n").count();
    if 2 * returns > memchr::memchr_iter(b'\n', model).count() && !text.contains('\r') {
        text.replace('\n', "\r\n").into()
    } else {
        text.into()
    }
}

/// Either line end matches the other, and no byte outside a match changes. Returns the number of replacements.
fn apply(content: &mut Vec<u8>, edit: &Replacement) -> Result<usize, String> {
    let old = edit.old_string.replace("\r\n", "\n");
    if old.is_empty() {
        return Err("`old_string` is empty; use `write` to create a file".into());
    }
    // Where each line feed that follows a carriage return lies in `flat`.
    let mut flat = Vec::with_capacity(content.len());
    let mut feeds = Vec::new();
    let mut from = 0;
    for at in memmem::find_iter(content, b"\r\n") {
        flat.extend(content.get(from..at).unwrap_or_default());
        feeds.push(flat.len());
        from = at + 1;
    }
    flat.extend(content.get(from..).unwrap_or_default());

    let places: Vec<_> = memmem::find_iter(&flat, &old).collect();
    let Some(first) = places.first() else {
        return Err("`old_string` is not in it; read the file, and copy the text exactly".into());
    };
    let occurs_again = || memmem::find(flat.get(first + 1..).unwrap_or_default(), old.as_bytes());
    if !edit.replace_all && occurs_again().is_some() {
        let times = places.len().max(2);
        return Err(format!(
            "`old_string` is in it {times} times; add the lines around it, or set `replace_all`"
        ));
    }
    let new = line_ends_like(content, &edit.new_string);
    if content.len() + places.len().saturating_mul(new.len().saturating_sub(old.len()))
        > LARGEST_CONTENT
    {
        return Err(format!("the result would be over {}", size(LARGEST_CONTENT as u64)));
    }
    let real = |place: usize| place + feeds.partition_point(|feed| *feed < place);
    let mut edited = Vec::with_capacity(content.len());
    let mut from = 0;
    for place in &places {
        edited.extend(content.get(from..real(*place)).unwrap_or_default());
        edited.extend(&new);
        from = real(place + old.len());
    }
    edited.extend(content.get(from..).unwrap_or_default());
    *content = edited;
    Ok(places.len())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn edited(content: &[u8], old: &str, new: &str, replace_all: bool) -> Result<Vec<u8>, String> {
        let mut content = content.to_vec();
        let edit = Replacement { old_string: old.into(), new_string: new.into(), replace_all };
        apply(&mut content, &edit).map(|_| content)
    }

    #[test]
    fn an_edit_changes_no_byte_outside_its_match() {
        assert_eq!(edited(b"a\r\nb\r\nc\n", "a\nb", "x\ny", false).unwrap(), b"x\r\ny\r\nc\n");
        assert_eq!(edited(b"a\r\nb\r\n", "\nb\n", "", false).unwrap(), b"a");
        assert_eq!(edited(b"\xe9 a\nb\r\nc\n", "a", "z", false).unwrap(), b"\xe9 z\nb\r\nc\n");
        assert_eq!(edited(b"a\r\na\r\n", "a", "bb", true).unwrap(), b"bb\r\nbb\r\n");
    }

    #[test]
    fn a_match_that_overlaps_another_is_not_unique() {
        assert!(edited(b"aaa", "aa", "b", false).unwrap_err().contains("2 times"));
    }

    #[test]
    fn a_file_that_changed_since_it_was_read_is_left_alone() {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().canonicalize().unwrap().join("file");
        for existed in [false, true] {
            let target = Target::find(&path, false).unwrap();
            assert_eq!(target.old.is_some(), existed);
            let theirs = "theirs".repeat(1 + usize::from(existed));
            std::fs::write(&path, &theirs).unwrap();
            assert!(target.replace(b"ours").unwrap_err().to_string().contains("meanwhile"));
            assert_eq!(std::fs::read_to_string(&path).unwrap(), theirs);
            assert_eq!(directory.path().read_dir().unwrap().count(), 1);
        }
    }
}
