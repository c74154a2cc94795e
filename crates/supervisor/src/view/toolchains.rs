//! The user's own tools: what `PATH` leads to, and what those programs need around them.

use std::env;
use std::ffi::OsStr;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use pinfold_policy::places;

use super::tool_directories::{self, Kind, ToolDirectory};
use super::{libraries, linked_programs, system};
use crate::Location;
use crate::control::BINARY;
use crate::location::{Additions, path_from};
use crate::trusted_host::TrustedHost;

/// Where programs go that a run installs, below the home directory. They end `PATH` if the user's lacks them.
const INSTALLED_PROGRAMS: [&str; 3] = [".local/bin", ".cargo/bin", "go/bin"];
/// Directories that hold much else, keyrings included, below the home directory.
const TOO_WIDE: [&str; 5] = [".cache", ".config", ".local", ".local/share", ".local/state"];
/// What belongs with a `bin` directory, in an installation prefix.
const BESIDE_BIN: &[&str] = &["lib", "lib64", "libexec", "include", "share", "pyvenv.cfg"];
/// The parts of a toolchain that its `bin` has no fixed names for; it is shown whole if it has one.
const MARKS_OF_A_PREFIX: &[&str] = &["conda-meta", "Cellar", "VERSION", "release"];

/// Paths here are resolved.
#[derive(Default)]
pub(super) struct Tools {
    /// Programs and their installations.
    pub paths: Vec<PathBuf>,
    /// The installations that a variable of their tool names.
    named: Vec<PathBuf>,
    /// What search paths such as `PYTHONPATH` lead to.
    pub libraries: Vec<PathBuf>,
    /// Each cache's usual place below the home directory, and its path.
    pub caches: Vec<(&'static str, PathBuf)>,
    /// The paths by which tools were found, where those pass through a link.
    pub spelled: Vec<PathBuf>,
}

impl Tools {
    /// Whether the user would install into one of the paths. Each outside the home directory costs an overlay.
    pub fn takes_installs(&self, path: &Path, home: &Path) -> bool {
        // System packages are merged into these, which takes a read-only tree.
        let is_distributions = path.starts_with("/usr") && !path.starts_with("/usr/local");
        path.starts_with(home) || (!is_distributions && self.named.iter().any(|it| it == path))
    }
}

/// Sets the variables that lead to tools, and finds what they need in the view.
pub(super) fn find(
    location: &Location,
    program: &OsStr,
    trusted_host: &TrustedHost,
    additions: &mut Additions,
) -> Tools {
    let home = &location.dirs.home;
    let mut found = Found { home, trusted_host, tools: Tools::default() };
    for directory in tool_directories::ALL {
        found.add_tool_directory(directory, additions);
    }

    let mut search: Vec<PathBuf> =
        Path::new(BINARY).parent().map(Path::to_owned).into_iter().collect();
    for entry in
        env::split_paths(&env::var_os("PATH").unwrap_or("/usr/local/bin:/usr/bin:/bin".into()))
    {
        let is_systems = linked_programs::DIRECTORIES.iter().any(|it| entry == Path::new(it));
        let real = if is_systems { None } else { found.follow(&entry) };
        if let Some(real) = real.as_ref().filter(|real| !search.contains(real)) {
            found.add_directory_of_programs(real);
        }
        search.push(real.unwrap_or(entry));
    }
    for directory in INSTALLED_PROGRAMS.map(|directory| home.join(directory)) {
        if !search.contains(&directory) {
            search.push(directory);
        }
    }
    // uv warns whenever it cannot link from its cache into the project, which is on another mount.
    additions.set("UV_LINK_MODE", "copy");
    // An overlay cannot rename a directory of the host's, and rustup copies one only if it is told to.
    additions.set("RUSTUP_PERMIT_COPY_RENAME", "1");
    additions.set("PATH", env::join_paths(search).unwrap_or_default());
    for program in
        linked_programs::find(&location.dirs).iter().chain([&location.program_path(program)])
    {
        if let Some(real) = found.follow(program) {
            found.add_program(real);
        }
    }
    for library in libraries::named() {
        if let Some(real) = found.follow(&library).filter(|real| found.is_wanted(real)) {
            found.tools.libraries.push(real);
        }
    }
    found.tools
}

/// The file that a command's name leads to on the host.
pub(crate) fn locate(program: &Path) -> Option<PathBuf> {
    let search =
        env::var_os("PATH").filter(|_| program.components().count() == 1).unwrap_or_default();
    env::split_paths(&search)
        .map(|directory| directory.join(program))
        .find(|path| is_program(path))?
        .canonicalize()
        .ok()
}

fn is_program(path: &Path) -> bool {
    fs::metadata(path).is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
}

struct Found<'a> {
    home: &'a Path,
    trusted_host: &'a TrustedHost,
    tools: Tools,
}

impl Found<'_> {
    /// Where a path leads. What a run can write decides nothing here, since it could be a link to anywhere.
    fn follow(&mut self, path: &Path) -> Option<PathBuf> {
        let real = self.trusted_host.trusted(path)?;
        if real != path {
            self.tools.spelled.push(path.to_owned());
        }
        Some(real)
    }

    fn add_tool_directory(&mut self, directory: &ToolDirectory, additions: &mut Additions) {
        let Some(path) = directory.on_host(self.home) else { return };
        let is_moved = path != self.home.join(directory.usual);
        let variable = directory.variable().filter(|_| is_moved);
        // With no variable to say where it is, a tool inside looks at the usual place.
        let is_by_xdg_alone = is_moved && variable.is_none() && directory.is_in_xdg();
        if directory.kind == Kind::Cache || is_by_xdg_alone {
            let real = self.trusted_host.trusted(&path);
            self.tools.caches.extend(real.map(|real| (directory.usual, real)));
        } else if let Some(real) = self.follow(&path).filter(|real| !self.is_too_wide(real)) {
            if let Some(variable) = variable {
                additions.set(variable, &real);
                self.tools.named.push(real.clone());
            }
            if directory.kind == Kind::Browsers {
                self.add_browsers(&real);
            } else {
                self.tools.paths.push(real);
            }
        }
    }

    fn add_browsers(&mut self, directory: &Path) {
        for entry in fs::read_dir(directory).into_iter().flatten().flatten() {
            let name = entry.file_name();
            let name = name.to_string_lossy();
            if tool_directories::BROWSERS.iter().any(|browser| name.starts_with(browser))
                && let Some(real) = self.follow(&entry.path())
            {
                self.add(real);
            }
        }
    }

    fn add(&mut self, path: PathBuf) {
        if self.is_wanted(&path) {
            self.tools.paths.push(path);
        }
    }

    fn is_wanted(&self, path: &Path) -> bool {
        !self.is_too_wide(path) && !self.has(path)
    }

    fn is_too_wide(&self, path: &Path) -> bool {
        let in_home = path.strip_prefix(self.home);
        self.home.starts_with(path)
            || path.components().count() < 3
            || in_home.is_ok_and(|rest| TOO_WIDE.iter().any(|wide| rest == Path::new(wide)))
    }

    fn has(&self, path: &Path) -> bool {
        system::shows(path) || self.tools.paths.iter().any(|shown| path.starts_with(shown))
    }

    fn add_directory_of_programs(&mut self, directory: &Path) {
        if self.has(directory) {
            return;
        }
        self.add_installation(directory);
        self.add(directory.to_owned());
        let entries = fs::read_dir(directory).into_iter().flatten().flatten();
        for link in entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_symlink())) {
            // A link to a neighbour, as rustup's are, needs nothing more.
            if let Some(text) =
                fs::read_link(link.path()).ok().filter(|to| to.components().count() > 1)
                && let Some(program) = self.follow(&path_from(directory, &text))
            {
                self.add_program(program);
            }
        }
    }

    fn add_program(&mut self, program: PathBuf) {
        if !self.has(&program) && is_program(&program) {
            if let Some(directory) = program.parent() {
                self.add_installation(directory);
            }
            self.add(program);
        }
    }

    /// Adds the installation that a directory of programs is part of, where its layout gives that away.
    fn add_installation(&mut self, directory: &Path) {
        let is_whole = |above: &&Path| {
            let known = tool_directories::ALL.iter().filter(|it| it.kind == Kind::Installation);
            let mut names = known.map(|it| it.usual).filter(|name| !name.is_empty());
            above.ends_with("node_modules") || names.any(|name| above.ends_with(name))
        };
        if let Some(whole) = directory.ancestors().filter(is_whole).last() {
            return self.add(whole.to_owned());
        }
        let is_bin = directory.ends_with("bin") || directory.ends_with("condabin");
        let Some(prefix) = directory.parent().filter(|_| is_bin) else {
            return;
        };
        // These hold much else, keyrings included.
        let is_a_home = self.home.starts_with(prefix) || places::is_a_home(prefix);
        if is_a_home || prefix.ends_with(".local") || prefix == Path::new("/var") {
            return;
        }
        if prefix.join("lib").exists()
            && MARKS_OF_A_PREFIX.iter().any(|mark| prefix.join(mark).exists())
        {
            return self.add(prefix.to_owned());
        }
        let parts = BESIDE_BIN.iter().map(|name| prefix.join(name));
        for part in
            parts.filter(|part| part.symlink_metadata().is_ok_and(|found| !found.is_symlink()))
        {
            self.add(part);
        }
    }
}
