//! The hub and its clients. `pinfold` hands its commands for them to this binary, so that it carries none of their code.

fn main() -> std::process::ExitCode {
    pinfold_hub::main()
}
