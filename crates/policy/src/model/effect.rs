//! What a request would do, as worked out by the trusted side.

use std::borrow::Cow;
use std::net::IpAddr;
use std::ops::Range;

use crate::{Action, Host, Tier};

/// One thing that a request would do. Each is judged alone, and the worst verdict is the request's.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Effect {
    /// May differ from the request's: a `shell.exec` can have an `fs.write` effect.
    pub action: Action,
    /// Its row in the safety table.
    pub kind: Kind,
    /// How much harm it can do, before the policy has its say.
    pub tier: Tier,
    /// A stable id, such as `git.reset-hard`.
    pub rule: Cow<'static, str>,
    /// What it does or what would be lost, as a clause: "discards uncommitted changes".
    pub reason: Cow<'static, str>,
    /// What rules select on.
    pub subject: Subject,
    /// The bytes of the request's target that cause it.
    pub span: Option<Range<usize>>,
    /// A way to the same end that would be allowed.
    pub safer: Option<Cow<'static, str>>,
}

/// The rows of the safety table, and the kinds of effect that stand outside it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// A command or tool that only inspects.
    Inspection,
    /// A named program, a build, a network client or a write inside the roots.
    Ordinary,
    /// A write outside the writable roots.
    WriteOutside,
    /// What a network client does on another machine, beyond ordinary work.
    Remote,
    /// Control flow, a substitution, a program that starts programs, or detaching.
    Indirection,
    /// Code on an interpreter's command line, as with `python -c`.
    InlineCode,
    /// A computed program name, or code that cannot be seen.
    UnseenCode,
    /// A spelling that only `auto` looks behind, such as words joined by `$IFS` or a hard link.
    Suspect,
    /// Denied whatever the policy says.
    Floor,
    /// A tool that is known only by its name, so that the policy may set its tier.
    Tool,
    /// What the gate sees on the wire, as opposed to a tool call.
    Traffic,
}

/// The facts about an effect that rules select on.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Subject {
    /// One simple command, its words joined by spaces.
    pub command: Option<String>,
    /// An absolute, resolved file path, or a normalised URL path.
    pub path: Option<String>,
    /// Where a connection or request goes.
    pub host: Option<Host>,
    pub port: Option<u16>,
    /// Set when `host` resolved to a loopback, private or link-local address.
    pub private_address: Option<IpAddr>,
    /// An HTTP method, in capitals.
    pub method: Option<String>,
    /// The full name of a ref that is pushed.
    pub git_ref: Option<String>,
    /// The name of a tool or a root action. An MCP server's tool is `server/tool`.
    pub tool: Option<String>,
    /// The tool through which a command, a file or a URL is reached, such as `WebFetch`. Rules do not select on it.
    pub via_tool: Option<String>,
    /// The guarded tool that does the same, such as `fetch`. Rules do not select on it.
    pub common_tool: Option<&'static str>,
    /// What the program that asks calls itself. It is only shown.
    pub program: Option<String>,
    /// Whether a connection can be allowed for some of its requests alone.
    pub watch: Watch,
}

/// What the gate promises about a connection, if it is [allowed in part](crate::Allowed::is_partial).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Watch {
    /// Nothing, so it is allowed wholly or not at all.
    #[default]
    Nothing,
    /// It asks before it passes anything but a read.
    Reads,
    /// The same, for the ordinary use of a registry or of the project's remote. That needs no yes.
    Known {
        /// Whether the user's own settings name the host, so that it may have a private address.
        is_users: bool,
    },
}

impl Subject {
    /// The program and the watch of a connection that Pinfold makes for git.
    pub fn for_git(is_own_remote: bool) -> Self {
        let watch = if is_own_remote { Watch::Known { is_users: true } } else { Watch::Nothing };
        Self { program: Some("git".into()), watch, ..Self::default() }
    }
}

impl Effect {
    /// An effect with no subject, so that only a rule without conditions selects it.
    pub fn new(
        action: Action,
        kind: Kind,
        tier: Tier,
        rule: impl Into<Cow<'static, str>>,
        reason: impl Into<Cow<'static, str>>,
    ) -> Self {
        let rule = rule.into();
        let reason = reason.into();
        Self {
            action,
            kind,
            tier,
            rule,
            reason,
            subject: Subject::default(),
            span: None,
            safer: None,
        }
    }

    /// Something that is always denied, such as malformed input or privilege gain.
    pub fn floor(
        action: Action,
        rule: impl Into<Cow<'static, str>>,
        reason: impl Into<Cow<'static, str>>,
    ) -> Self {
        Self::new(action, Kind::Floor, Tier::Dangerous, rule, reason)
    }

    /// A connection through the gate.
    pub fn connect(host: Host, port: u16, private_address: Option<IpAddr>) -> Self {
        let reason = format!("connects to {}", host.with_port(port));
        let subject =
            Subject { host: Some(host), port: Some(port), private_address, ..Subject::default() };
        Self::new(Action::NetConnect, Kind::Traffic, Tier::Active, "net.connect", reason)
            .about(subject)
    }

    /// Gives it the facts that rules select on.
    #[must_use]
    pub fn about(self, subject: Subject) -> Self {
        Self { subject, ..self }
    }

    /// Points at the bytes of the request's target that cause it.
    #[must_use]
    pub fn at(self, span: Range<usize>) -> Self {
        Self { span: Some(span), ..self }
    }

    /// Suggests a way to the same end that would be allowed.
    #[must_use]
    pub fn with_safer(self, safer: impl Into<Cow<'static, str>>) -> Self {
        Self { safer: Some(safer.into()), ..self }
    }
}
