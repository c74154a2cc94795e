//! The namespaces and mounts of the disposable machine.

use std::ffi::{CString, OsStr};
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use rustix::mount::{MountFlags, mount, mount_bind};

use crate::{Output, Run};

/// What `scripts/setup` installs for the tests, read-only.
pub const TOOLS: &str = "/mnt/tools";
/// The directory that the `pinfold` under test was built in, read-only.
pub const BUILT: &str = "/mnt/built";
pub(crate) const PATH: &str = "/mnt/bin:/mnt/rust/bin:/mnt/tools/bin:/usr/bin:/bin:/usr/sbin:/sbin";
pub(crate) const ORDINARY_ID: u32 = 1500;

const SCRATCH_VARIABLE: &str = "PINFOLD_TESTBED";

/// Set by `scripts/guest`.
const GUEST_VARIABLE: &str = "PINFOLD_GUEST";
const SYSROOT_VARIABLE: &str = "RUST_SYSROOT";

pub fn is_isolated() -> bool {
    std::env::var_os(SCRATCH_VARIABLE).is_some()
}

/// Whether the kernel is an emulated machine's, which is thrown away after the tests.
pub fn is_guest() -> bool {
    std::env::var_os(GUEST_VARIABLE).is_some()
}

/// Outside, runs this program again with `arguments` in the machine, and returns how that went. It is ended after `limit`.
/// Inside, sets the machine up with `pinfold` on its `PATH`, and returns `None`.
pub fn isolated(
    pinfold: &Path,
    arguments: &[impl AsRef<OsStr>],
    stdout: Stdio,
    limit: Duration,
) -> Option<Output> {
    if let Some(scratch) = std::env::var_os(SCRATCH_VARIABLE) {
        furnish(Path::new(&scratch), pinfold);
        return None;
    }
    // On a real file system, since overlays and speeds differ in memory.
    let scratch = tempfile::tempdir_in(target_directory()).unwrap();
    let mut unshare = Command::new("unshare");
    if !rustix::process::geteuid().is_root() {
        unshare.args(["--map-root-user", "--map-auto"]);
    }
    unshare.args(["--net", "--mount", "--ipc", "--pid", "--fork", "--kill-child", "--mount-proc"]);
    // A session keyring of its own, so that no test's vault key reaches the user's.
    unshare.args(["keyctl", "session", "-"]);
    // The shell is pid 1 and collects orphans. It hands the files back, so that a caller who is not root can remove them.
    let script = r#""$@"; status=$?; chown -hR 0:0 "$PINFOLD_TESTBED"; chmod -R u+rwX "$PINFOLD_TESTBED"; exit $status"#;
    unshare.args(["sh", "-c", script, "sh"]);
    unshare.args(["timeout", "--foreground", "--verbose", "--signal=KILL"]);
    unshare.arg(limit.as_secs().to_string());
    // A shell starts a background job with SIGINT ignored, and `nohup` does so with SIGHUP. Neither could be trapped inside.
    unshare.args(["env", "--default-signal"]);
    unshare.arg(std::env::current_exe().unwrap()).args(arguments);
    let sysroot = std::env::var(SYSROOT_VARIABLE)
        .unwrap_or_else(|_| Command::new("rustc").args(["--print", "sysroot"]).run().ok().stdout);
    let passed = ["PINFOLD_CUTS", GUEST_VARIABLE].map(|name| Some((name, std::env::var_os(name)?)));
    unshare
        .env_clear()
        .envs(passed.into_iter().flatten())
        .env("PATH", PATH)
        .env(SCRATCH_VARIABLE, scratch.path())
        .env(SYSROOT_VARIABLE, sysroot.trim());
    Some(
        unshare.stdout(stdout).stderr(Stdio::piped()).stdin(Stdio::null()).output().unwrap().into(),
    )
}

pub(crate) fn target_directory() -> PathBuf {
    let target = Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name("target");
    fs::create_dir_all(target.join("test-tools")).unwrap();
    target
}

fn furnish(scratch: &Path, pinfold: &Path) {
    let directory = |path: &Path| fs::create_dir_all(path).unwrap();
    fs::set_permissions(scratch, fs::Permissions::from_mode(0o755)).unwrap();
    mount_bind(scratch, "/mnt").unwrap();
    directory(Path::new("/mnt/bin"));

    let sysroot = PathBuf::from(std::env::var_os(SYSROOT_VARIABLE).unwrap());
    ["/mnt/rust", TOOLS].map(Path::new).into_iter().for_each(directory);
    let tools = target_directory().join("test-tools");
    let programs = ["pinfold", "pinfold-hub", "pinfold-tools"].map(|name| {
        let place = format!("/mnt/bin/{name}");
        fs::write(&place, "").unwrap();
        (pinfold.with_file_name(name), place)
    });
    let built = programs.into_iter().filter(|(program, _)| program.exists());
    for (source, place) in built.chain([(sysroot, "/mnt/rust".into()), (tools, TOOLS.into())]) {
        mount_bind(source, &place).unwrap();
        rustix::mount::mount_remount(place, MountFlags::BIND | MountFlags::RDONLY, "").unwrap();
    }

    directory(Path::new(BUILT));
    mount_bind(pinfold.parent().unwrap(), BUILT).unwrap();
    rustix::mount::mount_remount(BUILT, MountFlags::BIND | MountFlags::RDONLY, "").unwrap();

    for (place, options) in
        [("/run", c"mode=755"), ("/tmp", c"mode=1777"), ("/dev/shm", c"mode=1777")]
    {
        mount("none", place, "tmpfs", MountFlags::empty(), options).unwrap();
    }
    ["/run/etc/upper", "/run/etc/work"].map(Path::new).into_iter().for_each(directory);
    let layers =
        CString::new("lowerdir=/etc,upperdir=/run/etc/upper,workdir=/run/etc/work,userxattr")
            .unwrap();
    mount("none", "/etc", "overlay", MountFlags::empty(), layers.as_c_str()).unwrap();

    let replace = |path: &str, text: String| {
        let _ = fs::remove_file(path);
        fs::write(path, text).unwrap();
    };
    let others = |path| {
        let entries = fs::read_to_string(path).unwrap();
        entries
            .lines()
            .filter(|line| !line.starts_with("root:"))
            .map(|line| format!("{line}\n"))
            .collect::<String>()
    };
    let id = ORDINARY_ID;
    let ours =
        format!("root:x:0:0::/mnt/root/home:/bin/bash\ndev:x:{id}:{id}::/mnt/dev/home:/bin/bash\n");
    replace("/etc/passwd", ours + &others("/etc/passwd"));
    replace("/etc/group", format!("root:x:0:\ndev:x:{id}:\n{}", others("/etc/group")));
    replace("/etc/hosts", "127.0.0.1 localhost\n::1 localhost\n".into());
    replace("/etc/resolv.conf", "nameserver 127.0.0.1\n".into());
    Command::new("ip").args(["link", "set", "lo", "up"]).run().ok();
}

/// The first two numbers of the kernel's release.
pub fn kernel_version() -> (u32, u32) {
    let release = fs::read_to_string("/proc/sys/kernel/osrelease").unwrap();
    let mut numbers = release.split(['.', '-']).map(|number| number.parse().unwrap());
    (numbers.next().unwrap(), numbers.next().unwrap())
}
