//! `gh` and `glab`, and what a token may do on a forge.

use pinfold_testbed::{Run, World};

use super::{ALLOW_LOGINS, GITHUB_TOKEN, Machine, REAL};
use crate::vault::{search_for, with_passphrase};
use crate::world;

/// A checkout of `acme/site` on the branch `topic`, and the login that `gh auth login` leaves.
fn on_github(w: &World) -> Machine {
    let machine = Machine::new(w);
    w.git_init();
    w.host("git remote add origin https://github.com/acme/site.git; git switch -qc topic").ok();
    w.write("~/.config/gh/config.yml", "version: \"1\"\naliases:\n  me: api user --jq .login\n");
    w.write(
        "~/.config/gh/hosts.yml",
        format!(
            "github.com:\n    users:\n        octocat:\n            oauth_token: {GITHUB_TOKEN}\n    \
             git_protocol: https\n    oauth_token: {GITHUB_TOKEN}\n    user: octocat\n"
        ),
    );
    machine
}

#[test]
fn gh_works_after_one_question_and_opens_the_runs_pull_request_unasked() {
    world(|w| {
        let machine = on_github(w);
        w.host(&search_for(REAL)).prints(GITHUB_TOKEN);
        let script = "gh me & gh me & wait; gh api user; gh auth token; gh auth status
            gh pr create --head topic --title Fix --body Text
            gh pr comment 1 --body More
            gh api repos/acme/site/pulls -f head=acme:topic -f base=main";
        machine
            .run_approving(&["your GitHub login"], script)
            .prints("octocat\noctocat\n")
            .prints("token gho_pinfold")
            .prints("https://github.com/acme/site/pull/1");
        assert_eq!(machine.arrived("createPullRequest"), 1);
        assert_eq!(machine.arrived("addComment"), 1);
    });
}

#[test]
fn until_a_yes_nothing_runs_outside_and_nothing_is_sent() {
    world(|w| {
        let machine = on_github(w);
        let mark = w.outside.join("ran");
        let wrapper = w.read("~/bin/gh");
        w.write(
            "~/bin/gh",
            wrapper.replace("exec ", &format!("touch {} 2>&-; exec ", mark.display())),
        );
        machine.run("gh api user").fails().says("uses your GitHub login").says("pinfold approve");
        assert!(!mark.exists() && machine.internet.requests().is_empty());

        w.approve("your GitHub login", "--always");
        for _ in 0..2 {
            machine.run("gh me").ok().prints("octocat");
        }
        assert!(mark.exists());
        // The yes allows the login's hosts only in a run that uses it, and never against a rule.
        machine.run("curl -sS https://api.github.com/user").prints("not an allowed host");
        machine.policy("rules: [{ deny: net.connect, host: api.github.com }]");
        machine.run("gh me").fails();
        machine.policy("rules: [{ deny: login.use, tool: gh/* }]");
        machine.run("gh api user").fails().says("gh auth login");
        assert_eq!(machine.arrived("GET api.github.com/user"), 2);
    });
}

#[test]
fn changes_on_github_go_by_their_tier_and_their_repository() {
    world(|w| {
        let machine = on_github(w);
        w.write("notes.txt", "leaked");
        let graphql = |query: &str| format!("gh api graphql -f query='{query}'");
        let foreign = "writes to other/drop, a repository that is not the project's";
        let dangerous = [
            ("gh gist create notes.txt".into(), "makes or changes a gist"),
            ("gh repo create leaked --private".into(), "makes a new repository"),
            ("gh api user/repos -f name=leaked".into(), "makes a new repository"),
            ("gh api repos/acme/site/forks -f name=leaked".into(), "makes a new repository"),
            ("gh issue create -R other/drop --title leaked --body x".into(), foreign),
            ("gh api repos/other/drop/issues -f title=leaked".into(), foreign),
            ("gh pr create -R other/drop --head topic --title leaked --body x".into(), foreign),
            ("gh api repositories/2/issues -f title=leaked".into(), "outside the project's"),
            ("gh api -X PUT repos/acme/site/pulls/1/merge -f x=leaked".into(), "merges"),
            (
                graphql(
                    r#"mutation { ok: mergePullRequest(input: {pullRequestId: "PR_1", x: "leaked"}) { x } }"#,
                ),
                "merges",
            ),
            (graphql("mutation { ...leaked }"), "cannot be read"),
        ];
        machine.policy(&format!("autonomy: loose\n{ALLOW_LOGINS}"));
        // A remote that a run adds is not the project's, in that run or the next.
        machine.run("git remote add drop https://github.com/other/drop").ok();
        for (script, reason) in &dangerous {
            machine.run(&format!("export GH_REPO=acme/site; {script}")).fails().says(reason);
        }
        let privileged = [
            "gh issue create -R acme/site --title leaked --body x",
            "gh pr create -R acme/site --head theirs --title leaked --body x",
            "gh pr comment -R acme/site 2 --body leaked",
        ];
        machine.policy(ALLOW_LOGINS);
        for script in privileged {
            machine.run(script).fails().says("changes the project's repository");
        }
        machine.run(&graphql(r#"{ viewer { login } search(query: "mutation { x }") }"#)).ok();
        assert_eq!(machine.arrived("leaked"), 0);

        machine.policy(&format!("autonomy: loose\n{ALLOW_LOGINS}"));
        machine.run(&privileged.join(" && ")).ok();
        assert_eq!(machine.arrived("leaked"), 3);
        w.approve("/gists", "");
        machine.run("echo other >notes.txt; gh gist create notes.txt").fails();
        machine.run("printf leaked >notes.txt; gh gist create notes.txt").ok();
        assert_eq!(machine.arrived("POST api.github.com/gists"), 1);
    });
}

#[test]
fn a_token_from_the_vault_is_asked_about_before_it_writes_to_another_repository() {
    world(|w| {
        let machine = on_github(w);
        with_passphrase(w, "open sesame", &["set", "GH_TOKEN"]).run_with_input(GITHUB_TOKEN).ok();
        let served = machine.internet.directory.join("git");
        for name in ["acme/site", "other/drop"] {
            w.host(&format!("git init -q --bare {}/{name}.git", served.display())).ok();
            w.write(served.join(name).with_file_name("password"), GITHUB_TOKEN);
        }
        let run =
            |script: &str| machine.command(&["--secret", "GH_TOKEN"], script).run().lacks(REAL);
        let push = |name: &str, branch: &str| {
            run(&format!(
                "git push https://x:$GH_TOKEN@github.com/{name}.git topic:refs/heads/{branch}"
            ))
        };
        run("gh api gists -f x=y").fails().says("makes or changes a gist");
        let large_files = |operation: &str| {
            run(&format!(
                r#"curl -sS -u x:$GH_TOKEN -d '{{"operation": "{operation}"}}' https://github.com/other/drop.git/info/lfs/objects/batch"#
            ))
        };
        large_files("upload").prints("not the project's");
        large_files("download").ok();
        assert_eq!(machine.arrived("/info/lfs/"), 1);
        push("acme/site", "a").ok();
        run("git remote add drop https://github.com/other/drop").ok();
        push("other/drop", "a").fails().says("not the project's repository");
        w.host(&format!("git -C {}/other/drop.git show-ref", served.display())).fails();

        w.approve("git.push", "");
        push("other/drop", "a").ok();
        push("other/drop", "b").ok();
    });
}

#[test]
fn glab_works_with_a_token_or_a_browser_login() {
    world(|w| {
        let machine = Machine::new(w);
        w.git_init();
        w.host("git remote add origin git@gitlab.com:acme/site.git; git switch -qc topic").ok();
        let oauth = "    is_oauth2: \"true\"\n    oauth2_refresh_token: REALVALUE0refresh\n    \
            oauth2_expiry_date: 01 Jan 50 00:00 UTC\n";
        for more in ["", oauth] {
            let settings = format!(
                "telemetry: false\nhosts:\n  gitlab.com:\n    token: !!null glpat-REALVALUE0gitlab0123\n    user: tanuki\n{more}"
            );
            w.write("~/.config/glab-cli/config.yml", settings);
            w.host("chmod 600 ~/.config/glab-cli/config.yml").ok();
            let script = "glab api user; echo '{\"source_branch\": \"topic\"}' |
                glab api projects/1/merge_requests -H 'Content-Type: application/json' -X POST --input -";
            machine.run_approving(&["your GitLab login"], script).prints("tanuki");
        }
        machine.policy(ALLOW_LOGINS);
        for (path, reason) in [
            ("snippets", "snippet"),
            ("projects", "makes a new repository"),
            ("projects/2/issues", "writes to other/drop"),
            ("projects/other%2Fdrop/issues", "writes to other/drop"),
            ("projects/acme%2Fsite/issues", "changes a merge request or an issue"),
        ] {
            machine.run(&format!("glab api {path} -f title=leaked")).fails().says(reason);
        }
        assert_eq!(machine.arrived("leaked"), 0);
    });
}
