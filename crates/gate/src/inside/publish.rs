//! Ports of the run that appear on the host's loopback.

use std::collections::BTreeSet;
use std::io;
use std::net::SocketAddr;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;

use tokio::net::{TcpListener, TcpSocket, TcpStream};

use super::loopback::LOOPBACK;
use super::{Inside, listeners, stream_socket, unless_ipv6_is_off};
use crate::{SetupError, splice};

pub(crate) struct Published(Vec<(u16, std::net::TcpListener)>);

impl Published {
    pub(crate) fn bind(ports: &[u16]) -> Result<Self, SetupError> {
        let mut listeners = Vec::new();
        for &port in BTreeSet::from_iter(ports) {
            for address in LOOPBACK {
                let listener = unless_ipv6_is_off(std::net::TcpListener::bind((address, port)));
                let listener = listener.map_err(|source| match source.kind() {
                    io::ErrorKind::AddrInUse => SetupError::BusyPort(port),
                    io::ErrorKind::PermissionDenied => SetupError::ForbiddenPort { port, source },
                    _ => source.into(),
                })?;
                listeners.extend(listener.map(|listener| (port, listener)));
            }
        }
        Ok(Self(listeners))
    }

    pub(crate) fn fds(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        self.0.iter().map(|(_, listener)| listener.as_fd())
    }

    pub(crate) fn serve(self, inside: &Arc<Inside>) -> io::Result<()> {
        for (port, listener) in self.0 {
            listener.set_nonblocking(true)?;
            let listener = TcpListener::from_std(listener)?;
            let inside = Arc::clone(inside);
            tokio::spawn(async move {
                loop {
                    tokio::spawn(lead_in(
                        listeners::accept(&listener).await,
                        Arc::clone(&inside),
                        port,
                    ));
                }
            });
        }
        Ok(())
    }
}

/// Finds the server on either loopback address, whichever the visitor came by.
async fn lead_in(visitor: TcpStream, inside: Arc<Inside>, port: u16) {
    if let (Ok(_slot), Ok(())) = (inside.shared.capacity.take(2), visitor.set_nodelay(true)) {
        for address in LOOPBACK {
            if let Ok(server) = connect(&inside, (address, port).into()).await {
                return splice::both_ways(&server, &visitor, inside.shared.unsent()).await;
            }
        }
    }
    splice::reset_on_close(&visitor);
}

async fn connect(inside: &Inside, address: SocketAddr) -> io::Result<TcpStream> {
    TcpSocket::from_std_stream(stream_socket(&*inside.namespace, address)?.into())
        .connect(address)
        .await
}
