//! Tools that are neither a shell nor a file tool: fetching, and those of MCP servers.

use std::collections::BTreeSet;

use pinfold_plumbing::url::Url;
use pinfold_policy::{Action, Effect, Host, Kind, RuleId, Subject, Tier, UrlPath, WebServer};
use serde_json::{Map, Value};

use crate::programs::{sql_tier, tool_tier};
use crate::words::{Words, split_name};
use crate::{Access, Analysis, Context, analyse_files};

/// Judges a tool by the verbs in its name, which may be `server/tool`, and by any SQL that it is given. A path among
/// its arguments may be some other machine's, so it counts only where it is one that no tool may touch.
pub fn analyse_tool(
    action: Action,
    name: &str,
    arguments: &Map<String, Value>,
    context: &Context,
) -> Analysis {
    let bare_name = name.rsplit('/').next().unwrap_or(name);
    let by_name = tool_tier(bare_name);
    let tier = sql_in(bare_name, arguments).map(sql_tier).fold(by_name, Tier::max);
    let (rule, reason) = match tier {
        Tier::Passive => ("tool.reads", "whose name says that it only reads"),
        Tier::Dangerous if tier > by_name => ("tool.destroys", "with SQL that loses data"),
        Tier::Dangerous => ("tool.destroys", "whose name says that it deletes or disrupts"),
        Tier::Active | Tier::Privileged => ("tool.unknown", "whose effect is not known"),
    };
    let subject = Subject { tool: Some(name.into()), ..Subject::default() };
    let named = Effect::new(action, Kind::Tool, tier, rule, format!("calls {name}, {reason}"));

    let mut effects = analyse_path_arguments(tier, arguments, context).effects;
    effects.retain(|effect| effect.kind == Kind::Floor);
    effects.push(named.about(subject));
    effects.into()
}

/// Judges the arguments that are named like paths, as what a tool of this tier reads or writes on this machine.
pub fn analyse_path_arguments(
    tier: Tier,
    arguments: &Map<String, Value>,
    context: &Context,
) -> Analysis {
    let access = if tier == Tier::Passive { Access::Show } else { Access::Edit };
    let names_path = |name: &str| {
        let is_noun = |word: &String| {
            ["path", "file", "source", "destination"].iter().any(|n| word.starts_with(n))
        };
        split_name(name).iter().any(is_noun)
    };
    let accesses: Vec<_> =
        texts_in(arguments, names_path).map(|path| (access, path.into())).collect();
    let mut analysis = analyse_files(&accesses, context);
    analysis.effects.retain(|effect| !effect.is_by(RuleId::BadPath));
    analysis
}

/// The strings in the arguments with a wanted name, each of which may be a list.
pub fn texts_in(
    arguments: &Map<String, Value>,
    is_wanted: impl Fn(&str) -> bool,
) -> impl Iterator<Item = &str> {
    let values = arguments.iter().filter(move |(name, _)| is_wanted(name)).map(|(_, value)| value);
    values
        .flat_map(|value| value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice))
        .filter_map(Value::as_str)
}

/// A `query` is also what one searches the web for, so it is taken for SQL only by a tool that is named for one.
fn sql_in<'a>(tool: &str, arguments: &'a Map<String, Value>) -> impl Iterator<Item = &'a str> {
    let takes_queries = split_name(tool).iter().any(|word| Words("sql query").has(word));
    let texts = texts_in(arguments, move |name| {
        split_name(name)
            .iter()
            .any(|word| word == "sql" || (takes_queries && Words("query statement").has(word)))
    });
    let starts = Words(
        "with insert update delete drop truncate alter create grant revoke merge replace begin select explain",
    );
    texts.filter(move |text| {
        text.contains(';')
            || text.contains("/*")
            || text.contains("--")
            || text
                .split_whitespace()
                .next()
                .is_some_and(|first| starts.has(&first.to_ascii_lowercase()))
    })
}

/// Judges fetching a page. Inside a run the gate decides on the connection, and on a bare host there is only this.
pub fn analyse_fetch(url: &str, context: &Context) -> Analysis {
    let Some((host, port, path)) = split_url(url) else {
        let reason = "names no web address, or one that can be read in two ways";
        return vec![Effect::floor(Action::NetRequest, "floor.bad-url", reason)].into();
    };
    let mut effects = Vec::new();
    for path in BTreeSet::from([path.normal, path.literal]) {
        let reason = format!("fetches a page from {host}");
        let subject = Subject {
            host: Some(host.clone()),
            port: Some(port),
            method: Some("GET".into()),
            path: Some(path),
            ..Subject::default()
        };
        let fetch =
            Effect::new(Action::NetRequest, Kind::Ordinary, Tier::Active, "net.fetch", reason);
        effects.push(fetch.about(subject));
    }
    if !context.confined {
        effects.push(Effect::connect(host, port, None));
    }
    effects.into()
}

/// The host, port and path of a web address, unless it can be read in two ways.
fn split_url(url: &str) -> Option<(Host, u16, UrlPath)> {
    let mut url = Url::split(url);
    url.scheme.get_or_insert("https");
    let WebServer { host, port, .. } = WebServer::of(url)?;
    let path = UrlPath::of(if url.path().is_empty() { "/" } else { url.path() });
    if path.ambiguous || url.address.contains('\\') { None } else { Some((host, port, path)) }
}
