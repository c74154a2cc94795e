//! The state that Pinfold keeps for each workspace: whose it is, what room it takes, and freeing it.

mod adoption;
mod claim;
mod inventory;
mod marker;
mod old_approvals;
mod parts;
mod presence;

pub use adoption::present_path;
pub use claim::Claim;
pub use inventory::{Freed, Stored, Waiting};
pub use old_approvals::{PINNED_FILE, migrate_all_approvals, migrate_approvals};
pub use parts::{Part, Sizes};
pub use presence::Presence;
