//! Git's smart protocol over HTTP, by the system's `git`.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::net::IpAddr;
use std::time::Duration;

use http_body_util::{BodyExt, StreamBody};
use hyper::StatusCode;
use hyper::body::{Bytes, Frame};
use serde_json::json;
use tokio::task::spawn_blocking;

use super::http::{Request, Response, caller, header, response};
use crate::calls::{Args, Caller, repos, table};
use crate::identity::Identity;
use crate::state::Hub;
use crate::state::limits::Client;
use crate::state::repository::read_part;
use crate::{Code, Failure, Result};

const LARGEST_PUSH: u64 = 512 << 20;
const LARGEST_FETCH: u64 = 10 << 20;
const TIMEOUT: Duration = Duration::from_secs(60);

pub async fn respond(hub: &'static Hub, request: Request, from: IpAddr) -> Result<Response> {
    let path = request.uri().path().trim_start_matches("/git/");
    let (path, service, is_advertising) = match path.strip_suffix("/info/refs") {
        Some(path) => {
            (path, request.uri().query().unwrap_or_default().trim_start_matches("service="), true)
        }
        None => {
            path.rsplit_once('/').map(|(path, service)| (path, service, false)).unwrap_or_default()
        }
    };
    let (name, program, limit, kinds) = match service {
        "git-upload-pack" => (
            "repo.read",
            "upload-pack",
            LARGEST_FETCH,
            ["application/x-git-upload-pack-result", "application/x-git-upload-pack-advertisement"],
        ),
        "git-receive-pack" => (
            "repo.push",
            "receive-pack",
            LARGEST_PUSH,
            [
                "application/x-git-receive-pack-result",
                "application/x-git-receive-pack-advertisement",
            ],
        ),
        _ => return Err(Code::NotFound.because("only git's smart protocol is served")),
    };
    let known = caller(hub, request.headers(), from, "git").await?;
    let caller = known.map_or_else(
        || Identity::anonymous().map(|who| Caller { hub, who, via: "git".into() }),
        Ok,
    )?;
    let client =
        if caller.who.is_anonymous() { Client::Address(from) } else { Client::of(&caller.who) };
    hub.limits.admit(&client, 0)?;
    let authorising = caller.authorise(table::find(name)?, Args::of(json!({ "repo": path })));
    let call = hub.limits.metered(&client, authorising).await.map_err(|why| {
        if why.code == Code::Forbidden && caller.who.is_anonymous() {
            Failure::bad_credentials()
        } else {
            why
        }
    })?;

    let wants_v2 =
        header(request.headers(), "git-protocol").split(':').any(|option| option == "version=2");
    let mut output = tempfile::tempfile_in(&hub.directory)?;
    if is_advertising {
        write!(output, "{:04x}# service={service}\n0000", service.len() + 15)?;
    }
    let input = receive(hub, request, limit).await?;
    let mut repository = repos::open(&call).await?;
    repository.protocol = if wants_v2 { "version=2" } else { "" };
    let arguments = [
        program,
        "--stateless-rpc",
        if is_advertising { "--advertise-refs" } else { "--stateless-rpc" },
        ".",
    ];
    repository.run(&arguments, input.into(), output.try_clone()?.into()).await?;
    if name == "repo.push" && !is_advertising {
        repository.save().await?;
    }
    let [result, advertisement] = kinds;
    Ok(response(StatusCode::OK, if is_advertising { advertisement } else { result }, "").map({
        output.rewind()?;
        let parts = std::iter::from_fn(move || read_part(&mut output).transpose());
        let frames = parts.map(|part| part.map(|bytes| Frame::data(Bytes::from(bytes))));
        |_| StreamBody::new(futures_util::stream::iter(frames)).boxed_unsync()
    }))
}

/// Takes in the whole body first, so that a slow client holds no repository.
async fn receive(hub: &Hub, request: Request, limit: u64) -> Result<File> {
    let too_large = || {
        Code::TooLarge
            .because(format!("this request may be at most {}", pinfold_policy::text::size(limit)))
    };
    let is_compressed = header(request.headers(), "content-encoding").contains("gzip");
    let mut body = request.into_body();
    let mut file = tempfile::tempfile_in(&hub.directory)?;
    while let Some(frame) = tokio::time::timeout(TIMEOUT, body.frame())
        .await
        .map_err(Code::Invalid.cannot("read the request"))?
    {
        file.write_all(&frame?.into_data().unwrap_or_default())?;
        if file.stream_position()? > limit {
            return Err(too_large());
        }
    }
    file.rewind()?;
    if is_compressed {
        let mut plain = tempfile::tempfile_in(&hub.directory)?;
        let inflate = move || {
            io::copy(&mut flate2::read::GzDecoder::new(file).take(limit + 1), &mut plain)
                .map(|_| plain)
        };
        file = spawn_blocking(inflate).await?.map_err(Code::Invalid.cannot("read the request"))?;
        if file.stream_position()? > limit {
            return Err(too_large());
        }
        file.rewind()?;
    }
    Ok(file)
}
