//! Every feature through every interface, at one size and at ten times that. No time should grow much faster.

use std::time::Duration;

use pinfold_testbed::hub::Hub;
use pinfold_testbed::{McpClient, Run, TOOLS, World};
use serde_json::{Value, json};

use crate::console::Console;
use crate::mcp::call;
use crate::measure::{Target, medians, report, time_of, timed, timing};

const ROUNDS: usize = 7;

/// What is timed. In each script, `$N` is the size.
enum Job {
    /// A script to run before each round, and the command.
    Shell(&'static str, &'static str),
    /// A tool of `mcp serve`, and its arguments for a size.
    Tool(&'static str, fn(usize) -> Value),
    /// The same for a tool of server-filesystem, behind `mcp wrap`.
    Wrapped(&'static str, fn(usize) -> Value),
    /// A page of the console, where `RUN` is the last run's id.
    Page(&'static str),
    /// An expression, with a `session` and a `live` sandbox at hand.
    Python(&'static str),
    /// Like `Shell`, on a machine that is logged in to a hub, and serves it as the device `desk`.
    Fleet(&'static str, &'static str),
}

use Job::{Fleet, Page, Python, Shell, Tool, Wrapped};

const FIXTURES: &str = r#"
export PINFOLD_PASSPHRASE_FILE=~/passphrase
lines() { seq "$1" | sed 's/.*/    total[&] = weigh(items, "entry &") + 1;/'; }
files() { for n in $(seq "$1"); do mkdir -p "$2$((n / 40))"; echo "text $n $RANDOM" >"$2$((n / 40))/f$n.py"; done; }
touch_all='for file in d*/*; do echo $RANDOM >>$file; done'
steps() { for n in $(seq "$1"); do echo "[ -d out$n ] || mkdir out$n; grep -c x src/$n.c | sort >out$n/count"; done; }
rules() { echo rules:; seq "$1" | sed 's/.*/  - { allow: shell.exec, command: "tool& plan *" }/'; }
keys() { for n in $(seq "$1"); do printf 'KEY_%s=ghp_%s\n' $n $(head -c 18 /dev/urandom | od -An -tx1 | tr -d ' \n'); done; }
vault() { echo 'correct horse battery' >~/passphrase; keys "$1" >~/keys; pinfold secret import -y ~/keys; }
grants() { for n in $(seq "$1"); do script -qec "pinfold grants add shell.exec --command 'tool$n *'" /dev/null; done; }
asks() { pinfold run -q bash -c "for n in \$(seq $1); do curl -s http://host\$n.test; done" || true; }
events() { pinfold run -q --allow-host localhost:9 curl -s "http://localhost:9/[1-$1]" || true; }
payload() { python3 -c 'import json, os, sys; print(json.dumps({"cwd": os.getcwd(), "tool_name": sys.argv[1],
    "tool_input": {"file_path": "made.c", sys.argv[2]: sys.stdin.read()}}))' "$@" >~/call; }
"#;

/// What, the smaller size, a script that sets it up, and the job.
#[rustfmt::skip]
const CASES: &[(&str, usize, &str, Job)] = &[
    ("`run`, rules in the policy", 200, "rules $N >~/p.yaml", Shell("", "pinfold run --policy ~/p.yaml true")),
    ("`run`, paths granted", 20, "for n in $(seq $N); do mkdir -p ~/data/$n; echo --read ~/data/$n; done >~/flags", Shell("", "pinfold run $(<~/flags) true")),
    ("`run`, `.env` files masked", 20, "for n in $(seq $N); do mkdir a$n; keys 3 >a$n/.env; done", Shell("", "pinfold run -q true")),
    ("`run`, repositories in the workspace", 10, "for n in $(seq $N); do git init -q r$n; done", Shell("", "pinfold run -q true")),
    ("`run`, secrets lent", 10, "vault $N", Shell("", "pinfold run --secret $(seq -s, -f KEY_%g $N) true")),
    ("`run`, earlier runs", 50, "for n in $(seq $N); do pinfold run -q touch f$n; done", Shell("", "pinfold run -q bash -c 'echo >>f1'")),
    ("`run`, files made", 500, "", Shell("rm -rf made", "pinfold run -q bash -c \"mkdir made; cd made; seq $N | xargs touch\"")),
    ("`run`, lines through a terminal", 20_000, "lines $N >~/text; cp ~/text .", Shell("", "script -qec 'pinfold run cat text' /dev/null")),
    ("`run`, hosts refused", 10, "", Shell("", "asks $N")),
    ("`run --preview`, files changed", 200, "files $N d", Shell("", "pinfold run --preview bash -c \"$touch_all\" 2>&1 || true")),
    ("`diff`, files changed", 200, "files $N d; pinfold run bash -c \"$touch_all\"", Shell("", "pinfold diff")),
    ("`diff`, lines with every tenth changed", 2_000, "lines $N >big.c; pinfold run sed -i '0~10s/weigh/count/' big.c", Shell("", "pinfold diff")),
    ("`diff`, lines shuffled", 2_000, "lines $N >big.c; pinfold run shuf -o big.c big.c", Shell("", "pinfold diff")),
    ("`undo`, files changed", 200, "files $N d", Shell("pinfold run -q bash -c \"$touch_all\"", "pinfold undo --yes 2>&1")),
    ("`undo`, files deleted", 200, "files $N d", Shell("pinfold run -q bash -c 'rm -r d*'", "pinfold undo --yes 2>&1")),
    ("`review --accept`, files held", 10, "", Shell("pinfold run -q bash -c \"for n in \\$(seq $N); do mkdir -p a\\$n; echo $RANDOM >a\\$n/.exrc; done\"", "pinfold review --accept 2>&1")),
    ("`check`, lines of script", 100, "steps $N >~/script", Shell("", "pinfold check -- \"$(<~/script)\" 2>&1")),
    ("`policy show`, rules", 200, "rules $N >~/p.yaml", Shell("", "pinfold policy show --policy ~/p.yaml")),
    ("`secret import`, keys", 20, "vault 1", Shell("keys $N | sed s/^/N$RANDOM/ >~/keys", "pinfold secret import -y ~/keys 2>&1")),
    ("`secret list`, keys", 50, "vault $N", Shell("", "pinfold secret list")),
    ("`pending`, asks", 10, "asks $N", Shell("", "pinfold pending")),
    ("`grants`, grants", 20, "grants $N", Shell("", "pinfold grants")),
    ("`log --all`, events", 2_000, "events $N", Shell("", "pinfold log --all")),
    ("`audit export`, events", 2_000, "events $N", Shell("", "pinfold audit export")),
    ("`policy suggest`, events", 2_000, "events $N; asks 3", Shell("", "pinfold policy suggest")),
    ("Hook, lines of script", 100, "steps $N | payload Bash command", Shell("", "pinfold hook claude <~/call")),
    ("Hook, lines written", 2_000, "lines $N | payload Write content", Shell("", "pinfold hook claude <~/call")),
    ("Hook, lines in a here-document", 400, "{ echo 'cat >a.c <<E'; lines $N; echo E; } | payload Bash command", Shell("", "pinfold hook claude <~/call")),
    ("Hook, grants", 20, "grants $N; echo git push -f | payload Bash command", Shell("", "pinfold hook claude <~/call")),
    ("MCP `read`, lines passed over", 20_000, "lines $N >big.c", Tool("read", |n| json!({ "path": "big.c", "offset": n - 100 }))),
    ("MCP `write`, kilobytes", 200, "", Tool("write", |n| json!({ "path": "made", "content": "a \"line\"\n".repeat(n * 111) }))),
    ("MCP `edit`, lines all changed", 5_000, "lines $N >big.c", Tool("edit", |_| json!({ "path": "big.c", "old_string": "+ 1;", "new_string": "+ 1; ", "replace_all": true }))),
    ("MCP `ls`, entries", 300, "seq $N | xargs touch", Tool("ls", |n| json!({ "limit": n }))),
    ("MCP `find`, files", 1_000, "files $N d", Tool("find", |_| json!({ "pattern": "*77.py" }))),
    ("MCP `grep`, lines", 50_000, "lines $N >big.c", Tool("grep", |_| json!({ "pattern": "entry 7+\"", "context": 2 }))),
    ("MCP `bash`, lines of output", 20_000, "lines $N >big.c", Tool("bash", |_| json!({ "command": "cat big.c" }))),
    ("MCP `bash`, `rm` among files", 1_000, "files $N d", Tool("bash", |_| json!({ "command": "echo $RANDOM >>d0/f1.py; rm d0/f1.py; echo $RANDOM >d0/f1.py" }))),
    ("MCP gateway, lines of a result", 2_000, "lines $N >big.c", Wrapped("read_text_file", |_| json!({ "path": "big.c" }))),
    ("Console, asks", 10, "asks $N", Page("pending")),
    ("Console, events of a run", 2_000, "events $N", Page("run?run=RUN")),
    ("Console, files in a diff", 200, "files $N d; pinfold run bash -c \"$touch_all\"", Page("diff?run=RUN")),
    ("Python, lines of script judged", 100, "steps $N >~/text", Python("session.check('shell_exec', {'command': text})")),
    ("Python, lines written", 2_000, "lines $N >~/text", Python("live.call_sync('write', path='made', content=text)")),
    ("Hub, lines of output from a device", 100, "", Fleet("lines $N >big.c", "pinfold device exec desk 'cat big.c'")),
    ("Hub, events made and synchronised", 300, "", Fleet("", "events $N; pinfold device sync 2>&1")),
    ("Hub, events verified", 1_000, "", Fleet("[ -e done ] || { events $N; touch done; }; pinfold device sync", "pinfold hub ledger verify desk 2>&1")),
];

pub fn every_feature(w: &World) {
    let python = w.install_wheel();

    for (number, (what, size, set_up, job)) in CASES.iter().enumerate() {
        let [small, large] = [*size, size * 10].map(|size| {
            let home = w.outside.join(format!("{number}-{size}"));
            let w = World {
                workspace: home.join("project"),
                outside: home.join("outside"),
                home,
                ..w.clone()
            };
            for path in [&w.workspace, &w.outside] {
                w.make_directory(path);
            }
            let with_fixtures = |script: &str| format!("N={size}\n{FIXTURES}\n{script}");
            w.host(&with_fixtures(&format!("set -e; {set_up}"))).ok();
            measure(&w, job, size, &python, with_fixtures)
        });
        let what = format!("{what}: {size} and {}", size * 10);
        let detail = format!("{small:.2?} and {large:.2?}");
        report(&what, large.div_duration_f64(small), "×", Target::AtMost(12.0), &detail);
    }
}

fn measure(
    w: &World,
    job: &Job,
    size: usize,
    python: &str,
    with_fixtures: impl Fn(&str) -> String,
) -> Duration {
    let median = |job: &mut dyn FnMut() -> Duration| medians(ROUNDS, [job])[0];
    let calls = |arguments: &[&str], tool, given: Value| {
        let mut client = McpClient::open(w, arguments);
        let took = median(&mut || call(&mut client, tool, &given));
        client.close().ok();
        took
    };
    match job {
        Shell(before, command) => {
            median(&mut || timed(w.host(&with_fixtures(&timing(before, command)))))
        }
        Tool(tool, arguments) => calls(&["serve"], tool, arguments(size)),
        Wrapped(tool, arguments) => {
            let [node, server] =
                ["node/bin/node", "bin/mcp-server-filesystem"].map(|it| format!("{TOOLS}/{it}"));
            calls(&["wrap", "--read", TOOLS, "--", &node, &server, "."], tool, arguments(size))
        }
        Page(page) => {
            let events = w.pinfold(&["log", "--json", "-n1"]).ok().json_lines();
            let page = page.replace("RUN", events[0]["run"].as_str().unwrap());
            let console = Console::start(w);
            median(&mut || time_of(|| console.call("GET", &page, "")))
        }
        Python(expression) => {
            let script = format!(
                "import pathlib, timeit, pinfold\n\
                 session, text = pinfold.Session(), (pathlib.Path.home() / 'text').read_text()\n\
                 with pinfold.ExecutionSandbox().live() as live:\n \
                 print(int(sorted(timeit.repeat(lambda: {expression}, number=1, repeat={ROUNDS}))[{ROUNDS} // 2] * 1e6))"
            );
            timed(w.command(python).args(["-c", &script]).run())
        }
        Fleet(before, command) => {
            let hub = Hub::start(w, 7402, None);
            hub.set_up();
            let desk = hub.log_in("admin", "desk");
            desk.run("device join desk").ok();
            let _serving = desk.serve("");
            median(&mut || timed(desk.shell(&with_fixtures(&timing(before, command))).run()))
        }
    }
}
