//! A sliding window over the planner's requests, shared by all of a user's processes.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileExt;

use pinfold_ledger::Timestamp;
use pinfold_policy::{Dirs, Version};
use serde::Deserialize;
use serde_json::json;

use crate::Error;

pub const USUAL_A_MINUTE: usize = 20;
const MINUTE: i64 = 60_000;

#[derive(Default, Deserialize)]
struct Window {
    #[serde(rename = "version")]
    _version: Version,
    milliseconds: Vec<i64>,
}

/// Counts one request, unless the window is full.
pub fn count_request(dirs: &Dirs, most: usize) -> Result<(), Error> {
    let path = dirs.data.join("planner-requests.json");
    let count = || {
        let mut file =
            File::options().read(true).write(true).create(true).truncate(false).open(&path)?;
        file.lock()?;
        let mut text = String::new();
        file.read_to_string(&mut text)?;
        let window: Window =
            if text.is_empty() { Window::default() } else { serde_json::from_str(&text)? };

        // A clock that was set back must not keep the window shut for longer than a minute.
        let now = Timestamp::now().as_millisecond();
        let mut times: Vec<_> = window.milliseconds.into_iter().map(|time| time.min(now)).collect();
        times.retain(|time| *time > now - MINUTE);
        times.sort_unstable();
        let oldest = times.iter().copied().nth_back(most.saturating_sub(1));
        times.extend(oldest.is_none().then_some(now));
        // One write that covers the old text, so that neither a kill nor a full disk empties the window.
        let new = json!({ "version": 1, "milliseconds": times }).to_string();
        file.write_all_at(format!("{new:0$}", text.len()).as_bytes(), 0)?;
        io::Result::Ok(oldest.map(|oldest| (oldest + MINUTE - now).unsigned_abs().div_ceil(1000)))
    };
    match count() {
        Ok(wait) => wait.map_or(Ok(()), |seconds| Err(Error::TooOften { most, seconds })),
        Err(source) => Err(Error::Window { path, source }),
    }
}
