//! `read`. It is the commonest call, so the usual kind can be made without a thread to wait on.

use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use pinfold_policy::Allowed;
use pinfold_policy::text::size;
use pinfold_shell::Access;

use super::{Arguments, Image, Reply, ToolUse, Toolbox, parse_arguments, within};
use crate::error::ToolError;
use crate::jobs::{ImageKind, Job, LARGEST_IMAGE, Read, Shown};
use crate::worker_pool::{Cancel, Worker};

/// Ample for a file that is in the kernel's cache.
const MOMENT: Duration = Duration::from_millis(1);

/// A read that is allowed, recorded and in a worker's hands.
pub(crate) struct Reading {
    allowed: Allowed,
    worker: Worker,
}

impl Reading {
    /// `None` if the call is no plain read that the policy allows. Nothing of it is then recorded.
    pub fn start(toolbox: &Toolbox, tool: &str, arguments: &Arguments) -> Option<Self> {
        if tool != "read" || !toolbox.exposes(tool) {
            return None;
        }
        let mut read = parse(arguments.clone()).ok()?;
        read.path = toolbox.worker_pool.resolve_at_once(&read.path)?;
        let job = Job::Read(read);
        let description = ToolUse { toolbox, tool, cancel: &Cancel::default() }.describe(&job);
        let start = || toolbox.worker_pool.assign(&job).ok();
        let (allowed, worker) = toolbox.live().warden.allow_at_once(description, start)?;
        Some(Self { allowed, worker })
    }

    /// Whether [`finish`](Self::finish) will not wait.
    pub fn is_done(&self) -> bool {
        self.worker.answers_within(MOMENT)
    }

    pub fn finish(self, toolbox: &Toolbox, cancel: &Cancel) -> Reply {
        let shown = toolbox.worker_pool.collect(self.worker, Duration::ZERO, cancel);
        let call = ToolUse { toolbox, tool: "read", cancel };
        Reply::fit_to_show(
            shown.inspect_err(|error| call.record_failure(&self.allowed, error)).and_then(reply),
        )
    }
}

pub fn read(call: &ToolUse<'_>, arguments: Arguments) -> Result<Reply, ToolError> {
    let mut job = parse(arguments)?;
    job.path = call.resolve(&job.path, Access::Show)?;
    reply(call.perform(call.permit(Job::Read(job))?, Duration::ZERO)?)
}

fn parse(arguments: Arguments) -> Result<Read, ToolError> {
    let job: Read = parse_arguments(arguments)?;
    within("limit", job.limit.unwrap_or(1), u32::MAX as usize).map(|_| job)
}

fn reply(shown: Shown) -> Result<Reply, ToolError> {
    match shown {
        Shown::Text(text) if text.is_empty() => Ok("[The file is empty.]".to_owned().into()),
        Shown::Text(text) => Ok(text.into()),
        Shown::Image { bytes, .. } if bytes.len() > LARGEST_IMAGE => {
            Err(ToolError::WorkerLost(std::io::ErrorKind::InvalidData.into()))
        }
        Shown::Image { kind, bytes, width, height } => {
            let media_type = match kind {
                ImageKind::Png => "image/png",
                ImageKind::Jpeg => "image/jpeg",
                ImageKind::WebP => "image/webp",
            };
            let text = format!("{width} × {height} pixels, {}", size(bytes.len() as u64));
            let image =
                Image { media_type: media_type.into(), base64: BASE64_STANDARD.encode(bytes) };
            Ok(Reply { image: Some(image), ..text.into() })
        }
    }
}
