//! Which files other processes have open, as far as this user may look.

use std::collections::HashMap;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use rustix::fs::Stat;

/// By device and inode, the id of a process that has each open.
pub struct OpenFiles(HashMap<(u64, u64), u32>);

impl OpenFiles {
    pub fn for_writing() -> Self {
        Self::find(0o200)
    }

    pub fn in_any_way() -> Self {
        Self::find(0o600)
    }

    /// The mode of a link in `/proc/PID/fd` says what its file was opened for.
    fn find(modes: u32) -> Self {
        let entries = |path: &Path| path.read_dir().into_iter().flatten().flatten();
        let mut files = HashMap::new();
        for process in entries("/proc".as_ref()) {
            let id = process.file_name().to_str().and_then(|name| name.parse().ok());
            let Some(id) = id.filter(|id| *id != std::process::id()) else { continue };
            for link in entries(&process.path().join("fd")) {
                if link.metadata().is_ok_and(|link| link.mode() & modes != 0)
                    && let Ok(file) = link.path().metadata()
                    && file.is_file()
                {
                    files.insert((file.dev(), file.ino()), id);
                }
            }
        }
        Self(files)
    }

    /// A process that has this file open, such as "postgres (process 812)". Safe to show.
    pub fn holder_of(&self, file: &Stat) -> Option<String> {
        let id = self.0.get(&(file.st_dev, file.st_ino))?;
        let name = std::fs::read(format!("/proc/{id}/comm")).unwrap_or_default();
        let name = String::from_utf8_lossy(&name);
        Some(format!("{} (process {id})", pinfold_policy::text::visible(name.trim())))
    }
}
