//! What a request would do, as the policy sees it.

use std::sync::Arc;

use hyper::header::{AUTHORIZATION, CONTENT_TYPE};
use hyper::http::request::Parts;
use pinfold_policy::{Action, Allowed, Effect, Kind, Request, Ruling, Subject, Tier, UrlPath};

use super::Session;
use super::body::Replayed;
use crate::GateError;
use crate::credentials::Lent;

/// Frameworks let these stand in for the method.
const METHOD_OVERRIDES: [&str; 3] =
    ["x-http-method-override", "x-http-method", "x-method-override"];
/// The most of a body that a question can show.
const MAX_SHOWN_BODY: usize = 64 * 1024;

impl Session {
    /// The request as the ledger names it. The query is left out, since it may hold tokens.
    pub(super) fn describe(&self, head: &Parts) -> Request {
        let (scheme, usual_port) = if self.tls { ("https", 443) } else { ("http", 80) };
        let mut host = self.route.host.with_port(self.route.port);
        if self.route.port == usual_port {
            host.truncate(host.rfind(':').unwrap_or(host.len()));
        }
        Request::new(
            Action::NetRequest,
            [head.method.as_str(), " ", scheme, "://", &host, head.uri.path()].concat(),
        )
    }

    /// `bound` says whether the host has credentials, and `used` lists those that the request carries.
    pub(super) async fn judge(
        &self,
        head: &Parts,
        body: &mut Replayed,
        path: &UrlPath,
        bound: bool,
        used: &[Arc<Lent>],
    ) -> Result<Allowed, GateError> {
        let mut request = self.describe(head);
        if !used.is_empty() {
            request =
                request.with("secrets", used.iter().map(|lent| lent.name()).collect::<Vec<_>>());
        }
        // A token that the host gave in exchange for a credential is as good as the credential.
        let authenticated = !used.is_empty() || bound && head.headers.contains_key(AUTHORIZATION);
        let ruled = self.shared.has_rules(Action::NetRequest, &self.route.host, self.route.port);
        let methods = methods(head);
        let mut effects = self.effects(head, &methods, path, &request.target, authenticated, ruled);

        let warden = self.shared.warden();
        // Finding a change may take a request to the host, and a rule that denies this one forbids that too.
        let is_denied = |request: &Request| {
            let ruling = pinfold_policy::decide(warden.policy(), request.clone(), &effects, &[]);
            matches!(ruling, Ruling::Deny(_))
        };
        if bound
            && !(ruled && is_denied(&request))
            && let Some(change) = self.change_by(head, body, path, &methods, used).await?
        {
            // First, so that it explains the request where another effect has the same tier.
            effects.insert(0, self.effect_of(&change, head, path, &request.target));
            if let Some(shown) = change.shown {
                request = request.with("body", shown);
            }
        }
        // A person's yes is for exactly what they were shown, so a question holds more than a record does.
        if (ruled
            || effects.iter().any(|effect| effect.tier > Tier::Active)
            || !warden.policy().tool_overrides.is_empty())
            && let Ruling::Ask(question) =
                pinfold_policy::decide(warden.policy(), request.clone(), &effects, &[])
        {
            if let Some(effect) = effects.first_mut() {
                effect.subject.program = self.shared.program_name(self.route.caller).await;
            }
            if let Some(query) = head.uri.query() {
                request.target.extend(["?", query]);
            }
            if question.show_whole_body {
                let whole = body.peek_all(MAX_SHOWN_BODY).await?;
                let whole = whole.ok_or(GateError::Unjudgeable(
                    "its body must be shown to a person, and is over 64 KiB",
                ))?;
                request = request.with("body", String::from_utf8_lossy(&whole));
            }
        }
        Ok(warden.decide_async(request, &effects).await?)
    }

    /// One effect for each way that a server may read the method and the path.
    fn effects(
        &self,
        head: &Parts,
        methods: &[String],
        path: &UrlPath,
        target: &str,
        authenticated: bool,
        ruled: bool,
    ) -> Vec<Effect> {
        if ruled && path.ambiguous {
            let reason = format!(
                "sends {target}, whose path has dot segments or control characters that rules cannot judge"
            );
            return vec![Effect::floor(Action::NetRequest, "net.ambiguous-path", reason)];
        }
        let registry = self.is_registry();
        let paths = [
            Some(&path.normal),
            Some(&path.literal).filter(|literal| ruled && **literal != path.normal),
        ];
        let mut effects = Vec::new();
        for method in methods {
            let (tier, rule, remark) = match method.as_str() {
                "GET" | "HEAD" | "OPTIONS" => (Tier::Passive, "net.request", ""),
                "DELETE" if authenticated => {
                    (Tier::Dangerous, "net.delete", ", which deletes with a credential")
                }
                _ if registry && !is_known_post(method, head, path) => (
                    Tier::Dangerous,
                    "net.registry-write",
                    ", which publishes to a package registry or changes it",
                ),
                _ => (Tier::Active, "net.request", ""),
            };
            effects.extend(paths.into_iter().flatten().map(|path| {
                Effect::new(
                    Action::NetRequest,
                    Kind::Traffic,
                    tier,
                    rule,
                    ["sends ", target, remark].concat(),
                )
                .about(Subject {
                    host: Some(self.route.host.clone()),
                    port: Some(self.route.port),
                    method: Some(method.clone()),
                    path: Some(path.clone()),
                    ..Subject::default()
                })
            }));
        }
        effects
    }
}

pub(super) fn methods(head: &Parts) -> Vec<String> {
    let headers = head.headers.iter().filter(|(name, _)| METHOD_OVERRIDES.contains(&name.as_str()));
    let headers = headers.map(|(_, value)| String::from_utf8_lossy(value.as_bytes()));
    let query = head.uri.query().into_iter().flat_map(|query| query.split('&'));
    let query =
        query.map(|parameter| percent_encoding::percent_decode_str(parameter).decode_utf8_lossy());
    let query =
        query.filter_map(|parameter| Some(parameter.strip_prefix("_method=")?.to_owned().into()));
    let all = [head.method.as_str().into()].into_iter().chain(headers).chain(query);
    let mut methods: Vec<String> = all.map(|method| method.trim().to_ascii_uppercase()).collect();
    methods.sort();
    methods.dedup();
    methods
}

/// The POSTs to a registry that publish nothing: npm's audit, and git's services, whose pushes are judged by ref.
pub(super) fn is_known_post(method: &str, head: &Parts, path: &UrlPath) -> bool {
    const AUDITS: [&str; 3] = [
        "/-/npm/v1/security/advisories/bulk",
        "/-/npm/v1/security/audits/quick",
        "/-/npm/v1/security/audits",
    ];
    let is_git = |service: &str| {
        let content_type = format!("application/x-{service}-request");
        path.normal.ends_with(&format!("/{service}"))
            && head.headers.get(CONTENT_TYPE).is_some_and(|it| *it == content_type)
    };
    method == "POST"
        && !path.ambiguous
        && path.literal == path.normal
        && (AUDITS.iter().any(|audit| path.normal.ends_with(audit))
            || is_git("git-upload-pack")
            || is_git("git-receive-pack"))
}
