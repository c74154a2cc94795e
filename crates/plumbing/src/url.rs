//! Splitting a URL into its parts, and the checks of `Host` and `Origin` that keep other sites from a local server.

/// The parts of a URL as they are written. Nothing is decoded or checked, so any text has them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Url<'a> {
    /// What stands before `://`.
    pub scheme: Option<&'a str>,
    /// What stands before the authority's last `@`.
    pub user_info: Option<&'a str>,
    /// The host with its port.
    pub address: &'a str,
    /// An IPv6 address keeps its brackets.
    pub host: &'a str,
    /// What follows the host's colon.
    pub port: Option<&'a str>,
    /// The path, the query and the fragment.
    pub rest: &'a str,
}

const AFTER_AUTHORITY: [char; 3] = ['/', '?', '#'];

impl<'a> Url<'a> {
    /// With no scheme, the text starts with its authority.
    pub fn split(text: &'a str) -> Self {
        let (scheme, after) = match text.split_once("://") {
            Some((scheme, after)) if !scheme.contains(AFTER_AUTHORITY) => (Some(scheme), after),
            _ => (None, text),
        };
        let (authority, rest) = after.split_at(after.find(AFTER_AUTHORITY).unwrap_or(after.len()));
        let (user_info, address) = match authority.rsplit_once('@') {
            Some((user_info, address)) => (Some(user_info), address),
            None => (None, authority),
        };
        let (host, port) = match address.rsplit_once(':') {
            Some((host, port)) if !port.ends_with(']') => (host, Some(port)),
            _ => (address, None),
        };
        Self { scheme, user_info, address, host, port, rest }
    }

    /// The path alone, which may be empty.
    pub fn path(&self) -> &'a str {
        self.rest.split(['?', '#']).next().unwrap_or_default()
    }

    /// Whether the host is a name of the loopback that DNS cannot point elsewhere, and so defeats rebinding.
    pub fn is_loopback(&self) -> bool {
        self.user_info.is_none() && matches!(self.host, "127.0.0.1" | "localhost" | "[::1]")
    }
}

/// Whether an `Origin` header names the server of the `Host` header. A proxy may have changed the scheme.
pub fn is_same_origin(origin: &str, host: &str) -> bool {
    Url::split(origin).scheme.is_some_and(|scheme| origin == format!("{scheme}://{host}"))
}

#[test]
fn each_part_is_found() {
    for (text, host, port, path) in [
        ("https://u:p@w@a.test:8443/x?y#z", "a.test", Some("8443"), "/x"),
        ("http://[::1]/", "[::1]", None, "/"),
        ("http://[::1]:80", "[::1]", Some("80"), ""),
        ("http://a.test#@b.test/", "a.test", None, ""),
        ("a.test/?next=http://b.test", "a.test", None, "/"),
        ("git@a.test:team/repo.git", "a.test", Some("team"), "/repo.git"),
        ("", "", None, ""),
    ] {
        let url = Url::split(text);
        assert_eq!((url.host, url.port, url.path()), (host, port, path), "{text}");
    }
}

#[test]
fn only_the_servers_own_pages_are_of_its_origin() {
    assert!(is_same_origin("https://a.test:1", "a.test:1"));
    for other in ["", "null", "a.test:1", "https://a.test", "https://b.test/://a.test:1"] {
        assert!(!is_same_origin(other, "a.test:1"), "{other}");
    }
}
