//! The parts of a profile that say where an agent's credentials are, and where they may go.

use std::collections::BTreeMap;
use std::path::PathBuf;

use pinfold_policy::HostPattern;
use serde::Deserialize;

use super::document::{Names, fill_text};

/// A host, whose name may hold a `${NAME}`.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct HostTemplate(String);

impl TryFrom<String> for HostTemplate {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let sample = fill_text(&text, &|_| Some("name".into())).unwrap_or_else(|| text.clone());
        sample.parse::<HostPattern>().map_err(|error| error.to_string())?;
        Ok(Self(text))
    }
}

impl HostTemplate {
    /// `None` if a name has no value, or one that is more than a part of a host's name.
    pub fn fill(&self, names: &Names<'_>) -> Option<HostPattern> {
        let is_label =
            |value: &String| value.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
        fill_text(&self.0, &|name| names(name).filter(is_label))?.parse().ok()
    }
}

/// Variables that hold a key, and where that key may go.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Keys {
    pub variables: Vec<String>,
    pub hosts: Vec<HostTemplate>,
    /// Variables whose URL, if one is set, takes the place of `hosts`.
    #[serde(default)]
    pub base_url: Vec<String>,
    /// Variables that hold more headers for those hosts, each with what separates one `Name: value` from the next.
    #[serde(default)]
    pub headers: BTreeMap<String, char>,
}

/// When a part of a profile applies. An entry is `NAME`, for a variable that is set, or `NAME=value`.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Condition {
    /// One of these must hold, if there are any.
    pub any: Vec<String>,
    pub none: Vec<String>,
}

impl Condition {
    /// Whether it is met by the variables with these values.
    pub fn holds(&self, names: &Names<'_>) -> bool {
        let is_met = |entry: &String| super::document::test(entry, names);
        (self.any.is_empty() || self.any.iter().any(is_met)) && !self.none.iter().any(is_met)
    }
}

/// A command that is run outside and prints a key.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct KeyCommand {
    /// The name by which the rest of the profile refers to the stand-in.
    pub name: String,
    /// The file of the user's that it depends on. The command gets its path as `$1`.
    pub file: PathBuf,
    pub command: CommandSource,
    #[serde(default)]
    pub when: Condition,
    /// A variable that says for how many milliseconds a key is used.
    pub lifetime: Option<String>,
    pub hosts: Vec<HostTemplate>,
    #[serde(default)]
    pub base_url: Vec<String>,
}

/// Where a shell command's text is.
#[derive(Debug, Deserialize)]
#[serde(untagged, deny_unknown_fields)]
pub enum CommandSource {
    Text(String),
    /// At this place in the file.
    Setting {
        at: String,
    },
}

/// A credential that the agent keeps as JSON. Places in it are dotted paths.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Login {
    /// Where it is on the host, and where its stand-in is inside.
    pub file: Option<PathBuf>,
    /// Looked in before the file.
    pub keyring: Option<Keyring>,
    /// A name by which the rest of the profile refers to the stand-in.
    pub name: Option<String>,
    pub token: String,
    pub hosts: Vec<HostTemplate>,
    #[serde(default)]
    pub base_url: Vec<String>,
    /// What is copied in as it is. Nothing else of the login is.
    #[serde(default)]
    pub keep: Vec<String>,
    pub refresh: Option<Refresh>,
}

/// Items in the desktop's keyring.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Keyring {
    pub attributes: BTreeMap<String, String>,
    /// In the attributes, `${HASH}` is the first 16 digits of the SHA-256 of where this path leads.
    pub hash_of: Option<PathBuf>,
    #[serde(default)]
    pub when: Condition,
}

/// Where an agent keeps its OAuth logins to MCP servers.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ServerLogins {
    pub file: Option<PathBuf>,
    pub keyring: Option<Keyring>,
    /// The place of the table or list of logins. Without it, each document is one login.
    pub each: Option<String>,
    /// The place of the server's name in a login. Without it, the name is the login's key.
    pub name: Option<String>,
    pub url: String,
    pub token: String,
    pub refresh: Refresh,
    /// The key of the headers in a server's settings, by which it gets the stand-in.
    pub headers: String,
}

/// How an OAuth token is renewed.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Refresh {
    pub token: String,
    /// Milliseconds since 1970. Without it, the expiry is read from the access token.
    pub expires: Option<String>,
    /// Whether `expires` is in seconds instead.
    #[serde(default)]
    pub in_seconds: bool,
    /// An OpenID token, which goes inside without its signature.
    pub identity: Option<String>,
    /// When the login was last renewed, in RFC 3339.
    pub time: Option<String>,
    /// A shell command by which the agent renews the login itself. It is tried first.
    pub command: Option<String>,
    /// The token endpoint. An MCP server's is at `url_at` in its login, or else is discovered.
    pub url: Option<String>,
    pub url_at: Option<String>,
    /// The place of the authorization server's URL, from which discovery starts.
    pub issuer_at: Option<String>,
    /// Whether the request is a form, and not JSON.
    #[serde(default)]
    pub form: bool,
    pub client: Client,
    /// The directory that the agent itself creates while it renews the login.
    pub lock: Option<PathBuf>,
}

/// The OAuth client that a login belongs to.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Client {
    pub id: String,
    pub secret: Option<String>,
    /// Whether both are the names of constants in the scripts beside the agent's program.
    #[serde(default)]
    pub in_program: bool,
    /// Whether both are places in the login.
    #[serde(default)]
    pub in_login: bool,
}
