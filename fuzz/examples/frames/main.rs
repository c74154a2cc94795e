//! What arrives on a socket: MCP, the hub, the admin daemon, a hook, the sandbox's init, a worker, D-Bus and WebSocket.

#![no_main]

mod control;
mod hub;
mod local;
mod mcp;
mod websocket;

// The files that are compiled in by their paths look for these at the root of their crate.
use hub::failure::{Code, Failure, Result};
use local::mount::{self, Mount};
use pinfold_fuzz::{choose, in_time, piece_size};
use pinfold_sandbox::SandboxError;
use websocket::credentials;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let mut input = input;
    let way = choose(&mut input, 10);
    let piece = piece_size(&mut input);
    in_time(|| match way {
        0 => mcp::lines(input, piece),
        1 => hub::frames(input, piece),
        2 => hub::messages(input, piece),
        3 => control::admin(input),
        4 => control::hook(input, piece),
        5 => local::sandbox(input),
        6 => local::worker(input),
        7 => local::bus(input),
        8 => websocket::scrubbed(input, piece),
        _ => control::admin_action(input),
    });
});
