//! The verdict on one effect, and the words for it.

use super::Explanation;
use super::rules::{Match, tightening_rule, users_rule};
use super::safety::{Attempt, attempt};
use crate::policy::tool_key;
use crate::text::shell_word;
use crate::{
    Action, Effect, Kind, Origin, Policy, Request, Rule, RuleId, Safety, Selector, Tier,
    ToolOverride, Verdict,
};

/// Tools that are asked about whatever the policy says. `dangerous_tools_extra` adds to them.
const ALWAYS_ASKED: [&str; 5] = [
    "delete_all_memory",
    "wipe_database",
    "send_payment",
    "modify_system_files",
    "disable_security",
];

pub(super) struct Judgement<'a> {
    pub effect: &'a Effect,
    pub verdict: Verdict,
    pub tier: Tier,
    ground: Ground<'a>,
}

/// The step of the decision that gave the verdict.
enum Ground<'a> {
    Floor,
    AlwaysAsked,
    Safety(Safety),
    Rule(Match<'a>),
    Tightened(Match<'a>),
    NetworkOff(&'a Origin),
    Unlisted,
    Autonomy,
}

pub(super) fn judge<'a>(
    policy: &'a Policy,
    request: &Request,
    effect: &'a Effect,
) -> Judgement<'a> {
    let attempt = attempt(effect.kind, policy.safety.value);
    let always_asked = is_always_asked(policy, request, effect);
    let tier =
        if always_asked { Tier::Dangerous } else { tier_of(policy, request, effect, attempt) };
    let judged = |(verdict, ground)| Judgement { effect, verdict, tier, ground };

    if effect.kind == Kind::Floor {
        return judged((Verdict::Deny, Ground::Floor));
    }
    if attempt == Attempt::Refused {
        return judged((Verdict::Deny, Ground::Safety(policy.safety.value)));
    }
    let users = match users_rule(policy, request.action, effect) {
        Some(found @ (rule, _)) if rule.verdict == Verdict::Deny || !always_asked => {
            (rule.verdict, Ground::Rule(found))
        }
        _ if always_asked => (Verdict::Ask, Ground::AlwaysAsked),
        _ => without_a_rule(policy, effect, tier),
    };
    match tightening_rule(policy, request.action, effect) {
        Some(found @ (rule, _)) if rule.verdict >= users.0 => {
            judged((rule.verdict, Ground::Tightened(found)))
        }
        _ => judged(users),
    }
}

fn without_a_rule<'a>(policy: &'a Policy, effect: &Effect, tier: Tier) -> (Verdict, Ground<'a>) {
    let is_traffic = effect.kind == Kind::Traffic;
    match &policy.network_off {
        Some(origin) if effect.action == Action::NetConnect => {
            (Verdict::Deny, Ground::NetworkOff(origin))
        }
        None if effect.action == Action::NetConnect && is_traffic => {
            (Verdict::Ask, Ground::Unlisted)
        }
        _ if effect.action == Action::NetCredential => (Verdict::Deny, Ground::Autonomy),
        // Each leads out of the sandbox, as an unlisted host does.
        _ if matches!(
            effect.action,
            Action::FsGrant
                | Action::McpConnect
                | Action::LoginUse
                | Action::DeskOpen
                | Action::NetPublish
        ) =>
        {
            (Verdict::Ask, Ground::Autonomy)
        }
        // Autonomy governs tool calls: the ordinary use of an allowed host is never asked about.
        _ if policy.autonomy.value.runs_unasked(tier) || (is_traffic && tier <= Tier::Active) => {
            (Verdict::Allow, Ground::Autonomy)
        }
        _ => (Verdict::Ask, Ground::Autonomy),
    }
}

fn tier_of(policy: &Policy, request: &Request, effect: &Effect, attempt: Attempt) -> Tier {
    let server = effect.subject.tool.as_deref().and_then(|tool| tool.rsplit_once('/'));
    let is_granted = attempt == Attempt::Granted
        || server.is_some_and(|(server, _)| policy.accepted_servers.contains(&tool_key(server)));
    let own =
        if is_granted && effect.tier == Tier::Privileged { Tier::Active } else { effect.tier };
    let set = override_for(policy, request, effect).unwrap_or_default();
    // A tier that was guessed from a name can be lowered. One that was worked out can only be raised.
    let tier = set
        .permission
        .map_or(own, |tier| if effect.kind == Kind::Tool { tier } else { tier.max(own) });
    set.at_least.map_or(tier, |least| tier.max(least))
}

/// The names under which policy can mention the tool behind an effect, the most exact first.
/// An MCP tool is `server/tool`, and answers to its bare name too.
fn tool_names(request: &Request, effect: &Effect) -> impl Iterator<Item = String> {
    let tool = effect.subject.tool.as_deref();
    let bare = tool.and_then(|tool| tool.rsplit_once('/')).map(|(_, bare)| bare);
    let via = effect.subject.via_tool.as_deref();
    let names = [tool, bare, via, effect.subject.common_tool, Some(request.action.as_str())];
    names.into_iter().flatten().map(tool_key)
}

pub(super) fn override_for(
    policy: &Policy,
    request: &Request,
    effect: &Effect,
) -> Option<ToolOverride> {
    if policy.tool_overrides.is_empty() {
        return None;
    }
    let found = tool_names(request, effect).filter_map(|name| policy.tool_overrides.get(&name));
    found.map(|found| found.value).reduce(|exact, wider| ToolOverride {
        permission: exact.permission.or(wider.permission),
        require_confirmation_body: exact.require_confirmation_body
            || wider.require_confirmation_body,
        at_least: exact.at_least.max(wider.at_least),
    })
}

fn is_always_asked(policy: &Policy, request: &Request, effect: &Effect) -> bool {
    (effect.subject.tool.is_some() || !policy.dangerous_tools.is_empty())
        && tool_names(request, effect).any(|name| {
            ALWAYS_ASKED.contains(&name.as_str())
                || policy.dangerous_tools.iter().any(|extra| extra.value == name)
        })
}

impl Judgement<'_> {
    /// Explains this judgement as the one that decided a request of the given tier.
    pub fn explain(&self, request: &Request, tier: Tier) -> Explanation {
        let Self { effect, verdict, .. } = *self;
        let does = &effect.reason;
        let (rule, reason) = match self.ground {
            Ground::Floor | Ground::Autonomy => (effect.rule.clone(), does.to_string()),
            Ground::AlwaysAsked => (
                "floor.dangerous-tool".into(),
                format!("{does}, a tool that is always asked about"),
            ),
            Ground::Safety(level) => (
                format!("safety.{level}").into(),
                format!("{does}, which the safety level `{level}` does not permit"),
            ),
            Ground::Rule((rule, origin)) | Ground::Tightened((rule, origin)) => (
                format!("rule.{}", rule.verdict).into(),
                format!("{does}, under {rule} from {origin}"),
            ),
            Ground::NetworkOff(origin) => {
                (RuleId::NetworkOff.into(), format!("{does}, and {origin} turns the network off"))
            }
            Ground::Unlisted => match effect.subject.private_address {
                Some(address) => (
                    RuleId::PrivateAddress.into(),
                    format!(
                        "{does} at the private address {address}, which needs a rule that names the host exactly"
                    ),
                ),
                None => (RuleId::Unlisted.into(), format!("{does}, which is not an allowed host")),
            },
        };
        let stopped = verdict != Verdict::Allow;
        let remedy = stopped.then(|| self.remedy(request)).flatten();
        let safer = effect.safer.clone().filter(|_| stopped);
        Explanation { verdict, tier, rule, reason, remedy, safer, span: effect.span.clone() }
    }

    fn remedy(&self, request: &Request) -> Option<String> {
        let selector = Selector::narrowest(request.action, self.effect);
        match (&self.ground, &selector.host) {
            (Ground::Floor | Ground::AlwaysAsked, _) => None,
            (Ground::Safety(_), _) => Some("--safety auto".into()),
            (
                Ground::Unlisted | Ground::NetworkOff(_) | Ground::Rule((_, Origin::Named(_))),
                Some(host),
            ) => Some(format!("--allow-host {}", shell_word(&host.to_string()))),
            (Ground::Autonomy, _) if request.action == Action::FsGrant => {
                Some(format!("--write {}", shell_word(&request.target)))
            }
            (Ground::Rule((_, origin)) | Ground::Tightened((_, origin)), _) => {
                Some(format!("edit {origin}"))
            }
            _ => Some(Rule::allow(selector).to_string()),
        }
    }
}
