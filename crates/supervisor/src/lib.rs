//! One run: joins the parts of Pinfold.

pub mod warden;

pub use warden::{Ask, Post, Prompt, Summary, Warden};
