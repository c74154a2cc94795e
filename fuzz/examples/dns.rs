//! The DNS stub, and the packets by which the gate sees a connection attempt.

#![no_main]

#[path = "../../crates/gate/src/inside/dns.rs"]
mod dns;
#[allow(dead_code)]
#[path = "../../crates/gate/src/inside/syn.rs"]
mod syn;

use std::collections::HashMap;
use std::net::{IpAddr, Ipv4Addr, SocketAddrV4};

use pinfold_policy::Host;

// The input is packets, with two bytes 0xfe between them.
libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let mut names = dns::Names::default();
    let mut given = HashMap::new();
    let mut start = 0;
    for end in memchr::memmem::find_iter(input, b"\xfe\xfe").chain([input.len()]) {
        let packet = &input[start..end];
        start = end + 2;
        check_segment(packet);
        let Some((host, address)) = ask(&mut names, packet) else { continue };
        assert_eq!(*given.entry(host).or_insert(address), address);
    }
    // What was asked later has not changed what an address means.
    for (host, address) in given {
        let is_local = host.is_localhost() || host.as_str().ends_with(".localhost");
        let meant = if is_local { Host::localhost() } else { host };
        assert_eq!(names.host_at(address), meant);
    }
});

fn ask(names: &mut dns::Names, query: &[u8]) -> Option<(Host, IpAddr)> {
    let answer = names.answer(query)?;
    let mut labels = Vec::new();
    let mut at = 12;
    while let length @ 1.. = usize::from(query[at]) {
        labels.push(&query[at + 1..][..length]);
        at += length + 1;
    }
    let end = at + 5;
    assert_eq!((&answer[..2], &answer[12..end]), (&query[..2], &query[12..end]));
    assert_eq!(names.answer(&answer), None, "an answer is answered");
    assert_eq!(answer.len(), end + 16 * usize::from(answer[7]));
    if answer[7] != 1 {
        return None;
    }

    assert!(labels.iter().all(|label| !label.contains(&b'.')));
    let host = str::from_utf8(&labels.join(&b'.')).unwrap().parse().unwrap();
    let address = Ipv4Addr::from(*answer.last_chunk().unwrap());
    assert!(address.is_loopback() || address.octets()[..2] == [28, 18]);
    Some((host, address.into()))
}

fn check_segment(packet: &[u8]) {
    let port = |at: usize| u16::from_be_bytes([packet[at], packet[at + 1]]);
    let attempt = syn::Syn::parse(packet);
    let closed = syn::closed_loopback_port(packet);
    if let Some(attempt) = attempt {
        let address = Ipv4Addr::from(*packet[16..].first_chunk().unwrap());
        assert_eq!((attempt.to, closed), (SocketAddrV4::new(address, port(22)), None));
    }
    assert!(closed.is_none_or(|closed| closed == port(20)));
    assert!(syn::closed_port(packet).is_none_or(|closed| closed == port(0)));
}
