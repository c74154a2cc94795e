//! The syntax tree. It keeps what decides which commands run, and with which words.

use std::cell::OnceCell;
use std::rc::Rc;

/// Byte offsets into the parsed text.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Span {
    pub start: usize,
    pub end: usize,
}

/// Commands separated by `;`, `&` or newlines.
pub type List = Vec<Chain>;

/// Pipelines joined by `&&` and `||`.
#[derive(Debug)]
pub struct Chain {
    pub pipelines: Vec<Pipeline>,
    pub background: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Condition {
    Always,
    AfterSuccess,
    AfterFailure,
}

#[derive(Debug)]
pub struct Pipeline {
    pub condition: Condition,
    pub negated: bool,
    pub commands: Vec<Command>,
}

#[derive(Debug)]
pub struct Command {
    pub form: Form,
    pub redirects: Vec<Redirect>,
    pub span: Span,
}

#[derive(Debug)]
pub enum Form {
    Simple {
        assignments: Vec<Assignment>,
        words: Vec<Word>,
    },
    Group(List),
    Subshell(List),
    /// Each test with its body. `else` is a branch with an empty test.
    If(Vec<(List, List)>),
    /// `while`, `until`, and `for ((…))` with its header as the test.
    While {
        test: List,
        body: List,
    },
    /// `for` and `select`. Without `in`, the items are the positional parameters.
    For {
        name: String,
        items: Option<Vec<Word>>,
        body: List,
    },
    Case {
        subject: Word,
        arms: Vec<(Vec<Word>, List)>,
    },
    /// `[[ … ]]`
    Test(Vec<Word>),
    /// `(( … ))`
    Arithmetic(Vec<Part>),
    Function {
        name: String,
        body: Rc<Command>,
    },
    Coprocess(Box<Command>),
}

#[derive(Debug)]
pub struct Assignment {
    pub name: String,
    pub subscript: Option<Vec<Part>>,
    pub append: bool,
    pub value: Word,
}

#[derive(Debug)]
pub struct Redirect {
    /// The descriptor written before the operator.
    pub descriptor: Option<u32>,
    pub target: Target,
    pub span: Span,
}

#[derive(Debug)]
pub enum Target {
    Read(Word),
    /// `>`, `>|` and `&>`
    Overwrite(Word),
    /// `>>`, `&>>` and `<>`
    Append(Word),
    /// `<&`
    CopyInput(Word),
    /// `>&`, which overwrites a file when the word is no descriptor.
    CopyOutput(Word),
    HereString(Word),
    /// The body follows the end of the line, so it is filled in later.
    HereDocument(Rc<OnceCell<Vec<Part>>>),
}

#[derive(Debug, Default)]
pub struct Word {
    pub parts: Vec<Part>,
    pub span: Span,
}

impl Word {
    /// The text of a word that has neither quotes nor expansions.
    pub fn bare(&self) -> Option<&str> {
        match self.parts.as_slice() {
            [Part::Bare(text)] => Some(text),
            _ => None,
        }
    }
}

#[derive(Debug)]
pub enum Part {
    /// Unquoted text, in which braces, `~` and patterns are still live.
    Bare(String),
    Quoted(String),
    /// `$'…'`, decoded.
    Escaped(String),
    Parameter {
        parameter: Box<Parameter>,
        quoted: bool,
    },
    /// `$(…)` and backticks.
    Command {
        body: List,
        quoted: bool,
    },
    /// `<(…)` and `>(…)`
    Process(List),
    Arithmetic(Vec<Part>),
    /// The `(…)` of an array assignment.
    Array(Vec<Word>),
}

impl Part {
    pub fn is_literal(&self) -> bool {
        matches!(self, Self::Bare(_) | Self::Quoted(_))
    }
}

#[derive(Debug, Default)]
pub struct Parameter {
    pub name: String,
    pub braced: bool,
    /// `#` for a length, `!` for indirection.
    pub prefix: Option<char>,
    pub subscript: Option<Vec<Part>>,
    /// Such as `:-`, `##` or `@`; empty if there is none.
    pub operator: &'static str,
    pub operand: Vec<Part>,
}
