//! Running a program's part outside, for a caller inside: arguments and input go out over the control
//! socket, and output and a status come back.
//!
//! The caller sends its arguments as one line of JSON, then its input. The reply is frames of a
//! stream's number, a length and that many bytes; stream 0 carries the status, and is the last.

use std::error::Error;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::sync::Mutex;

use pinfold_plumbing::lock;
use pinfold_policy::text::visible_lines;

use crate::control;

const STATUS: u8 = 0;
pub(super) const STDOUT: u8 = 1;
pub(super) const STDERR: u8 = 2;
const LONGEST_ARGUMENTS: u64 = 64 * 1024;

/// From inside a run: stands in for the program behind `service`, and returns the status to exit with.
pub fn call(service: &str, arguments: &[String]) -> io::Result<u8> {
    let mut stream = control::call(service)?;
    writeln!(stream, "{}", serde_json::Value::from(arguments))?;
    let input = stream.try_clone()?;
    std::thread::spawn(move || {
        let _ = copy(&mut io::stdin(), &mut &input);
        input.shutdown(Shutdown::Write)
    });
    loop {
        let mut head = [0; 3];
        stream.read_exact(&mut head)?;
        let [number, length @ ..] = head;
        let mut bytes = vec![0; u16::from_be_bytes(length).into()];
        stream.read_exact(&mut bytes)?;
        match number {
            STDOUT => io::stdout().write_all(&bytes).and_then(|()| io::stdout().flush())?,
            STDERR => io::stderr().write_all(&bytes)?,
            _ => return Ok(bytes.first().copied().unwrap_or(1)),
        }
    }
}

/// Unlike `io::copy`, this never splices, which holds a pipe's lock while it waits.
pub(super) fn copy(from: &mut dyn Read, to: &mut dyn Write) -> io::Result<()> {
    let mut buffer = vec![0; u16::MAX.into()];
    loop {
        let length = from.read(&mut buffer)?;
        match buffer.get(..length) {
            Some([]) | None => return Ok(()),
            Some(bytes) => to.write_all(bytes)?,
        }
    }
}

/// A status, or what the caller is told went wrong.
pub(crate) type Served = Result<u8, Box<dyn Error>>;

pub(crate) struct Call<'a> {
    pub arguments: Vec<String>,
    pub input: BufReader<&'a UnixStream>,
    pub reply: &'a Reply<'a>,
}

pub(crate) struct Reply<'a> {
    stream: &'a UnixStream,
    turn: Mutex<()>,
}

impl Reply<'_> {
    pub fn send(&self, number: u8, bytes: &[u8]) -> io::Result<()> {
        let _turn = lock(&self.turn);
        let mut stream = self.stream;
        bytes.chunks(u16::MAX.into()).try_for_each(|chunk| {
            stream.write_all(&[&[number], &(chunk.len() as u16).to_be_bytes()[..], chunk].concat())
        })
    }

    /// Sends all that a program writes to one of its streams.
    pub fn forward(&self, number: u8, from: Option<impl Read>) -> io::Result<()> {
        from.map_or(Ok(()), |mut from| copy(&mut from, &mut Stream(self, number)))
    }

    /// Ends the caller's input, and so any wait for it.
    pub fn stop_reading(&self) {
        let _ = self.stream.shutdown(Shutdown::Read);
    }
}

struct Stream<'a>(&'a Reply<'a>, u8);

impl Write for Stream<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.send(self.1, bytes).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub(crate) fn serve(stream: &UnixStream, service: impl FnOnce(Call) -> Served) -> io::Result<()> {
    let mut input = BufReader::new(stream);
    let mut line = String::new();
    input.by_ref().take(LONGEST_ARGUMENTS).read_line(&mut line)?;
    let reply = Reply { stream, turn: Mutex::new(()) };
    let status = service(Call { arguments: serde_json::from_str(&line)?, input, reply: &reply })
        .or_else(|error| {
            reply
                .send(
                    STDERR,
                    format!("pinfold: {}\n", visible_lines(&error.to_string())).as_bytes(),
                )
                .map(|()| 1)
        })?;
    reply.send(STATUS, &[status])
}
