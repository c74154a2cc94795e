//! Seeing connection attempts before anything listens for them.
//!
//! The namespace routes foreign IPv4 addresses to its loopback device without calling them local, so the kernel drops
//! a SYN that has no listener instead of resetting it. A raw socket sees that SYN; the gate opens a listener and plays
//! it again. IPv6 has no such route, so there the raw socket sees the kernel's reset.

use std::io;
use std::net::{Ipv4Addr, SocketAddrV4};

use socket2::{SockFilter, Socket};

/// Marks the packets that the gate sends, so that it does not see them again.
const OWN_TTL: u8 = 7;
const HEADER: usize = 20;
const SYN: u8 = 0x02;
const RST: u8 = 0x04;
const ACK: u8 = 0x10;
const TCP: u8 = 6;

const LOAD_BYTE: u16 = 0x30;
const LOAD_WORD: u16 = 0x20;
const AND: u16 = 0x54;
const JUMP_IF_EQUAL: u16 = 0x15;
const RETURN: u16 = 0x06;

/// Keeps a client's first packet to a foreign address, and the reset from a closed local port.
/// The filter sees the IPv4 header.
pub(super) fn watch_ipv4(raw: &Socket) -> io::Result<()> {
    raw.set_header_included_v4(true)?;
    raw.attach_filter(&[
        SockFilter::new(LOAD_BYTE, 0, 0, HEADER as u32 + 13),
        SockFilter::new(AND, 0, 0, (SYN | RST | ACK).into()),
        SockFilter::new(JUMP_IF_EQUAL, 0, 2, SYN.into()),
        SockFilter::new(LOAD_BYTE, 0, 0, 16),
        SockFilter::new(JUMP_IF_EQUAL, 4, 3, 127),
        SockFilter::new(JUMP_IF_EQUAL, 0, 3, (RST | ACK).into()),
        SockFilter::new(LOAD_WORD, 0, 0, HEADER as u32 + 4),
        SockFilter::new(JUMP_IF_EQUAL, 0, 1, 0),
        SockFilter::new(RETURN, 0, 0, u32::MAX),
        SockFilter::new(RETURN, 0, 0, 0),
    ])
}

/// Keeps only the reset that answers a SYN, which has no sequence number. The filter sees the TCP header.
pub(super) fn watch_ipv6(raw: &Socket) -> io::Result<()> {
    raw.attach_filter(&[
        SockFilter::new(LOAD_BYTE, 0, 0, 13),
        SockFilter::new(JUMP_IF_EQUAL, 0, 3, (RST | ACK).into()),
        SockFilter::new(LOAD_WORD, 0, 0, 4),
        SockFilter::new(JUMP_IF_EQUAL, 0, 1, 0),
        SockFilter::new(RETURN, 0, 0, u32::MAX),
        SockFilter::new(RETURN, 0, 0, 0),
    ])
}

pub(super) fn drop_everything(socket: &Socket) -> io::Result<()> {
    socket.attach_filter(&[SockFilter::new(RETURN, 0, 0, 0)])
}

/// The port that a segment says is closed. Segments that came before the filter are checked here.
pub(super) fn closed_port(segment: &[u8]) -> Option<u16> {
    match *segment {
        [high, low, _, _, 0, 0, 0, 0, _, _, _, _, _, flags, ..] if flags == RST | ACK => {
            Some(u16::from_be_bytes([high, low]))
        }
        _ => None,
    }
}

/// The same for a whole IPv4 packet, if the port is on the loopback.
pub(super) fn closed_loopback_port(packet: &[u8]) -> Option<u16> {
    let (ip, segment) = packet.split_first_chunk::<HEADER>()?;
    closed_port(segment).filter(|_| ip[12..16] == Ipv4Addr::LOCALHOST.octets())
}

/// A client's first packet.
pub(super) struct Syn<'a> {
    from: SocketAddrV4,
    pub(super) to: SocketAddrV4,
    sequence: u32,
    segment: &'a [u8],
}

impl<'a> Syn<'a> {
    pub(super) fn parse(packet: &'a [u8]) -> Option<Self> {
        let (ip, segment) = packet.split_first_chunk::<HEADER>()?;
        let tcp = segment.first_chunk::<HEADER>()?;
        (ip[0] == 0x45 && ip[8] != OWN_TTL && tcp[13] & (SYN | RST | ACK) == SYN).then(|| Self {
            from: SocketAddrV4::new(
                Ipv4Addr::new(ip[12], ip[13], ip[14], ip[15]),
                u16::from_be_bytes([tcp[0], tcp[1]]),
            ),
            to: SocketAddrV4::new(
                Ipv4Addr::new(ip[16], ip[17], ip[18], ip[19]),
                u16::from_be_bytes([tcp[2], tcp[3]]),
            ),
            sequence: u32::from_be_bytes([tcp[4], tcp[5], tcp[6], tcp[7]]),
            segment,
        })
    }

    /// Sends the packet again, for the listener that now exists. If that fails, the client does so within a second.
    pub(super) fn replay(&self, raw: &Socket) {
        send(raw, self.from, self.to, self.segment.to_vec());
    }

    /// Answers as a closed port does.
    pub(super) fn reset(&self, raw: &Socket) {
        let ports = [self.to.port().to_be_bytes(), self.from.port().to_be_bytes()].concat();
        let acknowledged = self.sequence.wrapping_add(1).to_be_bytes();
        send(
            raw,
            self.to,
            self.from,
            [&ports[..], &[0; 4], &acknowledged, &[0x50, RST | ACK], &[0; 6]].concat(),
        );
    }
}

fn send(raw: &Socket, from: SocketAddrV4, to: SocketAddrV4, mut segment: Vec<u8>) {
    let addresses = [from.ip().octets(), to.ip().octets()].concat();
    set_checksum(&addresses, &mut segment);
    // The kernel fills in the length, the id and the header's checksum.
    let packet =
        [&[0x45, 0, 0, 0, 0, 0, 0, 0, OWN_TTL, TCP, 0, 0][..], &addresses, &segment].concat();
    let _ = raw.send_to(&packet, &SocketAddrV4::new(*to.ip(), 0).into());
}

/// The loopback device leaves checksums unfinished, and a raw socket's packets need whole ones.
fn set_checksum(addresses: &[u8], segment: &mut [u8]) {
    let length = segment.len() as u64;
    let Some((before, rest)) = segment.split_at_mut_checked(16) else { return };
    let Some((field, after)) = rest.split_first_chunk_mut::<2>() else { return };
    let words = [addresses, before, after].into_iter().flat_map(|part| part.chunks(2));
    let mut sum = u64::from(TCP) + length;
    sum += words
        .map(|word| {
            word.iter().zip([256, 1]).map(|(&byte, weight)| u64::from(byte) * weight).sum::<u64>()
        })
        .sum::<u64>();
    while sum > 0xffff {
        sum = (sum & 0xffff) + (sum >> 16);
    }
    *field = (!(sum as u16)).to_be_bytes();
}
