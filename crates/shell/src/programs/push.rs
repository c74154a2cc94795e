//! Force pushes. With a lease, one replaces only commits that this repository has seen.

use super::git::is_redirected;
use super::steps::harm;
use crate::files::Machine;
use crate::interpreter::{CWD, Interpreter};
use crate::table::Call;
use crate::value::{ANY, Arg, is_known};
use crate::words::Words;

/// The branch that the command has switched to, under a name that no script can assign.
pub const BRANCH: &str = ".branch";

/// Branches that a team shares, whatever the remote's default is.
const SHARED: Words = Words("main master trunk develop production");

/// Takes the branch that is checked out. With none, it is not known.
pub fn switches(shell: &mut Interpreter, _: &mut Call, branches: &[Arg]) {
    let name = branches.first().map(|branch| branch.text.as_str());
    let name = name.filter(|name| !name.starts_with(['-', '@']) && !name.starts_with("origin/"));
    shell.variables.set(BRANCH, name.unwrap_or(ANY.encode_utf8(&mut [0; 4])));
}

/// Takes the refspecs of `git push --force-with-lease`.
pub fn with_lease(shell: &mut Interpreter, call: &mut Call, refspecs: &[Arg]) {
    let is_own = moves_only_topics(shell, call, refspecs);
    harm(shell, call, if is_own { "git.push-with-lease" } else { "git.force-push" });
}

fn moves_only_topics(shell: &mut Interpreter, call: &Call, refspecs: &[Arg]) -> bool {
    if shell.machine != Machine::Local || is_redirected(shell, call) || !shell.files.may_ask() {
        return false;
    }
    let directory = shell.value_of(CWD);
    let switched = shell.variables.get(BRANCH).map(|_| shell.value_of(BRANCH));
    let branches = shell.context.surroundings.git_branches(directory.as_ref(), switched.as_deref());
    let is_topic = |name: &str| {
        let name = name.trim_start_matches("refs/heads/").trim_start_matches("heads/");
        is_known(name)
            && !name.is_empty()
            && !name.contains('*')
            && !name.starts_with("refs/")
            && !name.starts_with("tags/")
            && !SHARED.has(name)
            && !branches.shared.iter().any(|shared| shared == name)
    };
    let is_here = shell.knows_its_directory();
    let moves_a_topic = |refspec: &Arg| match refspec.text.as_str() {
        "HEAD" | "@" => is_here && branches.current.as_deref().is_some_and(is_topic),
        text => text.rsplit(':').next().is_some_and(|name| name != "HEAD" && is_topic(name)),
    };
    match (refspecs, branches.pushed_by_default.as_slice()) {
        ([], []) => false,
        ([], names) => is_here && names.iter().all(|name| is_topic(name)),
        _ => refspecs.iter().all(moves_a_topic),
    }
}
