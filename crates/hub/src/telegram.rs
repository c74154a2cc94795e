//! The Telegram adapter: a service that carries the hub's prompts to the Bot API, and messages and presses back.
//!
//! It decides nothing. Its state is the hub's, so it can be restarted at any time.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::path::PathBuf;
use std::time::Duration;

use futures_util::future::join_all;
use pinfold_policy::Role;
use pinfold_supervisor::say;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, sleep_until};

use crate::calls::chat::{Button, PressReply, Prompt};
use crate::client::Login;
use crate::private_file::read_private;
use crate::wire::{Description, Endpoint, Greeting, MESSAGE_BYTES, Peer, client, parse};
use crate::{Code, Result};

const ADAPTER: &str = "telegram";
const POLL_SECONDS: u64 = 25;
/// Telegram asks for at most a message a second to one chat, and thirty a second in all.
const CHAT_PACE: Duration = Duration::from_secs(1);
const PACE: Duration = Duration::from_millis(35);
const ATTEMPTS: u32 = 4;

#[derive(clap::Args)]
pub struct Options {
    /// The file that holds the bot's token, from @BotFather
    #[arg(long, value_name = "FILE")]
    bot_token_file: PathBuf,
    /// The Bot API's server
    #[arg(long, value_name = "URL", default_value = "https://api.telegram.org")]
    api: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Reply {
    ok: bool,
    result: Value,
    error_code: u16,
    description: String,
    parameters: Value,
}

struct Bot {
    api: Endpoint,
    client: pinfold_gate::Client,
    token: String,
    /// The first update that has not been handled.
    offset: Cell<i64>,
    /// When the next message may go to each chat, and, under the empty name, to any.
    turns: RefCell<HashMap<String, Instant>>,
}

pub async fn serve(options: Options, login: Login) -> Result<()> {
    let token = read_private(&options.bot_token_file)?;
    if token.is_empty() || !token.chars().all(|c| c.is_ascii_alphanumeric() || ":_-".contains(c)) {
        return Err(Code::Invalid.because("the file must hold the bot's token and nothing else"));
    }
    let bot = Bot {
        api: Endpoint::parse(&options.api)?,
        client: client(None)?,
        token,
        offset: Cell::new(0),
        turns: RefCell::default(),
    };
    let me = bot.call("getMe", json!({})).await?;
    let name = me.get("username").and_then(Value::as_str).unwrap_or_default();
    let work = async |hub: &Peer, _: &Description| {
        say(format!("@{name} is serving {}", login.hub));
        tokio::try_join!(bot.receive_updates(hub), bot.send_prompts(hub)).map(drop)
    };
    login.stay_connected(Greeting::in_role(Role::Service), |_, _| {}, work).await
}

fn keyboard(buttons: &[Button]) -> Value {
    let rows: Vec<_> =
        buttons.iter().map(|it| json!([{ "text": it.label, "callback_data": it.data }])).collect();
    json!({ "inline_keyboard": rows })
}

impl Bot {
    /// Calls a method, and waits out a rate limit or a passing failure. `Invalid` means that trying again is no use.
    async fn call(&self, method: &str, parameters: Value) -> Result<Value> {
        let mut attempt = 0;
        loop {
            attempt += 1;
            let reply = self.post(method, &parameters).await;
            let reply =
                reply.unwrap_or_else(|why| Reply { description: why.message, ..Reply::default() });
            let code = match reply.error_code {
                _ if reply.ok => return Ok(reply.result),
                401 | 404 => Code::BadCredentials,
                400 | 403 => Code::Invalid,
                _ if attempt == ATTEMPTS => Code::Unavailable,
                _ => {
                    let asked = reply.parameters.get("retry_after").and_then(Value::as_u64);
                    sleep(Duration::from_secs(asked.unwrap_or(attempt.into()).min(3600))).await;
                    continue;
                }
            };
            return Err(code.because(format!(
                "Telegram refused {method}: {}",
                reply.description.replace(&self.token, "[token]")
            )));
        }
    }

    async fn post(&self, method: &str, parameters: &Value) -> Result<Reply> {
        let head = self.api.request("POST", &format!("/bot{}/{method}", self.token));
        let request =
            head.header("content-type", "application/json").body(parameters.to_string().into())?;
        parse(
            self.client
                .fetch(request, MESSAGE_BYTES, Duration::from_secs(2 * POLL_SECONDS))
                .await?
                .body(),
        )
    }

    /// Sends or edits a message when its turn has come. With no `parse_mode`, the text stays text.
    async fn write(
        &self,
        chat: &str,
        message: Option<&str>,
        text: &str,
        buttons: &[Button],
    ) -> Result<Value> {
        for (name, pace) in [(chat, CHAT_PACE), ("", PACE)] {
            let now = Instant::now();
            self.turns.borrow_mut().retain(|_, turn| *turn > now);
            let turn = self.turns.borrow().get(name).copied().unwrap_or(now);
            self.turns.borrow_mut().insert(name.into(), turn + pace);
            sleep_until(turn).await;
        }
        // A preview would have Telegram fetch an address that the agent chose.
        let mut parameters = json!({
            "chat_id": chat, "text": text, "reply_markup": keyboard(buttons), "link_preview_options": { "is_disabled": true },
        });
        if let (Some(id), Value::Object(fields)) = (message, &mut parameters) {
            fields.insert("message_id".into(), id.parse::<i64>().ok().into());
        }
        let method = if message.is_some() { "editMessageText" } else { "sendMessage" };
        self.call(method, parameters).await
    }

    async fn send_prompts(&self, hub: &Peer) -> Result<()> {
        loop {
            let prompts: Vec<Prompt> = serde_json::from_value(
                hub.call("adapter.outbox", json!({ "adapter": ADAPTER })).await?,
            )?;
            let show = async |prompt: &Prompt| {
                let sent = match self
                    .write(&prompt.actor, prompt.message.as_deref(), &prompt.text, &prompt.buttons)
                    .await
                {
                    Ok(sent) => sent
                        .get("message_id")
                        .filter(|_| prompt.message.is_none())
                        .map(Value::to_string),
                    // The person has blocked the bot, or deleted the message.
                    Err(why) if why.code == Code::Invalid => {
                        say(why);
                        None
                    }
                    Err(why) => return Err(why),
                };
                hub.call("adapter.sent", json!({ "prompt": prompt.prompt, "message": sent }))
                    .await
                    .map(drop)
            };
            join_all(prompts.iter().map(show)).await.into_iter().collect::<Result<()>>()?;
        }
    }

    async fn receive_updates(&self, hub: &Peer) -> Result<()> {
        loop {
            let wanted = json!({ "offset": self.offset.get(), "timeout": POLL_SECONDS, "allowed_updates": ["message", "callback_query"] });
            let updates: Vec<Value> =
                serde_json::from_value(self.call("getUpdates", wanted).await?)?;
            for outcome in join_all(updates.iter().map(|update| self.handle(hub, update))).await {
                match outcome {
                    Err(why) if why.code == Code::Invalid => say(why),
                    other => other?,
                }
            }
            // Handling an update twice does no harm, so it is confirmed only now.
            let last = updates.iter().filter_map(|update| update.get("update_id")?.as_i64()).max();
            self.offset.update(|offset| last.map_or(offset, |last| last.saturating_add(1)));
        }
    }

    async fn handle(&self, hub: &Peer, update: &Value) -> Result<()> {
        let at = |path| update.pointer(path).unwrap_or(&Value::Null);
        if let Some(actor) = at("/message/from/id").as_i64() {
            let is_direct =
                at("/message/chat/type") == "private" && at("/message/chat/id") == actor;
            let label = at("/message/from/username").as_str().map(|name| format!("@{name}"));
            let label = label.or(at("/message/from/first_name").as_str().map(Into::into));
            let inbound = json!({ "adapter": ADAPTER, "actor": actor.to_string(), "label": label, "direct": is_direct });
            if let Value::String(reply) = hub.call("adapter.inbound", inbound).await? {
                self.write(&actor.to_string(), None, &reply, &[]).await?;
            }
        } else if let Some(actor) = at("/callback_query/from/id").as_i64() {
            let press = json!({ "adapter": ADAPTER, "actor": actor.to_string(), "button": at("/callback_query/data") });
            let reply = match hub.call("adapter.answer", press).await {
                Err(why)
                    if matches!(
                        why.code,
                        Code::Offline | Code::OutcomeUnknown | Code::Unavailable | Code::Busy
                    ) =>
                {
                    return Err(why);
                }
                Err(why) => PressReply { message: why.message, buttons: None },
                Ok(reply) => serde_json::from_value(reply)?,
            };
            if let Some(buttons) = reply.buttons {
                let message = at("/callback_query/message/message_id");
                self.call("editMessageReplyMarkup", json!({ "chat_id": actor, "message_id": message, "reply_markup": keyboard(&buttons) })).await?;
            }
            let text = format!("{:.190}", reply.message);
            self.call(
                "answerCallbackQuery",
                json!({ "callback_query_id": at("/callback_query/id"), "text": text }),
            )
            .await?;
        }
        Ok(())
    }
}
