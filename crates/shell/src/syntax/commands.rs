//! Lists, pipelines and simple commands.

use std::rc::Rc;

use super::cursor::Parser;
use super::expansions::Closer;
use super::{
    Assignment, Chain, Command, Condition, Form, List, Parsed, Pipeline, Redirect, Word, is_name,
    is_name_byte,
};

/// Reserved words that end the list before them.
const CLOSERS: [&str; 8] = ["}", "then", "elif", "else", "fi", "do", "done", "esac"];

impl Parser<'_> {
    pub fn script(&mut self) -> Parsed<List> {
        let list = self.list()?;
        if self.peek().is_some() {
            return self.unexpected("a command");
        }
        self.read_documents()?;
        Ok(list)
    }

    /// Parses commands up to a token that cannot start one, which it leaves.
    pub fn list(&mut self) -> Parsed<List> {
        let mut list = Vec::new();
        loop {
            self.skip_lines()?;
            if self.at_list_end() {
                return Ok(list);
            }
            let pipelines = self.chain()?;
            let background = self.eat("&");
            list.push(Chain { pipelines, background });
            if !(background || self.sees("\n") || !self.at_arm_end() && self.eat(";")) {
                return Ok(list);
            }
        }
    }

    fn at_arm_end(&mut self) -> bool {
        self.sees(";;") || self.sees(";&")
    }

    fn at_list_end(&mut self) -> bool {
        matches!(self.peek(), None | Some(b')'))
            || self.at_arm_end()
            || CLOSERS.iter().any(|closer| self.sees_keyword(closer))
    }

    fn chain(&mut self) -> Parsed<Vec<Pipeline>> {
        let mut pipelines = Vec::new();
        let mut condition = Condition::Always;
        loop {
            pipelines.push(self.pipeline(condition)?);
            condition = if self.eat("&&") {
                Condition::AfterSuccess
            } else if self.eat("||") {
                Condition::AfterFailure
            } else {
                return Ok(pipelines);
            };
            self.skip_lines()?;
        }
    }

    fn pipeline(&mut self, condition: Condition) -> Parsed<Pipeline> {
        let mut pipeline = Pipeline { condition, negated: false, commands: Vec::new() };
        if self.pipeline_prefixes(&mut pipeline) && matches!(self.peek(), None | Some(b';' | b'\n'))
        {
            return Ok(pipeline);
        }
        loop {
            pipeline.commands.push(self.command()?);
            self.skip_blanks();
            if self.sees("||") || !(self.eat("|&") || self.eat("|")) {
                return Ok(pipeline);
            }
            self.skip_lines()?;
        }
    }

    /// Takes `!` and `time`, and tells whether there was any.
    fn pipeline_prefixes(&mut self, pipeline: &mut Pipeline) -> bool {
        let start = self.at;
        loop {
            if self.eat_keyword("!") {
                pipeline.negated = !pipeline.negated;
            } else if self.eat_keyword("time") {
                for option in ["-p", "--"] {
                    self.skip_blanks();
                    self.eat_keyword(option);
                }
            } else {
                return self.at > start;
            }
            self.skip_blanks();
        }
    }

    pub fn command(&mut self) -> Parsed<Command> {
        self.count_node()?;
        self.skip_blanks();
        if self.at_list_end() {
            return self.unexpected("a command");
        }
        let start = self.at;
        let mut redirects = Vec::new();
        let form = match self.compound()? {
            Some(form) => form,
            None => self.simple(&mut redirects)?,
        };
        self.trailing_redirects(&mut redirects)?;
        Ok(Command { form, redirects, span: self.span_from(start) })
    }

    fn trailing_redirects(&mut self, redirects: &mut Vec<Redirect>) -> Parsed<()> {
        loop {
            let end = self.at;
            self.skip_blanks();
            let Some(redirect) = self.redirect()? else { return self.rewind(end) };
            redirects.push(redirect);
        }
    }

    fn simple(&mut self, redirects: &mut Vec<Redirect>) -> Parsed<Form> {
        let mut assignments = Vec::new();
        let mut words = Vec::new();
        loop {
            self.trailing_redirects(redirects)?;
            let end = self.at;
            self.skip_blanks();
            let nothing_else = assignments.is_empty() && redirects.is_empty();
            if self.at_word() {
                if !words.is_empty() {
                    words.push(self.word()?);
                } else if let Some(assignment) = self.assignment(&mut words)? {
                    assignments.push(assignment);
                }
            } else if let ([name], true) = (words.as_slice(), nothing_else && self.sees("(")) {
                return self.function(name);
            } else if words.is_empty() && nothing_else {
                return self.unexpected("a command");
            } else {
                self.rewind(end)?;
                return Ok(Form::Simple { assignments, words });
            }
        }
    }

    /// Parses an assignment, or else adds the command's first word to `words`.
    fn assignment(&mut self, words: &mut Vec<Word>) -> Parsed<Option<Assignment>> {
        let start = self.at;
        let name = self.take_while(is_name_byte);
        let mut subscript = None;
        if is_name(&name) {
            if self.eat("[") {
                subscript = Some(self.arithmetic(Closer::Bracket)?);
            }
            let append = self.eat("+=");
            if append || self.eat("=") {
                let value = self.assigned_value()?;
                return Ok(Some(Assignment { name, subscript, append, value }));
            }
        }
        words.push(match subscript {
            Some(subscript) => self.word_after_subscript(start, name, subscript)?,
            None => {
                self.rewind(start)?;
                self.word()?
            }
        });
        Ok(None)
    }

    /// Parses what follows a function's name.
    pub fn function(&mut self, name: &Word) -> Parsed<Form> {
        self.skip_blanks();
        let start = self.at;
        if self.eat("(") {
            self.skip_blanks();
            if !self.eat(")") {
                self.rewind(start)?;
            }
        }
        self.skip_lines()?;
        let body = self.nested(Self::command)?;
        if matches!(body.form, Form::Simple { .. }) {
            return self.unexpected("a function body in braces");
        }
        Ok(Form::Function { name: name.bare().unwrap_or_default().into(), body: Rc::new(body) })
    }
}
