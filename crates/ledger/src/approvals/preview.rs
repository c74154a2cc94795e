//! What a person is shown about an ask, the same in the run's terminal, in `approve` and in the console.

use pinfold_policy::{
    Action, Question, Selector, Tier,
    text::{counted, visible, visible_lines},
};
use serde::Serialize;
use serde_json::Value;

use super::{Ask, Choice, Covers};

/// How much of a long argument is shown, unless the policy requires the whole body.
const SHOWN_CHARS: usize = 600;
const CONFIRMATION: &str = "allow";
/// What a person must be told wherever [`Choice::Reading`] is offered.
pub const READING_RISK: &str = "a URL can carry your code out, and a page can mislead the agent";

/// Control, bidi and invisible characters in it have been written out as escapes.
#[derive(Debug, Clone, Serialize)]
pub struct Preview {
    /// Who wants what kind of thing.
    pub headline: String,
    /// The request's, for programs.
    pub action: &'static str,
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
            ("Risk", risk(&self.question)),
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
        let all = [
            Choice::Once,
            Choice::Run,
            Choice::Always,
            Choice::Everywhere,
            Choice::Reading,
            Choice::Deny,
        ];
        Preview {
            headline: headline(&self.question),
            action: request.action.as_str(),
            target: visible_lines(&request.target).into(),
            tier: explanation.tier,
            fields: own.chain(arguments).collect(),
            choices: all.into_iter().filter(|choice| self.check(*choice).is_ok()).collect(),
            scope: match Covers::of(self, &self.asker) {
                Covers::Matching { selectors, .. } => {
                    let covered: Vec<_> = selectors.iter().map(in_words).collect();
                    format!("a lasting yes covers {}", visible(&covered.join("; ")))
                }
                _ => "a lasting yes covers only this exact request".into(),
            },
            confirmation: self.is_dangerous().then_some(CONFIRMATION),
        }
    }
}

impl Preview {
    /// Whether what a person typed is enough for a yes. The action's name serves as well as the word.
    pub fn is_confirmed_by(&self, typed: &str) -> bool {
        self.confirmation.is_none_or(|word| {
            [word, self.action].iter().any(|it| it.eq_ignore_ascii_case(typed.trim()))
        })
    }
}

fn headline(question: &Question) -> String {
    let wish = match question.request.action {
        Action::LoginUse => return "Let this run use your login?".into(),
        Action::McpAccept => return "An MCP server has changed since you accepted it".into(),
        Action::ShellExec => "wants to run a command",
        Action::FsRead => "wants to read a file",
        Action::FsWrite => "wants to write a file",
        Action::NetConnect => "wants to connect to a host",
        Action::NetRequest => "wants to send a request",
        Action::NetCredential => "wants to use a credential that it was not lent",
        Action::NetPublish => "has started a server that you could open",
        Action::GitPush => "wants to push",
        Action::GitSign => "wants a git signature from the key",
        Action::McpConnect => "is set up to use an MCP server",
        Action::DeskOpen => "wants to open a page in your browser",
        Action::Admin => "wants to change the system as root",
        _ => "wants to use a tool",
    };
    match &question.program {
        Some(program) => format!("The program `{}` {wish}", visible(program)),
        None => format!("The agent {wish}"),
    }
}

/// Why a yes matters.
fn risk(question: &Question) -> Option<&'static str> {
    Some(match question.request.action {
        _ if question.explanation.tier == Tier::Dangerous => "Pinfold cannot undo this",
        Action::NetConnect if question.shows_private_address() => {
            "this is on your own machine or network, where services often trust whoever connects"
        }
        Action::NetConnect => "the run could send this host anything that it can read",
        Action::NetRequest => "it may change something there, which Pinfold cannot undo",
        Action::NetPublish => "a page that the run wrote would run in your browser",
        Action::GitPush => "others will build on what is pushed, and Pinfold cannot undo it",
        Action::GitSign => "others will take what is signed to be yours",
        Action::LoginUse => "the run could read what this login can, and act in your name",
        Action::DeskOpen => "the page opens with your browser's logins",
        Action::McpConnect => "the agent could use the server's tools, and send it what it reads",
        _ => return None,
    })
}

fn in_words(selector: &Selector) -> String {
    let mut words = String::from(match selector.action {
        Action::NetConnect => "any connection",
        Action::NetPublish => "opening a server",
        Action::GitPush => "pushes",
        Action::DeskOpen => "opening pages",
        Action::FsRead => "reading",
        Action::FsWrite => "writing",
        _ => "requests",
    });
    let to =
        if matches!(selector.action, Action::NetPublish | Action::DeskOpen) { "at" } else { "to" };
    let conditions = [
        ("by", selector.method.clone()),
        ("of", selector.git_ref.as_ref().map(ToString::to_string)),
        (to, selector.host.as_ref().map(ToString::to_string)),
        ("at", selector.path.as_ref().map(ToString::to_string)),
    ];
    for (link, condition) in conditions {
        if let Some(condition) = condition {
            words += &format!(" {link} {condition}");
        }
    }
    words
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
