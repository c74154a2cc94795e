//! Asking the person at the terminal.

use std::cell::OnceCell;
use std::io::{self, IsTerminal, Write};
use std::process::ExitCode;

use pinfold_admin::{Call, Pending, Reply};
use pinfold_policy::text::visible;
use pinfold_supervisor::{control, say};
use pinfold_vault::terminal::Terminal;

use super::{Failure, call};
use crate::cli::Outcome;

pub struct Person {
    terminal: Terminal,
    /// Kept for the later steps of a plan.
    password: OnceCell<String>,
}

pub fn approve(id: String, unasked: bool) -> Outcome {
    let pending = match call(&Call::Show { id })? {
        Reply::Pending(pending) if pending.open => pending,
        other => return Err(other.advice().unwrap_or_default().into()),
    };
    match Person::here() {
        Some(person) => person.approve(&pending, unasked)?,
        // From inside a run, the attempt is passed on so that its refusal is recorded.
        None if unasked || control::is_inside_a_run() => send(&pending, None)?,
        None => return Err("approving needs a terminal, so that a person reads the preview".into()),
    }
    let Pending { id, user, .. } = pending;
    say(format!(
        "approved {id}; within 15 minutes, {user} can execute it once with `pinfold admin run {id}`"
    ));
    Ok(ExitCode::SUCCESS)
}

fn send(pending: &Pending, password: Option<String>) -> Result<(), Failure> {
    call(&Call::Approve { id: pending.id.clone(), state: pending.preview.state.clone(), password })
        .map(drop)
}

impl Person {
    /// Nobody, inside a run: whoever types there is the agent.
    pub fn here() -> Option<Self> {
        let is_attended =
            io::stdin().is_terminal() && io::stderr().is_terminal() && !control::is_inside_a_run();
        is_attended
            .then(Terminal::open)
            .flatten()
            .map(|terminal| Self { terminal, password: OnceCell::new() })
    }

    /// Shows the daemon's preview, and approves it if the person does.
    pub fn approve(&self, pending: &Pending, unasked: bool) -> Result<(), Failure> {
        let Pending { id, user, preview, .. } = pending;
        writeln!(io::stderr(), "{} asks, as {id}:\n\n{preview}\n", visible(user))?;
        let is_yes = match pending.confirmation() {
            _ if unasked => true,
            Some(name) => {
                self.terminal.ask(&format!("The risk is high. Type {name} to approve it: "))?
                    == name
            }
            None => self.agrees("Approve? [y/N] ")?,
        };
        if !is_yes {
            return Err(
                format!("not approved; {id} stays open until `pinfold admin deny {id}`").into()
            );
        }
        if !pending.takes_password() {
            return send(pending, None);
        }
        if self.password.get().is_none() {
            let prompt =
                format!("Password of {} (or Ctrl-C, to leave it to another user): ", visible(user));
            let typed = self.terminal.ask_hidden(&prompt)?;
            self.password.get_or_init(|| String::from_utf8_lossy(&typed).into());
        }
        send(pending, self.password.get().cloned())
    }

    pub fn keeps(&self) -> Result<bool, Failure> {
        self.agrees("Check that a new login still works. Keep the change? [y/N] ")
    }

    fn agrees(&self, question: &str) -> Result<bool, Failure> {
        Ok(matches!(self.terminal.ask(question)?.to_ascii_lowercase().as_str(), "y" | "yes"))
    }
}
