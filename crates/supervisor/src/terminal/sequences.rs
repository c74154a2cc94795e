//! Splitting a program's output into text and whole escape sequences, however it was cut into chunks.

const ESC: u8 = 0x1b;
/// Room for an inline image. A longer sequence is dropped.
const LONGEST_SEQUENCE: usize = 4 << 20;

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Piece<'a> {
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

#[derive(Default)]
pub(super) struct Splitter {
    within: Within,
    held: Vec<u8>,
}

impl Splitter {
    /// Whatever is incomplete at the end of `bytes` is held back, so the terminal is never left in mid-sequence.
    pub fn split(&mut self, mut bytes: &[u8], mut take: impl FnMut(Piece<'_>)) {
        while let Some((&byte, rest)) = bytes.split_first() {
            if self.within == Within::Text && byte != ESC && byte < 0xc0 {
                let end = bytes
                    .iter()
                    .position(|byte| *byte == ESC || *byte >= 0xc0)
                    .unwrap_or(bytes.len());
                let (text, rest) = bytes.split_at(end);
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
            (Within::Character(_), 0x80..=0x9f) if self.held == [0xc2] => {
                return self.restart(Within::Text, true);
            }
            (Within::Character(1), 0x80..=0xbf) => Within::Text,
            (Within::Character(left), 0x80..=0xbf) => Within::Character(left - 1),
            (Within::Character(_), _) => {
                take(Piece::Text(&self.held));
                return self.restart(Within::Text, false);
            }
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
