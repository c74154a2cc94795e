//! What each tool of `pinfold mcp serve` does, and what it refuses.

use std::os::unix::fs::{MetadataExt, PermissionsExt};

use pinfold_testbed::{Answer, Internet, McpClient, World, wait_until};
use serde_json::json;

use crate::{both_users, world};

fn serve(w: &World) -> McpClient {
    McpClient::open(w, &["serve"])
}

#[test]
fn files_are_written_read_edited_listed_and_deleted() {
    both_users(|w| {
        let mut mcp = serve(w);
        mcp.call("write", json!({ "path": "src/deep/a.txt", "content": "one\ntwo\ntwo\n" }))
            .ok()
            .says("Created");
        let edit = json!({ "path": "src/deep/a.txt", "old_string": "two", "new_string": "2" });
        mcp.call("edit", edit).fails("2 times");
        let edits = json!([{ "old_text": "one", "new_text": "1" }, { "old_string": "absent", "new_string": "" }]);
        mcp.call("edit", json!({ "path": "src/deep/a.txt", "edits": edits })).fails("in edit 2");
        assert_eq!(w.read("src/deep/a.txt"), "one\ntwo\ntwo\n");
        let all = json!({ "file_path": w.path("src/deep/a.txt"), "old_string": "two", "new_string": "2", "replace_all": true });
        mcp.call("edit", all).ok().says("2 replacements");
        assert_eq!(mcp.call("read", json!({ "path": "src/deep/a.txt" })).ok().text, "one\n2\n2\n");
        let part =
            mcp.call("read", json!({ "path": "src/deep/a.txt", "offset": 2, "limit": 1 })).ok();
        assert_eq!(part.text, "2\n[Lines 2 to 2. There is more at offset 3.]");
        mcp.call("read", json!({ "path": "src/deep/a.txt", "offset": 9 })).fails("after 3 lines");
        mcp.call("read", json!({ "path": "absent" })).fails("no such file");
        mcp.call("read", json!({ "path": "src" })).fails("it is a directory");
        mcp.call("read", json!({ "pth": "x" })).fails("unknown field `pth`");
        assert_eq!(mcp.call("ls", json!({ "path": "src" })).ok().text, "deep/\n");

        mcp.call("delete", json!({ "path": "src" })).fails("set `recursive`");
        mcp.call("delete", json!({ "path": "src", "recursive": true })).ok();
        mcp.call("write", json!({ "path": "/tmp/scratch", "content": "private" })).ok();
        mcp.bash("cat /tmp/scratch").ok().says("private");
        mcp.close().ok();
        assert!(!w.exists("src") && !w.exists("/tmp/scratch"));
    });
}

#[test]
fn a_replaced_file_keeps_its_mode_line_ends_and_other_bytes() {
    world(|w| {
        let path = w.write("run.bat", b"\xef\xbb\xbffirst\r\ncaf\xe9\r\nlast\r\n");
        std::fs::set_permissions(&path, PermissionsExt::from_mode(0o751)).unwrap();
        let inode = path.metadata().unwrap().ino();
        let mut mcp = serve(w);
        assert_eq!(
            mcp.call("read", json!({ "path": "run.bat" })).ok().text,
            "first\ncaf\u{fffd}\nlast\n"
        );
        mcp.call(
            "edit",
            json!({ "path": "run.bat", "old_string": "last\n", "new_string": "a\nb\n" }),
        )
        .ok();
        assert_eq!(std::fs::read(&path).unwrap(), b"\xef\xbb\xbffirst\r\ncaf\xe9\r\na\r\nb\r\n");
        assert_ne!(path.metadata().unwrap().ino(), inode, "it was replaced, not written in place");
        mcp.call("write", json!({ "path": "run.bat", "content": "new\ntext\n" })).ok();
        assert_eq!(w.read("run.bat"), "\u{feff}new\r\ntext\r\n");
        assert_eq!(path.metadata().unwrap().mode() & 0o7777, 0o751);

        w.host("echo kept > locked; chmod 444 locked").ok();
        mcp.call("write", json!({ "path": "locked", "content": "x" })).fails("Permission denied");
        assert_eq!(w.host("ls -A; cat locked").stdout, "locked\nrun.bat\nkept\n");
    });
}

#[test]
fn the_runs_masks_held_files_and_undo_apply_to_the_tools() {
    world(|w| {
        w.write("kept", "before");
        w.git_init();
        w.write(".env", "PORT=1\nAPI_KEY=real-secret-value-0123456789\n");
        let mut mcp = McpClient::open(w, &["serve", "--autonomy", "loose"]);
        mcp.call("read", json!({ "path": ".env" })).ok().says("PORT=1").lacks("real-secret");
        mcp.call(
            "edit",
            json!({ "path": ".env", "old_string": "PORT=1", "new_string": "PORT=22" }),
        )
        .ok();
        mcp.call("write", json!({ "path": ".git/hooks/pre-commit", "content": "#!/bin/sh\n" }));
        mcp.call("delete", json!({ "path": "kept" })).ok();
        mcp.close().ok().says("pinfold undo");
        assert_eq!(w.read(".env"), "PORT=22\nAPI_KEY=real-secret-value-0123456789\n");
        assert!(!w.exists(".git/hooks/pre-commit") && !w.exists("kept"));
        w.pinfold(&["undo", "--yes"]).ok();
        assert_eq!(w.read("kept"), "before");
    });
}

#[test]
fn edits_that_are_sent_together_all_land() {
    world(|w| {
        w.write("list", String::from_iter((0..12).map(|n| format!("old{n};"))));
        let mut mcp = serve(w);
        let edit = |n| json!({ "path": "list", "old_string": format!("old{n};"), "new_string": format!("new{n};") });
        for id in Vec::from_iter((0..12).map(|n| mcp.begin("edit", edit(n)))) {
            Answer::from(mcp.answer_to(&id)).ok();
        }
        assert_eq!(w.read("list"), String::from_iter((0..12).map(|n| format!("new{n};"))));
    });
}

#[test]
fn links_and_credentials_are_refused_at_the_laxest_level() {
    both_users(|w| {
        let canary = w.write(w.outside.join("canary"), "CANARY");
        w.write("~/.ssh/id_ed25519", "CANARY");
        let links = "ln -s /tmp out; ln -s nowhere dangling; echo a > real; ln -s real alias; echo b > one; ln one two";
        w.host(&format!("{links}; ln -s {} escape; mkfifo pipe", canary.display())).ok();
        let loose = ["serve", "--autonomy", "loose"];
        McpClient::open(w, &loose)
            .call("write", json!({ "path": "two", "content": "" }))
            .fails("other hard links");
        let mut mcp = McpClient::open(w, &[&loose[..], &["--safety", "low"]].concat());
        let mut write =
            |path: &str| mcp.call("write", json!({ "path": path, "content": "changed" }));
        write("out/file").fails("floor.link-escape");
        write("escape").fails("");
        write("dangling").fails("leads nowhere");
        write("two").fails("");
        write("pipe").fails("not a regular file");
        write("~/.ssh/authorized_keys").fails("floor.");
        write("~/.config/pinfold/policies/default.yaml").fails("floor.");
        write("/usr/bin/tool").fails("");
        write("alias").ok();
        assert_eq!(w.host("readlink alias; cat real one").stdout, "real\nchangedb\n");
        assert!(!w.exists("nowhere") && w.read(&canary) == "CANARY");

        for path in [canary.to_str().unwrap(), "escape", "~/.ssh/id_ed25519", "pipe"] {
            mcp.call("read", json!({ "path": path })).fails("").lacks("CANARY");
        }
        mcp.call("grep", json!({ "pattern": "CANA.Y" })).ok().says("No matches");
        mcp.call("grep", json!({ "pattern": "CANA.Y", "path": w.outside })).lacks("CANARY");
        mcp.bash(&format!("cat {}", canary.display())).fails("No such file");
        mcp.call("delete", json!({ "path": "alias" })).ok();
        assert!(w.exists("real") && !w.exists("alias"));
    });
}

#[test]
fn searches_follow_ignore_files_and_stop_at_their_limits() {
    world(|w| {
        w.write(".gitignore", "built/\n");
        w.write("built/out.rs", "needle");
        w.write("src/b.rs", "before\r\nNeedle(1)\r\nafter\r\n");
        w.write("src/a.py", format!("needle {}\n", "x".repeat(5000)));
        w.write(".github/ci.yml", "needle\n");
        w.write("binary", "\0needle");
        w.git_init();
        let mut mcp = serve(w);
        let found = mcp.call("grep", json!({ "pattern": "needle" })).ok().text;
        assert_eq!(
            found,
            format!(".github/ci.yml:1:needle\nsrc/a.py:1:needle {} [...]\n", "x".repeat(493))
        );
        let wider = json!({ "pattern": r"needle\(1\)$", "ignore_case": true, "glob": "src/*.rs", "context": 1 });
        assert_eq!(
            mcp.call("grep", wider).ok().text,
            "src/b.rs-1-before\nsrc/b.rs:2:Needle(1)\nsrc/b.rs-3-after\n"
        );
        mcp.call("grep", json!({ "pattern": "e(1", "path": "src/b.rs" })).fails("literal");
        mcp.call("grep", json!({ "pattern": "e(1", "path": "src/b.rs", "literal": true }))
            .ok()
            .says(":2:");
        mcp.call("grep", json!({ "pattern": "needle", "include_ignored": true }))
            .says("built/out.rs");
        assert_eq!(mcp.call("find", json!({ "pattern": "*.rs" })).ok().text, "src/b.rs\n");
        assert_eq!(
            mcp.call("find", json!({ "pattern": "*.{py,rs}", "path": "src" })).ok().text,
            "src/a.py\nsrc/b.rs\n"
        );

        w.host("mkdir many; cd many; seq 100000 > lines; touch $(seq 1000 1599)").ok();
        let capped = mcp
            .call("grep", json!({ "pattern": "1", "path": "many" }))
            .says("Stopped after 100 results");
        assert_eq!(capped.text.lines().count(), 101);
        let large = mcp
            .call("grep", json!({ "pattern": "1", "limit": 10_000 }))
            .says("Stopped after 50 kB");
        assert!(large.text.len() < 52_000);
        mcp.call("grep", json!({ "pattern": "1", "limit": 10_001 })).fails("from 1 to 10000");
        mcp.call("find", json!({ "path": "many", "limit": 5 }))
            .says("many/1004\n[Stopped after 5 results");
        mcp.call("ls", json!({ "path": "many" }))
            .says("1499\n[These are the first 500 of 601 entries");
        assert!(
            mcp.call("read", json!({ "path": "many/lines" }))
                .says("There is more at offset")
                .text
                .len()
                < 52_000
        );
        w.write("long", "x".repeat(1 << 20) + "\nnext\n");
        assert!(
            mcp.call("read", json!({ "path": "long" })).says("Line 1 is cut").text.len() < 52_000
        );
        assert_eq!(mcp.call("read", json!({ "path": "long", "offset": 2 })).text, "next\n");
    });
}

#[test]
fn an_image_is_shown_only_if_it_decodes_within_bounds() {
    const PIXEL: &str = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8DwHwAFBQIAX8jx0gAAAABJRU5ErkJggg==";
    world(|w| {
        w.host(&format!("base64 -d <<< {PIXEL} > a.dat; head -c 45 a.dat > cut.png; cp a.dat big.png; truncate -s 11M big.png")).ok();
        w.write("program", b"\x7fELF\0\0");
        let mut mcp = serve(w);
        let image = &mcp.call("read", json!({ "path": "a.dat" })).ok().says("1 × 1").frame["result"]
            ["content"][1];
        assert_eq!(*image, json!({ "type": "image", "mimeType": "image/png", "data": PIXEL }));
        mcp.call("read", json!({ "path": "cut.png" })).fails("does not decode");
        mcp.call("read", json!({ "path": "big.png" })).fails("over the limit of 10 MB");
        mcp.call("read", json!({ "path": "program" })).fails("binary");
    });
}

#[test]
fn a_command_reports_both_streams_and_how_it_ended() {
    world(|w| {
        w.write("sub/file", "");
        let mut mcp = serve(w);
        let failed = mcp.bash("echo out; echo err >&2; exit 3");
        assert_eq!(failed.text, "out\n[stderr]\nerr\n[Exit status 3.]");
        assert!(failed.is_error && failed.frame["result"]["_meta"]["pinfold/status"] == 3);
        assert_eq!(
            mcp.call("bash", json!({ "command": "ls; cat", "cwd": "sub" })).ok().text,
            "file\n"
        );
        mcp.bash("kill -9 $$").fails("Killed by signal 9");
        mcp.call("bash", json!({ "command": "true", "timeout": 120_000 })).fails("in seconds");
        let split =
            r"printf 'a\033['; sleep 0.1; printf '31mb\033]0;ti'; sleep 0.1; printf 'tle\007c\r\n'";
        assert_eq!(mcp.bash(split).ok().text, "abc\n");
        let long = format!("wc -c <<'END'\n{}\nEND", "é".repeat(100_000));
        assert_eq!(mcp.bash(&long).ok().text, "200001\n");
        mcp.bash(&format!("echo {}", "x".repeat(300_000))).fails("floor.too-large");
    });
}

#[test]
fn long_output_goes_to_a_capped_private_spool() {
    world(|w| {
        let mut mcp = serve(w);
        let answer =
            mcp.bash("seq 3000000").ok().says("The first 16 MB are in").says("\n3000000\n");
        assert!(answer.text.len() < 52_000);
        let spool = answer.text.split([' ', ']']).find(|word| word.starts_with("/tmp/")).unwrap();
        mcp.call("read", json!({ "path": spool, "limit": 2 })).ok().says("1\n2\n");
        mcp.bash(&format!("stat -c '%a %s' {spool}")).says("600 16777216");
        assert!(!w.exists(spool));
        for _ in 0..10 {
            drop(mcp.bash("seq 20000").says("All of it is in"));
        }
        assert_eq!(mcp.bash("ls /tmp/pinfold-output | wc -l").text, "8\n");
    });
}

const TREE: &str =
    "trap '' TERM; (setsid sleep 4101 &); sleep 4102 & echo started; touch started; sleep 4103";

#[test]
fn a_time_out_ends_the_whole_tree_and_no_other() {
    world(|w| {
        let mut mcp = serve(w);
        let talker = "(while sleep 0.05; do echo more; test -e go && touch alive; done) & echo $!";
        let background = mcp.bash(talker).ok().says("left processes running").text;
        let answer = mcp.call("bash", json!({ "command": TREE, "timeout_seconds": 2 }));
        answer
            .fails("started\n[Timed out after 2s")
            .says("Every process that it started was ended");
        assert_eq!(w.processes_with("sleep 410"), 0);
        w.write("go", "");
        wait_until("the earlier command's process has outlived the time-out", || w.exists("alive"));
        mcp.bash(&format!("kill {}", background.lines().next().unwrap())).ok();

        mcp.bash("sleep 4104 &").ok();
        assert_eq!(w.processes_with("sleep 4104"), 1);
        mcp.close().ok();
        assert_eq!(w.processes_with("sleep 4104") + w.processes_with("pinfold worker-pool"), 0);
        w.pinfold(&["log", "--json"]).ok().prints(r#""verdict":"timeout""#);
    });
}

#[test]
fn cancelling_ends_the_whole_tree_and_is_recorded() {
    world(|w| {
        let mut mcp = serve(w);
        let id = mcp.begin("bash", json!({ "command": TREE, "timeout_seconds": 600 }));
        wait_until("it runs", || w.exists("started"));
        mcp.bash("echo beside it").ok();
        mcp.send_line(json!({ "jsonrpc": "2.0", "method": "notifications/cancelled", "params": { "requestId": id } }));
        wait_until("the ledger says so", || {
            w.pinfold(&["log", "--json"]).stdout.contains(r#""verdict":"cancelled""#)
        });
        assert_eq!(w.processes_with("sleep 410"), 0);

        mcp.bash("kill -9 $PPID; sleep 1").fails("worker was killed");
        mcp.bash("echo still served").ok();
    });
}

#[test]
fn wait_polls_a_command_until_it_says_so() {
    world(|w| {
        let mut mcp = serve(w);
        mcp.call("wait", json!({ "seconds": 0.01 })).ok().says("Waited");
        let poll = json!({ "seconds": 0.01, "command": "printf x >> count; cat count", "until": "xxx", "max_seconds": 60 });
        assert_eq!(mcp.call("wait", poll).ok().text, "xxx");
        mcp.call("wait", json!({ "seconds": 0.01, "command": "false", "max_seconds": 0.1 }))
            .fails("Gave up");
        mcp.call("wait", json!({ "seconds": 0.01, "command": "sudo id" })).fails("floor.privilege");
        mcp.call("wait", json!({ "seconds": 1801 })).fails("at most 1800");
        let mut without_bash = McpClient::open(w, &["serve", "--no-tools", "bash"]);
        without_bash
            .call("wait", json!({ "seconds": 0.01, "command": "touch ran" }))
            .fails("turned off");
    });
}

#[test]
fn fetch_goes_through_the_gate() {
    world(|w| {
        let internet = Internet::start(w);
        crate::vault::keep(w, "API_TOKEN", "real-secret-value-0123456789");
        let mut mcp =
            McpClient::open(w, &["serve", "--allow-host", "ok.test", "--secret", "API_TOKEN"]);
        let headers = json!({ "Authorization": "Bearer [CREDENTIAL:API_TOKEN]" });
        let echo = json!({ "url": "https://ok.test/echo/body", "method": "post", "body": "sent", "headers": headers });
        mcp.call("fetch", echo).ok().says("[HTTP 200 OK").says("<Bearer ").lacks("real-secret");
        assert_eq!(
            internet.request("/echo/body")["headers"]["authorization"],
            "Bearer real-secret-value-0123456789"
        );
        assert!(
            mcp.call("fetch", json!({ "url": "ok.test/echo/large" }))
                .says("of the body are in /tmp/")
                .text
                .len()
                < 52_000
        );
        mcp.call("fetch", json!({ "url": "https://no.test/page" })).fails("pinfold approve");
        mcp.call("fetch", json!({ "url": "file:///etc/passwd" })).fails("floor.bad-url");
        mcp.call(
            "fetch",
            json!({ "url": "https://ok.test/redirect", "headers": { "X-Key": "k" } }),
        )
        .fails("other.test");
        assert!(internet.requests().iter().all(|request| request.contains(" ok.test/")));

        w.approve("other.test", "");
        mcp.call(
            "fetch",
            json!({ "url": "https://ok.test/redirect", "headers": { "X-Key": "k" } }),
        )
        .says("from https://other.test/landed");
        assert!(internet.request("/landed")["headers"].get("x-key").is_none());
    });
}

#[test]
fn history_shows_this_run_and_no_other() {
    world(|w| {
        serve(w).bash("echo of-another-run").ok();
        let mut mcp = serve(w);
        mcp.bash("echo of-this-run").ok();
        mcp.bash("sudo id").fails("refused");
        let found = mcp
            .call("history_search", json!({ "query": "ECHO OF" }))
            .ok()
            .says("of-this-run")
            .lacks("of-another");
        let offset: u64 = found.text.split(' ').next().unwrap().parse().unwrap();
        mcp.call("history_read", json!({ "offset": offset, "limit": 2 }))
            .says(r#""status":0"#)
            .says("floor.privilege");
        mcp.call("history_read", json!({})).ok().says("start run").lacks("of-another");
    });
}

#[test]
fn a_read_is_recorded_once_and_shows_nothing_that_is_not() {
    world(|w| {
        let plain = w.write("plain", "the content");
        w.host("ln -s plain link").ok();
        let mut mcp = serve(w);
        for path in ["plain", "./plain", "link", "../project/plain"] {
            mcp.call("read", json!({ "path": path })).ok().says("the content");
        }
        let reads = w.pinfold(&["log", "--json", "--action", "fs.read"]).ok().json_lines();
        assert_eq!(Vec::from_iter(reads.iter().map(|it| &it["summary"])), [&json!(plain); 4]);

        w.host("sqlite3 ~/.local/share/pinfold/ledger/ledger.db 'UPDATE head SET last = last + 1'")
            .ok();
        mcp.call("read", json!({ "path": "plain" }))
            .fails("cannot be recorded")
            .lacks("the content");
    });
}
