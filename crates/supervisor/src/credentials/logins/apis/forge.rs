//! The APIs of GitHub and GitLab. What a change amounts to depends on whose repository it is in.

use hyper::header::CONTENT_TYPE;
use percent_encoding::percent_decode_str;
use pinfold_gate::{Api, ApiRequest, Change, GateError, Pending};
use pinfold_policy::{Host, Tier, UrlPath};
use serde_json::{Value as Json, json};

use super::graphql::{self, Mutation};
use super::{ApiKind, Deed, by_methods, by_name, by_path, is_read, tables};
use crate::credentials::git::Project;

/// Asks GitHub which repository each node is in.
const NODES: &str = "query($ids:[ID!]!){nodes(ids:$ids){\
    ...on Repository{nameWithOwner}\
    ...on RepositoryNode{repository{nameWithOwner}}\
    ...on PullRequestReviewThread{repository{nameWithOwner}}\
    ...on Ref{repository{nameWithOwner}}\
    ...on Label{repository{nameWithOwner}}\
    ...on PullRequest{headRefName viewerDidAuthor}}}";
/// GitHub answers for no more at once.
const MOST_NODES: usize = 100;
const OUTSIDE: &str = "changes something outside the project's repository";

pub(in crate::credentials::logins) struct Forge<'a> {
    kind: ApiKind,
    /// The host that remotes name.
    site: &'a str,
    /// What comes before the API's own paths.
    prefix: String,
    project: &'a Project,
}

impl<'a> Forge<'a> {
    /// `None` if the path is not one of the API's, as git's are not.
    pub fn at(kind: ApiKind, host: &'a Host, path: &UrlPath, project: &'a Project) -> Option<Self> {
        let name = host.as_str();
        let site = name.strip_prefix("api.").or(name.strip_prefix("uploads."));
        if let Some(site) = site.filter(|it| *it == "github.com" || it.ends_with(".ghe.com")) {
            return Some(Self { kind, site, prefix: String::new(), project });
        }
        let normal = path.normal.to_ascii_lowercase();
        let prefixes = ["/api/v3/", "/api/v4/", "/api/uploads/", "/api/graphql"];
        let found = prefixes.iter().filter_map(|prefix| Some((normal.find(prefix)?, prefix)));
        let (start, prefix) = found.min()?;
        let length = start + prefix.rfind('/')?;
        Some(Self { kind, site: name, prefix: path.normal.get(..length)?.into(), project })
    }

    async fn rest(&self, request: &ApiRequest<'_>, path: &str) -> Result<Deed, GateError> {
        let (start, general, rows) = match self.kind {
            ApiKind::GitLab => ("/projects/", tables::GITLAB, tables::GITLAB_PROJECT),
            _ => ("/repos/", tables::GITHUB, tables::GITHUB_REPOSITORY),
        };
        let Some((repository, below)) = path.strip_prefix(start).and_then(|it| self.split(it))
        else {
            let path = UrlPath::of(path).normal;
            return Ok(by_methods(request, |method| {
                by_path(general, method, &path).unwrap_or_else(|| match is_read(method) {
                    true => Deed::reading(),
                    false => Deed::new(Tier::Dangerous, OUTSIDE),
                })
            }));
        };
        let below = UrlPath::of(&format!("/{below}")).normal;
        let deed = by_methods(request, |method| {
            by_path(rows, method, &below).unwrap_or_else(Deed::reading)
        });
        if deed.tier == Tier::Passive || request.methods.iter().all(|method| is_read(method)) {
            return Ok(deed);
        }
        let name = self.name_of(request, repository).await?;
        if !self.project.has(self.site, &name) {
            return Ok(Deed::foreign(&name));
        }
        let opens_request =
            request.methods == ["POST"] && matches!(&*below, "/pulls" | "/merge_requests");
        if let Some(body) = self.json_body(request).filter(|_| opens_request) {
            if let Some(target) = body.get("target_project_id").filter(|it| !it.is_null()) {
                let name = self.name_of(request, target.to_string().trim_matches('"')).await?;
                if !self.project.has(self.site, &name) {
                    return Ok(Deed::foreign(&name));
                }
            }
            let key = if self.kind == ApiKind::GitLab { "source_branch" } else { "head" };
            if self.is_runs_branch(body.get(key)) {
                return Ok(Deed::new(Tier::Active, "opens the run's pull request"));
            }
        }
        Ok(deed)
    }

    /// Splits a path into the repository and what is below it.
    fn split<'p>(&self, path: &'p str) -> Option<(&'p str, &'p str)> {
        let parts = if self.kind == ApiKind::GitLab { 1 } else { 2 };
        let end = path.match_indices('/').nth(parts - 1).map_or(path.len(), |(end, _)| end);
        path.split_at_checked(end).filter(|(repository, _)| *repository != "user")
    }

    /// A repository's full name, from the way that a path names it.
    async fn name_of(
        &self,
        request: &ApiRequest<'_>,
        repository: &str,
    ) -> Result<String, GateError> {
        if self.kind != ApiKind::GitLab {
            return Ok(repository.into());
        }
        if !repository.bytes().all(|byte| byte.is_ascii_digit()) {
            return Ok(percent_decode_str(repository).decode_utf8_lossy().into());
        }
        let path = format!("{}/projects/{repository}", self.prefix);
        let answer = request.server.read(path, None).await?;
        let answer: Json = serde_json::from_slice(&answer).unwrap_or_default();
        let name = answer.get("path_with_namespace").and_then(Json::as_str);
        Ok(name.map_or_else(|| format!("the project {repository}"), Into::into))
    }

    /// The body, if the server will read it as JSON and take nothing from the query.
    fn json_body(&self, request: &ApiRequest) -> Option<Json> {
        let mut types = request.head.headers.get_all(CONTENT_TYPE).iter().peekable();
        // GitHub reads JSON whatever the type is.
        let is_json = self.kind == ApiKind::GitHub
            || types.peek().is_some()
                && types.all(|it| it.as_bytes().starts_with(b"application/json"));
        serde_json::from_slice(
            request.body.filter(|_| is_json && request.head.uri.query().is_none())?,
        )
        .ok()
    }

    /// A head may be written `OWNER:BRANCH`.
    fn is_runs_branch(&self, head: Option<&Json>) -> bool {
        let branch = head.and_then(Json::as_str).and_then(|head| head.rsplit(':').next());
        branch.is_some_and(|branch| self.project.has_branch(branch))
    }

    async fn graphql(&self, request: &ApiRequest<'_>) -> Result<Option<Change>, GateError> {
        // Neither forge takes a mutation by `GET`.
        if request.methods.iter().all(|method| is_read(method)) {
            return Ok(None);
        }
        let Some(mutations) = self.json_body(request).as_ref().and_then(graphql::mutations) else {
            return Ok(Deed::unreadable().into_change(None, request.body));
        };
        let mut worst = Deed::reading();
        for mutation in &mutations {
            let Deed { tier, does } = self.mutation(request, mutation).await?;
            worst = worst.worse(Deed::new(tier, format!("calls {}, and so {does}", mutation.name)));
            if worst.tier == Tier::Dangerous {
                break;
            }
        }
        let names: Vec<_> = mutations.iter().map(|mutation| mutation.name.as_str()).collect();
        Ok(worst.into_change(Some(names.join("+")), request.body))
    }

    async fn mutation(
        &self,
        request: &ApiRequest<'_>,
        mutation: &Mutation,
    ) -> Result<Deed, GateError> {
        let general = Deed::new(Tier::Privileged, "changes the project's repository");
        let deed = by_name(tables::MUTATIONS, &mutation.name).unwrap_or_else(|| general.clone());
        let mut ids = mutation.ids();
        ids.dedup();
        if deed.tier == Tier::Dangerous {
            return Ok(deed);
        }
        if self.kind == ApiKind::GitLab || ids.is_empty() || ids.len() > MOST_NODES {
            return Ok(Deed::new(
                Tier::Dangerous,
                "may change something outside the project's repository",
            ));
        }
        let question = json!({ "query": NODES, "variables": { "ids": ids } }).to_string();
        let answer =
            request.server.read(format!("{}/graphql", self.prefix), Some(question)).await?;
        let answer: Json = serde_json::from_slice(&answer).unwrap_or_default();
        let nodes = answer.pointer("/data/nodes").and_then(Json::as_array);
        let nodes = nodes.map(Vec::as_slice).unwrap_or_default();

        let mut is_in_project = false;
        for node in nodes {
            let name = node.get("repository").unwrap_or(node).get("nameWithOwner");
            match name.and_then(Json::as_str) {
                Some(name) if !self.project.has(self.site, name) => return Ok(Deed::foreign(name)),
                Some(_) => is_in_project = true,
                None => {}
            }
        }
        if !is_in_project || nodes.iter().any(Json::is_null) {
            return Ok(Deed::new(Tier::Dangerous, OUTSIDE));
        }
        let is_runs = match mutation.name.as_str() {
            "createPullRequest" => {
                self.is_runs_branch(mutation.arguments.pointer("/input/headRefName"))
            }
            _ => {
                let subject =
                    SUBJECTS.iter().find_map(|key| mutation.arguments.get("input")?.get(key));
                let place = ids.iter().position(|id| subject.is_some_and(|it| it == id));
                place.and_then(|place| nodes.get(place)).is_some_and(|node| {
                    node.get("viewerDidAuthor") == Some(&Json::Bool(true))
                        && self.is_runs_branch(node.get("headRefName"))
                })
            }
        };
        Ok(if deed.tier == Tier::Active && !is_runs { general } else { deed })
    }
}

/// The arguments by which a mutation names the pull request that it works on.
const SUBJECTS: [&str; 4] = ["pullRequestId", "subjectId", "labelableId", "assignableId"];

impl Api for Forge<'_> {
    fn judge<'a>(
        &'a self,
        request: &'a ApiRequest<'a>,
    ) -> Pending<'a, Result<Option<Change>, GateError>> {
        Box::pin(async move {
            // The literal path, since GitLab has slashes within a project's name.
            let Some(path) = request.path.literal.strip_prefix(&self.prefix) else {
                let deed = by_methods(request, |method| match is_read(method) {
                    true => Deed::reading(),
                    false => Deed::unreadable(),
                });
                return Ok(deed.into_change(None, request.body));
            };
            if path == "/graphql" {
                return self.graphql(request).await;
            }
            let has_secret = ["/secrets", "/variables"].iter().any(|it| path.contains(it));
            Ok(self
                .rest(request, path)
                .await?
                .into_change(None, request.body.filter(|_| !has_secret)))
        })
    }
}
