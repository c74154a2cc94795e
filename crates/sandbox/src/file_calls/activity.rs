//! When the run had a call under way.
//!
//! A program can change a call's path after it was read, but it cannot change a file with no call at all. So what
//! appears while none is under way is not the run's.

use std::collections::HashMap;
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::Duration;

use pinfold_plumbing::lock;
use rustix::time::{ClockId, clock_gettime};

/// A call takes microseconds, and its thread is looked at after this long, and then less and less often.
const FIRST_LOOK: Duration = Duration::from_micros(500);
const LONGEST_PAUSE: Duration = Duration::from_millis(64);
/// In nanoseconds. Periods that are closer than this are joined.
const SHORTEST_GAP: i64 = 1_000_000;

#[derive(Default)]
pub struct Activity {
    calls: Mutex<Calls>,
    has_calls: Condvar,
}

#[derive(Default)]
struct Calls {
    /// By thread.
    under_way: HashMap<i32, Call>,
    /// From when to when, in order.
    periods: Vec<(i64, i64)>,
    count: u64,
    has_checker: bool,
    /// Waking a thread takes a system call, even if it is not waiting.
    is_checker_waiting: bool,
}

struct Call {
    number: u64,
    /// By the coarse clock, which no time that it gives a file is behind.
    began: i64,
    /// Until the kernel has its answer, its thread sleeps although the call is not over.
    is_answered: bool,
    /// How many reads and writes its thread had made, when it was first looked at.
    transfers: Option<u64>,
}

/// In nanoseconds since 1970.
fn now(clock: ClockId) -> i64 {
    let time = clock_gettime(clock);
    time.tv_sec.saturating_mul(1_000_000_000).saturating_add(time.tv_nsec)
}

/// A thread that runs, or waits for a disk, may still be in its call.
fn may_be_in_call(thread: i32) -> bool {
    let stat = std::fs::read(format!("/proc/{thread}/task/{thread}/stat")).unwrap_or_default();
    matches!(stat.rsplit(|byte| *byte == b')').next(), Some([b' ', b'R' | b'D', ..]))
}

/// How many calls that read or write a thread has made.
fn transfers_of(thread: i32) -> Option<u64> {
    let counts = std::fs::read_to_string(format!("/proc/{thread}/task/{thread}/io")).ok()?;
    let lines = counts.lines().filter(|line| line.starts_with("sysc"));
    lines.map(|line| line.rsplit(' ').next()?.parse::<u64>().ok()).sum()
}

impl Calls {
    fn end(&mut self, thread: i32) {
        let Some(call) = self.under_way.remove(&thread) else { return };
        let periods = &mut self.periods;
        let mut began = call.began;
        while let Some((from, _)) = periods.pop_if(|(_, to)| *to + SHORTEST_GAP >= began) {
            began = began.min(from);
        }
        periods.push((began, now(ClockId::Realtime)));
    }
}

impl Activity {
    /// Any call of a thread's shows that its last is over.
    pub(super) fn heard_from(&self, thread: i32) {
        lock(&self.calls).end(thread);
    }

    /// Just before a call is let proceed. Returns its number.
    pub(super) fn begin(&self, thread: i32) -> u64 {
        let mut calls = lock(&self.calls);
        calls.count += 1;
        let number = calls.count;
        calls.under_way.insert(
            thread,
            Call {
                number,
                began: now(ClockId::RealtimeCoarse),
                is_answered: false,
                transfers: None,
            },
        );
        number
    }

    pub(super) fn answered(self: &Arc<Self>, thread: i32, number: u64) {
        let mut calls = lock(&self.calls);
        if let Some(call) = calls.under_way.get_mut(&thread).filter(|call| call.number == number) {
            call.is_answered = true;
        }
        if !calls.has_checker {
            let this = Arc::clone(self);
            calls.has_checker =
                std::thread::Builder::new().spawn(move || this.look_for_ever()).is_ok();
        }
        if calls.is_checker_waiting {
            self.has_calls.notify_one();
        }
    }

    fn look_for_ever(&self) {
        let mut pause = FIRST_LOOK;
        let mut seen = 0;
        loop {
            let is_idle = |calls: &mut Calls| {
                calls.is_checker_waiting = calls.under_way.is_empty();
                calls.is_checker_waiting
            };
            let calls = self.has_calls.wait_while(lock(&self.calls), is_idle);
            let count = calls.unwrap_or_else(PoisonError::into_inner).count;
            // Only a few calls at a time leave gaps that are worth finding.
            pause = if (1..4).contains(&(count - seen)) {
                FIRST_LOOK
            } else {
                (pause * 2).min(LONGEST_PAUSE)
            };
            seen = count;
            std::thread::sleep(pause);
            self.look();
        }
    }

    fn look(&self) {
        let answered =
            |(thread, call): (&i32, &Call)| call.is_answered.then_some((*thread, call.number));
        let answered: Vec<_> = lock(&self.calls).under_way.iter().filter_map(answered).collect();
        for (thread, number) in answered {
            let is_busy = may_be_in_call(thread);
            let transfers = is_busy.then(|| transfers_of(thread)).flatten();
            let mut calls = lock(&self.calls);
            let Some(call) = calls.under_way.get_mut(&thread).filter(|call| call.number == number)
            else {
                continue;
            };
            let has_gone_on = call.transfers.zip(transfers).is_some_and(|(first, now)| now > first);
            call.transfers = call.transfers.or(transfers);
            if !is_busy || has_gone_on {
                calls.end(thread);
            }
        }
    }

    /// Counts what this thread does on the run's behalf as one of its calls.
    pub fn during<T>(&self, change: impl FnOnce() -> T) -> T {
        let thread = rustix::thread::gettid().as_raw_nonzero().get();
        self.begin(thread);
        let result = change();
        self.heard_from(thread);
        result
    }

    /// Whether a call may have been under way at some moment between two times, in nanoseconds
    /// since 1970.
    pub fn had(&self, from: i64, to: i64) -> bool {
        let calls = lock(&self.calls);
        let periods = &calls.periods;
        let next = periods.get(periods.partition_point(|(_, ended)| *ended < from));
        next.is_some_and(|(began, _)| *began <= to)
            || calls.under_way.values().any(|call| call.began <= to)
    }
}
