//! `ledger.yaml`: how long events are kept and where copies go. These belong to the machine, so
//! they are no part of a policy, which a repository can add to.

use std::{
    num::NonZeroU16,
    path::{Path, PathBuf},
};

use pinfold_policy::{Dirs, FileError, Version, parse_yaml, read_settings};
use serde::{Deserialize, Deserializer, de};

const FILE: &str = "ledger.yaml";

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Settings {
    #[serde(rename = "version")]
    _version: Version,
    #[serde(deserialize_with = "days")]
    pub retention_days: Option<NonZeroU16>,
    pub journald: Option<Journald>,
    pub syslog: Option<Address>,
}

fn days<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<NonZeroU16>, D::Error> {
    let advice = "write `retention_days` as a whole number above zero, such as 90";
    Option::deserialize(deserializer).map_err(|_| de::Error::custom(advice))
}

#[derive(Debug, Deserialize)]
#[serde(untagged, expecting = "write true, false, or the path of journald's socket")]
pub(crate) enum Journald {
    On(bool),
    At(SocketPath),
}

#[derive(Debug, Deserialize)]
#[serde(try_from = "PathBuf")]
pub(crate) struct SocketPath(pub PathBuf);

impl TryFrom<PathBuf> for SocketPath {
    type Error = &'static str;

    fn try_from(path: PathBuf) -> Result<Self, Self::Error> {
        if path.is_absolute() { Ok(Self(path)) } else { Err("write an absolute path") }
    }
}

#[derive(Debug, Deserialize)]
#[serde(try_from = "String")]
pub(crate) enum Address {
    Udp(String),
    Socket(PathBuf),
}

impl TryFrom<String> for Address {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let has_port = |address: &&str| {
            address.rsplit_once(':').is_some_and(|(_, port)| port.parse::<NonZeroU16>().is_ok())
        };
        match text.to_ascii_lowercase().strip_prefix("udp://").filter(has_port) {
            Some(address) => Ok(Self::Udp(address.to_owned())),
            None if text.starts_with('/') => Ok(Self::Socket(text.into())),
            None => Err("write udp://HOST:PORT, or the path of a socket such as /dev/log"),
        }
    }
}

impl Settings {
    /// The user's settings, under those that the administrator has made.
    pub fn load(dirs: &Dirs) -> Result<Self, FileError> {
        let read = |dir: &Path| {
            let path = pinfold_policy::saved_as(&dir.join(FILE));
            read_settings(&path, true)?
                .map_or_else(|| Ok(Self::default()), |text| parse_yaml(&path, &text))
        };
        let fixed = read(Path::new("/etc/pinfold"))?;
        let own = read(&dirs.config)?;
        Ok(Self {
            _version: Version,
            retention_days: fixed.retention_days.or(own.retention_days),
            journald: fixed.journald.or(own.journald),
            syslog: fixed.syslog.or(own.syslog),
        })
    }

    pub fn journald_socket(&self) -> Option<PathBuf> {
        match &self.journald {
            None | Some(Journald::On(true)) => Some("/run/systemd/journal/socket".into()),
            Some(Journald::On(false)) => None,
            Some(Journald::At(path)) => Some(path.0.clone()),
        }
    }
}
