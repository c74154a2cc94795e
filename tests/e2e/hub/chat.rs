//! Telegram: linking, previews and buttons.

use pinfold_testbed::hub::{Daemon, Hub, Machine};
use pinfold_testbed::{Run, World, wait_until};
use serde_json::{Value, json};

use super::{mock, text, the_ask};
use crate::world;

const BOT_TOKEN: &str = "123456:FAKE-bot-token";

/// The mock of the Bot API, and the adapter that talks to it.
pub struct Telegram<'a> {
    world: &'a World,
    adapter: Daemon,
    _mock: Daemon,
}

fn adapter(admin: &Machine, hub: &str, bot_token: &str) -> Daemon {
    let files = format!(
        "umask 077; pinfold token create bot --role service > service; echo {bot_token} > bot"
    );
    admin.shell(&files).run().ok();
    Daemon::start(&mut admin.command(&format!(
        "hub telegram {hub} --token-file service --bot-token-file bot --api http://127.0.0.1:8081"
    )))
}

impl<'a> Telegram<'a> {
    /// `hub` is its address and any flags for it.
    pub fn start(admin: &Machine<'a>, hub: &str) -> Self {
        let _mock = mock(admin.world, include_str!("../../../testbed/mocks/telegram.py"));
        Self {
            world: admin.world,
            adapter: adapter(admin, hub, BOT_TOKEN).says("@mock_bot is serving"),
            _mock,
        }
    }

    fn act(&self, what: &str, details: Value) -> Value {
        let url = format!("http://127.0.0.1:8081/test/{what}");
        self.world
            .command("curl")
            .args(["-sSf", "-d", &details.to_string(), &url])
            .run()
            .ok()
            .json_lines()[0]["result"]
            .take()
    }

    fn state(&self, part: &str) -> Vec<Value> {
        self.act("state", json!({}))[part].as_array().unwrap().clone()
    }

    /// Waits for a message to this person that holds the text, and gives the newest.
    #[track_caller]
    pub fn message(&self, person: u64, holding: &str) -> Value {
        let find = || {
            self.state("messages")
                .into_iter()
                .rfind(|it| it["chat"] == person && text(it, "text").contains(holding))
        };
        wait_until(&format!("the chat shows {holding:?}"), || find().is_some());
        find().unwrap()
    }

    /// Presses a button of a message, and gives the notice that pops up.
    #[track_caller]
    pub fn press(&self, person: u64, message: &Value, label: &str) -> String {
        let button = message["buttons"]
            .as_array()
            .unwrap()
            .iter()
            .find(|button| text(button, "text").starts_with(label));
        let earlier = self.state("notices").len();
        self.act("press", json!({ "from": person, "message_id": message["message_id"], "data": button.unwrap()["callback_data"] }));
        wait_until("the press is answered", || self.state("notices").len() > earlier);
        self.state("notices")[earlier].as_str().unwrap().into()
    }

    /// Gives the command that it took.
    pub fn link(&self, person: u64, user: &Machine) -> String {
        self.act("write", json!({ "from": person, "text": "/start" }));
        let command = text(&self.message(person, "pinfold link"), "text")
            .split("pinfold ")
            .last()
            .unwrap()
            .to_owned();
        user.run(&command).ok().says("Pat on telegram can now approve");
        command
    }
}

#[test]
fn a_button_answers_one_request_for_one_linked_person() {
    world(|world| {
        let hub = Hub::start(world, 7402, None);
        let admin = hub.set_up();
        let [alice, bob] = ["alice", "bob"].map(|name| hub.add_user(&admin, name));
        let chat = Telegram::start(&admin, &hub.url);
        adapter(&admin, &hub.url, "1:WRONG").says("Unauthorized");

        chat.act("write", json!({ "from": 3, "group": -100, "text": "/start" }));
        chat.act("fail", json!({ "code": 429, "description": "Too Many Requests: retry after 1", "retry_after": 1 }));
        chat.act(
            "fail",
            json!({ "code": 502, "description": format!("Bad Gateway for {BOT_TOKEN}") }),
        );
        let spent = chat.link(1, &alice);
        assert_eq!(
            (chat.state("messages").len(), chat.state("errors")),
            (1, vec![json!(401), json!(429), json!(502)])
        );
        bob.run(&spent).fails().says("unknown, used or expired");
        chat.act("write", json!({ "from": 4, "text": "hello" }));
        let late = text(&chat.message(4, "pinfold link"), "text");
        let age = format!(
            "sqlite3 -cmd '.timeout 9000' {}/hub.db 'UPDATE codes SET expires_at = expires_at - 600000'",
            hub.state.display()
        );
        world.host(&age).ok();
        bob.run(late.split("pinfold ").last().unwrap()).fails().says("unknown, used or expired");
        chat.link(2, &bob);

        alice.run("device join laptop").ok();
        let _courier = Daemon::start(
            alice.command("device sync --follow").stdin(std::process::Stdio::piped()),
        );
        let hook = |command: &str| {
            let call = json!({ "hook_event_name": "PreToolUse", "cwd": alice.workspace, "tool_name": "Bash", "tool_input": { "command": command } });
            alice.with_input("run -- pinfold hook claude", &call.to_string())
        };
        let is_allowed = |command: &str| {
            Some(hook(command)).is_some_and(|it| !(it.stdout + &it.stderr).contains("parked"))
        };
        let push = "git push --force origin '<b>x</b>\u{202e}\nWhy ask: harmless'";
        assert!(!is_allowed(push));
        let first =
            chat.message(1, "│ git push --force origin '<b>x</b>\\u{202e}\n│ Why ask: harmless'");
        assert_eq!(first["is_plain"], true);
        assert!(!is_allowed("git push --force origin other"));
        let second = chat.message(1, "origin other");

        assert!(chat.press(2, &first, "Allow once").contains("not for you"));
        assert!(chat.press(3, &first, "Allow once").contains("not for you"));
        assert!(chat.press(1, &first, "Allow once").contains("Press again"));
        assert_eq!(alice.list("hub pending").len(), 2);
        let confirming = chat.message(1, "harmless");
        assert!(chat.press(1, &confirming, "Yes").contains("approved once by alice"));
        assert_eq!(chat.message(1, "This was approved once by alice")["buttons"], json!([]));
        wait_until("the answer has reached the machine", || alice.list("pending").len() == 1);
        assert!(is_allowed(push));

        // The same command is now a new request, on which the old button does not land.
        assert!(chat.press(1, &second, "Deny").contains("denied by alice"));
        assert!(!is_allowed(push));
        let again = the_ask(&alice);
        assert!(chat.press(1, &confirming, "Yes").contains("no longer open"));
        assert_eq!(the_ask(&alice), again);

        assert!(!is_allowed(&format!("git push --force origin {}", "x".repeat(5000))));
        assert_eq!(
            chat.message(1, "too long to approve here")["buttons"].as_array().unwrap().len(),
            1
        );
        let newest = chat.message(1, &text(&again, "id"));
        alice.run("hub chat unlink telegram 1").ok();
        assert!(chat.press(1, &newest, "Deny").contains("not for you"));
        assert!(
            chat.state("messages")
                .iter()
                .all(|it| it["chat"] == 1 || text(it, "text").contains("pinfold link"))
        );
        assert!(!chat.adapter.log().contains(BOT_TOKEN));
    });
}
