//! The Model Context Protocol. A front carries frames between clients and a service, which is either Pinfold's own
//! server or the gateway.

mod http;
mod server;
mod stdio;

use frame::Frame;
pub use http::Listener;
pub use pinfold_mcp::{frame, headers, json, lines};
use pinfold_supervisor::JUDGING_STACK;
pub use server::serve;
use tokio::sync::mpsc;

use crate::error::SetupError;
use crate::worker_pool::WorkerPool;

const QUEUED_FRAMES: usize = 64;

/// Where clients reach a service.
pub enum Front {
    /// One client, on standard input and output.
    Stdio,
    /// Any number of clients, each with the token.
    Http(Listener),
}

/// One end of a conversation. Dropping it ends that.
pub struct Peer {
    pub to: mpsc::Sender<Frame>,
    pub from: mpsc::Receiver<Frame>,
}

impl Front {
    /// Serves until the client leaves or the sandbox ends. `converse` is given each conversation's client.
    pub(crate) fn serve<F: Future<Output = ()> + Send + 'static>(
        self,
        worker_pool: &WorkerPool,
        converse: impl Fn(Peer) -> F + Send + Sync + 'static,
    ) -> Result<(), SetupError> {
        let connect = move || {
            let (to_service, from_client) = mpsc::channel(QUEUED_FRAMES);
            let (to_client, from_service) = mpsc::channel(QUEUED_FRAMES);
            tokio::spawn(converse(Peer { to: to_client, from: from_client }));
            Peer { to: to_service, from: from_service }
        };
        let runtime = tokio::runtime::Builder::new_current_thread()
            .thread_stack_size(JUDGING_STACK)
            .enable_all()
            .build()?;
        let served = runtime.block_on(async {
            match self {
                Self::Stdio => stdio::serve(connect(), worker_pool.ended()).await,
                Self::Http(listener) => {
                    listener.serve(Box::new(connect), worker_pool.ended()).await
                }
            }
        });
        // Calls that are still at work end with the sandbox.
        runtime.shutdown_background();
        Ok(served?)
    }
}
