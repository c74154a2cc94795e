//! Recognising what on this machine stops the sandbox, and the narrowest fix for it.

use std::fs;
use std::path::Path;

use pinfold_sandbox::{SandboxError, Stage};
use rustix::io::Errno;

const CONTAINER_FIX: &str = "This container's default settings forbid it. Start this one container with:\n  \
    --security-opt seccomp=unconfined --security-opt apparmor=unconfined --security-opt systempaths=unconfined\n\
    (with Podman: --security-opt unmask=ALL)";

/// What the user can do about a failure, if it is one that we know.
pub(crate) fn fix_for(error: &SandboxError) -> Option<String> {
    let setting = |name: &str| {
        fs::read_to_string(Path::new("/proc/sys").join(name)).unwrap_or_default().trim().to_owned()
    };
    let in_container = ["/.dockerenv", "/run/.containerenv", "/run/secrets/kubernetes.io"]
        .iter()
        .any(|mark| Path::new(mark).exists());
    let errno = Errno::from_raw_os_error(error.errno);
    let forbidden = matches!(errno, Errno::PERM | Errno::ACCESS);
    Some(match (error.stage, errno) {
        (Stage::Exec, Errno::NOENT) => {
            "Check the name. A program outside PATH and the workspace needs `--read DIR` for its directory.".into()
        }
        (Stage::Init, Errno::ISDIR) => "A standard stream is a directory; redirect from a file instead.".into(),
        (Stage::Landlock, _) => "Pinfold needs Linux 5.19 or later, with `landlock` in the kernel's `lsm=` list.".into(),
        (Stage::Namespaces, Errno::NOSPC) => format!(
            "This user may have no more namespaces (user.max_user_namespaces is {}). End other sandboxes, or ask the \
             machine's administrator to raise that.",
            setting("user/max_user_namespaces")
        ),
        (Stage::Namespaces | Stage::Proc, _) if forbidden && in_container => CONTAINER_FIX.into(),
        (Stage::Namespaces, _) if forbidden && setting("kernel/apparmor_restrict_unprivileged_userns") == "1" => {
            "AppArmor keeps user namespaces from programs that have no profile. Give Pinfold one:\n  \
             pinfold doctor --apparmor | sudo tee /etc/apparmor.d/pinfold | sudo apparmor_parser -r"
                .into()
        }
        (Stage::Namespaces, _) if forbidden => "This machine does not let this user create user namespaces. Runs cannot \
            be nested; elsewhere, use a virtual machine or ask the administrator."
            .into(),
        (Stage::Proc, _) if forbidden => "Parts of /proc are covered here, so the kernel refuses a fresh one. In a \
            systemd unit, turn off ProtectKernelTunables and ProtectKernelLogs."
            .into(),
        _ => return None,
    })
}
