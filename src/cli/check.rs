//! `pinfold check`.

use std::ffi::OsString;
use std::io::{self, BufRead, BufReader, IsTerminal, Read, Write};
use std::ops::Range;
use std::os::unix::ffi::OsStringExt;
use std::process::ExitCode;

use crate::{Call, Checker, Explanation, Guard, Verdict};
use pinfold_policy::text::{shell_word, visible};
use pinfold_shell::syntax::MAX_BYTES;
use pinfold_supervisor::say;
use serde::Deserialize;

use super::flags::JudgingFlags;
use super::{Outcome, output};

/// Room for the longest command with every byte escaped.
const LONGEST_LINE: u64 = 8 * MAX_BYTES as u64;
/// How many characters of a line are shown before and after the start of the part at fault.
const SHOWN: usize = 100;

#[derive(clap::Args)]
#[command(after_help = "Exits 0 to allow, 1 to deny and 3 to ask. With --batch, exits 0.")]
pub struct Args {
    #[command(flatten)]
    flags: JudgingFlags,
    /// Print the verdict as a JSON object
    #[arg(long)]
    json: bool,
    /// Read lines of {"command": "…"}, and answer each with a line of JSON
    #[arg(long, conflicts_with = "command")]
    batch: bool,
    /// The command as one argument, or as its words; `-` reads it from the input
    #[arg(required_unless_present = "batch", trailing_var_arg = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

pub fn main(args: Args) -> Outcome {
    let (named, flags) = args.flags.into_layers();
    let guard = Guard::with_flags(named.as_deref(), flags)?;
    for line in &guard.policy().notices {
        say(line);
    }
    let checker = guard.checker();
    if args.batch {
        batch(&checker)?;
        return Ok(ExitCode::SUCCESS);
    }
    let command = command_text(args.command)?;
    let explanation = judge(&checker, command.as_deref().map_err(|why| why.to_string()));
    let text = explained(command.as_deref().unwrap_or_default(), &explanation);
    // The status is the verdict, even if nobody reads the rest.
    if let Err(error) = output::result(args.json, &explanation, &text)
        && !output::reader_left(&error)
    {
        return Err(error.into());
    }
    Ok(ExitCode::from(match explanation.verdict {
        Verdict::Allow => 0,
        Verdict::Deny => 1,
        Verdict::Ask => 3,
    }))
}

fn command_text(words: Vec<OsString>) -> io::Result<Result<String, &'static str>> {
    let mut words: Vec<_> = words.into_iter().map(OsString::into_vec).collect();
    if let [only] = words.as_mut_slice()
        && only == b"-"
    {
        only.clear();
        io::stdin().take(LONGEST_LINE).read_to_end(only)?;
    }
    let words: Result<Vec<_>, _> = words.into_iter().map(String::from_utf8).collect();
    Ok(words.map_err(|_| "it is not UTF-8 text").map(|words| match words.as_slice() {
        [only] => only.clone(),
        _ => words.iter().map(|word| shell_word(word)).collect::<Vec<_>>().join(" "),
    }))
}

fn judge(checker: &Checker, command: Result<&str, String>) -> Explanation {
    checker.check(&command.map_or_else(Call::Unreadable, |command| Call::Shell(command.into())))
}

fn batch(checker: &Checker) -> io::Result<()> {
    #[derive(Deserialize)]
    struct Line {
        command: String,
    }
    let mut input = BufReader::with_capacity(1 << 16, io::stdin());
    let mut out = output::stdout();
    let mut line = Vec::new();
    loop {
        // A caller may be waiting for this answer before it sends the next line.
        if !input.buffer().contains(&b'\n') {
            out.flush()?;
        }
        line.clear();
        let length = input.by_ref().take(LONGEST_LINE).read_until(b'\n', &mut line)?;
        let text = line.strip_prefix(b"\xef\xbb\xbf").unwrap_or(&line).trim_ascii();
        let parsed = if length == 0 {
            return out.flush();
        } else if length as u64 == LONGEST_LINE && !line.ends_with(b"\n") {
            input.skip_until(b'\n')?;
            Err(format!("the command is longer than {} KiB", MAX_BYTES / 1024))
        } else if text.is_empty() {
            continue;
        } else {
            let wanted = r#"each line must be like {"command": "ls"}"#;
            serde_json::from_slice::<Line>(text).map_err(|error| format!("{wanted} ({error})"))
        };
        let command = parsed.as_ref().map(|line| line.command.as_str()).map_err(String::clone);
        output::json_line(&mut out, &judge(checker, command))?;
    }
}

fn explained(command: &str, explanation: &Explanation) -> String {
    let Explanation { verdict, tier, rule, reason, remedy, safer, span } = explanation;
    let (bold, plain) = if io::stdout().is_terminal() { ("\x1b[1m", "\x1b[0m") } else { ("", "") };
    let mut text = format!("{bold}{verdict}{plain}: it {}", visible(reason));
    if *verdict != Verdict::Allow {
        text.extend(span.clone().and_then(|span| underlined(command, span)));
    }
    text += &format!("\n  rule:  {rule} ({tier})");
    text.extend(safer.iter().map(|safer| format!("\n  safer: {}", visible(safer))));
    text.extend(remedy.iter().map(|remedy| format!("\n  allow: {}", visible(remedy))));
    text
}

/// The line on which `span` starts, with that part marked.
fn underlined(command: &str, span: Range<usize>) -> Option<String> {
    let before = command.get(..span.start)?.rsplit('\n').next()?;
    let rest = command.get(span.start..)?.lines().next().unwrap_or_default();
    let before = before.get(before.ceil_char_boundary(before.len().saturating_sub(SHOWN))..)?;
    let rest = rest.get(..rest.floor_char_boundary(SHOWN))?;
    let fault = rest.get(..span.len()).unwrap_or(rest);
    let width = |text: &str| visible(text).chars().count();
    let indent = " ".repeat(width(before));
    let marks = "^".repeat(width(fault).max(1));
    Some(format!("\n\n    {}{}\n    {indent}{marks}", visible(before), visible(rest)))
}
