//! Whether direnv would run an `.envrc` unasked.

use std::env;
use std::path::{Path, PathBuf};

use pinfold_policy::places;
use toml_edit::DocumentMut;

/// Whether the user's whitelist covers the file. Settings that cannot be read might.
pub fn trusts(envrc: &Path, home: &Path) -> bool {
    let variable = |name| env::var_os(name).map(PathBuf::from);
    // A helper process may lack the user's variables, so the usual place always counts.
    let directories = [
        variable("DIRENV_CONFIG"),
        variable("XDG_CONFIG_HOME").map(|config| config.join("direnv")),
        Some(home.join(".config/direnv")),
    ];
    let directories = directories.into_iter().flatten();
    let mut files = directories.flat_map(|at| [at.join("direnv.toml"), at.join("config.toml")]);
    files.any(|file| match crate::disk::read(&places::resolve(&file, home, home), 1 << 20) {
        Ok(bytes) => whitelists(&bytes, envrc, home).unwrap_or(true),
        Err(error) => !crate::disk::is_absent(&error),
    })
}

fn whitelists(settings: &[u8], envrc: &Path, home: &Path) -> Option<bool> {
    let settings: DocumentMut = str::from_utf8(settings).ok()?.parse().ok()?;
    let Some(whitelist) = settings.get("whitelist") else { return Some(false) };
    for (key, entries) in whitelist.as_table_like()?.iter() {
        for entry in entries.as_array()? {
            let place = places::resolve(entry.as_str()?.as_ref(), Path::new("/"), home);
            let covers = if key == "exact" {
                envrc == place || envrc.parent() == Some(&place)
            } else {
                // direnv compares text, so `/a/b` covers `/a/bc` too.
                let start = place.as_os_str().as_encoded_bytes();
                envrc.as_os_str().as_encoded_bytes().starts_with(start)
            };
            if covers {
                return Some(true);
            }
        }
    }
    Some(false)
}
