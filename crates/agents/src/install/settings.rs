//! Editing the `hooks` of a JSON settings file, keeping its order, spacing and comments.

use jsonc_parser::ParseOptions;
use jsonc_parser::cst::{CstArray, CstInputValue, CstNode, CstObject, CstRootNode};
use serde_json::{Value, json};

use crate::Agent;

const NOT_AS_EXPECTED: &str = "its `hooks` are not laid out as the agent expects";

pub fn parse(text: &str) -> Result<CstRootNode, String> {
    CstRootNode::parse(text, &ParseOptions::default())
        .map_err(|error| format!("it is not valid JSON ({error})"))
}

/// Whether a handler is Pinfold's, wherever the program was when it was installed.
pub fn is_ours(handler: &Value, agent: Agent) -> bool {
    let command = handler.get("command").and_then(Value::as_str).unwrap_or_default();
    let program = command.split_once(&format!(" hook {agent}")).map(|(program, _)| program);
    program.and_then(|path| path.rsplit('/').next()).is_some_and(|name| name.starts_with("pinfold"))
}

/// The settings with `handler` as Pinfold's only one, or with none. Settings that hold nothing else
/// then come to no text.
pub fn with_handler(text: &str, agent: Agent, handler: Option<&Value>) -> Result<String, String> {
    let root = parse(text)?;
    let settings = root.object_value_or_create().ok_or("it holds no JSON object")?;
    let hooks = settings.object_value_or_create("hooks").ok_or(NOT_AS_EXPECTED)?;
    let groups = hooks.array_value_or_create(agent.hook_event()).ok_or(NOT_AS_EXPECTED)?;
    let value = |node: &CstNode| node.to_serde_value().unwrap_or_default();
    let handlers = |group: &CstNode| group.as_object().and_then(|group| group.array_value("hooks"));

    let all = groups
        .elements()
        .iter()
        .filter_map(handlers)
        .flat_map(|list| list.elements())
        .collect::<Vec<_>>();
    let ours: Vec<_> = all.iter().map(value).filter(|found| is_ours(found, agent)).collect();
    let is_as_wanted = match (ours.as_slice(), handler) {
        ([only], Some(wanted)) => only.get("command") == wanted.get("command"),
        (found, wanted) => found.is_empty() && wanted.is_none(),
    };
    if is_as_wanted {
        return Ok(text.into());
    }
    for group in groups.elements() {
        let Some(list) = handlers(&group) else { continue };
        let ours: Vec<_> =
            list.elements().into_iter().filter(|each| is_ours(&value(each), agent)).collect();
        if !ours.is_empty() && ours.len() == list.elements().len() {
            group.remove();
        } else {
            ours.into_iter().for_each(CstNode::remove);
        }
    }
    match handler {
        Some(handler) => drop(groups.append(input(&json!({ "hooks": [handler] })))),
        None => tidy(&settings, &hooks, &groups, agent),
    }
    let edited = root.to_string();
    Ok(if edited.split_whitespace().collect::<String>() == "{}" { String::new() } else { edited })
}

/// Removes the containers that are left empty.
fn tidy(settings: &CstObject, hooks: &CstObject, groups: &CstArray, agent: Agent) {
    if let Some(event) = hooks.get(agent.hook_event()).filter(|_| groups.elements().is_empty()) {
        event.remove();
    }
    if let Some(all) = settings.get("hooks").filter(|_| hooks.properties().is_empty()) {
        all.remove();
    }
}

fn input(value: &Value) -> CstInputValue {
    match value {
        Value::Null => CstInputValue::Null,
        Value::Bool(flag) => CstInputValue::Bool(*flag),
        Value::Number(number) => CstInputValue::Number(number.to_string()),
        Value::String(text) => CstInputValue::String(text.clone()),
        Value::Array(items) => CstInputValue::Array(items.iter().map(input).collect()),
        Value::Object(fields) => CstInputValue::Object(
            fields.iter().map(|(name, value)| (name.clone(), input(value))).collect(),
        ),
    }
}
