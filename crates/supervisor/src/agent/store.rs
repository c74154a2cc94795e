//! Where a login is kept on the host: in a file or in the desktop's keyring, alone or among others.

use std::io::{self, Seek, Write};
use std::path::PathBuf;
use std::time::SystemTime;

use pinfold_agents::profile::{Keyring, document};
use pinfold_plumbing::Draft;
use pinfold_plumbing::disk;
use pinfold_policy::text::visible_path;
use pinfold_vault::KeyringItem;
use serde_json::Value;
use sha2::{Digest, Sha256};

use super::ProfileSetup;
use super::login::text_at;

const LARGEST_FILE: u64 = 64 << 20;
const HASH_BYTES: usize = 8;

/// One login on the host.
pub(super) struct Store {
    pub medium: Medium,
    /// Without it, the document is the login.
    pub selector: Option<Selector>,
}

pub(super) enum Medium {
    File(PathBuf),
    /// The items with these attributes.
    Keyring(Vec<(String, String)>),
}

/// Picks one MCP server's login. It is looked for at each reading, since the agent on the host may reorder them.
pub(super) struct Selector {
    /// The place of the table or list of logins.
    pub each: Option<String>,
    /// The place of the server's name in a login. Without it, the name is the login's key.
    pub name_at: Option<String>,
    pub name: String,
    pub url_at: String,
    pub url: String,
}

/// A login as it was read, with what is needed to write it back.
struct Found {
    document: Value,
    /// A JSON pointer to the login.
    pointer: String,
    item: Option<KeyringItem>,
}

impl ProfileSetup<'_> {
    /// The places that may hold a login, in the order in which the agent looks.
    pub(super) fn media(&self, keyring: Option<&Keyring>, file: Option<&PathBuf>) -> Vec<Medium> {
        let keyring = keyring.filter(|keyring| self.holds(&keyring.when));
        let keyring = keyring.and_then(|keyring| self.attributes(keyring)).map(Medium::Keyring);
        let file = file.and_then(|file| self.users_own(file)).map(Medium::File);
        keyring.into_iter().chain(file).collect()
    }

    fn attributes(&self, keyring: &Keyring) -> Option<Vec<(String, String)>> {
        let hashed = keyring.hash_of.as_ref().and_then(|path| self.users_own(path));
        let digest = hashed.map(|path| Sha256::digest(path.as_os_str().as_encoded_bytes()));
        let hash = digest.and_then(|digest| digest.get(..HASH_BYTES).map(hex::encode));
        let fill =
            |value| document::fill_text(value, &|name| hash.clone().filter(|_| name == "HASH"));
        keyring.attributes.iter().map(|(name, value)| Some((name.clone(), fill(value)?))).collect()
    }
}

impl Store {
    /// `None` if the user is not logged in.
    pub fn read(&self) -> Result<Option<Value>, String> {
        Ok(self.find()?.and_then(|mut it| it.document.pointer_mut(&it.pointer).map(Value::take)))
    }

    /// When the file was last written. A keyring does not tell cheaply.
    pub fn changed(&self) -> Option<SystemTime> {
        let Medium::File(file) = &self.medium else { return None };
        file.metadata().and_then(|file| file.modified()).ok()
    }

    /// Claims room for [`save`](Self::save), so that a full disk is met before a refresh token is spent.
    pub fn reserve(&self) -> io::Result<Option<Draft>> {
        let Medium::File(file) = &self.medium else { return Ok(None) };
        let mut draft = Draft::new(file)?;
        let size = usize::try_from(file.metadata()?.len()).unwrap_or_default();
        draft.file.write_all(&vec![b' '; 2 * size + 8192])?;
        draft.file.rewind()?;
        Ok(Some(draft))
    }

    /// Changes the login in the document as it is now, since the agent on the host may have changed the rest.
    pub fn save(&self, draft: Option<Draft>, change: impl FnOnce(&mut Value)) -> io::Result<()> {
        let gone = || io::Error::other("it was logged out meanwhile");
        let mut found = self.find().map_err(io::Error::other)?.ok_or_else(gone)?;
        change(found.document.pointer_mut(&found.pointer).ok_or_else(gone)?);
        let text = found.document.to_string();
        let Some(mut draft) = draft else {
            let replaced = found.item.and_then(|item| item.replace(text.as_bytes()));
            return replaced.ok_or_else(|| io::Error::other("the keyring did not take it"));
        };
        draft.file.write_all(text.as_bytes())?;
        draft.file.set_len(text.len() as u64)?;
        draft.put_in_place()
    }

    fn find(&self) -> Result<Option<Found>, String> {
        match &self.medium {
            Medium::File(file) => {
                let unreadable =
                    |problem: String| format!("cannot read {}: {problem}", visible_path(file));
                let bytes = match disk::read(file, LARGEST_FILE) {
                    Err(error) if disk::is_absent(&error) => return Ok(None),
                    read => read.map_err(|error| unreadable(error.to_string()))?,
                };
                // Logins may be in a list, which is not accepted as settings.
                let document = serde_json::from_slice(&bytes)
                    .or_else(|_| document::parse(file, &String::from_utf8_lossy(&bytes)));
                Ok(self.select(document.map_err(unreadable)?, None))
            }
            Medium::Keyring(attributes) => {
                let attributes: Vec<_> = attributes
                    .iter()
                    .map(|(name, value)| (name.as_str(), value.as_str()))
                    .collect();
                let mut items = KeyringItem::find(&attributes).into_iter().flatten();
                Ok(items.find_map(|item| {
                    self.select(serde_json::from_slice(&item.secret).ok()?, Some(item))
                }))
            }
        }
    }

    fn select(&self, document: Value, item: Option<KeyringItem>) -> Option<Found> {
        let pointer = match &self.selector {
            Some(selector) => selector.pointer_in(&document)?,
            None => String::new(),
        };
        Some(Found { document, pointer, item })
    }
}

impl Selector {
    fn pointer_in(&self, document: &Value) -> Option<String> {
        let Some(each) = &self.each else { return self.matches("", document).then(String::new) };
        let key = match document::get(document, each.split_terminator('.'))? {
            Value::Object(table) => {
                table.iter().find(|(key, login)| self.matches(key, login))?.0.clone()
            }
            Value::Array(list) => {
                list.iter().position(|login| self.matches("", login))?.to_string()
            }
            _ => return None,
        };
        let steps = each.split_terminator('.').chain([key.as_str()]);
        Some(steps.map(|step| format!("/{}", step.replace('~', "~0").replace('/', "~1"))).collect())
    }

    fn matches(&self, key: &str, login: &Value) -> bool {
        let name = self.name_at.as_ref().map_or(Some(key), |place| text_at(login, place));
        let url = text_at(login, &self.url_at).map(|url| url.trim_end_matches('/'));
        name == Some(&self.name) && url == Some(self.url.trim_end_matches('/'))
    }
}
