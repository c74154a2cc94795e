//! Times and ages, as a person writes them to search or prune the record.

use std::time::Duration;

use jiff::{Timestamp, civil::DateTime, tz::TimeZone};
use pinfold_policy::text::parse_duration;

/// Whoever writes a bare `90` for an age means days, a year or a Unix time, and hardly seconds.
pub fn parse_age(text: &str) -> Result<Duration, &'static str> {
    let age = parse_duration(text).ok().filter(|_| text.ends_with(char::is_alphabetic));
    age.ok_or("write an age with its unit, such as 90d")
}

/// Reads RFC 3339, a local date or time, or an age.
pub fn parse_time(text: &str) -> Result<Timestamp, &'static str> {
    let local = || text.parse::<DateTime>().ok()?.to_zoned(TimeZone::system()).ok();
    (text.parse().ok())
        .or_else(|| Some(local()?.timestamp()))
        .or_else(|| Timestamp::now().checked_sub(parse_age(text).ok()?).ok())
        .ok_or(
            "write an age such as 30m or 7d, or a time such as 2027-01-31 or \"2027-01-31 14:00\"",
        )
}
