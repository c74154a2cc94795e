//! Accepting connections, with TLS unless they come over loopback.

use std::cell::RefCell;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use pinfold_policy::text::visible_path;
use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio::net::{TcpListener, TcpSocket};
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;

use super::routes;
use crate::state::Hub;
use crate::state::limits::{Client, TIME_BEFORE_LOGIN, network_of};
use crate::wire::Stream;
use crate::{Code, Result};

pub struct Listener {
    socket: TcpListener,
    tls: Option<Certificate>,
}

struct Certificate {
    files: (PathBuf, PathBuf),
    loaded: RefCell<(Option<SystemTime>, TlsAcceptor)>,
}

fn load((chain, key): &(PathBuf, PathBuf)) -> Result<(Option<SystemTime>, TlsAcceptor)> {
    let unreadable = |path| Code::Invalid.cannot(format!("read {} as PEM", visible_path(path)));
    let modified = modified(chain);
    let chain = CertificateDer::pem_file_iter(chain)
        .and_then(Iterator::collect)
        .map_err(unreadable(chain))?;
    let config = ServerConfig::builder_with_provider(pinfold_gate::provider())
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(chain, PrivateKeyDer::from_pem_file(key).map_err(unreadable(key))?)
        .map_err(Code::Invalid.cannot("use the certificate with this key"))?;
    Ok((modified, Arc::new(config).into()))
}

fn modified(path: &Path) -> Option<SystemTime> {
    path.metadata().and_then(|file| file.modified()).ok()
}

impl Certificate {
    /// A renewal is taken up once both of its files are there.
    fn acceptor(&self) -> TlsAcceptor {
        let mut loaded = self.loaded.borrow_mut();
        if modified(&self.files.0) != loaded.0
            && let Ok(renewed) = load(&self.files)
        {
            *loaded = renewed;
        }
        loaded.1.clone()
    }
}

impl Listener {
    pub fn bind(address: SocketAddr, tls: Option<(PathBuf, PathBuf)>) -> Result<Self> {
        if tls.is_none() && !address.ip().is_loopback() {
            return Err(Code::Invalid.because(format!(
                "cleartext on {address} is refused; add --tls-cert and --tls-key, or listen on loopback behind a proxy"
            )));
        }
        let tls = tls
            .map(|files| load(&files).map(|loaded| Certificate { files, loaded: loaded.into() }))
            .transpose()?;
        let listen = || {
            let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
            socket.set_reuseaddr(true)?;
            socket.bind(address)?;
            socket.listen(4096)
        };
        Ok(Self {
            socket: listen().map_err(Code::Unavailable.cannot(format!("listen on {address}")))?,
            tls,
        })
    }

    pub fn url(&self) -> Result<String> {
        Ok(format!(
            "{}://{}",
            if self.tls.is_some() { "https" } else { "http" },
            self.socket.local_addr()?
        ))
    }

    pub async fn serve(self, hub: &'static Hub) -> Result<()> {
        loop {
            let Ok((socket, from)) = self.socket.accept().await else {
                // Out of descriptors, most likely, until a connection ends.
                sleep(Duration::from_millis(100)).await;
                continue;
            };
            // A proxy's connections are everyone's.
            let from = network_of(from.ip());
            let client = Client::Address(from);
            let mut slot = None;
            if !hub.behind_proxy {
                match hub.limits.admit(&client, 0).and_then(|()| hub.limits.take_slot(client)) {
                    Ok(taken) => slot = Some(taken),
                    Err(_) => continue,
                }
            }
            let _ = socket.set_nodelay(true);
            let tls = self.tls.as_ref().map(Certificate::acceptor);
            tokio::task::spawn_local(async move {
                let stream: Stream = match tls {
                    None => Box::new(socket),
                    Some(tls) => {
                        Box::new(timeout(TIME_BEFORE_LOGIN, tls.accept(socket)).await.ok()?.ok()?)
                    }
                };
                routes::serve(hub, stream, from, slot).await;
                Some(())
            });
        }
    }
}
