//! An agent's call, and what it would do.

use pinfold_policy::{Action, Effect, Kind, Request, Ruling, decide};
use pinfold_shell::{Context, analyse_command, analyse_fetch, analyse_tool};
use serde_json::{Map, Value};

use crate::{Policy, Tier};

type Described = (Request, Vec<Effect>);

/// What an agent wants to do on the host.
#[derive(Clone, Debug)]
pub enum Call {
    /// A Bash command line.
    Shell(String),
    /// One of the agent's own tools.
    Tool {
        /// As the policy knows it. `shell_exec` means the Bash in its `command` argument.
        name: String,
        /// Those that name paths or URLs are judged too.
        arguments: Map<String, Value>,
        /// As the tool's author declares it. Without one, it is guessed from the name.
        tier: Option<Tier>,
    },
    /// Something that could not be read as a call, and why. It is denied.
    Unreadable(String),
}

impl Call {
    /// A call by its tool's name.
    pub fn named(name: &str, arguments: Map<String, Value>, tier: Option<Tier>) -> Self {
        Self::Tool { name: name.into(), arguments, tier }
    }

    pub(crate) fn describe(&self, policy: &Policy, context: &Context) -> Described {
        let (name, arguments, declared) = match self {
            Self::Shell(command) => return shell(command, context),
            Self::Unreadable(why) => return unreadable(why),
            Self::Tool { name, arguments, tier } => (name, arguments, *tier),
        };
        let is_shell = name.replace('_', ".").parse() == Ok(Action::ShellExec);
        let (request, mut effects) = match arguments.get("command") {
            _ if !is_shell => tool(name, arguments, policy, context),
            Some(Value::String(command)) => shell(command, context),
            _ => return unreadable(&format!("{name} takes its command line as `command`")),
        };
        let Some(tier) = declared else { return (request, effects) };
        // A declaration replaces a guess, and can only raise what was worked out.
        for effect in &mut effects {
            if effect.kind == Kind::Tool {
                effect.reason = format!("calls {name}, which is declared {tier}").into();
            } else if is_shell && effect.tier < tier {
                effect.reason = format!("{}, and {name} is declared {tier}", effect.reason).into();
            } else {
                continue;
            }
            (effect.tier, effect.rule) = (tier, "tool.declared".into());
        }
        (request, effects)
    }
}

fn shell(command: &str, context: &Context) -> Described {
    (context.request(Action::ShellExec, command), analyse_command(command, context).effects)
}

fn unreadable(why: &str) -> Described {
    let effect =
        Effect::floor(Action::ShellExec, "floor.malformed", format!("cannot be read: {why}"));
    (Request::new(Action::ShellExec, ""), vec![effect])
}

/// A tool may only be keeping a URL, so one counts only where the policy denies fetching it.
fn tool(
    name: &str,
    arguments: &Map<String, Value>,
    policy: &Policy,
    context: &Context,
) -> Described {
    let is_denied = |effect: &Effect| {
        let request = Request::new(effect.action, name);
        matches!(decide(policy, request, std::slice::from_ref(effect), &[]), Ruling::Deny(_))
    };
    let urls = arguments
        .iter()
        .filter(|(name, _)| name.to_lowercase().trim_end_matches('s').ends_with("url"));
    let urls = urls
        .flat_map(|(_, value)| value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice));
    // Only the host is judged, since a path that cannot be read would hide it.
    let fetches =
        urls.filter_map(Value::as_str).flat_map(|url| analyse_fetch(origin(url), context).effects);
    let mut effects = analyse_tool(Action::ToolCall, name, arguments, context).effects;
    effects
        .extend(fetches.filter(|effect| effect.action == Action::NetConnect && is_denied(effect)));
    (context.request(Action::ToolCall, name).with("arguments", arguments.clone()), effects)
}

/// A URL up to its path.
fn origin(url: &str) -> &str {
    let start = url.find("://").map_or(0, |scheme| scheme + "://".len());
    let length = url.get(start..).and_then(|rest| rest.find(['/', '?', '#']));
    length.and_then(|length| url.get(..start + length)).unwrap_or(url)
}
