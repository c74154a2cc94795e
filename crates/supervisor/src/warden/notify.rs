//! A desktop notification: one call on the session bus. No helper program is started, since `PATH`
//! may lead into the workspace.

use std::{
    env,
    io::{self, BufRead, BufReader, Read, Write},
    os::{
        linux::net::SocketAddrExt,
        unix::net::{SocketAddr, UnixStream},
    },
    path::Path,
    time::Duration,
};

const TIMEOUT: Duration = Duration::from_millis(300);
const METHOD_CALL: u8 = 1;
const SIGNAL: u8 = 4;

pub(super) fn session_bus() -> Option<SocketAddr> {
    let Ok(addresses) = env::var("DBUS_SESSION_BUS_ADDRESS") else {
        let path = Path::new(&env::var_os("XDG_RUNTIME_DIR")?).join("bus");
        return SocketAddr::from_pathname(path.exists().then_some(path)?).ok();
    };
    let unix = addresses.split(';').filter_map(|address| address.strip_prefix("unix:"));
    unix.flat_map(|keys| keys.split(',')).find_map(|key| match key.split_once('=')? {
        ("path", path) => SocketAddr::from_pathname(path).ok(),
        ("abstract", name) => SocketAddr::from_abstract_name(name).ok(),
        _ => None,
    })
}

pub(super) fn send(bus: &SocketAddr, title: &str, body: &str) -> io::Result<()> {
    let mut bus = BufReader::new(UnixStream::connect_addr(bus)?);
    bus.get_ref().set_read_timeout(Some(TIMEOUT))?;
    bus.get_ref().set_write_timeout(Some(TIMEOUT))?;
    let uid = hex::encode(rustix::process::getuid().as_raw().to_string());
    bus.get_ref().write_all(format!("\0AUTH EXTERNAL {uid}\r\n").as_bytes())?;
    bus.by_ref().take(512).read_line(&mut String::new())?;

    // Notification servers read the body as markup.
    let body = body.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    let mut notice = Wire::default();
    notice.text("Pinfold").number(0).text("dialog-question").text(title).text(&body);
    // No actions, no hints, and the server's own time-out.
    notice.number(0).number(0).align(8).number(u32::MAX);
    let hello = call(1, "org.freedesktop.DBus", "Hello", "", &[]);
    let notify = call(2, "org.freedesktop.Notifications", "Notify", "susssasa{sv}i", &notice.0);
    bus.get_ref().write_all(&[b"BEGIN\r\n", &hello[..], &notify].concat())?;

    // Hanging up before the reply could lose a call that the bus has not yet delivered.
    let mut replies = 0;
    while replies < 2 {
        replies += u8::from(skip_message(&mut bus)? != SIGNAL);
    }
    Ok(())
}

/// A call on a service whose interface has its name, and whose object has that name as a path.
fn call(serial: u32, service: &str, member: &str, signature: &str, body: &[u8]) -> Vec<u8> {
    let path = format!("/{}", service.replace('.', "/"));
    let mut fields = Wire::default();
    for (code, kind, text) in
        [(1, b'o', &*path), (2, b's', service), (3, b's', member), (6, b's', service)]
    {
        fields.align(8).bytes(&[code, 1, kind, 0]).text(text);
    }
    fields
        .align(8)
        .bytes(&[8, 1, b'g', 0, signature.len() as u8])
        .bytes(signature.as_bytes())
        .bytes(&[0]);
    let mut message = Wire::default();
    message.bytes(&[b'l', METHOD_CALL, 0, 1]).number(body.len() as u32).number(serial);
    message.number(fields.0.len() as u32).bytes(&fields.0).align(8).bytes(body);
    message.0
}

/// Reads past one message, and returns its type.
fn skip_message(bus: &mut impl Read) -> io::Result<u8> {
    let mut words = [[0; 4]; 4];
    bus.read_exact(words.as_flattened_mut())?;
    let [[order, kind, ..], body, _, fields] = words;
    let number = |word| {
        u64::from(if order == b'l' { u32::from_le_bytes(word) } else { u32::from_be_bytes(word) })
    };
    io::copy(&mut bus.take(number(fields).next_multiple_of(8) + number(body)), &mut io::sink())?;
    Ok(kind)
}

/// Values in D-Bus's little-endian form.
#[derive(Default)]
struct Wire(Vec<u8>);

impl Wire {
    fn align(&mut self, to: usize) -> &mut Self {
        self.0.resize(self.0.len().next_multiple_of(to), 0);
        self
    }

    fn bytes(&mut self, bytes: &[u8]) -> &mut Self {
        self.0.extend(bytes);
        self
    }

    fn number(&mut self, number: u32) -> &mut Self {
        self.align(4).bytes(&number.to_le_bytes())
    }

    fn text(&mut self, text: &str) -> &mut Self {
        self.number(text.len() as u32).bytes(text.as_bytes()).bytes(&[0])
    }
}
