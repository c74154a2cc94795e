//! Using a workspace's state, so that nothing frees it meanwhile.

use std::io::ErrorKind::NotFound;

use pinfold_policy::Dirs;

use super::adoption;
use super::marker::{Identity, Marker, MarkerFile};
use crate::{Location, RunError};

/// While it lasts, `pinfold clean` leaves the workspace's state alone. Any number can exist at once.
pub struct Claim {
    _marker: MarkerFile,
}

impl Claim {
    /// For a run. The state directory is made if there is none.
    pub(crate) fn for_run(location: &Location) -> Result<Self, RunError> {
        let state = location.state();
        loop {
            if let Some(claim) = Self::of_existing(location)? {
                return Ok(claim);
            }
            Dirs::create(&state).map_err(RunError::state(&state))?;
        }
    }

    /// `None` if the workspace has no state, under this name or an earlier one.
    pub fn of_existing(location: &Location) -> Result<Option<Self>, RunError> {
        let state = location.state();
        let identity =
            Identity::of(&location.workspace).map_err(RunError::system("look at the workspace"))?;
        let file = loop {
            let file = match MarkerFile::open_or_create(&state) {
                Err(error) if error.kind() == NotFound => {
                    if adoption::begin(location, identity)? {
                        continue;
                    }
                    return Ok(None);
                }
                opened => opened.map_err(RunError::state(&state))?,
            };
            file.file.lock_shared().map_err(RunError::state(&state))?;
            if file.is_in_place() {
                break file;
            }
        };
        let marker = Marker { path: location.workspace.clone(), identity, former: Vec::new() };
        match file.read()? {
            Some(found) if found == marker => {}
            Some(found) if !found.former.is_empty() => adoption::finish(location, &file, &marker)?,
            // A full disk must not stand between the user and undo.
            _ => _ = file.write(&marker),
        }
        Ok(Some(Self { _marker: file }))
    }
}
