//! Hubs, PostgreSQL, and the machines of the people who use them.

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::{Child, Command};

use serde_json::Value;

use crate::{Output, Run, World, wait_until};

/// Everyone's.
pub const PASSWORD: &str = "correct horse battery";

/// A program in the background, with its output in a file. It is killed when this is dropped.
pub struct Daemon {
    pub process: Child,
    log: PathBuf,
}

impl Daemon {
    pub fn start(command: &mut Command) -> Self {
        let (log, path) = tempfile::NamedTempFile::new().unwrap().keep().unwrap();
        let process = command.stdout(File::try_clone(&log).unwrap()).stderr(log).spawn().unwrap();
        Self { process, log: path }
    }

    pub fn log(&self) -> String {
        fs::read_to_string(&self.log).unwrap()
    }

    #[track_caller]
    pub fn says(mut self, text: &str) -> Self {
        wait_until(&format!("a program says {text:?}"), || {
            self.has_ended() || self.log().contains(text)
        });
        assert!(self.log().contains(text), "it ended without saying {text:?}:\n{}", self.log());
        self
    }

    pub fn has_ended(&mut self) -> bool {
        self.process.try_wait().unwrap().is_some()
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
        if std::thread::panicking() {
            eprintln!("--- from a program in the background\n{:.4000}", self.log());
        }
    }
}

/// Debian's PostgreSQL on the loopback, with a password.
pub struct Postgres<'a>(&'a World);

impl<'a> Postgres<'a> {
    pub const URL: &'static str = "postgres://hub:fake-password@127.0.0.1/postgres";

    pub fn start(world: &'a World) -> Self {
        let postgres = Self(world);
        postgres.run("initdb -D data -U hub -A scram-sha-256 -E UTF8 --pwfile <(echo fake-password) --no-sync");
        postgres.run("pg_ctl start -w -D data -l log -o '-k /tmp'");
        postgres
    }

    /// Stops it as a crash would, and starts it again.
    pub fn crash(&self) {
        self.run("pg_ctl stop -m immediate -D data && pg_ctl start -w -D data -l log -o '-k /tmp'");
    }

    pub fn query(&self, sql: &str) -> String {
        self.0.command("psql").args([Self::URL, "-Atc", sql]).run().ok().stdout
    }

    fn run(&self, script: &str) {
        let script = format!(
            "mkdir -p postgres && cd postgres && PATH=$(ls -dv /usr/lib/postgresql/*/bin | tail -1):$PATH && {script}"
        );
        self.0.command("bash").args(["-c", &script]).current_dir(&self.0.outside).run().ok();
    }
}

pub struct Hub<'a> {
    world: &'a World,
    pub url: String,
    pub state: PathBuf,
    pub daemon: Daemon,
}

impl<'a> Hub<'a> {
    /// A hub on a loopback port, whose rate limit is out of the way. The same port has the same state again.
    pub fn start(world: &'a World, port: u16, database: Option<&str>) -> Self {
        let database = database.map(|url| format!("--database {url}")).unwrap_or_default();
        Self::with_flags(
            world,
            &format!("127.0.0.1:{port}"),
            &format!("--calls-per-second 1000000 {database}"),
        )
    }

    pub fn with_flags(world: &'a World, address: &str, flags: &str) -> Self {
        let state = world.outside.join(format!("hub-{address}"));
        let mut serve = world.command("pinfold");
        serve
            .args(["hub", "serve", "--listen", address, "--state"])
            .arg(&state)
            .args(flags.split_whitespace());
        let daemon = Daemon::start(serve.current_dir(&world.outside)).says("the hub is at");
        let url =
            daemon.log().split_whitespace().find(|word| word.starts_with("http")).unwrap().into();
        Self { world, url, state, daemon }
    }

    pub fn code(&self) -> String {
        self.daemon.log().split("--setup ").nth(1).unwrap().lines().next().unwrap().into()
    }

    /// Makes the first account, `admin`.
    pub fn set_up(&self) -> Machine<'a> {
        let machine = Machine::new(self.world, "admin");
        machine
            .with_input(
                &format!("login {} --user admin --setup {}", self.url, self.code()),
                PASSWORD,
            )
            .ok();
        machine
    }

    /// Adds a user, and logs them in on a machine of their own.
    pub fn add_user(&self, admin: &Machine, name: &str) -> Machine<'a> {
        admin.with_input(&format!("hub user add {name}"), PASSWORD).ok();
        self.log_in(name, name)
    }

    pub fn log_in(&self, user: &str, machine: &str) -> Machine<'a> {
        let machine = Machine::new(self.world, machine);
        machine.with_input(&format!("login {} --user {user}", self.url), PASSWORD).ok();
        machine
    }
}

/// A Pinfold home and a workspace of their own, and perhaps a network namespace.
pub struct Machine<'a> {
    pub world: &'a World,
    pub home: PathBuf,
    pub workspace: PathBuf,
    pub namespace: Option<String>,
}

impl<'a> Machine<'a> {
    pub fn new(world: &'a World, name: &str) -> Self {
        let home = world.outside.join(name);
        let workspace = world.home.join(name);
        for directory in [&home, &workspace] {
            world.make_directory(directory);
        }
        Self { world, home, workspace, namespace: None }
    }

    /// `pinfold` with the words of a shell's command line.
    pub fn command(&self, line: &str) -> Command {
        self.shell(&format!("exec pinfold {line}"))
    }

    pub fn shell(&self, script: &str) -> Command {
        let mut command = self.world.command("bash");
        if let Some(namespace) = &self.namespace {
            let id = self.world.id.to_string();
            let plain = std::mem::replace(&mut command, Command::new("nsenter"));
            command
                .env_clear()
                .envs(plain.get_envs().filter_map(|(name, value)| Some((name, value?))));
            command.stdin(std::process::Stdio::null());
            command.args([&format!("--net=/run/netns/{namespace}"), "-S", &id, "-G", &id, "bash"]);
        }
        command.args(["-c", script]).env("PINFOLD_HOME", &self.home).current_dir(&self.workspace);
        command
    }

    #[track_caller]
    pub fn run(&self, line: &str) -> Output {
        self.command(line).run()
    }

    pub fn with_input(&self, line: &str, input: &str) -> Output {
        self.command(line).run_with_input(input)
    }

    /// What a command that must succeed lists.
    #[track_caller]
    pub fn list(&self, line: &str) -> Vec<Value> {
        self.run(&format!("{line} --json")).ok().json_lines()
    }

    /// The one line that a command that must succeed prints.
    #[track_caller]
    pub fn line(&self, line: &str) -> String {
        self.run(line).ok().stdout.trim().into()
    }

    /// Takes calls, once it has joined.
    pub fn serve(&self, flags: &str) -> Daemon {
        Daemon::start(&mut self.command(&format!("device serve {flags}"))).says("is online")
    }
}
