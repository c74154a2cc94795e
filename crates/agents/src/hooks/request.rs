//! From a tool call to a request and its effects.

use pinfold_policy::{Action, Effect, Kind, Request, Subject, Tier};
use pinfold_shell::{
    Access, Analysis, Context, analyse_command, analyse_fetch, analyse_files, analyse_tool,
    patch_accesses,
};
use serde_json::Value;

use super::tools::Role;
use super::{PayloadError, ToolCall};

/// Arguments that name the file, or that may differ in a retry, which must be the same request.
const NOT_CONTENT: [&str; 4] = ["file_path", "filePath", "notebook_path", "instruction"];

impl ToolCall {
    pub fn describe(&self, context: &Context) -> Result<(Request, Analysis), PayloadError> {
        let (request, mut analysis) = self.analyse(context)?;
        if let Some(common_name) = self.role.and_then(Role::common_name) {
            for effect in &mut analysis.effects {
                effect.subject.agents_tool = Some((self.name.clone(), common_name));
            }
        }
        Ok((request, analysis))
    }

    fn analyse(&self, context: &Context) -> Result<(Request, Analysis), PayloadError> {
        Ok(match self.role {
            Some(Role::Shell(argument)) => {
                let command = self.text(argument)?;
                (context.request(Action::ShellExec, command), analyse_command(command, context))
            }
            Some(Role::File(access, argument)) => {
                self.on_files(&[(access, self.text(argument)?.into())], context)
            }
            Some(Role::Patch(argument)) => {
                self.on_files(&patch_accesses(self.text(argument)?), context)
            }
            Some(Role::Search(argument)) => {
                let paths = match self.arguments.get(argument) {
                    Some(Value::Array(paths)) => paths.iter().filter_map(Value::as_str).collect(),
                    path => {
                        vec![path.and_then(Value::as_str).filter(|p| !p.is_empty()).unwrap_or(".")]
                    }
                };
                let searches: Vec<_> =
                    paths.into_iter().map(|path| (Access::Search, path.into())).collect();
                self.on_files(&searches, context)
            }
            Some(Role::Fetch(argument)) => fetch(self.text(argument)?, context),
            Some(Role::Inward) => {
                let reason = format!("uses the agent's own tool {}", self.name);
                let effect =
                    Effect::new(Action::ToolCall, Kind::Tool, Tier::Passive, "tool.own", reason);
                let subject = Subject { tool: Some(self.name.clone()), ..Subject::default() };
                (Request::new(Action::ToolCall, &self.name), vec![effect.about(subject)].into())
            }
            None => {
                let action = if self.served.is_some() { Action::McpCall } else { Action::ToolCall };
                let name = self.served.as_ref().unwrap_or(&self.name);
                (self.request(action, name), analyse_tool(action, name, &self.arguments, context))
            }
        })
    }

    fn request(&self, action: Action, target: &str) -> Request {
        let mut request = Request::new(action, target);
        request.arguments.extend(self.arguments.clone());
        request
    }

    fn on_files(&self, accesses: &[(Access, String)], context: &Context) -> (Request, Analysis) {
        let paths: Vec<_> = accesses.iter().map(|(_, path)| path.as_str()).collect();
        let changes = accesses.iter().any(|(access, _)| access.changes()) || accesses.is_empty();
        let action = if changes { Action::FsWrite } else { Action::FsRead };
        let mut request = context.request(action, paths.join(", "));
        if changes {
            // What is written is shown to whoever is asked, and is not kept in the ledger.
            let content =
                self.arguments.iter().filter(|(name, _)| !NOT_CONTENT.contains(&name.as_str()));
            let shown = |(name, value): (&String, &Value)| match value.as_str() {
                Some(text) => format!("{name}:\n{text}\n"),
                None => format!("{name}: {value}\n"),
            };
            request = request.with("body", content.map(shown).collect::<String>());
        }
        (request, analyse_files(accesses, context))
    }
}

/// Gemini CLI gives its URLs inside a sentence.
fn fetch(text: &str, context: &Context) -> (Request, Analysis) {
    let words = text.split(|c: char| c.is_whitespace() || "<>\"`".contains(c));
    let words = words.map(|word| word.trim_matches(['(', ')', '\'', '.', ',', ';']));
    let mut urls: Vec<_> = words.filter(|word| word.contains("://")).collect();
    if urls.is_empty() {
        urls.push(text.trim());
    }
    let effects: Vec<_> = urls.iter().flat_map(|url| analyse_fetch(url, context).effects).collect();
    (Request::new(Action::NetRequest, format!("GET {}", urls.join(" "))), effects.into())
}
