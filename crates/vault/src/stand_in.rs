//! The text that a run holds in place of a secret.

use sha2::{Digest, Sha256};

use crate::recognise::known;

const MARK: &str = "pinfold";
const PLAIN_LENGTH: usize = 40;
/// Fewer digits would let two names share a stand-in.
const MIN_DIGITS: usize = 9;

/// The stand-in for the secret called `name`.
///
/// Clients check a key's prefix and length, so a well-known kind keeps both. Nothing else comes
/// from the value: the stand-in survives a new value and tells nothing about it.
pub fn stand_in(name: &str, value: &str) -> String {
    let kind = known::kind_of(value);
    let (prefix, length) = kind.map_or(("", PLAIN_LENGTH), |kind| (kind.prefix, kind.length));
    let digits =
        hex::encode(Sha256::new_with_prefix("pinfold stand-in\0").chain_update(name).finalize());
    let wanted = length.saturating_sub(prefix.len() + MARK.len()).max(MIN_DIGITS);
    let mut body: String = MARK.chars().chain(digits.chars().cycle().take(wanted)).collect();
    if kind.is_some_and(|kind| kind.upper_case) {
        body.make_ascii_uppercase();
    }
    format!("{prefix}{body}")
}

/// Whether all of `text` is a stand-in.
pub fn is_stand_in(text: &str) -> bool {
    let digits_of = |mark| text.rsplit_once(mark);
    digits_of(MARK).or_else(|| digits_of("PINFOLD")).is_some_and(|(prefix, digits)| {
        (prefix.is_empty() || known::is_prefix(prefix))
            && digits.len() >= MIN_DIGITS
            && digits.bytes().all(|b| b.is_ascii_hexdigit())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keeps_the_shape_of_a_known_key_and_nothing_of_its_value() {
        let github = stand_in("GH", &format!("ghp_{}", "a1".repeat(18)));
        assert!(github.starts_with("ghp_pinfold") && github.len() == 40, "{github}");
        assert_eq!(github, stand_in("GH", &format!("ghp_{}", "b2".repeat(18))));
        assert_ne!(github, stand_in("OTHER", &format!("ghp_{}", "a1".repeat(18))));

        let aws = stand_in("ID", &format!("AKIA{}", "A1".repeat(8)));
        assert!(aws.starts_with("AKIAPINFOLD") && aws.len() == 20, "{aws}");
        let anthropic = stand_in("A", "sk-ant-oat01-short");
        assert!(anthropic.starts_with("sk-ant-oat01-pinfold"), "{anthropic}");

        for text in [github, aws, anthropic, stand_in("X", "hunter2")] {
            assert!(is_stand_in(&text), "{text}");
        }
        assert!(!is_stand_in("my-pinfold0123456789"));
    }
}
