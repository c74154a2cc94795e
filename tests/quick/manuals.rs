//! Shell completions and man pages.

use crate::world;

#[test]
fn bash_completes_commands_and_flags() {
    world(|w| {
        let complete = "source <(pinfold completions bash); COMP_WORDS=(pinfold run --allow); COMP_CWORD=2; _pinfold pinfold --allow run";
        w.host(&format!("{complete}; echo ${{COMPREPLY[@]}}")).ok().prints("--allow-host");
        let complete =
            complete.replace("run --allow)", "device jo)").replace("--allow run", "jo device");
        w.host(&format!("{complete}; echo ${{COMPREPLY[@]}}")).ok().prints("join");
    });
}

#[test]
fn each_command_has_a_man_page() {
    world(|w| {
        w.pinfold(&["manpages", "man1"]).ok();
        assert!(w.read("man1/pinfold-run.1").contains(r"\-\-allow\-host"));
        assert!(w.read("man1/pinfold-audit-verify.1").starts_with(".ie"));
        assert!(w.read("man1/pinfold-token-create.1").contains(r"\-\-expires"));
        w.pinfold(&["help", "hub", "serve"]).ok().prints("--tls-cert");
    });
}

#[test]
fn each_commands_help_opens_with_its_summary() {
    world(|w| {
        let help = w.pinfold(&["--help"]).ok().stdout;
        for name in ["run", "check", "diff", "grants", "mcp"] {
            let line = help.lines().find_map(|line| line.strip_prefix(&format!("  {name} ")));
            let own = w.pinfold(&[name, "--help"]).ok().stdout;
            assert_eq!(own.lines().next(), Some(line.unwrap().trim()));
        }
    });
}
