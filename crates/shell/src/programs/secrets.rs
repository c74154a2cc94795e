//! Whether a program that has read a file of secrets prints their values.

use crate::table::Call;
use crate::value::{SECRET, SECRET_FILE};
use crate::words::{Words, split_name};

/// The words in the names of settings that are no secrets.
const PLAIN_SETTINGS: Words = Words(
    "port host hostname env environment node app debug log level mode name region model provider
    enabled version timeout dir path tz lang",
);

/// The output of a program that uses a secret, and has no reason to print it.
pub fn used(output: String) -> String {
    if output.contains(SECRET_FILE) {
        output.replace(SECRET_FILE, SECRET.encode_utf8(&mut [0; 4]))
    } else {
        output
    }
}

pub fn as_printed_by(call: &Call, output: String) -> String {
    if output.contains(SECRET_FILE) && leaves_values_out(call) { used(output) } else { output }
}

fn leaves_values_out(call: &Call) -> bool {
    let mut scripts = call.values("-e|--expression|--regexp");
    if scripts.is_empty() {
        scripts.extend(call.operands().first().cloned());
    }
    let mut scripts = scripts.iter().map(|script| script.text.as_str());
    match call.name {
        "cut" => {
            call.has_with("-d|--delimiter", Some("="))
                && call.has_with("-f|--fields", Some("1"))
                && !call.has("--complement")
        }
        "sed" => scripts.any(replaces_values),
        "awk" | "gawk" | "mawk" => {
            call.has_with("-F", Some("=")) && scripts.all(prints_first_field)
        }
        "grep" | "egrep" | "rg" if call.has("-q|-c|-l|-L|--quiet|--count") => true,
        "grep" | "egrep" | "rg" if call.has("-o|--only-matching") => {
            scripts.all(matches_only_names)
        }
        "grep" | "egrep" | "rg" => {
            !call.has("-v|-A|-B|-C|-f|--invert-match|--context")
                && scripts.all(names_plain_settings)
        }
        "diff" => call.has("-q|--brief"),
        "cmp" => true,
        _ => false,
    }
}

/// As `s/=.*/=hidden/` does.
fn replaces_values(script: &str) -> bool {
    let drops_the_rest = |command: &str| {
        let Some(rest) = command.trim().strip_prefix('s') else { return false };
        let mut parts = rest.split(rest.chars().next().unwrap_or('/')).skip(1);
        let pattern = parts.next().unwrap_or_default().trim_end_matches('$');
        let replacement = parts.next().unwrap_or("&");
        let kept = pattern.strip_suffix(".*").or(pattern.strip_suffix(".+"));
        kept.is_some_and(|kept| kept.trim_end_matches([')', '\\']).ends_with('='))
            && !replacement.contains('&')
    };
    script.split(';').any(drops_the_rest)
}

fn prints_first_field(program: &str) -> bool {
    let printed = program.split_once("print").map_or("", |(_, printed)| printed);
    printed.contains("$1") && printed.matches('$').count() == printed.matches("$1").count()
}

/// As `^[A-Z_]*=` does.
fn matches_only_names(pattern: &str) -> bool {
    let name = pattern.replace("[^=]", "").replace("\\w", "");
    pattern.starts_with('^')
        && !name.trim_end_matches('=').contains(['.', '=', 'S'])
        && !name.contains("[^")
}

fn names_plain_settings(pattern: &str) -> bool {
    pattern.split('|').all(|name| {
        !name.contains(['*', '?', '[', '.'])
            && name.contains(|c: char| c.is_ascii_uppercase())
            && split_name(name).last().is_some_and(|last| PLAIN_SETTINGS.has(last))
    })
}
