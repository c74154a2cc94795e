//! The `pinfold` command.

use pinfold::cli::{self, Tools};

fn main() -> std::process::ExitCode {
    cli::main(Tools::hand_over)
}
