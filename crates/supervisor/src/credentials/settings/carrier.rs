//! What every tool's settings need: finding files, noting registries, and lending tokens.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use pinfold_gate::{Credential, Credentials, SYSTEM_BUNDLES, Source, Value};
use pinfold_plumbing::disk;
use pinfold_policy::text::visible_path;
use pinfold_policy::{Host, HostPattern, Policy};
use pinfold_sandbox::{Content, Mount};
use pinfold_vault::{Url, credential_parts, looks_random, redact, stand_in, urls};

use super::records::{Record, is_record};
use crate::location::Additions;
use crate::trusted_host::{Place, TrustedHost};

const MAX_FILE_BYTES: u64 = 1 << 20;

/// The host and port of a web URL.
pub(in crate::credentials) fn host_of(url: &str) -> Option<HostPattern> {
    let url = Url::parse(url)?;
    let scheme = url.scheme.rsplit('+').next()?.to_ascii_lowercase();
    let pattern: HostPattern =
        url.authority.parse().ok().filter(|_| scheme == "http" || scheme == "https")?;
    let host: &Host = pattern.exact_host()?;
    Some(HostPattern::exactly(host.clone(), pattern.port().unwrap_or(443)))
}

pub(in crate::credentials) struct Carrier<'a> {
    pub trusted_host: &'a TrustedHost,
    pub additions: &'a mut Additions,
    credentials: &'a Credentials,
    variables: BTreeMap<String, String>,
    /// Each with the file or variable that names it.
    pub registries: Vec<(String, HostPattern)>,
    pub authorities: Vec<PathBuf>,
    /// The store that the user's settings give pnpm.
    pub pnpm_store: Option<PathBuf>,
    /// Where they have npm install global packages, if that is in the home directory.
    pub npm_prefix: Option<PathBuf>,
    pub records: Vec<Record>,
    /// What the user should know of.
    pub problems: Vec<String>,
    /// The file or variable that is being read.
    origin: String,
    /// Whether that is out of the run's reach. If not, it names no host and lends no token.
    trusted: bool,
    /// Whether it is not UTF-8, so that each of its bytes was read as one character.
    is_bytewise: bool,
    /// Whether anything in it was left out or replaced.
    withheld: bool,
    lent: BTreeMap<String, Value>,
}

impl<'a> Carrier<'a> {
    pub fn new(
        trusted_host: &'a TrustedHost,
        credentials: &'a Credentials,
        additions: &'a mut Additions,
    ) -> Self {
        let variables = std::env::vars_os().filter_map(|(name, value)| {
            Some((name.into_string().ok()?, value.into_string().ok()?))
        });
        Self {
            trusted_host,
            additions,
            credentials,
            variables: variables.collect(),
            registries: Vec::new(),
            authorities: Vec::new(),
            pnpm_store: None,
            npm_prefix: None,
            records: Vec::new(),
            problems: Vec::new(),
            origin: String::new(),
            trusted: true,
            is_bytewise: false,
            withheld: false,
            lent: BTreeMap::new(),
        }
    }

    pub fn is_trusted(&self) -> bool {
        self.trusted
    }

    /// One of the user's variables. A file that the run could have written gets none.
    pub fn variable(&self, name: &str) -> Option<&str> {
        self.variables
            .get(name)
            .map(String::as_str)
            .filter(|value| self.trusted && !value.is_empty())
    }

    pub fn all_variables(&self) -> impl Iterator<Item = (&str, &str)> {
        self.variables.iter().map(|(name, value)| (name.as_str(), value.as_str()))
    }

    /// The path in `variable`, or else `default` in the home directory.
    pub fn path(&self, variable: &str, default: &str) -> PathBuf {
        self.variable(variable).map_or_else(
            || self.trusted_host.home.join(default),
            |path| self.trusted_host.expand(path),
        )
    }

    pub fn config_home(&self) -> PathBuf {
        self.path("XDG_CONFIG_HOME", ".config")
    }

    /// Passes in what `convert` makes of each variable that begins with `prefix`, in either case.
    /// It is given the rest of the name and the value.
    pub fn variables(
        &mut self,
        prefix: &str,
        convert: impl Fn(&mut Self, &str, &str) -> Option<String>,
    ) {
        let matching = self.variables.iter().filter(|(name, _)| {
            name.get(..prefix.len()).is_some_and(|start| start.eq_ignore_ascii_case(prefix))
        });
        for (name, value) in
            matching.map(|(name, value)| (name.clone(), value.clone())).collect::<Vec<_>>()
        {
            self.origin = format!("${name}");
            if let Some(value) = convert(self, name.get(prefix.len()..).unwrap_or_default(), &value)
            {
                self.additions.set(name, value);
            }
        }
    }

    /// What `convert` makes of a file, if there is one. A faulty file is reported and left out.
    pub fn read<T>(
        &mut self,
        path: &Path,
        convert: impl FnOnce(&mut Self, &str) -> Result<T, String>,
    ) -> Option<T> {
        let (real, trusted) = match self.trusted_host.locate(path)? {
            Place::Trusted(real) => (real, self.trusted),
            Place::Writable(real) => (real, false),
        };
        let bytes = match disk::read(&real, MAX_FILE_BYTES) {
            // `/dev/null` is how a file is switched off.
            Err(error) if disk::is_absent(&error) => return None,
            other => other,
        };
        let shown = path
            .strip_prefix(&self.trusted_host.home)
            .map_or_else(|_| path.into(), |rest| Path::new("~").join(rest));
        let outer_origin = std::mem::replace(&mut self.origin, visible_path(shown));
        let outer_is_trusted = std::mem::replace(&mut self.trusted, trusted);
        let outer_is_bytewise = self.is_bytewise;
        let converted = bytes.map_err(|error| error.to_string()).and_then(|bytes| {
            let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes);
            let utf8 = str::from_utf8(bytes);
            self.is_bytewise = utf8.is_err();
            let bytewise = |_| bytes.iter().copied().map(char::from).collect();
            let text: String = utf8.map_or_else(bytewise, Into::into);
            if text.contains('\0') {
                return Err("it is not UTF-8 text; save it as UTF-8".into());
            }
            convert(self, &text)
        });
        let converted =
            converted.inspect_err(|why| self.report(&format!("is not carried inside: {why}")));
        self.origin = outer_origin;
        self.trusted = outer_is_trusted;
        self.is_bytewise = outer_is_bytewise;
        converted.ok()
    }

    /// Text from the file that is being read, in the encoding that the file has.
    pub fn encoded(&self, text: &str) -> Vec<u8> {
        let bytewise = text.chars().map(u8::try_from).collect::<Result<_, _>>();
        bytewise.ok().filter(|_| self.is_bytewise).unwrap_or_else(|| text.into())
    }

    /// Like [`read`](Self::read), for a file that is written again.
    fn rewrite(
        &mut self,
        path: &Path,
        convert: impl FnOnce(&mut Self, &str) -> Result<String, String>,
    ) -> Option<Vec<u8>> {
        self.read(path, |carrier, text| convert(carrier, text).map(|text| carrier.encoded(&text)))
    }

    /// Carries a file of the user's to its usual place in the run's home. Changes there last for the run,
    /// unless it is a [`Record`].
    pub fn user_file(
        &mut self,
        path: &Path,
        place: &str,
        convert: impl FnOnce(&mut Self, &str) -> Result<String, String>,
    ) {
        let Some(bytes) = self.rewrite(path, convert) else { return };
        if is_record(place) {
            self.records.push(Record { place: place.into(), bytes });
        } else {
            self.place(self.trusted_host.home.join(place), bytes);
        }
    }

    /// Reads a file that the run sees too, and covers it if it holds anything to withhold.
    pub fn system_file(
        &mut self,
        path: &str,
        convert: impl FnOnce(&mut Self, &str) -> Result<String, String>,
    ) {
        let Some(Place::Trusted(real)) = self.trusted_host.locate(Path::new(path)) else { return };
        self.withheld = false;
        let text = self.rewrite(Path::new(path), convert);
        if text.is_none() || self.withheld {
            self.additions.covers.push(Mount::file(real, text.unwrap_or_default()).optional());
        }
    }

    pub fn place(&mut self, target: PathBuf, text: impl Into<Vec<u8>>) {
        // Optional, since an earlier run may have left a link in the way.
        self.additions
            .mounts
            .push(Mount::new(target, Content::File { bytes: text.into(), mode: 0o600 }).optional());
    }

    pub fn report(&mut self, problem: &str) {
        self.problems.push(format!("{} {problem}", self.origin));
    }

    pub fn withhold<T>(&mut self) -> Option<T> {
        self.withheld = true;
        None
    }

    /// A setting of no special meaning, unless it looks like a credential.
    pub fn plain(&mut self, key: &str, value: &str) -> Option<String> {
        let has_login = redact(value) != value;
        if has_login || !credential_parts(key, value).is_empty() {
            self.withhold()
        } else {
            Some(value.into())
        }
    }

    /// A file of certificates. The gate trusts them; inside, they would displace the gate's own.
    pub fn authority(&mut self, path: &str) -> Option<String> {
        // The system's holds the gate's own inside.
        if SYSTEM_BUNDLES.contains(&path) {
            return Some(path.into());
        }
        if let Some(Place::Trusted(real)) =
            self.trusted_host.locate(&self.trusted_host.expand(path)).filter(|_| self.trusted)
        {
            self.authorities.push(real);
        }
        self.withhold()
    }

    /// Allows a registry's host.
    pub fn allow(&mut self, host: HostPattern) {
        if self.trusted && !self.registries.iter().any(|(_, known)| *known == host) {
            self.registries.push((self.origin.clone(), host));
        }
    }

    /// Allows the registries that were found, and returns them.
    pub fn allow_in(&self, policy: &mut Policy) -> Vec<HostPattern> {
        let allow = |(origin, host): &(String, HostPattern)| {
            policy.allow_hosts(origin, [host.clone()]);
            host.clone()
        };
        self.registries.iter().map(allow).collect()
    }

    /// Allows the registries whose URLs are in a value, and lends the logins in them.
    pub fn registries(&mut self, value: &str) -> String {
        let mut shown = value.to_owned();
        for (_, url) in urls(value) {
            if let Some(host) = host_of(url) {
                self.allow(host);
            }
            shown = shown.replacen(url, &self.url(url), 1);
        }
        shown
    }

    /// A URL with stand-ins for its login, which are lent to its host.
    pub fn url(&mut self, text: &str) -> String {
        let Some(url) = Url::parse(text) else { return text.into() };
        let hosts: Vec<_> = host_of(text).into_iter().collect();
        let mut shown = text.to_owned();
        if let Some((part, real)) = url.credential.clone().zip(url.decoded_credential())
            && (url.has_password || part.len() >= 20)
        {
            shown.replace_range(part, &self.token(&hosts, &String::from_utf8_lossy(&real)));
        }
        if let Some(user) = url.user() {
            shown = shown.replacen(user, &self.user(&hosts, user), 1);
        }
        // A token in the path or the query is in no place where the gate would put it back.
        if !url.rest.is_empty()
            && !credential_parts("", &format!("https://host{}", url.rest)).is_empty()
        {
            self.report(
                "has a token in a URL's path or query, which cannot be lent; use a login instead",
            );
            self.withheld = true;
            return pinfold_vault::mask("", &shown).unwrap_or(shown);
        }
        shown
    }

    /// A user name, or its stand-in if it is really a token.
    pub fn user(&mut self, hosts: &[HostPattern], name: &str) -> String {
        if looks_random(name) || !credential_parts("", name).is_empty() {
            self.token(hosts, name)
        } else {
            name.into()
        }
    }

    /// The value of an `Authorization` header, with a stand-in for its secret.
    pub fn authorization(&mut self, hosts: &[HostPattern], value: &str) -> String {
        match value.trim().split_once(' ') {
            Some((scheme, login)) if scheme.eq_ignore_ascii_case("basic") => {
                format!("{scheme} {}", self.encoded_login(hosts, login.trim()))
            }
            Some((scheme, token)) => format!("{scheme} {}", self.token(hosts, token.trim())),
            None => self.token(hosts, value.trim()),
        }
    }

    /// `user:password` in base 64, with a stand-in for the password.
    pub fn encoded_login(&mut self, hosts: &[HostPattern], encoded: &str) -> String {
        let login =
            BASE64_STANDARD.decode(encoded).ok().and_then(|login| String::from_utf8(login).ok());
        match login.as_deref().and_then(|login| login.split_once(':')) {
            Some((user, password)) => BASE64_STANDARD.encode(format!(
                "{}:{}",
                self.user(hosts, user),
                self.token(hosts, password)
            )),
            None => self.token(hosts, encoded),
        }
    }

    /// Lends a token to these hosts, and returns its stand-in.
    pub fn token(&mut self, hosts: &[HostPattern], real: &str) -> String {
        if real.is_empty() {
            return String::new();
        }
        let value: Value = Arc::new(real.to_owned().into());
        let first = self.name_for(hosts);
        let mut name = first.clone();
        for number in 2.. {
            if *self.lent.entry(name.clone()).or_insert_with(|| value.clone()) == value {
                break;
            }
            name = format!("{first} #{number}");
        }
        self.lend(name, real, hosts, Box::new(value))
    }

    /// Lends a token that `source` fetches when it is first needed.
    pub fn token_from(&mut self, hosts: &[HostPattern], source: Box<dyn Source>) -> String {
        self.lend(format!("{} by its provider", self.name_for(hosts)), "", hosts, source)
    }

    fn name_for(&self, hosts: &[HostPattern]) -> String {
        let hosts: Vec<_> = hosts.iter().map(HostPattern::to_string).collect();
        format!("{} for {}", self.origin, hosts.join(", "))
    }

    fn lend(
        &mut self,
        name: String,
        shape: &str,
        hosts: &[HostPattern],
        source: Box<dyn Source>,
    ) -> String {
        self.withheld = true;
        let stand_in = stand_in(&name, shape);
        if self.trusted && !hosts.is_empty() {
            let hosts = hosts.to_vec();
            let stand_in = stand_in.clone();
            self.credentials.lend(Credential::new(name, stand_in, hosts, source));
        }
        stand_in
    }
}
