//! Recognising what on this machine stops the sandbox, and the narrowest fix for it.

use std::fs;
use std::path::Path;

use pinfold_sandbox::{Cause, OLDEST_LANDLOCK, SandboxError, Stage, landlock_version};
use rustix::io::Errno;

use crate::doctor::apparmor;

const CONTAINER_FIX: &str = "This container's default settings forbid it. Start this one container with:\n  \
    --security-opt seccomp=unconfined --security-opt apparmor=unconfined --security-opt systempaths=unconfined\n\
    (with Podman: --security-opt unmask=ALL)";

const KILLED: i32 = rustix::process::Signal::KILL.as_raw();
const KILLED_FIX: &str =
    "If nobody killed it, the machine ran out of memory. A lower `--memory` keeps a run from that.";
const REPORT_IT: &str = "Please report this, with the output of `pinfold doctor --report`.";

/// What the user can do about a failure, if it is one that we know.
pub(crate) fn fix_for(error: &SandboxError) -> Option<String> {
    let setting = |name: &str| {
        fs::read_to_string(Path::new("/proc/sys").join(name)).unwrap_or_default().trim().to_owned()
    };
    let in_container = is_container();
    let errno = match error.cause {
        Cause::Errno(errno) => Errno::from_raw_os_error(errno),
        Cause::Signal(KILLED) => return Some(KILLED_FIX.into()),
        Cause::Panic(_) | Cause::Signal(_) => return Some(REPORT_IT.into()),
        Cause::Stopped(_) => return None,
    };
    let forbidden = matches!(errno, Errno::PERM | Errno::ACCESS);
    Some(match (error.stage, errno) {
        (Stage::Exec, Errno::NOENT) => {
            "Check the name. A program outside PATH and the workspace needs `--read DIR` for its directory.".into()
        }
        (Stage::Mount, _) if error.step.contains(crate::control::BINARY) => {
            "Pinfold's own program was replaced, or is in a directory that this user cannot enter. Start it again, \
             from one that they can."
                .into()
        }
        (Stage::Streams, Errno::ISDIR) => "A standard stream is a directory; redirect from a file instead.".into(),
        (Stage::Streams, _) => "It cannot be opened again by its name. Pipe it in: `cat | pinfold run …`.".into(),
        (Stage::Landlock, _) => landlock_fix(in_container).into(),
        (Stage::Namespaces, Errno::NOSPC) => format!(
            "This user may have no more namespaces (user.max_user_namespaces is {}). End other sandboxes, or ask the \
             machine's administrator to raise that.",
            setting("user/max_user_namespaces")
        ),
        (Stage::Namespaces | Stage::Proc, _) if forbidden && in_container => CONTAINER_FIX.into(),
        (Stage::Namespaces, _) if forbidden && apparmor::restricts_namespaces() => format!(
            "AppArmor keeps user namespaces from programs that have no profile. This gives Pinfold one, with sudo:\n  {}",
            apparmor::fix_command()
        ),
        (Stage::Namespaces, _) if forbidden => "This machine does not let this user create user namespaces. Runs cannot \
            be nested; elsewhere, use a virtual machine or ask the administrator."
            .into(),
        (Stage::Proc, _) if forbidden => "Parts of /proc are covered here, so the kernel refuses a fresh one. In a \
            systemd unit, turn off ProtectKernelTunables and ProtectKernelLogs."
            .into(),
        _ => return None,
    })
}

fn landlock_fix(in_container: bool) -> &'static str {
    match landlock_version().map_err(|error| Errno::from_io_error(&error)) {
        Ok(..OLDEST_LANDLOCK) => {
            "This kernel's Landlock is version 1, under which no file can be moved. Upgrade to Linux 5.19 or later."
        }
        Err(Some(Errno::OPNOTSUPP)) => {
            "This kernel has Landlock, but it is switched off. Boot with `lsm=landlock,` followed by the list in \
             /sys/kernel/security/lsm."
        }
        Err(Some(Errno::NOSYS)) if !in_container => {
            "This kernel was built without Landlock. Install one that has CONFIG_SECURITY_LANDLOCK."
        }
        Err(Some(Errno::NOSYS | Errno::PERM)) => {
            "A system call filter keeps Landlock from Pinfold, or the kernel was built without it. Start a container \
             with `--security-opt seccomp=unconfined`; in a systemd unit, add @sandbox to SystemCallFilter."
        }
        _ => REPORT_IT,
    }
}

pub(crate) fn is_container() -> bool {
    let marks = ["/.dockerenv", "/run/.containerenv", "/run/secrets/kubernetes.io"];
    marks.iter().any(|mark| Path::new(mark).exists())
}
