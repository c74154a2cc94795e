//! One connection from a program inside: admitted, then spliced, served as HTTP, or told why not.

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use pinfold_policy::Host;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::timeout;

use crate::gate::{Shared, Unsent};
use crate::http::{self, Session, Undecided};
use crate::inside::Caller;
use crate::outbound::{Route, Stream, connect_request, is_asked_about, is_web_port};
use crate::sniff::{Protocol, Rewound, Sniffer};
use crate::splice::{self, reset_on_close};
use crate::threads::Load;
use crate::{GateError, distrust, lock, tls};

/// How long a client has to speak first, where it is better not to dial before knowing its protocol.
const FIRST_WORD: Duration = Duration::from_millis(200);
/// How long a refused client has to speak, so that it can be answered in its own protocol.
const CLOSING_TIMEOUT: Duration = Duration::from_secs(2);
const EXPLAINING: Duration = Duration::from_secs(30);

pub(crate) fn spawn(
    shared: &Arc<Shared>,
    client: TcpStream,
    host: Host,
    port: u16,
    admitted: Option<Route>,
) {
    let (runtime, load) = shared.threads.assign();
    let _on_that_thread = runtime.as_ref().map(tokio::runtime::Handle::enter);
    let client = if runtime.is_some() {
        let Ok(moved) = client.into_std().and_then(TcpStream::from_std) else { return };
        moved
    } else {
        client
    };
    let opened = shared.opens(&host, port);
    let sniffer = Sniffer::new(opened || is_web_port(port));
    let shared = Arc::clone(shared);
    let slot = shared.capacity.take(2);
    let unsent = shared.unsent();
    let connection = Connection { shared, client, host, port, opened, sniffer, protocol: None };
    match slot {
        Ok(slot) => {
            drop(tokio::spawn(connection.serve(admitted.map(Box::new), slot, unsent, load)))
        }
        Err(error) => connection.turn_away(error),
    }
}

struct Connection {
    shared: Arc<Shared>,
    client: TcpStream,
    host: Host,
    port: u16,
    /// Each request to this host is judged.
    opened: bool,
    sniffer: Sniffer,
    protocol: Option<Protocol>,
}

enum Plan {
    Serve { route: Box<Route>, server: Option<TcpStream> },
    Splice(TcpStream),
    Copy(Box<dyn Stream>),
    Reset,
}

impl Connection {
    fn turn_away(self, error: GateError) {
        self.shared.report_later(connect_request(self.host.with_port(self.port)), &error);
        let Some(slot) = self.shared.capacity.take_to_explain() else {
            return reset_on_close(&self.client);
        };
        tokio::spawn(
            async move { (timeout(2 * CLOSING_TIMEOUT, self.explain(error)).await, slot) },
        );
    }

    async fn serve(
        mut self,
        admitted: Option<Box<Route>>,
        mut slot: OwnedSemaphorePermit,
        unsent: Unsent,
        _load: Load,
    ) {
        if admitted.is_none() && self.may_be_first_use().await {
            let Self { shared, client, host, port, sniffer, protocol, .. } = self;
            let started = Instant::now();
            let caller = Caller::of(&client);
            match speak_http(&shared, &host, protocol, sniffer.into_bytes(), client).await {
                Ok((client, http2)) => {
                    lock(&shared.trusted_for).insert(host.clone());
                    Box::pin(Undecided::serve(shared, host, port, caller, client, http2, slot))
                        .await;
                }
                Err(error) => {
                    Box::pin(distrust::report(&shared, &host, port, &error, started)).await;
                }
            }
            return;
        }
        let plan = match self.plan(admitted).await {
            Ok(plan) => plan,
            Err(error) => {
                self.shared.report(connect_request(self.host.with_port(self.port)), &error).await;
                drop(unsent);
                let _ = timeout(EXPLAINING, Box::pin(self.explain(error))).await;
                return;
            }
        };
        let Self { shared, mut client, host, port, sniffer, protocol, opened } = self;
        let opening = sniffer.into_bytes();
        // A credential that is lent later must not find an unwatched way to its host.
        let lent = async {
            if opened {
                std::future::pending().await
            } else {
                shared.config.credentials.until_bound_to(&host, port).await
            }
        };
        match plan {
            Plan::Serve { route, server } => {
                // Each connection that a session has to its host is counted by itself.
                let server = server.zip(slot.split(1));
                let tls = matches!(protocol, Some(Protocol::Tls { .. }));
                let started = Instant::now();
                match speak_http(&shared, &host, protocol, opening, client).await {
                    Ok((client, http2)) => {
                        if tls {
                            lock(&shared.trusted_for).insert(host.clone());
                        }
                        let session = Session::new(&shared, *route, tls, http2, server, slot);
                        Box::pin(session.serve(client)).await;
                    }
                    Err(error) => {
                        Box::pin(distrust::report(&shared, &host, port, &error, started)).await;
                    }
                }
                return;
            }
            Plan::Splice(mut server) => {
                if server.write_all(&opening).await.is_ok() {
                    drop(opening);
                    tokio::select! {
                        () = splice::both_ways(&client, &server, unsent) => return,
                        () = lent => {}
                    }
                }
            }
            Plan::Copy(mut server) => {
                let mut client = Rewound { opening, stream: &mut client };
                tokio::select! {
                    copied = tokio::io::copy_bidirectional_with_sizes(&mut client, &mut server, 16 << 10, 64 << 10) => {
                        if copied.is_ok() {
                            return;
                        }
                    }
                    () = lent => {}
                }
            }
            Plan::Reset => {}
        }
        reset_on_close(&client);
    }

    /// Whether this is TLS to a host that would be asked about, and that a yes to a login may allow.
    async fn may_be_first_use(&mut self) -> bool {
        if !self.shared.config.logins.watches(&self.host, self.port)
            || !is_asked_about(self.shared.warden().policy(), &self.host, self.port)
        {
            return false;
        }
        let _ = timeout(CLOSING_TIMEOUT, self.sniff()).await;
        let Some(Protocol::Tls { server_name }) = &self.protocol else { return false };
        self.check_server_name(server_name.as_deref()).is_ok()
    }

    async fn plan(&mut self, admitted: Option<Box<Route>>) -> Result<Plan, GateError> {
        let shared = Arc::clone(&self.shared);
        let proxies = &shared.config.proxies;
        let proxied = proxies.may_apply(&self.host, self.port);
        let route = match admitted {
            Some(route) => route,
            None => shared.admit(&self.host, self.port, Caller::of(&self.client)).await?.into(),
        };

        if is_web_port(self.port) || route.is_partial() {
            self.sniff().await;
        } else if self.opened || proxied {
            let _ = timeout(FIRST_WORD, self.sniff()).await;
        }
        let mut is_partial = route.is_partial();
        if is_partial {
            match self.protocol {
                Some(Protocol::Tls { .. } | Protocol::Http1 | Protocol::Http2) => {}
                None => return Ok(Plan::Reset),
                Some(_) if self.sniffer.is_empty() => return Ok(Plan::Reset),
                Some(_) => {
                    Box::pin(route.admit_wholly(&shared, "speaks something other than HTTP to"))
                        .await?;
                    is_partial = false;
                }
            }
        }
        let mut server = None;
        let mut server_spoke = false;
        if self.protocol.is_none() && !is_web_port(self.port) && (!proxied || route.has_addresses())
        {
            match route.dial().await {
                Ok(dialled) => {
                    server_spoke = self.sniff_while_relaying(server.insert(dialled)).await
                }
                Err(_) if proxied => {}
                Err(error) => return Err(error),
            }
        }
        if server.is_none() {
            self.sniff().await;
        }
        // A question may have taken minutes.
        self.opened = is_partial || shared.opens(&self.host, self.port);

        let guarded = self.opened || is_web_port(self.port);
        let tls = match &self.protocol {
            None => return Ok(Plan::Reset),
            Some(Protocol::Tls { server_name }) => {
                self.check_server_name(server_name.as_deref())?;
                true
            }
            Some(Protocol::Http1) if !server_spoke => return Ok(Plan::Serve { route, server }),
            Some(Protocol::Http2) if guarded && !server_spoke => {
                return Ok(Plan::Serve { route, server });
            }
            Some(Protocol::BrokenTls) if !self.host.is_localhost() => {
                return Err(GateError::UnknownProtocol);
            }
            Some(Protocol::Http1 | Protocol::Http2 | Protocol::BrokenTls) if guarded => {
                return Err(GateError::UnknownProtocol);
            }
            Some(Protocol::Other) if self.sniffer.is_empty() && server.is_none() => {
                return Ok(Plan::Reset);
            }
            Some(Protocol::Other) if is_web_port(self.port) => {
                return Err(GateError::UnknownProtocol);
            }
            Some(_) => false,
        };
        if tls && self.opened {
            return Ok(Plan::Serve { route, server });
        }
        // Outside a run, only web clients heed the proxy variables.
        match (
            proxies.choose(&self.host, self.port, true).filter(|_| tls || is_web_port(self.port)),
            server,
        ) {
            (Some(proxy), _) => Ok(Plan::Copy(
                proxy.tunnel(&shared.config.trust.verifier, &route.host, route.port).await?,
            )),
            (None, Some(server)) => Ok(Plan::Splice(server)),
            (None, None) => Ok(Plan::Splice(route.dial().await?)),
        }
    }

    /// A front that serves many sites would otherwise lead from an allowed one to any other.
    fn check_server_name(&self, server_name: Option<&str>) -> Result<(), GateError> {
        match server_name {
            Some(name) if !http::names_host(&self.host, name, self.opened) => {
                Err(GateError::OtherHost {
                    dialled: self.host.clone(),
                    field: "TLS server name",
                    named: name.into(),
                })
            }
            _ => Ok(()),
        }
    }

    /// Leaves the protocol unknown if the client has gone.
    async fn sniff(&mut self) {
        if self.protocol.is_none() {
            self.protocol = self.sniffer.read(&mut self.client).await.ok();
        }
    }

    /// Some servers greet first. Returns whether this one said anything before the client's protocol was known.
    async fn sniff_while_relaying(&mut self, server: &mut TcpStream) -> bool {
        let (mut from_client, mut to_client) = self.client.split();
        let mut greeting = vec![0; 16 << 10];
        let mut spoke = false;
        loop {
            let length = tokio::select! {
                biased;
                protocol = self.sniffer.read(&mut from_client) => {
                    self.protocol = protocol.ok();
                    return spoke;
                }
                length = server.read(&mut greeting) => length,
            };
            spoke = true;
            match length.ok().and_then(|length| greeting.get(..length)) {
                Some([]) => {
                    let _ = to_client.shutdown().await;
                    self.protocol = self.sniffer.read(&mut from_client).await.ok();
                    return spoke;
                }
                Some(bytes) if to_client.write_all(bytes).await.is_ok() => {}
                _ => return spoke,
            }
        }
    }

    async fn explain(mut self, error: GateError) {
        // A closed port stays a closed port, for scripts that wait until a server is up.
        if !matches!(error, GateError::Unreachable { .. }) {
            let _ = timeout(
                if is_web_port(self.port) { EXPLAINING } else { CLOSING_TIMEOUT },
                self.sniff(),
            )
            .await;
            let host = match &self.protocol {
                Some(Protocol::Tls { server_name: Some(name) }) => {
                    name.parse().unwrap_or(self.host)
                }
                _ => self.host,
            };
            match self.protocol {
                Some(Protocol::Tls { .. } | Protocol::Http1 | Protocol::Http2) => {
                    let opening = self.sniffer.into_bytes();
                    if let Ok((client, http2)) =
                        speak_http(&self.shared, &host, self.protocol, opening, self.client).await
                    {
                        http::explain(client, http2, error).await;
                    }
                    return;
                }
                Some(Protocol::Ssh) => {
                    if self.client.write_all(&ssh_disconnect(&error.explained())).await.is_ok() {
                        let _ = tokio::io::copy(&mut self.client, &mut tokio::io::sink()).await;
                    }
                    return;
                }
                _ => {}
            }
        }
        reset_on_close(&self.client);
    }
}

/// Opens TLS if the client speaks it. Returns the stream, and whether HTTP/2 runs on it.
async fn speak_http(
    shared: &Shared,
    host: &Host,
    protocol: Option<Protocol>,
    opening: Bytes,
    stream: TcpStream,
) -> io::Result<(Box<dyn Stream>, bool)> {
    let client = Rewound { opening, stream };
    let Some(Protocol::Tls { .. }) = protocol else {
        return Ok((Box::new(client), protocol == Some(Protocol::Http2)));
    };
    let mut client = Box::pin(shared.config.trust.accept(host.as_str(), client)).await?;
    // Some clients check the certificate only after the handshake.
    client.fill_buf().await?;
    let http2 = client.get_ref().1.alpn_protocol() == Some(tls::HTTP2);
    Ok((Box::new(client), http2))
}

/// A greeting and a disconnect message (RFC 4253), whose text `ssh` prints.
fn ssh_disconnect(text: &str) -> Vec<u8> {
    const DISCONNECT_HOST_NOT_ALLOWED: [u8; 5] = [1, 0, 0, 0, 1];
    let payload = [
        &DISCONNECT_HOST_NOT_ALLOWED[..],
        &(text.len() as u32).to_be_bytes(),
        text.as_bytes(),
        &[0; 4],
    ]
    .concat();
    let padding = 4 + (8 - (payload.len() + 9) % 8) % 8;
    let length = (1 + payload.len() + padding) as u32;
    [
        &b"SSH-2.0-pinfold\r\n"[..],
        &length.to_be_bytes(),
        &[padding as u8],
        &payload,
        &vec![0; padding],
    ]
    .concat()
}
