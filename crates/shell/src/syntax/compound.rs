//! Commands that start with a reserved word or a parenthesis.

use super::cursor::Parser;
use super::expansions::Closer;
use super::{Chain, Command, Condition, Form, List, Parsed, Pipeline, Problem, Word, is_name_byte};

type Rule = fn(&mut Parser) -> Parsed<Form>;

const RULES: [(&str, Rule); 10] = [
    ("{", |parser| parser.body("}").map(Form::Group)),
    ("if", |parser| parser.conditional()),
    ("while", |parser| parser.while_loop()),
    ("until", |parser| parser.while_loop()),
    ("for", |parser| parser.for_loop()),
    ("select", |parser| parser.for_loop()),
    ("case", |parser| parser.case()),
    ("[[", |parser| parser.test()),
    ("function", |parser| parser.named_function()),
    ("coproc", |parser| parser.coprocess()),
];

impl Parser<'_> {
    pub fn compound(&mut self) -> Parsed<Option<Form>> {
        if self.sees("(") {
            return self.nested(Self::parenthesised).map(Some);
        }
        match RULES.iter().find(|(keyword, _)| self.eat_keyword(keyword)) {
            Some((_, rule)) => self.nested(|parser| rule(parser)).map(Some),
            None => Ok(None),
        }
    }

    fn expect(&mut self, keyword: &'static str) -> Parsed<()> {
        self.skip_lines()?;
        if self.eat_keyword(keyword) { Ok(()) } else { self.unexpected(keyword) }
    }

    fn commands(&mut self) -> Parsed<List> {
        let list = self.list()?;
        if list.is_empty() { self.unexpected("a command") } else { Ok(list) }
    }

    fn body(&mut self, closer: &'static str) -> Parsed<List> {
        let list = self.commands()?;
        self.expect(closer)?;
        Ok(list)
    }

    fn parenthesised(&mut self) -> Parsed<Form> {
        let start = self.at;
        if self.eat("((") {
            let expression = self.arithmetic(Closer::Parenthesis)?;
            if self.eat(")") {
                return Ok(Form::Arithmetic(expression));
            }
            // Bash reads this text again from a buffer, where a here-document finds other lines.
            if self.since(start).contains("<<") {
                return self.fail_at(start, Problem::Ambiguous("`<<` inside `((`"));
            }
            self.rewind(start)?;
        }
        self.eat("(");
        let list = self.commands()?;
        if self.eat(")") { Ok(Form::Subshell(list)) } else { self.unexpected("`)`") }
    }

    fn conditional(&mut self) -> Parsed<Form> {
        let mut branches = Vec::new();
        loop {
            branches.push((self.body("then")?, self.commands()?));
            if !self.eat_keyword("elif") {
                break;
            }
        }
        if self.eat_keyword("else") {
            branches.push((Vec::new(), self.commands()?));
        }
        self.expect("fi")?;
        Ok(Form::If(branches))
    }

    fn while_loop(&mut self) -> Parsed<Form> {
        Ok(Form::While { test: self.body("do")?, body: self.body("done")? })
    }

    fn for_loop(&mut self) -> Parsed<Form> {
        self.skip_blanks();
        if self.sees("((") {
            let start = self.at;
            let form = self.parenthesised()?;
            let commands = vec![Command { form, redirects: vec![], span: self.span_from(start) }];
            let header = Pipeline { condition: Condition::Always, negated: false, commands };
            let test = vec![Chain { pipelines: vec![header], background: false }];
            return Ok(Form::While { test, body: self.loop_body()? });
        }
        let name = self.required_word("a variable name")?.bare().unwrap_or_default().into();
        self.skip_lines()?;
        let items = if self.eat_keyword("in") { Some(self.words_on_line()?) } else { None };
        Ok(Form::For { name, items, body: self.loop_body()? })
    }

    fn words_on_line(&mut self) -> Parsed<Vec<Word>> {
        let mut words = Vec::new();
        self.skip_blanks();
        while self.at_word() {
            words.push(self.word()?);
            self.skip_blanks();
        }
        Ok(words)
    }

    fn loop_body(&mut self) -> Parsed<List> {
        self.skip_blanks();
        self.eat(";");
        self.skip_lines()?;
        if self.eat_keyword("{") {
            return self.body("}");
        }
        self.expect("do")?;
        self.body("done")
    }

    fn case(&mut self) -> Parsed<Form> {
        let subject = self.required_word("a word after `case`")?;
        self.expect("in")?;
        let mut arms = Vec::new();
        loop {
            self.skip_lines()?;
            if self.sees_keyword("esac") {
                break;
            }
            arms.push((self.patterns()?, self.list()?));
            if !(self.eat(";;&") || self.eat(";;") || self.eat(";&")) {
                break;
            }
        }
        self.expect("esac")?;
        Ok(Form::Case { subject, arms })
    }

    fn patterns(&mut self) -> Parsed<Vec<Word>> {
        self.eat("(");
        let mut patterns = Vec::new();
        loop {
            patterns.push(self.required_word("a pattern or `esac`")?);
            self.skip_blanks();
            if self.eat(")") {
                return Ok(patterns);
            }
            if !self.eat("|") {
                return self.unexpected("`)`");
            }
        }
    }

    fn test(&mut self) -> Parsed<Form> {
        let mut words: Vec<Word> = Vec::new();
        loop {
            self.skip_lines()?;
            if self.eat_keyword("]]") {
                return Ok(Form::Test(words));
            }
            if words.last().and_then(Word::bare) == Some("=~") && self.at_regex() {
                words.push(self.regex()?);
            } else if self.at_word() {
                words.push(self.word()?);
            } else if !["&&", "||", "(", ")", "<", ">"].iter().any(|operator| self.eat(operator)) {
                return self.unexpected("`]]`");
            }
        }
    }

    fn named_function(&mut self) -> Parsed<Form> {
        let name = self.required_word("a function name")?;
        self.function(&name)
    }

    fn coprocess(&mut self) -> Parsed<Form> {
        self.skip_blanks();
        let start = self.at;
        // The first word is the coprocess's name only if a compound command follows it.
        if !self.at_compound() {
            self.take_while(is_name_byte);
            let name_end = self.at;
            self.skip_blanks();
            if !(self.sees("(") || self.at > name_end && self.at_compound()) {
                self.rewind(start)?;
            }
        }
        Ok(Form::Coprocess(Box::new(self.command()?)))
    }

    fn at_compound(&mut self) -> bool {
        self.sees("(") || RULES.iter().any(|(keyword, _)| self.sees_keyword(keyword))
    }
}
