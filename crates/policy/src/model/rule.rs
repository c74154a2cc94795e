//! Rules: a selector and a verdict.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::text::UnknownWord;
use crate::{Action, Effect, HostPattern, Pattern, Subject, Verdict};

const METHODS: &[&str] = &[
    "GET",
    "HEAD",
    "POST",
    "PUT",
    "PATCH",
    "DELETE",
    "OPTIONS",
    "TRACE",
    "CONNECT",
    "QUERY",
    "PROPFIND",
    "PROPPATCH",
    "MKCOL",
    "COPY",
    "MOVE",
    "LOCK",
    "UNLOCK",
    "PURGE",
];

/// Why a written rule is refused.
#[derive(Debug, thiserror::Error)]
pub enum RuleError {
    #[error(
        "no rule stands in for a package's review; hide its tools with `tools: {{ deny: [NAME_*] }}`"
    )]
    Review,
    #[error(
        "a rule needs exactly one of `allow`, `ask` and `deny`, as in {{ deny: net.connect, host: example.com }}"
    )]
    Verdict,
    #[error(transparent)]
    Word(#[from] UnknownWord),
    #[error("`{key}` cannot narrow {action}; its rules take: {}", action.conditions().join(", "))]
    Condition { key: &'static str, action: Action },
    #[error("a URL path starts with a slash; write \"/{0}\"")]
    UrlPath(Pattern),
    #[error("a ref is matched by its full name; write \"refs/heads/{0}\"")]
    Ref(Pattern),
    #[error(
        "the kernel cannot enforce {0} on a wildcard; name one file, or a directory as \"DIR/**\""
    )]
    Unenforceable(Action),
}

/// Picks out effects by their action and subject. Every condition that is given must hold.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Selector {
    /// A selector is for one action. Each condition that is set must match too.
    pub action: Action,
    /// With its port, if it has one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub host: Option<HostPattern>,
    /// An HTTP method.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub method: Option<String>,
    /// A file's path, or a URL's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub path: Option<Pattern>,
    /// The full name of a git ref.
    #[serde(rename = "ref", skip_serializing_if = "Option::is_none")]
    pub git_ref: Option<Pattern>,
    /// One simple command, its words joined by spaces.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub command: Option<Pattern>,
    /// A tool's name. An MCP server's tool is `server/tool`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tool: Option<Pattern>,
}

impl Selector {
    /// Selects every effect of an action.
    pub fn any(action: Action) -> Self {
        Self {
            action,
            host: None,
            method: None,
            path: None,
            git_ref: None,
            command: None,
            tool: None,
        }
    }

    /// Selects the connections to some hosts.
    pub fn connection(host: HostPattern) -> Self {
        Self { host: Some(host), ..Self::any(Action::NetConnect) }
    }

    /// The narrowest selector for one effect of a request for `requested`.
    pub fn narrowest(requested: Action, effect: &Effect) -> Self {
        let subject = &effect.subject;
        let is_of_command = requested == Action::ShellExec && effect.action != Action::NetConnect;
        let action = if is_of_command { requested } else { effect.action };
        let takes = |key: &str| action.conditions().contains(&key);
        let literal = |key, text: &Option<String>| {
            text.as_deref().filter(|_| takes(key)).map(Pattern::literal)
        };
        let host = subject.host.clone().filter(|_| takes("host"));
        Self {
            action,
            host: host.map(|host| HostPattern::exactly(host, subject.port.unwrap_or(443))),
            method: subject.method.clone().filter(|_| takes("method")),
            path: literal("path", &subject.path),
            git_ref: literal("ref", &subject.git_ref),
            command: literal("command", &subject.command),
            tool: literal("tool", &subject.tool),
        }
    }

    /// Whether this selects an effect of a request for `requested`, in a rule with the given verdict.
    pub fn selects(&self, verdict: Verdict, requested: Action, effect: &Effect) -> bool {
        let subject = &effect.subject;
        let holds =
            |pattern: &Option<Pattern>, text: &Option<String>, test: fn(&Pattern, &str) -> bool| {
                pattern
                    .as_ref()
                    .is_none_or(|pattern| text.as_deref().is_some_and(|text| test(pattern, text)))
            };
        (self.action == effect.action || self.action == requested)
            && self.selects_host(verdict, subject)
            && self
                .method
                .as_ref()
                .is_none_or(|method| subject.method.iter().any(|m| m.eq_ignore_ascii_case(method)))
            && holds(&self.path, &subject.path, Pattern::matches_path)
            && holds(&self.git_ref, &subject.git_ref, Pattern::matches)
            && holds(&self.command, &subject.command, Pattern::matches)
            && holds(&self.tool, &subject.tool, Pattern::matches)
    }

    fn selects_host(&self, verdict: Verdict, subject: &Subject) -> bool {
        let opens_connection = verdict == Verdict::Allow && self.action == Action::NetConnect;
        let named_exactly =
            self.host.as_ref().is_some_and(|pattern| pattern.exact_host().is_some());
        if opens_connection && subject.private_address.is_some() && !named_exactly {
            return false;
        }
        match (&self.host, &subject.host, subject.port) {
            (None, ..) => true,
            (Some(pattern), Some(host), Some(port)) if opens_connection => {
                pattern.allows(host, port)
            }
            (Some(pattern), Some(host), Some(port)) => pattern.covers(host, port),
            (Some(pattern), Some(host), None) => pattern.matches_host(host),
            (Some(_), None, _) => false,
        }
    }

    /// Orders selectors from the widest to the narrowest: by their number of conditions, then by each one's.
    pub(crate) fn specificity(&self) -> (usize, usize) {
        let patterns = [&self.path, &self.git_ref, &self.command, &self.tool];
        let weights = (patterns.into_iter().flatten().map(Pattern::specificity))
            .chain(self.host.iter().map(HostPattern::specificity))
            .chain(self.method.iter().map(|_| 1));
        weights
            .filter(|weight| *weight > 0)
            .fold((0, 0), |(count, sum), weight| (count + 1, sum + weight))
    }

    fn conditions(&self) -> impl Iterator<Item = (&'static str, String)> {
        let text = |pattern: &Option<Pattern>| pattern.as_ref().map(Pattern::to_string);
        let all = [
            ("host", self.host.as_ref().map(HostPattern::to_string)),
            ("method", self.method.clone()),
            ("path", text(&self.path)),
            ("ref", text(&self.git_ref)),
            ("command", text(&self.command)),
            ("tool", text(&self.tool)),
        ];
        all.into_iter().filter_map(|(key, value)| Some((key, value?)))
    }
}

/// As inside a rule: `net.request, host: "example.com"`.
impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.action)?;
        self.conditions()
            .try_for_each(|(key, value)| write!(f, ", {key}: {}", serde_json::Value::from(value)))
    }
}

/// A verdict for whatever a selector matches.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "WrittenRule")]
pub struct Rule {
    pub verdict: Verdict,
    pub selector: Selector,
}

impl Rule {
    /// The rule that allows what `selector` matches.
    pub fn allow(selector: Selector) -> Self {
        Self { verdict: Verdict::Allow, selector }
    }
}

/// As in a policy file.
impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{{ {}: {} }}", self.verdict, self.selector)
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct WrittenRule {
    allow: Option<String>,
    ask: Option<String>,
    deny: Option<String>,
    host: Option<HostPattern>,
    method: Option<String>,
    path: Option<Pattern>,
    #[serde(rename = "ref")]
    git_ref: Option<Pattern>,
    command: Option<Pattern>,
    tool: Option<Pattern>,
}

impl TryFrom<WrittenRule> for Rule {
    type Error = RuleError;

    fn try_from(written: WrittenRule) -> Result<Self, RuleError> {
        let WrittenRule { allow, ask, deny, host, method, path, git_ref, command, tool } = written;
        let (verdict, action) = match (allow, ask, deny) {
            (Some(action), None, None) => (Verdict::Allow, action),
            (None, Some(action), None) => (Verdict::Ask, action),
            (None, None, Some(action)) => (Verdict::Deny, action),
            _ => return Err(RuleError::Verdict),
        };
        let (action, tool) = match action.strip_prefix("admin.") {
            Some(name) if tool.is_none() => ("admin", Some(name.to_owned().into())),
            _ => (action.as_str(), tool),
        };
        let action: Action = action.replace('_', ".").parse()?;
        if action == Action::PackageEnable {
            return Err(RuleError::Review);
        }
        let method = method.map(|method| method.to_ascii_uppercase());
        let selector = Selector { action, host, method, path, git_ref, command, tool };

        // A rule that could never match would protect nothing while seeming to.
        if let Some((key, _)) =
            selector.conditions().find(|(key, _)| !action.conditions().contains(key))
        {
            return Err(RuleError::Condition { key, action });
        }
        if let Some(method) = selector.method.as_deref().filter(|method| !METHODS.contains(method))
        {
            return Err(UnknownWord::new("method", method, METHODS).into());
        }
        let lacks = |prefix: &'static str| {
            move |pattern: &Pattern| {
                !pattern.as_str().starts_with(prefix) && !pattern.as_str().starts_with('*')
            }
        };
        if let Some(git_ref) = selector.git_ref.clone().filter(lacks("refs/")) {
            return Err(RuleError::Ref(git_ref));
        }
        if matches!(action, Action::FsRead | Action::FsWrite) {
            if verdict == Verdict::Deny && selector.path.as_ref().and_then(Pattern::tree).is_none()
            {
                return Err(RuleError::Unenforceable(action));
            }
        } else if let Some(path) = selector.path.clone().filter(lacks("/")) {
            return Err(RuleError::UrlPath(path));
        }
        Ok(Self { verdict, selector })
    }
}
