//! One user of the disposable machine, with a home directory and a project.

use std::ffi::OsStr;
use std::fs;
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use crate::machine::{ORDINARY_ID, PATH};
use crate::{Output, Run, TOOLS};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum User {
    Root,
    Ordinary,
}

/// The test itself runs as root. Whatever goes through a `World` is done as its user, with a cleared environment.
#[derive(Clone, Debug)]
pub struct World {
    pub user: User,
    pub id: u32,
    pub home: PathBuf,
    /// `~/project`: an empty directory, where commands start.
    pub workspace: PathBuf,
    /// A directory of the user's that no run is granted, for canaries and servers.
    pub outside: PathBuf,
    pub group: u32,
    pub search_path: String,
}

impl World {
    pub fn new(user: User) -> Self {
        assert!(crate::is_isolated(), "a world exists only in the disposable machine");
        let (name, id) = if user == User::Root { ("root", 0) } else { ("dev", ORDINARY_ID) };
        Self::at(&Path::new("/mnt").join(name), user, (id, id), PATH.into())
    }

    /// The caller's own user on this machine, with no namespaces around it. Only for tests that start no sandbox or server.
    pub fn with_scratch_home(pinfold: &Path, test: impl FnOnce(&Self)) {
        let scratch = tempfile::tempdir_in("/tmp").unwrap();
        let id = rustix::process::geteuid();
        let user = if id.is_root() { User::Root } else { User::Ordinary };
        let ids = (id.as_raw(), rustix::process::getegid().as_raw());
        let search_path = format!("{}:/usr/bin:/bin", pinfold.parent().unwrap().display());
        test(&Self::at(scratch.path(), user, ids, search_path));
    }

    fn at(top: &Path, user: User, (id, group): (u32, u32), search_path: String) -> Self {
        let home = top.join("home");
        let workspace = home.join("project");
        let outside = top.join("outside");
        let world = Self { user, id, home, workspace, outside, group, search_path };
        world.make_directory(&world.workspace);
        world.make_directory(&world.outside);
        world
    }

    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command
            .uid(self.id)
            .gid(self.group)
            .current_dir(&self.workspace)
            .stdin(Stdio::null())
            .env_clear();
        command
            .env("PATH", &self.search_path)
            .env("HOME", &self.home)
            .env("LANG", "C.UTF-8")
            .env("SHELL", "/bin/bash");
        command.env("USER", if self.id == 0 { "root" } else { "dev" });
        command
    }

    #[track_caller]
    pub fn pinfold(&self, arguments: &[&str]) -> Output {
        self.command("pinfold").args(arguments).run()
    }

    /// `pinfold run FLAGS -- bash -c SCRIPT`, to adjust or start in the background.
    pub fn contained(&self, flags: &[&str], script: &str) -> Command {
        let mut command = self.command("pinfold");
        command.arg("run").args(flags).args(["--", "bash", "-c", script]);
        command
    }

    /// Runs a Bash script in the sandbox.
    #[track_caller]
    pub fn inside(&self, flags: &[&str], script: &str) -> Output {
        self.contained(flags, script).run()
    }

    /// Runs a Bash script with no sandbox.
    #[track_caller]
    pub fn host(&self, script: &str) -> Output {
        self.command("bash").args(["-c", script]).run()
    }

    /// A path from the workspace, or from the home directory if it starts with `~`.
    pub fn path(&self, path: impl AsRef<Path>) -> PathBuf {
        path.as_ref()
            .strip_prefix("~")
            .map_or_else(|_| self.workspace.join(&path), |rest| self.home.join(rest))
    }

    /// Writes a file of the user's, with the directories above it. It is executable if it starts with `#!`.
    pub fn write(&self, path: impl AsRef<Path>, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(path);
        self.make_directory(path.parent().unwrap());
        fs::write(&path, &contents).unwrap();
        if contents.as_ref().starts_with(b"#!") {
            fs::set_permissions(&path, std::os::unix::fs::PermissionsExt::from_mode(0o755))
                .unwrap();
        }
        std::os::unix::fs::chown(&path, Some(self.id), Some(self.group)).unwrap();
        path
    }

    #[track_caller]
    pub fn read(&self, path: impl AsRef<Path>) -> String {
        let path = self.path(path);
        fs::read_to_string(&path)
            .unwrap_or_else(|error| panic!("cannot read {}: {error}", path.display()))
    }

    pub fn exists(&self, path: impl AsRef<Path>) -> bool {
        self.path(path).symlink_metadata().is_ok()
    }

    pub fn make_directory(&self, path: impl AsRef<Path>) {
        let path = self.path(path);
        if !path.exists() {
            self.make_directory(path.parent().unwrap());
            fs::create_dir(&path).unwrap();
            std::os::unix::fs::chown(&path, Some(self.id), Some(self.group)).unwrap();
        }
    }

    /// Gives the user a git identity, and makes the workspace a repository with all its files in one commit.
    pub fn git_init(&self) {
        self.write(
            "~/.gitconfig",
            "[user]\nname = Test\nemail = test@example.com\n[init]\ndefaultBranch = main\n",
        );
        self.host("git init -q && git add -A && git commit -q --allow-empty -m start").ok();
    }

    /// Waits for a question that holds this text, and approves it at a terminal.
    #[track_caller]
    pub fn approve(&self, about: &str, flags: &str) {
        let mut found = None;
        crate::wait_until(&format!("{about} is asked about"), || {
            let pending = self.pinfold(&["pending", "--json"]).ok().json_lines();
            found = pending.into_iter().find(|ask| ask.to_string().contains(about));
            found.is_some()
        });
        let field = |name| found.as_ref().and_then(|ask| ask.get(name)?.as_str()).unwrap();
        let command = format!("pinfold approve {} {flags}", field("id"));
        let answer = if field("tier") == "dangerous" { field("action") } else { "y" };
        self.command("script")
            .args(["-qec", &command, "/dev/null"])
            .run_with_input(format!("{answer}\n"))
            .ok();
    }

    /// Returns the interpreter of a new environment that has the Python package.
    pub fn install_wheel(&self) -> String {
        let venv = self.outside.join("venv").display().to_string();
        let install = format!(
            "pip --python {venv}/bin/python install --quiet --no-index --no-compile {TOOLS}/built/*.whl"
        );
        self.host(&format!(
            "python3 -m venv --without-pip {venv} && {TOOLS}/python/bin/python -m {install}"
        ))
        .ok();
        format!("{venv}/bin/python")
    }

    /// Makes a name resolve, for everything outside a sandbox.
    pub fn add_host(&self, name: &str, address: &str) {
        writeln!(fs::File::options().append(true).open("/etc/hosts").unwrap(), "{address} {name}")
            .unwrap();
    }

    /// The machine's processes whose command line holds this text.
    pub fn processes_with(&self, text: &str) -> usize {
        let lines = fs::read_dir("/proc")
            .unwrap()
            .filter_map(|entry| fs::read(entry.ok()?.path().join("cmdline")).ok());
        lines.filter(|line| String::from_utf8_lossy(line).replace('\0', " ").contains(text)).count()
    }
}
