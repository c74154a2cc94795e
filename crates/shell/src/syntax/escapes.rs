//! Backslash escapes, as in `$'…'`, `printf` and `echo -e`.

use std::iter::Peekable;
use std::str::Chars;

/// Decodes the escapes in `text`. Like Bash, it drops everything from an escaped NUL on.
pub(crate) fn unescape(text: &str) -> String {
    let mut decoded = String::with_capacity(text.len());
    let mut chars = text.chars().peekable();
    while let Some(next) = chars.next() {
        if next != '\\' {
            decoded.push(next);
            continue;
        }
        let escape = chars.peek().copied();
        match code(&mut chars) {
            Some(0) => break,
            Some(code) => decoded.push(char::from_u32(code).unwrap_or(char::REPLACEMENT_CHARACTER)),
            None => decoded.extend(std::iter::once('\\').chain(escape)),
        }
    }
    decoded
}

fn code(chars: &mut Peekable<Chars>) -> Option<u32> {
    if let Some(octal) = number(chars, 8, 3) {
        return Some(octal & 0xff);
    }
    match chars.next()? {
        'a' => Some(7),
        'b' => Some(8),
        't' => Some(9),
        'n' => Some(10),
        'v' => Some(11),
        'f' => Some(12),
        'r' => Some(13),
        'e' | 'E' => Some(27),
        'x' if chars.next_if_eq(&'{').is_some() => {
            let code = number(chars, 16, usize::MAX).unwrap_or(0);
            chars.next_if_eq(&'}');
            Some(code & 0xff)
        }
        'x' => number(chars, 16, 2),
        'u' => number(chars, 16, 4),
        'U' => number(chars, 16, 8),
        'c' => chars.next().map(|letter| u32::from(letter) & 0x1f),
        itself @ ('\\' | '\'' | '"' | '?') => Some(itself.into()),
        _ => None,
    }
}

fn number(chars: &mut Peekable<Chars>, radix: u32, most: usize) -> Option<u32> {
    std::iter::from_fn(|| chars.next_if(|digit| digit.is_digit(radix))?.to_digit(radix))
        .take(most)
        .reduce(|value, digit| value.wrapping_mul(radix).wrapping_add(digit))
}
