//! `grep`, `find` and `ls`, on ripgrep's libraries.

use std::collections::BinaryHeap;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::Instant;

use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use grep_searcher::{BinaryDetection, Searcher, SearcherBuilder, Sink, SinkContext, SinkMatch};
use ignore::overrides::{Override, OverrideBuilder};
use ignore::{DirEntry, WalkBuilder, WalkState};
use pinfold_policy::text::{counted, size, visible_path};
use rustix::fs::{CWD, OFlags};

use super::Failure;
use super::files::{cannot, open, short};
use crate::jobs::{Find, Grep, List, SEARCH_TIME, SHOWN_BYTES};
use crate::lock;

const SHOWN_LINE: usize = 500;
/// A file with a longer line is not searched.
const LONGEST_LINE: usize = 64 << 20;

pub fn grep(job: &Grep) -> Result<String, Failure> {
    let matcher = RegexMatcherBuilder::new()
        .case_insensitive(job.ignore_case)
        .fixed_strings(job.literal)
        .multi_line(true)
        .crlf(true)
        .line_terminator(Some(b'\n'))
        .build(&job.pattern)
        .map_err(|error| {
            Failure::Told(format!("{error}\nSet `literal` to search for the text as it is."))
        })?;
    let (walk, glob) = walker(&job.path, job.glob.as_deref(), job.include_ignored)?;
    let search = Search {
        limit: job.limit,
        deadline: Instant::now() + SEARCH_TIME,
        matches: 0.into(),
        bytes: 0.into(),
        unreadable: 0.into(),
        is_late: false.into(),
        found: Mutex::default(),
    };
    walk.build_parallel().run(|| {
        let search = &search;
        let glob = &glob;
        let matcher = matcher.clone();
        let mut searcher = SearcherBuilder::new()
            .binary_detection(BinaryDetection::quit(0))
            .heap_limit(Some(LONGEST_LINE))
            .before_context(job.context.into())
            .after_context(job.context.into())
            .build();
        Box::new(move |entry| {
            let is_wanted = |entry: &DirEntry| {
                entry.file_type().is_some_and(|kind| kind.is_file())
                    && (entry.depth() == 0 || !glob.matched(entry.path(), false).is_ignore())
            };
            let was_read = entry.is_ok_and(|entry| {
                !is_wanted(&entry) || search.file(&mut searcher, &matcher, entry.path()).is_ok()
            });
            if !was_read {
                search.unreadable.fetch_add(1, Relaxed);
            }
            if search.cut_short().is_some() { WalkState::Quit } else { WalkState::Continue }
        })
    });
    let mut found = std::mem::take(&mut *lock(&search.found));
    found.sort();
    let note = search.cut_short().or_else(|| unreadable(search.unreadable.load(Relaxed)));
    Ok(conclude(found.into_iter().map(|(_, lines)| lines).collect(), "No matches.", note))
}

/// What the threads of one search share.
struct Search {
    limit: usize,
    deadline: Instant,
    matches: AtomicUsize,
    bytes: AtomicUsize,
    unreadable: AtomicUsize,
    is_late: AtomicBool,
    found: Mutex<Vec<(PathBuf, String)>>,
}

impl Search {
    fn file(&self, searcher: &mut Searcher, matcher: &RegexMatcher, path: &Path) -> io::Result<()> {
        let mut hits = Hits { search: self, path, lines: String::new() };
        let searched = searcher.search_reader(matcher, Timed(File::open(path)?, self), &mut hits);
        if !hits.lines.is_empty() {
            lock(&self.found).push((path.into(), hits.lines));
        }
        searched
    }

    fn cut_short(&self) -> Option<String> {
        let results = self.matches.load(Relaxed);
        let bytes = self.bytes.load(Relaxed);
        cut_short(results, self.limit, bytes, self.is_late.load(Relaxed))
    }
}

/// A file that ends when the search's time is up.
struct Timed<'a>(File, &'a Search);

impl Read for Timed<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if Instant::now() > self.1.deadline {
            self.1.is_late.store(true, Relaxed);
            return Err(io::ErrorKind::TimedOut.into());
        }
        self.0.read(buffer)
    }
}

struct Hits<'a> {
    search: &'a Search,
    path: &'a Path,
    lines: String,
}

impl Hits<'_> {
    /// Says whether there was room.
    fn add(&mut self, number: Option<u64>, mark: char, line: &[u8]) -> bool {
        let line = line.trim_ascii_end();
        let (line, cut) =
            line.split_at_checked(SHOWN_LINE).map_or((line, ""), |(start, _)| (start, " [...]"));
        let path = visible_path(self.path);
        let number = number.unwrap_or_default();
        let path = path.strip_prefix("./").unwrap_or(&path);
        let line = format!("{path}{mark}{number}{mark}{}{cut}\n", String::from_utf8_lossy(line));
        let fits = self.search.bytes.fetch_add(line.len(), Relaxed) + line.len() <= SHOWN_BYTES;
        self.lines.extend(fits.then_some(line));
        fits
    }
}

impl Sink for Hits<'_> {
    type Error = io::Error;

    fn matched(&mut self, _: &Searcher, line: &SinkMatch<'_>) -> io::Result<bool> {
        let is_wanted = self.search.matches.fetch_add(1, Relaxed) < self.search.limit;
        Ok(is_wanted && self.add(line.line_number(), ':', line.bytes()))
    }

    fn context(&mut self, _: &Searcher, line: &SinkContext<'_>) -> io::Result<bool> {
        Ok(self.add(line.line_number(), '-', line.bytes()))
    }
}

pub fn find(job: &Find) -> Result<String, Failure> {
    let (mut walk, glob) = walker(&job.path, job.pattern.as_deref(), job.include_ignored)?;
    let deadline = Instant::now() + SEARCH_TIME;
    let mut lines = String::new();
    let mut results = 0;
    let mut failures = 0;
    let mut note = None;
    for entry in walk.sort_by_file_name(Ord::cmp).build() {
        let Ok(entry) = entry.inspect_err(|_| failures += 1) else { continue };
        let is_directory = entry.file_type().is_some_and(|kind| kind.is_dir());
        let matched = glob.matched(entry.path(), is_directory);
        let is_wanted = !(is_directory && entry.depth() == 0)
            && (matched.is_whitelist() || glob.num_whitelists() == 0 && !matched.is_ignore());
        let path = entry.path().strip_prefix(".").unwrap_or(entry.path());
        let line = if is_wanted { line_for(path, is_directory) } else { String::new() };
        results += usize::from(is_wanted);
        note = cut_short(results, job.limit, lines.len() + line.len(), Instant::now() > deadline);
        if note.is_some() {
            break;
        }
        lines += &line;
    }
    Ok(conclude(lines, "No files match.", note.or_else(|| unreadable(failures))))
}

pub fn list(job: &List) -> Result<String, Failure> {
    let listed = || {
        open(CWD, &job.path, OFlags::DIRECTORY)?;
        // Only the names that will be shown are kept, however large the directory.
        let mut first = BinaryHeap::new();
        let mut total = 0;
        for entry in std::fs::read_dir(&job.path)? {
            let entry = entry?;
            first.push(line_for(entry.file_name().as_ref(), entry.file_type()?.is_dir()));
            total += 1;
            if first.len() > job.limit {
                first.pop();
            }
        }
        let mut lines = first.into_sorted_vec();
        let mut bytes = 0;
        lines.retain(|line| {
            bytes += line.len();
            bytes <= SHOWN_BYTES
        });
        let note = (total > lines.len())
            .then(|| format!("These are the first {} of {total} entries", lines.len()));
        Ok(conclude(lines.concat(), "The directory is empty.", note))
    };
    listed().map_err(cannot("list", &job.path))
}

/// A walk that follows no link, and takes in hidden files but not git's own.
fn walker(
    path: &str,
    glob: Option<&str>,
    include_ignored: bool,
) -> Result<(WalkBuilder, Override), Failure> {
    open(CWD, path, OFlags::RDONLY).map_err(cannot("search", path))?;
    let root = short(Path::new(path));
    let mut globs = OverrideBuilder::new(root);
    let glob =
        (glob.iter().try_for_each(|glob| globs.add(glob.trim_start_matches("./")).map(drop)))
            .and_then(|()| globs.build())
            .map_err(|error| Failure::Told(error.to_string()))?;
    let mut walk = WalkBuilder::new(root);
    walk.standard_filters(!include_ignored).hidden(false);
    walk.filter_entry(|entry| entry.file_name() != ".git");
    Ok((walk, glob))
}

fn line_for(path: &Path, is_directory: bool) -> String {
    visible_path(path) + if is_directory { "/\n" } else { "\n" }
}

fn cut_short(results: usize, limit: usize, bytes: usize, is_late: bool) -> Option<String> {
    let (after, advice) = match () {
        () if bytes > SHOWN_BYTES => (size(SHOWN_BYTES as u64), ""),
        () if results > limit => (counted(limit, "result"), ", or raise `limit`"),
        () if is_late => (format!("{SEARCH_TIME:?}"), ""),
        () => return None,
    };
    Some(format!("Stopped after {after}. Narrow the search{advice}"))
}

fn unreadable(count: usize) -> Option<String> {
    (count > 0).then(|| format!("{} could not be read", counted(count, "path")))
}

fn conclude(lines: String, if_none: &str, note: Option<String>) -> String {
    let lines = if lines.is_empty() { format!("{if_none}\n") } else { lines };
    lines + &note.map(|note| format!("[{note}.]")).unwrap_or_default()
}
