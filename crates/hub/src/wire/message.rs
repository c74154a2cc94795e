//! What a message may be, and reading one.

use serde::de::DeserializeOwned;

use crate::{Code, Result};

pub const PROTOCOL: u64 = 1;
/// The largest message before a login, and after it.
pub const BYTES_BEFORE_LOGIN: usize = 16 << 10;
pub const MESSAGE_BYTES: usize = 16 << 20;
const MOST_VALUES: usize = 100_000;

/// Reads JSON from the other side. Each value takes far more memory than its text, so they are counted first.
pub fn parse<T: DeserializeOwned>(json: &[u8]) -> Result<T> {
    let mut values = 0;
    let mut quoted = false;
    let mut escaped = false;
    for byte in json.iter().take_while(|_| json.len() > MOST_VALUES) {
        match byte {
            _ if escaped => escaped = false,
            b'\\' => escaped = true,
            b'"' => quoted = !quoted,
            b',' | b'[' | b'{' if !quoted => values += 1,
            _ => {}
        }
        if values > MOST_VALUES {
            return Err(
                Code::TooLarge.because(format!("a message holds over {MOST_VALUES} values"))
            );
        }
    }
    serde_json::from_slice(json).map_err(Code::Invalid.cannot("read the message"))
}
