//! Running a program to its end, and checking what it did.

use std::io::Write;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, Stdio};

#[derive(Debug)]
pub struct Output {
    /// As a shell gives it.
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl From<std::process::Output> for Output {
    fn from(output: std::process::Output) -> Self {
        Self {
            status: output.status.code().unwrap_or_else(|| 128 + output.status.signal().unwrap()),
            stdout: String::from_utf8_lossy(&output.stdout).into_owned(),
            stderr: String::from_utf8_lossy(&output.stderr).into_owned(),
        }
    }
}

impl Output {
    #[track_caller]
    pub fn ok(self) -> Self {
        self.exits(0)
    }

    #[track_caller]
    pub fn exits(self, status: i32) -> Self {
        self.expect(format_args!("status {status}"), |output| output.status == status)
    }

    #[track_caller]
    pub fn fails(self) -> Self {
        self.expect("a failure", |output| output.status != 0)
    }

    /// Stdout holds this text.
    #[track_caller]
    pub fn prints(self, text: &str) -> Self {
        self.expect(format_args!("{text:?} on stdout"), |output| output.stdout.contains(text))
    }

    /// Stderr holds this text.
    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        self.expect(format_args!("{text:?} on stderr"), |output| output.stderr.contains(text))
    }

    /// Neither stream holds this text.
    #[track_caller]
    pub fn lacks(self, text: &str) -> Self {
        self.expect(format_args!("no {text:?}"), |output| {
            !output.stdout.contains(text) && !output.stderr.contains(text)
        })
    }

    /// Stdout, as one JSON value a line.
    #[track_caller]
    pub fn json_lines(&self) -> Vec<serde_json::Value> {
        self.stdout
            .lines()
            .map(|line| serde_json::from_str(line).unwrap_or_else(|_| panic!("not JSON: {line}")))
            .collect()
    }

    #[track_caller]
    fn expect(self, what: impl std::fmt::Display, holds: impl Fn(&Self) -> bool) -> Self {
        let Self { status, stdout, stderr } = &self;
        assert!(
            holds(&self),
            "expected {what}, but got status {status}\n--- stdout\n{stdout}\n--- stderr\n{stderr}"
        );
        self
    }
}

pub trait Run {
    fn run(&mut self) -> Output;
    fn run_with_input(&mut self, input: impl AsRef<[u8]>) -> Output;
}

impl Run for Command {
    #[track_caller]
    fn run(&mut self) -> Output {
        self.output()
            .unwrap_or_else(|error| {
                panic!("cannot start {self:?} (has scripts/setup run?): {error}")
            })
            .into()
    }

    fn run_with_input(&mut self, input: impl AsRef<[u8]>) -> Output {
        let mut child = self
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let mut stdin = child.stdin.take().unwrap();
        let input = input.as_ref();
        std::thread::scope(|scope| {
            // The program may stop reading early.
            scope.spawn(move || stdin.write_all(input));
            child.wait_with_output().unwrap().into()
        })
    }
}
