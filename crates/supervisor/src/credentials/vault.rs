//! The vault's secrets that a run is lent.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::UNIX_EPOCH;

use pinfold_gate::{Credential, Credentials, Source, Value};
use pinfold_plumbing::lock;
use pinfold_policy::{HostPattern, Policy};
use pinfold_vault::{Asking, Error, Name, Unlocked, Vault};

use super::command::CommandSource;
use crate::RunError;
use crate::location::Additions;
use crate::trusted_host::TrustedHost;

/// Lends what the policy names, and allows each host that a secret names exactly.
pub(super) fn lend(
    vault: Vault,
    trusted_host: &TrustedHost,
    policy: &mut Policy,
    credentials: &Credentials,
    additions: &mut Additions,
) -> Result<(), RunError> {
    let names = policy.secrets.iter().map(|name| name.value.parse());
    let names = names.collect::<Result<Vec<Name>, _>>()?;
    let Some(first) = names.first() else { return Ok(()) };
    let is_lent = |variable: &str| names.iter().any(|name| name.as_str() == variable);
    if let Some(clash) = policy.env.iter().find(|entry| is_lent(&entry.value)) {
        let why = "it is lent as a secret, and this would show its real value";
        return Err(RunError::Variable {
            name: clash.value.clone(),
            origin: clash.origin.clone(),
            why,
        });
    }
    let open = match vault.unlock(Asking::Allowed) {
        Err(Error::Missing) => Err(Error::Unknown(first.to_string())),
        other => other,
    }?;
    let secrets =
        names.iter().map(|name| open.get(name).cloned()).collect::<Result<Vec<_>, _>>()?;
    let open = Arc::new(Mutex::new(open));

    for (name, secret) in names.into_iter().zip(secrets) {
        let hosts: Vec<HostPattern> =
            secret.hosts.iter().filter_map(|host| host.parse().ok()).collect();
        let exact = hosts.iter().filter(|host| host.exact_host().is_some());
        policy.allow_hosts(&format!("the secret {name}"), exact.cloned());
        let stand_in = secret.stand_in(&name);
        additions.set(name.as_str(), &stand_in);
        credentials.lend(Credential {
            name: name.to_string(),
            stand_in,
            hosts,
            header: secret.header,
            query: secret.query,
            source: Box::new(Stored {
                name,
                hosts: secret.hosts,
                open: Arc::clone(&open),
                vault: vault.clone(),
                trusted_host: trusted_host.clone(),
                command: Mutex::default(),
                minute_of_last_use: AtomicU64::new(0),
            }),
        });
    }
    Ok(())
}

/// A secret as the vault has it now, which may not be as the run found it.
struct Stored {
    name: Name,
    hosts: Vec<String>,
    open: Arc<Mutex<Unlocked>>,
    vault: Vault,
    trusted_host: TrustedHost,
    /// Keeps the answer of the secret's command, if it has one.
    command: Mutex<Option<Arc<CommandSource>>>,
    minute_of_last_use: AtomicU64,
}

impl Stored {
    fn source(&self, open: &Unlocked) -> Result<Arc<dyn Source>, String> {
        let secret = open.get(&self.name).map_err(|_| "it was removed from the vault")?;
        if !self.hosts.iter().all(|host| secret.hosts.contains(host)) {
            return Err("its hosts have changed; start the run again".into());
        }
        match &secret.source {
            pinfold_vault::Source::Value(value) => {
                Ok(Arc::new(Value::new(value.expose().to_owned().into())))
            }
            pinfold_vault::Source::Command(command) => {
                let mut kept = lock(&self.command);
                kept.take_if(|kept| kept.command != *command);
                let new = || CommandSource::new(self.trusted_host.clone(), command.clone()).into();
                Ok(kept.get_or_insert_with(new).clone())
            }
        }
    }
}

impl Source for Stored {
    fn current(&self) -> Option<Value> {
        let open = self.open.try_lock().ok().filter(|open| open.is_current())?;
        self.source(&open).ok()?.current()
    }

    fn load(&self) -> Result<Value, String> {
        let mut open = lock(&self.open);
        if !open.is_current() {
            open.reload().map_err(|error| error.to_string())?;
        }
        let source = self.source(&open)?;
        // A command may take long, and other secrets need the vault meanwhile.
        drop(open);
        source.load()
    }

    fn used(&self) {
        let minute = UNIX_EPOCH.elapsed().map_or(0, |since| since.as_secs() / 60);
        if self.minute_of_last_use.swap(minute, Ordering::Relaxed) != minute {
            self.vault.note_use(&self.name);
        }
    }
}
