//! The proof that a job may be done.

use pinfold_policy::{Allowed, Refusal};

use crate::{Description, Warden};

/// A job that has been allowed and recorded. Only a [`Warden`] makes one, and the job cannot be changed inside it.
#[must_use]
pub struct Permit<Job> {
    job: Job,
    allowed: Allowed,
}

impl<Job> Permit<Job> {
    /// Gives the job up to whatever does it, with the verdict that its outcome is recorded under.
    pub fn into_parts(self) -> (Job, Allowed) {
        (self.job, self.allowed)
    }
}

impl Warden {
    /// Decides what `describe` makes of the job. The calling thread waits while a person is asked.
    pub fn permit<Job>(
        &self,
        job: Job,
        describe: impl FnOnce(&Job) -> Description,
    ) -> Result<Permit<Job>, Refusal> {
        let Description { request, effects, .. } = describe(&job);
        let allowed = self.decide(request, &effects)?;
        Ok(Permit { job, allowed })
    }
}
