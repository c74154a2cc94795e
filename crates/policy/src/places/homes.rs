//! Home directories other than `$HOME`: Windows's under WSL, or the user's own under `sudo`.

use std::fs;
use std::path::Path;

use super::HOME_CREDENTIALS;

const WINDOWS_HOMES: &str = "Users";
const WINDOWS_MARKS: &[&str] = &["NTUSER.DAT", "AppData"];
const UNIX_HOMES: &[&str] = &["/home", "/var/home"];
/// Containers keep projects in `/home` too, so a directory there is a home only if it has one of these.
const UNIX_MARKS: &[&str] = &[".ssh", ".gnupg", ".aws", ".azure", ".kube", ".config/gcloud"];

/// What a Windows home has besides [`HOME_CREDENTIALS`].
const WINDOWS_CREDENTIALS: &[&str] = &[
    "_netrc",
    "AppData/Local/Google/Chrome",
    "AppData/Local/Microsoft/Credentials",
    "AppData/Local/Microsoft/Edge",
    "AppData/Roaming/GitHub CLI",
    "AppData/Roaming/Microsoft/Credentials",
    "AppData/Roaming/Microsoft/Protect",
    "AppData/Roaming/Mozilla",
    "AppData/Roaming/gcloud",
];

/// Whether a resolved path is somebody's home directory. Most paths are told by their name alone.
pub fn is_a_home(path: &Path) -> bool {
    let marks = match path.parent() {
        Some(above) if is_named_users(above) => WINDOWS_MARKS,
        Some(above) if UNIX_HOMES.iter().any(|homes| above == Path::new(homes)) => UNIX_MARKS,
        _ if path == Path::new("/root") => UNIX_MARKS,
        _ => &[],
    };
    marks.iter().any(|mark| path.join(mark).exists())
}

/// Whether a resolved path is a Windows drive or its directory of homes.
pub fn holds_windows_homes(path: &Path) -> bool {
    let homes = if is_named_users(path) { path.to_owned() } else { path.join(WINDOWS_HOMES) };
    fs::read_dir(homes).into_iter().flatten().flatten().any(|entry| is_a_home(&entry.path()))
}

/// Whether a resolved path is in a credential of a home other than `own`, or holds one.
/// Case is ignored, as Windows's drives ignore it; for the same reason no mount could hide a file there.
pub fn reaches_other_credentials(path: &Path, own: &Path) -> bool {
    let mut homes = path.ancestors().take_while(|above| !own.starts_with(above));
    let Some(home) = homes.find(|above| is_a_home(above)) else { return false };
    let rest = path.strip_prefix(home).unwrap_or(path).to_string_lossy().to_lowercase();
    HOME_CREDENTIALS.iter().chain(WINDOWS_CREDENTIALS).any(|credential| {
        let name = credential.to_lowercase();
        Path::new(&rest).starts_with(&name)
            || (Path::new(&name).starts_with(&rest) && home.join(credential).exists())
    })
}

fn is_named_users(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.eq_ignore_ascii_case(WINDOWS_HOMES))
}
