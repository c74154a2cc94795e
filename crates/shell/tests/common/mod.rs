//! Judging a command on a bare host, in a workspace that does not exist.

use std::path::Path;

use pinfold_policy::{Dirs, Effect};
use pinfold_shell::{Context, Surroundings, analyse_command};

struct Nothing;

impl Surroundings for Nothing {
    fn undo_covers(&self, _: &Path) -> bool {
        false
    }
    fn git_has(&self, _: &Path) -> bool {
        false
    }
    fn git_tracks_sources_in(&self, _: &Path) -> bool {
        false
    }
    fn git_runs_programs(&self, _: &Path) -> bool {
        false
    }
}

pub fn effects_of(script: &str) -> Vec<Effect> {
    let home = Path::new("/absent/home");
    let workspace = Path::new("/absent/home/project");
    let dirs = Dirs::under(home.into(), Path::new("/absent/pinfold"));
    let context = Context {
        dirs: &dirs,
        cwd: workspace,
        workspace,
        writable: &[],
        confined: false,
        surroundings: &Nothing,
    };
    analyse_command(script, &context).effects
}
