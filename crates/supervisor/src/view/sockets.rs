//! The host's sockets in the workspace, on a kernel whose Landlock cannot keep a run from them.

use std::os::unix::net::UnixDatagram;
use std::path::{Path, PathBuf};

use pinfold_plumbing::disk::Dir;
use pinfold_sandbox::{LANDLOCK_GUARDS_SOCKETS, Mount, landlock_version};

/// One that nothing listens on is left alone, so that a server inside can take its place.
pub(crate) fn hide_sockets(sockets: &[PathBuf]) -> impl Iterator<Item = Mount> {
    let are_exposed =
        !sockets.is_empty() && landlock_version().unwrap_or(0) < LANDLOCK_GUARDS_SOCKETS;
    sockets.iter().filter(move |path| are_exposed && !is_stale(path)).map(Mount::hidden)
}

/// Connecting a datagram socket sends nothing, so a server does not notice.
fn is_stale(socket: &Path) -> bool {
    let connect = || {
        let (directory, name) = Dir::holding(socket)?;
        // A socket's address is too short for many paths.
        UnixDatagram::unbound()?.connect(pinfold_plumbing::handle_path(&directory.handle(name)?.0))
    };
    connect().is_err_and(|error| error.kind() == std::io::ErrorKind::ConnectionRefused)
}
