//! The command's environment: the user's variables that are plainly harmless, and those that the user adds.

mod names;
mod verdict;

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::{env, fs};

use pinfold_plumbing::debug;
use pinfold_policy::{Origin, Policy};
pub(crate) use verdict::Reach;
use verdict::{Verdict, verdict};

use crate::view::View;
use crate::{Location, RunError};

/// Tells programs inside which variables they lack, or have only with stand-ins.
const LEFT_OUT: &str = "PINFOLD_LEFT_OUT";
/// In the workspace's state directory: the names that the user has been told of, one a line.
const TOLD_FILE: &str = "variables-left-out";
const MOST_NAMES_TOLD: usize = 12;

type Variable = (OsString, OsString);

/// The whole environment: the user's harmless variables, and over them those that the run's parts have `set`.
pub(crate) fn complete(location: &Location, view: &View, set: Vec<Variable>) -> Vec<Variable> {
    let mut variables = Vec::new();
    let mut left_out = BTreeSet::new();
    for (name, value) in env::vars_os().filter(|(name, _)| !set.iter().any(|(it, _)| it == name)) {
        let shown = name.to_string_lossy().into_owned();
        match verdict(&shown, &value.to_string_lossy(), |path| view.reach(path)) {
            Verdict::Pass => variables.push((name, value)),
            Verdict::Mask(masked) => {
                variables.push((name, masked.into()));
                left_out.insert(shown);
            }
            Verdict::LeaveOut => {
                left_out.insert(shown);
            }
            Verdict::Ignore => {}
        }
    }
    if !left_out.is_empty() {
        let names: Vec<_> = left_out.iter().map(String::as_str).collect();
        variables.push((LEFT_OUT.into(), names.join(" ").into()));
        tell_once(location, &names);
    }
    variables.extend(set);
    variables
}

/// Names the variables that the user has not yet heard of in this workspace.
fn tell_once(location: &Location, names: &[&str]) {
    if location.quiet {
        return;
    }
    let file = location.state().join(TOLD_FILE);
    let told = fs::read_to_string(&file).unwrap_or_default();
    let new: Vec<_> =
        names.iter().copied().filter(|it| !told.lines().any(|old| old == *it)).collect();
    if new.is_empty() {
        return;
    }
    let mut listed = new.iter().copied().take(MOST_NAMES_TOLD).collect::<Vec<_>>().join(", ");
    if new.len() > MOST_NAMES_TOLD {
        listed += &format!(" and the others in ${LEFT_OUT}");
    }
    location.notice(format_args!(
        "runs do not get your {listed}\n\
         Pass one in with --env NAME, or lend a credential with --secret NAME. This is said once."
    ));
    if let Err(error) = fs::write(&file, format!("{told}{}\n", new.join("\n"))) {
        debug!("cannot keep {}: {error}", file.display());
    }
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
