//! A person's yes or no. A yes needs a proof that a process of the user who asked does not have.

use std::time::{Duration, Instant};

use pinfold_ledger::{Approver, Choice};

use super::request::pending;
use super::{Caller, Daemon};
use crate::machine::command;
use crate::{Error, Reply};

/// The daemon runs its own binary with this argument and a user's name, and the password on stdin, so that PAM's
/// modules never enter its memory. Exit status 0 means yes.
pub const CHECK_PASSWORD: &str = "check-password";
/// The file in `/etc/pam.d` by which an approver's password is checked.
pub const PAM_SERVICE: &str = "pinfold-admin";

impl Daemon {
    pub(super) fn approve(
        &self,
        caller: &Caller,
        id: &str,
        state: &str,
        password: Option<String>,
    ) -> Result<Reply, Error> {
        let ask = self.find(id)?;
        let asked = pending(&ask)?;
        ask.check(Choice::Once).map_err(pinfold_ledger::Error::from)?;
        if asked.preview.state != state {
            return Err(Error::Stale {
                id: ask.id,
                why: "is not the preview that you read".into(),
            });
        }
        if caller.is_confined {
            return Err(Error::Proof("nothing inside a sandbox or container can approve"));
        }
        caller.needs(asked.preview.role, format_args!("approving {}", ask.id))?;
        let via = match password {
            _ if caller.uid == 0 => "root",
            _ if caller.uid != asked.uid => "another user",
            Some(password) => check_password(&caller.user, &password).map(|()| "password")?,
            None => {
                return Err(Error::Proof(
                    "approving your own request takes your password; or another user in the role can approve it",
                ));
            }
        };
        self.ledger.answer(&ask, Choice::Once, Duration::ZERO, &approver(caller, via))?;
        Ok(Reply::Answered { id: ask.id })
    }

    pub(super) fn deny(&self, caller: &Caller, id: &str) -> Result<Reply, Error> {
        let ask = self.find(id)?;
        let asked = pending(&ask)?;
        if caller.uid != asked.uid {
            caller.needs(asked.preview.role, format_args!("denying {}", ask.id))?;
        }
        self.ledger.answer(&ask, Choice::Deny, Duration::ZERO, &approver(caller, "admin deny"))?;
        Ok(Reply::Answered { id: ask.id })
    }
}

fn approver(caller: &Caller, via: &'static str) -> Approver {
    Approver { user: caller.user.clone(), uid: caller.uid, via }
}

fn check_password(user: &str, password: &str) -> Result<(), Error> {
    let argv = ["/proc/self/exe", CHECK_PASSWORD, user].map(String::from);
    let checked = command::run(&argv, Some(password), Instant::now() + Duration::from_secs(60))?;
    match checked.code {
        Some(0) => Ok(()),
        _ if checked.stderr.is_empty() => {
            Err(Error::Proof("that is not your password, or your account is locked"))
        }
        _ => Err(Error::Unfit(checked.stderr.trim().into())),
    }
}
