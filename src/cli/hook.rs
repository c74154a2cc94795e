//! `pinfold hook`.

use std::io::{self, Write};
use std::process::ExitCode;

use pinfold_agents::hooks::Reply;
use pinfold_agents::{Agent, install};
use pinfold_policy::Dirs;
use pinfold_policy::text::visible_path;
use pinfold_supervisor::{control, hook, say};

use super::Outcome;
use super::flags::JudgingFlags;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Answer Claude Code's PreToolUse hook
    Claude(JudgingFlags),
    /// Answer Codex's PreToolUse hook
    Codex(JudgingFlags),
    /// Answer Gemini CLI's BeforeTool hook
    Gemini(JudgingFlags),
    /// Answer the opencode plugin
    Opencode(JudgingFlags),
    /// Add the hook to agents' settings
    Install(Agents),
    /// Take the hook out of agents' settings
    Uninstall(Agents),
}

#[derive(clap::Args)]
pub struct Agents {
    /// claude, codex, gemini or opencode [default: each that is on this machine]
    #[arg(value_name = "AGENT")]
    agents: Vec<Agent>,
}

pub fn main(command: Command) -> Outcome {
    match command {
        Command::Claude(flags) => Ok(answer(Agent::Claude, flags)),
        Command::Codex(flags) => Ok(answer(Agent::Codex, flags)),
        Command::Gemini(flags) => Ok(answer(Agent::Gemini, flags)),
        Command::Opencode(flags) => Ok(answer(Agent::Opencode, flags)),
        Command::Install(Agents { agents }) => edit_settings(agents, true),
        Command::Uninstall(Agents { agents }) => edit_settings(agents, false),
    }
}

/// Answers `pinfold hook AGENT`, which runs before every tool call, without building the parser of
/// the whole command line.
pub fn answer_if_called() -> Option<ExitCode> {
    let mut args = std::env::args_os().skip(1);
    let command = args.next()?;
    let agent = args.next()?;
    let agent =
        agent.to_str().filter(|_| command == "hook" && args.next().is_none())?.parse().ok()?;
    Some(answer(agent, JudgingFlags::default()))
}

fn answer(agent: Agent, flags: JudgingFlags) -> ExitCode {
    // Agents run the call when a hook dies in any other way.
    std::panic::set_hook(Box::new(|panic| {
        std::process::exit(deliver(&Reply::failure(panic)).into())
    }));
    let (named, flags) = flags.into_layers();
    deliver(&hook::answer(agent, named.as_deref(), flags, io::stdin().lock())).into()
}

fn deliver(reply: &Reply) -> u8 {
    let _ = io::stderr().write_all(reply.stderr.as_bytes());
    let written =
        io::stdout().write_all(reply.stdout.as_bytes()).and_then(|()| io::stdout().flush());
    written.map_or_else(|error| deliver_failure(&error), |()| reply.status)
}

fn deliver_failure(error: &io::Error) -> u8 {
    let reply = Reply::failure(error);
    let _ = io::stderr().write_all(reply.stderr.as_bytes());
    reply.status
}

fn edit_settings(mut agents: Vec<Agent>, installing: bool) -> Outcome {
    if control::is_inside_a_run() {
        return Err("this would change only the run's private home; run it outside".into());
    }
    let home = Dirs::from_env()?.home;
    if agents.is_empty() {
        let path = std::env::var_os("PATH").unwrap_or_default();
        let is_here = |agent: &Agent| {
            agent.settings_directory(&home).is_dir()
                || std::env::split_paths(&path)
                    .any(|directory| directory.join(agent.name()).is_file())
        };
        agents.extend(Agent::ALL.into_iter().filter(is_here));
    }
    if agents.is_empty() && installing {
        return Err(
            "found none of claude, codex, gemini and opencode; name one to set it up anyway".into(),
        );
    }
    let program = std::env::current_exe()?;
    let program =
        program.to_str().ok_or("the path of pinfold is not UTF-8; move it to one that is")?;
    let mut status = ExitCode::SUCCESS;
    for agent in agents {
        let changed = if installing {
            install::install(agent, &home, program)
        } else {
            install::uninstall(agent, &home)
        };
        let files =
            changed.map(|files| files.iter().map(visible_path).collect::<Vec<_>>().join(" and "));
        match (files, installing) {
            (Ok(files), true) if files.is_empty() => {
                say(format!("{agent}: the hook is there already"))
            }
            (Ok(files), false) if files.is_empty() => {
                say(format!("{agent}: there is no hook to remove"))
            }
            (Ok(files), true) => say(format!("{agent}: added the hook to {files}")),
            (Ok(files), false) => say(format!("{agent}: removed the hook from {files}")),
            (Err(error), _) => {
                say(format!("{agent}: {error}"));
                status = ExitCode::FAILURE;
            }
        }
    }
    Ok(status)
}
