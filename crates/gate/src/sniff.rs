//! Telling which protocol a client speaks from its first bytes.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::{Buf, Bytes};
use rustls::server::Acceptor;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, ReadBuf};

/// The most that is read before deciding; the largest TLS hello fits.
const MAX_OPENING: usize = 72 * 1024;
const TLS_HANDSHAKE: u8 = 0x16;
const METHODS: [&[u8]; 9] = [
    b"GET ",
    b"HEAD ",
    b"POST ",
    b"PUT ",
    b"PATCH ",
    b"DELETE ",
    b"OPTIONS ",
    b"CONNECT ",
    b"PRI ",
];

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Protocol {
    Tls {
        server_name: Option<String>,
    },
    /// A TLS handshake whose server name cannot be read.
    BrokenTls,
    Http1,
    Http2,
    Ssh,
    Other,
}

/// Collects a client's first bytes. Reading may be cancelled and taken up again.
pub(crate) struct Sniffer {
    /// Waits for whatever could still become HTTP, at the price of stalling a protocol that opens with a bare word.
    strict: bool,
    seen: Vec<u8>,
    /// Where the first line starts, and how far it has been searched: a trickle of bytes costs no more than a burst.
    line_start: usize,
    searched: usize,
    hello: Option<Box<Acceptor>>,
}

impl Sniffer {
    pub(crate) fn new(strict: bool) -> Self {
        Self { strict, seen: Vec::with_capacity(2048), line_start: 0, searched: 0, hello: None }
    }

    pub(crate) async fn read(
        &mut self,
        client: &mut (impl AsyncRead + Unpin),
    ) -> io::Result<Protocol> {
        loop {
            self.seen.reserve(2048);
            if client.read_buf(&mut self.seen).await? == 0 {
                return Ok(Protocol::Other);
            }
            if let Some(protocol) = self.classify() {
                return Ok(protocol);
            }
            if self.seen.len() > MAX_OPENING {
                return Err(io::ErrorKind::InvalidData.into());
            }
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.seen.is_empty()
    }

    pub(crate) fn into_bytes(self) -> Bytes {
        self.seen.into()
    }

    fn classify(&mut self) -> Option<Protocol> {
        let protocol = match self.seen.as_slice() {
            [TLS_HANDSHAKE] => return None,
            [TLS_HANDSHAKE, 3, ..] => self.classify_hello(),
            _ => self.classify_line(),
        };
        self.searched = self.seen.len();
        protocol
    }

    fn classify_hello(&mut self) -> Option<Protocol> {
        let acceptor = self.hello.get_or_insert_default();
        let mut fresh = self.seen.get(self.searched..)?;
        while !fresh.is_empty() {
            match acceptor.read_tls(&mut fresh).map(|_| acceptor.accept()) {
                Ok(Ok(None)) => {}
                Ok(Ok(Some(accepted))) => {
                    return Some(Protocol::Tls {
                        server_name: accepted.client_hello().server_name().map(Into::into),
                    });
                }
                _ => return Some(Protocol::BrokenTls),
            }
        }
        None
    }

    fn classify_line(&mut self) -> Option<Protocol> {
        // Servers skip blank space before a request.
        let text = self.seen.get(self.line_start..)?.trim_ascii_start();
        self.line_start = self.seen.len() - text.len();
        if text.starts_with(b"SSH-") {
            return Some(Protocol::Ssh);
        }
        let searched = self.searched.saturating_sub(self.line_start);
        let Some(end) = memchr::memchr(b'\n', text.get(searched..)?) else {
            let may_be_http = if self.strict {
                text.iter()
                    .take(32)
                    .take_while(|byte| !byte.is_ascii_whitespace())
                    .all(u8::is_ascii_graphic)
            } else {
                METHODS.iter().any(|method| method.starts_with(text) || text.starts_with(method))
            };
            return (!may_be_http).then_some(Protocol::Other);
        };
        let line = text.get(..searched + end)?;
        Some(if line.starts_with(b"PRI * HTTP/2") {
            Protocol::Http2
        } else if is_request_line(line, self.strict) {
            Protocol::Http1
        } else {
            Protocol::Other
        })
    }
}

fn is_request_line(line: &[u8], strict: bool) -> bool {
    let mut words = line.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty());
    let (Some(method), Some(target)) = (words.next(), words.next()) else { return false };
    let has_version =
        words.any(|word| word.get(..5).is_some_and(|start| start.eq_ignore_ascii_case(b"HTTP/")));
    method.iter().all(u8::is_ascii_graphic) && (has_version || strict && target.starts_with(b"/"))
}

/// A stream with the bytes that were already read put back in front.
pub(crate) struct Rewound<S> {
    pub(crate) opening: Bytes,
    pub(crate) stream: S,
}

impl<S: AsyncRead + Unpin> AsyncRead for Rewound<S> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        if self.opening.is_empty() {
            return Pin::new(&mut self.stream).poll_read(cx, buffer);
        }
        let length = self.opening.len().min(buffer.remaining());
        buffer.put_slice(&self.opening.copy_to_bytes(length));
        Poll::Ready(Ok(()))
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for Rewound<S> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(cx, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[io::IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write_vectored(cx, slices)
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;

    fn sniff(strict: bool, bytes: &[u8], piece: usize) -> Option<Protocol> {
        let mut sniffer = Sniffer::new(strict);
        bytes.chunks(piece).find_map(|chunk| {
            sniffer.seen.extend_from_slice(chunk);
            sniffer.classify()
        })
    }

    #[test]
    fn a_trickle_reads_like_a_burst() {
        let config = rustls::ClientConfig::builder_with_provider(crate::tls::provider())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_root_certificates(rustls::RootCertStore::empty())
            .with_no_client_auth();
        let mut hello = Vec::new();
        let mut client =
            rustls::ClientConnection::new(Arc::new(config), "ok.test".try_into().unwrap()).unwrap();
        client.write_tls(&mut hello).unwrap();

        for (bytes, expected) in [
            (hello.as_slice(), Protocol::Tls { server_name: Some("ok.test".into()) }),
            (b"\x16\x03\x01\x00\x04\x02\x00\x00\x00", Protocol::BrokenTls),
            (b"GET / HTTP/1.1\r\n", Protocol::Http1),
            (b"\r\n\r\nDELETE  /\xff http/1.1\n", Protocol::Http1),
            (b"PRI * HTTP/2.0\r\n", Protocol::Http2),
            (b"*1\r\n$4\r\nPING\r\n", Protocol::Other),
            (b"GET key\r\n", Protocol::Other),
            (b"\0\0\0\x08\x04\xd2\x16\x2f", Protocol::Other),
        ] {
            for (strict, piece) in [(true, 1), (false, 1), (true, 4096), (false, 4096)] {
                assert_eq!(
                    sniff(strict, bytes, piece),
                    Some(expected.clone()),
                    "{}",
                    bytes.escape_ascii()
                );
            }
        }
    }

    #[test]
    fn only_a_strict_reader_waits_for_an_unknown_word() {
        assert_eq!(sniff(false, b"ping", 4), Some(Protocol::Other));
        assert_eq!(sniff(true, b"ping", 4), None);
        assert_eq!(sniff(true, b"PURGE /x HTTP/1.1\r\n", 1), Some(Protocol::Http1));
        assert_eq!(sniff(true, b"GET /x\r\n", 1), Some(Protocol::Http1));
    }
}
