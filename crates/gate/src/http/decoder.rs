//! The compressions that the gate can read.

use std::io::{self, Write};

use bytes::{Buf, Bytes};
use flate2::write::{MultiGzDecoder, ZlibDecoder};
use hyper::header::{CONTENT_ENCODING, HeaderMap, HeaderValue, TRANSFER_ENCODING};

/// A body has an encoding that the gate cannot undo.
pub(super) struct UnknownEncoding;

pub(super) enum Decoder {
    Gzip(Box<MultiGzDecoder<Vec<u8>>>),
    Zlib(Box<ZlibDecoder<Vec<u8>>>),
}

impl Decoder {
    /// `None` for a body that is not compressed.
    pub(super) fn for_body(headers: &HeaderMap) -> Result<Option<Self>, UnknownEncoding> {
        let named = |name, plain: &'static str| {
            headers
                .get_all(name)
                .into_iter()
                .map(HeaderValue::as_bytes)
                .filter(move |it| !it.is_empty() && !it.eq_ignore_ascii_case(plain.as_bytes()))
        };
        let mut encodings = named(CONTENT_ENCODING, "identity").map(<[u8]>::to_ascii_lowercase);
        match (
            encodings.next().as_deref(),
            encodings.next(),
            named(TRANSFER_ENCODING, "chunked").next(),
        ) {
            // S3 repeats how an object was uploaded, and some servers put the character set here. Neither hides anything.
            (None | Some(b"aws-chunked" | b"utf-8" | b"none"), None, None) => Ok(None),
            (Some(b"gzip" | b"x-gzip"), None, None) => {
                Ok(Some(Self::Gzip(MultiGzDecoder::new(Vec::new()).into())))
            }
            (Some(b"deflate"), None, None) => {
                Ok(Some(Self::Zlib(ZlibDecoder::new(Vec::new()).into())))
            }
            _ => Err(UnknownEncoding),
        }
    }

    /// Decodes the front of `input`. One call yields some tens of kilobytes at most, however well they were compressed.
    pub(super) fn step(&mut self, input: &mut Bytes) -> io::Result<Bytes> {
        let (taken, output) = match self {
            Self::Gzip(decoder) => (
                decoder.write(input).and_then(|taken| decoder.flush().map(|()| taken))?,
                decoder.get_mut(),
            ),
            Self::Zlib(decoder) => (
                decoder.write(input).and_then(|taken| decoder.flush().map(|()| taken))?,
                decoder.get_mut(),
            ),
        };
        if taken == 0 {
            return Err(io::ErrorKind::InvalidData.into());
        }
        input.advance(taken);
        Ok(std::mem::take(output).into())
    }

    pub(super) fn finish(&mut self) -> io::Result<()> {
        match self {
            Self::Gzip(decoder) => decoder.try_finish(),
            Self::Zlib(decoder) => decoder.try_finish(),
        }
    }
}
