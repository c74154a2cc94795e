//! A diff as text.

use std::collections::BTreeMap;
use std::io::{self, Write};

use pinfold_policy::text::{counted, visible};

use super::{Diff, Item};

#[derive(Clone, Copy)]
pub struct Style {
    pub colour: bool,
    pub form: Form,
    /// Whether git's own files are shown one by one.
    pub git: bool,
    /// Whether branches, tags, stashes and the index are shown.
    pub refs: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Form {
    List,
    /// The list, and then the patches.
    Patches,
    /// A list of what an undo is to do.
    Plan,
}

const BOLD: &str = "1";
const RED: &str = "31";
const GREEN: &str = "32";
const YELLOW: &str = "33";
const CYAN: &str = "36";

fn colour_of(change: &str) -> &'static str {
    match change {
        "added" => GREEN,
        "deleted" => RED,
        _ => YELLOW,
    }
}

fn write_line(out: &mut impl Write, line: &str, colour: Option<&str>) -> io::Result<()> {
    match colour {
        Some(code) => writeln!(out, "\x1b[{code}m{line}\x1b[m"),
        None => writeln!(out, "{line}"),
    }
}

/// Writes the patch of one file.
pub fn write_patch(out: &mut impl Write, patch: &str, colour: bool) -> io::Result<()> {
    let mut is_in_header = true;
    patch.lines().try_for_each(|line| {
        is_in_header &= !line.starts_with("@@");
        let code = match line.as_bytes().first() {
            _ if is_in_header => Some(BOLD),
            Some(b'@') => Some(CYAN),
            Some(b'+') => Some(GREEN),
            Some(b'-') => Some(RED),
            _ => None,
        };
        write_line(out, line, code.filter(|_| colour))
    })
}

impl Diff {
    /// A line for each file and ref, as many as a message has room for. Safe to show.
    pub fn brief_lines(&self, most: usize) -> Vec<String> {
        let files = self.items().into_iter().filter(Item::is_listed).map(|item| item.line());
        let mut lines: Vec<_> =
            self.git_items().iter().flat_map(|item| item.lines(false)).collect();
        lines.splice(..0, files);
        let more = lines.len().saturating_sub(most);
        lines.truncate(most);
        lines.extend((more > 0).then(|| format!("and {more} more")));
        lines
    }

    pub fn write(&self, out: &mut impl Write, items: &[Item], style: Style) -> io::Result<()> {
        let shown = || items.iter().filter(|item| !item.is_implied && (style.git || !item.git));
        for item in shown().filter(|item| !item.is_repeat) {
            let line = if style.form == Form::Plan { item.step() } else { item.line() };
            write_line(out, &line, style.colour.then_some(colour_of(item.change)))?;
        }
        let git_items = if style.refs { self.git_items() } else { Vec::new() };
        for item in &git_items {
            for line in item.lines(style.form == Form::Plan) {
                write_line(out, &line, style.colour.then_some(colour_of(item.change)))?;
            }
        }
        let mut of_git = BTreeMap::<&str, usize>::new();
        for item in items.iter().filter(|item| item.git && !item.is_implied && !style.git) {
            let end = item.path.find(".git/").map_or(item.path.len(), |start| start + ".git".len());
            *of_git.entry(item.path.get(..end).unwrap_or_default()).or_default() += 1;
        }
        of_git
            .retain(|directory, _| !git_items.iter().any(|item| item.path.starts_with(directory)));
        for (directory, count) in of_git {
            let mark = if style.form == Form::Plan { "revert" } else { "M" };
            let line =
                format!("{mark} {}/ ({} of git's own)", visible(directory), counted(count, "file"));
            write_line(out, &line, style.colour.then_some(YELLOW))?;
        }
        for item in shown().filter(|_| style.form == Form::Patches) {
            let patch = self.patch(item).map_err(io::Error::other)?;
            if !patch.is_empty() {
                writeln!(out)?;
                write_patch(out, &patch, style.colour)?;
            }
        }
        Ok(())
    }
}
