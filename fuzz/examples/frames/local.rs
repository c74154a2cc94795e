//! Binary frames between processes on one machine.

#[allow(dead_code)]
#[path = "../../../crates/sandbox/src/channel.rs"]
mod channel;
#[path = "../../../crates/plumbing/src/dbus/wire.rs"]
mod dbus;
#[allow(dead_code)]
#[path = "../../../crates/tools/src/jobs.rs"]
mod jobs;
#[allow(dead_code)]
#[path = "../../../crates/sandbox/src/mount.rs"]
pub mod mount;
#[path = "../../../crates/sandbox/src/protocol.rs"]
mod protocol;

use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;

use channel::Channel;
use protocol::{Answer, Call, Order, Report};
use serde::Serialize;
use serde::de::DeserializeOwned;

pub fn sandbox(bytes: &[u8]) {
    fn receive<T: Serialize + DeserializeOwned>(bytes: &[u8]) {
        let (theirs, ours) = Channel::pair().unwrap();
        fill(&theirs, bytes);
        while let Ok((message, _)) = ours.receive::<T>() {
            survives(&message);
        }
    }
    receive::<Order>(bytes);
    receive::<Report>(bytes);
    receive::<Call>(bytes);
    receive::<Answer>(bytes);
}

pub fn worker(bytes: &[u8]) {
    fn receive<T: Serialize + DeserializeOwned>(bytes: &[u8]) {
        let (theirs, ours) = UnixStream::pair().unwrap();
        fill(&theirs, bytes);
        while let Ok(message) = jobs::receive::<T>(&ours) {
            survives(&message);
        }
    }
    receive::<jobs::Job>(bytes);
    receive::<Result<jobs::Shown, String>>(bytes);
    receive::<Result<jobs::Ran, String>>(bytes);
    receive::<Result<jobs::Step, String>>(bytes);
}

fn fill(socket: impl AsFd, bytes: &[u8]) {
    rustix::net::send(&socket, bytes, rustix::net::SendFlags::DONTWAIT).unwrap();
    rustix::net::shutdown(&socket, rustix::net::Shutdown::Write).unwrap();
}

/// A message reads back as it was written.
fn survives<T: Serialize + DeserializeOwned>(message: &T) {
    let written = postcard::to_stdvec(message).unwrap();
    assert_eq!(
        postcard::to_stdvec(&postcard::from_bytes::<T>(&written).unwrap()).unwrap(),
        written
    );
}

pub fn bus(bytes: &[u8]) {
    let mut stream = bytes;
    while let Some(dbus::Message { kind, reply_to, mut body, .. }) =
        dbus::Message::read(&mut stream)
    {
        // As the Secret Service's replies and signals are read.
        let _ = match (kind, reply_to.unwrap_or(0) % 3) {
            (dbus::METHOD_RETURN, 0) => body.signature().and(body.text()).and(body.text()),
            (dbus::METHOD_RETURN, 1) => body.texts().and(body.texts()).and(body.text()),
            (dbus::SIGNAL, _) => body.number().and(None),
            _ => body.align(8).text().filter(|_| body.bytes().is_some() && body.bytes().is_some()),
        };
    }

    let text = String::from_utf8_lossy(bytes);
    let mut body = dbus::Writer::new();
    body.bytes(bytes).array(4, |texts| _ = texts.text(&text).text("last"));
    let call = dbus::method_call(1, "a.b", &text, ("a.b", "C"), "ayas", &body);
    let mut read = dbus::Message::read(&call[..]).unwrap();
    assert_eq!((read.path.as_deref(), read.body.bytes()), (Some(&*text), Some(bytes)));
    assert_eq!(read.body.texts().unwrap(), [&text, "last"]);
}
