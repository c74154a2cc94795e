//! The sandbox's network: only a loopback, with every address routed onto it for the gate to pick up.

use std::io;
use std::net::Ipv4Addr;

use rustix::io::Errno;
use rustix::net::{AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType};

/// The sandbox's own address. Without one, resolvers conclude that there is no network.
pub const OWN_ADDRESS: Ipv4Addr = Ipv4Addr::new(198, 18, 0, 1);

const LOOPBACK: [u8; 4] = 1u32.to_ne_bytes();
const IPV4: u8 = libc::AF_INET as u8;
const IPV6: u8 = libc::AF_INET6 as u8;

pub(super) fn configure() -> io::Result<()> {
    let socket = rustix::net::socket_with(
        AddressFamily::NETLINK,
        SocketType::RAW,
        SocketFlags::CLOEXEC,
        None,
    )?;
    let request = |kind: u16, flags: i32, parts: &[&[u8]]| -> Result<(), Errno> {
        let body = parts.concat();
        let length = (size_of::<libc::nlmsghdr>() + body.len()) as u32;
        let flags = (libc::NLM_F_REQUEST | libc::NLM_F_ACK | flags) as u16;
        let message =
            [&length.to_ne_bytes()[..], &kind.to_ne_bytes(), &flags.to_ne_bytes(), &[0; 8], &body]
                .concat();
        rustix::net::send(&socket, &message, SendFlags::empty())?;
        let mut reply = [0; size_of::<libc::nlmsghdr>() + 4];
        rustix::net::recv(&socket, &mut reply, RecvFlags::empty())?;
        let [.., a, b, c, d] = reply;
        match i32::from_ne_bytes([a, b, c, d]) {
            0 => Ok(()),
            negated => Err(Errno::from_raw_os_error(-negated)),
        }
    };
    let attribute =
        |kind: u16, value: [u8; 4]| [&8u16.to_ne_bytes()[..], &kind.to_ne_bytes(), &value].concat();
    let default_route = |family, table, scope, kind| {
        [family, 0, 0, 0, table, libc::RTPROT_BOOT, scope, kind, 0, 0, 0, 0]
    };
    let own = OWN_ADDRESS.octets();
    let through_loopback = attribute(libc::RTA_OIF, LOOPBACK);
    let create = libc::NLM_F_CREATE;

    let up = (libc::IFF_UP as u32).to_ne_bytes();
    request(libc::RTM_SETLINK, 0, &[&[0; 4], &LOOPBACK, &up, &up])?;
    request(
        libc::RTM_NEWADDR,
        create,
        &[&[IPV4, 32, 0, 0], &LOOPBACK, &attribute(libc::IFA_LOCAL, own)],
    )?;
    // A unicast route, so that the kernel does not reset a connection before the gate has seen it.
    let route = default_route(IPV4, libc::RT_TABLE_MAIN, libc::RT_SCOPE_LINK, libc::RTN_UNICAST);
    request(
        libc::RTM_NEWROUTE,
        create,
        &[&route, &through_loopback, &attribute(libc::RTA_PREFSRC, own)],
    )?;
    let route = default_route(IPV6, libc::RT_TABLE_LOCAL, libc::RT_SCOPE_HOST, libc::RTN_LOCAL);
    match request(libc::RTM_NEWROUTE, create, &[&route, &through_loopback]) {
        // The kernel has no IPv6, or it is switched off.
        Ok(()) | Err(Errno::OPNOTSUPP | Errno::AFNOSUPPORT | Errno::ACCESS) => Ok(()),
        Err(errno) => Err(errno.into()),
    }
}
