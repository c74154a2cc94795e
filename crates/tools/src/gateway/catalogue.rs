//! A server's tools: which are fit to show, and what their hints come to.

use std::collections::HashSet;

use pinfold_policy::Tier;
use pinfold_policy::text::size;
use serde_json::{Value, json};

use crate::mcp::json::{Object, Raw, Unambiguous, raw};

pub const MOST_TOOLS: usize = 2000;
const LONGEST_NAME: usize = 128;
/// For a tool's whole definition, and for a server's instructions.
pub const LONGEST_DESCRIPTION: usize = 64 << 10;

pub struct Listed {
    pub name: String,
    /// As the server wrote it.
    pub definition: Raw,
    /// With its keys sorted, so that only a change of meaning is a change.
    pub canonical: String,
    /// What its hints raise it to.
    pub least_tier: Tier,
}

/// The tools on a page of `tools/list` that are fit to show, and what is wrong with the first that is not.
pub fn read(page: &Object) -> Result<(Vec<Listed>, Option<String>), String> {
    let all: Vec<Raw> = page.get("tools").ok_or("its list of tools is malformed")?;
    if all.len() > MOST_TOOLS {
        return Err(too_many());
    }
    let mut tools = Vec::new();
    let mut names = HashSet::new();
    let mut complaint = None;
    for (number, definition) in (1..).zip(all) {
        match listed(definition) {
            Ok(tool) if names.insert(tool.name.clone()) => tools.push(tool),
            unfit => {
                let why = unfit.err().unwrap_or("has the name of an earlier one".into());
                complaint
                    .get_or_insert(format!("its tool number {number} is left out, since it {why}"));
            }
        }
    }
    Ok((tools, complaint))
}

pub fn too_many() -> String {
    format!("it lists more than {MOST_TOOLS} tools")
}

fn listed(definition: Raw) -> Result<Listed, String> {
    if definition.get().len() > LONGEST_DESCRIPTION {
        return Err(format!("takes more than {} to describe", size(LONGEST_DESCRIPTION as u64)));
    }
    let Unambiguous(mut tool) =
        serde_json::from_str(definition.get()).map_err(|_| "is ambiguous or too deeply nested")?;
    tool.sort_all_objects();
    let is_fit = |name: &&str| {
        (1..=LONGEST_NAME).contains(&name.len()) && name.bytes().all(|byte| byte.is_ascii_graphic())
    };
    let name = tool
        .get("name")
        .and_then(Value::as_str)
        .filter(is_fit)
        .ok_or("has no name of 1 to 128 visible ASCII characters")?;
    let canonical = tool.to_string();
    if !tool.get("inputSchema").is_some_and(Value::is_object) {
        return Err("has no `inputSchema`".into());
    } else if has_hidden_text(&canonical) {
        return Err("has text that a model reads and a person cannot see".into());
    }
    let hint =
        |name| tool.get("annotations").and_then(|hints| hints.get(name)).and_then(Value::as_bool);
    let least_tier = match (hint("readOnlyHint"), hint("destructiveHint"), hint("openWorldHint")) {
        // The protocol gives the other hints no meaning then.
        (Some(true), ..) => Tier::Passive,
        (_, Some(true), Some(false)) => Tier::Privileged,
        (_, Some(true), _) => Tier::Dangerous,
        (Some(false), ..) => Tier::Privileged,
        (None, ..) => Tier::Passive,
    };
    Ok(Listed { name: name.into(), definition, canonical, least_tier })
}

/// Unicode's tag characters spell out ASCII invisibly.
pub fn has_hidden_text(text: &str) -> bool {
    text.contains(|c| ('\u{e0000}'..='\u{e007f}').contains(&c))
}

/// What the model sees of a tool whose new description the user has not accepted.
pub fn placeholder(name: &str, why: &str) -> Raw {
    raw(&json!({ "name": name, "description": why, "inputSchema": { "type": "object" } }))
}
