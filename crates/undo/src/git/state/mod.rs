//! Git's state as values: what each ref names, which stashes there are, and what is staged.
//!
//! Git keeps one state in many forms, and moves between them when it packs refs or refreshes the index.
//! So changes are found and taken back by [`Item`], and never by file.

mod apply;
mod compare;
mod describe;
mod edit;
mod files;
mod graph;
mod loose;
mod names;
mod packed;
mod plan;
mod reflog;
mod refs;
mod reftable;
mod repository;
mod staged;
mod status;
#[cfg(test)]
mod tests;

pub use apply::{apply, clear_locks, mark_index, mark_next_index, point_entry_at};
pub use compare::{edits_between, edits_if_replaced, holds_state};
pub use describe::{Description, describe};
pub use edit::{Edit, Item, Stage, Stash, Value, edits_of_others, net};
pub use files::{Disk, Files};
pub use plan::{Request, Reversal, plan};
pub(super) use repository::head_commit;
pub use repository::{head_branch, tips};
pub use staged::staged_blob;
pub use status::Status;
