//! The `pinfold` command with its tools linked in, which `pinfold mcp` and `pinfold package` become.

use pinfold::cli::{self, Tools};

fn main() -> std::process::ExitCode {
    cli::main(Tools::run)
}
