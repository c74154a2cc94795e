//! The name under which rules, approvals and the ledger know a server.

use super::Upstream;
use crate::error::SetupError;

const LONGEST_NAME: usize = 64;
/// Words that start a server without saying which.
const LAUNCHERS: [&str; 19] = [
    "bash", "bun", "bunx", "deno", "dlx", "env", "exec", "go", "java", "node", "npm", "npx",
    "pipx", "pnpm", "run", "sh", "uv", "uvx", "yarn",
];
/// Parts of a path that many servers have.
const GENERIC: [&str; 9] = ["bin", "build", "cli", "dist", "index", "main", "mcp", "server", "src"];

fn is_fit(c: char) -> bool {
    c.is_ascii_alphanumeric() || "-._".contains(c)
}

pub fn checked(name: String) -> Result<String, SetupError> {
    let starts_well = name.starts_with(|c: char| c.is_ascii_alphanumeric());
    if starts_well && name.len() <= LONGEST_NAME && name.chars().all(is_fit) {
        Ok(name)
    } else {
        Err(SetupError::Name(name))
    }
}

pub fn guess(upstream: &Upstream) -> String {
    let name = match upstream {
        Upstream::Url { url, .. } => url.host().map(|host| host.replace(|c| !is_fit(c), "")),
        Upstream::Command(command) => command.iter().find_map(|word| telling_part(word.to_str()?)),
    };
    name.and_then(|name| checked(name).ok()).unwrap_or("server".into())
}

fn telling_part(word: &str) -> Option<String> {
    let stems = word
        .rsplit('/')
        .filter_map(|part| part.trim_start_matches('@').split(['@', '.', '=']).next());
    let mut stems = stems.filter(|stem| !stem.is_empty()).peekable();
    let last = *stems.peek()?;
    if word.starts_with('-')
        || word.contains([' ', '=']) && !word.contains("==")
        || LAUNCHERS.contains(&last)
        || last.starts_with("python")
    {
        return None;
    }
    Some(stems.find(|stem| !GENERIC.contains(stem)).unwrap_or(last).into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_tells_of_the_server_and_not_of_its_launcher_or_version() {
        let cases = [
            ("npx -y @modelcontextprotocol/server-filesystem@1.2 .", "server-filesystem"),
            ("npx @playwright/mcp@latest", "playwright"),
            ("uvx mcp-server-git==0.6", "mcp-server-git"),
            ("env A=b /usr/bin/python3.12 -m notes", "notes"),
            ("node ./tools/weather/dist/index.js", "weather"),
            ("node server.js", "server"),
            ("https://mcp.example.com/v1?key=k", "mcp.example.com"),
        ];
        for (command, name) in cases {
            assert_eq!(
                guess(&Upstream::new(command.split(' ').map(Into::into).collect(), &[]).unwrap()),
                name
            );
        }
    }
}
