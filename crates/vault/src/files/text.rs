//! A file's bytes as text, and back again unchanged, whatever its encoding.

use std::io::{self, Read};

use zeroize::Zeroizing;

/// No settings file comes near this.
pub const MAX_BYTES: u64 = 1 << 20;

/// A byte that is not UTF-8 is kept as one of the last 256 private-use characters.
const FIRST_ESCAPE: u32 = 0x10_ff00;

fn escaped_byte(c: char) -> Option<u8> {
    u8::try_from(u32::from(c).checked_sub(FIRST_ESCAPE)?).ok()
}

fn escapes(bytes: &[u8]) -> impl Iterator<Item = char> {
    bytes.iter().filter_map(|byte| char::from_u32(FIRST_ESCAPE + u32::from(*byte)))
}

/// A file's text. The error says what is wrong with one that is too large, binary or UTF-16.
pub fn text_of(file: impl Read) -> io::Result<Zeroizing<String>> {
    let mut bytes = Zeroizing::new(Vec::new());
    if file.take(MAX_BYTES + 1).read_to_end(&mut bytes)? as u64 > MAX_BYTES {
        return Err(io::Error::other("it is larger than 1 MiB"));
    }
    if bytes.contains(&0) {
        return Err(io::Error::other("it is not UTF-8 text; save it as that"));
    }
    let mut text = Zeroizing::new(String::with_capacity(bytes.len()));
    for chunk in bytes.utf8_chunks() {
        for c in chunk.valid().chars() {
            match escaped_byte(c) {
                Some(_) => text.extend(escapes(c.encode_utf8(&mut [0; 4]).as_bytes())),
                None => text.push(c),
            }
        }
        text.extend(escapes(chunk.invalid()));
    }
    Ok(text)
}

/// The bytes that [`text_of`] would read as this text.
pub fn bytes_of(text: &str) -> Zeroizing<Vec<u8>> {
    let mut bytes = Zeroizing::new(Vec::with_capacity(text.len()));
    for c in text.chars() {
        match escaped_byte(c) {
            Some(byte) => bytes.push(byte),
            None => bytes.extend(c.encode_utf8(&mut [0; 4]).as_bytes()),
        }
    }
    bytes
}

/// Whether any of a text was not UTF-8 in its file.
pub fn has_foreign_bytes(text: &str) -> bool {
    text.chars().any(|c| escaped_byte(c).is_some())
}

#[test]
fn every_byte_comes_back() {
    let bytes = [b"# caf\xe9 \xff\n", "é\u{10ffe9}\u{feff}".as_bytes(), b"\xc3"].concat();
    assert_eq!(*bytes_of(&text_of(&*bytes).unwrap()), bytes);
}
