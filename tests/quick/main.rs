//! Pinfold's real binary, in the commands that start no sandbox. These tests need no root and no set-up.

#![allow(clippy::indexing_slicing, clippy::panic, clippy::unwrap_used, reason = "these are tests")]

mod check;
mod effects;
mod manuals;

use std::path::Path;

use pinfold_testbed::World;

/// Runs a test with a scratch home, on this machine itself.
fn world(test: impl Fn(&World)) {
    World::with_scratch_home(Path::new(env!("CARGO_BIN_EXE_pinfold")), test);
}
