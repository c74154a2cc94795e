//! As much of D-Bus as the Secret Service and a notification need: blocking calls on the session bus.
//!
//! The general clients bring an async runtime or a C library into every start of Pinfold.

mod wire;

use std::ffi::OsStr;
use std::io::{Read, Write};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::{SocketAddr, UnixStream};
use std::path::Path;
use std::time::Duration;

use wire::{METHOD_RETURN, Message, SIGNAL, method_call};
pub use wire::{Reader, Writer};

/// Long enough for the bus to start the service.
const TIMEOUT: Duration = Duration::from_secs(5);

/// A connection to the session bus. Every failure is `None`, since callers do without the bus.
pub struct Bus {
    stream: UnixStream,
    serial: usize,
}

impl Bus {
    /// Connects, if the bus is this user's.
    pub fn session() -> Option<Self> {
        Self::session_within(TIMEOUT)
    }

    /// For a caller who waits no longer than `timeout` for each reply.
    pub fn session_within(timeout: Duration) -> Option<Self> {
        let mut stream = match std::env::var("DBUS_SESSION_BUS_ADDRESS") {
            Ok(addresses) => addresses.split(';').find_map(connect)?,
            Err(_) => {
                UnixStream::connect(Path::new(&std::env::var_os("XDG_RUNTIME_DIR")?).join("bus"))
                    .ok()?
            }
        };
        // The key goes only to a bus of this user's.
        let uid = rustix::process::geteuid();
        rustix::net::sockopt::socket_peercred(&stream).ok().filter(|peer| peer.uid == uid)?;
        stream.set_read_timeout(Some(timeout)).ok()?;

        let login = format!("\0AUTH EXTERNAL {}\r\n", hex::encode(uid.as_raw().to_string()));
        stream.write_all(login.as_bytes()).ok()?;
        let mut answer = [0; "OK 0123456789abcdef0123456789abcdef\r\n".len()];
        let (status, rest) = answer.split_at_mut(3);
        stream.read_exact(status).ok().filter(|()| status == b"OK ")?;
        stream.read_exact(rest).ok()?;
        stream.write_all(b"BEGIN\r\n").ok()?;

        let mut bus = Self { stream, serial: 0 };
        bus.call_bus("Hello", "", &Writer::new())?;
        Some(bus)
    }

    fn call_bus(&mut self, member: &str, signature: &str, body: &Writer) -> Option<Reader> {
        const BUS: &str = "org.freedesktop.DBus";
        self.call(BUS, "/org/freedesktop/DBus", (BUS, member), signature, body)
    }

    /// Calls a method and returns the body of its reply, or `None` for any kind of failure.
    pub fn call(
        &mut self,
        destination: &str,
        path: &str,
        method: (&str, &str),
        signature: &str,
        body: &Writer,
    ) -> Option<Reader> {
        self.serial += 1;
        let message = method_call(self.serial, destination, path, method, signature, body);
        self.stream.write_all(&message).ok()?;

        let serial = Some(self.serial);
        let reply = self.wait(|message| message.reply_to == serial)?;
        (reply.kind == METHOD_RETURN).then_some(reply.body)
    }

    /// Asks the bus for the signals of the object at `path`.
    pub fn subscribe(&mut self, path: &str) -> Option<()> {
        let rule = format!("type='signal',path='{path}'");
        self.call_bus("AddMatch", "s", Writer::new().text(&rule)).map(drop)
    }

    /// The body of the next signal from the object at `path`.
    pub fn next_signal(&mut self, path: &str, timeout: Duration) -> Option<Reader> {
        self.stream.set_read_timeout(Some(timeout)).ok()?;
        let signal = self.wait(|it| it.kind == SIGNAL && it.path.as_deref() == Some(path));
        self.stream.set_read_timeout(Some(TIMEOUT)).ok()?;
        Some(signal?.body)
    }

    fn wait(&mut self, wanted: impl Fn(&Message) -> bool) -> Option<Message> {
        std::iter::from_fn(|| Message::read(&self.stream)).find(wanted)
    }
}

fn connect(address: &str) -> Option<UnixStream> {
    let decoded = |text| Vec::from_iter(percent_encoding::percent_decode_str(text));
    let mut keys = address.strip_prefix("unix:")?.split(',');
    let address = keys.find_map(|key| match key.split_once('=')? {
        ("path", path) => SocketAddr::from_pathname(OsStr::from_bytes(&decoded(path))).ok(),
        ("abstract", name) => SocketAddr::from_abstract_name(decoded(name)).ok(),
        _ => None,
    })?;
    UnixStream::connect_addr(&address).ok()
}
