//! Judges each argument as a shell command, and runs the ones that are allowed in one live sandbox.

use pinfold::{Call, Guard, Layers, Sandbox, Verdict};
use serde_json::json;

fn main() -> Result<(), pinfold::Error> {
    let layers = Layers::default().overlay(json!({ "sandbox": { "allow_network": false } }));
    let guard = Guard::open(&layers)?;
    let sandbox = Sandbox::new(layers).live()?;
    for command in std::env::args().skip(1) {
        let judged = guard.checker().check(&Call::Shell(command.clone()));
        match judged.verdict {
            Verdict::Allow => println!("{}", sandbox.bash(&command)?.text),
            verdict => println!("{verdict}: {}", judged.reason),
        }
    }
    Ok(())
}
