//! Taking a guard's questions to the hub, and so to its console and chats, on a machine that has joined one.

use std::path::Path;
use std::process::{ChildStdin, Command};
use std::thread;

use pinfold_policy::Policy;
use pinfold_supervisor::{Location, hub};

/// The sync process leaves when the result is dropped.
pub fn start(location: &Location, policy: &Policy, binary: &Path) -> Option<ChildStdin> {
    let mut hub_sync = hub::start_sync(location, policy, || Ok(Command::new(binary)))?;
    let input = hub_sync.stdin.take();
    // Unlike a run, this process goes on, and would collect a dead child for each guard.
    let _ = thread::Builder::new().name("pinfold-sync".into()).spawn(move || hub_sync.wait());
    input
}
