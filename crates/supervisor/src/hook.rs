//! Answering an agent's pre-tool hook: alone on a bare host, and through the supervisor inside a run.

use std::error::Error;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use pinfold_agents::Agent;
use pinfold_agents::hooks::{LARGEST_PAYLOAD, PayloadError, Reply, ToolCall};
use pinfold_policy::{PolicyFile, Ruling, places};
use pinfold_warden::{Call, Description, Via};

use crate::control::{self, Services};
use crate::judge::MadeFiles;
use crate::{Ask, Judge, Location, Site};

const SERVICE: &str = "hook";
/// How much longer than a question may wait the supervisor gets to answer.
const GRACE: Duration = Duration::from_secs(10);

type Parsed = Result<ToolCall, PayloadError>;

/// Judges the call in `input`. Any failure blocks it.
pub fn answer(agent: Agent, policy: Option<&str>, flags: PolicyFile, input: impl Read) -> Reply {
    let answered = || -> Result<Reply, Box<dyn Error>> {
        let payload = read_payload(input)?;
        if control::is_inside_a_run() {
            return Ok(ask_supervisor(agent, &payload)?);
        }
        on_bare_host(agent, policy, flags, &payload)
    };
    answered().unwrap_or_else(Reply::failure)
}

fn read_payload(input: impl Read) -> io::Result<Vec<u8>> {
    let mut payload = Vec::with_capacity(4096);
    input.take(LARGEST_PAYLOAD as u64 + 1).read_to_end(&mut payload)?;
    Ok(payload)
}

fn on_bare_host(
    agent: Agent,
    named: Option<&str>,
    flags: PolicyFile,
    payload: &[u8],
) -> Result<Reply, Box<dyn Error>> {
    let call = ToolCall::parse(agent, payload);
    let mut location = Location::here()?;
    // Claude Code's own directory follows each `cd`, and this variable stays where it started.
    let started = std::env::var_os("CLAUDE_PROJECT_DIR").map(PathBuf::from);
    let started = started.filter(|path| agent == Agent::Claude && path.is_absolute());
    if let Some(project) = started.as_deref().or(call.as_ref().ok().and_then(ToolCall::project)) {
        let project = location.resolve(project);
        location.workspace = places::workspace_of(&project, &location.dirs.home).into();
    }
    let warden = location.warden(location.policy(named, flags)?, Ask::Never)?;

    let made = MadeFiles::new(&location.dirs, call.as_ref().map_or("", ToolCall::session));
    let site = Site::bare(&location, warden.policy()).knowing(&made);
    let cwd = location.resolve(&directory(&call));
    let Description { request, effects, .. } =
        shared_call(&call).describe(via(&call), warden.policy(), &site.context(&cwd));
    let ruling = if agent.can_ask() {
        warden.rule(request, &effects)
    } else {
        warden.decide(request, &effects).map_or_else(Ruling::Deny, Ruling::Allow)
    };
    if let (Ruling::Allow(_), Ok(call)) = (&ruling, &call) {
        made.note(&effects, call.whole_content());
    }
    Ok(reply(agent, &call, &ruling))
}

fn directory(call: &Parsed) -> PathBuf {
    call.as_ref().map(ToolCall::directory).unwrap_or_default()
}

fn shared_call(call: &Parsed) -> Call {
    call.as_ref().map_or_else(|error| Call::Unreadable(error.to_string()), ToolCall::call)
}

fn via(call: &Parsed) -> Via<'_> {
    call.as_ref().map_or(Via::Directly, ToolCall::via)
}

fn reply(agent: Agent, call: &Parsed, ruling: &Ruling) -> Reply {
    match (call, ruling) {
        // Whoever sent this may not speak the agent's dialect at all.
        (Err(error), _) => Reply::failure(error),
        (_, Ruling::Allow(_)) => Reply::default(),
        (_, Ruling::Ask(question)) => Reply::ask(agent, &question.explanation),
        (_, Ruling::Deny(refusal)) => Reply::deny(agent, &refusal.explanation),
    }
}

fn ask_supervisor(agent: Agent, payload: &[u8]) -> io::Result<Reply> {
    let mut stream = control::call(SERVICE)?;
    stream.set_read_timeout(Some(agent.timeout() + GRACE))?;
    stream.set_write_timeout(Some(GRACE))?;
    stream.write_all(&[agent.name().as_bytes(), b"\n", payload].concat())?;
    stream.shutdown(Shutdown::Write)?;
    Ok(serde_json::from_reader(BufReader::new(stream))?)
}

/// Answers the hooks inside a run.
pub(crate) fn offer(services: &mut Services, judge: Judge) {
    services.offer(SERVICE, move |stream| serve(stream, &judge));
}

fn serve(mut stream: UnixStream, judge: &Judge) -> io::Result<()> {
    stream.set_read_timeout(Some(GRACE))?;
    stream.set_write_timeout(Some(GRACE))?;
    let mut input = BufReader::new(&stream);
    let mut name = String::new();
    input.by_ref().take(32).read_line(&mut name)?;
    let agent: Agent = name.trim_end().parse().map_err(io::Error::other)?;
    let call = ToolCall::parse(agent, &read_payload(input)?);
    let deadline = Instant::now() + agent.timeout();
    let Description { request, effects, .. } = judge.describe_with_neighbours(
        &shared_call(&call),
        via(&call),
        &directory(&call),
        deadline,
    );
    let timeout = deadline.saturating_duration_since(Instant::now());
    let decided = judge.warden.decide_within(request, &effects, timeout);
    let reply = reply(agent, &call, &decided.map_or_else(Ruling::Deny, Ruling::Allow));
    stream.write_all(&serde_json::to_vec(&reply)?)
}
