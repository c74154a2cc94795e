//! Sending a request whose login has TLS settings of its own.

use hyper::body::Incoming;
use hyper::client::conn::http1;
use hyper::http::request::Parts;
use hyper::{Request, Response, Version};
use hyper_util::rt::TokioIo;

use super::body::Body;
use super::early_answer::EarlyAnswer;
use super::{MAX_BUFFER, Session};
use crate::outbound::Stream;
use crate::{GateError, HostTls};

impl Session {
    /// The connection serves this request alone: a client certificate would log in any other that shared it.
    pub(super) async fn send_alone(
        &self,
        tls: &HostTls,
        mut head: Parts,
        body: Body,
    ) -> Result<Response<Incoming>, GateError> {
        let slot = self.shared.capacity.take(1)?;
        let stream: Box<dyn Stream> = match self.proxy() {
            Some(proxy) => {
                let verifier = &self.shared.config.trust.verifier;
                proxy.tunnel(verifier, &self.route.host, self.route.port).await?
            }
            None => Box::new(self.route.dial().await?),
        };
        let (stream, _) = tls.verifier.connect(&tls.name, false, stream).await?;
        let (mut sender, connection) = http1::Builder::new()
            .max_buf_size(MAX_BUFFER)
            .handshake(TokioIo::new(EarlyAnswer::new(stream)))
            .await?;
        tokio::spawn(async { (connection.with_upgrades().await, slot) });
        head.version = Version::HTTP_11;
        Ok(sender.send_request(Request::from_parts(head, body)).await?)
    }
}
