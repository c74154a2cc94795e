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
pub use internet::Internet;
pub use machine::{BUILT, TOOLS, is_isolated, isolated};
pub use mcp::{Answer, McpClient};
pub use output::{Output, Run};
pub use root::Root;
pub use tmux::Tmux;
pub use world::{User, World};

/// Waits for something to come true, for long enough that a busy machine does not fail the test.
#[track_caller]
pub fn wait_until(what: &str, condition: impl FnMut() -> bool) {
    assert!(comes_true(condition), "gave up waiting until {what}");
}

fn comes_true(mut condition: impl FnMut() -> bool) -> bool {
    let deadline = Instant::now() + Duration::from_secs(60);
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
