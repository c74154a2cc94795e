//! A debug log that any crate can write to. Until a program starts it, a line costs one comparison.

use std::fmt::Arguments;
use std::fs::File;
use std::io::Write;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::OnceLock;

/// Makes the text to write for a message from a module, line end included.
pub type Render = fn(output: &File, module: &str, message: &str) -> String;

static LOG: OnceLock<(File, Render)> = OnceLock::new();

/// Writes a line to the debug log. The arguments are evaluated only if the log is on.
///
/// They may hold untrusted text. They must not hold a file's content, a variable's value or a command line.
#[macro_export]
macro_rules! debug {
    ($($message:tt)+) => {
        if $crate::log::is_on() {
            $crate::log::write(module_path!(), format_args!($($message)+));
        }
    };
}

/// Only the first call counts.
pub fn start(output: File, render: Render) {
    let _ = LOG.set((output, render));
}

/// Whether the log has been started.
#[inline]
pub fn is_on() -> bool {
    LOG.get().is_some()
}

/// What a forked child must keep open to go on logging.
pub fn descriptor() -> Option<BorrowedFd<'static>> {
    LOG.get().map(|(output, _)| output.as_fd())
}

#[cold]
#[doc(hidden)]
pub fn write(module: &str, message: Arguments<'_>) {
    if let Some((output, render)) = LOG.get() {
        // One write, so that the lines of threads and processes do not mix.
        let _ = (&*output).write_all(render(output, module, &message.to_string()).as_bytes());
    }
}
