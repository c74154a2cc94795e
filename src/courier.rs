//! Taking a guard's questions to the hub, and so to its console and chats, on a machine that has joined one.

use std::path::Path;
use std::process::{ChildStdin, Command};
use std::thread;

use pinfold_policy::Policy;
use pinfold_supervisor::{Setting, hub};

/// The courier leaves when the result is dropped.
pub fn send_for(setting: &Setting, policy: &Policy, binary: &Path) -> Option<ChildStdin> {
    let mut courier = hub::start_courier(setting, policy, || Ok(Command::new(binary)))?;
    let input = courier.stdin.take();
    // Unlike a run, this process goes on, and would collect a dead child for each guard.
    let _ = thread::Builder::new().name("pinfold-courier".into()).spawn(move || courier.wait());
    input
}
