//! What the supervisor asks of a worker in the sandbox, and what it answers.
//!
//! Most jobs are a tool's own arguments, under the names that models use. By the time that one is sent, its path is
//! the resolved one that was judged.

use std::ffi::OsString;
use std::io::{self, Read as _, Write as _};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use rustix::event::{PollFd, PollFlags};
use rustix::net::RecvFlags;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// What a tool shows of a file, of a search, or of each of a command's streams.
pub const SHOWN_BYTES: usize = 50 << 10;
pub const LARGEST_IMAGE: usize = 10 << 20;
/// For a file that is edited, and for what is fetched or given to a package.
pub const LARGEST_CONTENT: usize = 16 << 20;
pub const MOST_RESULTS: usize = 10_000;
pub const SEARCH_TIME: Duration = Duration::from_secs(10);
const UNFIT_FOR_URLS: &AsciiSet = &CONTROLS.add(b' ').add(b'"').add(b'<').add(b'>').add(b'`');
const LARGEST_MESSAGE: usize = 2 * LARGEST_CONTENT;

/// Each is answered with a `Result` of the type named, or of a message for the model.
#[derive(Serialize, Deserialize)]
pub enum Job {
    /// A `String`: the path as the sandbox sees it.
    Resolve {
        path: String,
        follow_last: bool,
    },
    /// [`Shown`].
    Read(Read),
    /// A `Vec<u8>`: the whole file.
    Load {
        path: String,
    },
    /// These six, a `String`.
    Write(Write),
    Edit(Edit),
    Delete(Delete),
    Grep(Grep),
    Find(Find),
    List(List),
    /// [`Ran`].
    Run {
        command: String,
        directory: Option<String>,
        limit: Duration,
    },
    /// A `(u16, String)`: the status, and the response as it is shown.
    Fetch(Http),
    /// A `(u16, Vec<u8>)`: the status and the body. No redirect is followed.
    Exchange(Http),
    /// A [`Step`], and another after each answer to a host call.
    Wasm(Wasm),
    /// An [`End`], once the server is gone. It talks on the worker's standard output.
    Serve(Vec<OsString>),
    /// The same for a server at a URL.
    Bridge {
        url: String,
        headers: Headers,
    },
}

pub type Headers = Vec<(String, String)>;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Read {
    #[serde(alias = "file_path")]
    pub path: String,
    pub offset: Option<usize>,
    pub limit: Option<usize>,
}

#[derive(Serialize, Deserialize)]
pub enum Shown {
    Text(String),
    Image { kind: ImageKind, bytes: Vec<u8>, width: u32, height: u32 },
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum ImageKind {
    Png,
    Jpeg,
    WebP,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Write {
    #[serde(alias = "file_path")]
    pub path: String,
    pub content: String,
}

#[derive(Serialize, Deserialize)]
pub struct Edit {
    pub path: String,
    pub edits: Vec<Replacement>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Replacement {
    #[serde(alias = "old_text", alias = "oldText")]
    pub old_string: String,
    #[serde(alias = "new_text", alias = "newText")]
    pub new_string: String,
    #[serde(default)]
    pub replace_all: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Delete {
    #[serde(alias = "file_path")]
    pub path: String,
    #[serde(default)]
    pub recursive: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Grep {
    pub pattern: String,
    #[serde(default = "here")]
    pub path: String,
    #[serde(alias = "include")]
    pub glob: Option<String>,
    #[serde(default, alias = "ignoreCase", alias = "-i")]
    pub ignore_case: bool,
    #[serde(default)]
    pub literal: bool,
    #[serde(default, alias = "-C")]
    pub context: u8,
    #[serde(default)]
    pub include_ignored: bool,
    #[serde(default = "number::<100>")]
    pub limit: usize,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Find {
    #[serde(alias = "glob")]
    pub pattern: Option<String>,
    #[serde(default = "here")]
    pub path: String,
    #[serde(default)]
    pub include_ignored: bool,
    #[serde(default = "number::<1000>")]
    pub limit: usize,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct List {
    #[serde(default = "here")]
    pub path: String,
    #[serde(default = "number::<500>")]
    pub limit: usize,
}

fn here() -> String {
    ".".into()
}

pub fn number<const N: usize>() -> usize {
    N
}

#[derive(Serialize, Deserialize)]
pub struct Ran {
    pub stdout: String,
    pub stderr: String,
    pub end: End,
    /// Whether processes that it started are still there. The worker then stays with them, and takes no other job.
    pub left_running: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum End {
    Exited(u8),
    Signalled(u8),
    TimedOut,
    Cancelled,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Http {
    pub method: String,
    pub url: String,
    pub headers: Headers,
    pub body: Vec<u8>,
    pub limit: Duration,
}

impl Http {
    /// Without its body.
    pub fn request(&self) -> hyper::http::Result<hyper::Request<()>> {
        let url = utf8_percent_encode(&self.url, UNFIT_FOR_URLS).to_string();
        let request = hyper::Request::builder().method(self.method.as_str()).uri(url);
        self.headers
            .iter()
            .fold(request, |request, (name, value)| request.header(name, value))
            .body(())
    }
}

#[derive(Serialize, Deserialize)]
pub struct Wasm {
    pub module: Vec<u8>,
    pub function: String,
    /// A JSON object.
    pub arguments: String,
    pub fuel: u64,
    pub memory: usize,
    pub limit: Duration,
}

#[derive(Serialize, Deserialize)]
pub enum Step {
    /// To be answered with a [`HostAnswer`].
    Call(HostCall),
    Done {
        output: String,
        is_error: bool,
    },
}

#[derive(Serialize, Deserialize)]
pub enum HostCall {
    Read { path: String },
    List { path: String },
    Write { path: String, content: String },
    Http { method: String, url: String, headers: String, body: Vec<u8> },
}

/// An HTTP status, if there is one, and the bytes. A failure is one that the package may recover from.
pub type HostAnswer = Result<(u16, Vec<u8>), String>;

pub fn send(mut socket: &UnixStream, message: &impl Serialize) -> io::Result<()> {
    let mut bytes = postcard::to_extend(message, vec![0; 4]).map_err(io::Error::other)?;
    let length = u32::try_from(bytes.len() - 4).map_err(io::Error::other)?;
    bytes.splice(..4, length.to_le_bytes());
    socket.write_all(&bytes)
}

/// Waits for a message to begin. Waiting in a read would also be woken, for nothing, when the other side reads.
pub fn wait(socket: &UnixStream, timeout: Option<Duration>) -> io::Result<()> {
    let timeout = timeout.and_then(|timeout| timeout.try_into().ok());
    let mut sockets = [PollFd::new(socket, PollFlags::IN)];
    rustix::io::retry_on_intr(|| rustix::event::poll(&mut sockets, timeout.as_ref()))?;
    Ok(())
}

/// Whether [`receive`] would not have to wait, after waiting no longer than `timeout`.
pub fn arrives_within(socket: &UnixStream, timeout: Duration) -> io::Result<bool> {
    wait(socket, Some(timeout))?;
    let mut length = [0; 4];
    rustix::net::recv(socket, &mut length, RecvFlags::PEEK | RecvFlags::DONTWAIT)?;
    Ok(rustix::io::ioctl_fionread(socket)? >= 4 + u64::from(u32::from_le_bytes(length)))
}

pub fn receive<T: DeserializeOwned>(mut socket: &UnixStream) -> io::Result<T> {
    let mut length = [0; 4];
    socket.read_exact(&mut length)?;
    let length = u32::from_le_bytes(length) as usize;
    if length > LARGEST_MESSAGE {
        return Err(io::ErrorKind::InvalidData.into());
    }
    let mut bytes = vec![0; length];
    socket.read_exact(&mut bytes)?;
    postcard::from_bytes(&bytes).map_err(|_| io::ErrorKind::InvalidData.into())
}
