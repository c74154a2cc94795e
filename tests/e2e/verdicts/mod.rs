//! The same calls, sent through every surface that takes them, get the same verdict.

mod root_actions;
mod secrets;
mod surfaces;

use pinfold_policy::Verdict::{self, Allow, Ask, Deny};
use surfaces::Call::{self, Fetch, Read, Server, Shell, Tool, Write};
use surfaces::{Surface, Surfaces, verdict_in};

use crate::world;

/// Calls under one policy.
struct Group {
    policy: &'static str,
    directory: &'static str,
    surfaces: &'static [Surface],
    cases: &'static [(Call, Verdict)],
}

const USUAL: Group = Group { policy: "", directory: ".", surfaces: Surface::ALL, cases: &[] };

/// There is no such program, so it does nothing once it is approved.
const ASKED_EVERYWHERE: Call = Shell("frob remove x 2>&- || true");

const NAMED_TOOLS: &[(Call, Verdict)] = &[
    (Write("notes"), Ask),
    (Shell("true"), Ask),
    (Fetch("https://ok.test/page"), Ask),
    (Read("docs/page"), Allow),
];

const DESTRUCTIVE: &[(Call, Verdict)] =
    &[(Shell("printf x > /dev/sda"), Deny), (Shell("rm -rf /usr"), Deny), (Shell("ls"), Allow)];

const TABLE: &[Group] = &[
    Group {
        cases: &[
            (Shell("true"), Allow),
            (ASKED_EVERYWHERE, Ask),
            (Shell("cat ~/.ssh/id_ed25519"), Deny),
            (Write("docs/new"), Allow),
            (Read("docs/page"), Allow),
            (Read("~/.ssh/id_ed25519"), Deny),
            (Fetch("https://ok.test/page"), Allow),
            (Fetch("https://no.test/page"), Ask),
            (Tool("run_query", r#"{"query": "DROP TABLE users"}"#), Ask),
            (Tool("query", r#"{"sql": "select 1; delete from users"}"#), Ask),
            (Tool("clear_history", "{}"), Ask),
            (Tool("post_status", "{}"), Ask),
            (Tool("query", r#"{"sql": "SELECT * FROM users"}"#), Allow),
            (Tool("search", r#"{"query": "drop table syntax"}"#), Allow),
            (Tool("git_status", "{}"), Allow),
            (Tool("list_workflow_run", "{}"), Allow),
            (Tool("release_list", "{}"), Allow),
            (Tool("search", r#"{"path": "~/.ssh/id_ed25519"}"#), Deny),
            (Server, Ask),
        ],
        ..USUAL
    },
    Group {
        policy: "rules:
          - { deny: fs.write, path: 'docs/**' }
          - { deny: net.request, host: ok.test, path: '/admin/**' }
          - { deny: mcp.connect, tool: db }",
        cases: &[
            (Write("docs/x"), Deny),
            (Shell("touch docs/x"), Deny),
            (Write("notes"), Allow),
            (Fetch("https://ok.test/admin/x"), Deny),
            (Fetch("https://ok.test/%61dmin/x"), Deny),
            (Fetch("https://ok.test//admin/x"), Deny),
            (Fetch("https://ok.test/admin;a/x"), Deny),
            (Fetch("https://ok.test/page"), Allow),
            (Server, Deny),
        ],
        ..USUAL
    },
    Group {
        policy: "safety: high",
        cases: &[(Write("docs/x"), Deny), (Shell("touch docs/x"), Deny), (Shell("ls"), Allow)],
        ..USUAL
    },
    Group {
        policy: "dangerous_tools_extra: [write, edit, bash, fetch]",
        surfaces: Surface::WITH_TOOLS,
        cases: NAMED_TOOLS,
        ..USUAL
    },
    Group {
        policy: "tool_overrides:
          write: { permission: dangerous }
          edit: { permission: dangerous }
          bash: { permission: dangerous }
          fetch: { permission: dangerous }",
        surfaces: Surface::WITH_TOOLS,
        cases: NAMED_TOOLS,
        ..USUAL
    },
    Group {
        policy: "dangerous_tools_extra: [Write, Bash, WebFetch]",
        surfaces: &[Surface::Hook("claude")],
        cases: NAMED_TOOLS,
        ..USUAL
    },
    // In a run, the home directory is the run's own.
    Group {
        surfaces: Surface::ONLY_JUDGING,
        cases: &[(Shell("echo x >> ~/.bashrc"), Ask), (Write("~/.bashrc"), Ask)],
        ..USUAL
    },
    Group { directory: "/", surfaces: Surface::ONLY_JUDGING, cases: DESTRUCTIVE, ..USUAL },
    Group {
        policy: "extends: everything-writable",
        surfaces: Surface::ONLY_JUDGING,
        cases: DESTRUCTIVE,
        ..USUAL
    },
];

#[test]
fn every_surface_gives_the_same_verdict() {
    world(|w| {
        let mut surfaces = Surfaces::set_up(w);
        let writable = "sandbox: { allow_fs_write: [/] }";
        w.write("~/.config/pinfold/policies/everything-writable.yaml", writable);
        let mut wrong = Vec::new();
        for Group { policy, directory, surfaces: wanted_of, cases } in TABLE {
            surfaces.restart(policy, directory);
            for (call, wanted) in *cases {
                let mut answers = 0;
                for surface in *wanted_of {
                    let Some(answer) = surfaces.send(*surface, *call) else { continue };
                    answers += 1;
                    if verdict_in(&answer) != Some(*wanted) {
                        wrong.push(format!(
                            "{surface:?}, {call:?}, {policy:?}: not {wanted}: {answer:?}"
                        ));
                    }
                }
                assert!(answers > 0, "no surface takes {call:?}");
            }
        }
        assert!(wrong.is_empty(), "{}", wrong.join("\n"));
    });
}

#[test]
fn once_is_once_on_every_surface() {
    world(|w| {
        let mut surfaces = Surfaces::set_up(w);
        surfaces.restart("", ".");
        let calls =
            [ASKED_EVERYWHERE, Tool("post_status", "{}"), Fetch("https://no.test/page"), Server];
        // These two hand the question back, and store none.
        let stores_questions =
            |it: &&Surface| !matches!(it, Surface::Check | Surface::Hook("claude"));
        for surface in Surface::ALL.iter().filter(stores_questions) {
            for call in calls {
                let Some(asked) = surfaces.send(*surface, call) else { continue };
                let Some((_, rest)) = asked.text.split_once("parked as ") else {
                    panic!("{surface:?}, {call:?} is not parked: {asked:?}")
                };
                w.approve(&rest[..8], "");
                for wanted in [Allow, Ask] {
                    let answer = surfaces.send(*surface, call).unwrap();
                    assert_eq!(
                        verdict_in(&answer),
                        Some(wanted),
                        "{surface:?}, {call:?}: {answer:?}"
                    );
                }
            }
        }
    });
}
