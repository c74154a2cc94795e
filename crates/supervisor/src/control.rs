//! The control socket, by which Pinfold's helpers inside a run reach its supervisor.
//!
//! A caller sends one line that names a service, and the rest of the stream is that service's. Anything inside can
//! call, so a service trusts nothing that it reads, and none can approve a request or change policy.

use std::io::{self, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use pinfold_gate::SocketKind;
use pinfold_sandbox::Inside;
use rustix::net::{AddressFamily, SocketAddrUnix, SocketType};

use crate::{JUDGING_STACK, network};

/// Pinfold's own binary, inside. Its directory leads `PATH`.
pub const BINARY: &str = "/run/pinfold/bin/pinfold";

/// An abstract name belongs to the run's network namespace, and cannot be removed or replaced.
const ADDRESS: &[u8] = b"pinfold";
const MOST_CALLERS: usize = 256;
const LONGEST_NAME: usize = 32;
const NAME_TIMEOUT: Duration = Duration::from_secs(10);

/// Whether this process is in a run. On a host, only root could create the path.
pub fn is_inside_a_run() -> bool {
    Path::new(BINARY).exists()
}

/// From inside a run: connects to one of the supervisor's services.
pub fn call(service: &str) -> io::Result<UnixStream> {
    if !is_inside_a_run() {
        return Err(io::Error::new(
            io::ErrorKind::NotConnected,
            "this works only inside `pinfold run`",
        ));
    }
    let mut stream = UnixStream::connect_addr(&SocketAddr::from_abstract_name(ADDRESS)?)?;
    stream.write_all(format!("{service}\n").as_bytes())?;
    Ok(stream)
}

type Service = Box<dyn Fn(UnixStream) -> io::Result<()> + Send + Sync>;

#[derive(Default)]
pub(crate) struct Services(Vec<(&'static str, Service)>);

impl Services {
    /// Each call is served on a thread of its own.
    pub fn offer(
        &mut self,
        name: &'static str,
        serve: impl Fn(UnixStream) -> io::Result<()> + Send + Sync + 'static,
    ) {
        self.0.push((name, Box::new(serve)));
    }

    fn serve(&self, mut stream: UnixStream) -> io::Result<()> {
        stream.set_read_timeout(Some(NAME_TIMEOUT))?;
        let mut name = Vec::new();
        let mut byte = [0];
        while name.len() < LONGEST_NAME && stream.read_exact(&mut byte).map(|()| byte != *b"\n")? {
            name.extend(byte);
        }
        stream.set_read_timeout(None)?;
        let (_, serve) = self
            .0
            .iter()
            .find(|(known, _)| known.as_bytes() == name)
            .ok_or(io::ErrorKind::NotFound)?;
        serve(stream)
    }
}

/// Readable when a caller waits.
pub(crate) struct Control {
    listener: UnixListener,
    services: Arc<Services>,
}

impl Control {
    pub const SOCKET: SocketKind = (AddressFamily::UNIX, SocketType::STREAM, None);
    pub fn listen(inside: &Inside, services: Services) -> io::Result<Self> {
        let socket = inside.socket(network::numbers(Self::SOCKET))?;
        rustix::io::ioctl_fionbio(&socket, true)?;
        rustix::net::bind(&socket, &SocketAddrUnix::new_abstract_name(ADDRESS)?)?;
        rustix::net::listen(&socket, MOST_CALLERS as i32)?;
        Ok(Self { listener: socket.into(), services: Arc::new(services) })
    }

    /// A caller that cannot be served is hung up on, which it takes as a refusal.
    pub fn accept(&self) {
        if let Ok((stream, _)) = self.listener.accept()
            && Arc::strong_count(&self.services) <= MOST_CALLERS
        {
            let services = Arc::clone(&self.services);
            let _ = std::thread::Builder::new()
                .stack_size(JUDGING_STACK)
                .spawn(move || services.serve(stream));
        }
    }
}

impl AsFd for Control {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.listener.as_fd()
    }
}
