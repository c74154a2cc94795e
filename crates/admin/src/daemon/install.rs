//! Setting the daemon up on a machine with systemd.

use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

use crate::Error;
use crate::machine::command;
use crate::machine::files::{self, Access};

/// As the unit names it. Root must not run a binary from where `cargo install` put it, which its user can replace.
const BINARY: &str = "/usr/local/sbin/pinfold-admind";

/// Copies this binary and the given files into place, and starts the daemon. Run again, it upgrades.
pub fn install(packaged: &[(&str, &str)]) -> Result<(), Error> {
    super::caller::require_root()?;
    if !Path::new("/run/systemd/system").is_dir() {
        return Err(Error::Unfit(
            "the admin daemon needs systemd, which is not running here".into(),
        ));
    }
    let put = |path: &str, content: &[u8], mode| {
        let path = files::resolved(path);
        path.parent().map_or(Ok(()), fs::create_dir_all).map_err(Error::at(&path))?;
        files::write(&path, content, Access::root(mode))
    };
    put(BINARY, &fs::read("/proc/self/exe").map_err(Error::at("/proc/self/exe"))?, 0o755)?;
    for (path, text) in packaged {
        // The administrator may have added a second factor.
        if !(path.starts_with("/etc/pam.d/") && Path::new(path).exists()) {
            put(path, text.as_bytes(), 0o644)?;
        }
    }
    for line in [
        "systemd-sysusers pinfold-admin.conf",
        "systemd-tmpfiles --create pinfold-admin.conf",
        "systemctl enable pinfold-admind.service",
        "systemctl restart pinfold-admind.service",
    ] {
        let argv: Vec<_> = line.split(' ').map(String::from).collect();
        command::run(&argv, None, Instant::now() + Duration::from_secs(3600))?.output()?;
    }
    Ok(())
}
