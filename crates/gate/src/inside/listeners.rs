//! Listening wherever a program inside connects.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use socket2::{SockRef, Socket};
use tokio::net::{TcpListener, TcpStream, UdpSocket};
use tokio::time::{sleep, timeout};

use super::syn::{self, Syn};
use super::{Inside, Namespace, OWN_ADDRESS, stream_socket};
use crate::outbound::connect_request;
use crate::{connection, lock};

const BACKLOG: i32 = 4096;
const MAX_LISTENERS: usize = 1024;
/// A listener goes soon, because it keeps a server inside from binding the same port on every address.
const LINGER: Duration = Duration::from_millis(200);
/// The pause after a failed accept, which means that descriptors have run out.
const BACK_OFF: Duration = Duration::from_millis(20);

pub(super) fn listen(namespace: &dyn Namespace, address: SocketAddr) -> io::Result<Socket> {
    let socket = stream_socket(namespace, address)?;
    socket.set_reuse_address(true)?;
    // Both let a socket use an address that no device has.
    match address {
        SocketAddr::V4(_) => socket.set_ip_transparent_v4(true)?,
        SocketAddr::V6(_) => socket.set_freebind_v6(true)?,
    }
    // The system's choice may pace what it sends with timers, which a loopback has no use for.
    let _ = socket.set_tcp_congestion(b"reno");
    socket.bind(&address.into())?;
    socket.listen(BACKLOG)?;
    Ok(socket)
}

pub(super) async fn accept(listener: &TcpListener) -> TcpStream {
    loop {
        match listener.accept().await {
            Ok((client, _)) => return client,
            Err(_) => sleep(BACK_OFF).await,
        }
    }
}

impl Inside {
    pub(super) fn watch(
        self: &Arc<Self>,
        raw_ipv4: Socket,
        raw_ipv6: Option<Socket>,
    ) -> io::Result<()> {
        syn::watch_ipv4(&raw_ipv4)?;
        // A raw socket receives as a UDP socket does.
        tokio::spawn(Arc::clone(self).watch_ipv4(UdpSocket::from_std(raw_ipv4.into())?));
        if let Some(raw) = raw_ipv6 {
            syn::watch_ipv6(&raw)?;
            tokio::spawn(Arc::clone(self).watch_ipv6(UdpSocket::from_std(raw.into())?));
        }
        Ok(())
    }

    async fn watch_ipv4(self: Arc<Self>, raw: UdpSocket) {
        let mut packet = [0; 2048];
        loop {
            let read = raw.recv(&mut packet).await;
            let packet = read.ok().and_then(|length| packet.get(..length)).unwrap_or_default();
            match Syn::parse(packet) {
                Some(syn) if syn.to.ip().is_loopback() || *syn.to.ip() == OWN_ADDRESS => {}
                Some(syn) => match self.listen_briefly(syn.to.into()) {
                    Ok(()) => syn.replay(&SockRef::from(&raw)),
                    Err(error) => {
                        self.report_no_listener(syn.to.into(), &error).await;
                        syn.reset(&SockRef::from(&raw));
                    }
                },
                None => {
                    if let Some(port) = syn::closed_loopback_port(packet) {
                        self.found_closed((Ipv4Addr::LOCALHOST, port).into());
                    }
                }
            }
        }
    }

    async fn watch_ipv6(self: Arc<Self>, raw: UdpSocket) {
        let mut segment = [0; 64];
        loop {
            let Ok((length, dialled)) = raw.recv_from(&mut segment).await else { continue };
            if let Some(port) = segment.get(..length).and_then(syn::closed_port) {
                self.found_closed((dialled.ip(), port).into());
            }
        }
    }

    fn listen_briefly(self: &Arc<Self>, address: SocketAddr) -> io::Result<()> {
        let mut listening = lock(&self.listening);
        if listening.contains(&address) {
            return Ok(());
        }
        if listening.len() >= MAX_LISTENERS {
            return Err(io::Error::other("the run is dialling too many addresses at once"));
        }
        let listener = TcpListener::from_std(listen(&*self.namespace, address)?.into())?;
        listening.insert(address);
        let inside = Arc::clone(self);
        tokio::spawn(async move {
            while let Ok(client) = timeout(LINGER, accept(&listener)).await {
                inside.hand_over(client);
            }
            // Closing would reset a connection that arrived just now. One whose SYN is dropped gets a new listener.
            let listener = SockRef::from(&listener);
            let _ = syn::drop_everything(&listener);
            while let Ok((client, _)) = listener.accept() {
                if let Ok(client) =
                    client.set_nonblocking(true).and_then(|()| TcpStream::from_std(client.into()))
                {
                    inside.hand_over(client);
                }
            }
            lock(&inside.listening).remove(&address);
        });
        Ok(())
    }

    async fn report_no_listener(&self, address: SocketAddr, error: &io::Error) {
        let port = address.port();
        let why = match error.kind() {
            io::ErrorKind::AddrInUse => {
                format!(
                    "a server in the run holds port {port} on every address; bind it to 127.0.0.1 or move it"
                )
            }
            _ => error.to_string(),
        };
        let host = lock(&self.names).host_at(address.ip());
        let _ = self.shared.record_failure(connect_request(host.with_port(port)), why).await;
    }

    pub(super) fn accept_always(self: &Arc<Self>, listener: Socket) -> io::Result<()> {
        let listener = TcpListener::from_std(listener.into())?;
        let inside = Arc::clone(self);
        tokio::spawn(async move {
            loop {
                inside.hand_over(accept(&listener).await);
            }
        });
        Ok(())
    }

    fn hand_over(&self, client: TcpStream) {
        if let Ok(dialled) = client.local_addr() {
            let host = lock(&self.names).host_at(dialled.ip());
            let admitted = lock(&self.admitted).remove(&(host.clone(), dialled.port()));
            connection::spawn(&self.shared, client, host, dialled.port(), admitted);
        }
    }
}
