//! The user's vault, with each change and use recorded in the ledger.

use pinfold_ledger::{Event, Kind, Ledger};
use pinfold_plumbing::url::Url;
use pinfold_policy::{Dirs, HostPattern, WebServer};
use pinfold_supervisor::RunError;
use pinfold_vault::{
    Asking, Name, Passphrase, Secret, Secrets, Source, Unlocked, Value, Vault, known_hosts,
};

use crate::{Error, Keyring, RecoveryCode};

/// The vault that `pinfold secret` keeps. Its key comes from the keyring, `$PINFOLD_PASSPHRASE_FILE` or a prompt.
pub struct Keeper {
    dirs: Dirs,
    /// The vault itself, for all else that it can do.
    pub vault: Vault,
}

/// A new vault's recovery code, to be shown once, and the keyring that its key is cached in.
type NewKey = (RecoveryCode, Option<Keyring>);

/// A host that a secret can be bound to, as it is stored.
pub fn binding(host: &str) -> Result<String, Error> {
    let spelled = host.parse::<HostPattern>()?.to_string();
    if spelled == "*" || spelled.starts_with("*:") { Err(Error::EveryHost) } else { Ok(spelled) }
}

/// As at the gate: one of the secret's hosts, over TLS or on the loopback.
fn may_get(server: &WebServer, secret: &Secret) -> bool {
    let WebServer { host, port, has_tls } = server;
    let is_loopback = host.is_localhost() || host.address().is_some_and(|it| it.is_loopback());
    let mut patterns = secret.hosts.iter().filter_map(|it| it.parse::<HostPattern>().ok());
    (*has_tls || is_loopback) && patterns.any(|pattern| pattern.allows(host, *port))
}

impl Keeper {
    /// Opens nothing yet.
    pub fn new() -> Result<Self, Error> {
        let dirs = Dirs::from_env().map_err(RunError::from)?;
        Ok(Self { vault: Vault::among(&dirs.data), dirs })
    }

    /// Stores one secret. A sandbox that is lent it can send it only to `hosts`. With none, it keeps the hosts that it
    /// had, or takes those of a well-known key.
    pub fn set(&self, name: &str, value: &str, hosts: &[String]) -> Result<Option<NewKey>, Error> {
        let hosts = hosts.iter().map(|host| binding(host)).collect::<Result<_, _>>()?;
        let name = name.parse()?;
        let source = Source::Value(Value::new(value.as_bytes())?);
        let open = self.open()?;
        let secret = Self::successor(open.as_ref(), &name, source, hosts);
        self.store(open, [(name, secret)].into())
    }

    /// The secret with a new value or command: as the vault has it, or else with a well-known key's hosts. Any `hosts` replace its own.
    pub fn successor(
        open: Option<&Unlocked>,
        name: &Name,
        source: Source,
        hosts: Vec<String>,
    ) -> Secret {
        let mut secret = match open.and_then(|open| open.secrets().get(name)) {
            Some(old) => Secret { source, ..old.clone() },
            None => {
                let value = match &source {
                    Source::Value(value) => value.expose(),
                    Source::Command(_) => "",
                };
                let known = known_hosts(name.as_str(), value).iter().map(|&host| host.into());
                Secret { hosts: known.collect(), source, header: None, query: None }
            }
        };
        if !hosts.is_empty() {
            secret.hosts = hosts;
        }
        secret
    }

    /// Puts a secret's value in the place of `$CREDENTIAL` and `[CREDENTIAL:name]` in each text.
    /// The results hold the real value, so they are for an HTTP client and never for the model.
    ///
    /// This cannot know where they go. [`inject_for`](Self::inject_for) checks that against the secret's hosts.
    pub fn inject<'a>(
        &self,
        name: &str,
        texts: impl IntoIterator<Item = &'a mut String>,
    ) -> Result<(), Error> {
        self.fill_in(name, None, texts)
    }

    /// Like [`inject`](Self::inject), for texts that will be sent to `url`.
    /// A secret that is bound to hosts is given only for one of those.
    pub fn inject_for<'a>(
        &self,
        name: &str,
        url: &str,
        texts: impl IntoIterator<Item = &'a mut String>,
    ) -> Result<(), Error> {
        self.fill_in(name, Some(url), texts)
    }

    fn fill_in<'a>(
        &self,
        name: &str,
        url: Option<&str>,
        texts: impl IntoIterator<Item = &'a mut String>,
    ) -> Result<(), Error> {
        let open = self.vault.unlock(Asking::Allowed)?;
        let parsed = name.parse()?;
        let secret = open.get(&parsed)?;
        let destination = url.map(Url::split).and_then(WebServer::of);
        let summary = match &destination {
            Some(WebServer { host, port, .. }) => format!("{name} for {}", host.with_port(port)),
            None => name.to_owned(),
        };
        let event = Event::new(Kind::Admin, "secret.inject", summary);
        let ledger = Ledger::of_user(&self.dirs)?;
        let is_checked = url.is_some() && !secret.hosts.is_empty();
        if is_checked && !destination.is_some_and(|it| may_get(&it, secret)) {
            ledger.append(event.verdict("deny"))?;
            return Err(Error::OtherHost { name: name.into(), hosts: secret.hosts.join(", ") });
        }
        ledger.append(event)?;
        let value = secret.value()?.expose();
        self.vault.note_use(&parsed);
        let marker = format!("[CREDENTIAL:{name}]");
        for text in texts {
            *text = text.replace(&marker, "$CREDENTIAL").replace("$CREDENTIAL", value)
        }
        Ok(())
    }

    /// `None` before the first secret is stored.
    pub fn open(&self) -> Result<Option<Unlocked>, Error> {
        Ok(self.vault.exists().then(|| self.vault.unlock(Asking::Allowed)).transpose()?)
    }

    /// Adds secrets to what [`open`](Self::open) gave, and makes the vault if that was `None`.
    pub fn store(&self, open: Option<Unlocked>, new: Secrets) -> Result<Option<NewKey>, Error> {
        let record = || {
            new.iter().try_for_each(|(name, secret)| {
                self.record("secret.set", format!("{name} for {}", secret.hosts.join(", ")))
            })
        };
        let Some(open) = open else {
            let passphrase =
                Passphrase::choose(self.vault.passphrase_file(), "$PINFOLD_PASSPHRASE_FILE")?;
            record()?;
            return Ok(Some(self.vault.create(&new, &passphrase)?));
        };
        record()?;
        open.update(|secrets| secrets.extend(new))?;
        Ok(None)
    }

    /// Notes a change in the ledger, before it is made.
    pub fn record(&self, action: &str, summary: String) -> Result<(), Error> {
        Ledger::of_user(&self.dirs)?.append(Event::new(Kind::Admin, action, summary))?;
        Ok(())
    }
}
