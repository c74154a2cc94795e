//! Paths among the hub's own files.

use crate::identity::Identity;
use crate::{Code, Result};

/// The directories that show the hub's state, and hold no stored file.
pub const VIEW_TOPS: [&str; 3] = ["etc", "proc", "sys"];

pub fn is_in_view(path: &str) -> bool {
    path.split('/').nth(1).is_some_and(|top| VIEW_TOPS.contains(&top))
}

/// An absolute path with no `.` or `..`. A relative one starts in the caller's home.
pub fn resolve(who: &Identity, path: &str) -> Result<String> {
    let mut parts =
        if path.starts_with('/') { Vec::new() } else { vec!["home", &who.principal.name] };
    for part in path.strip_prefix("~/").unwrap_or(if path == "~" { "" } else { path }).split('/') {
        match part {
            "" | "." => {}
            ".." => drop(parts.pop()),
            name => parts.push(name),
        }
    }
    if path.len() > 1024 || path.contains(char::is_control) {
        return Err(
            Code::Invalid.because("a path has at most 1,024 bytes, and no control character")
        );
    }
    Ok(format!("/{}", parts.join("/")))
}

/// The user in whose home a path lies.
pub fn home_of(path: &str) -> Option<&str> {
    Some(path.strip_prefix("/home/")?.split_once('/')?.0)
}
