//! A server at a URL, made to look like one on a pipe.

use std::os::unix::net::UnixStream;
use std::time::Duration;

use pinfold_mcp::frame::{Frame, LARGEST_FRAME};
use pinfold_mcp::lines::{Line, Lines};
use pinfold_mcp::{Remote, RemoteOptions};
use tokio::io::AsyncWriteExt;
use tokio::sync::mpsc;

use super::web::{online, told};
use super::{Failure, take_server_socket};
use crate::jobs::{End, Headers, Http};

const OPTIONS: RemoteOptions =
    RemoteOptions { largest_frame: LARGEST_FRAME, quoted_chars: 1000, listens: true };

pub fn bridge(url: String, headers: Headers, supervisor: &UnixStream) -> Result<End, Failure> {
    let post = Http { method: "POST".into(), url, headers, body: Vec::new(), limit: Duration::MAX };
    let (head, ()) = post.request().map_err(told)?.into_parts();
    online(supervisor, async |client| {
        let socket = take_server_socket().and_then(|socket| {
            socket.set_nonblocking(true)?;
            tokio::net::UnixStream::from_std(socket)
        });
        let (input, mut output) = socket.map_err(told)?.into_split();
        let (to_server, from_gateway) = mpsc::unbounded_channel();
        let (to_gateway, mut from_server) = mpsc::channel::<Frame>(1);
        tokio::spawn(async move {
            let mut input = Lines::new(input);
            while let Some(Line::Whole(line)) = input.next().await {
                if let Ok(frame) = Frame::parse(line) {
                    let _ = to_server.send(frame);
                }
            }
        });
        tokio::spawn(async move {
            while let Some(frame) = from_server.recv().await {
                let _ = output.write_all(&frame.line()).await;
            }
        });
        let remote = Remote { client, url: head.uri, headers: head.headers, options: OPTIONS };
        remote.relay(from_gateway, to_gateway).await.map_err(told)?;
        Ok(End::Exited(0))
    })
}
