//! A push: its packets, commands and pack, and the server's answers about it.

#![no_main]

use std::io;

use libfuzzer_sys::arbitrary::{self, Unstructured};
use miniz_oxide::deflate::compress_to_vec_zlib;
use pinfold_fuzz::{Trickle, block_on, choose, in_time, piece_size};
use pinfold_gate::git::{Push, Remote};
use pinfold_policy::{Effect, Host, Policy, Tier};
use sha1::{Digest, Sha1};
use tokio::io::AsyncRead;

/// In an input, what the server says comes after this.
const SERVER: &[u8] = b"<server>";
const OLD: [u8; 20] = [0x11; 20];

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let mut input = input;
    let way = choose(&mut input, 2);
    let piece = piece_size(&mut input);
    in_time(|| match way {
        0 => as_written(input, piece),
        _ => drop(as_history(Unstructured::new(input), piece)),
    });
});

fn as_written(input: &[u8], piece: usize) {
    let (sent, answer) = match memchr::memmem::find(input, SERVER) {
        Some(at) => (&input[..at], &input[at + SERVER.len()..]),
        None => (input, &[][..]),
    };
    let effects = judge(sent, answer, usize::MAX);
    assert_eq!(effects, judge(sent, answer, piece));
    let Some(effects) = effects else { return };
    let judged: Vec<_> = effects.into_iter().filter_map(|effect| effect.subject.git_ref).collect();
    assert_eq!(judged, refs_as_git_reads_them(sent));
}

/// Builds a pack, which chance could not, since its commits name each other by their hashes.
fn as_history(mut choices: Unstructured, piece: usize) -> arbitrary::Result<()> {
    let count = choices.int_in_range(1..=8u8)?;
    let mut pack = [&b"PACK\0\0\0\x02\0\0\0"[..], &[count]].concat();
    // Each commit's id, and whether it descends from the old one.
    let mut ids = vec![(OLD, true), ([0x22; 20], false)];
    let mut packed: Vec<(usize, Vec<u8>)> = Vec::new();
    for _ in 0..count {
        let mut text = format!("tree {}\n", "3".repeat(40));
        let mut descends = false;
        for _ in 0..choices.int_in_range(0..=2)? {
            let (parent, is_descendant) = choices.choose(&ids)?;
            text += &format!("parent {}\n", hex::encode(parent));
            descends |= is_descendant;
        }
        text += &format!("author a\n\nparent {}\n", hex::encode(OLD));
        let text = [text.as_bytes(), choices.arbitrary()?].concat();

        let offset = pack.len();
        let base = choices.choose_index(packed.len()).ok();
        match base.zip(Some(choices.int_in_range(5..=7)?).filter(|kind| *kind > 5)) {
            None => pack.extend(object(1, &[], &text)),
            Some((base, 6)) => {
                let distance = distance(offset - packed[base].0);
                pack.extend(object(6, &distance, &delta(&packed[base].1, &text)));
            }
            Some((base, _)) => {
                pack.extend(object(7, &ids[base + 2].0, &delta(&packed[base].1, &text)))
            }
        }
        let id = Sha1::new_with_prefix(format!("commit {}\0", text.len())).chain_update(&text);
        ids.push((id.finalize().into(), descends));
        packed.push((offset, text));
    }
    let damage: Vec<(u16, u8)> = choices.arbitrary()?;
    for (at, bits) in &damage {
        let at = usize::from(*at) % pack.len();
        pack[at] ^= bits;
    }

    let (new, descends) = ids[ids.len() - 1];
    let command = format!("{} {} refs/heads/topic", hex::encode(OLD), hex::encode(new));
    let sent = [format!("{:04x}{command}0000", command.len() + 4).as_bytes(), &pack].concat();
    // The server has more to send for every commit that it is asked about, so it vouches for none.
    let effects = judge(&sent, b"0008NAK\nPACK\0\0\0\x02\0\0\0\x01", piece).unwrap();
    let advances = effects[0].tier < Tier::Dangerous;
    assert!(advances == descends || descends && !damage.is_empty());
    Ok(())
}

fn object(kind: u8, base: &[u8], text: &[u8]) -> Vec<u8> {
    let mut head = vec![kind << 4 | text.len() as u8 & 15];
    let mut size = text.len() >> 4;
    while size > 0 {
        *head.last_mut().unwrap() |= 0x80;
        head.push(size as u8 & 0x7f);
        size >>= 7;
    }
    [&head, base, &compress_to_vec_zlib(text, 0)].concat()
}

fn distance(mut distance: usize) -> Vec<u8> {
    let mut bytes = vec![distance as u8 & 0x7f];
    while distance > 0x7f {
        distance = (distance >> 7) - 1;
        bytes.insert(0, distance as u8 | 0x80);
    }
    bytes
}

/// Copies the start that two texts share, and inserts the rest. The two sizes in front are not read.
fn delta(base: &[u8], text: &[u8]) -> Vec<u8> {
    let shared = base.iter().zip(text).take(255).take_while(|(a, b)| a == b).count();
    let inserts = text[shared..].chunks(127).flat_map(|part| [&[part.len() as u8], part].concat());
    [0, 0, 0x90, shared as u8].into_iter().chain(inserts).collect()
}

fn judge(sent: &[u8], answer: &[u8], piece: usize) -> Option<Vec<Effect>> {
    let push = block_on(Push::read(&mut Trickle::new(sent, piece))).ok()?;
    let server = Server(answer, piece);
    let (described, _) = block_on(push.describe(
        &Policy::default(),
        &[],
        (&Host::localhost(), 443),
        "a.git",
        &server,
    ));
    let mut report = &push.rejection("no")[..];
    while packet(&mut report).is_some() {}
    assert!(report.is_empty(), "a rejection is packets and then a flush");
    assert!(sent.starts_with(&push.into_bytes()));
    Some(described.effects)
}

/// Follows `read_head_info` in git's receive-pack, for a push that the gate has accepted.
fn refs_as_git_reads_them(mut sent: &[u8]) -> Vec<String> {
    let mut lines = Vec::new();
    let mut certificate = String::new();
    while let Some(line) = packet(&mut sent) {
        match line.strip_suffix('\n').unwrap_or(line).split('\0').next().unwrap() {
            line if line.starts_with("shallow ") => {}
            "push-cert" => loop {
                match packet(&mut sent) {
                    None => return refs_of(&lines, &certificate),
                    Some("push-cert-end\n") => break,
                    Some(part) => certificate += part.split('\0').next().unwrap(),
                }
            },
            line => lines.push(line),
        }
    }
    refs_of(&lines, &certificate)
}

fn refs_of(lines: &[&str], certificate: &str) -> Vec<String> {
    let signed = certificate.split_once("\n\n").map_or("", |(_, signed)| signed);
    let signed = signed.split_terminator('\n').take_while(|line| !line.starts_with("-----BEGIN "));
    let name = |line: &str| line.splitn(3, ' ').nth(2).unwrap().to_owned();
    lines.iter().copied().chain(signed).map(name).collect()
}

/// `None` at a flush packet.
fn packet<'a>(bytes: &mut &'a [u8]) -> Option<&'a str> {
    let length = str::from_utf8(bytes.split_off(..4).unwrap()).unwrap();
    let length = usize::from_str_radix(length, 16).unwrap().checked_sub(4)?;
    Some(str::from_utf8(bytes.split_off(..length).unwrap()).unwrap_or_default())
}

struct Server<'a>(&'a [u8], usize);

impl Remote for Server<'_> {
    fn is_foreign(&self, _: &pinfold_policy::Host, _: &str) -> bool {
        false
    }

    fn adopt(&self, _: &pinfold_policy::Host, _: &str) {}

    async fn upload_pack(&self, _: Option<Vec<u8>>) -> io::Result<impl AsyncRead + Unpin + Send> {
        Ok(Trickle::new(self.0, self.1))
    }
}
