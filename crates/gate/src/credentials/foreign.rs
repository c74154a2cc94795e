//! Finding somebody else's credential in a request to a host that has one of the user's.
//!
//! Such a host is allowed so that the run can use the user's account. Under another key, it would store the workspace
//! where that key's owner can read it.

use std::borrow::Cow;
use std::sync::Arc;

use hyper::header::{AUTHORIZATION, COOKIE, HeaderMap, HeaderName, HeaderValue};
use hyper::http::request::Parts;
use percent_encoding::percent_decode_str;
use pinfold_policy::Host;

use super::issued::{Issued, Use};
use super::swap::{AUTHENTICATION, basic};
use super::{Credentials, Lent, Signature};

/// Shorter text beside a credential of the run's is a scheme or a label.
const SHORTEST_KEY: usize = 16;
const SHORTEST_SESSION: usize = 8;
/// What clients send when they have no credential. `QQ==` is Homebrew's.
const NO_CREDENTIAL: [&str; 9] =
    ["basic", "bearer", "token", "anonymous", "none", "null", "public", "undefined", "QQ=="];
/// Parts of the names of cookies that hold a login.
const LOGIN_COOKIES: [&str; 8] = ["auth", "jwt", "key", "login", "sess", "sid", "token", "user"];

/// A query parameter that can carry a credential.
#[derive(Clone, Copy)]
pub(super) enum Parameter {
    Key,
    /// Its name has other uses too.
    MaybeKey,
    /// The signature of a presigned URL.
    Signature,
}

const PARAMETERS: [(&str, Parameter); 16] = [
    ("$key", Parameter::Key),
    ("access_token", Parameter::Key),
    ("api-key", Parameter::Key),
    ("api_key", Parameter::Key),
    ("apikey", Parameter::Key),
    ("bearer_token", Parameter::Key),
    ("oauth_token", Parameter::Key),
    ("private_token", Parameter::Key),
    ("subscription-key", Parameter::Key),
    ("auth", Parameter::MaybeKey),
    ("key", Parameter::MaybeKey),
    ("token", Parameter::MaybeKey),
    ("sig", Parameter::Signature),
    ("signature", Parameter::Signature),
    ("x-amz-signature", Parameter::Signature),
    ("x-goog-signature", Parameter::Signature),
];

impl Parameter {
    pub(super) fn named(name: &str, bound: &[Arc<Lent>]) -> Option<Self> {
        if bound.iter().any(|lent| lent.credential.query.as_deref() == Some(name)) {
            return Some(Self::Key);
        }
        let known = PARAMETERS.iter().find(|(known, _)| known.eq_ignore_ascii_case(name));
        known.map(|(_, parameter)| *parameter)
    }
}

/// The credentials that are the run's own at one host: stand-ins, what the user passed in, and what the host issued.
pub(crate) struct OwnCredentials<'a> {
    pub(crate) credentials: &'a Credentials,
    pub(crate) issued: &'a Issued,
    pub(crate) host: &'a Host,
    pub(crate) bound: &'a [Arc<Lent>],
}

impl OwnCredentials<'_> {
    /// Names the first place in a request that holds a credential which is not the run's own.
    pub(crate) fn find_foreign(
        &self,
        request: &Parts,
        signature: Option<&Signature>,
    ) -> Option<String> {
        let is_signed = signature.is_some_and(|it| it.has_signer() || self.is_own(it.key_id()));
        for (name, value) in &request.headers {
            if name == COOKIE {
                let login =
                    cookies(value).find(|it| is_login_cookie(it) && !self.is_own_cookie(it));
                if login.is_some() {
                    return Some("a cookie".into());
                }
                continue;
            }
            let is_part_of_signature = signature.is_some_and(|it| it.is_in_header())
                && name == AUTHORIZATION
                && request.headers.get_all(name).iter().count() == 1
                || name == "x-amz-security-token";
            if self.is_for_logins(name)
                && !(is_signed && is_part_of_signature)
                && !self.is_own_login(value)
            {
                return Some(format!("the {name} header"));
            }
        }
        for (name, value) in decoded_parameters(request.uri.query()?) {
            let is_credential = match Parameter::named(&name, self.bound) {
                Some(Parameter::Key) => !is_no_credential(&value),
                Some(Parameter::MaybeKey) => looks_like_a_key(&value),
                // Any host may hand out a download from a bucket, and its signature leaves no room for data.
                Some(Parameter::Signature) => !is_signed && !request.method.is_safe(),
                None => false,
            };
            if is_credential && !self.is_own(&value) && !self.was_issued(Use::InUrl, &value) {
                return Some(format!("the {name} parameter"));
            }
        }
        None
    }

    /// Whether the host gave out the presigned URL that has this signature.
    pub(crate) fn has_issued(&self, signature: &Signature) -> bool {
        self.was_issued(Use::InUrl, signature.value())
    }

    /// Whether a cookie that is not named like a login could still be one. Pages' scripts set many such cookies, so
    /// they are no reason to refuse.
    pub(crate) fn has_doubtful_cookies(&self, headers: &HeaderMap) -> bool {
        headers.get_all(COOKIE).iter().flat_map(cookies).any(|it| self.is_doubtful(it))
    }

    pub(crate) fn drop_doubtful_cookies(&self, headers: &mut HeaderMap) {
        let all = headers.get_all(COOKIE).iter().flat_map(cookies);
        let kept = all.filter(|it| !self.is_doubtful(it)).collect::<Vec<_>>().join(&b"; "[..]);
        match HeaderValue::try_from(kept) {
            Ok(kept) if !kept.is_empty() => headers.insert(COOKIE, kept),
            _ => headers.remove(COOKIE),
        };
    }

    fn is_doubtful(&self, cookie: &[u8]) -> bool {
        cookie_value(cookie).len() >= SHORTEST_KEY && !self.is_own_cookie(cookie)
    }

    fn is_own_cookie(&self, cookie: &[u8]) -> bool {
        self.is_own(cookie_value(cookie))
    }

    /// Some servers read `_` in a header's name as `-`.
    fn is_for_logins(&self, name: &HeaderName) -> bool {
        self.bound.iter().any(|lent| lent.may_be_in_header(name))
            || name.as_str().contains('_')
                && AUTHENTICATION.contains(&name.as_str().replace('_', "-").as_str())
    }

    fn is_own_login(&self, header: &HeaderValue) -> bool {
        if let Some((encoded, login)) = basic(header) {
            return self.is_own(encoded) || self.is_own_basic(&login);
        }
        let words = || header.as_bytes().split(|byte| b" \t,".contains(byte));
        let is_own = |word: &[u8]| self.is_own(word) || self.is_own(cookie_value(word));
        if !words().any(is_own) {
            return words().all(is_no_credential);
        }
        // A server might take a second key that stands beside the run's own. A `name=value` is none.
        let is_setting = |word: &[u8]| word.contains(&b'=') && !word.ends_with(b"=");
        words().all(|word| word.len() < SHORTEST_KEY || is_setting(word) || is_own(word))
    }

    fn is_own_basic(&self, login: &[u8]) -> bool {
        let mut parts = login.splitn(2, |&byte| byte == b':');
        let user = parts.next().unwrap_or_default();
        let password = parts.next().unwrap_or_default();
        if self.is_own(user) {
            return password.len() < SHORTEST_KEY || self.is_own(password);
        }
        // A user's name may look random, but is not a key of the same kind as the password.
        let is_second_key = looks_like_a_key(user) && user.get(..3) == password.get(..3);
        self.is_own(password) && !is_second_key || password.is_empty() && is_no_credential(user)
    }

    fn is_own(&self, text: &[u8]) -> bool {
        self.bound.iter().any(|lent| lent.find_in(text).is_some())
            || self.credentials.known.is_stand_in_or_given(text)
            || self.was_issued(Use::Anywhere, text)
    }

    fn was_issued(&self, place: Use, value: &[u8]) -> bool {
        self.issued.has(self.host, self.bound, place, value)
    }
}

fn is_no_credential(word: &[u8]) -> bool {
    word.is_empty() || NO_CREDENTIAL.iter().any(|it| it.as_bytes().eq_ignore_ascii_case(word))
}

fn looks_like_a_key(text: &[u8]) -> bool {
    text.len() >= SHORTEST_KEY
        && text.iter().any(u8::is_ascii_digit)
        && text.iter().any(u8::is_ascii_alphabetic)
        && text.iter().all(|byte| byte.is_ascii_alphanumeric() || b"-_.=".contains(byte))
}

fn cookies(header: &HeaderValue) -> impl Iterator<Item = &[u8]> {
    header.as_bytes().split(|&byte| byte == b';').map(<[u8]>::trim_ascii)
}

/// The value of `name=value`, without quotes.
pub(super) fn cookie_value(pair: &[u8]) -> &[u8] {
    match pair.splitn(2, |&byte| byte == b'=').last().unwrap_or_default().trim_ascii() {
        [b'"', value @ .., b'"'] | value => value,
    }
}

fn is_login_cookie(cookie: &[u8]) -> bool {
    let name = cookie.split(|&byte| byte == b'=').next().unwrap_or_default();
    let name = String::from_utf8_lossy(name).to_ascii_lowercase();
    cookie_value(cookie).len() >= SHORTEST_SESSION
        && LOGIN_COOKIES.iter().any(|part| name.contains(part))
}

/// The names and values of a query or a form.
pub(super) fn decoded_parameters(
    query: &str,
) -> impl Iterator<Item = (Cow<'_, str>, Cow<'_, [u8]>)> {
    let pairs = query.split('&').filter_map(|parameter| parameter.split_once('='));
    pairs.map(|(name, value)| {
        (percent_decode_str(name).decode_utf8_lossy(), percent_decode_str(value).into())
    })
}
