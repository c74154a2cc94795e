//! The commands that need the MCP SDK, a regex engine, WebAssembly or the definitions of all commands.
//!
//! Merely loading those would slow every `run` and `hook`, so only `pinfold-tools` links them.

use pinfold_supervisor::{control, sibling};

use super::{Outcome, manuals, mcp, package};

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Tools {
    /// Give any MCP client guarded tools, or guard another MCP server
    #[command(subcommand)]
    Mcp(mcp::Command),
    #[command(hide = true)]
    WorkerPool {
        #[arg(long)]
        worker: bool,
    },
    /// Add and review WebAssembly packages, whose functions become tools
    #[command(subcommand)]
    Package(package::Command),
    /// Print a shell's completions for pinfold
    Completions {
        /// Which shell's
        shell: clap_complete::Shell,
    },
    /// Write the man pages into a directory
    Manpages {
        /// Such as ~/.local/share/man/man1
        directory: std::path::PathBuf,
    },
}

impl Tools {
    pub fn run(self) -> Outcome {
        match self {
            Self::Mcp(command) => mcp::main(command),
            Self::WorkerPool { worker } => mcp::worker_pool(worker),
            Self::Package(command) => package::main(command),
            Self::Completions { shell } => manuals::completions(shell),
            Self::Manpages { directory } => manuals::manpages(&directory),
        }
    }

    pub fn hand_over(self) -> Outcome {
        if control::is_inside_a_run() {
            return Err("runs cannot be nested, and a client inside one is guarded already".into());
        }
        Err(sibling::hand_over("pinfold-tools").into())
    }
}
