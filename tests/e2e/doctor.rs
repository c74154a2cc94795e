//! `pinfold doctor`, and hosts on which the sandbox cannot start.

use std::process::Command;

use pinfold_testbed::Run;

use crate::{both_users, world};

#[test]
fn every_promise_is_tried_and_holds() {
    both_users(|w| {
        let findings = w.pinfold(&["doctor", "--json"]).ok().json_lines();
        assert_eq!(findings.len(), 13);
        assert!(findings.iter().all(|finding| finding["status"] != "failed"), "{findings:?}");
        assert_eq!(w.host("ls -A /tmp .").stdout, ".:\n\n/tmp:\n");
    });
}

#[test]
fn a_bad_policy_is_a_finding() {
    world(|w| {
        w.write("~/.config/pinfold/policies/default.yaml", "saftey: high");
        w.pinfold(&["doctor"])
            .exits(1)
            .prints("FAILED   your policy")
            .prints("did you mean `safety`");
    });
}

#[test]
fn a_limit_on_namespaces_is_named() {
    world(|w| {
        // The limit is this new user namespace's own.
        let limited =
            "unshare -Ur sh -c 'echo 0 > /proc/sys/user/max_user_namespaces; pinfold doctor'";
        w.host(limited)
            .exits(1)
            .prints("FAILED   a sandbox starts")
            .prints("max_user_namespaces is 0");
    });
}

#[test]
fn a_default_container_is_recognised() {
    world(|w| {
        Command::new("sh")
            .args(["-c", "touch /run/.containerenv; mount --bind /dev/null /proc/keys"])
            .run()
            .ok();
        w.inside(&[], "true").exits(125).says("--security-opt systempaths=unconfined");
    });
}
