//! A host's WebSocket frames, where a credential is bound. However they are cut, its value does not get through.

#[allow(dead_code)]
#[path = "../../../crates/gate/src/credentials/scrub.rs"]
pub mod credentials;
#[path = "../../../crates/gate/src/http/websocket/frames.rs"]
mod frames;

use credentials::{Pattern, Patterns, Scrubber};
use percent_encoding::{NON_ALPHANUMERIC, PercentEncode, utf8_percent_encode};
use pinfold_fuzz::{Trickle, block_on, contains};

/// Its start comes again inside it, so that one match can begin within another.
const VALUE: &str = "abab/abc-1";

fn url_encoded(text: &str) -> PercentEncode<'_> {
    utf8_percent_encode(text, NON_ALPHANUMERIC)
}

pub fn scrubbed(bytes: &[u8], piece: usize) {
    let [whole, pieces] = [usize::MAX, piece].map(|piece| {
        let mut scrubber = Scrubber::default();
        let mut passed = Vec::new();
        scrubber.add(Patterns::indexed(Pattern::spellings("KEY", VALUE, "STAND_IN")));
        let _ = block_on(frames::scrub(Trickle::new(bytes, piece), &mut passed, scrubber));
        passed
    });
    assert_eq!(whole, pieces);

    let mut rest = &whole[..];
    let mut message = Vec::new();
    while let Some(&[first, length]) = rest.split_off(..2) {
        let width =
            [2, 8].get(usize::from(length).wrapping_sub(126)).map(|width| rest.split_off(..*width));
        let length = width
            .flatten()
            .unwrap_or(&[length])
            .iter()
            .fold(0, |sum, byte| sum << 8 | usize::from(*byte));
        let payload = rest.split_off(..length).unwrap();
        let is_control = first & 0x08 != 0;
        message.extend(if is_control { &[] } else { payload });
        assert!(!contains(payload, VALUE.as_bytes()) && !contains(&message, VALUE.as_bytes()));
        if first & 0x80 != 0 && !is_control {
            message.clear();
        }
    }
}
