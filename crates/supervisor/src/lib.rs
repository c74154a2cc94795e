//! One run: joins the parts of Pinfold.

pub mod admin;
mod agent;
pub mod control;
mod credentials;
pub mod desktop;
pub mod doctor;
mod environment;
mod error;
mod history;
pub mod hook;
mod host;
pub mod hub;
mod judge;
mod location;
mod messages;
mod mount_table;
mod network;
mod run;
pub mod sibling;
mod terminal;
mod trusted_host;
mod view;
pub mod warden;
pub mod workspaces;

pub use credentials::{allow_registries, relay};
pub use error::RunError;
pub use judge::{JUDGING_STACK, Judge, Site, with_room_to_judge};
pub use location::Location;
pub use messages::{confirm, has_colour, prompt, say, start_log};
pub use run::{Asking, Ended, Live, Options, Surface, new_id, run, run_for};
pub use view::check_grants;
pub use warden::{Ask, Prompt, Summary, Warden, WardenOptions};
