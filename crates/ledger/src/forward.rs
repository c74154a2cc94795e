//! Copies of the record that leave the ledger: refusals and watermarks for journald, and every event
//! for syslog. They are best effort, so a slow or absent receiver never holds up or fails an action.

use std::{
    io,
    net::{Ipv4Addr, Ipv6Addr, SocketAddr, ToSocketAddrs, UdpSocket},
    os::{fd::OwnedFd, unix::net::UnixDatagram},
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use pinfold_policy::text::visible;
use rustix::net::{SendFlags, send};

use crate::{Entry, Kind, settings::Address};

const WATERMARK_INTERVAL: Duration = Duration::from_secs(1);
const RECONNECT_INTERVAL: Duration = Duration::from_secs(5);
/// The size of message that RFC 5424 says receivers should take.
const SYSLOG_BYTES: usize = 2048;
/// RFC 5612 sets this enterprise number aside for those who have none of their own.
const STRUCTURED_DATA_ID: &str = "pinfold@32473";

#[derive(Default)]
pub(crate) struct Forwarder {
    journald: Option<Receiver>,
    syslog: Option<Receiver>,
    last_watermark: Option<Instant>,
}

impl Forwarder {
    pub fn new(journald: Option<PathBuf>, syslog: Option<Address>) -> Self {
        let receiver = |address| Receiver { address, socket: None, last_dialled: None };
        let journald = journald.map(Address::Socket).map(receiver);
        Self { journald, syslog: syslog.map(receiver), last_watermark: None }
    }

    pub fn forward(&mut self, entries: &[Entry]) {
        let Some(newest) = entries.last() else { return };
        if let Some(syslog) = &mut self.syslog {
            let system = rustix::system::uname();
            let host = system.nodename().to_string_lossy();
            for entry in entries.iter() {
                syslog.send(|| rfc5424(entry, &host).into_bytes());
            }
        }
        if let Some(journald) = &mut self.journald {
            for entry in entries.iter().filter(|entry| is_refusal(entry)) {
                journald.send(|| refusal(entry));
            }
            let is_due = self.last_watermark.is_none_or(|at| at.elapsed() >= WATERMARK_INTERVAL);
            if is_due || newest.kind != Kind::Decision.as_str() {
                self.last_watermark = Some(Instant::now());
                journald.send(|| watermark(newest));
            }
        }
    }
}

struct Receiver {
    address: Address,
    socket: Option<OwnedFd>,
    last_dialled: Option<Instant>,
}

impl Receiver {
    fn send(&mut self, message: impl FnOnce() -> Vec<u8>) {
        if self.socket.is_none()
            && self.last_dialled.is_none_or(|at| at.elapsed() >= RECONNECT_INTERVAL)
        {
            self.socket = match &self.address {
                Address::Socket(path) => dial_path(path).ok(),
                Address::Udp(address) => dial_udp(address).ok(),
            };
            self.last_dialled = Some(Instant::now());
        }
        let Some(socket) = &self.socket else { return };
        let sent = send(socket, &message(), SendFlags::DONTWAIT | SendFlags::NOSIGNAL);
        if sent.is_err_and(|error| error != rustix::io::Errno::AGAIN) {
            self.socket = None;
        }
    }
}

fn dial_path(path: &Path) -> io::Result<OwnedFd> {
    // Cheaper than a socket, on the many machines that have no such receiver.
    path.metadata()?;
    let socket = UnixDatagram::unbound()?;
    socket.connect(path)?;
    Ok(socket.into())
}

fn dial_udp(address: &str) -> io::Result<OwnedFd> {
    let remote = address.to_socket_addrs()?.next().ok_or(io::ErrorKind::NotFound)?;
    let socket = UdpSocket::bind(match remote {
        SocketAddr::V4(_) => SocketAddr::from((Ipv4Addr::UNSPECIFIED, 0)),
        SocketAddr::V6(_) => SocketAddr::from((Ipv6Addr::UNSPECIFIED, 0)),
    })?;
    socket.connect(remote)?;
    Ok(socket.into())
}

fn is_refusal(entry: &Entry) -> bool {
    entry.verdict.as_deref() == Some("deny")
}

/// journald's native form. A value is made one line, so it cannot add a field.
fn journal_entry(fields: &[(&str, Option<&str>)]) -> Vec<u8> {
    let lines =
        fields.iter().filter_map(|(name, value)| Some(format!("{name}={}\n", visible((*value)?))));
    lines.chain(["SYSLOG_IDENTIFIER=pinfold\n".into()]).collect::<String>().into_bytes()
}

fn refusal(entry: &Entry) -> Vec<u8> {
    let facts = entry.facts();
    let fact = |name| facts.get(name).and_then(|value| value.as_str());
    journal_entry(&[
        ("MESSAGE", Some(&format!("refused {} {}", entry.action, entry.summary))),
        ("PRIORITY", Some("4")),
        ("PINFOLD_EVENT", Some("refusal")),
        ("PINFOLD_SEQ", Some(&entry.seq.to_string())),
        ("PINFOLD_TIME", Some(&entry.time.to_string())),
        ("PINFOLD_RUN", entry.run.as_deref()),
        ("PINFOLD_WORKSPACE", entry.workspace.as_deref()),
        ("PINFOLD_ACTION", Some(&entry.action)),
        ("PINFOLD_TARGET", Some(&entry.summary)),
        ("PINFOLD_RULE", fact("rule")),
        ("PINFOLD_REASON", fact("reason")),
        ("PINFOLD_PLAN", fact("plan")),
    ])
}

fn watermark(entry: &Entry) -> Vec<u8> {
    let seq = entry.seq.to_string();
    let hash = entry.hash.to_string();
    journal_entry(&[
        ("MESSAGE", Some(&format!("ledger at event {seq}, hash {hash}"))),
        ("PRIORITY", Some("6")),
        ("PINFOLD_EVENT", Some("watermark")),
        ("PINFOLD_SEQ", Some(&seq)),
        ("PINFOLD_HASH", Some(&hash)),
    ])
}

fn rfc5424(entry: &Entry, host: &str) -> String {
    const AUTHPRIV: u8 = 10;
    let priority = AUTHPRIV * 8 + if is_refusal(entry) { 4 } else { 6 };
    let is_token = !host.is_empty() && host.bytes().all(|byte| byte.is_ascii_graphic());
    let host = if is_token { host } else { "-" };
    let pid = std::process::id();
    let Entry { seq, time, kind, hash, .. } = entry;
    let mut message = format!(
        "<{priority}>1 {time} {host} pinfold {pid} {kind} [{STRUCTURED_DATA_ID} seq=\"{seq}\" hash=\"{hash}\""
    );
    let parameters = [
        ("action", Some(&entry.action)),
        ("verdict", entry.verdict.as_ref()),
        ("run", entry.run.as_ref()),
        ("workspace", entry.workspace.as_ref()),
    ];
    for (name, value) in parameters {
        if let Some(value) = value {
            let value: String = visible(value).chars().take(255).collect();
            let value = value.replace('\\', r"\\").replace('"', "\\\"").replace(']', r"\]");
            message += &format!(" {name}=\"{value}\"");
        }
    }
    let summary = visible(&entry.summary);
    // The mark is how the format says that a message is UTF-8.
    message += if summary.is_ascii() { "] " } else { "] \u{feff}" };
    message += &summary;
    message.truncate(message.floor_char_boundary(SYSLOG_BYTES));
    message
}
