//! The host's mounts, as the kernel lists them.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

pub(crate) struct HostMount {
    pub source: PathBuf,
    pub at: PathBuf,
    pub kind: String,
    pub options: String,
}

/// A mount comes after those that it covers.
pub(crate) fn read() -> io::Result<Vec<HostMount>> {
    Ok(fs::read("/proc/self/mounts")?.split(|byte| *byte == b'\n').filter_map(parse).collect())
}

/// The mount that a resolved path is on.
pub(crate) fn holding<'a>(mounts: &'a [HostMount], path: &Path) -> Option<&'a HostMount> {
    mounts.iter().rfind(|mount| path.starts_with(&mount.at))
}

fn parse(line: &[u8]) -> Option<HostMount> {
    let mut fields = line.split(|byte| *byte == b' ').map(unescape);
    Some(HostMount {
        source: fields.next()?.into(),
        at: fields.next()?.into(),
        kind: fields.next()?.into_string().ok()?,
        options: fields.next()?.to_string_lossy().into_owned(),
    })
}

/// White space and backslashes are written as a backslash and three octal digits.
fn unescape(field: &[u8]) -> OsString {
    let mut parts = field.split(|byte| *byte == b'\\');
    let mut bytes = parts.next().unwrap_or_default().to_vec();
    for (digits, rest) in parts.filter_map(|part| part.split_at_checked(3)) {
        bytes.extend(u8::from_str_radix(&String::from_utf8_lossy(digits), 8));
        bytes.extend(rest);
    }
    OsString::from_vec(bytes)
}

#[test]
fn escapes_in_paths_are_read() {
    let mount = parse(br"/a\134b /my\040disk\011 ecryptfs rw,noatime 0 0").unwrap();
    assert_eq!((mount.source.to_str(), mount.at.to_str()), (Some(r"/a\b"), Some("/my disk\t")));
}
