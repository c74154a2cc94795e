//! Putting real values in the place of stand-ins, in the few places of a request that may hold a secret.

use std::borrow::Cow;
use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use hyper::header::{HeaderName, HeaderValue};
use hyper::http::request::Parts;
use hyper::http::uri::Uri;
use memchr::memmem;
use percent_encoding::percent_decode_str;

use super::{Lent, Loan, Pattern, Patterns, Scrubber, url_encoded};
use crate::GateError;

/// Headers that servers read to authenticate, and neither store nor show.
pub(crate) const AUTHENTICATION: [&str; 22] = [
    "authorization",
    "api-key",
    "apikey",
    "circle-token",
    "dd-api-key",
    "dd-application-key",
    "deploy-token",
    "job-token",
    "ocp-apim-subscription-key",
    "private-token",
    "x-access-token",
    "x-amz-security-token",
    "x-api-key",
    "x-api-token",
    "x-auth-key",
    "x-auth-token",
    "x-goog-api-key",
    "x-jfrog-art-api",
    "x-nuget-apikey",
    "x-subscription-token",
    "x-vault-token",
    "xi-api-key",
];

/// Where a presigned AWS URL has what a signed request has in its headers.
const PRESIGNED: [&str; 2] = ["X-Amz-Credential", "X-Amz-Security-Token"];

impl Lent {
    pub(super) fn may_be_in_header(&self, name: &HeaderName) -> bool {
        AUTHENTICATION.contains(&name.as_str())
            || self
                .credential
                .header
                .as_deref()
                .is_some_and(|own| own.eq_ignore_ascii_case(name.as_str()))
    }

    fn may_be_in_parameter(&self, name: &str, signed: bool) -> bool {
        signed && PRESIGNED.contains(&name)
            || self
                .credential
                .query
                .as_deref()
                .is_some_and(|own| percent_decode_str(name).eq(own.bytes()))
    }

    /// Where the stand-in or the marker first is, and its length.
    pub(super) fn find_in(&self, text: &[u8]) -> Option<(usize, usize)> {
        if self.credential.source.only_signs() {
            return None;
        }
        let spellings = [self.stand_in(), &self.marker].into_iter();
        let spellings = spellings.filter(|it| (1..=text.len()).contains(&it.len()));
        spellings.filter_map(|it| Some((memmem::find(text, it.as_bytes())?, it.len()))).min()
    }
}

/// Whether a request has a stand-in in its query or a header, a Basic login included.
pub fn holds_stand_in(request: &Parts, stand_in: &str) -> bool {
    let holds = |text: &[u8]| memmem::find(text, stand_in.as_bytes()).is_some();
    let in_header = |value: &HeaderValue| {
        holds(value.as_bytes()) || basic(value).is_some_and(|(_, login)| holds(&login))
    };
    request.headers.values().any(in_header) || holds(request.uri.query().unwrap_or("").as_bytes())
}

/// The credentials whose stand-ins a request holds in a place where they are swapped.
/// `signed` says that one of them made the request's AWS signature.
pub(crate) fn carried(bound: &[Arc<Lent>], request: &Parts, signed: bool) -> Vec<Arc<Lent>> {
    let in_header = |lent: &Lent| {
        let mut values = request.headers.iter().filter(|(name, _)| lent.may_be_in_header(name));
        values.any(|(_, value)| {
            lent.find_in(&basic(value).map_or(Cow::from(value.as_bytes()), |it| it.1.into()))
                .is_some()
        })
    };
    let in_query = |lent: &Lent| {
        let mut values = parameters(&request.uri).filter_map(|it| it.split_once('='));
        values.any(|(name, value)| {
            lent.may_be_in_parameter(name, signed)
                && lent.find_in(&Cow::from(percent_decode_str(value))).is_some()
        })
    };
    bound.iter().filter(|lent| in_header(lent) || in_query(lent)).cloned().collect()
}

/// Swaps the values in, and tells the scrubber of each new encoding of them.
pub(crate) fn swap(
    loans: &[Loan],
    request: &mut Parts,
    signed: bool,
    scrubber: &mut Scrubber,
) -> Result<(), GateError> {
    for (name, value) in &mut request.headers {
        let loans = || loans.iter().filter(|loan| loan.lent.may_be_in_header(name));
        let Some(first) = loans().next() else { continue };
        let swapped = match basic(value) {
            Some((encoded, login)) => replace(&login, loans()).map(|login| {
                let real = BASE64_STANDARD.encode(login);
                let pattern = Pattern::new(first.lent.name(), real.as_bytes(), encoded);
                scrubber.add(Patterns::unindexed(vec![pattern]).into());
                format!("Basic {real}").into_bytes()
            }),
            None => replace(value.as_bytes(), loans()),
        };
        if let Some(swapped) = swapped {
            let unfit = |_| {
                first.lent.error(
                    "its value has a line break or a control character, which no header can carry",
                )
            };
            *value = HeaderValue::try_from(swapped).map_err(unfit)?;
            value.set_sensitive(true);
        }
    }
    if request.uri.query().is_some() && !loans.is_empty() {
        let swapped = parameters(&request.uri)
            .map(|it| swap_parameter(loans, it, signed).map_or(Cow::from(it), Cow::from));
        request.uri = with_query(&request.uri, &swapped.collect::<Vec<_>>().join("&"))?;
    }
    Ok(())
}

fn swap_parameter(loans: &[Loan], parameter: &str, signed: bool) -> Option<String> {
    let (name, value) = parameter.split_once('=')?;
    let loans = loans.iter().filter(|loan| loan.lent.may_be_in_parameter(name, signed));
    Some(format!("{name}={}", url_encoded(&replace(&Cow::from(percent_decode_str(value)), loans)?)))
}

/// Replaces each credential once, so that a request cannot be blown up. `None` if none is there.
fn replace<'a>(text: &[u8], loans: impl Iterator<Item = &'a Loan>) -> Option<Vec<u8>> {
    let mut found: Vec<_> =
        loans.filter_map(|loan| Some((loan.lent.find_in(text)?, loan))).collect();
    found.sort_by_key(|&((start, length), _)| (start, usize::MAX - length));
    let mut swapped = Vec::new();
    let mut done = 0;
    for ((start, length), loan) in found {
        if let Some(between) = text.get(done..start) {
            swapped.extend_from_slice(between);
            swapped.extend_from_slice(loan.value.as_bytes());
            done = start + length;
        }
    }
    swapped.extend_from_slice(text.get(done..).filter(|_| done > 0)?);
    Some(swapped)
}

/// A Basic login, encoded and decoded.
pub(crate) fn basic(value: &HeaderValue) -> Option<(&[u8], Vec<u8>)> {
    let (_, encoded) = value
        .as_bytes()
        .split_at_checked(6)
        .filter(|(scheme, _)| scheme.eq_ignore_ascii_case(b"Basic "))?;
    let encoded = encoded.trim_ascii();
    Some((encoded, BASE64_STANDARD.decode(encoded).ok()?))
}

pub(super) fn parameters(uri: &Uri) -> impl Iterator<Item = &str> {
    uri.query().into_iter().flat_map(|query| query.split('&'))
}

pub(super) fn with_query(uri: &Uri, query: &str) -> Result<Uri, GateError> {
    format!("{}?{query}", uri.path())
        .parse()
        .map_err(|_| GateError::Unjudgeable("its URL is too long"))
}
