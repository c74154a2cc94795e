//! Finding the mutations in a GraphQL request, with their arguments. What is not understood gives `None`.

use serde_json::{Map, Value as Json};

const DEEPEST: usize = 32;
/// Each costs a look-up.
const MOST_MUTATIONS: usize = 16;
/// Bounds the copies of variables that are made.
const MOST_VARIABLE_USES: usize = 128;
const REQUEST_KEYS: [&str; 4] = ["extensions", "operationName", "query", "variables"];

/// One field at the top of a mutation.
#[derive(Debug, PartialEq)]
pub(super) struct Mutation {
    pub name: String,
    /// An object, with the variables filled in.
    pub arguments: Json,
}

impl Mutation {
    /// The values of the arguments that name nodes, at any depth.
    pub fn ids(&self) -> Vec<&str> {
        let mut ids = Vec::new();
        let mut left = vec![("", &self.arguments)];
        while let Some((key, value)) = left.pop() {
            let names_node = key == "id" || key.ends_with("Id") || key.ends_with("Ids");
            match value {
                Json::Object(fields) => left.extend(fields.iter().map(|(key, it)| (&**key, it))),
                Json::Array(items) => left.extend(items.iter().map(|item| (key, item))),
                Json::String(id) if names_node && key != "clientMutationId" => ids.push(&**id),
                _ => {}
            }
        }
        ids
    }
}

/// The mutations of every operation in the document, whichever of them the request chooses.
pub(super) fn mutations(request: &Json) -> Option<Vec<Mutation>> {
    let request = request.as_object()?;
    if !request.keys().all(|key| REQUEST_KEYS.contains(&key.as_str())) {
        return None;
    }
    let given = match request.get("variables") {
        None | Some(Json::Null) => &Map::new(),
        Some(variables) => variables.as_object()?,
    };
    let rest = request.get("query")?.as_str()?;
    let mut parser = Parser { rest, given, defaults: Map::new(), variable_uses: 0 };
    let mut mutations = Vec::new();
    while let Some(next) = parser.peek() {
        if next != '{' {
            match parser.name()? {
                "mutation" => {
                    parser.mutation(&mut mutations)?;
                    continue;
                }
                "query" | "subscription" | "fragment" => parser.skip_to_selection()?,
                _ => return None,
            }
        }
        parser.skip_group()?;
    }
    Some(mutations)
}

struct Parser<'a> {
    rest: &'a str,
    given: &'a Map<String, Json>,
    /// Of the operation that is being read.
    defaults: Map<String, Json>,
    variable_uses: usize,
}

impl<'a> Parser<'a> {
    /// The next character that is neither blank nor in a comment.
    fn peek(&mut self) -> Option<char> {
        loop {
            self.rest = self.rest.trim_start_matches([' ', '\t', '\n', '\r', ',', '\u{feff}']);
            if !self.rest.starts_with('#') {
                return self.rest.chars().next();
            }
            self.rest = self.rest.trim_start_matches(|c| c != '\n' && c != '\r');
        }
    }

    fn take(&mut self, sign: char) -> bool {
        self.peek();
        let rest = self.rest.strip_prefix(sign);
        self.rest = rest.unwrap_or(self.rest);
        rest.is_some()
    }

    fn expect(&mut self, sign: char) -> Option<()> {
        if self.take(sign) { Some(()) } else { None }
    }

    fn word(&mut self, belongs: impl Fn(char) -> bool) -> Option<&'a str> {
        self.peek();
        let end = self.rest.find(|c| !belongs(c)).unwrap_or(self.rest.len());
        let (word, rest) = self.rest.split_at_checked(end)?;
        self.rest = rest;
        Some(word).filter(|word| !word.is_empty())
    }

    fn name(&mut self) -> Option<&'a str> {
        self.word(|c| c.is_ascii_alphanumeric() || c == '_')
    }

    /// Servers differ on where a block string with a backslash ends, so that is not understood.
    fn string(&mut self) -> Option<String> {
        if let Some(inside) = self.rest.strip_prefix(r#"""""#) {
            let (text, rest) = inside.split_once(r#"""""#)?;
            self.rest = rest;
            return Some(text.trim().to_owned())
                .filter(|_| !text.contains('\\') && !rest.starts_with('"'));
        }
        let mut strings = serde_json::Deserializer::from_str(self.rest).into_iter::<String>();
        let text = strings.next()?.ok()?;
        self.rest = self.rest.get(strings.byte_offset()..)?;
        Some(text)
    }

    /// Skips from an opening bracket to the one that closes it.
    fn skip_group(&mut self) -> Option<()> {
        let mut closers = Vec::new();
        loop {
            let next = self.peek()?;
            match next {
                '"' => drop(self.string()?),
                '{' => closers.push('}'),
                '(' => closers.push(')'),
                '[' => closers.push(']'),
                '}' | ')' | ']' if closers.pop() != Some(next) => return None,
                _ => {}
            }
            if next != '"' {
                self.rest = self.rest.get(next.len_utf8()..)?;
            }
            if closers.is_empty() {
                return Some(());
            }
        }
    }

    /// Skips names, variables and directives.
    fn skip_to_selection(&mut self) -> Option<()> {
        loop {
            match self.peek()? {
                '{' => return Some(()),
                '(' => self.skip_group()?,
                '@' => self.expect('@')?,
                _ => drop(self.name()?),
            }
        }
    }

    fn skip_directives(&mut self) -> Option<()> {
        while self.take('@') {
            self.name()?;
            if self.peek()? == '(' {
                self.skip_group()?;
            }
        }
        Some(())
    }

    /// A fragment at the top of a mutation is not understood.
    fn mutation(&mut self, mutations: &mut Vec<Mutation>) -> Option<()> {
        self.name();
        self.defaults.clear();
        if self.take('(') {
            while !self.take(')') {
                self.variable_definition()?;
            }
        }
        self.skip_directives()?;
        self.expect('{')?;
        while !self.take('}') {
            let mut name = self.name()?;
            if self.take(':') {
                name = self.name()?;
            }
            let arguments = if self.take('(') { self.fields(')', 0)? } else { Map::new().into() };
            self.skip_directives()?;
            if self.peek()? == '{' {
                self.skip_group()?;
            }
            if mutations.len() == MOST_MUTATIONS {
                return None;
            }
            if name != "__typename" {
                mutations.push(Mutation { name: name.into(), arguments });
            }
        }
        Some(())
    }

    fn variable_definition(&mut self) -> Option<()> {
        self.expect('$')?;
        let name = self.name()?;
        self.expect(':')?;
        if self.peek()? == '[' {
            self.skip_group()?;
        } else {
            self.name()?;
        }
        self.take('!');
        if self.take('=') {
            let default = self.value(0)?;
            self.defaults.insert(name.into(), default);
        }
        self.skip_directives()
    }

    fn fields(&mut self, closer: char, depth: usize) -> Option<Json> {
        let mut fields = Map::new();
        while !self.take(closer) {
            let name = self.name()?;
            self.expect(':')?;
            if fields.insert(name.into(), self.value(depth + 1)?).is_some() {
                return None;
            }
        }
        Some(fields.into())
    }

    fn value(&mut self, depth: usize) -> Option<Json> {
        if depth > DEEPEST || self.variable_uses > MOST_VARIABLE_USES {
            return None;
        }
        if self.take('$') {
            let name = self.name()?;
            self.variable_uses += 1;
            return Some(
                self.given.get(name).or(self.defaults.get(name)).cloned().unwrap_or_default(),
            );
        }
        if self.take('{') {
            return self.fields('}', depth);
        }
        if self.take('[') {
            let mut items = Vec::new();
            while !self.take(']') {
                items.push(self.value(depth + 1)?);
            }
            return Some(items.into());
        }
        if self.peek()? == '"' {
            return self.string().map(Json::from);
        }
        let word = self.word(|c| c.is_ascii_alphanumeric() || "_-+.".contains(c))?;
        Some(if word == "null" { Json::Null } else { word.into() })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    fn names(query: &str) -> Option<Vec<String>> {
        let found = mutations(&json!({ "query": query }))?;
        Some(found.into_iter().map(|mutation| mutation.name).collect())
    }

    #[test]
    fn the_word_in_a_string_a_comment_or_a_name_is_no_mutation() {
        for query in [
            r#"{ search(query: "} mutation { x }") { id } }"#,
            "# mutation { x }\nquery mutation($a: In = {b: 1}) @live { mutation { id } }",
            r#"fragment F on Mutation { a(b: """ } mutation { x } """) } query { ...F }"#,
        ] {
            assert_eq!(names(query), Some(vec![]), "{query}");
        }
    }

    #[test]
    fn a_mutation_is_found_behind_a_query_a_comment_or_an_alias() {
        for query in [
            "query A { a } mutation B { x }",
            "#\r,mutation{viewer:x(a:[1 2]){id}}",
            r#"{ a(b: "\\") } mutation @d(a: "{") { __typename x @include(if: true) }"#,
        ] {
            assert_eq!(names(query), Some(vec!["x".into()]), "{query}");
        }
    }

    #[test]
    fn what_could_hide_a_mutation_is_not_understood() {
        for query in [
            "mutation { ...F } fragment F on Mutation { x }",
            "mutation { x(a: 1, a: 2) }",
            r#"{ a(b: """\\""") } mutation { x } """) }"#,
            "{ a ) mutation { x }",
            "extend type A { b }",
        ] {
            assert_eq!(names(query), None, "{query}");
        }
        assert_eq!(mutations(&json!([{ "query": "{ a }" }])), None);
        assert_eq!(mutations(&json!({ "query": "{ a }", "_json": [] })), None);
    }

    #[test]
    fn ids_come_from_literals_variables_and_defaults_that_are_used() {
        let query = r#"mutation($a: ID!, $b: [ID!] = ["B"]) {
            x(input: { subjectId: $a, labelIds: $b, id: "\u0043", clientMutationId: "no" }) { id } }"#;
        let request = json!({ "query": query, "variables": { "a": "A", "unusedId": "no" } });
        let found = mutations(&request).unwrap();
        let mut ids = found.first().unwrap().ids();
        ids.sort_unstable();
        assert_eq!(ids, ["A", "B", "C"]);
    }

    proptest! {
        #[test]
        fn no_text_causes_a_panic(query in r#"(mutation|query|[{}()\[\]:$@=!#"\\ \né.a1]){0,40}"#) {
            names(&query);
        }
    }
}
