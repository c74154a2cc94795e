//! The files in which tools record what is installed. What a run adds to one must last as the install does.

use std::fs;
use std::path::Path;

use pinfold_plumbing::disk;
use pinfold_policy::Dirs;

use crate::view::PrivateHome;
use crate::{Location, RunError};

/// How their paths end.
const RECORDS: &[&str] = &[".crates.toml", ".tool-versions", "composer.json", "mise/config.toml"];

/// The user's version of such a file, as a run may see it.
pub(in crate::credentials) struct Record {
    /// Below the home directory.
    pub place: String,
    pub bytes: Vec<u8>,
}

pub(super) fn is_record(place: &str) -> bool {
    RECORDS.iter().any(|end| Path::new(place).ends_with(end))
}

impl Record {
    /// Copies it into the private home, unless the copy there began as this same version.
    pub fn copy_in(&self, location: &Location) -> Result<(), RunError> {
        let home = PrivateHome::open(location)?;
        let originals = location.private().join("caches/records");
        let original = originals.join(self.place.replace('/', "-"));
        let is_unchanged = fs::read(&original).is_ok_and(|bytes| bytes == self.bytes);
        if is_unchanged && disk::stat(&home.path.join(&self.place)).is_ok() {
            return Ok(());
        }
        home.write(self.place.as_ref(), &self.bytes)?;
        Dirs::create(&originals)
            .and_then(|()| fs::write(&original, &self.bytes))
            .map_err(RunError::state(&original))
    }
}
