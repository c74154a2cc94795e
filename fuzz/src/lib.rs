//! What the targets share.
//!
//! A target compiles a private parser in by its path, so the product holds nothing for the sake of fuzzing.

use std::io;
use std::path::Path;
use std::pin::Pin;
use std::sync::LazyLock;
use std::task::{self, Poll};
use std::time::Duration;

use pinfold_policy::Dirs;
use pinfold_shell::{Context, Surroundings};
use rustix::time::{ClockId, clock_gettime};
use tokio::io::{AsyncRead, ReadBuf};
use tokio::runtime::{Builder, Runtime};

/// Generous, since coverage counters and debug assertions slow everything several times over.
const PATIENCE: Duration = Duration::from_secs(5);

/// Fails if `work` is slow. It counts the processor's time, so a busy machine raises no alarm.
pub fn in_time<T>(work: impl FnOnce() -> T) -> T {
    let now = || Duration::try_from(clock_gettime(ClockId::ThreadCPUTime)).unwrap();
    let start = now();
    let result = work();
    let taken = now() - start;
    assert!(taken < PATIENCE, "took {taken:?}");
    result
}

/// Splits off an input's first byte, which chooses one of `ways` to use the rest.
pub fn choose(input: &mut &[u8], ways: u8) -> u8 {
    input.split_off_first().map_or(0, |byte| byte % ways)
}

/// Splits off the size of the pieces in which the rest arrives.
pub fn piece_size(input: &mut &[u8]) -> usize {
    usize::from(choose(input, 64)) + 1
}

/// Repeats what stands between two bytes 0xff, so that a short input can show a cost that grows too fast.
/// That is slow, so only an input that starts with `<stretch>` gets it.
pub fn stretched(input: &[u8]) -> Vec<u8> {
    let Some(input) = input.strip_prefix(b"<stretch>") else { return input.into() };
    let parts = || input.split(|byte| *byte == 0xff);
    let repeated: usize = parts().skip(1).step_by(2).map(<[u8]>::len).sum();
    let times = ((256usize << 10).saturating_sub(input.len()) / repeated.max(1)).min(4000);
    parts().zip([1, times].into_iter().cycle()).flat_map(|(part, n)| part.repeat(n)).collect()
}

pub fn contains(bytes: &[u8], part: &[u8]) -> bool {
    memchr::memmem::find(bytes, part).is_some()
}

pub fn block_on<T>(future: impl Future<Output = T>) -> T {
    static RUNTIME: LazyLock<Runtime> =
        LazyLock::new(|| Builder::new_current_thread().enable_time().build().unwrap());
    RUNTIME.block_on(future)
}

/// A stream that gives its bytes a piece at a time.
pub struct Trickle {
    bytes: bytes::Bytes,
    piece: usize,
}

impl Trickle {
    pub fn new(bytes: &[u8], piece: usize) -> Self {
        Self { bytes: bytes.to_vec().into(), piece }
    }
}

impl AsyncRead for Trickle {
    fn poll_read(
        mut self: Pin<&mut Self>,
        _: &mut task::Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let length = self.piece.min(self.bytes.len()).min(buffer.remaining());
        buffer.put_slice(&self.bytes.split_to(length));
        Poll::Ready(Ok(()))
    }
}

/// Gives one answer to every question.
struct Always(bool);

impl Surroundings for Always {
    fn undo_covers(&self, _: &Path) -> bool {
        self.0
    }
    fn git_has(&self, _: &Path) -> bool {
        self.0
    }
    fn git_tracks_sources_in(&self, _: &Path) -> bool {
        self.0
    }
    fn git_runs_programs(&self, _: &Path) -> bool {
        !self.0
    }
}

/// A workspace that does not exist, in a run or on a bare host.
pub fn context(confined: bool) -> Context<'static> {
    static DIRS: LazyLock<Dirs> =
        LazyLock::new(|| Dirs::under("/absent/home".into(), Path::new("/absent/pinfold")));
    let workspace = Path::new("/absent/home/project");
    let surroundings = if confined { &Always(true) } else { &Always(false) };
    Context { dirs: &DIRS, cwd: workspace, workspace, writable: &[], confined, surroundings }
}
