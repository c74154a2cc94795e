//! Which ports have a server that the loopback leads to, as the kernel tells (`sock_diag(7)`).

use std::collections::BTreeSet;
use std::io;
use std::net::{IpAddr, Ipv6Addr};
use std::os::fd::OwnedFd;

use rustix::net::{
    AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType, netlink, recv, send, socket_with,
};

use super::Namespace;
use super::loopback::LOOPBACK;

const MESSAGE_HEADER: usize = 16;
const REQUEST_LENGTH: usize = 72;
const BY_FAMILY: u16 = 20;
const REQUEST_DUMP: u16 = 0x301;
const TCP: u8 = 6;
const LISTENING: u32 = 1 << 10;
/// Established, or closed for writing.
const CONNECTED: u32 = 1 << 1 | 1 << 4 | 1 << 5;
const INODE_OFFSET: usize = 68;

/// Asks about one network namespace.
pub(super) struct Ports(OwnedFd);

impl Ports {
    pub(super) fn inside(namespace: &dyn Namespace) -> io::Result<Self> {
        namespace
            .socket((AddressFamily::NETLINK, SocketType::RAW, Some(netlink::SOCK_DIAG)))
            .map(Self)
    }

    /// Empty on a kernel that does not tell, which costs only a question.
    pub(super) fn open_on_host() -> BTreeSet<u16> {
        let socket = socket_with(
            AddressFamily::NETLINK,
            SocketType::RAW,
            SocketFlags::CLOEXEC,
            Some(netlink::SOCK_DIAG),
        );
        socket.map(|socket| Self(socket).open()).unwrap_or_default()
    }

    pub(super) fn open(&self) -> BTreeSet<u16> {
        let mut ports = BTreeSet::new();
        for family in [AddressFamily::INET, AddressFamily::INET6] {
            self.each(family, LISTENING, |socket| ports.extend(loopback_port(family, socket)));
        }
        ports
    }

    /// The inode of the socket that is connected from one port to another.
    pub(super) fn inode_of(&self, from: u16, to: u16) -> Option<u32> {
        let ports = [from.to_be_bytes(), to.to_be_bytes()].concat();
        let mut inode = None;
        for family in [AddressFamily::INET, AddressFamily::INET6] {
            self.each(family, CONNECTED, |socket| {
                if socket.get(4..8) == Some(ports.as_slice()) {
                    inode = socket.get(INODE_OFFSET..).and_then(<[u8]>::first_chunk).copied();
                }
            });
        }
        inode.map(u32::from_ne_bytes)
    }

    /// Shows each socket in one of the `states`. Returns at the message that ends the list.
    fn each(&self, family: AddressFamily, states: u32, mut visit: impl FnMut(&[u8])) -> Option<()> {
        let length = (REQUEST_LENGTH as u32).to_ne_bytes();
        let header =
            [&length[..], &BY_FAMILY.to_ne_bytes(), &REQUEST_DUMP.to_ne_bytes(), &[0; 8]].concat();
        let mut request =
            [&header[..], &[family.as_raw() as u8, TCP, 0, 0], &states.to_ne_bytes()].concat();
        request.resize(REQUEST_LENGTH, 0);
        send(&self.0, &request, SendFlags::empty()).ok()?;
        let mut buffer = [0; 8192];
        loop {
            let (length, _) = recv(&self.0, &mut buffer, RecvFlags::DONTWAIT).ok()?;
            let mut messages = buffer.get(..length)?;
            while let Some(&[a, b, c, d, e, f]) = messages.first_chunk() {
                let length = (u32::from_ne_bytes([a, b, c, d]) as usize).next_multiple_of(4);
                let message = messages
                    .split_off(..length)
                    .filter(|_| u16::from_ne_bytes([e, f]) == BY_FAMILY)?;
                visit(message.get(MESSAGE_HEADER..)?);
            }
        }
    }
}

/// The port of a listening socket, if the loopback leads to it.
fn loopback_port(family: AddressFamily, socket: &[u8]) -> Option<u16> {
    let address = match family {
        AddressFamily::INET => IpAddr::from(*socket.get(8..)?.first_chunk::<4>()?),
        _ => Ipv6Addr::from(*socket.get(8..)?.first_chunk::<16>()?).to_canonical(),
    };
    let port = u16::from_be_bytes(*socket.get(4..)?.first_chunk()?);
    (address.is_unspecified() || LOOPBACK.contains(&address)).then_some(port)
}
