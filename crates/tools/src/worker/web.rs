//! HTTP from inside the sandbox, where the only way out is the gate.

use std::io::Write;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;

use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::header::{CONTENT_TYPE, LOCATION};
use hyper::{Response, Uri};
use pinfold_gate::Client;
use pinfold_policy::text::size;

use super::Failure;
use super::capture::new_spool;
use crate::jobs::{Http, LARGEST_CONTENT, SHOWN_BYTES};

const MOST_REDIRECTS: usize = 10;

pub fn told(error: impl ToString) -> Failure {
    Failure::Told(error.to_string())
}

/// Runs `job` until it is done or the supervisor hangs up.
pub fn online<T>(
    supervisor: &UnixStream,
    job: impl AsyncFnOnce(Client) -> Result<T, Failure>,
) -> Result<T, Failure> {
    let client = Client::new(&|name| std::env::var_os(name)).map_err(told)?;
    let runtime =
        tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(told)?;
    let done = runtime.block_on(async {
        tokio::select! {
            done = job(client) => done,
            () = crate::worker_pool::hangs_up(supervisor.as_fd()) => Err(told("the call was cancelled")),
        }
    });
    runtime.shutdown_background();
    done
}

pub fn exchange(job: &Http, supervisor: &UnixStream) -> Result<(u16, Vec<u8>), Failure> {
    online(supervisor, async |client| {
        in_time(job, async {
            let response = send(&client, job).await?;
            match (response.status().as_u16(), body(response, LARGEST_CONTENT).await?) {
                (status, (body, true)) => Ok((status, body)),
                _ => Err(told(format!(
                    "the body is over the limit of {}",
                    size(LARGEST_CONTENT as u64)
                ))),
            }
        })
        .await
    })
}

pub fn fetch(first: &Http, supervisor: &UnixStream) -> Result<(u16, String), Failure> {
    let mut job = first.clone();
    let mut followed = async |client: Client| {
        for _ in 0..=MOST_REDIRECTS {
            let response = send(&client, &job).await?;
            let status = response.status().as_u16();
            let location = response.headers().get(LOCATION).and_then(|value| value.to_str().ok());
            match location.filter(|_| matches!(status, 301..=303 | 307 | 308)) {
                Some(location) => redirect(&mut job, status, location)?,
                None => {
                    return Ok((
                        status,
                        show(response, (job.url != first.url).then_some(&job.url)).await?,
                    ));
                }
            }
        }
        Err(told(format!("gave up after {MOST_REDIRECTS} redirects")))
    };
    online(supervisor, async |client| in_time(first, followed(client)).await)
}

async fn in_time<T>(
    job: &Http,
    work: impl Future<Output = Result<T, Failure>>,
) -> Result<T, Failure> {
    let late = |_| told(format!("there was no whole answer within {:?}", job.limit));
    tokio::time::timeout(job.limit, work).await.map_err(late)?
}

async fn send(client: &Client, job: &Http) -> Result<Response<Incoming>, Failure> {
    let request = job.request().map_err(told)?.map(|()| Full::from(job.body.clone()));
    client.send(request).await.map_err(told)
}

fn redirect(job: &mut Http, status: u16, location: &str) -> Result<(), Failure> {
    let from: Uri = job.request().map_err(told)?.uri().clone();
    let scheme = from.scheme_str().unwrap_or_default();
    let origin = format!("{scheme}://{}", from.authority().map_or("", |it| it.as_str()));
    job.url = match location {
        _ if location.starts_with("//") => format!("{scheme}:{location}"),
        _ if location.starts_with('/') => format!("{origin}{location}"),
        _ if location.starts_with('?') => format!("{origin}{}{location}", from.path()),
        _ if location.parse::<Uri>().is_ok_and(|uri| uri.scheme().is_some()) => location.into(),
        _ => format!("{origin}{}/{location}", from.path().rsplit_once('/').unwrap_or_default().0),
    };
    if !job.url.starts_with(&format!("{origin}/")) {
        // Any of them may be a credential that was meant for the first host.
        job.headers.clear();
    }
    if status == 303 || status < 303 && job.method == "POST" {
        job.method = "GET".into();
        job.body = Vec::new();
    }
    Ok(())
}

/// Up to `limit` bytes of the body, and whether that is all.
async fn body(mut response: Response<Incoming>, limit: usize) -> Result<(Vec<u8>, bool), Failure> {
    let mut bytes = Vec::new();
    while let Some(frame) = response.frame().await {
        bytes.extend(frame.map_err(told)?.into_data().unwrap_or_default());
        if bytes.len() > limit {
            bytes.truncate(limit);
            return Ok((bytes, false));
        }
    }
    Ok((bytes, true))
}

fn content_type(response: &Response<Incoming>) -> &str {
    response.headers().get(CONTENT_TYPE).and_then(|value| value.to_str().ok()).unwrap_or_default()
}

async fn show(response: Response<Incoming>, moved_to: Option<&String>) -> Result<String, Failure> {
    let moved_to = moved_to.map(|url| format!(" from {url:.500}")).unwrap_or_default();
    let heading = format!("HTTP {}{moved_to} {:.100}", response.status(), content_type(&response));
    let (bytes, is_whole) = body(response, LARGEST_CONTENT).await?;
    let start = bytes.get(..SHOWN_BYTES).unwrap_or(&bytes);
    let text = if start.contains(&0) { "".into() } else { String::from_utf8_lossy(start) };
    let mut shown = format!("[{}]\n{text}", heading.trim_end());
    if start.len() < bytes.len() || start.contains(&0) {
        let spool = new_spool().and_then(|(mut file, path)| file.write_all(&bytes).map(|()| path));
        let path = spool.map_err(Failure::system("keep the body"))?;
        let part = if is_whole { "All" } else { "The first" };
        shown += &format!(
            "\n[{part} {} of the body are in {}]",
            size(bytes.len() as u64),
            path.display()
        );
    }
    Ok(shown)
}
