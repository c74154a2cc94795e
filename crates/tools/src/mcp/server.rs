//! `pinfold mcp serve`: a toolbox behind the official SDK.

use std::io;
use std::sync::Arc;

use pinfold_policy::text::visible_path;
use rmcp::model::{
    CallToolRequest, CallToolRequestParams, CallToolResponse, CallToolResult, ClientJsonRpcMessage,
    ContentBlock, Implementation, JsonRpcRequest, JsonRpcResponse, ListToolsResult, MetaObject,
    PaginatedRequestParams, ServerCapabilities, ServerConfig, ServerJsonRpcMessage, Tool,
    ToolAnnotations,
};
use rmcp::service::RequestContext;
use rmcp::transport::Transport;
use rmcp::{ErrorData, RoleServer, ServerHandler};
use tokio::sync::Semaphore;

use super::frame::{Frame, INVALID_PARAMS, error};
use super::json::raw;
use super::{Front, Peer};
use crate::error::SetupError;
use crate::toolbox::{Reading, Reply, Toolbox};
use crate::worker_pool::Cancel;

/// Further calls wait their turn.
const MOST_CALLS_AT_ONCE: usize = 32;
/// In a result's `_meta`. Some clients would show the model `structuredContent` in place of the output.
const STATUS_KEY: &str = "pinfold/status";

#[derive(Clone)]
struct Server {
    toolbox: Arc<Toolbox>,
    turns: Arc<Semaphore>,
}

/// Offers the tools over MCP, until the client leaves or the sandbox ends.
pub fn serve(toolbox: Toolbox, front: Front) -> Result<(), SetupError> {
    toolbox.check_tool_names()?;
    let toolbox = Arc::new(toolbox);
    let server =
        Server { toolbox: toolbox.clone(), turns: Semaphore::new(MOST_CALLS_AT_ONCE).into() };
    front.serve(&toolbox.worker_pool, move |client| {
        let server = server.clone();
        async move {
            if let Ok(running) = rmcp::serve_server(server, client).await {
                let _ = running.waiting().await;
            }
        }
    })
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        let instructions = format!(
            "These tools work in a sandbox, whose working directory is {}. Only the workspace and /tmp can be \
             written, and only allowed hosts can be reached. If a call is parked for approval, tell the user its \
             id and go on with other work. Only the user can approve it.",
            visible_path(&self.toolbox.live().location.directory)
        );
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("pinfold", env!("CARGO_PKG_VERSION")))
            .with_instructions(instructions)
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let tools = self.toolbox.definitions().into_iter().map(|tool| {
            Tool::new(tool.name, tool.description, tool.schema)
                .annotate(ToolAnnotations::new().read_only(tool.read_only))
        });
        Ok(ListToolsResult::with_all_items(tools.collect()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let _turn = self.turns.acquire().await;
        let toolbox = self.toolbox.clone();
        let cancel = Cancel::default();
        if context.ct.is_cancelled() {
            cancel.cancel();
        }
        let name = request.name;
        let arguments = request.arguments.unwrap_or_default();
        // Waking another thread would take longer than most reads do.
        let reading = match Reading::start(&toolbox, &name, &arguments) {
            Some(reading) if reading.is_done() => {
                return Ok(result(reading.finish(&toolbox, &cancel)).into());
            }
            other => other,
        };
        let mut call = tokio::task::spawn_blocking({
            let cancel = cancel.clone();
            move || match reading {
                Some(reading) => Ok(reading.finish(&toolbox, &cancel)),
                None => toolbox.call_known(&name, arguments, &cancel),
            }
        });
        let reply = match context.ct.run_until_cancelled(&mut call).await {
            Some(reply) => reply,
            None => {
                cancel.cancel();
                call.await
            }
        };
        let reply = reply.map_err(|error| ErrorData::internal_error(error.to_string(), None))?;
        Ok(result(reply.map_err(|unknown| ErrorData::invalid_params(unknown.to_string(), None))?)
            .into())
    }
}

fn result(reply: Reply) -> CallToolResult {
    let image = reply.image.map(|image| ContentBlock::image(image.base64, image.media_type));
    let content = [ContentBlock::text(reply.text)].into_iter().chain(image).collect();
    let mut result = if reply.is_error {
        CallToolResult::error(content)
    } else {
        CallToolResult::success(content)
    };
    result.meta = reply
        .status
        .map(|status| MetaObject([(STATUS_KEY.into(), status.into())].into_iter().collect()));
    result
}

/// Left to itself, the SDK finds a frame's type by trying each in turn.
fn message(frame: &Frame) -> serde_json::Result<ClientJsonRpcMessage> {
    let line = frame.line();
    match frame {
        Frame::Request(request) if request.method == "tools/call" => {
            let call: JsonRpcRequest<CallToolRequest> = serde_json::from_slice(&line)?;
            Ok(ClientJsonRpcMessage::request(call.request.into(), call.id))
        }
        _ => serde_json::from_slice(&line),
    }
}

impl Transport<RoleServer> for Peer {
    type Error = io::Error;

    fn send(
        &mut self,
        message: ServerJsonRpcMessage,
    ) -> impl Future<Output = io::Result<()>> + Send + 'static {
        let client = self.to.clone();
        async move {
            let frame = match message {
                ServerJsonRpcMessage::Response(JsonRpcResponse { id, result, .. }) => {
                    Frame::answer(serde_json::from_str(raw(&id).get())?, Ok(raw(&result)))
                }
                other => Frame::parse(&serde_json::to_vec(&other)?).map_err(io::Error::other)?,
            };
            client.send(frame).await.map_err(|_| io::ErrorKind::BrokenPipe.into())
        }
    }

    async fn receive(&mut self) -> Option<ClientJsonRpcMessage> {
        loop {
            let frame = self.from.recv().await?;
            match (message(&frame), frame) {
                // This server asks nothing, and the SDK would end a conversation that starts with an answer.
                (_, Frame::Response { .. }) | (Err(_), Frame::Notification { .. }) => {}
                (Ok(message), _) => return Some(message),
                (Err(why), Frame::Request(request)) => {
                    let answer = Frame::answer(
                        request.id,
                        Err(error(INVALID_PARAMS, format!("bad parameters: {why}"))),
                    );
                    let client = self.to.clone();
                    tokio::spawn(async move { client.send(answer).await });
                }
            }
        }
    }

    async fn close(&mut self) -> io::Result<()> {
        Ok(())
    }
}
