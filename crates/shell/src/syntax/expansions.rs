//! Everything that starts with `$` or a backtick.

use super::cursor::Parser;
use super::words::push_text;
use super::{List, Parameter, Parsed, Part, Problem, is_name_byte, unescape};

/// The operators of `${name…}`. Longer ones come first.
const OPERATORS: [&str; 22] = [
    ":-", ":=", ":+", ":?", "-", "=", "+", "?", "##", "#", "%%", "%", "//", "/#", "/%", "/", "^^",
    "^", ",,", ",", "@", ":",
];

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Closer {
    Parenthesis,
    Bracket,
    /// The `]` of `${name[…]}`, which must come before any `}`.
    ParameterBracket,
}

fn is_special_parameter(byte: u8) -> bool {
    byte.is_ascii_digit() || b"@*#?-$!".contains(&byte)
}

impl Parser<'_> {
    pub fn dollar(&mut self, parts: &mut Vec<Part>, quoted: bool) -> Parsed<()> {
        self.count_node()?;
        self.eat("$");
        let part = match self.peek() {
            Some(b'\'') if !quoted => Part::Escaped(self.escaped_string()?),
            Some(b'"') if !quoted => return self.double_quoted(parts),
            Some(b'(') => self.parenthesis_expansion(quoted)?,
            Some(b'[') => {
                self.eat("[");
                Part::Arithmetic(self.arithmetic(Closer::Bracket)?)
            }
            Some(b'{') => {
                let parameter = self.nested(|parser| parser.braced_parameter(quoted))?;
                Part::Parameter { parameter, quoted }
            }
            Some(byte) if is_special_parameter(byte) || is_name_byte(byte) => {
                let name = self.special_name().unwrap_or_else(|| self.take_while(is_name_byte));
                let parameter = Box::new(Parameter { name, ..Parameter::default() });
                Part::Parameter { parameter, quoted }
            }
            _ => {
                push_text(parts, "$", quoted);
                return Ok(());
            }
        };
        parts.push(part);
        Ok(())
    }

    fn special_name(&mut self) -> Option<String> {
        self.peek().filter(|&byte| is_special_parameter(byte))?;
        self.take_char().map(String::from)
    }

    fn escaped_string(&mut self) -> Parsed<String> {
        let start = self.at;
        self.at += 1;
        loop {
            match self.take_char() {
                None => return self.fail_at(start, Problem::Unclosed("the single quote")),
                Some('\\') => drop(self.take_char()),
                Some('\'') => break,
                Some(_) => {}
            }
        }
        Ok(unescape(self.text.get(start + 1..self.at - 1).unwrap_or_default()))
    }

    fn parenthesis_expansion(&mut self, quoted: bool) -> Parsed<Part> {
        self.eat("(");
        let start = self.at;
        if !self.eat("(") {
            return Ok(Part::Command { body: self.substitution()?, quoted });
        }
        let expression = self.arithmetic(Closer::Parenthesis)?;
        if self.eat(")") {
            // Bash decides by counting parentheses in the text, even those of a `case` inside.
            let text = self.since(start);
            if text.matches('(').count() + 1 != text.matches(')').count() {
                return self.fail_at(start, Problem::Ambiguous("`$((`"));
            }
            return Ok(Part::Arithmetic(expression));
        }
        // It is a subshell after all. Bash finds its end by matching parentheses, then parses it.
        self.arithmetic(Closer::Parenthesis)?;
        let text = self.text.get(start..self.at - 1).unwrap_or_default();
        Ok(Part::Command { body: self.embedded(text, start, |parser| parser.script())?, quoted })
    }

    /// The commands of a substitution, from after its `(` through its `)`.
    pub fn substitution(&mut self) -> Parsed<List> {
        let start = self.at;
        let outer = (std::mem::take(&mut self.pending), self.in_substitution);
        self.in_substitution = true;
        let body = self.nested(Self::list)?;
        if self.peek().is_none() {
            return self.fail_at(start.saturating_sub(1), Problem::Unclosed("`(`"));
        }
        if !self.eat(")") {
            return self.unexpected("`)`");
        }
        if !self.pending.is_empty() {
            return self.fail_at(start, Problem::Unclosed("the here-document"));
        }
        (self.pending, self.in_substitution) = outer;
        Ok(body)
    }

    pub fn backticks(&mut self, quoted: bool, in_quotes: bool) -> Parsed<Part> {
        self.count_node()?;
        self.eat("`");
        let start = self.at;
        let mut text = String::new();
        while !self.eat("`") {
            match self.take_char() {
                None => return self.fail_at(start - 1, Problem::Unclosed("the backtick")),
                Some('\\') => match self.take_char() {
                    Some(escaped @ ('$' | '`' | '\\')) => text.push(escaped),
                    Some('"') if in_quotes => text.push('"'),
                    other => text.extend(std::iter::once('\\').chain(other)),
                },
                Some(other) => text.push(other),
            }
        }
        Ok(Part::Command { body: self.embedded(&text, start, |parser| parser.script())?, quoted })
    }

    /// An arithmetic expression or a subscript, through its closing character.
    pub fn arithmetic(&mut self, closer: Closer) -> Parsed<Vec<Part>> {
        let (opening, closing, name) = match closer {
            Closer::Parenthesis => (b'(', b')', "`(`"),
            Closer::Bracket | Closer::ParameterBracket => (b'[', b']', "`[`"),
        };
        self.nested(|parser| {
            let start = parser.at;
            let mut parts = Vec::new();
            let mut open = 0_usize;
            loop {
                match parser.peek() {
                    Some(byte) if byte == closing && open == 0 => {
                        parser.at += 1;
                        return Ok(parts);
                    }
                    Some(byte) if byte == closing => open -= 1,
                    Some(byte) if byte == opening => open += 1,
                    Some(byte) if byte != b'}' || closer != Closer::ParameterBracket => {}
                    _ => return parser.fail_at(start.saturating_sub(1), Problem::Unclosed(name)),
                }
                if closer != Closer::Parenthesis && parser.at_process() {
                    parser.piece(&mut parts)?;
                } else {
                    parser.weakly_quoted_piece(&mut parts)?;
                }
            }
        })
    }

    /// A piece in which single quotes hide a closing bracket, yet do not stop expansion.
    fn weakly_quoted_piece(&mut self, parts: &mut Vec<Part>) -> Parsed<()> {
        let start = self.at;
        let text = if self.sees("'") {
            format!("'{}'", self.single_quoted()?)
        } else if self.sees("$'") {
            self.eat("$");
            self.peek();
            self.escaped_string()?
        } else if self.sees("\"") {
            return self.double_quoted(parts);
        } else {
            return self.quoted_piece(parts, false);
        };
        parts.extend(self.embedded(&text, start, |parser| parser.expansions())?);
        Ok(())
    }

    fn braced_parameter(&mut self, quoted: bool) -> Parsed<Box<Parameter>> {
        let start = self.at;
        self.eat("{");
        // Bash 5.3 runs `${ cmd; }`, and older versions reject it.
        if matches!(self.peek(), Some(b' ' | b'\t' | b'\n' | b'|')) {
            return self.fail_at(start, Problem::Ambiguous("`${ `"));
        }
        let mut parameter = Box::new(Parameter { braced: true, ..Parameter::default() });
        if !self.sees("#}") && !self.sees("!}") && matches!(self.peek(), Some(b'#' | b'!')) {
            parameter.prefix = self.take_char();
        }
        parameter.name = self.take_while(is_name_byte);
        if parameter.name.is_empty() && !["$(", "${", "$[", "$'"].iter().any(|s| self.sees(s)) {
            parameter.name = self.special_name().unwrap_or_default();
        }
        if self.eat("[") {
            parameter.subscript = Some(self.arithmetic(Closer::ParameterBracket)?);
        }
        parameter.operator = OPERATORS.into_iter().find(|sign| self.eat(sign)).unwrap_or_default();
        let substitutes = parameter.operator.ends_with(['-', '=', '+', '?']);
        let weak = parameter.operator == ":" || quoted && substitutes;
        while !self.eat("}") {
            if self.peek().is_none() {
                return self.fail_at(start.saturating_sub(1), Problem::Unclosed("`${`"));
            } else if weak && !self.at_process() {
                self.weakly_quoted_piece(&mut parameter.operand)?;
            } else {
                self.piece(&mut parameter.operand)?;
            }
        }
        Ok(parameter)
    }
}
