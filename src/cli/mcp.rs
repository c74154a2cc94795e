//! `pinfold mcp serve` and `wrap`.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use pinfold_policy::text::{parse_duration, visible_path};
use pinfold_policy::{Pattern, ToolsSection};
use pinfold_supervisor::{Asking, Options, say};
use pinfold_tools::{Front, Listener, Upstream, Wrapped, worker};
use pinfold_undo::Mode;

use super::Outcome;
use super::flags::PolicyFlags;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Serve guarded file, shell and web tools, which work in one sandbox
    Serve(Box<Serve>),
    /// Run another MCP server in a sandbox, and decide each call of its tools
    Wrap(Box<Wrap>),
}

#[derive(clap::Args)]
pub struct Serve {
    /// Expose only these tools; `*` stands for any text
    #[arg(long, value_name = "NAME", value_delimiter = ',', num_args = 1..)]
    tools: Option<Vec<String>>,
    /// Hide these tools, or all if none is named
    #[arg(long, value_name = "NAME", value_delimiter = ',', num_args = 0.., default_missing_value = "*")]
    no_tools: Vec<String>,
    #[command(flatten)]
    shared: Shared,
}

#[derive(clap::Args)]
pub struct Wrap {
    /// What rules and the ledger call the server [default: from its command or URL]
    #[arg(long)]
    name: Option<String>,
    /// Give the server an empty directory in the place of the project
    #[arg(long, conflicts_with = "workspace")]
    no_workspace: bool,
    /// For a URL, as in 'Authorization: Bearer [CREDENTIAL:NAME]' with --secret NAME
    #[arg(long, value_name = "NAME: VALUE")]
    header: Vec<String>,
    /// Stop the server if it gives a request neither an answer nor progress for this long
    #[arg(long, value_name = "TIME", value_parser = parse_duration, default_value = "2m")]
    call_timeout: Duration,
    #[command(flatten)]
    shared: Shared,
    /// The server's command and its arguments, or its URL
    #[arg(required = true, trailing_var_arg = true, value_name = "SERVER")]
    server: Vec<OsString>,
}

#[derive(clap::Args)]
struct Shared {
    /// Serve HTTP on this port of 127.0.0.1 (0: any), in the place of stdio; $PINFOLD_MCP_TOKEN sets the token
    #[arg(long, value_name = "PORT")]
    listen: Option<u16>,
    /// Work in this directory, whichever the client starts Pinfold in
    #[arg(long, value_name = "DIR")]
    workspace: Option<PathBuf>,
    /// What becomes of a call that needs your approval
    #[arg(long, value_name = "HOW", default_value = "never")]
    ask: Ask,
    #[command(flatten)]
    policy: PolicyFlags,
    /// Open a port of the sandbox on this machine's loopback, for a dev server
    #[arg(long, value_name = "PORT", value_delimiter = ',', value_parser = clap::value_parser!(u16).range(1..))]
    publish: Vec<u16>,
    /// Take no snapshot, so that nothing can be undone
    #[arg(long)]
    no_undo: bool,
    /// Print no notices and no closing summary
    #[arg(long, short)]
    quiet: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Ask {
    /// It is refused with an id, and passes when it is tried again after `pinfold approve`
    Never,
    /// It waits for `pinfold approve` or the console
    Wait,
}

impl Shared {
    fn prepare(self) -> Result<(Options, Front), Box<dyn std::error::Error>> {
        if let Some(directory) = &self.workspace {
            std::env::set_current_dir(directory)
                .map_err(|error| format!("cannot enter {}: {error}", visible_path(directory)))?;
        }
        let (policy, flags) = self.policy.into_layers();
        let ask = Some(match self.ask {
            Ask::Never => Asking::Never,
            Ask::Wait => Asking::Wait,
        });
        let front = self.listen.map(Listener::bind).transpose()?.map_or(Front::Stdio, Front::Http);
        let Self { publish, quiet, .. } = self;
        let undo = if self.no_undo { Mode::NoUndo } else { Mode::Undo };
        Ok((Options { policy, flags, ask, publish, quiet, undo, ..Options::default() }, front))
    }
}

pub fn main(command: Command) -> Outcome {
    let served = match command {
        Command::Serve(args) => {
            let (mut options, front) = args.shared.prepare()?;
            let patterns =
                |names: Vec<String>| Vec::from_iter(names.into_iter().map(Pattern::from));
            options.flags.tools =
                ToolsSection { allow: args.tools.map(patterns), deny: patterns(args.no_tools) };
            pinfold_tools::with_toolbox(options, |mut toolbox| {
                toolbox.reach_other_machines();
                pinfold_tools::serve(toolbox, front)
            })
            .flatten()
        }
        Command::Wrap(args) => {
            let Wrap { name, no_workspace, header, call_timeout, shared, server } = *args;
            let (options, front) = shared.prepare()?;
            Upstream::new(server, &header).and_then(|upstream| {
                let wrapped =
                    Wrapped { upstream, name, has_workspace: !no_workspace, call_timeout };
                pinfold_tools::wrap(options, wrapped, front)
            })
        }
    };
    Ok(served.map_or_else(
        |error| {
            say(&error);
            error.exit_status().into()
        },
        |()| ExitCode::SUCCESS,
    ))
}

/// What runs inside the sandbox. Its words are ones that an agent's `pkill -f worker` or `pkill -f mcp` misses.
pub fn worker_pool(is_worker: bool) -> Outcome {
    if is_worker { worker::worker() } else { worker::spawner() }?;
    Ok(ExitCode::SUCCESS)
}
