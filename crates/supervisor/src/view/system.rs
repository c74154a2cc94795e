//! The system's part of the view, which is the same for every run.

use std::fs;
use std::path::Path;

use pinfold_policy::places::SYSTEM_CREDENTIALS;
use pinfold_sandbox::{Content, HOSTNAME, Mount, Sandbox, SandboxError};
use rustix::fs::Access;

use crate::control::BINARY;
use crate::setting::Furnishings;

/// Shown read-only where they exist. On most systems several are links into `/usr`.
const TREES: &[&str] = &[
    "/usr",
    "/bin",
    "/sbin",
    "/lib",
    "/lib32",
    "/lib64",
    "/libx32",
    "/opt",
    "/nix/store",
    "/gnu/store",
    "/var/lib/dpkg",
    "/var/cache/fontconfig",
    "/sys/devices/system",
    "/sys/kernel/mm",
];
const SCRATCH: &[&str] = &["/tmp", "/var/tmp", "/dev/shm", "/run/lock", "/run/postgresql"];

/// Whether a resolved path is in the view of every run.
pub(crate) fn shows(path: &Path) -> bool {
    path.starts_with("/etc") || TREES.iter().any(|tree| path.starts_with(tree))
}

pub(crate) fn mount_system(
    sandbox: &Sandbox,
    home: &Path,
    inside: &mut Furnishings,
) -> Result<(), SandboxError> {
    let user = rustix::process::geteuid().as_raw();
    let runtime = format!("/run/user/{user}");
    let tree = |path: &&str| match fs::read_link(path) {
        Ok(to) => Some(Mount::new(path, Content::Link(to))),
        Err(error) => (error.kind() == std::io::ErrorKind::InvalidInput)
            .then(|| Mount::read_only(path).optional()),
    };
    let mut mounts: Vec<_> = TREES.iter().filter_map(tree).collect();
    mounts.extend(
        SCRATCH
            .iter()
            .copied()
            .chain([runtime.as_str()])
            .map(|path| Mount::new(path, Content::Scratch)),
    );
    mounts.push(Mount::new("/var/run", Content::Link("/run".into())));
    if let Ok(source) = std::env::current_exe() {
        mounts.push(Mount::new(BINARY, Content::Host { source, writable: false }).optional());
    }
    mounts.extend(super::ecryptfs::underlays());
    sandbox.mount(&mounts)?;
    sandbox.mount_public(Path::new("/etc"))?;
    inside.set("XDG_RUNTIME_DIR", runtime);

    // The host's names would lead to the sandbox's own loopback; all but these go to the gate.
    let hosts = format!("127.0.0.1 localhost {HOSTNAME}\n::1 localhost ip6-localhost\n");
    inside.mounts.push(Mount::file("/etc/hosts", hosts).optional());
    inside.mounts.push(Mount::file("/etc/resolv.conf", "nameserver 127.0.0.1\n").optional());
    inside.mounts.extend(account(user, home));
    if user != 0 {
        // Readable through a group, such as `ssl-cert` or `shadow`.
        let readable = SYSTEM_CREDENTIALS
            .iter()
            .filter(|path| rustix::fs::access(**path, Access::READ_OK).is_ok());
        inside.mounts.extend(readable.map(Mount::hidden));
    }
    Ok(())
}

/// An entry for a user who is known only to a directory service, which the sandbox cannot reach.
fn account(user: u32, home: &Path) -> Option<Mount> {
    let mut accounts = fs::read_to_string("/etc/passwd").ok()?;
    let id = user.to_string();
    if accounts.lines().any(|line| line.split(':').nth(2) == Some(&id)) {
        return None;
    }
    let name = std::env::var("USER").unwrap_or("user".into());
    let group = rustix::process::getegid().as_raw();
    accounts.insert_str(0, &format!("{name}:x:{id}:{group}::{}:/bin/sh\n", home.display()));
    Some(Mount::file("/etc/passwd", accounts).optional())
}
