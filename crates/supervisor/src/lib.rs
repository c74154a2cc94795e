//! One run: joins the parts of Pinfold.

pub mod admin;
mod agent;
pub mod control;
mod credentials;
mod debug_log;
pub mod desktop;
pub mod doctor;
mod environment;
mod error;
mod history;
mod home_listing;
pub mod hook;
mod host;
pub mod hub;
mod judge;
mod location;
mod mount_table;
mod neighbours;
mod network;
mod run;
pub mod sibling;
mod system_packages;
mod terminal;
mod trusted_host;
mod view;
pub mod workspaces;

pub use credentials::{allow_registries, relay};
pub use debug_log::start_log;
pub use error::RunError;
pub use judge::{JUDGING_STACK, Judge, Site, with_room_to_judge};
pub use location::Location;
pub use pinfold_plumbing::messages::{confirm, has_colour, prompt, say};
pub use pinfold_warden::{Ask, Prompt, Warden, WardenOptions};
pub use run::{Asking, Ended, Live, Options, Surface, new_id, run, run_for};
pub use view::check_grants;
