//! One run: joins the parts of Pinfold.

pub mod admin;
mod agent;
pub mod control;
mod credentials;
pub mod desk;
pub mod doctor;
mod environment;
mod error;
mod history;
pub mod hook;
mod host;
pub mod hub;
mod judge;
mod mount_table;
mod network;
mod outside;
mod run;
mod setting;
pub mod sibling;
mod terminal;
mod view;
mod voice;
pub mod warden;
pub mod workspaces;

pub use credentials::{allow_registries, relay};
pub use error::RunError;
pub use judge::{JUDGING_STACK, Judge, Site, with_room_to_judge};
pub use run::{Asking, Ended, Live, Options, Surface, new_id, run, run_for};
pub use setting::Setting;
pub use view::check_grants;
pub use voice::{confirm, has_colour, prompt, say, start_log};
pub use warden::{Ask, Post, Prompt, Summary, Warden};
