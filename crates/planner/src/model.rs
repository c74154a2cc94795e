//! Which model to ask, with which key, and asking it.

use std::fmt;
use std::num::NonZeroU64;
use std::time::Duration;

use hyper::Request;
use pinfold_plumbing::url::Url;
use pinfold_policy::text::UnknownWord;
use pinfold_policy::{Dirs, HostPattern, Version, WebServer, parse_yaml, read_settings};
use pinfold_vault::{Asking, Secrets, Vault, redact};
use serde::Deserialize;
use serde_json::Value;

use crate::Error;
use crate::dialect::Conversation;
use crate::rate::USUAL_A_MINUTE;

const LARGEST_REPLY: usize = 1 << 20;
/// A local model on a small processor takes minutes to read the catalogue.
const TIMEOUT: Duration = Duration::from_secs(600);

/// Whose protocol the model speaks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub enum Provider {
    /// Anthropic's Messages API.
    Anthropic,
    /// And whatever speaks its protocol, such as Ollama and llama.cpp.
    OpenAi,
    /// Google's Gemini API.
    Gemini,
}

struct Defaults {
    name: &'static str,
    url: &'static str,
    model: &'static str,
    secret: &'static str,
}

impl Provider {
    const ALL: [Self; 3] = [Self::Anthropic, Self::OpenAi, Self::Gemini];

    fn defaults(self) -> Defaults {
        let [name, url, model, secret] = match self {
            Self::Anthropic => [
                "anthropic",
                "https://api.anthropic.com/v1",
                "claude-sonnet-4-5",
                "ANTHROPIC_API_KEY",
            ],
            Self::OpenAi => ["openai", "https://api.openai.com/v1", "gpt-4.1", "OPENAI_API_KEY"],
            Self::Gemini => [
                "gemini",
                "https://generativelanguage.googleapis.com/v1beta",
                "gemini-2.5-flash",
                "GEMINI_API_KEY",
            ],
        };
        Defaults { name, url, model, secret }
    }
}

impl fmt::Display for Provider {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.defaults().name)
    }
}

impl TryFrom<String> for Provider {
    type Error = UnknownWord;

    fn try_from(text: String) -> Result<Self, UnknownWord> {
        let found = Self::ALL.into_iter().find(|it| it.defaults().name.eq_ignore_ascii_case(&text));
        found.ok_or_else(|| {
            UnknownWord::new("provider", &text, &Self::ALL.map(|it| it.defaults().name))
        })
    }
}

/// `planner.yaml`, and the flags that override it.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// Of the file's format.
    pub version: Version,
    /// Whose protocol to speak.
    pub provider: Option<Provider>,
    /// The provider's name for the model.
    pub model: Option<String>,
    /// In place of the provider's own.
    pub url: Option<String>,
    /// The name of the key in the vault.
    pub secret: Option<String>,
    /// The limit on requests.
    pub requests_per_minute: Option<NonZeroU64>,
}

pub(crate) struct Model {
    pub provider: Provider,
    pub name: String,
    pub requests_per_minute: usize,
    url: String,
    key: Option<pinfold_vault::Value>,
    /// Empty unless the vault had to be opened for the key.
    vault: Secrets,
}

impl Model {
    pub fn choose(dirs: &Dirs, flags: Settings) -> Result<Self, Error> {
        let path = pinfold_policy::saved_as(&dirs.config.join("planner.yaml"));
        let file = read_settings(&path, true)?
            .map(|text| parse_yaml::<Settings>(&path, &text))
            .transpose()?;
        let most = file.as_ref().and_then(|file| file.requests_per_minute);
        let requests_per_minute =
            most.map_or(USUAL_A_MINUTE, |most| most.get().try_into().unwrap_or(usize::MAX));
        // The file's model, URL and key are those of the file's provider.
        let file = file.filter(|file| {
            flags.provider.is_none_or(|asked| file.provider.is_none_or(|own| own == asked))
        });
        let file = file.unwrap_or_default();
        let provider = flags.provider.or(file.provider);
        let url = flags.url.or(file.url);
        let secret = flags.secret.or(file.secret);

        // A server of the user's own gets a key only if one is named.
        let needs_key = url.is_none() || secret.is_some();
        let store = Vault::among(&dirs.data);
        if needs_key && !store.exists() {
            return Err(Error::NoModel);
        }
        let unlocked = needs_key.then(|| store.unlock(Asking::Allowed)).transpose()?;
        let vault = unlocked.as_ref().map(|it| it.secrets().clone()).unwrap_or_default();
        let has_key = |provider: &Provider| {
            vault.keys().any(|name| name.as_str() == provider.defaults().secret)
        };
        let provider = provider
            .or(url.as_ref().map(|_| Provider::OpenAi))
            .or(Provider::ALL.into_iter().find(has_key));
        let provider = provider.ok_or(Error::NoModel)?;

        let defaults = provider.defaults();
        let url = url.as_deref().unwrap_or(defaults.url).trim_end_matches('/').to_owned();
        let mut key = None;
        if let Some(unlocked) = unlocked {
            let name = secret.as_deref().unwrap_or(defaults.secret).parse()?;
            let secret = unlocked.get(&name)?;
            key = Some(secret.value()?.clone());
            let WebServer { host, port, .. } =
                WebServer::of(Url::split(&url)).ok_or_else(|| Error::Url(redact(&url).into()))?;
            if !secret
                .hosts
                .iter()
                .any(|bound| bound.parse().is_ok_and(|it: HostPattern| it.allows(&host, port)))
            {
                return Err(Error::Unbound { name: name.to_string(), host: host.with_port(port) });
            }
            store.note_use(&name);
        }
        Ok(Self {
            provider,
            name: flags.model.or(file.model).unwrap_or(defaults.model.into()),
            requests_per_minute,
            url,
            key,
            vault,
        })
    }

    fn values(&self) -> impl Iterator<Item = &str> {
        self.vault.values().filter_map(|secret| Some(secret.value().ok()?.expose()))
    }

    pub fn vault_holds_part_of(&self, text: &str) -> bool {
        self.values().any(|value| text.contains(value))
    }

    pub fn scrubbed(&self, text: &str) -> String {
        self.values().fold(redact(text).into(), |text, value| text.replace(value, "[redacted]"))
    }

    pub fn ask(&self, conversation: &Conversation) -> Result<Value, Error> {
        let (path, body) = conversation.request(&self.name);
        let url = format!("{}/{path}", self.url);
        let mut request = Request::post(&url).header("content-type", "application/json");
        if self.provider == Provider::Anthropic {
            request = request.header("anthropic-version", "2023-06-01");
        }
        if let Some(key) = self.key.as_ref().map(|key| key.expose()) {
            request = match self.provider {
                Provider::Anthropic => request.header("x-api-key", key),
                Provider::OpenAi => request.header("authorization", format!("Bearer {key}")),
                Provider::Gemini => request.header("x-goog-api-key", key),
            };
        }
        let request = request
            .body(body.to_string().into_bytes())
            .map_err(|_| Error::Url(redact(&url).into()))?;
        let response =
            pinfold_gate::fetch(&|name| std::env::var_os(name), request, LARGEST_REPLY, TIMEOUT)?;
        let status = response.status();
        let text = String::from_utf8_lossy(response.body());
        let reply = serde_json::from_str::<Value>(&text);
        if status.is_success() {
            return reply.map_err(|_| Error::Dialect(self.provider));
        }
        let reply = reply.unwrap_or_default();
        let message = match reply.pointer("/error/message").and_then(Value::as_str) {
            _ if status.is_redirection() => {
                "a redirect is not followed; give --url the final address"
            }
            message => message.unwrap_or(&text),
        };
        Err(Error::Server { status, message: self.scrubbed(message).chars().take(300).collect() })
    }
}
