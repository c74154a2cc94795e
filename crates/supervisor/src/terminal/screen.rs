//! What the command has done to the screen, so that it can be undone at the end and put back after a question.

use std::collections::{BTreeSet, VecDeque};
use std::fmt::Write;

use pinfold_plumbing::escapes::{Piece, Splitter};
use rustix::termios::Winsize;

use super::paint::paint;

/// Private modes that are off in a shell: cursor keys, reverse video, mouse, focus, paste, held updates, reports.
const OFF_BY_DEFAULT: [u16; 15] =
    [1, 5, 6, 9, 1000, 1002, 1003, 1004, 1005, 1006, 1015, 2004, 2026, 2031, 2048];
/// Wrapping and the cursor.
const ON_BY_DEFAULT: [u16; 2] = [7, 25];
const ALTERNATE_SCREEN: [u16; 3] = [47, 1047, 1049];
/// Plain colours, the ordinary character set and no open link.
const PLAIN_PEN: &str = "\x1b[m\x1b(B\x0f\x1b]8;;\x1b\\";
const PEN_CHANGES: usize = 8;
const LONGEST_PEN: usize = 128;
const LARGEST_SIDE: u16 = 1000;

#[derive(Default)]
pub(super) struct Screen {
    splitter: Splitter,
    state: State,
}

#[derive(Default)]
struct State {
    /// Columns and rows.
    size: (usize, usize),
    /// The modes that differ from their default.
    flipped: BTreeSet<u16>,
    /// How many entries the command has pushed on the keyboard protocol's stack.
    keyboards: u16,
    /// The sequences that set the scrolling region and xterm's modified keys, while those are in force.
    region: Option<String>,
    modified_keys: Option<String>,
    /// The latest sequences that set colours and styles.
    pen: VecDeque<String>,
    /// A copy of the alternate screen while it is shown. The terminal itself keeps the main one.
    alternate: Option<avt::Terminal>,
}

impl Screen {
    /// Follows the command's output, and returns what to show of it.
    pub fn pass(&mut self, output: &[u8]) -> Vec<u8> {
        let mut shown = Vec::with_capacity(output.len());
        self.splitter.split(output, |piece| {
            let (bytes, is_drawn) = match piece {
                Piece::Text(text) => (text, true),
                Piece::Sequence(sequence) if reads_from_the_desktop(sequence) => return,
                Piece::Sequence(sequence) => {
                    (sequence, self.state.follow(&String::from_utf8_lossy(sequence)))
                }
            };
            shown.extend_from_slice(bytes);
            if let Some(copy) = self.state.alternate.as_mut().filter(|_| is_drawn) {
                copy.feed(&*String::from_utf8_lossy(bytes));
            }
        });
        shown
    }

    pub fn resize(&mut self, size: Winsize) {
        let side = |cells: u16, usual| {
            usize::from(if cells == 0 { usual } else { cells.clamp(2, LARGEST_SIDE) })
        };
        let columns = side(size.ws_col, 80);
        let rows = side(size.ws_row, 24);
        self.state.size = (columns, rows);
        if let Some(copy) = &mut self.state.alternate {
            copy.resize(columns, rows);
        }
    }

    pub fn clear_for_question(&self) -> String {
        let enter = if self.state.alternate.is_some() { "" } else { "\x1b[?1049h" };
        let keys = if self.state.keyboards > 0 { "\x1b[>0u" } else { "" };
        format!("{enter}{}{keys}\x1b[r{PLAIN_PEN}\x1b[H\x1b[2J", self.state.modes(false))
    }

    pub fn restore_after_question(&self) -> String {
        let state = &self.state;
        let keys = if state.keyboards > 0 { "\x1b[<u" } else { "" };
        let region = state.region.as_deref().unwrap_or_default();
        let picture = match &state.alternate {
            Some(copy) => format!(
                "\x1b[H\x1b[2J{region}{}{}",
                paint(copy),
                String::from_iter(state.pen.clone())
            ),
            None => format!("{region}\x1b[?1049l"),
        };
        format!("{keys}\x1b[m{}{picture}", state.modes(true))
    }

    /// What puts the terminal back as a shell expects it. Nothing, after a command that cleaned up.
    pub fn leave(&self) -> String {
        let state = &self.state;
        let when = |condition: bool, sequence| if condition { sequence } else { "" };
        [
            when(state.keyboards > 0, "\x1b[<99u"),
            when(state.region.is_some(), "\x1b7\x1b[r\x1b8"),
            when(state.alternate.is_some(), "\x1b[?1049l"),
            when(state.pen.back().is_some_and(|last| !is_reset(last)), "\x1b[m"),
            &state.modes(false),
        ]
        .concat()
    }
}

impl State {
    /// Notes what a sequence changes. Returns whether the copy of the screen should get it.
    fn follow(&mut self, sequence: &str) -> bool {
        if sequence == "\x1bc" {
            *self = Self { size: self.size, ..Self::default() };
        }
        let Some(body) = sequence.strip_prefix("\x1b[") else { return true };
        let mut characters = body.chars();
        let last = characters.next_back();
        let parameters = characters.as_str();
        let marker = parameters.chars().next().filter(|first| "<=>?".contains(*first));
        let mut numbers = parameters
            .trim_start_matches(['<', '=', '>', '?'])
            .split(';')
            .map(|n| n.parse::<u16>().ok());
        match (marker, last) {
            (Some('?'), Some(last @ ('h' | 'l'))) => {
                for mode in numbers.clone().flatten() {
                    self.switch(mode, last == 'h');
                }
                return !numbers.flatten().any(|mode| ALTERNATE_SCREEN.contains(&mode));
            }
            (Some('>'), Some('u')) => self.keyboards = self.keyboards.saturating_add(1),
            (Some('<'), Some('u')) => {
                self.keyboards =
                    self.keyboards.saturating_sub(numbers.next().flatten().unwrap_or(1))
            }
            (Some('>'), Some('m')) if numbers.next() == Some(Some(4)) => {
                self.modified_keys =
                    (numbers.next().flatten() > Some(0)).then(|| sequence.to_owned());
            }
            (None, Some('r')) => {
                let top = numbers.next().flatten();
                let bottom = numbers.next().flatten();
                let is_partial = top > Some(1)
                    || bottom.is_some_and(|row| row > 0 && usize::from(row) < self.size.1);
                self.region = is_partial.then(|| sequence.to_owned());
            }
            (None, Some('m')) if sequence.len() < LONGEST_PEN => {
                self.pen.push_back(sequence.to_owned());
                self.pen.drain(..self.pen.len().saturating_sub(PEN_CHANGES));
            }
            _ => {}
        }
        true
    }

    fn switch(&mut self, mode: u16, on: bool) {
        if ALTERNATE_SCREEN.contains(&mode) {
            let (columns, rows) = self.size;
            let blank = || avt::Terminal::new(columns, rows).ok();
            self.alternate = if on { self.alternate.take().or_else(blank) } else { None };
        }
        let is_flipped =
            if on { OFF_BY_DEFAULT.contains(&mode) } else { ON_BY_DEFAULT.contains(&mode) };
        if is_flipped {
            self.flipped.insert(mode);
        } else {
            self.flipped.remove(&mode);
        }
    }

    /// Sets every changed mode as the command had it, or back to its default.
    fn modes(&self, as_changed: bool) -> String {
        let mut sequences = String::new();
        for mode in &self.flipped {
            let _ = write!(
                sequences,
                "\x1b[?{mode}{}",
                if ON_BY_DEFAULT.contains(mode) != as_changed { 'h' } else { 'l' }
            );
        }
        if let Some(modified_keys) = &self.modified_keys {
            sequences.push_str(if as_changed { modified_keys } else { "\x1b[>4;0m" });
        }
        sequences
    }
}

/// Resetting only the colour or style that was set is as common as resetting all.
fn is_reset(pen: &str) -> bool {
    let last =
        pen.trim_end_matches('m').rsplit([';', '[']).next().and_then(|number| number.parse().ok());
    matches!(last, None | Some(0 | 22..=29 | 39 | 49))
}

/// Whether a sequence asks the terminal for the clipboard or a file, which it would type into the sandbox.
fn reads_from_the_desktop(sequence: &[u8]) -> bool {
    let Some(command) = sequence.strip_prefix(b"\x1b]") else { return false };
    // Terminals skip control characters and leading zeros here.
    let digits = command
        .iter()
        .filter(|byte| !byte.is_ascii_control())
        .take_while(|byte| byte.is_ascii_digit());
    match digits
        .fold(0u32, |number, digit| number.wrapping_mul(10).wrapping_add(u32::from(digit - b'0')))
    {
        52 => command.contains(&b'?'),
        5113 | 5522 => true,
        _ => false,
    }
}
