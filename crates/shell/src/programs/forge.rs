//! Calls of GitHub's and GitLab's APIs, as the subcommands that make them. One effect then has one verdict.

use crate::interpreter::Interpreter;
use crate::words::{Words, wildcard};

/// The methods, the path below a repository, what the body must hold, and the subcommand of `gh`.
/// `$` is the path's last name but one.
const CALLS: [(Words, Words, &str, &str); 17] = [
    (Words("PUT"), Words("pulls/*/merge merge_requests/*/merge"), "", "pr merge"),
    (Words("POST"), Words("merges"), "", "pr merge"),
    (
        Words("POST PUT PATCH"),
        Words("pulls* issues* merge_requests* labels* milestones* comments/*"),
        "",
        "pr edit",
    ),
    (
        Words("DELETE"),
        Words("issues/*/labels* issues/*/assignees */requested_reviewers */reactions/*"),
        "",
        "pr edit",
    ),
    (Words("POST"), Words("releases"), "draft=true", "release create --draft"),
    (Words("POST"), Words("releases"), "", "release create"),
    (Words("PATCH"), Words("releases/*"), "draft=false", "release create"),
    (Words("PATCH"), Words("releases/*"), "", "release edit"),
    (
        Words("POST PUT PATCH"),
        Words("actions/secrets* actions/variables* variables*"),
        "",
        "secret set",
    ),
    (Words("POST"), Words("actions/workflows/*/dispatches"), "", "workflow run $"),
    (Words("PUT"), Words("actions/workflows/*/disable"), "", "workflow disable"),
    (Words("PUT"), Words("actions/workflows/*/enable"), "", "workflow enable"),
    (Words("DELETE"), Words("actions/caches*"), "", "cache delete"),
    (Words("POST"), Words("keys deploy_keys hooks"), "", "repo deploy-key add"),
    (Words("POST"), Words("transfer archive"), "", "repo transfer"),
    (Words("PATCH"), Words("git/refs/*"), "force=true", "repo sync --force"),
    (Words("PATCH PUT"), Words("."), "", "repo edit"),
];
/// Fields of a repository whose change disrupts those who use it.
const DISRUPTING: Words = Words("private= visibility= archived= default_branch= name=");

/// Judges a call of the API if a subcommand does the same, and tells whether one does.
pub fn as_subcommand(shell: &mut Interpreter, method: &str, path: &str, body: &str) -> bool {
    let Some(words) = subcommand(method, path, body) else { return false };
    let args: Vec<_> = words.split(' ').map(|word| shell.implied(word)).collect();
    shell.listed("gh", &args).is_some()
}

fn subcommand(method: &str, path: &str, body: &str) -> Option<String> {
    let path = path.split('?').next()?.trim_matches('/').trim_start_matches("api/v4/");
    if path == "graphql" {
        let merges = body.contains("mergePullRequest") || body.contains("PullRequestAutoMerge");
        return merges.then(|| "pr merge".into());
    }
    let names: Vec<_> = path.split('/').collect();
    let below = match names.as_slice() {
        _ if path.contains("..") => return None,
        // One variable may hold both the owner and the name.
        ["repos", both, below @ ..]
            if !crate::value::is_known(both) && below.first().is_some_and(|it| is_area(it)) =>
        {
            below
        }
        ["repos", _, _, below @ ..] | ["projects", _, below @ ..] => below,
        _ => return None,
    };
    let path = if below.is_empty() { ".".into() } else { below.join("/") };
    // JSON reads like the fields of a form.
    let body = body.replace(['"', ' '], "").replace(':', "=");
    let (.., words) = CALLS.iter().find(|(methods, paths, field, _)| {
        methods.has(method) && paths.iter().any(|it| wildcard(it, &path)) && body.contains(field)
    })?;
    if below.is_empty() && DISRUPTING.iter().any(|field| body.contains(field)) {
        return Some("repo edit --visibility".into());
    }
    Some(words.replace('$', below.iter().nth_back(1).unwrap_or(&"")))
}

fn is_area(name: &str) -> bool {
    Words("pulls issues labels releases actions git").has(name)
}
