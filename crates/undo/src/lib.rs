//! Snapshots, diffs, restoring and held files.

pub mod disk;
pub mod git;
#[cfg(test)]
mod testing;
