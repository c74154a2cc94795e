//! The safety table: what shell and file tools may attempt at each level.

use crate::{Kind, Safety};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Attempt {
    /// Judged by the effect's own tier.
    ByTier,
    /// The level grants it outright, so that only a dangerous effect is still asked about.
    Granted,
    Refused,
}

pub(super) fn attempt(kind: Kind, level: Safety) -> Attempt {
    use Attempt::{ByTier, Granted, Refused};
    let [auto, low, medium, high] = match kind {
        Kind::Inspection | Kind::Tool | Kind::Traffic => [ByTier, ByTier, ByTier, ByTier],
        Kind::Ordinary => [ByTier, ByTier, ByTier, Refused],
        Kind::Remote => [ByTier, Granted, Granted, Refused],
        Kind::WriteOutside => [ByTier, Granted, Refused, Refused],
        Kind::Indirection => [ByTier, Granted, Refused, Refused],
        Kind::InlineCode => [ByTier, Granted, Refused, Refused],
        Kind::UnseenCode => [ByTier, Granted, Refused, Refused],
        Kind::Suspect => [ByTier, Refused, Refused, Refused],
        Kind::Floor => [Refused, Refused, Refused, Refused],
    };
    match level {
        Safety::Auto => auto,
        Safety::Low => low,
        Safety::Medium => medium,
        Safety::High => high,
    }
}
