//! The run's network: the gate, put into the sandbox and under the warden.

use std::collections::BTreeSet;
use std::io;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use pinfold_gate::{
    Config, Gate, Namespace, OnRealValue, Proxies, Running, SetupError, SocketKind, Trust,
};
use pinfold_ledger::{Event, Kind};
use pinfold_plumbing::disk;
use pinfold_policy::Action;
use pinfold_sandbox::{Content, Inside, Mount};

use crate::credentials::{Lending, LoginsForGate};
use crate::location::Additions;
use crate::trusted_host::{Place, TrustedHost};
use crate::{Location, Warden, say};

const LARGEST_BUNDLE: u64 = 4 << 20;
const NSS_DIRECTORY: &str = "/run/nssdb";

/// How the user reaches the outside, and what the run needs to trust the gate.
pub(crate) struct Network {
    trust: Trust,
    proxies: Proxies,
}

impl Network {
    /// Call it after init is forked, which would otherwise hold a copy of the authority's key.
    pub fn prepare(
        location: &Location,
        lending: &Lending,
        additions: &mut Additions,
    ) -> Result<Self, SetupError> {
        let trusted_host = lending.trusted_host();
        let environment = |name: &str| trusted_host.variable(name);
        let trust = Trust::new(&environment, &lending.authorities)?;
        let needed = trust.files(&environment, &authorities_in_reach(trusted_host));
        for notice in &needed.notices {
            location.notice(notice);
        }
        additions
            .mounts
            .extend(needed.files.into_iter().map(|(path, bytes)| Mount::file(path, bytes)));
        if let Some(database) = needed.nss_database {
            additions.mounts.extend(nss_mounts(database, &location.dirs.home));
        }
        // A JDK may lie outside the view.
        additions.covers.extend(
            needed
                .amended
                .into_iter()
                .map(|(path, changes)| Mount::amended(path, changes).optional()),
        );
        for (name, value) in needed.variables {
            additions.set(name, value);
        }
        Ok(Self { trust, proxies: Proxies::from_environment(&environment)? })
    }

    /// The gate serves until the result is dropped.
    pub fn start(
        self,
        sandbox: Inside,
        warden: &Warden,
        publish: &[u16],
        lending: &Lending,
    ) -> Result<Running, SetupError> {
        let Self { trust, proxies } = self;
        let credentials = lending.credentials.clone();
        let registries = lending.registries.clone();
        let known_hosts = lending.known_hosts(warden);
        let on_real_value = tell_of_real_values(warden.clone());
        let logins = Arc::clone(&lending.logins);
        let expected = logins.expected_hosts();
        let logins = Box::new(LoginsForGate { logins, warden: warden.clone() });
        let gate = Gate::bind(Arc::new(Sandboxed(sandbox)), warden, publish, &expected)?;
        let warden = warden.clone();
        gate.start(Config {
            warden,
            trust,
            proxies,
            credentials,
            logins,
            registries,
            known_hosts,
            on_real_value,
        })
    }
}

/// NSS signs what it trusts with a key that it keeps beside the database, so each run needs a fresh directory.
fn nss_mounts(database: Vec<u8>, home: &Path) -> [Mount; 3] {
    let directory = Path::new(NSS_DIRECTORY);
    [
        Mount::new(directory, Content::Scratch),
        Mount::new(directory.join("cert9.db"), Content::File { bytes: database, mode: 0o600 }),
        Mount::new(home.join(".pki/nssdb"), Content::Again(directory.into())).optional(),
    ]
}

/// The user may want to replace the secret, so this is said even in a quiet run.
fn tell_of_real_values(warden: Warden) -> OnRealValue {
    Arc::new(move |name, target| {
        let what = format!("the real value of {name} was in a request to {target}");
        say(format_args!(
            "{what}, and its stand-in took its place. The run has read that value somewhere, so consider replacing it"
        ));
        let event = Event::new(Kind::Outcome, Action::NetRequest.as_str(), what);
        if let Err(error) = warden.record(event) {
            say(error);
        }
    })
}

/// The text of the user's files of authorities that a run can write. The gate would send secrets on their word.
fn authorities_in_reach(trusted_host: &TrustedHost) -> Vec<u8> {
    let variables = pinfold_gate::authority_variables();
    let paths: BTreeSet<_> = variables.flat_map(|name| trusted_host.paths_in(name).0).collect();
    let read = |path: &PathBuf| match trusted_host.locate(path)? {
        Place::Writable(real) | Place::Trusted(real) => disk::read(&real, LARGEST_BUNDLE).ok(),
    };
    paths.iter().filter_map(read).flatten().collect()
}

struct Sandboxed(Inside);

impl Namespace for Sandboxed {
    fn socket(&self, kind: SocketKind) -> io::Result<OwnedFd> {
        self.0.socket(numbers(kind))
    }
}

pub(crate) fn numbers((family, kind, protocol): SocketKind) -> pinfold_sandbox::SocketKind {
    let protocol = protocol.map_or(0, |protocol| protocol.as_raw().get());
    (family.as_raw().into(), kind.as_raw().cast_signed(), protocol.cast_signed())
}
