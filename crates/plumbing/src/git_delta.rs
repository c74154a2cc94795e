//! The deltas in git's packs, which build an object from pieces of another and from new bytes.

/// The object that `delta` makes of `base`. `None` if the delta is malformed, or makes more than `limit` bytes.
pub fn apply(base: &[u8], mut delta: &[u8], limit: usize) -> Option<Vec<u8>> {
    // It opens with the sizes of the base and of the result, which the object's hash makes needless.
    for _ in 0..2 {
        while delta.split_off_first()? & 0x80 != 0 {}
    }
    let mut object = Vec::new();
    while let Some(&instruction) = delta.split_off_first() {
        let piece = if instruction & 0x80 == 0 {
            delta.split_off(..usize::from(instruction))?
        } else {
            let start = take_number(&mut delta, instruction & 15)?;
            let length = take_number(&mut delta, instruction >> 4 & 7)?;
            base.get(start..)?.get(..if length == 0 { 0x10000 } else { length })?
        };
        if object.len() + piece.len() > limit {
            return None;
        }
        object.extend_from_slice(piece);
    }
    Some(object)
}

/// Each bit of `present` says whether one of the number's bytes is written, the low one first.
fn take_number(delta: &mut &[u8], present: u8) -> Option<usize> {
    let mut number = 0;
    for place in (0..4).filter(|place| present >> place & 1 == 1) {
        number |= usize::from(*delta.split_off_first()?) << (8 * place);
    }
    Some(number)
}

#[test]
fn a_delta_copies_and_inserts_within_its_bounds() {
    let delta = b"\x05\x05\x91\x01\x03\x02ow";
    assert_eq!(apply(b"hello", delta, 5).unwrap(), b"ellow");
    assert_eq!(apply(b"hello", delta, 4), None);
    assert_eq!(apply(b"hel", delta, 5), None);
    assert_eq!(apply(b"hello", b"\x05\x05\x02o", 5), None);
}
