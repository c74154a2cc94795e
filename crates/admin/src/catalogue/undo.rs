//! Taking a job back is a change like any other: previewed, approved and recorded.

use super::apt;
use super::definition::{Family, action, family};
use super::parameter::{Parameter, required, text};
use crate::Risk::Medium;
use crate::Status;
use crate::job::Job;
use crate::locks::Locks;
use crate::machine::files;
use crate::plan::{Plan, Planned, Step, Work, digest};

pub const JOB: Parameter = required(
    "job",
    text("ID", "a change's id, as `pinfold admin history` lists it", |text| {
        (text.len() == 8 && text.bytes().all(|byte| byte.is_ascii_hexdigit()))
            .then(|| text.to_ascii_lowercase())
    }),
);

/// Its locks, risk and time are those of the job.
pub const UNDO: Family = family(
    "Undoing",
    Locks::NONE,
    &[action("undo", Medium, "Take back an earlier change", &[JOB], undo)],
);

fn undo(p: &mut Plan) -> Planned {
    let job = Job::find(&p.get(JOB.name))?;
    let status = job.progress.status;
    p.set("status", status);
    if !job.can_undo() {
        return p.unfit(match status {
            Status::Unconfirmed => "{job} is not confirmed, and will revert by itself",
            _ if job.work.undoes.is_some() => {
                "{job} is itself an undo; run the first action again instead"
            }
            _ if job.work.undo.is_empty() => "{job} has no way back, as its preview said",
            _ => "{job} is {status}, so there is nothing to undo",
        });
    }
    p.fact(
        "The change",
        format!("{}\n{status}, for {}, at {:.0}", job.summary, job.user, job.started),
    );
    for probe in &job.work.probes {
        p.probe(probe.clone())?;
    }

    let mut steps = Vec::new();
    for step in &job.work.undo {
        apt::simulate_if_apt(p, step)?;
        if let Step::Write { path, file } = step {
            let now = files::read(path)?;
            if now == *file {
                continue;
            }
            if job.progress.left.get(path).is_some_and(|left| *left != digest(&now)) {
                p.set("path", path.display());
                return p.unfit("{path} has changed since {job}, and undoing would lose that; undo the later changes first");
            }
        }
        steps.push(step.clone());
    }
    let is_whole = status == Status::Succeeded;
    if !is_whole {
        p.warn(
            "The change was cut short, so a step that finds nothing to take back is passed over.",
        );
    }
    // A change that did not finish is never run again, not even to roll its undoing back.
    let undo = if is_whole { job.work.steps } else { Vec::new() };
    let is_provisional = job.work.is_provisional && is_whole;
    p.work = Work {
        risk: job.work.risk.max(p.work.risk),
        steps,
        undo,
        is_provisional,
        undoes: Some(job.id),
        is_best_effort: !is_whole,
        probes: Vec::new(),
        ..job.work
    };
    Ok(())
}
