//! Who may ask, who may approve, and what a receipt is good for.

use pinfold_testbed::McpClient;
use serde_json::{Value, json};

use super::{LEDGER, Server, assert_same};

/// Sends the daemon one line, as a client that checks nothing would.
fn raw(server: &Server, user: &str, line: &str) -> String {
    let client = r#"python3 -c 'import socket, sys
s = socket.socket(socket.AF_UNIX); s.connect("/run/pinfold-admin/socket")
s.sendall(sys.stdin.buffer.read()); print(s.makefile().readline())'"#;
    server.by(user, &format!("{client} <<'END'\n{line}\nEND")).ok().stdout
}

/// Runs `pinfold admin` on a terminal, and types each answer when its prompt has been shown.
pub fn at_a_terminal(
    server: &Server,
    user: &str,
    command: &str,
    answers: &[(&str, &str)],
) -> pinfold_testbed::Output {
    let typist = r#"python3 -c 'import json, os, pty, sys
answers, (pid, terminal), seen = json.load(sys.stdin), pty.fork(), ""
if pid == 0: os.execvp("timeout", ["timeout", "--foreground", "120", "bash", "-c", sys.argv[1]])
try:
    while text := os.read(terminal, 65536).decode(errors="replace"):
        print(text, end=""); seen += text
        if answers and answers[0][0] in seen: os.write(terminal, (answers.pop(0)[1] + "\n").encode()); seen = ""
except OSError: pass
sys.exit(os.waitstatus_to_exitcode(os.wait()[1]))'"#;
    let command = pinfold_policy::text::shell_word(command);
    server.by(user, &format!("{typist} {command} <<'END'\n{}\nEND", json!(answers)))
}

#[test]
fn roles_receipts_and_protected_things() {
    let server = Server::boot();
    each_role_gets_exactly_its_actions(&server);
    settings_raise_roles_and_never_lower_them(&server);
    nobody_approves_their_own_request_without_a_password(&server);
    a_receipt_is_for_one_run_of_one_request_in_one_state(&server);
    bad_calls_and_protected_things_change_nothing(&server);
    an_agent_in_a_run_previews_and_executes_but_never_approves(&server);
    so_does_an_agent_with_mcp_tools(&server);
    super::inbox::what_waits_is_in_the_summary_and_the_console(&server);
    super::planner::a_plan_is_previewed_and_approved_step_by_step(&server);
}

fn each_role_gets_exactly_its_actions(server: &Server) {
    let actions = server.admin("nemo", "list --json").ok().json_lines();
    let ranks = ["observer", "dev", "admin", "boot"];
    // Values that pass as parameters and name nothing, so that each action gets as far as its role and no further.
    let sample = |parameter: &Value| {
        let takes = parameter["takes"].as_str().unwrap();
        let after =
            |words| takes.split_once(words).map(|(_, rest)| rest.split([' ', ',']).next().unwrap());
        after("a whole number from ")
            .or(after("one of "))
            .unwrap_or(match parameter["name"].as_str().unwrap() {
                "path" | "command" | "shell" => "/nowhere",
                "files" => "/var/log/nowhere",
                "address" | "to" | "servers" => "192.0.2.9",
                "fingerprint" => "SHA256:none",
                "job" => "00000000",
                "value" => "no",
                "key" if takes.contains(".pub") => "'ssh-rsa none'",
                _ => "none",
            })
            .to_owned()
    };
    let line = |action: &Value| {
        let required =
            action["parameters"].as_array().unwrap().iter().filter(|it| it["required"] == true);
        let words: Vec<_> =
            required.map(|it| format!("{}={}", it["name"].as_str().unwrap(), sample(it))).collect();
        format!(
            "echo $(pinfold admin preview {} {} 2>&1 >/dev/null)\n",
            action["action"].as_str().unwrap(),
            words.join(" ")
        )
    };
    let script: String = actions.iter().map(line).collect();
    for (user, role) in [("olga", "observer"), ("dave", "dev"), ("ada", "admin")] {
        let replies = server.by(user, &script).ok().stdout;
        assert_eq!(replies.lines().count(), actions.len());
        for (action, reply) in actions.iter().zip(replies.lines()) {
            let rank = |role: &str| ranks.iter().position(|known| *known == role);
            let is_above = rank(action["role"].as_str().unwrap()) > rank(role);
            assert_eq!(
                reply.contains("needs the role"),
                is_above,
                "{user}, {}: {reply}",
                action["action"]
            );
            assert!(!reply.contains("will not do"), "{reply}");
        }
    }
    server.admin("nemo", "run disk.usage").exits(1).says("nemo has no role");
    server.admin("nemo", "pending").exits(1).says("nemo has no role");
    for user in ["sue", "bo", "root"] {
        server.preview(user, "user.create pat");
    }
    // Risk depends on the parameters.
    server.preview("dave", "service.restart demo");
    server.admin("dave", "preview service.restart sshd").exits(1).says("needs the role admin");
    // The groups are the process's, not those that /etc/group would give it at its next login.
    server
        .sh("setpriv --reuid ada --regid ada --clear-groups pinfold admin run disk.usage")
        .exits(1)
        .says("no role");
    let forged = r#"{"version":1,"role":"admin","body":{"preview":{"action":"user.create","parameters":{"user":"pat"}}}}"#;
    assert!(raw(server, "olga", forged).contains("needs the role admin"));
    server.admin("olga", "run disk.usage").ok();
    assert!(server.events("decision").contains(&"admin.disk.usage allow disk.usage".into()));
}

fn settings_raise_roles_and_never_lower_them(server: &Server) {
    server.set("admin.yaml", "\u{feff}roles:\r\n  \"journal.*\": Admin\r\n  group.create: boot\r");
    server.admin("dave", "run journal.usage").exits(1).says("needs the role admin");
    server.admin("ada", "run journal.usage").ok();
    server.admin("ada", "preview group.create herd").exits(1).says("needs the role boot");
    let id = server.preview("bo", "group.create herd");
    server.admin("ada", &format!("approve --yes {id}")).exits(1).says("needs the role boot");
    server.set("admin.yaml", "roles: { user.create: dev }");
    server.admin("dave", "preview user.create pat").exits(1).says("can only be raised");
    server.set("admin.yaml", "roles: { user.craete: boot }");
    server
        .admin("ada", "run disk.usage")
        .exits(1)
        .says("admin.yaml:1")
        .says("did you mean `user.create`");
    server.set("admin.yaml", "");

    server.set("policy.yaml", "autonomy: loose\nrules: [{ deny: admin.group.* }, { ask: admin.dns.hosts }, { allow: admin.service.start }]");
    server.admin("root", "preview group.create herd").exits(1).says("/etc/pinfold/policy.yaml");
    server.admin("ada", "run service.start demo").exits(3);
    server.admin("ada", "run dns.hosts").exits(3).lacks("localhost");
    server.admin("ada", &format!("run {}", server.approved("dns.hosts"))).ok().prints("localhost");
    server.set("policy.yaml", "");
}

fn nobody_approves_their_own_request_without_a_password(server: &Server) {
    let id = server.preview("ada", "group.create herd");
    let approve = format!("pinfold admin approve {id}");
    server.admin("ada", &format!("run {id}")).exits(3).says("waits for approval");
    server.admin("ada", &format!("approve --yes {id}")).exits(1).says("takes your password");
    server.admin("ada", &format!("approve {id}")).exits(1).says("needs a terminal");
    server.admin("olga", &format!("approve --yes {id}")).exits(1).says("needs the role dev");
    // A subordinate id keeps its owner's groups.
    server
        .sh(&format!("setpriv --reuid 50000 --regid 50000 --groups pinfold-admin {approve} --yes"))
        .exits(1)
        .says("no role");
    server.by("sue", &format!("unshare --user {approve} --yes")).exits(1).says("inside a sandbox");
    at_a_terminal(server, "ada", &approve, &[("[y/N]", "y"), ("Password", "wrong")])
        .exits(1)
        .prints("not your password");
    at_a_terminal(server, "ada", &approve, &[("[y/N]", "")]).exits(1).prints("not approved");
    server.admin("ada", &format!("run {id}")).exits(3);
    assert!(!server.holds("getent group herd"));

    at_a_terminal(
        server,
        "ada",
        &approve,
        &[("[y/N]", "y"), ("Password", "correct horse battery")],
    )
    .ok()
    .prints("$ groupadd herd")
    .lacks("horse");
    server.admin("ada", &format!("run {id}")).ok().says("succeeded");
    assert!(server.holds("getent group herd"));

    // One command, for a person: high risk takes the action's name, and a risky change is confirmed on the spot.
    let run = "pinfold admin run dns.host.set db 192.0.2.7";
    at_a_terminal(server, "ada", run, &[("Type dns.host.set", "y")]).exits(1);
    let answers = [
        ("Type dns.host.set", "dns.host.set"),
        ("Password", "correct horse battery"),
        ("Keep", "y"),
    ];
    at_a_terminal(server, "ada", run, &answers).ok().prints("+192.0.2.7").prints("succeeded");

    let id = server.preview("dave", "service.start demo");
    server.admin("dora", &format!("approve --yes {id}")).ok();
    server.admin("dave", "run service.start demo").ok();
    server
        .sh(&format!("{LEDGER} audit export"))
        .prints(r#""via":"password""#)
        .prints(r#""via":"another user""#)
        .lacks("horse");
}

fn a_receipt_is_for_one_run_of_one_request_in_one_state(server: &Server) {
    let id = server.approved("service.reload demo");
    server
        .admin("ada", &format!("run service.reload ssh --id {id}"))
        .exits(1)
        .says("is for other parameters");
    server
        .admin("ada", &format!("run service.stop demo --id {id}"))
        .exits(1)
        .says("is for other parameters");
    server.admin("sue", &format!("run {id}")).exits(1).says("is ada's to run");
    server.admin("sue", "run service.reload demo").exits(3);
    let race = format!(
        "for _ in 1 2 3 4 5 6; do pinfold admin run service.reload demo --id {id} 2>&1 & done; wait"
    );
    let said = server.by("ada", &race).stdout;
    assert_eq!(
        (said.matches("succeeded").count(), said.matches("stale_approval").count()),
        (1, 5),
        "{said}"
    );
    server.sh("rm /run/demo-reloaded").ok();
    server.admin("ada", &format!("run {id}")).exits(1).says("has been used");
    server.admin("ada", "run service.reload demo").exits(3);
    assert!(!server.holds("test -e /run/demo-reloaded"));

    // A change to the state, even to a line that the diff does not show.
    for (action, meddling) in [
        ("service.restart demo", "systemctl stop demo"),
        ("dns.host.set cache 192.0.2.8", "sed -i '1i # a note' /etc/hosts"),
        ("package.install flock", "apt-get install -y wool"),
    ] {
        server.sh("apt-get update").ok();
        let id = server.approved(action);
        server.sh(meddling).ok();
        server.admin("ada", &format!("run {id}")).exits(1).says("that has changed");
        server.admin("ada", &format!("run {action}")).exits(3);
    }

    let id = server.preview("ada", "group.create denied");
    server.admin("olga", &format!("deny {id}")).exits(1);
    server.admin("dave", "pending").ok().prints("group.create group=denied");
    server.by("dave", "pinfold pending").ok().says("root actions to approve");
    server.admin("dave", &format!("deny {id}")).ok();
    server.admin("root", &format!("approve --yes {id}")).exits(1);
    server.admin("ada", &format!("run {id}")).exits(1).says("was denied");
}

fn bad_calls_and_protected_things_change_nothing(server: &Server) {
    server.by("dave", "ssh-keygen -q -t ed25519 -N '' -f /tmp/key; cp /usr/bin/id mine; mkdir .ssh; ln -s /etc/shadow .ssh/authorized_keys").ok();
    server.by("dora", "ln -s /etc/ssh .ssh").ok();
    server.sh("gpasswd -d sue sudo; gpasswd -d bo pinfold-boot; mv /usr/sbin/ufw /usr/sbin/ufw.away; ln -s /etc /mnt/link").ok();
    let before = server.settings();
    for (action, reason) in [
        ("service.stop ssh", "is protected"),
        ("service.stop sshd", "is protected"),
        ("service.mask pinfold-admind", "is protected"),
        ("service.stop dbus.socket", "is protected"),
        ("service.restart pinfold-admind", "is protected"),
        ("service.start debug-shell", "is protected"),
        ("service.start systemd-poweroff", "is protected"),
        ("service.start absent", "there is no unit absent.service"),
        ("package.remove openssh-client", "openssh-server is protected"),
        ("package.install 'wo.l'", "Unable to locate package"),
        ("user.delete root", "is protected"),
        ("user.shell sshd /bin/bash", "is protected"),
        ("user.lock ada", "last administrator"),
        ("group.remove-member pinfold-admin ada", "last administrator"),
        ("group.delete sudo", "is protected"),
        ("group.add-member pinfold-boot ada", "is protected"),
        ("ssh.key.add root \"$(cat /tmp/key.pub)\"", "is protected"),
        ("ssh.key.add olga 'ssh-ed25519 AAAA'", "not a public key"),
        ("ssh.key.list dave", "symbolic link"),
        ("ssh.key.add dora \"$(cat /tmp/key.pub)\"", "symbolic link"),
        ("sshd.set MaxAuthTries many", "a whole number"),
        ("sudo.grant x dave /bin/bash", "root shell"),
        ("sudo.grant x dave /usr/bin/python3.11", "root shell"),
        ("sudo.grant x dave /home/dave/mine", "could replace"),
        ("timer.create x daily root '/bin/sh /tmp/job'", "root shell"),
        ("timer.create x sometimes dave /usr/bin/true", "Failed to parse"),
        ("sysctl.set kernel.core_pattern core", "is protected"),
        ("mount.add /etc/ssh tmpfs tmpfs", "is protected"),
        ("mount.add /mnt/link/new tmpfs tmpfs", "is protected"),
        ("mount.add /srv/repository tmpfs tmpfs", "would hide"),
        ("mount.remove /proc", "is protected"),
        ("network.down lo", "is protected"),
        ("process.signal 1", "is protected"),
        ("process.signal $(systemctl show pinfold-admind -P MainPID)", "is protected"),
        ("firewall.allow 22", "package.install packages=ufw"),
    ] {
        server.admin("ada", &format!("preview {action}")).exits(1).says(reason);
    }
    for (line, reason) in [
        (r#"{"version":1,"body":{"preview":{"action":"shell.run"}}}"#, "unknown action"),
        (
            r#"{"version":1,"body":{"preview":{"action":"service.stop","parameters":{"unit":"--all"}}}}"#,
            "will not do",
        ),
        (r#"{"version":1,"body":{"show":{"id":"../../../etc/shadow"}}}"#, "unknown id"),
        (r#"{"version":2,"body":"new"}"#, "version 2"),
        ("not json", "admin.malformed"),
        (&"x".repeat(70_000), "64 kB at most"),
    ] {
        let reply = raw(server, "ada", line);
        assert!(reply.contains(reason), "{reply}");
    }
    assert_same(&before, &server.settings(), "a refusal changed something");
    assert!(
        server.events("decision").contains(&"admin.user.delete deny user.delete user=root".into())
    );
}

fn an_agent_in_a_run_previews_and_executes_but_never_approves(server: &Server) {
    // A sandbox can mount /proc only where one is wholly visible, and systemd-nspawn covers parts of its own.
    server.sh("mount --mkdir -t proc none /run/whole-proc").ok();
    for user in ["ada", "root"] {
        let inside = |script: &str| {
            server.by(
                user,
                &format!("mkdir -p project; cd project; pinfold run -- bash -c '{script}'"),
            )
        };
        inside("test ! -e /run/pinfold-admin/socket && pinfold admin run user.show olga")
            .ok()
            .prints("(pinfold-observer)");
        let asked = inside(&format!("pinfold admin run --json group.create by-{user}"))
            .exits(3)
            .json_lines()
            .remove(0);
        let id = asked["id"].as_str().unwrap();
        let theirs = server.preview("dave", "group.create by-dave");
        for answer in [
            format!("approve --yes {id}"),
            format!("approve --yes {theirs}"),
            format!("confirm {id}"),
        ] {
            inside(&format!("pinfold admin {answer}"))
                .exits(1)
                .says("only a person outside the run");
        }
        inside(&format!("pinfold admin run {id}")).exits(3);
        server.admin("dora", &format!("approve --yes {id}")).ok();
        inside(&format!("pinfold admin run {id}")).ok();
        assert!(server.holds(&format!("getent group by-{user}")));

        let token = "ghp_0123456789abcdefghijklmnopqrstuvwxyzAB";
        server.sh(&format!("logger leaked {token} DB_PASSWORD=hunter2; journalctl --sync")).ok();
        server.admin(user, "run journal.read").ok().prints(token);
        inside("pinfold admin run journal.read")
            .ok()
            .prints("leaked")
            .lacks(token)
            .lacks("hunter2");
        server.by(user, "echo 'rules: [{ deny: admin.user.* }]' >project/.pinfold.yaml").ok();
        inside("pinfold admin run user.show olga").exits(1).says(".pinfold.yaml");
    }
}

fn so_does_an_agent_with_mcp_tools(server: &Server) {
    let mut mcp =
        McpClient::connect(&mut server.command("ada", "cd project; exec pinfold mcp serve"));
    let tools: Vec<_> = mcp.tools().into_iter().filter(|name| name.starts_with("admin")).collect();
    assert_eq!(tools, ["admin_list", "admin_preview", "admin_run", "admin_history"]);
    mcp.call("admin_list", json!({ "word": "group" })).ok().says("group.create group=NAME");
    mcp.call("admin_run", json!({ "action": "group.list" })).ok().says("pinfold-dev");
    mcp.call("admin_run", json!({ "action": "user.list" })).fails(".pinfold.yaml");
    mcp.call("admin_run", json!({ "action": "approve" })).fails("unknown action");

    let change = |group: &str, id: Option<&str>| json!({ "action": "group.create", "parameters": { "group": group }, "id": id });
    mcp.call("admin_preview", change("tooled", None)).ok().says("$ groupadd tooled");
    mcp.call("admin_run", change("tooled", None)).fails("waits for approval");
    let id = server.approved("group.create tooled");
    mcp.call("admin_run", change("other", Some(&id))).fails("other parameters");
    mcp.call("admin_run", change("tooled", Some(&id))).ok().says("succeeded");
    mcp.call("admin_run", change("tooled", Some(&id))).fails("has been used");
    mcp.call("admin_history", json!({ "limit": 1 })).ok().says("group.create group=tooled");
    assert!(server.holds("getent group tooled"));
    mcp.close().ok();
}
