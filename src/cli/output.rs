//! Writing a command's results to stdout.

use std::error::Error;
use std::io::{self, BufWriter, Write};

use serde::Serialize;

/// Buffered stdout. Flush it, to hear of a full disk.
pub fn stdout() -> impl Write {
    BufWriter::new(io::stdout().lock())
}

/// One line of `--json` output.
pub fn json_line(out: &mut impl Write, value: &impl Serialize) -> io::Result<()> {
    serde_json::to_writer(&mut *out, value)?;
    out.write_all(b"\n")
}

/// Prints a command's one result, as JSON or as text.
pub fn result(as_json: bool, value: &impl Serialize, text: &str) -> io::Result<()> {
    let mut out = stdout();
    if as_json {
        json_line(&mut out, value)?
    } else {
        writeln!(out, "{text}")?
    }
    out.flush()
}

/// Whether an error only says that the output was piped to something like `head`.
pub fn reader_left(error: &(dyn Error + 'static)) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}
