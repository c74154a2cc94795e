//! What a bug report needs to know of this machine. It names no project, and the home directory is written `~`.

use std::fs;
use std::path::Path;

use super::fixture::Fixture;
use crate::Location;

/// Settings of the kernel that decide whether a sandbox can start.
const KERNEL_FILES: [&str; 6] = [
    "/sys/kernel/security/lsm",
    "/proc/self/attr/current",
    "/proc/sys/user/max_user_namespaces",
    "/proc/sys/kernel/unprivileged_userns_clone",
    "/proc/sys/kernel/apparmor_restrict_unprivileged_userns",
    "/proc/sys/fs/inotify/max_user_watches",
];
/// Options that say how a file system behaves. Others can name a server, a user or a key.
const MOUNT_OPTIONS: [&str; 6] = ["ro", "noexec", "noatime", "relatime", "nodiratime", "idmapped"];

/// The machine, a fact a line.
pub fn machine() -> String {
    let kernel = rustix::system::uname();
    let release = fs::read_to_string("/etc/os-release").unwrap_or_default();
    let system = release.lines().find_map(|line| line.strip_prefix("PRETTY_NAME="));
    let landlock = pinfold_sandbox::landlock_version()
        .map_or_else(|error| error.to_string(), |version| format!("version {version}"));
    let mut lines = vec![
        format!("pinfold: {}", env!("CARGO_PKG_VERSION")),
        format!("system: {}", system.unwrap_or("unknown").trim_matches('"')),
        format!("kernel: {} {}", kernel.release().to_string_lossy(), std::env::consts::ARCH),
        format!("landlock: {landlock}"),
        format!("as root: {}", rustix::process::geteuid().is_root()),
        format!("in a container: {}", crate::host::is_container()),
    ];
    for file in KERNEL_FILES {
        let value = fs::read_to_string(file).unwrap_or("absent".into());
        lines.push(format!("{file}: {}", value.trim_end_matches(['\n', '\0'])));
    }
    let mounts = crate::mount_table::read().unwrap_or_default();
    let mut places = vec![("/proc", "/proc".into()), ("/etc", "/etc".into())];
    if let Ok(Location { dirs, workspace, .. }) = Location::here() {
        places.extend([("home", dirs.home), ("data", dirs.data), ("workspace", workspace)]);
    }
    for (name, path) in places {
        if let Some(mount) = crate::mount_table::holding(&mounts, &path) {
            let options = mount.options.split(',').filter(|it| MOUNT_OPTIONS.contains(it));
            let facts = Vec::from_iter([mount.kind.as_str()].into_iter().chain(options));
            lines.push(format!("file system of {name}: {}", facts.join(", ")));
        }
    }
    lines.join("\n")
}

/// The debug log of a run among fixtures, which has nothing of the user's in it.
pub fn sample_log() -> String {
    let fixture = Fixture::new().map_err(|error| format!("cannot make fixtures: {error}"));
    fixture.and_then(|fixture| fixture.logged_run()).unwrap_or_else(|error| error)
}

/// Text that is fit to publish. An error can quote a line of the user's policy.
pub fn publishable(text: &str) -> String {
    let text = pinfold_vault::redact_named(text);
    let home = std::env::var("HOME").ok().filter(|home| Path::new(home).parent().is_some());
    home.map_or_else(|| text.to_string(), |home| text.replace(&format!("{home}/"), "~/"))
}
