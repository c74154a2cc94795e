//! AWS's APIs, most of which post every operation to one path.

use hyper::header::{CONTENT_ENCODING, CONTENT_TYPE};
use pinfold_gate::ApiRequest;
use pinfold_policy::{Host, Tier};

use super::cloud::by_rows;
use super::{Deed, by_name, header_has, tables};

const CHANGE: &str = "changes something in AWS";
/// S3's subresources that say who has access.
const ACCESS: [&str; 3] = ["acl", "policy", "publicAccessBlock"];

/// Also sets `operation`, if the request names one.
pub(super) fn deed(host: &Host, request: &ApiRequest, operation: &mut Option<String>) -> Deed {
    let head = request.head;
    let query = || form_urlencoded::parse(head.uri.query().unwrap_or_default().as_bytes());
    let mut by_method = by_rows(request, tables::AWS_PATHS, CHANGE);
    // There a name is only a header, which S3 would ignore.
    if host.as_str().split('.').any(|label| label == "s3" || label.starts_with("s3-")) {
        if by_method.tier > Tier::Active && query().any(|(name, _)| name == "delete") {
            by_method = Deed::new(Tier::Dangerous, "deletes");
        } else if by_method.tier > Tier::Active && query().any(|(it, _)| ACCESS.contains(&&*it)) {
            by_method = Deed::new(Tier::Dangerous, "changes who has access");
        } else if query().any(|(name, _)| name == "session") {
            by_method = Deed::new(Tier::Dangerous, "gives the run a real credential");
        }
        return by_method;
    }

    let body = request.body.filter(|_| !head.headers.contains_key(CONTENT_ENCODING));
    if body.is_none() && header_has(head, CONTENT_TYPE, "form-urlencoded") {
        return Deed::unreadable();
    }
    // A client can name an operation in several places, and each service reads another.
    let parameters = query().chain(form_urlencoded::parse(body.unwrap_or_default()));
    let actions = parameters.filter(|(name, _)| name == "Action" || name == "Operation");
    let mut names: Vec<String> = actions.map(|(_, name)| name.into()).collect();
    for target in head.headers.get_all("x-amz-target") {
        let target = String::from_utf8_lossy(target.as_bytes());
        names.extend(target.rsplit('.').next().map(Into::into));
    }
    let path = &request.path.normal;
    let in_path = path.strip_prefix("/service/").and_then(|rest| rest.split_once("/operation/"));
    names.extend(in_path.map(|(_, name)| name.into()));

    let is_all_said = !names.is_empty()
        && body.is_some()
        && (path == "/" || in_path.is_some() && !request.path.ambiguous)
        && request.methods == ["POST"];
    let mut deed = if is_all_said { Deed::reading() } else { by_method };
    for name in &names {
        let fallback = match host.as_str().starts_with("iam.") {
            true => Deed::new(Tier::Dangerous, "changes who has access"),
            false => Deed::new(Tier::Privileged, CHANGE),
        };
        let Deed { tier, does } = by_name(tables::AWS_OPERATIONS, name).unwrap_or(fallback);
        deed = deed.worse(Deed::new(tier, format!("calls {name}, and so {does}")));
    }
    if !names.is_empty() {
        *operation = Some(names.join("+"));
    }
    deed
}
