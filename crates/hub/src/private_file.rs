//! Reading a file that holds a credential.

use std::fs::File;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use pinfold_policy::text::{shell_word, visible_path};

use crate::{Code, Result};

/// Reads a file that holds a credential, unless others can read it too.
pub fn read_private(path: &Path) -> Result<String> {
    let unreadable = || Code::Invalid.cannot(format!("read {}", visible_path(path)));
    let file = File::open(path).map_err(unreadable())?;
    let metadata = file.metadata()?;
    if metadata.is_file() && metadata.permissions().mode() & 0o077 != 0 {
        return Err(Code::Invalid.because(format!(
            "others can read the token in {}, so it is not used. If they may have, replace it; if not, run: chmod 600 {}",
            visible_path(path),
            shell_word(&path.to_string_lossy()),
        )));
    }
    let text = io::read_to_string(io::Read::take(file, 1 << 20)).map_err(unreadable())?;
    Ok(text.trim_start_matches('\u{feff}').trim().to_owned())
}
