//! The user's own tools: what `PATH` leads to, and what those programs need around them.

use std::env;
use std::ffi::OsStr;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use pinfold_policy::places;

use super::{linked_programs, system};
use crate::Location;
use crate::control::BINARY;
use crate::location::{Additions, path_from};
use crate::trusted_host::TrustedHost;

/// Where version managers and installers keep toolchains, below the home directory.
const TOOLCHAINS: &[&str] = &[
    ".rustup",
    ".pyenv",
    ".nvm",
    ".volta",
    ".fnm",
    ".nodenv",
    ".rbenv",
    ".rvm",
    ".rubies",
    ".goenv",
    ".jenv",
    ".jdks",
    ".asdf",
    ".tool-versions",
    ".sdkman/candidates",
    ".ghcup",
    ".opam",
    ".elan",
    ".juliaup",
    ".julia/juliaup",
    ".bun/install/global",
    ".gradle/jdks",
    ".terminfo",
    ".local/lib",
    ".local/pipx",
    ".local/share/pipx",
    ".local/share/mise",
    ".local/share/fnm",
    ".local/share/uv/python",
    ".local/share/uv/tools",
    ".local/share/pnpm/global",
    ".cache/ms-playwright",
    ".cache/node/corepack",
];
/// Variables that name a toolchain's directory. They are passed in, and what they name is shown.
const LOCATIONS: &[&str] = &[
    "RUSTUP_HOME",
    "PYENV_ROOT",
    "NVM_DIR",
    "VOLTA_HOME",
    "RBENV_ROOT",
    "ASDF_DATA_DIR",
    "MISE_DATA_DIR",
    "JAVA_HOME",
    "GOROOT",
    "DOTNET_ROOT",
    "ANDROID_HOME",
    "CONDA_PREFIX",
    "VIRTUAL_ENV",
];
/// What belongs with a `bin` directory, in an installation prefix.
const BESIDE_BIN: &[&str] = &["lib", "lib64", "libexec", "include", "share", "pyvenv.cfg"];
/// The parts of a toolchain that its `bin` has no fixed names for; it is shown whole if it has one.
const MARKS_OF_A_PREFIX: &[&str] = &["conda-meta", "Cellar", "VERSION", "release"];

pub(super) struct Tools {
    /// Resolved paths to show read-only.
    pub paths: Vec<PathBuf>,
    /// The paths by which tools were found, where those pass through a link.
    pub spelled: Vec<PathBuf>,
}

/// Sets the variables that lead to tools, and finds what they need in the view.
pub(super) fn find(
    location: &Location,
    program: &OsStr,
    trusted_host: &TrustedHost,
    additions: &mut Additions,
) -> Tools {
    let home = &location.dirs.home;
    let mut found = Found { home, trusted_host, paths: Vec::new(), spelled: Vec::new() };
    for toolchain in TOOLCHAINS.iter().map(|name| home.join(name)) {
        if let Some(real) = found.follow(&toolchain) {
            found.add(real);
        }
    }
    for (name, value) in
        LOCATIONS.iter().filter_map(|name| Some((name, PathBuf::from(env::var_os(name)?))))
    {
        let real = found.follow(&value);
        additions.set(name, real.as_ref().unwrap_or(&value));
        if let Some(real) = real {
            found.add(real);
        }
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
    additions.set("PATH", env::join_paths(search).unwrap_or_default());
    for program in
        linked_programs::find(&location.dirs).iter().chain([&location.program_path(program)])
    {
        if let Some(real) = found.follow(program) {
            found.add_program(real);
        }
    }
    Tools { paths: found.paths, spelled: found.spelled }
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
    paths: Vec<PathBuf>,
    spelled: Vec<PathBuf>,
}

impl Found<'_> {
    /// Where a path leads. What a run can write decides nothing here, since it could be a link to anywhere.
    fn follow(&mut self, path: &Path) -> Option<PathBuf> {
        let real = self.trusted_host.trusted(path)?;
        if real != path {
            self.spelled.push(path.to_owned());
        }
        Some(real)
    }

    fn add(&mut self, path: PathBuf) {
        let is_too_wide = self.home.starts_with(&path) || path.components().count() < 3;
        if !is_too_wide && !self.has(&path) {
            self.paths.push(path);
        }
    }

    fn has(&self, path: &Path) -> bool {
        system::shows(path) || self.paths.iter().any(|shown| path.starts_with(shown))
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
            above.ends_with("node_modules") || TOOLCHAINS.iter().any(|name| above.ends_with(name))
        };
        if let Some(whole) = directory.ancestors().filter(is_whole).last() {
            return self.add(whole.to_owned());
        }
        let Some(prefix) = directory.parent().filter(|_| directory.ends_with("bin")) else {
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
