//! `bash` and `wait`.

use std::time::{Duration, Instant};

use pinfold_policy::Tier;
use pinfold_policy::text::counted;
use pinfold_shell::Access;
use serde::Deserialize;
use serde_json::json;

use super::{Arguments, Reply, ToolUse, parse_arguments, seconds, time_limit};
use crate::error::ToolError;
use crate::jobs::{End, Job, Ran};

const LONGEST_PAUSE: u32 = 1800;
const LONGEST_WAIT: u32 = 7 * 24 * 3600;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Bash {
    command: String,
    #[serde(alias = "workdir")]
    cwd: Option<String>,
    #[serde(alias = "timeout")]
    timeout_seconds: Option<f64>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Wait {
    seconds: f64,
    command: Option<String>,
    cwd: Option<String>,
    timeout_seconds: Option<f64>,
    until: Option<String>,
    max_seconds: Option<f64>,
}

pub fn bash(call: &ToolUse<'_>, mut arguments: Arguments) -> Result<Reply, ToolError> {
    // Models add one out of habit.
    arguments.remove("description");
    let Bash { command, cwd, timeout_seconds } = parse_arguments(arguments)?;
    let limit = time_limit(timeout_seconds)?;
    Ok(reply(run(call, &command, cwd.as_deref(), limit)?, limit))
}

pub fn wait(call: &ToolUse<'_>, arguments: Arguments) -> Result<Reply, ToolError> {
    let wait: Wait = parse_arguments(arguments.clone())?;
    let pause = seconds("seconds", wait.seconds, LONGEST_PAUSE)?;
    let limit = time_limit(wait.timeout_seconds)?;
    let timeout =
        wait.max_seconds.map(|most| seconds("max_seconds", most, LONGEST_WAIT)).transpose()?;
    let problem = match &wait.command {
        Some(_) if !call.toolbox.exposes("bash") => {
            Some("`command` needs the `bash` tool, which is turned off")
        }
        None if timeout.is_some() => Some("`max_seconds` needs a `command`"),
        _ if wait.until.is_some() && timeout.is_none() => Some("`until` needs `max_seconds`"),
        _ => None,
    };
    problem.map_or(Ok(()), |problem| Err(ToolError::Arguments(problem.into())))?;
    let (pause, _) = call.permit_as_tool(pause, Tier::Passive, "waits", arguments)?.into_parts();
    let started = Instant::now();
    let mut tries = 0;
    loop {
        call.cancel.sleep(pause)?;
        let Some(command) = &wait.command else { return Ok(format!("Waited {pause:?}.").into()) };
        // What the policy says of `bash` holds here too.
        let ran = run(&ToolUse { tool: "bash", ..*call }, command, wait.cwd.as_deref(), limit)?;
        tries += 1;
        let has_come = match &wait.until {
            Some(text) => ran.stdout.contains(text) || ran.stderr.contains(text),
            None => ran.end == End::Exited(0),
        };
        let mut reply = reply(ran, limit);
        match timeout {
            None => return Ok(reply),
            Some(_) if has_come => return Ok(Reply { is_error: false, ..reply }),
            Some(timeout) if started.elapsed() + pause > timeout => {
                add_line(
                    &mut reply.text,
                    &format!("[Gave up after {}.]", counted(tries, "attempt")),
                );
                return Ok(Reply { is_error: true, ..reply });
            }
            Some(_) => {}
        }
    }
}

fn run(
    call: &ToolUse<'_>,
    command: &str,
    cwd: Option<&str>,
    limit: Duration,
) -> Result<Ran, ToolError> {
    let directory = cwd.map(|cwd| call.resolve(cwd, Access::Open)).transpose()?;
    let permit = call.permit(Job::Run { command: command.into(), directory, limit })?;
    let (worker, allowed) = call.start(permit)?;
    let ran = worker.answer::<Ran>(Some(limit), call.cancel);
    if ran.as_ref().is_ok_and(|ran| !ran.left_running) {
        call.toolbox.worker_pool.release(worker, call.cancel);
    }
    match &ran {
        Ok(Ran { end, .. }) => {
            let verdict = match end {
                End::Exited(0) => "ok",
                End::Exited(_) | End::Signalled(_) => "failed",
                End::TimedOut => "timeout",
                End::Cancelled => "cancelled",
            };
            call.record(&allowed, verdict, json!({ "status": status(*end) }));
        }
        Err(error) => call.record_failure(&allowed, error),
    }
    ran
}

fn status(end: End) -> u8 {
    match end {
        End::Exited(status) => status,
        End::Signalled(signal) => signal.saturating_add(128),
        End::TimedOut => 124,
        End::Cancelled => 130,
    }
}

fn reply(ran: Ran, limit: Duration) -> Reply {
    let Ran { stdout: mut text, stderr, end, left_running } = ran;
    if !stderr.is_empty() {
        add_line(&mut text, &format!("[stderr]\n{stderr}"));
    }
    let tree = if left_running {
        "Some of its processes could not be ended"
    } else {
        "Every process that it started was ended"
    };
    let note = match end {
        End::Exited(0) => (text.is_empty() && !left_running).then(|| "No output".into()),
        End::Exited(status) => Some(format!("Exit status {status}")),
        End::Signalled(signal) => Some(format!("Killed by signal {signal}")),
        End::TimedOut => {
            Some(format!("Timed out after {limit:?}; `timeout_seconds` raises that. {tree}"))
        }
        End::Cancelled => Some(format!("Cancelled. {tree}")),
    };
    let is_background = left_running && matches!(end, End::Exited(_) | End::Signalled(_));
    let background =
        "It left processes running, whose further output is dropped unless it is redirected";
    for note in note.as_deref().into_iter().chain(is_background.then_some(background)) {
        add_line(&mut text, &format!("[{note}.]"));
    }
    Reply { text, image: None, status: Some(status(end)), is_error: end != End::Exited(0) }
}

fn add_line(text: &mut String, line: &str) {
    if !text.is_empty() && !text.ends_with('\n') {
        text.push('\n');
    }
    text.push_str(line);
}
