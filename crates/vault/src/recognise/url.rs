//! Finding the credential in a URL.

use std::net::IpAddr;
use std::ops::Range;

use zeroize::Zeroizing;

/// A URL as people write them in settings, which a strict parser would often refuse.
#[derive(Debug)]
pub struct Url<'a> {
    text: &'a str,
    pub scheme: &'a str,
    /// The host, with its port if it has one.
    pub authority: &'a str,
    /// The path and the query.
    pub rest: &'a str,
    /// Where the password is, or the user name if it stands alone, as a token does.
    pub credential: Option<Range<usize>>,
    pub has_password: bool,
}

impl<'a> Url<'a> {
    pub fn parse(text: &'a str) -> Option<Self> {
        let (scheme, after) = text.split_once("://")?;
        if scheme.is_empty() || !scheme.chars().all(is_in_scheme) {
            return None;
        }
        let end_of_authority = |text: &str| text.find(['/', '?', '#']).unwrap_or(text.len());
        let first = after.get(..end_of_authority(after))?;
        // What follows the colon is no port, so it is a password with an unescaped `/`, `?` or `#`.
        let runs_on = !first.ends_with(']')
            && first.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_err());
        let at = first.rfind('@').or_else(|| after.find('@').filter(|_| runs_on));

        let start = scheme.len() + "://".len();
        let colon = at.and_then(|at| after.get(..at)?.find(':').filter(|colon| colon + 1 < at));
        let credential = at.map(|at| match colon {
            Some(colon) => start + colon + 1..start + at,
            None => start..start + after.get(..at).map_or(at, |it| it.trim_end_matches(':').len()),
        });
        let after = after.get(at.map_or(0, |at| at + 1)..)?;
        let (authority, rest) = after.split_at_checked(end_of_authority(after))?;
        Some(Self { text, scheme, authority, rest, credential, has_password: colon.is_some() })
    }

    pub fn host(&self) -> &'a str {
        pinfold_plumbing::url::Url::split(self.authority).host
    }

    /// The user name before a password.
    pub fn user(&self) -> Option<&'a str> {
        let password = self.credential.as_ref().filter(|_| self.has_password)?;
        self.text.get(self.scheme.len() + "://".len()..password.start - 1)
    }

    /// The credential as a client would send it.
    pub fn decoded_credential(&self) -> Option<Zeroizing<Vec<u8>>> {
        let written = self.text.get(self.credential.clone()?)?;
        // It never grows, and so leaves no copy behind.
        let mut decoded = Zeroizing::new(Vec::with_capacity(written.len()));
        decoded.extend(percent_encoding::percent_decode_str(written));
        Some(decoded)
    }
}

/// With `:`, as in `jdbc:mysql`.
fn is_in_scheme(c: char) -> bool {
    c.is_ascii_alphanumeric() || "+-.:".contains(c)
}

/// The URLs in a text, with their offsets. Each ends at white space, a quote or the next.
pub fn urls(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let start_of =
        |(at, _)| text.get(..at).map_or(0, |before| before.trim_end_matches(is_in_scheme).len());
    let mut starts = text.match_indices("://").map(start_of).peekable();
    std::iter::from_fn(move || {
        let start = starts.next()?;
        let url = text.get(start..starts.peek().copied().unwrap_or(text.len()))?;
        Some((start, url.split(|c: char| c.is_whitespace() || "\"'".contains(c)).next()?))
    })
}

/// Whether `host`, with or without a port, is this machine.
pub fn is_local(host: &str) -> bool {
    let local = |host: &str| {
        let host = host.trim_matches(['[', ']']).to_ascii_lowercase();
        let address = host.parse::<IpAddr>();
        host == "localhost"
            || host.ends_with(".localhost")
            || address.is_ok_and(|address| address.is_loopback() || address.is_unspecified())
    };
    local(host)
        || host
            .rsplit_once([':', ','])
            .is_some_and(|(host, port)| local(host) && port.parse::<u16>().is_ok())
}
