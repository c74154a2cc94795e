//! Times in nanoseconds since 1970, as files carry them.

use std::os::fd::AsFd;

use rustix::fs::{AtFlags, Stat, StatxFlags};
use rustix::time::{ClockId, clock_gettime};

pub const SECOND: i64 = 1_000_000_000;
pub const DAY: i64 = 86_400 * SECOND;

fn join(seconds: i64, nanoseconds: i64) -> i64 {
    seconds.saturating_mul(SECOND).saturating_add(nanoseconds)
}

/// No file that has changed so far has a later time.
pub fn now() -> i64 {
    let time = clock_gettime(ClockId::Realtime);
    join(time.tv_sec, time.tv_nsec)
}

/// No file that changes from here on gets an earlier time.
pub fn tick() -> i64 {
    let time = clock_gettime(ClockId::RealtimeCoarse);
    join(time.tv_sec, time.tv_nsec)
}

/// When a file was made, if its file system says.
pub fn born(file: impl AsFd) -> Option<i64> {
    let found = rustix::fs::statx(file, c"", AtFlags::EMPTY_PATH, StatxFlags::BTIME).ok()?;
    let is_known = found.stx_mask & StatxFlags::BTIME.bits() != 0;
    is_known.then(|| join(found.stx_btime.tv_sec, found.stx_btime.tv_nsec.into()))
}

/// When a file last changed in any way. Unlike its mtime, no program can set this.
pub fn changed(stat: &Stat) -> i64 {
    join(stat.st_ctime, stat.st_ctime_nsec as i64)
}

pub fn modified(stat: &Stat) -> i64 {
    join(stat.st_mtime, stat.st_mtime_nsec as i64)
}
