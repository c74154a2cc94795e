//! Pinfold's nouns, policy files and the one decision.
