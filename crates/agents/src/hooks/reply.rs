//! How each agent is told a verdict.

use std::fmt::Display;
use std::time::Duration;

use pinfold_policy::Explanation;
use pinfold_policy::text::visible_lines;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::Agent;

/// What the hook's process does. The default lets the call go on to the agent's own checks.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Reply {
    pub stdout: String,
    pub stderr: String,
    /// What the hook exits with.
    pub status: u8,
}

impl Reply {
    /// All four agents block a call when its hook exits 2 with a reason.
    pub fn failure(why: impl Display) -> Self {
        Self::blocking(&format!("Pinfold blocked this call because it could not judge it: {why}"))
    }

    fn blocking(reason: &str) -> Self {
        Self { stdout: String::new(), stderr: format!("{}\n", visible_lines(reason)), status: 2 }
    }

    /// Refuses a call, in words that the model is shown.
    pub fn deny(agent: Agent, explanation: &Explanation) -> Self {
        Self::verdict(agent, "deny", &worded("Pinfold refused this call: it", explanation))
    }

    /// Only for an agent that [can ask](Agent::can_ask).
    pub fn ask(agent: Agent, explanation: &Explanation) -> Self {
        Self::verdict(agent, "ask", &worded("Pinfold asks, because this call", explanation))
    }

    fn verdict(agent: Agent, verdict: &str, reason: &str) -> Self {
        let answer = match agent {
            Agent::Claude | Agent::Codex => json!({ "hookSpecificOutput": {
                "hookEventName": "PreToolUse",
                "permissionDecision": verdict,
                "permissionDecisionReason": reason,
            }}),
            Agent::Gemini => json!({ "decision": verdict, "reason": reason }),
            Agent::Opencode => return Self::blocking(reason),
        };
        Self { stdout: format!("{answer}\n"), ..Self::default() }
    }
}

fn worded(opening: &str, explanation: &Explanation) -> String {
    let Explanation { reason, rule, safer, .. } = explanation;
    let mut text = format!("{opening} {}. [{rule}]", reason.trim_end_matches('.'));
    text.extend(safer.iter().map(|safer| format!("\nSafer: {safer}")));
    visible_lines(&text).into_owned()
}

impl Agent {
    /// Whether its hook can hand a question to the agent's own prompt. Codex takes that for a failure,
    /// Gemini CLI hangs on it when nobody is there, and opencode has no way to.
    pub fn can_ask(self) -> bool {
        self == Self::Claude
    }

    /// How long a hook may hold a call. Past its default time-out, an agent would run the call anyway.
    pub fn timeout(self) -> Duration {
        Duration::from_secs(if self == Self::Gemini { 45 } else { 540 })
    }
}
