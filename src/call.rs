//! An agent's call, and what it would do.

use pinfold_policy::{Action, Effect, Kind, Request, Ruling, decide};
use pinfold_shell::{
    Context, analyse_command, analyse_fetch, analyse_path_arguments, analyse_tool, texts_in,
};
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
            _ if !is_shell => tool(name, arguments, declared, policy, context),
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

/// The tool runs in this process, with no sandbox or gate, so its paths and URLs count as if it used them.
fn tool(
    name: &str,
    arguments: &Map<String, Value>,
    declared: Option<Tier>,
    policy: &Policy,
    context: &Context,
) -> Described {
    let mut effects = analyse_tool(Action::ToolCall, name, arguments, context).effects;
    let guessed = effects.iter().find(|effect| effect.kind == Kind::Tool).map(|effect| effect.tier);
    let tier = declared.or(guessed).unwrap_or(Tier::Privileged);
    let mut reached = analyse_path_arguments(tier, arguments, context).effects;
    for url in
        texts_in(arguments, |name| name.to_lowercase().trim_end_matches('s').ends_with("url"))
    {
        // A path that cannot be read must not hide the host.
        let fetches = [url, origin(url)].map(|url| analyse_fetch(url, context).effects);
        reached.extend(
            fetches
                .into_iter()
                .find(|effects| effects.iter().all(|it| it.kind != Kind::Floor))
                .unwrap_or_default(),
        );
    }
    // What the policy allows anyway leaves the tool its own tier.
    let is_stopped = |effect: &Effect| {
        let request = Request::new(effect.action, name);
        !matches!(decide(policy, request, std::slice::from_ref(effect), &[]), Ruling::Allow(_))
    };
    effects.extend(reached.into_iter().filter(is_stopped));
    (context.request(Action::ToolCall, name).with("arguments", arguments.clone()), effects)
}

/// A URL up to its path.
fn origin(url: &str) -> &str {
    let start = url.find("://").map_or(0, |scheme| scheme + "://".len());
    let length = url.get(start..).and_then(|rest| rest.find(['/', '?', '#']));
    length.and_then(|length| url.get(..start + length)).unwrap_or(url)
}
