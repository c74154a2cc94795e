//! Taking terminal escapes out of text that may arrive in pieces.

const ESCAPE: u8 = 0x1b;
const BELL: u8 = 0x07;
/// In UTF-8, each C1 control is this byte and then its own code.
const C1_LEAD: u8 = 0xc2;

/// Keeps text, tabs and line ends, and makes every line end a line feed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Plain {
    #[default]
    Text,
    AfterReturn,
    AfterLead,
    Escape,
    /// An escape that has had an intermediate byte, as in `ESC ( B`.
    LongEscape,
    Sequence,
    /// OSC, DCS, SOS, PM or APC.
    String,
    StringAfterLead,
}

impl Plain {
    pub fn push(&mut self, mut chunk: &[u8], out: &mut Vec<u8>) {
        loop {
            if *self == Self::Text {
                let length = chunk.iter().position(is_suspect).unwrap_or(chunk.len());
                let (text, rest) = chunk.split_at(length);
                out.extend_from_slice(text);
                chunk = rest;
            }
            let Some((byte, rest)) = chunk.split_first() else { return };
            (*self, chunk) = (self.after(*byte, out), rest);
        }
    }

    fn after(self, byte: u8, out: &mut Vec<u8>) -> Self {
        match (self, byte) {
            (Self::AfterReturn, b'\n') => Self::Text,
            (Self::AfterReturn, b'\r') => self,
            (Self::AfterLead, 0x9b) | (Self::Escape, b'[') => Self::Sequence,
            (Self::AfterLead, 0x90 | 0x98 | 0x9d..=0x9f) => Self::String,
            (Self::AfterLead, 0x80..=0x9f) => Self::Text,
            (Self::AfterLead, 0xa0..=0xbf) => {
                out.extend([C1_LEAD, byte]);
                Self::Text
            }
            (Self::AfterLead, _) => {
                out.extend("\u{fffd}".bytes());
                Self::Text.after(byte, out)
            }
            (Self::Escape, b']' | b'P' | b'X' | b'^' | b'_') => Self::String,
            (Self::Escape | Self::LongEscape, 0x20..=0x2f) => Self::LongEscape,
            (Self::Escape | Self::LongEscape, 0x30..=0x7e) | (Self::Sequence, 0x40..=0x7e) => {
                Self::Text
            }
            (Self::Sequence, 0x20..=0x3f) => self,
            (Self::StringAfterLead, 0x9c) | (Self::String | Self::StringAfterLead, BELL) => {
                Self::Text
            }
            (Self::String | Self::StringAfterLead, C1_LEAD) => Self::StringAfterLead,
            // A line end closes a string too, or one stray escape would hide all that follows.
            (Self::String | Self::StringAfterLead, _) if !matches!(byte, ESCAPE | b'\n') => {
                Self::String
            }
            (_, ESCAPE) => Self::Escape,
            (_, C1_LEAD) => Self::AfterLead,
            (_, b'\r') => {
                out.push(b'\n');
                Self::AfterReturn
            }
            _ => {
                out.extend((!is_suspect(&byte)).then_some(byte));
                Self::Text
            }
        }
    }
}

fn is_suspect(byte: &u8) -> bool {
    (*byte < 0x20) & (*byte != b'\n') & (*byte != b'\t') | (*byte == 0x7f) | (*byte == C1_LEAD)
}

pub fn plain(text: String) -> String {
    // With no early exit, the compiler checks many bytes at a time.
    if !text.bytes().fold(false, |found, byte| found | is_suspect(&byte)) {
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
            ("a\u{9b}2Jb\u{9d}x\u{9c}c\u{85}d\x07\x08e", "abcde"),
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
    let mut pieces = Vec::new();
    let mut state = Plain::default();
                Plain::default().push(&bytes, &mut whole);
                for chunk in bytes.chunks(size) { state.push(chunk, &mut pieces); }
                prop_assert_eq!(&whole, &pieces);
                prop_assert!(String::from_utf8_lossy(&whole).chars().all(|c| c == '\n' || !c.is_control()));
            }
        }
}
