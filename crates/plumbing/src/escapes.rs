//! Splitting a program's output into text and whole escape sequences, however it was cut into chunks.

const ESC: u8 = 0x1b;
/// Room for an inline image. A longer sequence is dropped.
const LONGEST_SEQUENCE: usize = 4 << 20;

/// A stretch of output.
#[derive(Debug, PartialEq, Eq)]
pub enum Piece<'a> {
    /// Whole UTF-8 characters, and control characters that start no sequence.
    Text(&'a [u8]),
    /// From its `ESC` to its end.
    Sequence(&'a [u8]),
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Within {
    #[default]
    Text,
    /// A character of several bytes, of which this many are still to come.
    Character(u32),
    Escape,
    Control,
    /// An operating system command, which a bell can end.
    Command,
    /// A device control string or the like.
    String,
    /// An `ESC` in a string: its end, or else the start of another sequence.
    StringEscape,
}

/// Reads output as a terminal does.
#[derive(Default)]
pub struct Splitter {
    within: Within,
    held: Vec<u8>,
    line_feed_cancels: bool,
}

/// The length of the text at the start of `bytes` that needs no state: whole characters, but no `ESC` or C1 control.
#[inline]
fn text_length(bytes: &[u8]) -> usize {
    let mut rest = bytes;
    loop {
        let simple = rest.iter().position(|byte| *byte == ESC || *byte >= 0xc0);
        rest = match rest.split_at(simple.unwrap_or(rest.len())).1 {
            [0xc2, 0xa0..=0xbf, rest @ ..]
            | [0xc3..=0xdf, 0x80..=0xbf, rest @ ..]
            | [0xe0..=0xef, 0x80..=0xbf, 0x80..=0xbf, rest @ ..]
            | [0xf0..=0xff, 0x80..=0xbf, 0x80..=0xbf, 0x80..=0xbf, rest @ ..] => rest,
            rest => return bytes.len() - rest.len(),
        };
    }
}

impl Splitter {
    /// One that drops a sequence which a line feed interrupts, so that a stray escape cannot hide all that follows.
    pub fn by_lines() -> Self {
        Self { line_feed_cancels: true, ..Self::default() }
    }

    /// Whatever is incomplete at the end of `bytes` is held back, so the terminal is never left in mid-sequence.
    pub fn split(&mut self, mut bytes: &[u8], mut take: impl FnMut(Piece<'_>)) {
        while let Some((&byte, rest)) = bytes.split_first() {
            let length = if self.within == Within::Text { text_length(bytes) } else { 0 };
            if length > 0 {
                let (text, rest) = bytes.split_at(length);
                take(Piece::Text(text));
                bytes = rest;
            } else if self.step(byte, &mut take) {
                bytes = rest;
            }
        }
    }

    /// Returns whether the byte was used.
    fn step(&mut self, byte: u8, take: &mut impl FnMut(Piece<'_>)) -> bool {
        let next = match (self.within, byte) {
            (Within::Text, ESC) => Within::Escape,
            (Within::Text, _) => Within::Character(byte.leading_ones().min(4) - 1),
            // Some terminals take U+0080 to U+009F as the start of a sequence. No program needs that.
            (_, 0x80..=0x9f) if self.held.last() == Some(&0xc2) => {
                return self.restart(Within::Text, true);
            }
            (Within::Character(1), 0x80..=0xbf) => Within::Text,
            (Within::Character(left), 0x80..=0xbf) => Within::Character(left - 1),
            (Within::Character(_), _) => {
                // Passed on as it is, the stump could join up with what follows a dropped sequence.
                take(Piece::Text("\u{fffd}".as_bytes()));
                return self.restart(Within::Text, false);
            }
            (_, b'\n') if self.line_feed_cancels => return self.restart(Within::Text, false),
            (Within::StringEscape, b'\\') | (Within::Command, 0x07) => Within::Text,
            (Within::StringEscape, _) => {
                // tmux passes a string with doubled escapes on to the terminal outside it.
                self.restart(Within::Escape, false);
                self.held.push(ESC);
                return false;
            }
            (Within::Command | Within::String, ESC) => Within::StringEscape,
            (_, 0x18 | 0x1a) => return self.restart(Within::Text, true),
            (Within::Command | Within::String, _) => self.within,
            (_, ESC | 0x80..) => return self.restart(Within::Text, false),
            (_, ..0x20 | 0x7f) => {
                take(Piece::Text(&[byte]));
                return true;
            }
            (Within::Escape, b'[') if self.held.len() == 1 => Within::Control,
            (Within::Escape, b']') if self.held.len() == 1 => Within::Command,
            (Within::Escape, b'P' | b'X' | b'^' | b'_' | b'k') if self.held.len() == 1 => {
                Within::String
            }
            (Within::Escape, ..0x30) | (Within::Control, ..0x40) => self.within,
            (Within::Escape | Within::Control, _) => Within::Text,
        };
        if self.held.len() < LONGEST_SEQUENCE {
            self.held.push(byte);
        }
        if next == Within::Text && self.held.len() < LONGEST_SEQUENCE {
            take(if self.held.starts_with(&[ESC]) {
                Piece::Sequence(&self.held)
            } else {
                Piece::Text(&self.held)
            });
        }
        if next == Within::Text {
            self.held.clear();
        }
        self.within = next;
        true
    }

    /// Drops what is held.
    fn restart(&mut self, within: Within, used: bool) -> bool {
        self.held.clear();
        self.within = within;
        used
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// All that is passed on, and the sequences in it.
    fn split(bytes: &[u8], chunk: usize) -> (Vec<u8>, Vec<Vec<u8>>) {
        let mut splitter = Splitter::default();
        let mut all = Vec::new();
        let mut sequences = Vec::new();
        for chunk in bytes.chunks(chunk) {
            splitter.split(chunk, |piece| {
                let (Piece::Text(bytes) | Piece::Sequence(bytes)) = piece;
                all.extend_from_slice(bytes);
                sequences.extend(matches!(piece, Piece::Sequence(_)).then(|| bytes.to_vec()));
            });
        }
        (all, sequences)
    }

    #[test]
    fn well_formed_output_passes_whole() {
        let output = "é世🙂\r\n\x1b[1;31m\x1b(B\x1b]0;títle\x07\x1bPq#0\x1b\\\x1b7";
        let (all, sequences) = split(output.as_bytes(), 1);
        assert_eq!((all.as_slice(), sequences.len()), (output.as_bytes(), 5));
    }

    #[test]
    fn a_sequence_cannot_hide_in_another() {
        let (_, sequences) = split(b"\x1bPtmux;\x1b\x1b]52;c;?\x07\x1b\\", 3);
        assert_eq!(sequences.first().unwrap(), b"\x1b]52;c;?\x07");
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        /// So the terminal, reading what is passed on, finds just the sequences that were judged.
        #[test]
        fn what_is_passed_on_splits_the_same_way_again(
            bytes in prop::collection::vec(prop::sample::select(b"\x1b\x1b[]P\\\x07\x18\n5;?m\xc2\x9d\xe4\xb8".to_vec()), 0..24),
            chunk in 1usize..8,
        ) {
            let (all, sequences) = split(&bytes, chunk);
            prop_assert_eq!(&split(&bytes, usize::MAX).0, &all);
            prop_assert_eq!(split(&all, usize::MAX).1, sequences);
            prop_assert!(!all.windows(2).any(|pair| pair == [0xc2, 0x9d]));
        }
    }
}
