//! What an intent must be like before it may leave the machine.

use pinfold_vault::{credential_parts, is_secret_name, redact};

use crate::Error;

pub const LONGEST_INTENT: usize = 2048;

pub fn check(intent: &str) -> Result<(), Error> {
    match intent.len() {
        _ if intent.trim().is_empty() => Err(Error::EmptyIntent),
        length if length > LONGEST_INTENT => Err(Error::LongIntent(length)),
        _ if holds_a_credential(intent) => Err(Error::SecretInIntent),
        _ => Ok(()),
    }
}

fn holds_a_credential(intent: &str) -> bool {
    let words = intent.split(|c: char| c.is_whitespace() || "\"'`,;".contains(c));
    let words = words.map(|word| word.trim_end_matches('.'));
    // An SSH public key and its fingerprint look random, and are what two of the actions take.
    let words = words.filter(|word| !word.starts_with("AAAA") && !word.starts_with("SHA256:"));
    let words = words.flat_map(|word| word.splitn(2, ['=', ':']));
    let words: Vec<_> = words.filter(|word| !matches!(*word, "" | "is" | "to")).collect();
    // "password to hunter22" gives one away. "password to expire" and "key ssh-ed25519" do not.
    let gives_away = |name: &str, value: &str| {
        let is_word =
            value.chars().all(|c| c.is_alphabetic() || c == '-') || value.starts_with(['/', '~']);
        let is_key_type = ["ssh-", "ecdsa-", "sk-ssh", "sk-ecdsa", "ed25519"]
            .iter()
            .any(|start| value.starts_with(start));
        is_secret_name(name) && value.len() >= 6 && !is_word && !is_key_type
    };
    redact(intent) != intent
        || words.iter().any(|word| !credential_parts("", word).is_empty())
        || words.iter().zip(words.iter().skip(1)).any(|(name, value)| gives_away(name, value))
}

#[cfg(test)]
mod tests {
    use super::holds_a_credential;

    #[test]
    fn a_credential_is_told_from_talk_of_one() {
        for intent in [
            "use ghp_0123456789abcdefghijklmnopqrstuvwxyzAB to clone",
            "set bob's password to hunter22.",
            "the password is 'Tr4ck-mule!'",
            "put DB_PASSWORD=s3cr3t-value in the unit",
            "mount https://bob:letmein@files.example.com/share",
            "add 9f86d081884c7d659a2feaa0c55ad015a3bf4f1b",
            "-----BEGIN OPENSSH PRIVATE KEY-----\nabc",
        ] {
            assert!(holds_a_credential(intent), "{intent}");
        }
        for intent in [
            "make bob's password expire every 90 days",
            "turn off password authentication, so PasswordAuthentication=no",
            "set the minimum password length to 16",
            "why does the token service keep failing?",
            "install libpam-pwquality and linux-image-6.1.0-37-amd64",
            "add the key ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIOMqqnkVzrm0SdG6UOoqKLsabgH5C9okWi0dh2l9GKJl for bob",
            "remove bob's key SHA256:uNiVztksCsDhcc0u9e8BujQXVUpKZIDTMczCvj3tD2s",
            "mount UUID=3e6be9de-8139-11d1-9106-a43f08d823a6 at /mnt/data",
        ] {
            assert!(!holds_a_credential(intent), "{intent}");
        }
    }
}
