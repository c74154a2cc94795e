//! The only way out of a run's network.
//!
//! [`Gate::bind`] puts a DNS stub and a watch for connection attempts into the run's network namespace. Each
//! connection is put to the [`Warden`], then resolved, then dialled. Most are spliced. Plain HTTP, and TLS to a host
//! with a credential, a request rule or a registry, are served request by request.

#![warn(missing_docs)]

mod capacity;
mod client;
mod connection;
mod credentials;
mod distrust;
mod error;
mod gate;
pub mod git;
mod http;
mod inside;
mod known_hosts;
mod logins;
mod outbound;
mod sniff;
mod splice;
mod threads;
mod tls;

use std::ffi::OsString;

use pinfold_plumbing::lock;
use pinfold_warden::Warden;

pub use client::{Client, FetchError, fetch};
pub use credentials::{Credential, Credentials, Source, Value, holds_stand_in};
pub use error::{GateError, SetupError};
pub use gate::{Config, Gate, OnRealValue, Running};
pub use inside::{FIRST_SOCKETS, LocalPorts, Namespace, Program, SocketKind};
pub use known_hosts::{KnownHosts, RegistryPart};
pub use logins::{Api, ApiRequest, Change, Logins, Pending, Server};
pub use outbound::{Proxies, admit, admit_for_git};
pub use tls::{
    EXTRA_INSIDE, HostTls, HostTlsError, SYSTEM_BUNDLES, Trust, TrustFiles, authorities,
    authority_variables, provider,
};

/// Looks up one of the user's environment variables.
pub type Environment<'a> = dyn Fn(&str) -> Option<OsString> + 'a;
