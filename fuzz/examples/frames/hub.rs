//! The hub's WebSocket frames, and the calls in them.

#[allow(dead_code)]
#[path = "../../../crates/hub/src/failure.rs"]
pub mod failure;
#[allow(dead_code, unused_imports)]
#[path = "../../../crates/hub/src/wire/mod.rs"]
mod wire;

use pinfold_fuzz::{Trickle, block_on};
use serde_json::{Value, json};
use wire::{Peer, Side};

pub fn frames(bytes: &[u8], piece: usize) {
    for side in [Side::Server, Side::Client] {
        assert_eq!(calls(bytes, side, usize::MAX), calls(bytes, side, piece));
    }
}

/// Sends each line as a message. Fragments, masks and pings between them change nothing.
pub fn messages(lines: &[u8], piece: usize) {
    let mut plain = Vec::new();
    let mut fragmented = Vec::new();
    for line in
        lines.split(|byte| *byte == b'\n').filter(|line| (1..4096).contains(&line.len())).take(20)
    {
        plain.extend([&[0x81, 126], &(line.len() as u16).to_be_bytes()[..], line].concat());
        for (number, part) in line.chunks(piece).enumerate() {
            let mask = [1, 2, 3, number as u8];
            fragmented.extend([u8::from(number == 0), 0x80 | part.len() as u8].iter().chain(&mask));
            fragmented.extend(part.iter().zip(mask.iter().cycle()).map(|(byte, mask)| byte ^ mask));
        }
        fragmented.extend(b"\x89\x80mask\x80\x80mask");
    }
    assert_eq!(calls(&plain, Side::Client, piece), calls(&fragmented, Side::Server, usize::MAX));
}

fn calls(bytes: &[u8], side: Side, piece: usize) -> Vec<Value> {
    let stream = tokio::io::join(Trickle::new(bytes, piece), tokio::io::sink());
    let (peer, line) = Peer::new(Box::new(stream), side);
    let mut calls = Vec::new();
    block_on(line.run(|it| calls.push(json!([it.id, it.call, it.args]))));
    assert!(peer.ending().is_some());
    calls
}
