//! The daemon's only ways to look at the machine and to change it.

pub mod accounts;
pub mod command;
pub mod files;
