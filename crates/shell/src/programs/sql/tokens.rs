//! Telling the words of SQL from its strings and comments.

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Token<'a> {
    Word(&'a str),
    /// A name in quotes, which is no keyword.
    Name(&'a str),
    /// A number, a string or a placeholder.
    Value,
    /// A string between dollar signs, which is usually code.
    Body(&'a str),
    Sign(char),
}

/// They disagree on where a string or a comment ends.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Dialect {
    Standard,
    MySql,
}

/// `None` if a string or a comment is not closed.
pub fn of(mut sql: &str, dialect: Dialect) -> Option<Vec<Token<'_>>> {
    let is_mysql = dialect == Dialect::MySql;
    let mut tokens = Vec::new();
    while let Some(first) = sql.chars().next() {
        let after = sql.get(first.len_utf8()..)?;
        let token;
        (token, sql) = match first {
            _ if first.is_whitespace() => (None, after),
            _ if sql.starts_with("--") || (first == '#' && is_mysql) => {
                (None, after.split_once('\n').unwrap_or_default().1)
            }
            '/' if let Some(comment) = after.strip_prefix('*') => {
                (None, comment.split_once("*/")?.1)
            }
            '\'' => (Some(Token::Value), quoted(after, first, is_mysql)?.1),
            '"' | '`' => {
                let (name, rest) = quoted(after, first, is_mysql && first == '"')?;
                (Some(Token::Name(name)), rest)
            }
            '$' | '?' => match word(after) {
                (tag, rest) if first == '$' && rest.starts_with('$') => {
                    let (fence, rest) = sql.split_at_checked(tag.len() + 2)?;
                    let (body, rest) = rest.split_once(fence)?;
                    (Some(Token::Body(body)), rest)
                }
                (_, rest) => (Some(Token::Value), rest),
            },
            '0'..='9' => {
                (Some(Token::Value), sql.trim_start_matches(|c| matches!(c, '0'..='9' | '.')))
            }
            _ => match word(sql) {
                ("", _) => (Some(Token::Sign(first)), after),
                (word, rest) => (Some(Token::Word(word)), rest),
            },
        };
        // A doubled quote reads as two strings in a row.
        if token != Some(Token::Value) || tokens.last() != Some(&Token::Value) {
            tokens.extend(token);
        }
    }
    Some(tokens)
}

fn word(text: &str) -> (&str, &str) {
    text.split_at(text.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(text.len()))
}

/// What stands before the closing quote, and after it.
fn quoted(text: &str, quote: char, has_escapes: bool) -> Option<(&str, &str)> {
    let mut is_escaped = false;
    text.split_once(|c| {
        let closes = c == quote && !is_escaped;
        is_escaped = has_escapes && c == '\\' && !is_escaped;
        closes
    })
}
