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
        Loose = "loose",
        #[default]
        Hybrid = "hybrid",
        Strict = "strict",
    }
}

words! {
    /// What shell and file tools may attempt at all.
    #[derive(Default)]
    Safety, "safety level" {
        Low = "low",
        #[default]
        Auto = "auto",
        Medium = "medium",
        High = "high",
    }
}

impl Autonomy {
    pub fn runs_unasked(self, tier: Tier) -> bool {
        match self {
            Self::Loose => tier <= Tier::Privileged,
            Self::Hybrid => tier <= Tier::Active,
            Self::Strict => false,
        }
    }
}
