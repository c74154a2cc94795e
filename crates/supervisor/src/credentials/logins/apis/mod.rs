//! What the requests to the APIs behind the logins do. A read passes, and a change has a tier.

mod aws;
mod cloud;
mod forge;
mod graphql;
mod large_files;
mod tables;

use hyper::header::{ACCEPT, CONTENT_TYPE};
use hyper::http::request::Parts;
use pinfold_gate::{ApiRequest, Change};
use pinfold_policy::{Host, Pattern, Tier};
use serde_json::json;

pub(super) use cloud::Cloud;
pub(super) use forge::Forge;
pub(super) use large_files::ForeignLargeFiles;

/// The most of a body that a question holds.
const LONGEST_SHOWN: usize = 16 * 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum ApiKind {
    GitHub,
    GitLab,
    Aws,
    Google,
    Azure,
    Kubernetes,
}

impl ApiKind {
    /// These are judged whatever the token's source is.
    pub fn of_public_forge(host: &Host) -> Option<Self> {
        match host.as_str() {
            "api.github.com" | "github.com" | "uploads.github.com" => Some(Self::GitHub),
            "gitlab.com" => Some(Self::GitLab),
            _ => None,
        }
    }

    pub fn is_forge(self) -> bool {
        matches!(self, Self::GitHub | Self::GitLab)
    }
}

/// What a request does, as a tier and a clause.
#[derive(Clone, Debug, PartialEq, Eq)]
struct Deed {
    tier: Tier,
    does: String,
}

impl Deed {
    fn new(tier: Tier, does: impl Into<String>) -> Self {
        Self { tier, does: does.into() }
    }

    fn reading() -> Self {
        Self::new(Tier::Passive, "reads")
    }

    fn unreadable() -> Self {
        Self::new(Tier::Dangerous, "cannot be read, and so may change anything")
    }

    fn foreign(repository: &str) -> Self {
        let does = format!("writes to {repository}, a repository that is not the project's");
        Self::new(Tier::Dangerous, does)
    }

    /// The first of the worst.
    fn worse(self, other: Self) -> Self {
        if other.tier > self.tier { other } else { self }
    }

    /// `None` if it is as ordinary as any use of an allowed host.
    fn into_change(self, operation: Option<String>, body: Option<&[u8]>) -> Option<Change> {
        let Self { tier, does } = self;
        if tier <= Tier::Active {
            return None;
        }
        let text = body.and_then(|body| str::from_utf8(body).ok());
        let text = text.filter(|text| (1..=LONGEST_SHOWN).contains(&text.len()));
        let shown = text.map(|text| pinfold_vault::redact_named(text).into_owned());
        Some(Change { tier, does, operation, shown })
    }
}

/// A tier, what a request does, and patterns for such requests: `METHOD /path`, or the name of an operation.
type Row = (Tier, &'static str, &'static [&'static str]);

/// The first row with a pattern that `matches` accepts.
fn find_row(rows: &[Row], matches: impl Fn(&str) -> bool) -> Option<Deed> {
    let row = rows.iter().find(|(.., patterns)| patterns.iter().any(|pattern| matches(pattern)));
    row.map(|&(tier, does, _)| Deed::new(tier, does))
}

fn by_name(rows: &[Row], name: &str) -> Option<Deed> {
    let name = name.to_ascii_lowercase();
    find_row(rows, |pattern| Pattern::from(pattern.to_ascii_lowercase()).matches(&name))
}

/// In a pattern, `ANY` is every method and `WRITE` is every one but those that read. Letter case does not count.
fn by_path(rows: &[Row], method: &str, path: &str) -> Option<Deed> {
    let path = path.trim_end_matches('/').to_ascii_lowercase();
    find_row(rows, |pattern| {
        let (methods, pattern) = pattern.split_once(' ').unwrap_or_default();
        (methods == method || methods == "ANY" || methods == "WRITE" && !is_read(method))
            && Pattern::from(pattern.to_ascii_lowercase()).matches_path(&path)
    })
}

fn is_read(method: &str) -> bool {
    matches!(method, "GET" | "HEAD" | "OPTIONS")
}

/// The worst of what a request does under each method that it may be taken to have.
fn by_methods(request: &ApiRequest, deed: impl Fn(&str) -> Deed) -> Deed {
    if request.path.ambiguous && !request.methods.iter().all(|method| is_read(method)) {
        return Deed::unreadable();
    }
    request.methods.iter().map(|method| deed(method)).fold(Deed::reading(), Deed::worse)
}

fn header_has(head: &Parts, name: hyper::header::HeaderName, text: &str) -> bool {
    head.headers.get_all(name).iter().any(|value| value.to_str().is_ok_and(|it| it.contains(text)))
}

/// A refusal or a failure in the form from which an API's clients show the message, with its content type.
pub(super) fn error_document(
    kind: ApiKind,
    head: &Parts,
    status: u16,
    text: &str,
) -> Option<(&'static str, String)> {
    let speaks_json = header_has(head, ACCEPT, "json") || header_has(head, CONTENT_TYPE, "json");
    if kind == ApiKind::Aws && !speaks_json {
        let text = text.replace('&', "&amp;").replace('<', "&lt;");
        let fields = format!("<Code>Pinfold</Code><Message>{text}</Message>");
        // S3 reads the outer fields, EC2 those in `Errors`, and the other services those in `Error`.
        let inner = format!("<Error>{fields}</Error><Errors><Error>{fields}</Error></Errors>");
        return Some(("text/xml", format!("<Error>{fields}{inner}</Error>")));
    }
    let document = match kind {
        ApiKind::GitHub | ApiKind::GitLab
            if !speaks_json && !head.uri.path().starts_with("/api/") =>
        {
            return None;
        }
        ApiKind::GitHub | ApiKind::GitLab => json!({ "message": text }),
        ApiKind::Aws => json!({ "__type": "Pinfold", "message": text }),
        ApiKind::Google => json!({ "error": { "code": status, "message": text } }),
        ApiKind::Azure => json!({ "error": { "code": "Pinfold", "message": text } }),
        ApiKind::Kubernetes => json!({
            "apiVersion": "v1", "kind": "Status", "status": "Failure", "code": status, "message": text,
        }),
    };
    Some(("application/json", document.to_string()))
}
