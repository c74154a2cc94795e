//! Telling a client's protocol, and the server name in its TLS hello.

#![no_main]

#[allow(dead_code)]
#[path = "../../crates/gate/src/sniff.rs"]
mod sniff;

use std::net::IpAddr;

use pinfold_fuzz::{Trickle, block_on, choose, in_time, piece_size};
use sniff::{Protocol, Sniffer};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let mut input = input;
    let way = choose(&mut input, 3);
    let piece = piece_size(&mut input);
    let opening = match way {
        0 => input.to_vec(),
        1 => in_records(input, 1 << 14),
        _ => in_records(input, piece),
    };
    let [whole, trickled] = [usize::MAX, piece].map(|piece| read(&opening, true, piece));
    // Rubbish behind a hello may or may not have been read with it. Either way no other name is taken.
    if whole != Some(Protocol::BrokenTls) {
        assert_eq!(whole, trickled);
    }
    for protocol in [whole, trickled, read(&opening, false, piece)] {
        let Some(Protocol::Tls { server_name }) = protocol else { continue };
        let mut names = names_in(&opening).expect("a hello that a server could not read");
        // An address is no name, and a host that is dialled by one needs none.
        names.retain(|name| name.parse::<IpAddr>().is_err());
        assert_eq!(Vec::from_iter(server_name), names);
    }
});

/// A hello with this body, in records of at most this size.
fn in_records(body: &[u8], size: usize) -> Vec<u8> {
    let message = [&[1], &(body.len() as u32).to_be_bytes()[1..], body].concat();
    let record =
        |part: &[u8]| [&[0x16, 3, 1], &(part.len() as u16).to_be_bytes()[..], part].concat();
    message.chunks(size).flat_map(record).collect()
}

fn read(opening: &[u8], strict: bool, piece: usize) -> Option<Protocol> {
    let mut sniffer = Sniffer::new(strict);
    let protocol = in_time(|| block_on(sniffer.read(&mut Trickle::new(opening, piece))));
    assert!(opening.starts_with(&sniffer.into_bytes()));
    protocol.ok()
}

/// Every host name that a lenient server could find in the hello.
fn names_in(mut records: &[u8]) -> Option<Vec<String>> {
    let mut message = Vec::new();
    while let Some([0x16, ..]) = records.split_off(..3) {
        message.extend(sized(&mut records, 2).unwrap_or_default());
    }
    let mut hello = sized(&mut message.get(1..)?, 3)?.get(34..)?;
    for width in [1, 2, 1] {
        sized(&mut hello, width)?;
    }
    let mut extensions = sized(&mut hello, 2).unwrap_or_default();
    let mut names = Vec::new();
    while let Some(kind) = extensions.split_off(..2) {
        let mut data = sized(&mut extensions, 2)?;
        let mut list = if kind == [0, 0] { sized(&mut data, 2)? } else { continue };
        while let Some((&kind, name)) = list.split_off_first().zip(sized(&mut list, 2)) {
            // A final dot names the same host.
            let name = String::from_utf8_lossy(name.strip_suffix(b".").unwrap_or(name));
            names.extend((kind == 0).then(|| name.to_lowercase()));
        }
    }
    Some(names)
}

/// Splits off bytes that follow their length.
fn sized<'a>(bytes: &mut &'a [u8], width: usize) -> Option<&'a [u8]> {
    let length =
        bytes.split_off(..width)?.iter().fold(0, |sum, byte| sum << 8 | usize::from(*byte));
    bytes.split_off(..length)
}
