//! Why there is no plan. Nothing has been changed in any of these cases.

use std::io;
use std::path::PathBuf;

use crate::intent::LONGEST_INTENT;

/// Why there is no plan.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "each variant has its message")]
pub enum Error {
    #[error("say what you want done, as in: pinfold admin plan \"free up disk space\"")]
    EmptyIntent,
    #[error("the intent has {0} bytes, and may have {LONGEST_INTENT}; shorten it")]
    LongIntent(usize),
    #[error(
        "the intent seems to hold a credential, so it was sent nowhere; no action takes one, so leave it out"
    )]
    SecretInIntent,
    #[error(
        "the planner's `requests_per_minute` of {most} is used up; try again in {seconds} seconds"
    )]
    TooOften { most: usize, seconds: u64 },
    #[error(
        "the planner needs a model. Store a key with `pinfold secret set ANTHROPIC_API_KEY` (or OPENAI_API_KEY or \
         GEMINI_API_KEY), or name a local one: --url http://localhost:11434/v1 --model NAME"
    )]
    NoModel,
    #[error("`{0}` is not a URL such as https://api.example.com/v1")]
    Url(String),
    #[error("the secret {name} is not bound to {host}, so it is not sent there")]
    Unbound { name: String, host: String },
    #[error("the model's server answered {status}: {message}")]
    Server { status: hyper::StatusCode, message: String },
    #[error("the model's server did not answer as {0} does; check --provider and --url")]
    Dialect(crate::Provider),
    #[error("the model's plan was rejected, and nothing was changed:\n{}", .0.join("\n"))]
    Rejected(Vec<String>),
    #[error("{}: {source}", path.display())]
    Window { path: PathBuf, source: io::Error },
    #[error(transparent)]
    Fetch(#[from] pinfold_gate::FetchError),
    #[error(transparent)]
    Settings(#[from] pinfold_policy::FileError),
    #[error(transparent)]
    Vault(#[from] pinfold_vault::Error),
    #[error(transparent)]
    Ledger(#[from] pinfold_ledger::Error),
}
