//! Which directory a run works in.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use sha2::{Digest, Sha256};

/// The top level of the git checkout that holds `directory`, else `directory` itself.
/// A repository at or above a home directory, as used for dotfiles, does not claim the projects beneath it.
pub fn workspace_of<'a>(directory: &'a Path, home: &Path) -> &'a Path {
    let is_checkout = |top: &&Path| {
        let git = top.join(".git");
        git.join("HEAD").symlink_metadata().is_ok() || git.is_file()
    };
    directory
        .ancestors()
        .take_while(|top| !home.starts_with(top) && !super::is_a_home(top))
        .find(is_checkout)
        .unwrap_or(directory)
}

/// A stable name for what is kept about a workspace: its last component and a hash of its path.
pub fn workspace_id(workspace: &Path) -> String {
    let name = workspace.file_name().unwrap_or_default().to_string_lossy();
    let name: String = name
        .chars()
        .filter(|c| c.is_ascii_alphanumeric() || matches!(c, '-' | '_'))
        .take(32)
        .collect();
    let hash: Vec<u8> =
        Sha256::digest(workspace.as_os_str().as_bytes()).into_iter().take(12).collect();
    format!("{name}-{}", hex::encode(hash))
}
