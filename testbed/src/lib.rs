//! A disposable machine for Pinfold's tests and benchmark.
//!
//! [`isolated`] runs the calling program again in new network, mount and pid namespaces, with only a loopback, a
//! private `/etc`, `/run` and `/tmp`, and a scratch directory. Whatever it starts there ends with it.

#![allow(
    clippy::expect_used,
    clippy::panic,
    clippy::unwrap_used,
    reason = "a test fails by panicking"
)]

mod agents;
mod crowd;
mod file_system;
pub mod hub;
mod internet;
mod machine;
mod mcp;
mod output;
mod root;
mod tmux;
mod world;

use std::time::{Duration, Instant};

pub use agents::{Headless, ScriptedModel};
pub use crowd::Crowd;
pub use file_system::FileSystem;
pub use internet::Internet;
pub use machine::{BUILT, TOOLS, is_guest, is_isolated, isolated, kernel_version};
pub use mcp::{Answer, McpClient};
pub use output::{Output, Run};
pub use root::Root;
pub use tmux::Tmux;
pub use world::{User, World};

/// So many seconds, or as much longer as an emulated processor needs.
pub fn patience(seconds: u64) -> Duration {
    let factor = if is_guest() { 5 } else { 1 };
    Duration::from_secs(seconds * factor)
}

/// How long a test may take. One that hangs is then ended, and fails.
pub fn test_limit() -> Duration {
    let tries_every_cut = std::env::var_os("PINFOLD_CUTS").is_some();
    patience(if tries_every_cut { 6 * 3600 } else { 600 })
}

/// Waits for something to come true, for long enough that a busy machine does not fail the test.
#[track_caller]
pub fn wait_until(what: &str, condition: impl FnMut() -> bool) {
    assert!(comes_true(condition), "gave up waiting until {what}");
}

fn comes_true(mut condition: impl FnMut() -> bool) -> bool {
    let deadline = Instant::now() + patience(60);
    while !condition() {
        if Instant::now() > deadline {
            return false;
        }
        std::thread::sleep(Duration::from_millis(15));
    }
    true
}

/// Waits until a server listens on a loopback port.
#[track_caller]
pub fn wait_for_port(port: u16) {
    wait_until(&format!("port {port} is open"), || {
        std::net::TcpStream::connect(("127.0.0.1", port)).is_ok()
    });
}
