//! From a call to a request and its effects.

use pinfold_plumbing::url::Url;
use pinfold_policy::{Action, Effect, Kind, Policy, Request, Ruling, Subject, Tier, decide};
use pinfold_shell::{
    Access, Analysis, Context, analyse_command, analyse_fetch, analyse_files,
    analyse_path_arguments, analyse_tool, patch_accesses, texts_in,
};
use serde_json::{Map, Value};

use crate::{Call, Via};

type Arguments = Map<String, Value>;

/// What is asked, and what it would do.
#[derive(Debug)]
pub struct Description {
    /// What a person is shown, and what their yes is for.
    pub request: Request,
    /// What the policy judges.
    pub effects: Vec<Effect>,
    /// Whether some effect is mild only because it can be undone, so that a snapshot must come first.
    pub relies_on_undo: bool,
}

impl Description {
    /// For a request whose effects come from a table of Pinfold's own, as a root action's do.
    pub fn new(request: Request, effects: Vec<Effect>) -> Self {
        Self { request, effects, relies_on_undo: false }
    }

    fn analysed(request: Request, analysis: Analysis) -> Self {
        Self { request, effects: analysis.effects, relies_on_undo: analysis.relies_on_undo }
    }

    /// Its verdict by the policy alone. Nothing is recorded, and no approval is looked at.
    pub fn check(&self, policy: &Policy) -> Ruling {
        decide(policy, self.request.clone(), &self.effects, &[])
    }
}

impl Call {
    /// Works out what the call would do in `context`.
    pub fn describe(&self, via: Via<'_>, policy: &Policy, context: &Context) -> Description {
        let mut description = match self {
            Self::Shell(command) => Description::analysed(
                context.request(Action::ShellExec, command),
                analyse_command(command, context),
            ),
            Self::Files { access, paths, body } => {
                let accesses: Vec<_> = paths.iter().map(|path| (*access, path.clone())).collect();
                files(&accesses, body.as_deref(), context)
            }
            Self::Patch(patch) => files(&patch_accesses(patch), Some(patch), context),
            Self::Fetch { method, urls, body } => fetch(method, urls, body, context),
            // A tool's effect has its name already.
            Self::Tool { name, arguments, tier } => {
                return tool(name, arguments, *tier, policy, context);
            }
            Self::ExternalTool { action, name, arguments, least_tier } => {
                return external_tool(*action, name, arguments, *least_tier, context);
            }
            Self::KnownTool { name, arguments, tier, does } => {
                return known_tool(name, arguments, *tier, does);
            }
            Self::Unreadable(why) => return unreadable(why),
        };
        let tool = match via {
            Via::Directly => None,
            Via::AgentTool(tool) => Some(tool),
            Via::GuardedTool(tool) => {
                description.request = description.request.with("tool", tool);
                Some(tool)
            }
        };
        for effect in &mut description.effects {
            effect.subject.via_tool = tool.map(str::to_owned);
            effect.subject.common_tool = self.common_name();
        }
        crate::hints::drop_failing(&mut description, policy, context);
        description
    }
}

fn files(accesses: &[(Access, String)], body: Option<&str>, context: &Context) -> Description {
    let paths: Vec<_> = accesses.iter().map(|(_, path)| path.as_str()).collect();
    let changes = accesses.is_empty() || accesses.iter().any(|(access, _)| access.changes());
    let action = if changes { Action::FsWrite } else { Action::FsRead };
    let mut request = context.request(action, paths.join(", "));
    if let Some(body) = body {
        request = request.with("body", body);
    }
    Description::analysed(request, analyse_files(accesses, context))
}

fn fetch(method: &str, urls: &[String], body: &str, context: &Context) -> Description {
    let mut target = method.to_owned();
    let mut shown = String::new();
    let mut effects = Vec::new();
    for url in urls {
        // A query may hold a key, so like the body it is shown to whoever is asked, and not recorded.
        let (address, query) = url.split_once('?').unwrap_or((url, ""));
        target += &format!(" {address}");
        if !query.is_empty() {
            shown += &format!("?{query}\n");
        }
        effects.extend(analyse_fetch(url, context).effects);
    }
    for effect in effects.iter_mut().filter(|effect| effect.action == Action::NetRequest) {
        effect.subject.method = Some(method.into());
    }
    shown += body;
    let mut request = Request::new(Action::NetRequest, target);
    if !shown.is_empty() {
        request = request.with("body", shown);
    }
    Description::new(request, effects)
}

fn tool(
    name: &str,
    arguments: &Arguments,
    declared: Option<Tier>,
    policy: &Policy,
    context: &Context,
) -> Description {
    let is_shell = name.replace('_', ".").parse() == Ok(Action::ShellExec);
    let mut description = match arguments.get("command") {
        _ if !is_shell => unconfined_tool(name, arguments, declared, policy, context),
        Some(Value::String(command)) => {
            Call::Shell(command.clone()).describe(Via::Directly, policy, context)
        }
        _ => return unreadable(&format!("{name} takes its command line as `command`")),
    };
    let Some(tier) = declared else { return description };
    // A declaration replaces a guess, and can only raise what was worked out.
    for effect in &mut description.effects {
        if effect.kind == Kind::Tool {
            effect.reason = format!("calls {name}, which is declared {tier}").into();
        } else if is_shell && effect.tier < tier {
            effect.reason = format!("{}, and {name} is declared {tier}", effect.reason).into();
        } else {
            continue;
        }
        effect.tier = tier;
        effect.rule = "tool.declared".into();
    }
    description
}

/// No sandbox or gate stands behind this verdict, so the tool's paths and URLs count as if it used them.
fn unconfined_tool(
    name: &str,
    arguments: &Arguments,
    declared: Option<Tier>,
    policy: &Policy,
    context: &Context,
) -> Description {
    let mut effects = analyse_tool(Action::ToolCall, name, arguments, context).effects;
    let guessed = effects.iter().find(|effect| effect.kind == Kind::Tool).map(|effect| effect.tier);
    let tier = declared.or(guessed).unwrap_or(Tier::Privileged);
    let mut reached = analyse_path_arguments(tier, arguments, context).effects;
    let names_url = |name: &str| name.to_lowercase().trim_end_matches('s').ends_with("url");
    for url in texts_in(arguments, names_url) {
        // A path that cannot be read must not hide the host.
        let fetches = [url, origin_of(url)].map(|url| analyse_fetch(url, context).effects);
        let is_readable = |effects: &Vec<Effect>| effects.iter().all(|it| it.kind != Kind::Floor);
        reached.extend(fetches.into_iter().find(is_readable).unwrap_or_default());
    }
    // What the policy allows anyway leaves the tool its own tier.
    let is_stopped = |effect: &Effect| {
        let request = Request::new(effect.action, name);
        !matches!(decide(policy, request, std::slice::from_ref(effect), &[]), Ruling::Allow(_))
    };
    effects.extend(reached.into_iter().filter(is_stopped));
    let request = context.request(Action::ToolCall, name).with("arguments", arguments.clone());
    Description::new(request, effects)
}

/// A URL up to its path.
fn origin_of(url: &str) -> &str {
    url.strip_suffix(Url::split(url).rest).unwrap_or(url)
}

fn external_tool(
    action: Action,
    name: &str,
    arguments: &Arguments,
    least_tier: Tier,
    context: &Context,
) -> Description {
    let mut effects = analyse_tool(action, name, arguments, context).effects;
    for effect in effects.iter_mut().filter(|it| it.kind == Kind::Tool && it.tier < least_tier) {
        let does =
            if least_tier == Tier::Dangerous { "can destroy data" } else { "changes things" };
        effect.reason = format!("calls {name}, whose server says that it {does}").into();
        effect.tier = least_tier;
        effect.rule = "tool.hinted".into();
    }
    Description::new(tool_request(action, name, arguments), effects)
}

fn known_tool(name: &str, arguments: &Arguments, tier: Tier, does: &str) -> Description {
    let effect = Effect::new(Action::ToolCall, Kind::Tool, tier, "tool.own", does.to_owned());
    let subject = Subject { tool: Some(name.into()), ..Subject::default() };
    Description::new(tool_request(Action::ToolCall, name, arguments), vec![effect.about(subject)])
}

fn tool_request(action: Action, name: &str, arguments: &Arguments) -> Request {
    let mut request = Request::new(action, name);
    request.arguments.extend(arguments.clone());
    request
}

/// It is a request too, so that its refusal is recorded.
fn unreadable(why: &str) -> Description {
    let reason = format!("cannot be read: {why}");
    let effect = Effect::floor(Action::ToolCall, "floor.malformed", reason);
    Description::new(Request::new(Action::ToolCall, "(unreadable)"), vec![effect])
}
