//! What the XML settings of Maven and NuGet share.

use roxmltree::{Document, Node};

const DEEPEST: usize = 16;

/// The error names only the line, since the parser's own could quote a token.
pub(super) fn parse(text: &str) -> Result<Document<'_>, String> {
    Document::parse(text).map_err(|error| format!("line {} is not valid XML", error.pos().row))
}

pub(super) fn name<'a>(node: Node<'a, '_>) -> &'a str {
    node.tag_name().name()
}

pub(super) fn is_too_deep(node: Node) -> bool {
    node.ancestors().nth(DEEPEST).is_some()
}

/// In ASCII, so that it is right whatever encoding the user's file had.
pub(super) fn escaped(text: &str) -> String {
    let mut escaped = String::new();
    for character in text.chars() {
        if character.is_ascii() && !"&<>\"".contains(character) {
            escaped.push(character);
        } else {
            escaped += &format!("&#{};", u32::from(character));
        }
    }
    escaped
}
