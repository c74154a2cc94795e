//! Tests against real git, whose own listings and `git fsck` say what is right.

mod edits;
mod hostile;
mod index;
mod locks;
mod random;
mod scene;
mod sharing;
mod undoing;
