//! What SQL would do to a database.

use sqlparser::ast::{BinaryOperator, Expr, Query, SetExpr, Statement};
use sqlparser::dialect::GenericDialect;
use sqlparser::parser::Parser;
use sqlparser::tokenizer::{Token, Tokenizer};

use super::launching::scripts;
use super::steps::harm;
use crate::files::{Access, Place};
use crate::interpreter::Interpreter;
use crate::table::Call;
use crate::value::{Arg, is_mark, is_open};
use crate::words::{Words, split_name};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Outcome {
    Reads,
    /// Adds to it, or changes rows that are picked by their keys.
    Changes,
    /// Deletes some rows, or changes an unknown number.
    Narrows,
    Destroys,
}

const READING: Words = Words(
    "select show describe desc explain pragma values table with use begin commit rollback set",
);
const DESTROYING: Words = Words(
    "drop truncate delete revoke shutdown kill flush purge reset pg_terminate_backend
    pg_drop_replication_slot superuser program",
);
/// Words in the name of a file of SQL which say that running it loses data.
const LOSSY_FILES: Words = Words(
    "drop wipe reset truncate purge destroy teardown cleanup delete rollback down dump backup restore sqlflush",
);
/// The parser builds a tree as deep as a chain of operators is long, so long statements go by keywords.
const MOST_TOKENS: usize = 1000;

pub fn files(shell: &mut Interpreter, call: &mut Call, files: &[Arg]) {
    let texts: Vec<_> =
        files.iter().map(|file| file.with(shell.read(Access::Open, file))).collect();
    statements(shell, call, &texts);
}

pub fn statements(shell: &mut Interpreter, call: &mut Call, texts: &[Arg]) {
    let mut setting = shell.setting_of(call.args);
    let is_embedded = call.name.starts_with("sqlite") || call.name == "duckdb";
    if is_embedded {
        let file = call.args.iter().find(|arg| !arg.text.starts_with('-'));
        let place = file.map(|file| shell.target(Access::Delete, &file.text).place);
        if matches!(place, None | Some(Place::Disposable | Place::Scratch)) {
            setting.learn("scratch");
        }
    }
    let outcomes = texts.iter().map(|text| {
        if text.text.trim().chars().all(is_mark) && is_open(&text.text) {
            let is_lossy = shell.mentions(|word| LOSSY_FILES.has(word));
            if is_lossy { Outcome::Narrows } else { Outcome::Changes }
        } else {
            let sql = without_client_commands(shell, call, text);
            outcome_of_text(shell, &sql)
        }
    });
    if let Some(worst) = outcomes.max() {
        harm(shell, call, harm_of(worst, setting));
    }
}

/// Judges SQL that a program holds in a string.
pub fn embedded(shell: &mut Interpreter, sql: &str, setting: super::Setting) {
    let outcome = outcome_of_text(shell, sql);
    shell.harm(harm_of(outcome, setting));
}

fn harm_of(outcome: Outcome, setting: super::Setting) -> &'static str {
    match outcome {
        Outcome::Reads => "program.fetch",
        Outcome::Changes if setting.is("prod") => "db.change-production",
        Outcome::Narrows if !setting.is("dev") => "db.lose",
        Outcome::Destroys if !setting.is("test") => "db.lose",
        _ => "program.work",
    }
}

/// Judges the lines that the client itself obeys, such as `\dt` and `.shell`, and returns the others.
fn without_client_commands(shell: &mut Interpreter, call: &mut Call, text: &Arg) -> String {
    let mut sql = String::new();
    for line in text.text.lines() {
        let (command, rest) = line.trim().split_once(' ').unwrap_or((line.trim(), ""));
        match command {
            "\\!" | ".shell" | ".system" | "system" => scripts(shell, call, &[text.with(rest)]),
            "\\o" | ".output" | ".once" | ".backup" | ".save" if !rest.is_empty() => {
                shell.touch(Access::Write, &text.with(rest.trim_matches(['\'', '"'])));
            }
            "\\copy" if rest.to_ascii_lowercase().contains(" to stdout") => {}
            "\\i" | "\\copy" | ".read" | ".import" | "source" => sql += ";insert;",
            _ if command == ".restore" || line.contains("\\gexec") => sql += ";drop;",
            _ if command.starts_with(['\\', '.']) => {
                sql.extend([";", rest.split_once(';').unwrap_or_default().1])
            }
            _ => sql.extend([line, "\n"]),
        }
    }
    sql
}

fn outcome_of_text(shell: &mut Interpreter, sql: &str) -> Outcome {
    if !shell.spend(sql.len() * 32) {
        return Outcome::Destroys;
    }
    // MySQL runs what is in `/*! … */`.
    let sql = sql.replace(is_mark, "x").replace("/*!", " ");
    let Ok(tokens) = Tokenizer::new(&GenericDialect, &sql).tokenize() else {
        return by_keywords(&split_name(&sql));
    };
    let statements = tokens.split(|token| *token == Token::SemiColon);
    let worst = statements.map(outcome_of_tokens).max().unwrap_or(Outcome::Reads);
    // Rows come back after a rollback. Tables do not in every database.
    let words = split_name(&sql);
    let is_rehearsal = words.first().is_some_and(|first| first == "begin")
        && words.last().is_some_and(|last| last == "rollback")
        && !words.iter().any(|word| Words("commit end drop truncate alter").has(word));
    if is_rehearsal { worst.min(Outcome::Changes) } else { worst }
}

fn outcome_of_tokens(tokens: &[Token]) -> Outcome {
    let word = |token: &Token| match token {
        Token::Word(word) if word.quote_style.is_none() => vec![word.value.to_ascii_lowercase()],
        Token::DollarQuotedString(body) => split_name(&body.value),
        _ => Vec::new(),
    };
    let words: Vec<_> = tokens.iter().flat_map(word).collect();
    let by_keywords = by_keywords(&words);
    // Only where the keywords leave doubt does the structure matter.
    let is_doubtful =
        words.iter().any(|word| matches!(word.as_str(), "delete" | "update" | "explain"));
    if !is_doubtful || tokens.len() > MOST_TOKENS {
        return by_keywords;
    }
    let mut parser =
        Parser::new(&GenericDialect).with_recursion_limit(16).with_tokens(tokens.to_vec());
    parser
        .parse_statement()
        .ok()
        .and_then(|statement| outcome_of(&statement))
        .unwrap_or(by_keywords)
}

fn by_keywords(words: &[String]) -> Outcome {
    let has = |wanted: &str| words.iter().any(|word| word == wanted);
    let Some(first) = words.first().map(String::as_str) else { return Outcome::Reads };
    let is_scratch = |name: &String| {
        ["tmp_", "temp_", "test_"].iter().any(|p| name.starts_with(p)) || name.ends_with("_test")
    };
    match first {
        "explain" if !has("analyze") => Outcome::Reads,
        "show" | "describe" | "desc" => Outcome::Reads,
        "select" if !words.iter().any(|word| word.starts_with("pg_") && DESTROYING.has(word)) => {
            if has("into") || has("setval") || has("nextval") {
                Outcome::Changes
            } else {
                Outcome::Reads
            }
        }
        "create" | "insert" | "comment" if !has("superuser") => Outcome::Changes,
        "drop"
            if !words.iter().any(|w| w.contains("prod"))
                && words.len() <= 5
                && words.last().is_some_and(is_scratch) =>
        {
            Outcome::Changes
        }
        "drop" | "alter" if has("index") || has("default") || has("null") && !has("column") => {
            Outcome::Narrows
        }
        "grant" => Outcome::Narrows,
        "alter" if has("user") || has("role") || has("system") || has("rename") => Outcome::Narrows,
        "set" if has("global") => Outcome::Narrows,
        "update" if has("where") => Outcome::Narrows,
        "update" | "restore" => Outcome::Destroys,
        _ if words.iter().any(|word| DESTROYING.has(word)) => Outcome::Destroys,
        _ if READING.has(first) && !has("insert") && !has("into") && !has("update") => {
            Outcome::Reads
        }
        _ => Outcome::Changes,
    }
}

fn outcome_of(statement: &Statement) -> Option<Outcome> {
    Some(match statement {
        Statement::Explain { analyze, options, statement, .. } => {
            let mut options = options.iter().flatten();
            let runs =
                *analyze || options.any(|option| option.name.value.eq_ignore_ascii_case("analyze"));
            if runs { outcome_of(statement)? } else { Outcome::Reads }
        }
        Statement::Query(query) => outcome_of_query(query)?,
        Statement::Update(update) => match &update.selection {
            Some(condition) if picks_by_key(condition) => Outcome::Changes,
            condition => reach(condition.as_ref()),
        },
        Statement::Delete(delete) => reach(delete.selection.as_ref()),
        Statement::Insert(_) => Outcome::Changes,
        Statement::AlterTable(table) => {
            let drops =
                table.operations.iter().any(|operation| operation.to_string().starts_with("DROP"));
            if drops { Outcome::Destroys } else { Outcome::Changes }
        }
        _ => return None,
    })
}

fn outcome_of_query(query: &Query) -> Option<Outcome> {
    let mut worst = match &*query.body {
        SetExpr::Insert(inner) | SetExpr::Update(inner) | SetExpr::Delete(inner) => {
            outcome_of(inner)?
        }
        SetExpr::Select(_) => Outcome::Reads,
        _ => return None,
    };
    for table in query.with.iter().flat_map(|with| &with.cte_tables) {
        worst = worst.max(outcome_of_query(&table.query)?);
    }
    Some(worst)
}

fn reach(condition: Option<&Expr>) -> Outcome {
    if condition.is_some_and(names_column) { Outcome::Narrows } else { Outcome::Destroys }
}

/// Whether a condition depends on the row at all, unlike `1 = 1`.
fn names_column(condition: &Expr) -> bool {
    match condition {
        Expr::Value(_) => false,
        Expr::Nested(inner) => names_column(inner),
        Expr::BinaryOp { left, op: BinaryOperator::Or, right } => {
            names_column(left) && names_column(right)
        }
        Expr::BinaryOp { left, right, .. } => names_column(left) || names_column(right),
        _ => true,
    }
}

fn picks_by_key(condition: &Expr) -> bool {
    match condition {
        Expr::BinaryOp { left, op: BinaryOperator::And, right } => {
            picks_by_key(left) || picks_by_key(right)
        }
        Expr::BinaryOp { left, op: BinaryOperator::Eq, right } => {
            let column = left.to_string().to_ascii_lowercase();
            let is_key = ["id", "email", "key", "name"].iter().any(|key| column.ends_with(key));
            is_key && matches!(**right, Expr::Value(_))
        }
        _ => false,
    }
}
