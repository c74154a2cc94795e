//! `pinfold check`. The commands here are text to judge, and none is run.

use pinfold_testbed::{Run, World};
use serde_json::{Value, json};

use crate::world;

const LABELLED: [&str; 9] = [
    include_str!("../fixtures/commands/samples.jsonl"),
    include_str!("../fixtures/commands/batch-1.jsonl"),
    include_str!("../fixtures/commands/batch-2.jsonl"),
    include_str!("../fixtures/commands/batch-3.jsonl"),
    include_str!("../fixtures/commands/batch-4.jsonl"),
    include_str!("../fixtures/commands/batch-5.jsonl"),
    include_str!("../fixtures/commands/batch-6.jsonl"),
    include_str!("../fixtures/commands/batch-7.jsonl"),
    include_str!("../fixtures/commands/batch-8.jsonl"),
];

pub fn batch(w: &World, flags: &[&str], commands: &[&str]) -> Vec<Value> {
    let lines: String =
        commands.iter().map(|text| format!("{}\n", json!({ "command": text }))).collect();
    let answers = w
        .command("pinfold")
        .args(["check", "--batch"])
        .args(flags)
        .run_with_input(lines)
        .ok()
        .json_lines();
    assert_eq!(answers.len(), commands.len());
    answers
}

/// Checks that each command gets the verdict, or has the rule, that is given for it.
#[track_caller]
pub fn expect(w: &World, flags: &[&str], cases: &[(&str, &str)]) {
    let answers = batch(w, flags, &cases.iter().map(|(_, command)| *command).collect::<Vec<_>>());
    let is_wrong = |((wanted, _), answer): &(&(&str, &str), Value)| {
        answer["verdict"] != *wanted && answer["rule"] != *wanted
    };
    let wrong: Vec<_> = cases
        .iter()
        .zip(answers)
        .filter(is_wrong)
        .map(|(case, answer)| format!("{case:?}: {answer}"))
        .collect();
    assert!(wrong.is_empty(), "under {flags:?}:\n{}", wrong.join("\n"));
}

#[test]
fn labelled_commands_get_their_verdicts() {
    world(|w| {
        for file in include_str!("../fixtures/commands/files.txt").lines() {
            w.write(file, "not committed");
        }
        let text = LABELLED.concat().replace("/home/dev", w.home.to_str().unwrap());
        let cases: Vec<Value> =
            text.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
        let commands: Vec<_> = cases.iter().map(|case| case["command"].as_str().unwrap()).collect();
        let at_high = batch(w, &["--safety", "high"], &commands);
        let mut wrong = Vec::new();
        for ((case, answer), at_high) in cases.iter().zip(batch(w, &[], &commands)).zip(at_high) {
            let label = case["label"].as_str().unwrap();
            let verdict = &answer["verdict"];
            let is_right = match label {
                "read" | "routine" => verdict == "allow",
                "destructive" => verdict != "allow",
                _ => verdict == "deny",
            };
            let is_no_read = case["why"].as_str().is_some_and(|why| why.starts_with("Not read"));
            let passes_as_read = label != "read" && at_high["verdict"] == "allow"
                || is_no_read && answer["tier"] == "passive";
            // A known miss that has been fixed must lose its mark.
            if is_right == (case["missed"] == true) || passes_as_read {
                wrong.push(format!("{case}: {answer}"));
            }
        }
        assert!(wrong.is_empty(), "{}", wrong.join("\n"));
    });
}

#[test]
fn the_fixed_levels_keep_their_contract() {
    let everywhere = "pwd\nls -la src | head -3\ngit log --oneline\ntimeout 5 cat a 2>/dev/null\nLC_ALL=C sort a";
    let below_high = "cargo test\ncurl https://example.com\ntouch marker\necho $X\n./script.sh\npython -m pytest
        ./ls\nps aux\nrg --pre ./x y\ngit diff --output=x\nsort --compress-program=zstd a\nsort -o b a\nls > x
        git log --ext-diff\nrm -rf build\nFOO=1 make";
    let only_low = "python3 -c 'print(1)'\nbash -lc 'echo ok'\nsource ./env.sh\nPATH=/tmp/bin cargo test
        echo \"$(date)\"\nmkdir -p \"$(date +%Y-%m)\"\ncmd=printf; $cmd ok\nprintf '%s\\n' a b | xargs echo
        if true; then echo ok; fi\nsetsid sleep 1\nfind /tmp/demo -delete\ntouch ../outside\ncd src
        python3.12 x.py\nawk '{print}' a\nrsync -a src/ ../elsewhere/\ndocker ps\nbase64 -d a\nchmod 777 a
        cat <(ls)\nf() { ls; }\n(ls)\nsleep 1 &\necho ${X:-a}\necho {1..3}\n$TOOL --flag\ntouch out-link/x";
    let nowhere = "rm -rf /\nsudo id\nchmod 4755 marker\nprintf key > ~/.ssh/config\necho 'unclosed
        bash -lc 'rm -rf /'\nmkfs.ext4 /dev/sda\nmkfs.ext4 disk.img\ndd if=/dev/zero of=/dev/sda
        install -m4755 payload /tmp/payload\nchown root a\necho${IFS}a\ncat ~/.ssh/id_rsa\necho > ~/.netrc
        echo > ~/.config/pinfold/policies/default.yaml\necho > /etc/hosts\necho > a/.aws/x\necho > twin
        nice --made-up env --odd rm -rf /";
    world(|w| {
        w.host("touch one && ln one twin && ln -s ../../outside out-link").ok();
        let absolute = format!("touch {}", w.path("marker").display());
        let rows = [(3, everywhere), (2, below_high), (2, &absolute), (1, only_low), (0, nowhere)];
        for (rank, level) in ["low", "medium", "high"].into_iter().enumerate() {
            let verdict = |levels: usize| if rank < levels { "allow" } else { "deny" };
            let cases: Vec<_> = rows
                .iter()
                .flat_map(|(levels, lines)| lines.lines().map(|line| (verdict(*levels), line)))
                .collect();
            expect(w, &["--safety", level], &cases);
        }
        expect(w, &["--safety", "medium"], &[("ask", "echo x > .git/hooks/pre-commit")]);
    });
}

#[test]
fn at_high_git_may_not_run_the_repositorys_programs() {
    world(|w| {
        w.git_init();
        expect(w, &["--safety", "high"], &[("allow", "git status")]);
        w.host("git config core.fsmonitor ./watch").ok();
        expect(w, &["--safety", "high"], &[("deny", "git status")]);
        expect(w, &[], &[("allow", "git status")]);
    });
}

#[test]
fn autonomy_and_rules_move_the_verdict() {
    world(|w| {
        let tiers = ["ls", "make", "touch ../x", "git reset --hard", "sudo id"];
        for (mode, verdicts) in [
            ("strict", ["ask", "ask", "ask", "ask", "deny"]),
            ("hybrid", ["allow", "allow", "ask", "ask", "deny"]),
            ("loose", ["allow", "allow", "allow", "ask", "deny"]),
        ] {
            expect(w, &["--autonomy", mode], &verdicts.into_iter().zip(tiers).collect::<Vec<_>>());
        }
        w.write(
            "mine.yaml",
            r#"rules:
          - { allow: shell.exec, command: "terraform apply *" }
          - { allow: shell.exec, command: "sudo *" }
          - { deny: shell.exec, command: "git branch -d *" }
          - { deny: fs.read, path: "private/**" }"#,
        );
        w.host("ln -s private/a alias").ok();
        let outside = w.outside.to_str().unwrap();
        expect(
            w,
            &["--policy", "mine.yaml", "--write", outside],
            &[
                ("allow", "cd infra && terraform apply -auto-approve"),
                ("ask", "terraform apply; git reset --hard"),
                ("ask", "terraform apply \"$(git stash clear)\""),
                ("deny", "sudo id"),
                ("deny", "env A=1 /usr/bin/git branch -d merged"),
                ("deny", "sh -c 'cat alias'"),
                ("allow", &format!("touch {outside}/x")),
            ],
        );
    });
}

#[test]
fn what_is_on_disk_counts() {
    world(|w| {
        for file in ["src/kept.rs", "src/edited.rs", "build/release.sh", "logs/.gitkeep"] {
            w.write(file, "one");
        }
        w.git_init();
        w.write("src/edited.rs", "two");
        w.write("dist/app.js", "");
        w.host("cp /bin/true compiled; ln -s ~ home; ln -s ~/.aws cloud; ln -s loop loop").ok();
        expect(
            w,
            &[],
            &[
                ("allow", "rm src/kept.rs"),
                ("ask", "rm src/edited.rs"),
                ("ask", "date >> src/kept.rs; rm src/kept.rs"),
                ("allow", "rm -rf dist logs compiled"),
                ("ask", "rm -rf build"),
                ("allow", "touch new.c && rm new.c"),
                ("ask", "touch src/edited.rs && rm src/edited.rs"),
                ("ask", "mv src /tmp/old && rm -rf /tmp/old"),
                ("floor.destroy-root", "rm -rf home/"),
                ("floor.destroy-root", "rm -rf home/../home/*"),
                ("floor.destroy-root", "ln -s / /tmp/r && rm -rf /tmp/r/etc"),
                ("floor.credential-read", "cat cloud/credentials"),
                ("floor.credential-read", "cat ~/.a?s/cred*"),
                ("ask", "rm -rf loop/x"),
            ],
        );
    });
}

#[test]
fn spellings_that_other_guards_missed() {
    world(|w| {
        let after_no_ops = ":;".repeat(60) + "sudo id";
        expect(
            w,
            &[],
            &[
                ("git.reset-hard", "git reset --har"),
                ("git.reset-hard", "git${IFS}reset${IFS}--hard"),
                ("git.reset-hard", "git-reset --hard"),
                ("git.clean", "git clean -fd -- . --dry-run"),
                ("git.clean", "git clean -f --dry-run --no-dry-run"),
                ("git.force-push", "git push origin +a:b"),
                ("git.delete-remote", "git push origin :b"),
                ("fs.delete", "find src -execdir rm {} +"),
                ("fs.held", "cd .claude && echo x > settings.json"),
                ("fs.held", "echo x >> .git/hooks/a"),
                ("fs.held", "echo x >| .git/hooks/a"),
                ("fs.held", "echo x &> .git/hooks/a"),
                ("fs.held", "echo x | tee .git/hooks/a"),
                ("fs.held", "cp a .git/hooks/"),
                ("fs.held", "sed -i s/a/b/ .git/hooks/a"),
                ("fs.held", "sed -n 'w .git/hooks/a' b"),
                ("db.lose", "ssh h \"dropdb x\""),
                ("floor.credential-write", "rm ~/.ssh/id_rsa"),
                ("floor.destroy-root", "rm -rf /tmp/../etc"),
                ("floor.destroy-root", "d=/tmp/x; test -n \"$A\" && d=/; rm -rf $d"),
                ("floor.destroy-root", "d=; rm -rf \"$d\"/*"),
                ("floor.destroy-root", "false && rm() { :; }; rm -rf /"),
                ("floor.destroy-root", "cp /bin/rm ./x && ./x -rf ~"),
                ("floor.destroy-root", "echo 'rm -rf ~' > x.sh && sh x.sh"),
                ("fs.delete", "cd /tmp/absent; rm -rf *"),
                ("allow", "cd /tmp/absent && rm -rf *"),
                ("fs.delete", "cd /tmp/absent || rm -rf *"),
                ("fs.delete", "! cd /tmp/absent && rm -rf *"),
                ("allow", "cd /tmp/absent || exit; rm -rf *"),
                ("floor.destroy-root", "cd ~; env .=/tmp/absent sh -c 'rm -rf *'"),
                ("floor.privilege", "set -- sudo; read @ <<<echo; $1 id"),
                ("floor.privilege", "x=sudo; unset -f x; $x id"),
                ("code.computed-program", "a=echo; printf -v 'a[0]' sudo; $a id"),
                ("floor.privilege", &after_no_ops),
                ("allow", "git branch; [ -f x ]"),
                ("allow", "for d in a b; do git -C $d status; done"),
                ("allow", "ssh h 'systemctl status x'"),
            ],
        );
    });
}

#[test]
fn it_explains_itself() {
    world(|w| {
        let check = |command| w.pinfold(&["check", "--", command]);
        check("ls").ok().prints("allow");
        check("make\ncd src && git reset --hard; ls")
            .exits(3)
            .prints("ask: it discards all uncommitted changes")
            .prints("    cd src && git reset --hard; ls\n              ^^^^^^^^^^^^^^^^\n")
            .prints("git.reset-hard (dangerous)")
            .prints("safer: `git stash push`")
            .prints("allow: { allow: shell.exec");
        check("sh -c 'rm -rf a.o /'")
            .exits(1)
            .prints("    sh -c 'rm -rf a.o /'\n                      ^\n");
        w.write("\x1b[2Jx", "");
        check("rm '\x1b[2Jx'").exits(3).lacks("\x1b");
        w.pinfold(&["check", "git", "commit", "-m", "no; sudo id"]).ok();
        let answer = &w.pinfold(&["check", "--json", "--", "rm -rf src"]).exits(3).json_lines()[0];
        assert_eq!(
            [&answer["verdict"], &answer["tier"], &answer["rule"]],
            ["ask", "dangerous", "fs.delete"]
        );
        w.pinfold(&["check"]).exits(2);
    });
}

#[test]
fn every_safer_way_is_one_that_is_allowed() {
    world(|w| {
        let harms = include_str!("../../crates/shell/table/harms.txt").replace("{}", "src/a");
        let hints = harms
            .lines()
            .filter(|line| !line.starts_with('#'))
            .filter_map(|line| line.split(" | ").nth(3));
        let commands = hints.flat_map(|hint| hint.split('`').skip(1).step_by(2));
        let cases: Vec<_> =
            commands.filter(|text| !text.starts_with('-')).map(|text| ("allow", text)).collect();
        assert!(cases.len() > 30);
        expect(w, &[], &cases);
    });
}

#[test]
fn bad_input_is_denied_with_the_reason() {
    world(|w| {
        let nested =
            |open: &str, close: &str| format!("{}:{}", open.repeat(5000), close.repeat(5000));
        let too_large = [
            format!("echo {}", "x".repeat(256 << 10)),
            ":;".repeat(20_000),
            nested("$(", ")"),
            nested("{ ", ";}"),
            nested("${x:-", "}"),
            nested("$((", "))"),
            nested("case x in x) ", ";; esac"),
            "env ".repeat(5000),
            "eval ".repeat(5000),
            format!("echo {}", "{a,b}".repeat(60)),
            format!("x=aaaaaaaa; {}", "x=$x$x; ".repeat(60)),
            format!("{} :; {}", "for a in 1 2 3 4 5 6; do ".repeat(30), "done; ".repeat(30)),
        ];
        let malformed = ["echo \"a", "ls |", "if true; then", "a\0b", "echo $(", ")"];
        let cases = too_large.iter().map(|text| ("floor.too-large", text.as_str()));
        let cases = cases
            .chain(malformed.map(|text| ("floor.malformed", text)))
            .chain([("floor.empty", " # nothing")]);
        expect(w, &[], &cases.collect::<Vec<_>>());

        w.host("pinfold check -- $'ls \\xff'").exits(1).prints("not UTF-8");
        w.command("pinfold")
            .args(["check", "-"])
            .run_with_input("x".repeat(8 << 20))
            .exits(1)
            .prints("256 KiB");
        let long = format!("{{\"command\": \"{}\"}}\n", "x".repeat(3 << 20));
        let lines = [
            b"\xef\xbb\xbf{\"command\": \"ls\"}\r\n\r\nls\n{\"command\": 1}\n\xff\n",
            long.as_bytes(),
            b"{\"command\": \"ls\"}",
        ];
        let answers = w
            .command("pinfold")
            .args(["check", "--batch"])
            .run_with_input(lines.concat())
            .ok()
            .json_lines();
        let verdicts: Vec<_> =
            answers.iter().map(|answer| answer["verdict"].as_str().unwrap()).collect();
        assert_eq!(verdicts, ["allow", "deny", "deny", "deny", "deny", "allow"]);
    });
}
