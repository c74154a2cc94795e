//! Pinfold's real binary against real programs. Each test has a disposable machine of its own.

#![allow(
    clippy::expect_used,
    clippy::indexing_slicing,
    clippy::panic,
    clippy::string_slice,
    clippy::unwrap_used,
    reason = "these are tests"
)]

mod admin;
mod agent_keys;
mod agent_setup;
mod apparmor;
mod approvals;
mod clean;
mod console;
mod containment;
mod core_set;
mod crowd;
mod cuts;
mod desk;
mod diagnosis;
mod doctor;
mod environment;
mod existing_logins;
mod file_systems;
mod first_session;
mod foreign_keys;
mod gate_clients;
mod git_keys;
mod held;
mod held_beside;
mod held_git;
mod held_keys;
mod hook_agents;
mod hook_install;
mod hook_managers;
mod hooks;
mod hub;
mod installing;
mod layouts;
mod ledger;
mod library;
mod limits;
mod logins;
mod loopback;
mod masks;
mod mcp_serve;
mod mcp_tools;
mod mcp_wrap;
mod neighbours;
mod network;
mod packages;
mod parity;
mod policy;
mod portability;
mod preview;
mod profiles;
mod pushes;
mod questions;
mod real_values;
mod renaming;
mod requests;
mod review;
mod saved_files;
mod server_grants;
mod settings;
mod stalls;
mod stored;
mod streams;
mod swapping;
mod system_packages;
mod terminal;
mod toolchains;
mod undo;
mod vault;
mod verdicts;

use std::path::Path;
use std::process::Stdio;

use pinfold_testbed::{User, World};

/// Runs a test as an ordinary user.
fn world(test: impl Fn(&World)) {
    as_users(&[User::Ordinary], test);
}

/// Runs a test as root and as an ordinary user, each on a fresh machine.
fn both_users(test: impl Fn(&World)) {
    as_users(&[User::Root, User::Ordinary], test);
}

/// Call it once, first thing in a test: the test is started again from the top on each machine.
fn as_users(users: &[User], test: impl Fn(&World)) {
    let name = std::thread::current().name().unwrap().to_owned();
    for user in users {
        // A filter that matches no test carries the user's name in.
        let tag = format!("user={user:?}");
        if pinfold_testbed::is_isolated() && !std::env::args().any(|argument| argument == tag) {
            continue;
        }
        let arguments = [name.as_str(), &tag, "--exact", "--include-ignored", "--nocapture"];
        match pinfold_testbed::isolated(
            Path::new(env!("CARGO_BIN_EXE_pinfold")),
            &arguments,
            Stdio::piped(),
            pinfold_testbed::test_limit(),
        ) {
            None => test(&World::new(*user)),
            Some(output) if output.status == 0 => print!("{}", output.prints("1 passed").stdout),
            Some(output) => panic!("as {user:?}:\n{}{}", output.stdout, output.stderr),
        }
    }
}
