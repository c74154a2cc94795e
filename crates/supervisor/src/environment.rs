//! The command's environment: empty, but for what is listed here and what the user adds.

use std::env;
use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;

use pinfold_policy::{Origin, Policy};

use crate::RunError;

/// Variables that describe the user's habits and tools, and never hold a credential.
const PASSED: &[&str] = &[
    "USER",
    "LOGNAME",
    "SHELL",
    "LANG",
    "LANGUAGE",
    "TZ",
    "CI",
    "EDITOR",
    "VISUAL",
    "PAGER",
    "MANPAGER",
    "LESS",
    "TERM",
    "COLORTERM",
    "COLORFGBG",
    "TERM_PROGRAM",
    "TERM_PROGRAM_VERSION",
    "VTE_VERSION",
    "LS_COLORS",
    "NO_COLOR",
    "FORCE_COLOR",
    "CLICOLOR",
    "CLICOLOR_FORCE",
    "SOURCE_DATE_EPOCH",
    "RUST_BACKTRACE",
    "RUSTUP_TOOLCHAIN",
    "RUSTUP_AUTO_INSTALL",
    "PYENV_VERSION",
    "RBENV_VERSION",
    "CONDA_DEFAULT_ENV",
    "GOTOOLCHAIN",
    "GIT_AUTHOR_NAME",
    "GIT_AUTHOR_EMAIL",
    "GIT_COMMITTER_NAME",
    "GIT_COMMITTER_EMAIL",
    "LC_ALL",
    "LC_ADDRESS",
    "LC_COLLATE",
    "LC_CTYPE",
    "LC_IDENTIFICATION",
    "LC_MEASUREMENT",
    "LC_MESSAGES",
    "LC_MONETARY",
    "LC_NAME",
    "LC_NUMERIC",
    "LC_PAPER",
    "LC_TELEPHONE",
    "LC_TIME",
];

type Variable = (OsString, OsString);

pub(crate) fn passed() -> impl Iterator<Item = Variable> {
    env::vars_os()
        .filter(|(name, _)| PASSED.iter().any(|passed| passed.as_bytes() == name.as_bytes()))
}

/// What `--env` and the policy's `env` ask for. A policy may name a variable that is not always set.
pub(crate) fn requested(policy: &Policy) -> Result<Vec<Variable>, RunError> {
    let mut variables = Vec::new();
    for entry in &policy.env {
        let (name, value) =
            entry.value.split_once('=').map_or((entry.value.as_str(), None), |(n, v)| (n, Some(v)));
        let refuse =
            |why| RunError::Variable { name: name.to_owned(), origin: entry.origin.clone(), why };
        if name.is_empty() || entry.value.contains('\0') {
            return Err(refuse("write it as NAME or NAME=VALUE"));
        }
        match value.map(OsString::from).or_else(|| env::var_os(name)) {
            Some(value) => variables.push((name.into(), value)),
            None if entry.origin == Origin::Flags => {
                return Err(refuse("it is not set; export it, or write NAME=VALUE"));
            }
            None => {}
        }
    }
    Ok(variables)
}
