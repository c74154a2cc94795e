//! Connecting to the first of a host's addresses that answers (RFC 8305).

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use socket2::{SockRef, TcpKeepalive};
use tokio::net::TcpStream;
use tokio::task::JoinSet;
use tokio::time::sleep;

const HEAD_START: Duration = Duration::from_millis(250);
/// The client's own keep-alive probes end at the gate, so the gate keeps a quiet stream alive through routers.
const KEEP_ALIVE: TcpKeepalive = TcpKeepalive::new().with_time(Duration::from_secs(45));

pub(super) async fn first_to_answer(addresses: &[SocketAddr]) -> io::Result<TcpStream> {
    let mut waiting = alternating(addresses).into_iter();
    let mut attempts = JoinSet::new();
    let mut first_error = None;
    loop {
        if let Some(address) = waiting.next() {
            attempts.spawn(TcpStream::connect(address));
        }
        let finished = tokio::select! {
            finished = attempts.join_next() => finished,
            () = sleep(HEAD_START), if waiting.len() > 0 => continue,
        };
        match finished.transpose()? {
            Some(Ok(stream)) => {
                stream.set_nodelay(true)?;
                SockRef::from(&stream).set_tcp_keepalive(&KEEP_ALIVE)?;
                return Ok(stream);
            }
            Some(Err(error)) => first_error = first_error.or(Some(error)),
            None => {
                return Err(
                    first_error.unwrap_or_else(|| io::Error::other("its name has no address"))
                );
            }
        }
    }
}

/// Takes the two families in turn, so that a broken one costs one head start.
fn alternating(addresses: &[SocketAddr]) -> Vec<SocketAddr> {
    let mut ordered = addresses.to_vec();
    ordered.sort_by_key(|address| {
        addresses
            .iter()
            .filter(|other| other.is_ipv4() == address.is_ipv4())
            .position(|other| other == address)
    });
    ordered
}
