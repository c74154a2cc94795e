//! The APIs of the clouds and of Kubernetes.

use pinfold_gate::{Api, ApiRequest, Change, GateError, Pending};
use pinfold_policy::{Host, Tier};

use super::{ApiKind, Deed, aws, by_methods, by_path, is_read, tables};

/// In a Google batch, any of these may be a request that is no plain `GET`.
const NOT_IN_READS: [&str; 7] =
    ["post ", "put ", "patch ", "delete ", "method", "base64", "quoted-printable"];

pub(in crate::credentials::logins) struct Cloud<'a> {
    pub kind: ApiKind,
    pub host: &'a Host,
}

impl Api for Cloud<'_> {
    fn judge<'a>(
        &'a self,
        request: &'a ApiRequest<'a>,
    ) -> Pending<'a, Result<Option<Change>, GateError>> {
        let mut operation = None;
        let deed = match self.kind {
            ApiKind::Aws => aws::deed(self.host, request, &mut operation),
            ApiKind::Google => google(request),
            ApiKind::Kubernetes => kubernetes(request),
            _ => by_rows(request, tables::AZURE, "changes something in Azure"),
        };
        // A secret that is being stored belongs in no record.
        let named = [self.host.as_str(), &request.path.normal, operation.as_deref().unwrap_or("")];
        let named = named.concat().to_ascii_lowercase();
        let is_private = ["secret", "parameter", "kms"].iter().any(|word| named.contains(word));
        let change = deed.into_change(operation, request.body.filter(|_| !is_private));
        Box::pin(std::future::ready(Ok(change)))
    }
}

pub(super) fn by_rows(request: &ApiRequest, rows: &[super::Row], change: &str) -> Deed {
    by_methods(request, |method| {
        by_path(rows, method, &request.path.normal).unwrap_or_else(|| match is_read(method) {
            true => Deed::reading(),
            false => Deed::new(Tier::Privileged, change),
        })
    })
}

fn google(request: &ApiRequest) -> Deed {
    let query = request.head.uri.query().unwrap_or_default();
    if form_urlencoded::parse(query.as_bytes()).any(|(name, _)| name == "$httpMethod") {
        return Deed::unreadable();
    }
    if !request.path.normal.starts_with("/batch") {
        return by_rows(request, tables::GOOGLE, "changes something in Google Cloud");
    }
    let text = request.body.and_then(|body| str::from_utf8(body).ok()).map(str::to_ascii_lowercase);
    match text {
        Some(text) if !NOT_IN_READS.iter().chain(&[":access"]).any(|it| text.contains(it)) => {
            Deed::reading()
        }
        _ => Deed::new(Tier::Dangerous, "sends several requests in one"),
    }
}

fn kubernetes(request: &ApiRequest) -> Deed {
    let query = request.head.uri.query().unwrap_or_default();
    let has_row =
        |method: &String| by_path(tables::KUBERNETES, method, &request.path.normal).is_some();
    if query.split('&').any(|it| it == "dryRun=All") && !request.methods.iter().any(has_row) {
        return by_methods(request, |_| Deed::reading());
    }
    by_rows(request, tables::KUBERNETES, "changes the cluster")
}
