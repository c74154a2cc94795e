//! Masking a directory that is granted in mid-run.

use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

use pinfold_sandbox::Mount;
use pinfold_undo::Listed;

use super::keeper::Keeper;
use super::live::Live;
use super::stamp_before;
use super::survey::Survey;
use crate::RunError;

/// A directory that is staged, and so out of the run's sight.
pub(crate) struct StagedRoot<'a> {
    pub path: &'a Path,
    pub listed: Vec<Listed>,
    pub listed_at: SystemTime,
    /// The mounts that will take access away in it.
    pub restrictions: &'a [Mount],
}

/// Adds to a run's masks, from any thread.
pub(crate) struct MoreMasks(pub(super) Arc<Live>);

impl MoreMasks {
    /// Masks a directory, and then calls `reveal`. No other mask changes meanwhile.
    pub fn add_root(
        &self,
        root: StagedRoot<'_>,
        reveal: impl FnOnce() -> Result<(), RunError>,
    ) -> Result<(), RunError> {
        let add = |keeper: &mut Keeper| keeper.add_root(root).and_then(|()| reveal());
        self.0.with_keeper(add).unwrap_or(Err(pinfold_undo::Error::Cancelled.into()))
    }
}

impl Keeper {
    fn add_root(&mut self, root: StagedRoot<'_>) -> Result<(), RunError> {
        self.catch_up();
        let scope = self.scope.add_root(root.path, root.restrictions);
        let survey = Survey::of(root.listed, &scope, &self.memory);
        for notice in survey.notices(&self.location.workspace) {
            self.location.notice(notice);
        }
        let first = self.copies_made + 1;
        self.public.extend(survey.public);
        for mount in self.begin(survey.masks)? {
            self.inside.mount(&mount)?;
        }
        self.remember(&survey.released)?;
        for number in first..=self.copies_made {
            self.watch_mask(number);
        }
        self.finish_search(survey.progress, stamp_before(root.listed_at));
        Ok(())
    }
}
