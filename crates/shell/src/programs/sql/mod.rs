//! What SQL would do to a database.

mod statement;
mod tokens;

use pinfold_policy::Tier;
use statement::{Outcome, by_keywords};
use tokens::{Dialect, Token};

use super::shells::scripts;
use super::steps::harm;
use crate::files::{Access, Place};
use crate::interpreter::Interpreter;
use crate::table::Call;
use crate::value::{Arg, is_mark, is_open};
use crate::words::{Words, split_name};

/// Words in the name of a file of SQL which say that running it loses data.
const LOSSY_FILES: Words = Words(
    "drop wipe reset truncate purge destroy teardown cleanup delete rollback down dump backup restore sqlflush",
);

pub fn files(shell: &mut Interpreter, call: &mut Call, files: &[Arg]) {
    let texts: Vec<_> =
        files.iter().map(|file| file.with(shell.read(Access::Open, file))).collect();
    statements(shell, call, &texts);
}

pub fn statements(shell: &mut Interpreter, call: &mut Call, texts: &[Arg]) {
    let mut deployment = shell.deployment_of(call.args);
    let is_embedded = call.name.starts_with("sqlite") || call.name == "duckdb";
    if is_embedded {
        let file = call.args.iter().find(|arg| !arg.text.starts_with('-'));
        let place = file.map(|file| shell.target(Access::Delete, &file.text).place);
        if matches!(place, None | Some(Place::Disposable | Place::Scratch)) {
            deployment.learn("scratch");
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
        harm(shell, call, harm_of(worst, deployment));
    }
}

/// Judges SQL that a program holds in a string.
pub fn embedded(shell: &mut Interpreter, sql: &str, deployment: super::Deployment) {
    let outcome = outcome_of_text(shell, sql);
    shell.harm(harm_of(outcome, deployment));
}

/// The least tier of a tool that runs this SQL on a database of which nothing is known.
pub fn sql_tier(sql: &str) -> Tier {
    /// Longer text is not read.
    const LONGEST: usize = 1 << 20;
    match if sql.len() > LONGEST { Outcome::Destroys } else { outcome_of(sql) } {
        Outcome::Reads => Tier::Passive,
        Outcome::Changes => Tier::Privileged,
        Outcome::Narrows | Outcome::Destroys => Tier::Dangerous,
    }
}

fn harm_of(outcome: Outcome, deployment: super::Deployment) -> &'static str {
    match outcome {
        Outcome::Reads => "program.fetch",
        Outcome::Changes if deployment.is("prod") => "db.change-production",
        Outcome::Narrows if !deployment.is("dev") => "db.lose",
        Outcome::Destroys if !deployment.is("test") => "db.lose",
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
    if shell.spend(sql.len() * 32) { outcome_of(sql) } else { Outcome::Destroys }
}

fn outcome_of(sql: &str) -> Outcome {
    // MySQL runs what is in `/*! … */`.
    let sql = sql.replace(is_mark, "x").replace("/*!", " ").to_ascii_lowercase();
    let words = split_name(&sql);
    let read_as = |dialect| {
        let tokens = tokens::of(&sql, dialect)?;
        tokens.split(|token| *token == Token::Sign(';')).map(statement::outcome).max()
    };
    let Some(standard) = read_as(Dialect::Standard) else { return by_keywords(&words) };
    let mysql = sql.contains(['\\', '#']).then(|| read_as(Dialect::MySql)).flatten();
    let worst = standard.max(mysql.unwrap_or(standard));
    // Rows come back after a rollback. Tables do not in every database.
    let is_rehearsal = words.first().is_some_and(|first| first == "begin")
        && words.last().is_some_and(|last| last == "rollback")
        && !words.iter().any(|word| Words("commit end drop truncate alter").has(word));
    if is_rehearsal { worst.min(Outcome::Changes) } else { worst }
}

#[cfg(test)]
mod tests {
    use super::Outcome::{Changes, Destroys, Narrows, Reads};
    use super::outcome_of;

    #[test]
    fn a_statement_is_judged_by_the_rows_that_it_can_reach() {
        let cases = [
            ("SELECT 'drop', \"delete\" FROM t FOR UPDATE -- truncate", Reads),
            ("EXPLAIN DELETE FROM t", Reads),
            ("EXPLAIN (ANALYZE, BUFFERS) DELETE FROM t", Destroys),
            ("UPDATE t SET a = 1 WHERE t.id = $1 AND b > 2 RETURNING *", Changes),
            ("UPDATE t SET a = 1 WHERE name = 'O''Hara'", Changes),
            ("UPDATE t SET a = 1 WHERE id = 1 OR b", Narrows),
            ("UPDATE t SET a = (SELECT b FROM u WHERE id = 1)", Destroys),
            ("DELETE FROM t WHERE (a < 3 AND 1 = 1)", Narrows),
            ("DELETE FROM t WHERE a < 3 OR (1 = 1)", Destroys),
            ("DELETE FROM t WHERE true RETURNING id", Destroys),
            ("WITH a AS (SELECT 1), b (c) AS MATERIALIZED (DELETE FROM t) SELECT 1", Destroys),
            ("WITH a AS (SELECT 1) UPDATE t SET b = 1 WHERE id = 2", Changes),
            ("ALTER TABLE t ADD FOREIGN KEY (a) REFERENCES u ON DELETE CASCADE", Changes),
            ("ALTER TABLE t DELETE WHERE 1", Destroys),
            ("DO $x$ BEGIN DROP TABLE t; END $x$", Destroys),
            (r"SELECT 'C:\', 'drop'", Reads),
            (r"SELECT '\''; DROP TABLE t; -- '", Destroys),
            ("SELECT 1 # it's\n; DROP TABLE t; # '", Destroys),
        ];
        for (sql, expected) in cases {
            assert_eq!(outcome_of(sql), expected, "{sql}");
        }
    }
}
