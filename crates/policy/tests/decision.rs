//! The decision, under policies as people write them.

#![allow(clippy::unwrap_used, reason = "these are tests")]

use std::path::Path;

use pinfold_policy::Verdict::{Allow, Ask, Deny};
use pinfold_policy::{
    Action, Approval, Authority, Effect, Host, Kind, Matcher, Origin, Pattern, Policy, Request,
    Rule, Ruling, Subject, Tier, Verdict, decide, parse_yaml,
};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

/// Each text is a layer. One that starts with `#tighten` can only tighten.
fn policy(layers: &[&str]) -> Policy {
    let mut policy = Policy::default();
    for text in layers {
        let authority =
            if text.starts_with("#tighten") { Authority::Tighten } else { Authority::Overlay };
        let file = parse_yaml(Path::new("test"), text).unwrap();
        policy.apply(
            file,
            Origin::Named("test".into()),
            authority,
            Path::new("/none/project"),
            Path::new("/none"),
        );
    }
    policy
}

fn rule(policy: &Policy, effects: &[Effect], approvals: &[Approval]) -> Ruling {
    decide(
        policy,
        Request::new(effects.first().map_or(Action::ShellExec, |first| first.action), "x"),
        effects,
        approvals,
    )
}

fn verdict(policy: &Policy, effects: &[Effect]) -> Verdict {
    rule(policy, effects, &[]).explanation().verdict
}

fn connect(host: &str, port: u16) -> Effect {
    Effect::connect(host.parse().unwrap(), port, None)
}

fn command(line: &str, tier: Tier) -> Effect {
    let subject = Subject { command: Some(line.into()), ..Subject::default() };
    Effect::new(Action::ShellExec, Kind::Ordinary, tier, "test", "runs").about(subject)
}

fn tool(name: &str, tier: Tier) -> Effect {
    let subject = Subject { tool: Some(name.into()), ..Subject::default() };
    Effect::new(Action::McpCall, Kind::Tool, tier, "test", "calls").about(subject)
}

#[test]
fn hosts_match_by_whole_labels_and_by_port() {
    let policy = policy(&[
        "sandbox: {allow_network: [ok.test, '*.wild.test', 'db.test:5432', 'any.test:*', 'localhost:80']}",
    ]);
    let allowed = [
        ("OK.test.", 443),
        ("ok.test", 80),
        ("a.b.wild.test", 443),
        ("db.test", 5432),
        ("any.test", 9),
        ("::1", 80),
    ];
    let asked = [
        ("ok.test.no.test", 443),
        ("notok.test", 443),
        ("ok.test", 22),
        ("wild.test", 443),
        ("awild.test", 443),
        ("db.test", 443),
    ];
    for (cases, expected) in [(allowed, Allow), (asked, Ask)] {
        for (host, port) in cases {
            assert_eq!(verdict(&policy, &[connect(host, port)]), expected, "{host}:{port}");
        }
    }
}

#[test]
fn names_that_a_resolver_could_read_differently_are_not_hosts() {
    for name in [
        "ok.test\0.no.test",
        "ok.test\r",
        "ok%2etest",
        "127.1",
        "0x7f000001",
        "2130706433",
        "",
        "a..b",
        "é.test",
        "-x",
    ] {
        assert!(name.parse::<Host>().is_err(), "{name:?}");
    }
}

#[test]
fn a_private_address_needs_its_host_named_exactly() {
    let private =
        [Effect::connect("db.corp.test".parse().unwrap(), 443, Some([10, 0, 0, 1].into()))];
    for (network, expected) in
        [("true", Ask), ("['*.corp.test']", Ask), ("[db.corp.test]", Allow), ("false", Deny)]
    {
        assert_eq!(
            verdict(&policy(&[&format!("sandbox: {{allow_network: {network}}}")]), &private),
            expected,
            "{network}"
        );
    }
}

#[test]
fn later_layers_narrow_the_network() {
    let network = |value| format!("sandbox: {{allow_network: {value}}}");
    let cases = [
        ("true", network("[b.test]"), Ask),
        ("[a.test]", network("[b.test]"), Allow),
        ("[a.test]", network("[]"), Ask),
        ("[a.test]", network("false"), Deny),
        ("[a.test]", format!("#tighten\n{}", network("[b.test]")), Deny),
        ("[b.test]", format!("#tighten\n{}", network("[a.test]")), Ask),
        ("[b.test]", "#tighten\nrules: [{allow: net.connect, host: a.test}]".into(), Ask),
    ];
    for (first, second, expected) in cases {
        assert_eq!(
            verdict(&policy(&[&network(first), &second]), &[connect("a.test", 443)]),
            expected,
            "{first}, {second}"
        );
    }
}

#[test]
fn the_most_specific_rule_wins_and_deny_wins_a_tie() {
    let policy = policy(&["rules:
      - {deny: shell.exec, command: 'terraform *'}
      - {allow: shell.exec, command: 'terraform plan *'}
      - {deny: shell.exec, command: make}
      - {allow: shell.exec, command: make}"]);
    for (line, expected) in [
        ("terraform plan", Allow),
        ("terraform plan -x", Allow),
        ("terraform planet", Deny),
        ("make", Deny),
    ] {
        assert_eq!(verdict(&policy, &[command(line, Tier::Privileged)]), expected, "{line}");
    }
    assert_eq!(
        verdict(
            &policy,
            &[command("terraform plan", Tier::Active), command("other", Tier::Dangerous)]
        ),
        Ask
    );
}

#[test]
fn autonomy_runs_the_tiers_of_its_table() {
    let table = [
        ("strict", [Ask, Ask, Ask, Ask]),
        ("hybrid", [Allow, Allow, Ask, Ask]),
        ("loose", [Allow, Allow, Allow, Ask]),
    ];
    for (mode, verdicts) in table {
        let policy = policy(&[&format!("autonomy: {mode}\nsandbox: {{allow_network: [ok.test]}}")]);
        assert!(
            Tier::ALL.iter().map(|tier| verdict(&policy, &[command("x", *tier)])).eq(verdicts),
            "{mode}"
        );
        assert_eq!(
            [connect("ok.test", 443), connect("no.test", 443)]
                .map(|effect| verdict(&policy, &[effect])),
            [Allow, Ask]
        );
    }
}

#[test]
fn nothing_lowers_the_floor() {
    let policy = policy(&["autonomy: loose\nsafety: low\ndangerous_tools_extra: [deploy]
tool_overrides: {send_payment: {permission: passive}, shell_exec: {permission: passive}, search: {permission: passive}}
rules: [{allow: mcp.call}]"]);
    assert_eq!(verdict(&policy, &[Effect::floor(Action::McpCall, "test", "is malformed")]), Deny);
    assert_eq!(verdict(&policy, &[]), Deny);
    assert_eq!(verdict(&policy, &[command("x", Tier::Dangerous)]), Ask);
    for (name, expected) in [("bank/send_payment", Ask), ("Deploy", Ask), ("search", Allow)] {
        assert_eq!(verdict(&policy, &[tool(name, Tier::Privileged)]), expected, "{name}");
    }
}

#[test]
fn an_approval_turns_an_ask_into_an_allow_and_nothing_else() {
    let policy = policy(&["rules: [{deny: shell.exec, command: denied}]"]);
    let approval = |matcher| [Approval { id: "1".into(), matcher }];
    let standing =
        approval(Matcher::Effects(pinfold_policy::Selector::any(Action::ShellExec).into()));
    let exact = approval(Matcher::Request(Request::new(Action::ShellExec, "x").hash()));
    let other =
        approval(Matcher::Request(Request::new(Action::ShellExec, "x").with("cwd", "/").hash()));
    let cases = [
        ("a", Tier::Privileged, &standing, Allow),
        ("a", Tier::Dangerous, &standing, Ask),
        ("a", Tier::Dangerous, &exact, Allow),
        ("a", Tier::Privileged, &other, Ask),
        ("denied", Tier::Active, &exact, Deny),
    ];
    for (line, tier, approvals, expected) in cases {
        assert_eq!(
            rule(&policy, &[command(line, tier)], approvals).explanation().verdict,
            expected,
            "{line} {tier}"
        );
    }
}

/// The plain, backtracking reading of a path pattern.
fn matches_slowly(pattern: &[u8], text: &[u8]) -> bool {
    let rests = |limit: usize| (0..=limit).filter_map(|skipped| text.get(skipped..));
    match pattern {
        [] => text.is_empty(),
        [b'/', b'*', b'*', after @ ..]
            if after.starts_with(b"/") && matches_slowly(after, text) =>
        {
            true
        }
        [b'*', b'*', after @ ..] => rests(text.len()).any(|rest| matches_slowly(after, rest)),
        [b'*', after @ ..] => rests(text.iter().take_while(|byte| **byte != b'/').count())
            .any(|rest| matches_slowly(after, rest)),
        [byte, after @ ..] => {
            text.strip_prefix(&[*byte]).is_some_and(|rest| matches_slowly(after, rest))
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn patterns_match_as_the_plain_reading_does(pattern in "[ab/*]{0,7}a", path in "[ab/]{0,8}") {
        prop_assert_eq!(Pattern::from(pattern.as_str()).matches_path(&path), matches_slowly(pattern.as_bytes(), path.as_bytes()));
    }

    #[test]
    fn the_rule_that_is_suggested_allows_just_what_was_asked(line in r#"[a-c *\\"':{#]{1,12}"#) {
        let asked = [command(&line, Tier::Privileged)];
        let Ruling::Ask(question) = rule(&Policy::default(), &asked, &[]) else { return Err(TestCaseError::fail("not asked")) };
        let rules: Vec<_> = question.selectors.into_iter().map(|selector| Rule::allow(selector).to_string()).collect();
        let policy = policy(&[&format!("rules: [{}]", rules.join(", "))]);
        prop_assert_eq!(verdict(&policy, &asked), Allow);
        prop_assert_eq!(verdict(&policy, &[command(&format!("{line}x"), Tier::Privileged)]), Ask);
    }
}
