//! A preview as lines for a terminal.

use pinfold_ledger::{Field, Preview};
use pinfold_policy::Tier;

/// Text attributes, as the parameters of an SGR sequence.
#[derive(Clone, Copy)]
pub struct Style(&'static str);

impl Style {
    /// Neither colour nor weight.
    pub const PLAIN: Self = Self("0");
    pub const BOLD: Self = Self("1");
    pub const DIM: Self = Self("2");
    pub const RED: Self = Self("1;31");
    pub const GREEN: Self = Self("32");
    pub const YELLOW: Self = Self("1;33");

    /// The text between the escapes that begin and end this style.
    pub fn paint(self, text: &str) -> String {
        format!("\x1b[{}m{text}\x1b[0m", self.0)
    }
}

const LABEL_WIDTH: usize = 10;

/// Lays a preview out for a terminal of `columns`. Every line that the agent chose, wrapped ones
/// too, stands behind a bar, so that none can pass for Pinfold's own words.
pub fn lines(preview: &Preview, id: &str, columns: usize, with_scope: bool) -> Vec<String> {
    let width = columns.max(LABEL_WIDTH + 10);
    let alarm = if preview.tier == Tier::Dangerous { Style::RED } else { Style::YELLOW };
    let mut lines = vec![format!("{} {}", alarm.paint("pinfold asks"), Style::DIM.paint(id))];
    lines.extend(wrap(&preview.headline, width).iter().map(|line| Style::BOLD.paint(line)));
    lines.push(String::new());
    let quoted = |text: &str, style: Style| {
        let bar = |line: String| format!("  {} {}", alarm.paint("│"), style.paint(&line));
        wrap(text, width - 5).into_iter().map(bar).collect::<Vec<_>>()
    };
    lines.extend(quoted(&preview.target, Style::BOLD));
    for field in preview.fields.iter().filter(|field| field.is_argument) {
        let gap = if field.text.contains('\n') { '\n' } else { ' ' };
        lines.extend(quoted(&format!("{}:{gap}{}", field.label, field.text), Style::PLAIN));
    }
    lines.push(String::new());
    for field in preview.fields.iter().filter(|field| !field.is_argument) {
        lines.extend(labelled(&field.label, &field.text, width));
    }
    if with_scope {
        lines.extend(labelled("Scope", &preview.scope, width));
    }
    lines
}

/// Lays out questions that get one answer. What they have in common is said once.
pub(crate) fn lines_of_all(previews: &[(String, Preview)], columns: usize) -> Vec<String> {
    let with_scope = |preview: &Preview| preview.choices.len() > 2;
    let [(id, first), others @ ..] = previews else { return Vec::new() };
    if others.is_empty() {
        return lines(first, id, columns, with_scope(first));
    }
    let is_common = |field: &Field| {
        let is_same = |other: &Field| {
            !other.is_argument && other.label == field.label && other.text == field.text
        };
        !field.is_argument && previews.iter().all(|(_, preview)| preview.fields.iter().any(is_same))
    };
    let mut all = vec![Style::YELLOW.paint(&format!("pinfold asks {} questions", previews.len()))];
    for (id, preview) in previews {
        let mut own = preview.clone();
        own.fields.retain(|field| !is_common(field));
        let below_title = lines(&own, id, columns, with_scope(preview)).into_iter().skip(1);
        all.extend(below_title.filter(|line| !line.is_empty()));
    }
    for field in first.fields.iter().filter(|field| is_common(field)) {
        all.extend(labelled(&field.label, &field.text, columns));
    }
    all
}

fn labelled(label: &str, text: &str, columns: usize) -> Vec<String> {
    let labels = std::iter::once(label).chain(std::iter::repeat(""));
    let lines = wrap(text, columns.saturating_sub(LABEL_WIDTH + 1).max(8)).into_iter().zip(labels);
    lines.map(|(line, label)| Style::DIM.paint(&format!("{label:LABEL_WIDTH$}")) + &line).collect()
}

/// Breaks lines after a space where there is one, and drops nothing. Any character beyond ASCII is
/// taken to be two columns wide, so that no terminal wraps a line again.
fn wrap(text: &str, width: usize) -> Vec<String> {
    let columns = |c: char| if c.is_ascii() { 1 } else { 2 };
    let mut lines = Vec::new();
    for source in text.split('\n') {
        let mut line = String::new();
        let mut used = 0;
        for c in source.replace('\t', "    ").chars() {
            if used + columns(c) > width {
                let cut =
                    line.rfind(' ').map(|space| space + 1).filter(|cut| *cut > line.len() / 2);
                let rest = line.split_off(cut.unwrap_or(line.len()));
                lines.push(std::mem::replace(&mut line, rest));
                used = line.chars().map(columns).sum();
            }
            line.push(c);
            used += columns(c);
        }
        lines.push(line);
    }
    lines
}

/// The size of a terminal as columns and rows, or the usual one if it does not say.
pub fn size(terminal: impl std::os::fd::AsFd) -> (usize, usize) {
    match rustix::termios::tcgetwinsize(terminal) {
        Ok(size) if size.ws_col > 0 && size.ws_row > 0 => (size.ws_col.into(), size.ws_row.into()),
        _ => (80, 24),
    }
}
