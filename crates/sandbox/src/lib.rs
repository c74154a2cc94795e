//! Pinfold's kernel sandbox: namespaces, mounts, Landlock, seccomp, limits and the pty.
//!
//! [`Sandbox::begin`] forks the sandbox's init at once, so that it builds the namespaces while the supervisor is
//! still reading its policy. The supervisor then sends it limits and mounts, and last the command.
//!
//! All of Pinfold's `unsafe` is in the `kernel` module.

mod channel;
mod error;
mod file_calls;
mod handle;
mod host_tree;
mod init;
mod init_process;
mod inside;
#[expect(unsafe_code, reason = "the system calls that have no safe wrapper")]
mod kernel;
mod mount;
mod protocol;
mod public_tree;

pub use error::{Cause, SandboxError, Stage};
pub use file_calls::{
    Activity, Boundary, Caller, Crossing, FileCall, FileCalls, Made, Opening, WatchCall,
    can_hear_file_calls,
};
pub use handle::{Launched, Sandbox};
pub use init::{HOSTNAME, OWN_ADDRESS, OWN_DIRECTORY, is_guard};
pub use inside::Inside;
pub use kernel::landlock::{LANDLOCK_GUARDS_SOCKETS, OLDEST_LANDLOCK, landlock_version};
pub use kernel::lease::has_writers;
pub use kernel::listener::Reply;
pub use kernel::pam::pam_accepts;
pub use kernel::signals::Signals;
pub use kernel::socket::set_low_water_mark;
pub use mount::{Content, Layer, Layers, Mount};
pub use protocol::{Ending, Event, Launch, Limits, SocketKind, Terminal};
pub use public_tree::hide_private;
