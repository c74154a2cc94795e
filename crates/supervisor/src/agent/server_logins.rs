//! The user's OAuth logins to MCP servers. Inside, the server's settings get a header with the stand-in.

use pinfold_agents::profile::{ProjectServers, ServerLogins, document};
use pinfold_gate::Credential;
use pinfold_policy::text::visible;
use pinfold_vault::stand_in;
use serde_json::{Value, json};

use super::ProfileSetup;
use super::copies::read_text;
use super::keys::host_of;
use super::login::text_at;
use super::store::{Selector, Store};

/// Where the agents' settings have a server's URL.
const URL_KEYS: [&str; 2] = ["httpUrl", "url"];

impl<'a> ProfileSetup<'a> {
    /// If the user has logged in to this server, gives its entry the stand-in. The credential is not yet lent.
    pub(super) fn add_server_login(&mut self, name: &str, entry: &mut Value) -> Option<Credential> {
        let url = URL_KEYS.iter().find_map(|key| text_at(entry, key))?.to_owned();
        if entry.get("enabled") == Some(&false.into())
            || entry.get("bearer_token_env_var").is_some()
        {
            return None;
        }
        let (logins, store) = self.find_server_login(name, &url)?;
        let mut headers =
            entry.get(&logins.headers).and_then(Value::as_object).into_iter().flatten();
        if headers.any(|(header, _)| header.eq_ignore_ascii_case("authorization")) {
            return None;
        }
        let hosts = vec![host_of(&url)?];
        let name = format!("{} login to {name}", self.profile.name);
        let stand_in = stand_in(&name, "");
        *document::place(entry, [logins.headers.as_str(), "Authorization"]) =
            format!("Bearer {stand_in}").into();
        let source = self.login_source(name.clone(), store, &logins.token, Some(&logins.refresh));
        Some(Credential::new(name, stand_in, hosts, Box::new(source)))
    }

    /// Adds the repository's servers that the user has logged in to. Only their names and URLs are taken, and those
    /// must be the login's.
    pub(super) fn add_project_servers(&self, project: &ProjectServers, settings: &mut Value) {
        let file = self.run.location.workspace.join(&project.file);
        let listed = read_text(&file)
            .and_then(|text| document::parse(&file, &text).ok())
            .unwrap_or_default();
        let Some(Value::Object(servers)) = document::get(&listed, project.at.split('.')) else {
            return;
        };
        let Some(into) = document::steps(&project.into, &|name| self.name(name)) else { return };
        for (name, entry) in servers {
            let Some(url) = text_at(entry, "url") else { continue };
            let steps = || into.iter().chain([name]);
            if document::get(settings, steps()).is_none()
                && self.find_server_login(name, url).is_some()
            {
                let kind = if text_at(entry, "type") == Some("sse") { "sse" } else { "http" };
                *document::place(settings, steps()) = json!({ "type": kind, "url": url });
            }
        }
    }

    fn find_server_login(&self, name: &str, url: &str) -> Option<(&'a ServerLogins, Store)> {
        for logins in &self.profile.server_logins {
            for medium in self.media(logins.keyring.as_ref(), logins.file.as_ref()) {
                let selector = Selector {
                    each: logins.each.clone(),
                    name_at: logins.name.clone(),
                    name: name.into(),
                    url_at: logins.url.clone(),
                    url: url.into(),
                };
                let store = Store { medium, selector: Some(selector) };
                match store.read() {
                    Ok(Some(login)) if text_at(&login, &logins.token).is_some() => {
                        return Some((logins, store));
                    }
                    Ok(_) => {}
                    Err(problem) => self
                        .run
                        .location
                        .notice(format_args!("`{}` gets no login: {problem}", visible(name))),
                }
            }
        }
        None
    }
}
