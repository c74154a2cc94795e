//! A diff as text.

use std::io::{self, Write};

use pinfold_policy::text::counted;

use super::{Diff, Item};

#[derive(Clone, Copy)]
pub struct Style {
    pub colour: bool,
    pub form: Form,
    /// Whether git's own files are shown one by one.
    pub git: bool,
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
    pub fn write(&self, out: &mut impl Write, items: &[Item], style: Style) -> io::Result<()> {
        let shown = || items.iter().filter(|item| !item.is_implied && (style.git || !item.git));
        for item in shown() {
            let code = match item.change {
                "added" => GREEN,
                "deleted" => RED,
                _ => YELLOW,
            };
            let line = if style.form == Form::Plan { item.step() } else { item.line() };
            write_line(out, &line, style.colour.then_some(code))?;
        }
        let of_git = items.iter().filter(|item| item.git && !item.is_implied).count();
        if of_git > 0 && !style.git {
            let mark = if style.form == Form::Plan { "revert" } else { "M" };
            let line = format!("{mark} .git/ ({} of git's own)", counted(of_git, "file"));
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
