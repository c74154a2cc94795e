//! AWS Signature Version 4. The secret key is never sent, so there is nothing to swap: the gate finds the stand-in
//! that made the client's signature, and signs the same request with its real value.

use std::sync::Arc;

use hyper::header::{AUTHORIZATION, HeaderValue};
use hyper::http::request::Parts;
use percent_encoding::percent_decode_str;
use ring::{digest, hmac};
use zeroize::Zeroizing;

use super::swap::{parameters, with_query};
use super::{Lent, Loan, url_encoded};
use crate::GateError;

const ALGORITHM: &str = "AWS4-HMAC-SHA256";
const PAYLOAD_HEADER: &str = "x-amz-content-sha256";
const SIGNATURE_PARAMETER: &str = "X-Amz-Signature=";

/// The signature that a client made, in a header or in a presigned URL.
pub(crate) struct Signature {
    presigned: bool,
    key_id: String,
    time: String,
    /// `date/region/service/aws4_request`
    scope: String,
    signed_headers: String,
    value: String,
    payload: Option<String>,
    hashes_body: bool,
    /// S3 signs the path as it is sent; other services encode it once more.
    encodes_path: bool,
    signer: Option<Arc<Lent>>,
}

impl Signature {
    pub(crate) fn of(request: &Parts) -> Option<Self> {
        let header = |name: &str| request.headers.get(name)?.to_str().ok().map(str::to_owned);
        let parameter = |name: &str| {
            let value = parameters(&request.uri)
                .find_map(|it| it.strip_prefix("X-Amz-")?.strip_prefix(name)?.strip_prefix('='));
            Some(percent_decode_str(value?).decode_utf8().ok()?.into_owned())
        };
        let fields = request
            .headers
            .get(AUTHORIZATION)
            .and_then(|it| it.to_str().ok()?.strip_prefix(ALGORITHM));
        let field = |name: &str| match fields {
            Some(fields) => fields
                .split(',')
                .find_map(|it| Some(it.trim().strip_prefix(name)?.strip_prefix('=')?.to_owned())),
            None => parameter(name),
        };
        let credential = field("Credential")?;
        let (key_id, scope) = credential.split_once('/')?;
        let presigned = fields.is_none();
        let unsigned = (presigned && scope.contains("/s3/")).then(|| "UNSIGNED-PAYLOAD".into());
        let payload = header(PAYLOAD_HEADER).or(unsigned);
        Some(Self {
            presigned,
            key_id: key_id.into(),
            time: if presigned {
                parameter("Date")
            } else {
                header("x-amz-date").or_else(|| header("date"))
            }?,
            scope: scope.into(),
            signed_headers: field("SignedHeaders")?,
            value: field("Signature")?,
            hashes_body: payload.is_none(),
            payload,
            encodes_path: false,
            signer: None,
        })
    }

    pub(super) fn key_id(&self) -> &[u8] {
        self.key_id.as_bytes()
    }

    pub(super) fn value(&self) -> &[u8] {
        self.value.as_bytes()
    }

    pub(super) fn is_in_header(&self) -> bool {
        !self.presigned
    }

    pub(crate) fn signer(&self) -> Option<Arc<Lent>> {
        self.signer.clone()
    }

    /// Whether a stand-in made it.
    pub(crate) fn has_signer(&self) -> bool {
        self.signer.is_some()
    }

    /// Whether the body's hash is signed without being stated.
    pub(crate) fn hashes_body(&self) -> bool {
        self.hashes_body
    }

    pub(crate) fn set_body(&mut self, body: &[u8]) {
        self.payload = Some(sha256(body));
    }

    /// Looks for the credential whose stand-in signed the request.
    pub(crate) fn find_signer(
        &mut self,
        bound: &[Arc<Lent>],
        request: &Parts,
    ) -> Result<(), GateError> {
        for encodes_path in [false, true] {
            self.encodes_path = encodes_path;
            let text = self.text_to_sign(request);
            let made_it = |key: &str| self.sign(key, &text) == self.value;
            self.signer = bound
                .iter()
                .find(|lent| made_it(lent.stand_in()) || made_it(&lent.marker))
                .cloned();
            if self.signer.is_some() {
                break;
            }
        }
        if self.signer.is_some()
            && self.payload.as_deref().is_some_and(|it| it.starts_with("STREAMING-AWS4"))
        {
            return Err(GateError::Signature(
                "each chunk of its body is signed; turn chunked payload signing off in the client",
            ));
        }
        Ok(())
    }

    /// Signs the request as it is now, with its other stand-ins swapped.
    pub(crate) fn renew(&self, loans: &[Loan], request: &mut Parts) -> Result<(), GateError> {
        let signer = loans
            .iter()
            .find(|loan| self.signer.as_ref().is_some_and(|it| Arc::ptr_eq(it, &loan.lent)));
        let Some(signer) = signer else { return Ok(()) };
        let renewed = self.sign(&signer.value, &self.text_to_sign(request));
        if self.presigned {
            request.uri = with_query(
                &request.uri,
                &request.uri.query().unwrap_or_default().replace(&self.value, &renewed),
            )?;
        } else if let Some(header) = request.headers.get_mut(AUTHORIZATION) {
            let text = String::from_utf8_lossy(header.as_bytes()).replace(&self.value, &renewed);
            *header = HeaderValue::try_from(text)
                .map_err(|_| GateError::Signature("its header is malformed"))?;
            header.set_sensitive(true);
        }
        Ok(())
    }

    fn text_to_sign(&self, request: &Parts) -> String {
        let path = request.uri.path();
        let path = if self.encodes_path {
            url_encoded(path).to_string().replace("%2F", "/")
        } else {
            path.into()
        };

        let canonical = |text: &str| {
            url_encoded(&percent_decode_str(&text.replace('+', " ")).collect::<Vec<_>>())
                .to_string()
        };
        let query = parameters(&request.uri)
            .filter(|it| !it.is_empty() && !it.starts_with(SIGNATURE_PARAMETER));
        let mut query: Vec<_> = query
            .map(|it| it.split_once('=').unwrap_or((it, "")))
            .map(|(k, v)| (canonical(k), canonical(v)))
            .collect();
        query.sort();
        let query = query
            .iter()
            .map(|(name, value)| format!("{name}={value}"))
            .collect::<Vec<_>>()
            .join("&");

        let mut names: Vec<_> = self.signed_headers.split(';').collect();
        names.sort_unstable();
        names.dedup();
        let headers = names.into_iter().map(|name| {
            let values = request.headers.get_all(name).iter().map(|value| {
                String::from_utf8_lossy(value.as_bytes())
                    .split_ascii_whitespace()
                    .collect::<Vec<_>>()
                    .join(" ")
            });
            format!("{name}:{}\n", values.collect::<Vec<_>>().join(","))
        });
        let payload = self.payload.as_deref().unwrap_or_default();
        let parts = [
            request.method.as_str(),
            &path,
            &query,
            &headers.collect::<String>(),
            &self.signed_headers,
            payload,
        ];
        [ALGORITHM, &self.time, &self.scope, &sha256(parts.join("\n").as_bytes())].join("\n")
    }

    fn sign(&self, secret: &str, text: &str) -> String {
        let first = Zeroizing::new(format!("AWS4{secret}").into_bytes());
        let signed = self.scope.splitn(4, '/').chain([text]).fold(first, |key, step| {
            Zeroizing::new(
                hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &key), step.as_bytes())
                    .as_ref()
                    .to_vec(),
            )
        });
        hex::encode(&signed)
    }
}

fn sha256(bytes: &[u8]) -> String {
    hex::encode(digest::digest(&digest::SHA256, bytes))
}
