//! `pinfold admin plan`.

use std::io::Write;
use std::process::ExitCode;

use pinfold_admin::{Call, Invocation};
use pinfold_planner::{Provider, Settings};
use pinfold_policy::Dirs;
use pinfold_policy::text::visible;
use pinfold_supervisor::{control, say};

use super::{Format, Person, call, run, status};
use crate::cli::{Outcome, output};

#[derive(clap::Args)]
pub struct Args {
    /// What you want done, such as "free up disk space"
    #[arg(required = true)]
    intent: Vec<String>,
    /// anthropic, openai (which Ollama and llama.cpp speak too) or gemini [default: the first whose key is in the vault]
    #[arg(long, value_parser = |text: &str| Provider::try_from(text.to_owned()))]
    provider: Option<Provider>,
    /// The model's name at that provider
    #[arg(long)]
    model: Option<String>,
    /// The API's base, such as http://localhost:11434/v1
    #[arg(long)]
    url: Option<String>,
    /// The key's name in the vault
    #[arg(long, value_name = "NAME")]
    secret: Option<String>,
    /// Go through the steps, waiting for someone to approve each
    #[arg(long)]
    wait: bool,
    #[command(flatten)]
    format: Format,
}

pub fn main(Args { intent, provider, model, url, secret, wait, format }: Args) -> Outcome {
    if control::is_inside_a_run() {
        return Err(
            "the planner works outside a run; in here, choose from `pinfold admin list` yourself"
                .into(),
        );
    }
    let look = |read: &Invocation| {
        say(format!("showing the model {read}"));
        let reply = call(&Call::Run { invocation: read.clone(), id: None });
        reply.map_or_else(|error| error.to_string(), |reply| reply.to_string())
    };
    let flags = Settings { provider, model, url, secret, ..Settings::default() };
    let plan = pinfold_planner::plan(&intent.join(" "), &Dirs::from_env()?, flags, look)?;

    let mut out = output::stdout();
    if format.json {
        output::json_line(&mut out, &plan)?;
    } else {
        if !plan.explanation.is_empty() {
            say(format!("the model says: {}", visible(&plan.explanation)));
        }
        plan.steps.iter().try_for_each(|step| writeln!(out, "pinfold admin run {step}"))?;
    }
    out.flush()?;
    drop(out);
    if plan.steps.is_empty() {
        return Err("the model proposes no steps".into());
    }

    let person = Person::here().filter(|_| !format.json && !wait);
    for step in plan.steps.into_iter().filter(|_| wait || person.is_some()) {
        let reply = run(step, None, wait, format, person.as_ref())?;
        if status(&reply) != ExitCode::SUCCESS {
            return Err("the steps after that one were not taken".into());
        }
    }
    Ok(ExitCode::SUCCESS)
}
