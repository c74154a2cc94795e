//! What a running hub holds, and how hubs on one database keep each other up to date.

mod cluster;
mod device;
mod hub;
pub mod limits;
mod metrics;
pub mod repository;
mod sessions;
mod signal;

pub use device::Device;
pub use hub::Hub;
pub use sessions::{Scope, Session};
