//! Holding a call that reaches for the user's files or ports, until it is known whether it may.

use std::net::SocketAddr;
use std::sync::Arc;

use pinfold_gate::LocalPorts;
use pinfold_sandbox::{Boundary, Caller, Crossing, FileCall};

use crate::neighbours::Neighbours;

pub(super) struct RunBoundary {
    pub neighbours: Arc<Neighbours>,
    pub ports: LocalPorts,
}

impl Boundary for RunBoundary {
    fn before_change(&self, call: &FileCall, caller: &Caller<'_>) -> Crossing {
        self.neighbours.before_change(call, caller)
    }

    fn before_connect(&self, to: SocketAddr, caller: &Caller<'_>) {
        // Resolvers connect datagram sockets just to sort addresses.
        if self.ports.may_lead_out(to) && caller.has_stream_socket() {
            self.ports.settle(to);
        }
    }
}
