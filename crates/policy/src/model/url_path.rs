//! The ways a server may read a request's path. Rules must pass every one of them.

use percent_encoding::percent_decode;

/// Some chains of servers decode more than once.
const MAX_DECODINGS: usize = 3;

/// A URL's path in the two ways that a server may read it, so that no spelling passes a rule.
#[derive(Debug, PartialEq, Eq)]
pub struct UrlPath {
    /// Only the escapes that never matter are decoded.
    pub literal: String,
    /// Everything is decoded, `\` is `/`, and `;parameters` and empty segments are gone.
    pub normal: String,
    /// It has dot segments or control characters, which servers resolve in too many ways to judge.
    pub ambiguous: bool,
}

impl UrlPath {
    /// Reads a path that has no query.
    pub fn of(path: &str) -> Self {
        let mut decoded = path.as_bytes().to_vec();
        let settled = (0..=MAX_DECODINGS).any(|_| match percent_decode(&decoded).into() {
            std::borrow::Cow::Borrowed(_) => true,
            std::borrow::Cow::Owned(again) => {
                decoded = again;
                false
            }
        });
        let decoded = String::from_utf8_lossy(&decoded);
        let mut ambiguous =
            !settled || !path.starts_with('/') || decoded.contains(char::is_control);

        let mut normal = String::with_capacity(decoded.len());
        for segment in decoded.split(['/', '\\']).filter_map(|segment| segment.split(';').next()) {
            match segment.trim_end() {
                "" => {}
                "." => ambiguous = true,
                ".." => {
                    ambiguous = true;
                    normal.truncate(normal.rfind('/').unwrap_or(0));
                }
                _ => normal.extend(["/", segment]),
            }
        }
        if normal.is_empty() || decoded.ends_with('/') {
            normal.push('/');
        }
        Self { literal: decode_unreserved(path), normal, ambiguous }
    }
}

fn decode_unreserved(path: &str) -> String {
    let mut pieces = path.split('%');
    let mut literal = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let escape = piece
            .split_at_checked(2)
            .and_then(|(hex, rest)| Some((u8::from_str_radix(hex, 16).ok()?, rest)));
        match escape {
            Some((byte, rest)) if byte.is_ascii_alphanumeric() || b"-._~".contains(&byte) => {
                literal.push(byte.into());
                literal.push_str(rest);
            }
            _ => literal.extend(["%", piece]),
        }
    }
    literal
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings_of_one_path_meet() {
        for path in [
            "/admin/x",
            "//admin//x",
            "/%61dmin/x",
            "/admin;a=1/x",
            "/admin%2fx",
            "/admin%5Cx",
            "/%2561dmin/x",
        ] {
            let readings = UrlPath::of(path);
            assert_eq!(
                (readings.normal.as_str(), readings.ambiguous),
                ("/admin/x", false),
                "{path}"
            );
        }
    }

    #[test]
    fn the_literal_reading_keeps_what_may_matter() {
        assert_eq!(UrlPath::of("/%70ub%2fx;a/100%").literal, "/pub%2fx;a/100%");
        assert_eq!(UrlPath::of("/pub/").normal, "/pub/");
        assert_eq!(UrlPath::of("/").normal, "/");
    }

    #[test]
    fn dot_segments_are_ambiguous_however_spelt() {
        for path in [
            "/pub/../x",
            "/pub/..;a/x",
            "/pub/%2e%2E/x",
            "/pub/..%2fx",
            "/pub/..\\x",
            "/pub/%252e%252e/x",
            "/./x",
        ] {
            let readings = UrlPath::of(path);
            assert_eq!((readings.normal.as_str(), readings.ambiguous), ("/x", true), "{path}");
        }
        assert!(UrlPath::of("/pub/x%00.txt").ambiguous);
        assert!(!UrlPath::of("/pub/..x/a..b/.well-known").ambiguous);
    }
}
