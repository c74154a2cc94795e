//! `kubectl`, against a cluster on the loopback that has an authority of its own.

use pinfold_testbed::World;

use super::{ALLOW_LOGINS, Machine};
use crate::world;

fn with_cluster(w: &World) -> Machine {
    let machine = Machine::new(w);
    let credential = r#"{"kind": "ExecCredential", "apiVersion": "client.authentication.k8s.io/v1",
        "status": {"token": "REALVALUE0%s", "expirationTimestamp": "%s"}}"#;
    w.write("~/.kube/bin/plugin", format!("#!/bin/sh\nprintf '{credential}' \"$WHO\" \"$1\"\n"));
    let plugin = "--exec-api-version client.authentication.k8s.io/v1 --exec-interactive-mode Never --exec-env WHO=plugin";
    let script = format!(
        "set -e; cd {}; set() {{ kubectl config set-\"$@\"; }}
         set cluster own --server https://127.0.0.1:6443 --certificate-authority cluster-authority.pem --embed-certs
         set cluster wrong --server https://127.0.0.1:6443 --certificate-authority authority.pem
         set credentials token --token REALVALUE0cluster
         set credentials certificate --client-certificate client.pem --client-key client.key --embed-certs
         set credentials plugin --exec-command ~/.kube/bin/plugin {plugin} --exec-arg 2099-01-01T00:00:00Z
         set credentials expired --exec-command ~/.kube/bin/plugin {plugin} --exec-arg 2020-01-01T00:00:00Z
         set credentials planted --exec-command ~/project/plugin {plugin}
         for user in token certificate plugin expired planted; do
           set context $user --cluster own --user $user --namespace shop
         done
         set context impostor --cluster wrong --user token
         kubectl config use-context token",
        machine.internet.directory.display()
    );
    machine.world.host(&script).ok();
    machine
}

#[test]
fn kubectl_works_with_a_token_a_plugin_and_a_client_certificate() {
    world(|w| {
        let machine = with_cluster(w);
        let script = "kubectl get pods; kubectl get pods --context plugin
            kubectl config use-context certificate; kubectl get pods; kubectl config view --raw";
        let questions = ["login `token`", "login `plugin`", "login `certificate`"];
        machine
            .run_approving(&questions, script)
            .prints("pod-of-token-user")
            .prints("pod-of-plugin-user")
            .prints("pod-of-certificate-user")
            .lacks("client-key");
        assert!(w.read("~/.kube/config").contains("current-context: token"));
    });
}

#[test]
fn changes_to_a_cluster_go_by_their_tier() {
    world(|w| {
        let machine = with_cluster(w);
        machine.policy(ALLOW_LOGINS);
        let run = |arguments| machine.run(&format!("kubectl --context certificate {arguments}"));
        run("create configmap leaked").fails().says("changes the cluster");
        run("delete pod leaked").fails().says("deletes with a credential");
        run("get secret leaked").fails().says("reads stored secrets");
        run("get --raw /api/v1/namespaces/shop/pods/leaked/exec")
            .fails()
            .says("reaches into a pod");
        assert_eq!(machine.arrived("leaked"), 0);
        run("create configmap tried --dry-run=server").ok();

        // The client certificate logs in only the requests that carry its stand-in.
        let script = "kubectl get pods --context certificate; curl -sS https://127.0.0.1:6443/api/v1/anonymous";
        machine.run(script).prints("pod-of-certificate-user").prints("nothing was sent");
        assert_eq!(machine.arrived("anonymous"), 0);
    });
}

#[test]
fn nothing_is_sent_to_an_unproven_cluster_or_with_a_plugin_that_fails() {
    world(|w| {
        let machine = with_cluster(w);
        machine.policy(ALLOW_LOGINS);
        let mark = w.outside.join("ran");
        w.write("plugin", format!("#!/bin/sh\ntouch {}\n", mark.display()));
        let run =
            |context| machine.run(&format!("kubectl get --raw /api --context {context}")).fails();
        run("impostor").says("nothing was sent");
        run("expired").says("it has expired; run `kubectl auth whoami --context expired` outside");
        run("planted").says("which this run can write");
        assert!(!mark.exists());
        assert_eq!(machine.internet.requests(), [""; 0]);
    });
}
