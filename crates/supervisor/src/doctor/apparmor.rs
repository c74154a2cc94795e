//! The profile that lets Pinfold create user namespaces where AppArmor restricts them, as on Ubuntu 24.04.

use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

use pinfold_policy::text::{shell_word, visible_path};
use sha2::{Digest, Sha256};

const PACKAGED_PROFILE: &str = include_str!("../../../../packaging/apparmor.profile");
const PACKAGED_PROGRAM: &str = "/usr/bin/pinfold";
/// The name of the package's profile, and of its file.
const USUAL_NAME: &str = "pinfold";
const PROFILES: &str = "/etc/apparmor.d";
const RESTRICTION: &str = "/proc/sys/kernel/apparmor_restrict_unprivileged_userns";

// None of these is looked up in PATH, where a run may be able to write.
const SUDO: &str = "/usr/bin/sudo";
const PARSER: &str = "/sbin/apparmor_parser";
const TEE: &str = "/usr/bin/tee";

/// Why the AppArmor profile could not be installed.
#[derive(Debug, thiserror::Error)]
pub enum InstallError {
    #[error("cannot find this program's own path: {0}")]
    OwnPath(io::Error),
    #[error(
        "cannot {step}: {source}\nAsk an administrator to run `{} doctor --fix`",
        shell_word(&visible_path(program))
    )]
    AsRoot { step: &'static str, program: PathBuf, source: io::Error },
}

/// Whether AppArmor lets only a program with a profile use user namespaces, as on Ubuntu.
pub fn restricts_namespaces() -> bool {
    fs::read_to_string(RESTRICTION).is_ok_and(|value| value.trim() == "1")
}

/// The command that gives this very binary its profile. One in a virtual environment is often not on `PATH`.
pub(crate) fn fix_command() -> String {
    let search_path = env::var_os("PATH").unwrap_or_default();
    let found = env::split_paths(&search_path)
        .find_map(|directory| directory.join("pinfold").canonicalize().ok());
    let program = env::current_exe().map(|own| own.with_file_name("pinfold")).ok();
    match program {
        Some(program) if found.as_ref() != Some(&program) => {
            format!("{} doctor --fix", shell_word(&visible_path(&program)))
        }
        _ => "pinfold doctor --fix".into(),
    }
}

/// The profile of this very binary, for the user to install.
pub fn profile() -> io::Result<String> {
    let program = env::current_exe()?;
    // Of two profiles for one path AppArmor applies neither, so this one must replace what `install` loaded.
    let own_name = own_name(&program);
    let is_installed = Path::new(PROFILES).join(&own_name).exists();
    Ok(text(if is_installed { &own_name } else { USUAL_NAME }, &program))
}

/// Loads this binary's profile, and stores it for the next boot. Returns its file.
pub fn install() -> Result<PathBuf, InstallError> {
    let program = env::current_exe().map_err(InstallError::OwnPath)?;
    let usual = fs::read_to_string(Path::new(PROFILES).join(USUAL_NAME)).unwrap_or_default();
    let has_usual_name = usual.contains(&heading(USUAL_NAME, &program));
    let name = if has_usual_name { USUAL_NAME.into() } else { own_name(&program) };
    let file = Path::new(PROFILES).join(&name);
    let profile = text(&name, &program);

    let failed = |step| {
        let program = program.clone();
        move |source| InstallError::AsRoot { step, program, source }
    };
    // Loading comes first, so that a profile which AppArmor refuses is not left to fail every boot.
    feed(as_root(PARSER).args(["--replace", "--skip-cache"]), &profile)
        .map_err(failed("load the AppArmor profile"))?;
    feed(as_root(TEE).arg(&file), &profile).map_err(failed("store the AppArmor profile"))?;
    Ok(file)
}

/// Each copy of Pinfold has a profile of its own, so that fixing one does not break another.
fn own_name(program: &Path) -> String {
    if program == Path::new(PACKAGED_PROGRAM) {
        return USUAL_NAME.into();
    }
    let digest = Sha256::digest(program.as_os_str().as_bytes());
    let suffix: String = digest.iter().take(6).map(|byte| format!("{byte:02x}")).collect();
    format!("{USUAL_NAME}-{suffix}")
}

fn text(name: &str, program: &Path) -> String {
    let packaged = heading(USUAL_NAME, Path::new(PACKAGED_PROGRAM));
    PACKAGED_PROFILE.replace(&packaged, &heading(name, program))
}

fn heading(name: &str, program: &Path) -> String {
    let mut pattern = String::new();
    for chunk in program.as_os_str().as_bytes().utf8_chunks() {
        for character in chunk.valid().chars() {
            // AppArmor would read these as a pattern.
            if r#"\"*?[]{}^@"#.contains(character) {
                pattern.push('\\');
            }
            pattern.push(character);
        }
        pattern.extend(chunk.invalid().iter().map(|byte| format!("\\{byte:03o}")));
    }
    format!("profile {name} \"{pattern}\"")
}

fn as_root(program: &str) -> Command {
    if rustix::process::geteuid().is_root() {
        return Command::new(program);
    }
    let mut sudo = Command::new(SUDO);
    sudo.arg(program);
    sudo
}

fn feed(command: &mut Command, input: &str) -> io::Result<()> {
    let name = command.get_program().display().to_string();
    let started = command.stdin(Stdio::piped()).stdout(Stdio::null()).spawn();
    let mut child = started.map_err(|error| io::Error::other(format!("{name}: {error}")))?;
    let written = child.stdin.take().map_or(Ok(()), |mut pipe| pipe.write_all(input.as_bytes()));
    let status = child.wait()?;
    if status.success() {
        written
    } else {
        Err(io::Error::other(format!("{name} failed ({status})")))
    }
}
