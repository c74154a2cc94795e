//! What a person is shown about an ask, the same in the run's terminal, in `approve` and in the console.

use pinfold_policy::{
    Action, Tier,
    text::{counted, visible, visible_lines},
};
use serde::Serialize;
use serde_json::Value;

use super::{Ask, Choice, Covers};

/// How much of a long argument is shown, unless the policy requires the whole body.
const SHOWN_CHARS: usize = 600;

/// Control, bidi and invisible characters in it have been written out as escapes.
#[derive(Debug, Clone, Serialize)]
pub struct Preview {
    /// What kind of thing is asked for.
    pub headline: &'static str,
    /// The command, host, URL or path. It is never shortened.
    pub target: String,
    /// The request's.
    pub tier: Tier,
    /// Further facts, in order.
    pub fields: Vec<Field>,
    /// The answers on offer.
    pub choices: Vec<Choice>,
    /// What a yes that lasts would cover.
    pub scope: String,
    /// What must be typed to approve a dangerous request.
    pub confirmation: Option<&'static str>,
}

/// One fact of a preview.
#[derive(Debug, Clone, Serialize)]
pub struct Field {
    /// What it is about.
    pub label: String,
    /// It may have several lines.
    pub text: String,
    /// Whether it is an argument of the request, so that the agent chose its label too.
    pub is_argument: bool,
}

impl Ask {
    /// What every surface shows the person.
    pub fn preview(&self) -> Preview {
        let request = &self.question.request;
        let explanation = &self.question.explanation;
        let own = [
            ("Why ask", Some(explanation.reason.as_str())),
            ("Safer", explanation.safer.as_deref()),
            ("Project", Some(&self.asker.workspace)),
        ];
        let own = own.into_iter().filter_map(|(label, text)| {
            Some(Field { label: label.into(), text: visible(text?).into(), is_argument: false })
        });
        let arguments = request.arguments.iter().map(|(name, value)| Field {
            label: visible(name).into(),
            text: argument(value, self.question.show_whole_body),
            is_argument: true,
        });
        let all = [Choice::Once, Choice::Run, Choice::Always, Choice::Deny];
        Preview {
            headline: match request.action {
                Action::ShellExec => "The agent wants to run a command",
                Action::FsRead => "The agent wants to read a file",
                Action::FsWrite => "The agent wants to write a file",
                Action::FsGrant => "The agent wants a directory outside the workspace",
                Action::NetConnect => "The agent wants to connect to a host",
                Action::NetRequest => "The agent wants to send a request",
                Action::NetCredential => "The agent wants to use a credential that it was not lent",
                Action::NetPublish => "The agent has started a server that you could open",
                Action::GitPush => "The agent wants to push",
                Action::LoginUse => "Let this run use your login?",
                Action::McpAccept => "An MCP server has changed since you accepted it",
                Action::GitSign => "The agent wants a git signature from the key",
                Action::McpConnect => "The agent is set up to use an MCP server",
                Action::DeskOpen => "The agent wants to open a page in your browser",
                Action::Admin => "The agent wants to change the system as root",
                _ => "The agent wants to use a tool",
            },
            target: visible_lines(&request.target).into(),
            tier: explanation.tier,
            fields: own.chain(arguments).collect(),
            choices: all.into_iter().filter(|choice| self.check(*choice).is_ok()).collect(),
            scope: match Covers::of(self) {
                Covers::Exactly { .. } | Covers::Request { .. } => {
                    "a lasting yes covers only this exact request".into()
                }
                matching => format!("a lasting yes covers {}", visible(&matching.to_string())),
            },
            confirmation: self.is_dangerous().then(|| request.action.as_str()),
        }
    }
}

fn argument(value: &Value, whole: bool) -> String {
    let text = value.as_str().map_or_else(|| format!("{value:#}"), str::to_owned);
    match text.char_indices().nth(SHOWN_CHARS).filter(|_| !whole) {
        Some((end, _)) => {
            let (shown, rest) = text.split_at(end);
            let rest = counted(rest.chars().count(), "more character");
            format!("{}\n… {rest} not shown", visible_lines(shown))
        }
        None => visible_lines(&text).into(),
    }
}
