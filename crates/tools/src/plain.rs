//! Taking terminal escapes out of text that may arrive in pieces.

use pinfold_plumbing::escapes::{Piece, Splitter};

/// In UTF-8, each C1 control is this byte and then its own code.
const C1_LEAD: u8 = 0xc2;

/// Keeps text, tabs and line ends, and makes every line end a line feed.
pub struct Plain {
    splitter: Splitter,
    is_after_return: bool,
}

impl Default for Plain {
    fn default() -> Self {
        Self { splitter: Splitter::by_lines(), is_after_return: false }
    }
}

impl Plain {
    pub fn push(&mut self, chunk: &[u8], out: &mut Vec<u8>) {
        self.splitter.split(chunk, |piece| {
            let Piece::Text(text) = piece else { return };
            if !self.is_after_return && !has_any(text, is_control) {
                return out.extend_from_slice(text);
            }
            for &byte in text {
                match byte {
                    b'\r' | b'\n' if self.is_after_return => {}
                    b'\r' => out.push(b'\n'),
                    _ if is_control(byte) => {}
                    _ => out.push(byte),
                }
                self.is_after_return = byte == b'\r';
            }
        });
    }
}

fn is_control(byte: u8) -> bool {
    (byte < 0x20) & (byte != b'\n') & (byte != b'\t') | (byte == 0x7f)
}

/// With no early exit, the compiler checks many bytes at a time.
fn has_any(bytes: &[u8], is_wanted: impl Fn(u8) -> bool) -> bool {
    bytes.iter().fold(false, |found, byte| found | is_wanted(*byte))
}

pub fn plain(text: String) -> String {
    if !has_any(text.as_bytes(), |byte| is_control(byte) | (byte == C1_LEAD)) {
        return text;
    }
    let mut out = Vec::with_capacity(text.len());
    Plain::default().push(text.as_bytes(), &mut out);
    String::from_utf8_lossy(&out).into_owned()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn every_kind_of_escape_goes_and_text_stays() {
        let cases = [
            ("\x1b[1;31mred\x1b[0m", "red"),
            ("a\x1b]0;title\x07b\x1b]8;;url\x1b\\c", "abc"),
            ("a\x1bPq\x1b\\b\x1b_x\x1b\\c\x1b^x\x1b\\d\x1bXx\x1b\\e", "abcde"),
            ("a\u{9b}b\u{9d}\u{9c}c\u{85}d\x07\x08e", "abcde"),
            ("a\x1b(Bb\x1bcc", "abc"),
            ("one\r\ntwo\rthree", "one\ntwo\nthree"),
            ("a\x1b]never closed\nb", "a\nb"),
            ("£5 © ü\t界", "£5 © ü\t界"),
        ];
        for (text, expected) in cases {
            assert_eq!(plain(text.into()), expected, "{text:?}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(8), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn no_control_survives_and_cuts_change_nothing(
            bytes in prop::collection::vec(prop::sample::select(b"\x1b[]P\\\x07\xc2\x9b\x9c\xa3\r\n;1ma".to_vec()), 0..40),
            size in 1..5usize,
        ) {
            let mut whole = Vec::new();
            Plain::default().push(&bytes, &mut whole);
            let mut pieces = Vec::new();
            let mut state = Plain::default();
            for chunk in bytes.chunks(size) {
                state.push(chunk, &mut pieces);
            }
            prop_assert_eq!(&whole, &pieces);
            prop_assert!(String::from_utf8_lossy(&whole).chars().all(|c| c == '\n' || !c.is_control()));
        }
    }
}
