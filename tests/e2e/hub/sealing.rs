//! Tokens under a key that is not in the database, starting from a backup that release 0.1 made.

use pinfold_testbed::hub::{Hub, Machine, Postgres};
use pinfold_testbed::{Run, World};

use crate::stored::{provider, unpack_team, uses_its_tokens};
use crate::world;

fn seals_and_changes_its_key(w: &World, database: &str, stored: &dyn Fn() -> String) {
    unpack_team(w);
    let _provider = provider(w);
    let keys = "umask 077; cd ~/../outside; openssl rand -hex 32 > old; openssl rand -hex 32 > new
        cat new old | sed 's/$/\\r/' > both; echo short > weak; install -m 644 old open";
    w.host(keys).ok();
    let state = format!("--state {}/hub-127.0.0.1:7402 {database}", w.outside.display());
    let start = |flags: &str| Hub::with_flags(w, "127.0.0.1:7402", &format!("{database} {flags}"));
    let refused = |flags: &str| {
        w.host(&format!("cd ~/../outside; pinfold hub serve {state} {flags}")).fails()
    };
    w.host(&format!("pinfold hub restore ~/backup {state}")).ok();
    assert!(stored().contains("fake-refresh"));
    refused("--sealing-key weak").says("openssl rand");
    refused("--sealing-key open").says("chmod 600");

    let hub = start("--sealing-key old");
    uses_its_tokens(w);
    w.host("pinfold hub config set config/other_token fake-later").ok();
    w.host(&format!("pinfold hub backup ~/sealed {state} && cat ~/sealed"))
        .ok()
        .says("sealing key")
        .lacks("fake-");
    assert!(!stored().contains("fake-"));
    drop(hub);
    refused("").says("--sealing-key");
    refused("--sealing-key new").says("--sealing-key");

    drop(start("--sealing-key both"));
    refused("--sealing-key old").says("--sealing-key");
    let hub = start("--sealing-key new");
    uses_its_tokens(w);
    drop(hub);

    // A backup opens with the key of its day, in the other kind of database too.
    w.host("pinfold hub restore ~/sealed --state ~/../outside/hub-127.0.0.1:7403").ok();
    let restored = Hub::with_flags(w, "127.0.0.1:7403", "--sealing-key both");
    restored
        .log_in("admin", "later")
        .run("hub config get config/other_token")
        .ok()
        .prints("fake-later");

    let _hub = start("--forget-sealed");
    w.host("pinfold hub mcp list; pinfold hub oauth list; pinfold hub config list")
        .ok()
        .prints("config/allow_network")
        .lacks("api_key")
        .lacks("tracker");
}

#[test]
fn on_sqlite() {
    world(|w| {
        let files = || w.host("cat ~/../outside/hub-127.0.0.1:7402/hub.db*").ok().stdout;
        seals_and_changes_its_key(w, "", &files);
    });
}

#[test]
fn on_postgres() {
    world(|w| {
        let postgres = Postgres::start(w);
        let files = || {
            postgres.query("CHECKPOINT");
            w.host("grep -rahoE 'fake-[a-z]+' ~/../outside/postgres/data/base").stdout
        };
        seals_and_changes_its_key(w, &format!("--database {}", Postgres::URL), &files);
    });
}

#[test]
fn a_hub_without_the_current_key_goes_on_but_stores_and_sends_no_token() {
    world(|w| {
        let postgres = Postgres::start(w);
        let first = Hub::start(w, 7401, Some(Postgres::URL));
        let admin = first.set_up();
        admin.run("hub config set config/api_key fake-before").ok();
        // As release 0.1 has it, so that the second hub migrates under the first.
        postgres.query("DROP TABLE sealing; UPDATE format SET version = 1");
        w.host("umask 077; openssl rand -hex 32 > ~/../outside/key").ok();
        let flags = format!("--database {} --sealing-key key", Postgres::URL);
        let second = Hub::with_flags(w, "127.0.0.1:7402", &flags);
        let there: Machine = second.log_in("admin", "there");
        there.run("hub config get config/api_key").ok().prints("fake-before");

        admin.run("hub config set config/model large").ok();
        admin.run("hub config get config/api_key").fails().says("--sealing-key");
        admin.run("hub config set config/api_key fake-after").fails().says("--sealing-key");
        assert!(!postgres.query("SELECT value FROM config").contains("fake-"));

        // A sealed value opens only in its own row.
        postgres.query("INSERT INTO config SELECT 'config/moved_key', value FROM config WHERE key = 'config/api_key'");
        there.command("hub config get config/moved_key").run().fails().lacks("fake-");
    });
}
