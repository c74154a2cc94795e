//! The system's part of the view, which is the same for every run.

use std::fs;
use std::path::{Path, PathBuf};

use pinfold_gate::SYSTEM_BUNDLES;
use pinfold_policy::places::SYSTEM_CREDENTIALS;
use pinfold_sandbox::{Content, HOSTNAME, Mount, OWN_DIRECTORY, Sandbox};
use rustix::fs::Access;

use crate::RunError;
use crate::control::BINARY;
use crate::location::Additions;
use crate::trusted_host::TrustedHost;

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
    "/var/lib/rpm",
    "/var/lib/ca-certificates",
    "/var/cache/fontconfig",
    "/sys/devices/system",
    "/sys/kernel/mm",
];
const SCRATCH: &[&str] = &["/tmp", "/var/tmp", "/dev/shm", "/run/lock", "/run/postgresql"];
const STORES: &[&str] = &["/nix/store", "/gnu/store"];
/// Programs need these, and some machines keep them elsewhere behind a link. What such a link leads to is shown too.
/// No other link is followed out of `/etc`, where many lead to secrets.
const NEEDED: &[&str] = &[
    "/opt",
    "/usr/local",
    "/nix/store",
    "/gnu/store",
    "/run/current-system",
    "/run/opengl-driver",
    "/etc/alternatives",
    "/etc/passwd",
    "/etc/group",
    "/etc/ld.so.cache",
    "/etc/ssl/certs",
];

/// Whether a resolved path is in the view of every run.
pub(crate) fn shows(path: &Path) -> bool {
    path.starts_with("/etc") || TREES.iter().any(|tree| path.starts_with(tree))
}

/// Whether a path is in a directory that starts empty, and that the run may write.
pub(crate) fn is_scratch(path: &Path) -> bool {
    SCRATCH.iter().chain(&["/run/user"]).any(|scratch| path.starts_with(scratch))
}

/// Whether a path is one that programs try to write for the system's sake, and not the user's.
pub(crate) fn is_the_systems(path: &Path) -> bool {
    let trees = ["/boot", "/dev", "/proc", "/run", "/sys", "/var/cache", "/var/lib", "/var/log"];
    shows(path) || trees.iter().any(|tree| path.starts_with(tree))
}

/// Whether the sandbox has something of its own at a path, whatever the host has.
pub(super) fn makes(path: &Path) -> bool {
    let made = SCRATCH.iter().chain(&["/var/run", "/run/user"]);
    made.map(Path::new).any(|made| made.starts_with(path))
        || ["/proc", "/sys", OWN_DIRECTORY].iter().any(|tree| path.starts_with(tree))
}

/// Whether a resolved path is one of Nix's or Guix's, which never change.
pub(super) fn is_in_a_store(path: &Path) -> bool {
    STORES.iter().any(|store| path.starts_with(store))
}

/// The needed paths that pass through a link, each with where it leads.
pub(super) fn linked(trusted_host: &TrustedHost) -> Vec<(PathBuf, PathBuf)> {
    let needed = NEEDED.iter().chain(&SYSTEM_BUNDLES).map(PathBuf::from);
    let followed = needed.filter_map(|path| trusted_host.trusted(&path).map(|real| (path, real)));
    followed.filter(|(path, real)| path != real).collect()
}

pub(crate) fn mount_system(
    sandbox: &Sandbox,
    home: &Path,
    additions: &mut Additions,
) -> Result<(), RunError> {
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
    // An agent takes a hook that cannot start for a yes.
    let source = std::env::current_exe().map_err(RunError::system("find Pinfold's own program"))?;
    mounts.push(Mount::new(BINARY, Content::Host { source, writable: false }));
    mounts.extend(super::ecryptfs::underlays());
    sandbox.mount(&mounts)?;
    sandbox.mount_public(Path::new("/etc"))?;
    additions.set("XDG_RUNTIME_DIR", runtime);

    // The host's names would lead to the sandbox's own loopback; all but these go to the gate.
    let hosts = format!("127.0.0.1 localhost {HOSTNAME}\n::1 localhost ip6-localhost\n");
    additions.covers.push(Mount::file("/etc/hosts", hosts).optional());
    additions.covers.push(Mount::file("/etc/resolv.conf", "nameserver 127.0.0.1\n").optional());
    additions.covers.extend(account(user, home));
    if user != 0 {
        // Readable through a group, such as `ssl-cert` or `shadow`.
        let readable = SYSTEM_CREDENTIALS
            .iter()
            .filter(|path| rustix::fs::access(**path, Access::READ_OK).is_ok());
        // A mount over a link would leave what it leads to in view.
        additions.covers.extend(readable.flat_map(fs::canonicalize).map(Mount::hidden));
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
