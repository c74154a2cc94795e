//! The logins in `~/.netrc` that are for registries. pip, uv and Go look there.

use super::Carrier;

pub(super) fn carry(carrier: &mut Carrier) {
    if !carrier.registries.is_empty() {
        carrier.user_file(&carrier.path("NETRC", ".netrc"), ".netrc", |carrier, text| {
            Ok(file(carrier, text))
        });
    }
}

fn file(carrier: &mut Carrier, text: &str) -> String {
    let lines = text.lines().filter(|line| !line.trim_start().starts_with('#'));
    let mut words = lines.flat_map(words_of);
    let mut carried = String::new();
    let mut hosts = Vec::new();
    while let Some(keyword) = words.next() {
        if keyword == "default" {
            hosts.clear();
            continue;
        }
        let is_pair = matches!(keyword, "machine" | "login" | "password" | "account");
        let Some(value) = is_pair.then(|| words.next()).flatten() else { continue };
        if keyword == "machine" {
            let name = value.split(':').next().and_then(|name| name.parse().ok());
            let registries = carrier.registries.iter().map(|(_, host)| host);
            hosts = registries
                .filter(|host| name.as_ref().is_some_and(|name| host.matches_host(name)))
                .cloned()
                .collect();
        }
        let shown = match keyword {
            _ if hosts.is_empty() => continue,
            "machine" => value.into(),
            "login" => carrier.user(&hosts, value),
            "password" => carrier.token(&hosts, value),
            _ => continue,
        };
        carried.extend([keyword, " ", &shown, "\n"]);
    }
    carried
}

/// Words, of which those in double quotes may hold spaces.
fn words_of(mut line: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let rest = Some(line.trim_start()).filter(|rest| !rest.is_empty())?;
        let quoted = rest.strip_prefix('"').and_then(|rest| rest.split_once('"'));
        let (word, after) =
            quoted.or_else(|| rest.split_once(char::is_whitespace)).unwrap_or((rest, ""));
        line = after;
        Some(word)
    })
}
