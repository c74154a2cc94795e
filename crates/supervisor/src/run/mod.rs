//! One run, from the sandbox's first namespace to the closing summary.
//!
//! It is laid out (`layout`), then given its warden, gate and services (`prepared`), then followed to its end.

mod boundary;
mod follow;
mod layout;
mod limits;
mod options;
mod prepared;
mod surface;

use layout::Layout;
pub use options::{Asking, Options};
use pinfold_sandbox::Sandbox;
use pinfold_undo::{HeldFile, Project};
use prepared::PreparedRun;
use surface::Attached;
pub use surface::{Live, Surface};

use crate::{Ask, RunError};

/// How a run ended.
pub struct Ended {
    /// The status to exit with.
    pub status: u8,
    /// What the run held, if its questions go to the terminal and it is not quiet.
    pub to_review: Option<(Project, Vec<HeldFile>)>,
}

/// Runs a command on this process's standard streams. The sandbox is best begun
/// before anything else, since its namespaces take the longest.
pub fn run(sandbox: Sandbox, options: Options) -> Result<Ended, RunError> {
    run_in(sandbox, None, options)
}

/// Like [`run`], with a surface in the place of this process's standard streams.
/// The process must not have started a thread.
pub fn run_for(surface: Surface, options: Options) -> Result<u8, RunError> {
    let (streams, surface) = surface.split();
    run_in(Sandbox::begin_with(Some(streams))?, Some(surface), options).map(|ended| ended.status)
}

fn run_in(
    sandbox: Sandbox,
    surface: Option<Attached>,
    options: Options,
) -> Result<Ended, RunError> {
    let is_quiet = options.quiet;
    // An error that only says that init is gone has its cause in init's last words.
    let explain = |error| sandbox.failure().map_or(error, RunError::from);
    let (layout, draft) = Layout::make(&sandbox, options, surface.as_ref()).map_err(explain)?;
    let status = PreparedRun::prepare(&layout, draft).map_err(explain)?.run(surface)?;
    let is_attended = matches!(layout.ask, Ask::Terminal(_)) && !is_quiet;
    let to_review = if is_attended { layout.history.to_review(&layout.id) } else { None };
    Ok(Ended { status, to_review })
}

/// An id for a run, or for anything else that is listed beside runs.
pub fn new_id() -> Result<String, RunError> {
    pinfold_plumbing::token::new::<6>().map_err(RunError::system("name the run"))
}
