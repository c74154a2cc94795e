//! Tools that are neither a shell nor a file tool: fetching, and those of MCP servers.

use pinfold_policy::{Action, Effect, Host, Kind, Subject, Tier};
use serde_json::{Map, Value};

use crate::programs::tool_tier;
use crate::words::split_name;
use crate::{Access, Analysis, Context, analyse_files};

/// Judges a tool by the verbs in its name, which may be `server/tool`. A path among its arguments
/// may be some other machine's, so it counts only where it is one that no tool may touch.
pub fn analyse_tool(
    action: Action,
    name: &str,
    arguments: &Map<String, Value>,
    context: &Context,
) -> Analysis {
    let tier = tool_tier(name.rsplit('/').next().unwrap_or(name));
    let (rule, reason) = match tier {
        Tier::Passive => ("tool.reads", "whose name says that it only reads"),
        Tier::Dangerous => ("tool.destroys", "whose name says that it deletes or disrupts"),
        Tier::Active | Tier::Privileged => ("tool.unknown", "whose effect is not known"),
    };
    let subject = Subject { tool: Some(name.into()), ..Subject::default() };
    let named = Effect::new(action, Kind::Tool, tier, rule, format!("calls {name}, {reason}"));

    let access = if tier == Tier::Passive { Access::Show } else { Access::Edit };
    let names_path = |name: &str| {
        let is_noun = |word: &String| {
            ["path", "file", "source", "destination"].iter().any(|n| word.starts_with(n))
        };
        split_name(name).iter().any(is_noun)
    };
    let values = arguments.iter().filter(|(name, _)| names_path(name)).map(|(_, value)| value);
    let paths = values
        .flat_map(|value| value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice));
    let accesses: Vec<_> =
        paths.filter_map(Value::as_str).map(|path| (access, path.into())).collect();
    let mut effects = analyse_files(&accesses, context).effects;
    effects.retain(|effect| effect.kind == Kind::Floor && effect.rule != "floor.bad-path");
    effects.push(named.about(subject));
    effects.into()
}

/// Judges fetching a page. Inside a run the gate decides on the connection, and on a bare host there is only this.
pub fn analyse_fetch(url: &str, context: &Context) -> Analysis {
    let Some((host, port, path)) = split_url(url) else {
        let reason = "names no web address, or one that can be read in two ways";
        return vec![Effect::floor(Action::NetRequest, "floor.bad-url", reason)].into();
    };
    let reason = format!("fetches a page from {host}");
    let subject = Subject {
        host: Some(host.clone()),
        port: Some(port),
        method: Some("GET".into()),
        path: Some(path),
        ..Subject::default()
    };
    let fetch = Effect::new(Action::NetRequest, Kind::Ordinary, Tier::Active, "net.fetch", reason);
    let connect = (!context.confined).then(|| Effect::connect(host, port, None));
    [fetch.about(subject)].into_iter().chain(connect).collect::<Vec<_>>().into()
}

fn split_url(url: &str) -> Option<(Host, u16, String)> {
    let (scheme, rest) = url.split_once("://").unwrap_or(("https", url));
    let usual = [("http", 80), ("https", 443)]
        .into_iter()
        .find(|(name, _)| scheme.eq_ignore_ascii_case(name))?
        .1;
    let (authority, path) = rest.split_at(rest.find(['/', '?', '#']).unwrap_or(rest.len()));
    let (host, port) = match authority.rsplit_once(':').filter(|(_, port)| !port.ends_with(']')) {
        Some((host, port)) => (host, port.parse().ok()?),
        None => (authority, usual),
    };
    let path = path.split(['?', '#']).next().filter(|path| !path.is_empty()).unwrap_or("/");
    // A rule on the path must not be passed by a spelling that the client then normalises.
    let plain = path.to_ascii_lowercase().replace("%2e", ".");
    let climbs = plain.contains('\\') || plain.split('/').any(|name| matches!(name, "." | ".."));
    (!climbs).then_some((host.parse().ok()?, port, path.into()))
}
