//! One client's conversation with a wrapped server. Tools are vetted and their calls decided; the rest passes.

use std::collections::HashMap;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use pinfold_policy::text::visible;
use pinfold_policy::{Action, Allowed, Effect, Refusal, Tier};
use pinfold_warden::{Call, Permit, Via};
use serde_json::{Map, Value, json};
use tokio::sync::mpsc;
use tokio::task::AbortHandle;

use super::Gateway;
use super::catalogue::{self, LONGEST_DESCRIPTION, Listed, MOST_TOOLS};
use super::server::Server;
use crate::error::ToolError;
use crate::lock;
use crate::mcp::Peer;
use crate::mcp::frame::{
    Frame, INITIALIZED, INTERNAL_ERROR, INVALID_PARAMS, Id, Outcome, Request, TOOLS_CHANGED,
    VERSION_KEY, error,
};
use crate::mcp::json::{Object, Raw, Unambiguous, raw};

const MOST_OPEN_REQUESTS: usize = 1024;

struct Relay {
    gateway: Arc<Gateway>,
    client: mpsc::Sender<Frame>,
    /// The lock is fair, so frames reach the server in the order that they came.
    server: Arc<tokio::sync::Mutex<Option<Arc<Server>>>>,
    /// The client's `initialize`, for a server that has to be started again.
    handshake: Mutex<Option<Raw>>,
    tools: tokio::sync::Mutex<Tools>,
    open: Mutex<HashMap<Id, AbortHandle>>,
    /// Calls that the server has handed back for more input. Coming back with it is the same call.
    unfinished: Mutex<Vec<(Arc<Call>, Allowed)>>,
    own_requests: AtomicU64,
}

/// By name: what its hints raise a tool to, or why it is withheld.
type Tools = HashMap<String, Result<Tier, Arc<str>>>;

pub async fn converse(gateway: Arc<Gateway>, client: Peer) {
    let Peer { to: client, mut from } = client;
    let (server, handshake, tools, open, unfinished, own_requests) = Default::default();
    let relay = Arc::new(Relay {
        gateway,
        client,
        server,
        handshake,
        tools,
        open,
        unfinished,
        own_requests,
    });
    while let Some(frame) = from.recv().await {
        let Frame::Request(request) = frame else {
            tokio::spawn(relay.clone().tell(frame));
            continue;
        };
        let id = request.id.clone();
        if lock(&relay.open).len() >= MOST_OPEN_REQUESTS {
            let _ = relay
                .client
                .send(Frame::answer(id, Err(error(INTERNAL_ERROR, "too many requests are open"))))
                .await;
            continue;
        }
        let task = tokio::spawn({
            let relay = relay.clone();
            let id = id.clone();
            async move {
                let outcome = relay.answer(request).await;
                lock(&relay.open).remove(&id);
                relay.client.send(Frame::answer(id, outcome)).await
            }
        });
        lock(&relay.open).insert(id, task.abort_handle());
    }
    for (_, task) in lock(&relay.open).drain() {
        task.abort();
    }
    if let Some(server) = relay.server.lock().await.take() {
        server.dismiss().await;
    }
}

fn internal(why: impl ToString) -> Raw {
    error(INTERNAL_ERROR, why)
}

impl Relay {
    async fn tell(self: Arc<Self>, mut frame: Frame) {
        if let Frame::Response { outcome, .. } = &mut frame
            && let Ok(answer) = outcome
            && let Err(why) = self.gateway.scrubber.restore(answer)
        {
            *outcome = Err(error(INVALID_PARAMS, why.to_string()));
        }
        let cancelled =
            frame.cancels().and_then(|id| lock(&self.open).remove(&id)).inspect(AbortHandle::abort);
        let Some(server) = self.server.lock().await.clone() else { return };
        server.tell(&frame);
        // A client that gives up first must not leave a stuck server running. Any answer to this will do.
        if cancelled.is_some() {
            let _ = server.ask(self.own_request("tools/list", None)).await;
        }
    }

    async fn answer(&self, request: Request) -> Outcome {
        let server = self.server(request.method != "initialize").await?;
        match request.method.as_str() {
            "tools/call" => self.call(&server, request).await,
            "tools/list" => {
                let mut tools = self.tools.lock().await;
                if !self.gateway.pins.has_tools().map_err(internal)? {
                    self.list_all(&server, &request, &mut tools).await?;
                }
                let page = server.ask(request).await?;
                self.vet(&page, &mut tools)
            }
            "initialize" | "server/discover" => {
                let handshake = request.params.clone().filter(|_| request.method == "initialize");
                let result = server.ask(request).await?;
                if let Some(params) = handshake {
                    *lock(&self.handshake) = Some(params);
                }
                self.vet_instructions(&result)
            }
            _ => server.ask(request).await,
        }
    }

    /// The running server, or a new one that has been brought to where the client thinks that it is.
    async fn server(&self, replay: bool) -> Result<Arc<Server>, Raw> {
        let mut current = self.server.clone().lock_owned().await;
        if let Some(server) = current.as_ref().filter(|server| !server.is_gone()) {
            return Ok(server.clone());
        }
        let started = Server::start(&self.gateway, self.client.clone());
        let server = started
            .inspect_err(|why| self.gateway.worker_pool.live.location.notice(why))
            .map_err(internal)?;
        *current = Some(server.clone());
        let Some(params) = lock(&self.handshake).clone().filter(|_| replay) else {
            return Ok(server);
        };
        let handshake = self.own_request("initialize", Some(params));
        // On a task of its own, so that cancelling this request does not leave it half done.
        let greeted = tokio::spawn(async move {
            let _others_wait = current;
            server.ask(handshake).await?;
            server.tell(&Frame::Notification { method: INITIALIZED.into(), params: None });
            Ok(server)
        });
        greeted.await.map_err(internal)?
    }

    fn own_request(&self, method: &str, params: Option<Raw>) -> Request {
        let id = Id::Text(format!("pinfold-{}", self.own_requests.fetch_add(1, Relaxed)));
        Request { id, method: method.into(), params }
    }

    fn vet_instructions(&self, result: &Raw) -> Outcome {
        let Gateway { pins, worker_pool, name, .. } = &*self.gateway;
        let mut result = Object::parse(result)
            .ok_or_else(|| internal(format!("The server {name} gave a malformed result")))?;
        let text = result.get::<String>("instructions");
        let text = text
            .filter(|text| text.len() <= LONGEST_DESCRIPTION && !catalogue::has_hidden_text(text));
        let withheld = pins.admit_instructions(text.as_deref()).map_err(internal)?;
        if (text.is_none() || withheld.is_some()) && result.take("instructions").is_some() {
            let why = withheld
                .map_or("they are too long, or hold hidden text".into(), |withheld| withheld.why);
            worker_pool
                .live
                .location
                .notice(format!("the instructions of the server {name} are left out: {why}"));
        }
        Ok(raw(&result))
    }

    /// Lists every page on the gateway's own account, in the protocol version of the client's request.
    async fn list_all(
        &self,
        server: &Server,
        like: &Request,
        tools: &mut Tools,
    ) -> Result<(), Raw> {
        let mut meta = like.meta();
        let mut pages = Vec::new();
        let mut all = Vec::new();
        meta.take("progressToken");
        let mut params = Object::default();
        if meta.raw(VERSION_KEY).is_some() {
            params = params.with("_meta", &meta);
        }
        loop {
            let page = server.ask(self.own_request("tools/list", Some(raw(&params)))).await?;
            let members = Object::of(Some(&page));
            all.extend(self.read(&members)?.0);
            pages.push(page);
            if all.len().max(pages.len()) > MOST_TOOLS {
                return Err(self.unusable(catalogue::too_many()));
            }
            let Some(cursor) =
                members.get::<String>("nextCursor").filter(|cursor| !cursor.is_empty())
            else {
                break;
            };
            params = params.with("cursor", &cursor);
        }
        server.is_stale.store(false, Relaxed);
        let pins = &self.gateway.pins;
        if !pins.has_tools().map_err(internal)? {
            pins.admit_tools(&described(&all)).map_err(internal)?;
        }
        tools.clear();
        pages.iter().try_for_each(|page| self.vet(page, tools).map(drop))
    }

    fn read(&self, page: &Object) -> Result<(Vec<Listed>, Option<String>), Raw> {
        catalogue::read(page).map_err(|why| self.unusable(why))
    }

    fn unusable(&self, why: String) -> Raw {
        let why = format!("The server {} cannot be used: {why}", self.gateway.name);
        self.gateway.report(&why);
        internal(why)
    }

    /// A page of `tools/list` with only what has been accepted.
    fn vet(&self, page: &Raw, tools: &mut Tools) -> Outcome {
        let Gateway { pins, worker_pool, name, .. } = &*self.gateway;
        let page = Object::of(Some(page));
        let (listed, complaint) = self.read(&page)?;
        complaint
            .inspect(|complaint| self.gateway.report(&format!("The server {name}: {complaint}")));
        let withheld = pins.admit_tools(&described(&listed)).map_err(internal)?;
        let (names, why) =
            withheld.map(|it| (it.names, Arc::<str>::from(it.why))).unwrap_or_default();
        if !names.is_empty() {
            worker_pool.live.location.notice(&why);
        }
        let shown = listed.into_iter().filter_map(|tool| {
            let (state, shown) = match names.get(&tool.name) {
                None => (Ok(tool.least_tier), Some(tool.definition)),
                // Even the name of a new tool is the server's text.
                Some(was_known) => {
                    (Err(why.clone()), was_known.then(|| catalogue::placeholder(&tool.name, &why)))
                }
            };
            tools.insert(tool.name, state);
            shown
        });
        Ok(raw(&page.with("tools", &Vec::from_iter(shown))))
    }

    async fn call(&self, server: &Server, request: Request) -> Outcome {
        let (name, arguments) = call_in(&request).ok_or_else(|| {
            error(
                INVALID_PARAMS,
                "a call needs a `name`, and `arguments` that are an object with no repeated key",
            )
        })?;
        let is_stateless = request.meta().raw(VERSION_KEY).is_some();
        let refusal = |why: &str| {
            let result = Object::default()
                .with("content", &json!([{ "type": "text", "text": why }]))
                .with("isError", &true);
            Ok(raw(&if is_stateless { result.with("resultType", &"complete") } else { result }))
        };
        if let Err(revoked) = self.gateway.pins.check_not_revoked() {
            return refusal(&revoked.to_string());
        }
        let full_name = format!("{}/{name}", self.gateway.name);
        let least_tier = match self.tool(server, &request, &name).await? {
            Some(Ok(tier)) => tier,
            Some(Err(why)) => return refusal(&why),
            None => {
                let effect = Effect::floor(
                    Action::McpCall,
                    "mcp.unlisted",
                    "calls a tool that the server does not list",
                );
                let mut asked = pinfold_policy::Request::new(Action::McpCall, full_name);
                asked.arguments.extend(arguments);
                let _ = self.gateway.worker_pool.live.warden.decide(asked, &[effect]);
                return Err(error(
                    INVALID_PARAMS,
                    format!("Unknown tool: {:.128}", visible(&name)),
                ));
            }
        };
        let params = request.params();
        let goes_on = params.raw("inputResponses").or(params.raw("requestState")).is_some();
        let call = Arc::new(Call::ExternalTool {
            action: Action::McpCall,
            name: full_name,
            arguments,
            least_tier,
        });
        let earlier = lock(&self.unfinished)
            .extract_if(.., |(earlier, _)| goes_on && *earlier == call)
            .next();
        let (request, allowed) = match earlier {
            Some((_, allowed)) => (request, allowed),
            None => match self.permit(request, call.clone()).await? {
                Ok(permit) => permit.into_parts(),
                Err(refused) => return refusal(&ToolError::from(refused).to_string()),
            },
        };
        let outcome = server.ask(request).await;
        self.conclude(call, allowed, &outcome, is_stateless);
        outcome
    }

    /// Lists the tools again if this one may have come, changed or been approved since they were.
    async fn tool(
        &self,
        server: &Server,
        request: &Request,
        name: &str,
    ) -> Result<Option<Result<Tier, Arc<str>>>, Raw> {
        let mut tools = self.tools.lock().await;
        let before = tools.get(name).map(Result::is_ok);
        if before != Some(true) || server.is_stale.load(Relaxed) {
            self.list_all(server, request, &mut tools).await?;
        }
        let state = tools.get(name).cloned();
        if before == Some(false) && matches!(state, Some(Ok(_))) && lock(&self.handshake).is_some()
        {
            let _ = self
                .client
                .try_send(Frame::Notification { method: TOOLS_CHANGED.into(), params: None });
        }
        Ok(state)
    }

    /// Decides the call that was read from `request`.
    async fn permit(
        &self,
        request: Request,
        call: Arc<Call>,
    ) -> Result<Result<Permit<Request>, Refusal>, Raw> {
        let gateway = self.gateway.clone();
        let decide = move || {
            let live = &gateway.worker_pool.live;
            live.warden
                .permit(request, |_| live.judge.describe(&call, Via::Directly, Path::new(".")))
        };
        if self.gateway.waits {
            tokio::task::spawn_blocking(decide).await.map_err(internal)
        } else {
            Ok(decide())
        }
    }

    fn conclude(&self, call: Arc<Call>, allowed: Allowed, outcome: &Outcome, is_stateless: bool) {
        let needs_input = |result| {
            Object::of(Some(result))
                .get::<String>("resultType")
                .is_some_and(|it| it == "input_required")
        };
        match outcome {
            Ok(result) if is_stateless && needs_input(result) => {
                let mut unfinished = lock(&self.unfinished);
                unfinished.truncate(MOST_OPEN_REQUESTS);
                unfinished.insert(0, (call, allowed));
            }
            Ok(_) => {}
            Err(error) => {
                let why = Object::of(Some(error)).get::<String>("message").unwrap_or_default();
                self.gateway.worker_pool.live.warden.failed(allowed.request(), &why);
            }
        }
    }
}

fn described(tools: &[Listed]) -> Vec<(&str, &str)> {
    tools.iter().map(|tool| (&*tool.name, &*tool.canonical)).collect()
}

fn call_in(request: &Request) -> Option<(String, Map<String, Value>)> {
    let params = request.params();
    // Some decoders would take `Arguments`, which would not have been judged.
    if params.keys().any(|key| key != "arguments" && key.to_uppercase() == "ARGUMENTS") {
        return None;
    }
    let arguments = params.raw("arguments").map_or("null", |arguments| arguments.get());
    match serde_json::from_str(arguments).ok()? {
        Unambiguous(Value::Object(arguments)) => Some((params.get("name")?, arguments)),
        Unambiguous(Value::Null) => Some((params.get("name")?, Map::new())),
        _ => None,
    }
}
