//! Bash text to effects: a bounded parser and a table of programs.
//!
//! [`syntax`] parses a command. The interpreter walks the tree with what is known of each value, and
//! looks up every program that it meets in the table under `table/`. What a program does to a file
//! is judged in the same place as what an agent's file tools do.

mod files;
mod interpreter;
mod patch;
mod programs;
mod surroundings;
pub mod syntax;
mod table;
mod tokens;
mod tools;
mod value;
mod words;

use std::path::Path;

pub use files::Access;
use interpreter::Interpreter;
pub use patch::patch_accesses;
use pinfold_policy::{Action, Dirs, Effect, Request};
pub use programs::git_setting_runs_program;
pub use surroundings::{Branches, Reach, Surroundings};
pub use tools::{analyse_fetch, analyse_path_arguments, analyse_tool, texts_in};

/// Where a command or a file tool would run. Every path is absolute, with its links resolved.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub dirs: &'a Dirs,
    pub cwd: &'a Path,
    pub workspace: &'a Path,
    /// The writable roots besides the workspace.
    pub writable: &'a [&'a Path],
    /// Whether it runs inside the sandbox.
    pub confined: bool,
    pub surroundings: &'a dyn Surroundings,
}

impl Context<'_> {
    /// A request whose relative paths start here.
    pub fn request(&self, action: Action, target: impl Into<String>) -> Request {
        Request::new(action, target).with("cwd", self.cwd.to_string_lossy())
    }
}

/// What a command or a file tool would do.
#[derive(Debug, Default)]
pub struct Analysis {
    pub effects: Vec<Effect>,
    /// Whether some effect is mild only because it can be undone, so that a snapshot must come first.
    pub relies_on_undo: bool,
}

impl From<Vec<Effect>> for Analysis {
    fn from(effects: Vec<Effect>) -> Self {
        Self { effects, relies_on_undo: false }
    }
}

/// Works out the effects of a Bash command. Text that cannot be parsed has an effect on the floor.
pub fn analyse_command(command: &str, context: &Context) -> Analysis {
    let mut interpreter = Interpreter::new(command, context);
    interpreter.run_source();
    if interpreter.ran_out_of_fuel() {
        interpreter = interpreter.again_in_outline();
    }
    interpreter.finish()
}

/// Works out the effects of a file tool.
pub fn analyse_files(accesses: &[(Access, String)], context: &Context) -> Analysis {
    let mut interpreter = Interpreter::new("", context);
    for (access, path) in accesses {
        interpreter.file_tool(*access, path);
    }
    interpreter.finish()
}
