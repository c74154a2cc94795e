//! Git LFS on a forge, which stores files in a repository without a push.

use pinfold_gate::{Api, ApiRequest, Change, GateError, Pending};
use pinfold_policy::{Host, UrlPath};
use serde_json::Value as Json;

use super::{Deed, is_read};
use crate::credentials::git::Project;

/// The large files of a repository that is not the project's.
pub(in crate::credentials::logins) struct ForeignLargeFiles {
    repository: String,
}

impl ForeignLargeFiles {
    /// `None` for any other path.
    pub fn at(host: &Host, path: &UrlPath, project: &Project) -> Option<Self> {
        let path = path.normal.to_ascii_lowercase();
        let (repository, _) = path.split_once("/info/lfs/").or(path.split_once("/gitlab-lfs/"))?;
        let repository = repository.trim_start_matches('/').to_owned();
        if project.has(host.as_str(), &repository) { None } else { Some(Self { repository }) }
    }
}

impl Api for ForeignLargeFiles {
    fn judge<'a>(
        &'a self,
        request: &'a ApiRequest<'a>,
    ) -> Pending<'a, Result<Option<Change>, GateError>> {
        let body = request.body.and_then(|body| serde_json::from_slice::<Json>(body).ok());
        let is_download = request.path.normal.ends_with("/info/lfs/objects/batch")
            && request.head.uri.query().is_none()
            && body.is_some_and(|body| body.get("operation").is_some_and(|it| it == "download"));
        let mut change = None;
        if !is_download && !request.methods.iter().all(|method| is_read(method)) {
            change = Deed::foreign(&self.repository).into_change(None, request.body);
        }
        Box::pin(std::future::ready(Ok(change)))
    }
}
