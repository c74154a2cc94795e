//! Git's framing: four hexadecimal digits of length, which count themselves, and then the payload.

use tokio::io::AsyncRead;

use super::PushError;
use super::recording_reader::RecordingReader;

pub(super) const FLUSH: &[u8] = b"0000";
pub(super) const MAX_PAYLOAD: usize = 65516;

/// The next payload, or `None` at a flush packet.
pub(super) async fn read(
    reader: &mut RecordingReader<impl AsyncRead + Unpin>,
) -> Result<Option<Vec<u8>>, PushError> {
    let mut length = [0; 2];
    hex::decode_to_slice(reader.take(4).await?, &mut length)
        .map_err(|_| PushError::Malformed("a packet's length"))?;
    match usize::from(u16::from_be_bytes(length)) {
        0 => Ok(None),
        length @ 4.. => Ok(Some(reader.take(length - 4).await?.to_vec())),
        _ => Err(PushError::Malformed("a packet's length")),
    }
}

pub(super) fn write(out: &mut Vec<u8>, payload: &[u8]) {
    out.extend(format!("{:04x}", payload.len() + 4).bytes());
    out.extend_from_slice(payload);
}
