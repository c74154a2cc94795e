//! A Debian root with real systemd, for whatever has to run as root. `scripts/setup` builds its image.

use std::fs;
use std::io::{BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use tempfile::TempDir;

use crate::machine::target_directory;
use crate::{Output, Run, wait_until};

const NAMESPACES: [&str; 7] = ["cgroup", "ipc", "mnt", "net", "pid", "user", "uts"];

/// It is ended and thrown away when this is dropped, or when the test dies or has taken too long.
pub struct Root {
    boot: Child,
    init: String,
    _scratch: TempDir,
}

fn as_real_root(program: &str) -> Command {
    let is_root = rustix::process::geteuid().is_root();
    let mut command = Command::new(if is_root { "env" } else { "sudo" });
    command.arg(program);
    command
}

/// The process at the end of a chain of first children, if it is systemd.
fn init_below(pid: &str) -> Option<String> {
    if fs::read_to_string(format!("/proc/{pid}/comm")).ok()? == "systemd\n" {
        return Some(pid.into());
    }
    fs::read_to_string(format!("/proc/{pid}/task/{pid}/children"))
        .ok()?
        .split_whitespace()
        .find_map(init_below)
}

impl Root {
    /// Boots a root that has `pinfold`, the daemon from beside it, and the users and fixtures of `furnish`.
    pub fn boot(pinfold: &Path) -> Self {
        let scripts = Path::new(env!("CARGO_MANIFEST_DIR")).join("root");
        let image = target_directory()
            .join("test-tools/disposable-root")
            .canonicalize()
            .expect("run scripts/setup");
        let scratch = tempfile::tempdir_in(target_directory()).unwrap();
        let shared = scratch.path().join("shared");
        fs::create_dir(&shared).unwrap();
        for file in ["pinfold", "pinfold-admind", "pinfold-tools"]
            .map(|name| pinfold.with_file_name(name))
            .into_iter()
            .chain([scripts.join("furnish")])
        {
            let copy = shared.join(file.file_name().unwrap());
            fs::hard_link(&file, &copy).or_else(|_| fs::copy(&file, &copy).map(drop)).unwrap();
        }
        for path in [scratch.path(), &shared] {
            fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
        }

        let mut command = as_real_root("unshare");
        command.arg("--mount").arg(scripts.join("boot")).args([&image, scratch.path(), &shared]);
        command.arg(crate::test_limit().as_secs().to_string());
        let mut boot = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let contained =
            BufReader::new(boot.stdout.take().unwrap()).lines().next().expect("a boot").unwrap();
        let mut init = None;
        wait_until("systemd has started", || {
            let console = fs::read_to_string(scratch.path().join("console")).unwrap_or_default();
            assert!(
                Path::new("/proc").join(&contained).exists(),
                "the root did not boot:\n{console}"
            );
            init = init_below(&contained);
            init.is_some()
        });
        let root = Self { boot, init: init.unwrap(), _scratch: scratch };

        for name in NAMESPACES {
            let inside = root.sh(&format!("readlink /proc/self/ns/{name}")).ok().stdout;
            let here = fs::read_link(format!("/proc/self/ns/{name}")).unwrap();
            assert_ne!(
                Path::new(inside.trim()),
                here,
                "the root shares a namespace with this machine"
            );
        }
        wait_until("the root has booted", || {
            matches!(
                root.sh("systemctl is-system-running --wait").stdout.trim(),
                "running" | "degraded"
            )
        });
        root.sh("/shared/furnish").ok();
        root
    }

    /// A Bash script as one of the root's users, with the groups that a login gives.
    pub fn command(&self, user: &str, script: &str) -> Command {
        let home = if user == "root" { "/root".into() } else { format!("/home/{user}") };
        let mut command = as_real_root("nsenter");
        command.args([
            "--all",
            "--target",
            &self.init,
            "env",
            "-i",
            "-C",
            &home,
            &format!("HOME={home}"),
        ]);
        command.args(["PATH=/usr/local/bin:/usr/sbin:/usr/bin", "LANG=C.UTF-8", "TERM=dumb"]);
        command.args([
            "setpriv",
            "--reuid",
            user,
            "--regid",
            user,
            "--init-groups",
            "bash",
            "-ec",
            script,
        ]);
        command.stdin(Stdio::null());
        command
    }

    #[track_caller]
    pub fn by(&self, user: &str, script: &str) -> Output {
        self.command(user, script).run()
    }

    #[track_caller]
    pub fn sh(&self, script: &str) -> Output {
        self.by("root", script)
    }
}

impl Drop for Root {
    fn drop(&mut self) {
        drop(self.boot.stdin.take());
        let _ = self.boot.wait();
    }
}
