//! Which files and values get a mask, at the start of a run and in the middle of one.

use std::fs;
use std::time::Duration;

use pinfold_testbed::{Internet, wait_until};

use super::{Beside, DOTENV, KEY, project};
use crate::vault::search_for;
use crate::{both_users, world};

const SETTINGS: &[(&str, &str)] = &[
    (".mcp.json", r#"{"mcpServers": {"a": {"command": "a", "env": {"A_TOKEN": "Telltale-1"}}}}"#),
    (
        ".claude/settings.local.json",
        r#"{"env": {"API_KEY": "Telltale-2"}, "pin_password": 12345678}"#,
    ),
    ("infra/terraform.tfvars", "region = \"eu\"\ndb_password = \"Telltale 3\"\n"),
    ("secrets.toml", "[stripe]\napi_key = 'Telltale-4'\n"),
    (".netrc", "machine a.test login me password Telltale-5\n"),
    ("env.local", "export API_KEY=Telltale-6\n"),
    ("#.env#", "API_KEY=Telltale-7\n"),
    ("variables.fish", "set -x API_KEY Telltale-8\n"),
    ("any/name.yaml", "mail:\n  port: 25\n  password: Telltale-9\n"),
    ("any/name.xml", "<server><password>Telltale-10</password></server>"),
    ("any/name.ini", "[a]\nclient_secret = Telltale-11\n"),
    ("any/name.json", r#"{"list": ["ghp_Telltale0123456789abcdefghijklmnopqr"]}"#),
    ("me_accessKeys.csv", "User name,Secret access key\nme,Telltale-14\n"),
    (
        "playwright/.auth/user.json",
        r#"{"cookies": [{"name": "sid", "value": "Telltale-15", "domain": "shop.test"}]}"#,
    ),
    ("any/nameless", "token: Telltale-13\n"),
];
const PARSE: &str = "python3 -c \"import json, tomllib, netrc, configparser, xml.dom.minidom
for name in '.mcp.json', '.claude/settings.local.json', 'any/name.json': json.load(open(name))
for name in 'secrets.toml', 'infra/terraform.tfvars': tomllib.load(open(name, 'rb'))
configparser.ConfigParser().read('any/name.ini'); xml.dom.minidom.parse('any/name.xml')
print(netrc.netrc('.netrc').hosts['a.test'][2])\"";

fn wait_for_mask(run: &mut Beside, file: &str) {
    wait_until(&format!("{file} is masked"), || {
        run.ask(&format!("cat '{file}'")).contains("pinfold")
    });
}

#[test]
fn settings_of_every_usual_format_are_masked_and_stay_valid() {
    both_users(|w| {
        project(w);
        for (name, text) in SETTINGS {
            w.write(name, text);
        }
        w.host("grep -rl Telltale . | wc -l").prints(&format!("{}\n", SETTINGS.len() + 1));
        let script = format!("{PARSE} || exit; {}", search_for("Telltale"));
        w.inside(&[], &script).ok().prints("pinfold").lacks("Telltale").says("masked");
        for (name, text) in SETTINGS {
            assert_eq!(w.read(name), *text);
        }
    });
}

#[test]
fn a_directory_that_is_granted_for_reading_is_masked_too() {
    both_users(|w| {
        w.write(".env", "PORT=1\n");
        w.git_init();
        w.write("../api/.env", DOTENV);
        w.write("../api/deep/id_rsa", KEY);
        let mut run = Beside::shell(w, &["--read", "../api"]);
        assert!(run.ask("cat ../api/.env").contains("PORT=3000"));
        w.write("../api/deep/new/secrets.toml", "token = 'Telltale-5'\n");
        wait_for_mask(&mut run, "../api/deep/new/secrets.toml");
        assert!(!run.ask("grep -r Telltale ../api").contains("Telltale"));
        let changes =
            "echo A=1 >> ../api/.env || sed -i 1d ../api/.env || rm -f ../api/.env || echo refused";
        assert!(run.ask(changes).ends_with("refused\n"));
        run.end().ok();
        assert_eq!(w.read("../api/.env"), DOTENV);

        // Another directory's mask does not keep git from a file of the same name here.
        w.inside(&["--write", "../api"], "echo A=1 >> .env && git commit -qam more").ok();
        w.inside(&["--read", "../api", "--read", "../api/.env"], "cat ../api/.env")
            .prints("Telltale");
    });
}

#[test]
fn a_key_that_is_pasted_in_mid_run_is_masked() {
    both_users(|w| {
        project(w);
        w.write(".env", "API_KEY=\n");
        w.write("config.json", "{}");
        let mut run = Beside::shell(w, &[]);
        // Before the run writes, and the held kinds last: a new one beside its calls is held as the run's.
        for (name, text) in SETTINGS.iter().rev() {
            w.write(format!("new/{name}"), text);
            wait_for_mask(&mut run, &format!("new/{name}"));
        }
        run.ask("mkdir own; echo API_KEY= > own/.env");
        w.write(".env", "API_KEY=Telltale-1\n");
        assert!(!run.ask("cat .env").contains("Telltale"));
        w.write("own/.env", "API_KEY=Telltale-2\n");
        w.write("config.json", r#"{"password": "Telltale-3"}"#);
        for file in [".env", "own/.env", "config.json"] {
            wait_for_mask(&mut run, file);
        }
        assert!(!run.ask("grep -r Telltale .").contains("Telltale"));
        wait_until("git ignores them", || run.ask("git status --short -uall").is_empty());
        run.end().ok().says("own/.env was saved from outside, and is masked (API_KEY)");
    });
}

#[test]
fn a_masked_value_that_the_run_gets_hold_of_leaves_as_its_stand_in() {
    world(|w| {
        let internet = Internet::start(w);
        w.write(".env", "API_KEY=Telltale-1\n");
        w.write("notes.md", "Telltale-1 Telltale-2");
        let mut run = Beside::shell(w, &["--allow-host", "ok.test"]);
        let mut sent = |path: &str| {
            run.ask(&format!("curl -fsS -d @notes.md http://ok.test{path}"));
            internet.request(path)["body"].as_str().unwrap().to_owned()
        };
        let first = sent("/first");
        assert!(first.starts_with("pinfold") && first.ends_with(" Telltale-2"), "{first}");
        w.write("secrets.toml", "token = 'Telltale-2'\n");
        wait_until("the gate knows the new value", || !sent("/later").contains("Telltale"));
        run.end().ok().says("API_KEY");
    });
}

#[test]
fn what_the_run_writes_and_what_git_checks_out_gets_no_mask() {
    world(|w| {
        project(w);
        let text = "{\"password\": \"Tracked-1\"}\n";
        w.write("theirs/settings.json", text);
        w.host("git checkout -qb topic; git add theirs; git commit -qm theirs; git checkout -q -")
            .ok();
        let mut run = Beside::shell(w, &[]);
        run.ask("for n in {1..50}; do mkdir -p a/$n; echo API_KEY=Own-$n > a/$n/.env; sed -i s/^/X/ a/$n/.env; done; mv a b");
        w.host("git checkout -q topic").ok();
        w.write("last/.env", DOTENV);
        wait_for_mask(&mut run, "last/.env");
        wait_until("it is released", || run.ask("cat theirs/settings.json") == text);
        assert_eq!(run.ask("cat b/*/.env | grep -c Own"), "50\n");
        run.end().ok().lacks("theirs").lacks("b/");
    });
}

#[test]
fn a_file_is_masked_in_mid_run_where_calls_are_not_heard() {
    world(|w| {
        crate::undo::take_the_listener();
        project(w);
        let mut run = Beside::shell(w, &[]);
        run.ask("echo A=1 >> .env");
        wait_until("the edit is there", || w.read(".env").ends_with("A=1\n"));
        fs::rename(w.write(w.outside.join("draft"), DOTENV), w.path("prod.env")).unwrap();
        wait_for_mask(&mut run, "prod.env");
        run.end().ok();
    });
}

#[test]
fn what_is_public_by_convention_stays_and_a_stand_in_in_a_build_is_named() {
    world(|w| {
        let anon = "eyJhbGciOiJIUzI1NiJ9.eyJyb2xlIjoiYW5vbiJ9.c2lnbmF0dXJlMTIz";
        let dsn = "https://0123456789abcdef0123456789abcdef@o1.ingest.test/12";
        let public = format!("VITE_SUPABASE_ANON_KEY={anon}\nVITE_SENTRY_DSN={dsn}\n");
        w.write(".env", public + "API_KEY=Telltale-1\n");
        let build = |variable: &str| {
            let script = format!(
                ". ./.env; mkdir draft; echo \"key='${variable}'\" > draft/app.js; rm -rf dist; mv draft dist"
            );
            w.inside(&[], &script).ok()
        };
        build("VITE_SUPABASE_ANON_KEY").lacks("wrote stand-ins");
        assert!(w.read("dist/app.js").contains(anon));
        build("VITE_SENTRY_DSN").lacks("wrote stand-ins");
        assert!(w.read("dist/app.js").contains(dsn));
        build("API_KEY").says("wrote stand-ins into dist/app.js (API_KEY)");
    });
}

#[test]
fn the_copy_of_a_dotenv_in_a_build_is_masked() {
    world(|w| {
        project(w);
        w.write(".next/standalone/.env", DOTENV);
        w.write("apps/web/.env", DOTENV);
        w.write("apps/web/.next/standalone/apps/web/.env", DOTENV);
        let read = "cat .next/standalone/.env apps/web/.next/standalone/apps/web/.env";
        w.inside(&[], read).ok().prints("PORT=3000").lacks("Telltale").says("`--read FILE` shows");

        let build = "rm -r .next && mkdir -p .next/standalone && cp .env .next/standalone";
        w.inside(&[], build).ok().says("masked").lacks("`--read FILE` shows");
        assert_eq!(w.read(".next/standalone/.env"), DOTENV);
        w.inside(&[], read).ok().lacks("Telltale");
    });
}

#[test]
fn examples_and_defaults_are_committed_as_they_are() {
    world(|w| {
        project(w);
        let files = [
            (".env.example", "API_KEY=your_api_key_here\nDB_PASSWORD=password\n"),
            ("stack.yml", "DATABASE_URL: postgres://app:app@db:5432/app\n"),
            ("design.json", r#"{"token": "color-primary-500"}"#),
        ];
        for (name, text) in files {
            w.write(name, text);
        }
        w.write(".env.local", "API_KEY=your_api_key_here\n");
        let mut run = Beside::shell(w, &[]);
        w.write(".env.local", "API_KEY=Telltale-5\n");
        assert!(!run.ask("cat .env.local").contains("Telltale"));
        run.ask("git add .env.example stack.yml design.json && git commit -qm more");
        run.end().ok();
        for (name, text) in files {
            assert_eq!(w.host(&format!("git show HEAD:{name}")).ok().stdout.trim(), text.trim());
        }
    });
}

#[test]
fn a_file_that_the_user_commits_in_mid_run_loses_its_mask() {
    world(|w| {
        project(w);
        let text = "{\"password\": \"Tracked-1\"}\n";
        w.write("settings.json", text);
        let mut run = Beside::shell(w, &[]);
        assert!(run.ask("cat settings.json").contains("pinfold"));
        run.ask("git update-index --add --cacheinfo 100644,$(git hash-object -w --stdin),.env");
        w.host("git add settings.json").ok();
        wait_until("it is released", || run.ask("cat settings.json") == text);
        assert!(!run.ask("cat .env").contains("Telltale"));
        run.ask("git update-index --force-remove .env");
        wait_until("git inside can commit", || {
            run.ask("echo >> settings.json; git commit -qam more && echo done") == "done\n"
        });
        run.end().ok();
    });
}

#[test]
fn installed_packages_that_are_granted_for_reading_are_not_searched() {
    world(|w| {
        w.write("../tools/conda-meta/history", "");
        w.write("../tools/lib/example.json", r#"{"password": "Shipped-1"}"#);
        w.write("../tools/python/dist-packages/a/token.py", "token = 'Shipped-2'\n");
        w.write("../tools/etc/variables.sh", "API_KEY=Telltale-1\n");
        w.write("../tools/python/lib/mine.json", r#"{"password": "Telltale-2"}"#);
        let output = w.inside(&["--read", "../tools"], "grep -rh . ../tools").ok();
        output.prints("Shipped-1").prints("Shipped-2").lacks("Telltale");
    });
}

#[test]
fn a_file_that_is_found_late_is_not_said_to_be_saved() {
    world(|w| {
        for number in 0..2100 {
            w.write(format!("../data/{}/{number}.json", number % 10), "{}");
        }
        w.write("../data/deep/deeper/late.json", r#"{"password": "Telltale-1"}"#);
        // Times of change are compared by the second.
        std::thread::sleep(Duration::from_millis(1100));
        let mut run = Beside::shell(w, &["--read", "../data"]);
        wait_for_mask(&mut run, "../data/deep/deeper/late.json");
        w.write("secrets.toml", "token = 'Telltale-2'\n");
        wait_for_mask(&mut run, "secrets.toml");
        let output = run.end().ok().says("late.json (password)").lacks("late.json was saved");
        output.says("secrets.toml was saved from outside");
    });
}
