//! The state that Pinfold keeps for each workspace: whose it is, what room it takes, and freeing it.

mod adoption;
mod claim;
mod inventory;
mod marker;
mod parts;
mod presence;

pub use adoption::present_path;
pub use claim::Claim;
pub use inventory::{Freed, Stored, Waiting};
pub use parts::{Part, Sizes};
pub use presence::Presence;
