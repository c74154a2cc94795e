//! The scales of the decision. Each is ordered from the most permissive to the most guarded.

use super::words;

words! {
    /// How much harm an effect can do.
    Tier, "tier" {
        /// Only reads.
        Passive = "passive",
        /// Changes the workspace or scratch space, builds, or uses an allowed host.
        Active = "active",
        /// Writes elsewhere, installs system-wide, or has an unknown effect.
        Privileged = "privileged",
        /// Loses work or changes shared state beyond undo.
        Dangerous = "dangerous",
    }
}

words! {
    /// What a rule or the decision says of a request.
    Verdict, "verdict" {
        Allow = "allow",
        Ask = "ask",
        Deny = "deny",
    }
}

words! {
    /// Which tiers run unasked.
    #[derive(Default)]
    Autonomy, "autonomy" {
        /// All but the dangerous.
        Loose = "loose",
        /// The passive and the active.
        #[default]
        Hybrid = "hybrid",
        /// None.
        Strict = "strict",
    }
}

words! {
    /// What shell and file tools may attempt at all.
    #[derive(Default)]
    Safety, "safety level" {
        /// Anything above the floor.
        Low = "low",
        /// The same, with each part judged by its effects.
        #[default]
        Auto = "auto",
        /// Plain commands, and writes inside the roots.
        Medium = "medium",
        /// Inspection alone.
        High = "high",
    }
}

impl Autonomy {
    /// Whether a tool call of this tier runs with no question.
    pub fn runs_unasked(self, tier: Tier) -> bool {
        match self {
            Self::Loose => tier <= Tier::Privileged,
            Self::Hybrid => tier <= Tier::Active,
            Self::Strict => false,
        }
    }
}
