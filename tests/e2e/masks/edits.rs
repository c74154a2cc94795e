//! Editing, renaming and removing a masked file from inside.

use std::fs;

use pinfold_testbed::wait_until;

use super::{Beside, DOTENV, KEY, project};
use crate::{both_users, world};

#[test]
fn every_way_to_edit_keeps_the_secrets_and_can_be_undone() {
    both_users(|w| {
        project(w);
        for edit in [
            "sed -i s/3000/4000/ .env",
            "sed -i.bak s/3000/4000/ .env && rm .env.bak",
            "perl -pi -e s/3000/4000/ .env",
            "vim -Nu NONE -i NONE -es --cmd 'set writebackup backupskip=' -c %s/3000/4000/ -c wq .env",
            "sed s/3000/4000/ .env > new && mv new .env",
            "mv .env /tmp/aside && sed s/3000/4000/ /tmp/aside > .env",
        ] {
            let script = format!("{edit} && cat .env");
            w.inside(&[], &script).ok().prints("PORT=4000").lacks("Telltale").lacks("stand-ins");
            assert_eq!(w.read(".env"), DOTENV.replace("3000", "4000"), "{edit}");
            w.pinfold(&["undo", "--yes"]).ok();
            assert_eq!(w.read(".env"), DOTENV, "{edit}");
            assert_eq!(w.host("ls -A").stdout, ".env\n.git\ncompose.yml\n", "{edit}");
        }
    });
}

#[test]
fn a_folder_with_masked_files_can_be_removed_and_comes_back() {
    both_users(|w| {
        project(w);
        let files = [("app/.env", DOTENV), ("app/.envrc", DOTENV), ("app/keys/id_rsa", KEY)];
        for (name, text) in files {
            w.write(name, text);
        }
        w.inside(&[], "rm -rf app && test ! -e app").ok();
        assert!(!w.exists("app"));
        w.pinfold(&["undo", "--yes"]).ok();
        for (name, text) in files {
            assert_eq!(w.read(name), text);
        }
        w.write("~/keep.yaml", "rules: [{deny: fs.write, path: 'app/**'}]");
        w.inside(&["--policy", "../keep.yaml"], "rm app/.env || mv app/.env out").fails();
        w.inside(&["--preview"], "rm app/.env");
        assert_eq!(w.read("app/.env"), DOTENV);
    });
}

#[test]
fn a_renamed_file_stays_masked_under_any_name() {
    world(|w| {
        project(w);
        w.inside(&[], "mv .env notes.md && cat notes.md && git add -A").ok().lacks("Telltale");
        assert_eq!(w.read("notes.md"), DOTENV);
        assert_eq!(w.host("git ls-files").stdout, "compose.yml\n");
        w.inside(&[], "cat notes.md").ok().prints("PORT=3000").lacks("Telltale");
    });
}

#[test]
fn the_run_and_the_user_take_turns_at_one_file() {
    world(|w| {
        project(w);
        let mut run = Beside::shell(w, &[]);
        run.ask("echo NEW_TOKEN= >> .env");
        wait_until("the user has the edit", || w.read(".env") == format!("{DOTENV}NEW_TOKEN=\n"));
        w.host("sed -i s/NEW_TOKEN=/\\&Telltale-9/ .env").ok();
        wait_until("the run has the save", || run.ask("cat .env").contains("NEW_TOKEN=pinfold"));
        run.ask("sed -i s/3000/1/ .env");
        run.end().ok().lacks("left as you had it");
        assert_eq!(w.read(".env"), format!("{DOTENV}NEW_TOKEN=Telltale-9\n").replace("3000", "1"));
    });
}

#[test]
fn an_edit_of_a_masked_file_that_is_held_waits_for_review() {
    world(|w| {
        let text = r#"{"mcpServers": {"a": {"command": "old", "env": {"A_TOKEN": "Telltale-1"}}}}"#;
        w.write(".mcp.json", text);
        w.inside(&[], "sed -i s/old/new/ .mcp.json && cat .mcp.json")
            .ok()
            .prints("new")
            .lacks("Telltale")
            .says(".mcp.json held");
        assert_eq!(w.read(".mcp.json"), text);
        w.pinfold(&["review", "--accept", ".mcp.json"]).ok();
        assert_eq!(w.read(".mcp.json"), text.replace("old", "new"));
    });
}

#[test]
fn a_mode_changes_only_if_the_run_changes_it() {
    world(|w| {
        w.write(".env", DOTENV);
        w.write("id_rsa", KEY);
        let modes = || w.host("stat -c %a .env id_rsa").stdout;
        w.host("chmod 664 .env; chmod 600 id_rsa; umask 077; pinfold run chmod -R u+w .").ok();
        assert_eq!(modes(), "664\n600\n");
        w.inside(&[], "chmod 600 .env").ok();
        assert_eq!(modes(), "600\n600\n");
    });
}

#[test]
fn a_latin_1_comment_is_kept_byte_for_byte() {
    world(|w| {
        let text = |port: &str| [b"# caf\xe9\nAPI_KEY=Telltale-1\nPORT=", port.as_bytes()].concat();
        w.write(".env", text("3000"));
        let script = "sed -i s/3000/1/ .env; iconv -f latin1 -t utf-8 .env";
        w.inside(&[], script).ok().prints("# café\nAPI_KEY=pinfold").lacks("Telltale");
        assert_eq!(fs::read(w.path(".env")).unwrap(), text("1"));
    });
}
