//! The question in the run's own terminal.
//!
//! It appears while the person may be typing to the agent, and the agent may have asked the terminal
//! for replies. So input is discarded until it has been quiet for a moment, escape sequences never
//! count as letters, and an answer is a whole line.

use std::{
    io,
    os::fd::BorrowedFd,
    time::{Duration, Instant},
};

use pinfold_ledger::{Ask, Choice, Preview, READING_RISK, STANDING};
use pinfold_plumbing::messages::write_to_terminal;
use rustix::{
    io::Errno,
    termios::{QueueSelector, tcflush},
};

use crate::screen::{self, Style};

const QUIET: Duration = Duration::from_millis(300);
const LONGEST_ANSWER: usize = 40;

pub(crate) enum Reply {
    Choice(Choice),
    /// The person wants the questions one at a time.
    Singly,
    Later,
}

#[derive(Debug, PartialEq)]
enum Key {
    Letter(char),
    Enter,
    Erase,
    Cancel,
    /// By lines, or by pages.
    Scroll(isize),
    Page(isize),
    /// The start of a paste or of a string reply, which may hold any text and span several reads.
    Noise,
}

pub(crate) struct Dialogue<'a> {
    terminal: BorrowedFd<'a>,
    /// Each after the id of its ask. One answer is for all of them.
    previews: Vec<(String, Preview)>,
    deadline: Instant,
    /// The preview as laid out for a number of columns.
    layout: (usize, Vec<String>),
    top: usize,
    page_rows: usize,
    has_seen_end: bool,
    /// When input will start to count, if it has not yet.
    deaf_until: Option<Instant>,
    typed: String,
    /// A yes to a dangerous request, which still needs its confirmation.
    unconfirmed: Option<Choice>,
    hint: &'static str,
}

impl<'a> Dialogue<'a> {
    pub fn open(terminal: BorrowedFd<'a>, asks: &[Ask], deadline: Instant) -> io::Result<Self> {
        tcflush(terminal, QueueSelector::IFlush)?;
        Ok(Self {
            terminal,
            previews: asks.iter().map(|ask| (ask.id.clone(), ask.preview())).collect(),
            deadline,
            layout: (0, Vec::new()),
            top: 0,
            page_rows: 1,
            has_seen_end: false,
            deaf_until: Some(Instant::now() + QUIET),
            typed: String::new(),
            unconfirmed: None,
            hint: "",
        })
    }

    /// The countdown moves every second, which also picks up a new window size.
    pub fn next_draw(&self) -> Instant {
        self.deaf_until
            .unwrap_or_else(|| Instant::now() + Duration::from_secs(1))
            .min(self.deadline)
    }

    /// `held` is how many identical requests wait for this answer.
    pub fn draw(&mut self, held: usize) -> io::Result<()> {
        if self.deaf_until.take_if(|until| *until <= Instant::now()).is_some() {
            tcflush(self.terminal, QueueSelector::IFlush)?;
        }
        let (columns, rows) = screen::size(self.terminal);
        if self.layout.0 != columns {
            self.layout = (columns, screen::lines_of_all(&self.previews, columns));
        }
        let mut footer = self.footer(held);
        let body = &self.layout.1;
        self.page_rows = rows.saturating_sub(footer.len() + 1).max(1);
        self.top = self.top.min(body.len().saturating_sub(self.page_rows));
        let below = body.len().saturating_sub(self.top + self.page_rows);
        self.has_seen_end |= below == 0;
        let more = format!("… {below} more lines: Space or ↓ shows them");
        footer.insert(0, if below > 0 { Style::YELLOW.paint(&more) } else { String::new() });
        if self.deaf_until.is_some() {
            footer.truncate(1);
        }
        let shown = body.iter().skip(self.top).take(self.page_rows).chain(&footer);
        let text = shown.map(String::as_str).collect::<Vec<_>>().join("\x1b[K\r\n");
        write_to_terminal(self.terminal, format!("\x1b[H{text}\x1b[J").as_bytes())
    }

    /// The answers that every question takes.
    fn choices(&self) -> Vec<Choice> {
        let mut offers = self.previews.iter().map(|(_, preview)| &preview.choices);
        let mut common = offers.next().cloned().unwrap_or_default();
        for offer in offers {
            common.retain(|choice| offer.contains(choice));
        }
        common
    }

    fn confirmation(&self) -> Option<&'static str> {
        self.previews.iter().find_map(|(_, preview)| preview.confirmation)
    }

    fn footer(&self, held: usize) -> Vec<String> {
        let mut lines = Vec::new();
        let days = format!("for {} days", STANDING.as_secs() / 86_400);
        for choice in self.choices() {
            let (key, note) = match choice {
                Choice::Once if held > 1 => ('y', format!("one of {held} identical requests")),
                Choice::Once => ('y', String::new()),
                Choice::Run => ('r', String::new()),
                Choice::Always => ('a', days.clone()),
                Choice::Everywhere => ('e', days.clone()),
                Choice::Reading => ('w', "no login, no upload; but".into()),
                Choice::Deny => ('n', String::new()),
            };
            let key = Style::BOLD.paint(&key.to_string());
            lines.push(format!("  {key}  {}  {}", choice.label(), Style::DIM.paint(&note)));
            if choice == Choice::Reading {
                lines.push(format!("     {}", Style::DIM.paint(READING_RISK)));
            }
        }
        if self.previews.len() > 1 {
            lines.push(format!("  {}  answer them one at a time", Style::BOLD.paint("s")));
        }
        lines.push(String::new());
        let left = self.deadline.saturating_duration_since(Instant::now()).as_secs();
        let later = format!("Esc leaves it for later ({}:{:02} left)", left / 60, left % 60);
        lines.push(match self.hint {
            "" => Style::DIM.paint(&later),
            hint => Style::YELLOW.paint(hint),
        });
        lines.push(match self.unconfirmed.and(self.confirmation()) {
            Some(name) => format!("Type {} to confirm: {}", Style::RED.paint(name), self.typed),
            None => format!("Allow? Type a letter, then Enter: {}", self.typed),
        });
        lines
    }

    /// Takes the input that is ready.
    pub fn read(&mut self) -> io::Result<Option<Reply>> {
        let mut buffer = [0; 4096];
        let keys = match rustix::io::read(self.terminal, &mut buffer) {
            Ok(0) => return Err(io::ErrorKind::UnexpectedEof.into()),
            Ok(count) => keys(buffer.get(..count).unwrap_or_default()),
            Err(Errno::AGAIN | Errno::INTR) => Vec::new(),
            Err(error) => return Err(error.into()),
        };
        if self.deaf_until.is_some() || keys.contains(&Key::Noise) {
            if !keys.is_empty() {
                self.deaf_until = Some(Instant::now() + QUIET);
            }
            return Ok(keys.contains(&Key::Cancel).then_some(Reply::Later));
        }
        Ok(keys.into_iter().find_map(|key| self.press(key)))
    }

    fn press(&mut self, key: Key) -> Option<Reply> {
        self.hint = "";
        match key {
            Key::Cancel => return Some(Reply::Later),
            Key::Enter => return self.submit(),
            Key::Erase => drop(self.typed.pop()),
            Key::Letter(letter) if self.typed.len() < LONGEST_ANSWER => self.typed.push(letter),
            Key::Letter(_) | Key::Noise => {}
            Key::Scroll(lines) => self.scroll(lines),
            Key::Page(pages) => self.scroll(pages * self.page_rows.cast_signed()),
        }
        None
    }

    fn scroll(&mut self, lines: isize) {
        self.top = self.top.saturating_add_signed(lines);
    }

    fn submit(&mut self) -> Option<Reply> {
        let typed = std::mem::take(&mut self.typed).to_ascii_lowercase();
        if let Some(choice) = self.unconfirmed.take() {
            self.hint = "That is not the word, so nothing was approved.";
            let is_confirmed = self.previews.iter().all(|(_, it)| it.is_confirmed_by(&typed));
            return is_confirmed.then_some(Reply::Choice(choice));
        }
        let choice = match typed.as_str() {
            "y" | "yes" | "once" => Some(Choice::Once),
            "r" | "run" => Some(Choice::Run),
            "a" | "always" => Some(Choice::Always),
            "e" | "everywhere" => Some(Choice::Everywhere),
            "w" | "web" => Some(Choice::Reading),
            "s" if self.previews.len() > 1 => return Some(Reply::Singly),
            "n" | "no" | "deny" => Some(Choice::Deny),
            _ => None,
        };
        match choice.filter(|choice| self.choices().contains(choice)) {
            None => self.hint = "Answer with one of the letters above.",
            Some(Choice::Deny) => return Some(Reply::Choice(Choice::Deny)),
            Some(_) if !self.has_seen_end => self.hint = "Read to the end first: Space shows more.",
            Some(_) if self.confirmation().is_some() => self.unconfirmed = choice,
            Some(choice) => return Some(Reply::Choice(choice)),
        }
        None
    }
}

/// The keys among raw input. Mouse reports and the terminal's replies to queries are dropped whole.
fn keys(input: &[u8]) -> Vec<Key> {
    let mut keys = Vec::new();
    let mut bytes = input.iter().copied();
    while let Some(byte) = bytes.next() {
        keys.extend(match byte {
            b'\r' | b'\n' => Some(Key::Enter),
            b' ' => Some(Key::Page(1)),
            0x03 | 0x04 => Some(Key::Cancel),
            0x08 | 0x7f => Some(Key::Erase),
            0x1b => match bytes.next() {
                None => Some(Key::Cancel),
                Some(b'[') if bytes.clone().take(4).eq(*b"200~") => return vec![Key::Noise],
                Some(b'[' | b'O') => {
                    let first = bytes.clone().next();
                    match (first, bytes.find(|byte| (0x40..=0x7e).contains(byte))) {
                        (_, Some(b'A')) => Some(Key::Scroll(-1)),
                        (_, Some(b'B')) => Some(Key::Scroll(1)),
                        (Some(b'5'), Some(b'~')) => Some(Key::Page(-1)),
                        (Some(b'6'), Some(b'~')) => Some(Key::Page(1)),
                        // The oldest kind of mouse report carries three raw bytes.
                        (Some(b'M'), _) => bytes.nth(2).and(None),
                        _ => None,
                    }
                }
                Some(b']' | b'P' | b'_' | b'^' | b'X') => return vec![Key::Noise],
                Some(_) => None,
            },
            _ => byte.is_ascii_graphic().then(|| Key::Letter(byte.into())),
        });
    }
    keys
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn replies_of_the_terminal_are_not_keys() {
        for reply in ["\x1b[?2026;2$y", "\x1b[M y\r", "\x1b[<0;1;1M", "\x1b[I"] {
            assert_eq!(keys(reply.as_bytes()), [], "{reply:?}");
        }
        for text in ["\x1b]ly\r\x1b\\", "\x1b[200~y\r\x1b[201~"] {
            assert_eq!(keys(text.as_bytes()), [Key::Noise], "{text:?}");
        }
        assert_eq!(keys(b"y\x1b[B\r"), [Key::Letter('y'), Key::Scroll(1), Key::Enter]);
    }
}
