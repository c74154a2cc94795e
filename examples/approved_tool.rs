//! `approved_tool NAME ARGUMENTS [TIER]` decides one call of an agent's own tool, and waits if a person must approve it.

use std::error::Error;

use pinfold::{Call, Guard, Layers};

fn main() -> Result<(), Box<dyn Error>> {
    let mut words = std::env::args().skip(1);
    let name = words.next().ok_or("give the tool's name")?;
    let arguments = serde_json::from_str(&words.next().ok_or("give its arguments as JSON")?)?;
    let tier = words.next().map(|tier| tier.parse()).transpose()?;
    match Guard::open(&Layers::default())?.request_approval(&Call::named(&name, arguments, tier)) {
        Ok(_) => println!("{name} may run"),
        Err(pinfold::Error::Refused(refusal)) => {
            println!("Pinfold refused this: it {}", refusal.explanation.reason);
        }
        Err(error) => return Err(error.into()),
    }
    Ok(())
}
