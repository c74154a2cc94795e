//! Pinfold's library, bound for Python. Whatever can wait or compute lets go of the interpreter's lock.

use std::ffi::OsString;
use std::fmt::Display;
use std::path::PathBuf;
use std::sync::Mutex;
use std::time::Duration;

use pinfold::{Call, Error, Explanation, Waiting};
use pinfold_plumbing::lock;
use pyo3::exceptions::PyException;
use pyo3::prelude::*;

pyo3::create_exception!(
    pinfold,
    PinfoldError,
    PyException,
    "Its message names the cause and the fix."
);

fn failed(error: impl Display) -> PyErr {
    PinfoldError::new_err(error.to_string())
}

#[pyclass(frozen)]
struct Layers(pinfold::Layers);

#[pymethods]
impl Layers {
    #[new]
    fn new(name: Option<&str>) -> PyResult<Self> {
        Self::checked(name.map(pinfold::Layers::named).unwrap_or_default())
    }

    fn overlay(&self, json: &str) -> PyResult<Self> {
        Self::checked(self.0.clone().overlay(serde_json::from_str(json).map_err(failed)?))
    }
}

impl Layers {
    fn checked(layers: pinfold::Layers) -> PyResult<Self> {
        layers.load().map(|_| Self(layers)).map_err(failed)
    }
}

#[pyclass(frozen)]
struct Sandbox(pinfold::Sandbox);

#[pymethods]
impl Sandbox {
    #[new]
    fn new(
        layers: &Layers,
        binary: PathBuf,
        own_code: Vec<PathBuf>,
        directory: Option<PathBuf>,
    ) -> Self {
        let sandbox = pinfold::Sandbox::new(layers.0.clone()).with_binary(binary);
        let sandbox = own_code.into_iter().fold(sandbox, pinfold::Sandbox::with_own_code);
        Self(directory.into_iter().fold(sandbox, pinfold::Sandbox::in_directory))
    }

    fn notices(&self) -> PyResult<Vec<String>> {
        self.0.notices().map_err(failed)
    }

    /// The command line that runs `words` if it is started in the sandbox's directory, and the variables that it needs.
    fn command(&self, words: Vec<OsString>) -> (Vec<OsString>, Vec<(OsString, OsString)>) {
        let command = self.0.command(words);
        let line = [command.get_program()].into_iter().chain(command.get_args());
        let variables =
            command.get_envs().filter_map(|(name, value)| Some((name.into(), value?.into())));
        (line.map(OsString::from).collect(), variables.collect())
    }

    fn live(&self, python: Python<'_>) -> PyResult<Live> {
        python.detach(|| self.0.live()).map(Live).map_err(failed)
    }
}

#[pyclass(frozen)]
struct Live(pinfold::LiveSandbox);

#[pymethods]
impl Live {
    fn call(&self, python: Python<'_>, tool: &str, json: &str) -> PyResult<Job> {
        let arguments = serde_json::from_str(json).map_err(failed)?;
        let waiting = python.detach(|| self.0.call_async(tool, arguments));
        Ok(Job::new(waiting, |reply| {
            reply.map(|reply| Outcome::Reply((reply.text, reply.is_error)))
        }))
    }

    fn close(&self, python: Python<'_>) {
        python.detach(|| self.0.close());
    }
}

/// Something that takes a while. Python waits for it in slices, between which it sees signals and cancellations.
#[pyclass(frozen)]
struct Job(Mutex<Option<Slice>>);

type Slice = Box<dyn FnMut() -> Option<Result<Outcome, Error>> + Send>;
const SLICE: Duration = Duration::from_millis(50);

#[derive(IntoPyObject)]
enum Outcome {
    Reply((String, bool)),
    Decision(Decision),
}

impl Job {
    fn new<T: Send + 'static>(
        mut waiting: Waiting<T>,
        read: fn(Result<T, Error>) -> Result<Outcome, Error>,
    ) -> Self {
        Self(Mutex::new(Some(Box::new(move || waiting.wait_for(SLICE).map(read)))))
    }
}

#[pymethods]
impl Job {
    fn wait(&self, python: Python<'_>) -> PyResult<Option<Outcome>> {
        python.detach(|| lock(&self.0).as_mut()?()).transpose().map_err(failed)
    }

    fn give_up(&self, python: Python<'_>) {
        python.detach(|| drop(lock(&self.0).take()));
    }
}

#[pyclass(frozen)]
struct Guard(pinfold::Guard);

/// A tool's name, its arguments as JSON, and its declared tier.
type Tool = (String, String, Option<String>);
/// The verdict, the tier, the rule and the reason.
type Decision = (&'static str, &'static str, String, String);

#[pymethods]
impl Guard {
    #[new]
    fn new(layers: &Layers, binary: OsString) -> PyResult<Self> {
        pinfold::Guard::open(&layers.0).map(|guard| Self(guard.with_binary(binary))).map_err(failed)
    }

    fn check(&self, python: Python<'_>, tool: Tool) -> PyResult<Decision> {
        let call = call(tool)?;
        Ok(decision(&python.detach(|| self.0.checker().check(&call))))
    }

    fn enforce(&self, python: Python<'_>, tool: Tool) -> PyResult<Decision> {
        let call = call(tool)?;
        Ok(decision(python.detach(|| self.0.enforce(&call)).map_err(failed)?.explanation()))
    }

    fn request_approval(&self, python: Python<'_>, tool: Tool) -> PyResult<Job> {
        let call = call(tool)?;
        Ok(Job::new(
            python.detach(|| self.0.request_approval_async(&call)),
            |ruling| match ruling {
                Ok(allowed) => Ok(Outcome::Decision(decision(allowed.explanation()))),
                Err(Error::Refused(refusal)) => {
                    Ok(Outcome::Decision(decision(&refusal.explanation)))
                }
                Err(error) => Err(error),
            },
        ))
    }
}

fn call((name, json, tier): Tool) -> PyResult<Call> {
    let tier = tier.as_deref().map(str::parse).transpose().map_err(failed)?;
    Ok(serde_json::from_str(&json).map_or_else(
        |error| Call::Unreadable(error.to_string()),
        |arguments| Call::named(&name, arguments, tier),
    ))
}

fn decision(why: &Explanation) -> Decision {
    (why.verdict.as_str(), why.tier.as_str(), why.rule.to_string(), why.reason.clone())
}

#[pyfunction]
fn store(
    python: Python<'_>,
    name: &str,
    value: &str,
    hosts: Vec<String>,
) -> PyResult<Option<String>> {
    let stored =
        python.detach(|| pinfold::Keeper::new()?.set(name, value, &hosts)).map_err(failed)?;
    Ok(stored.map(|(code, _)| code.expose().to_string()))
}

#[pyfunction]
fn inject(
    python: Python<'_>,
    name: &str,
    url: Option<&str>,
    mut texts: Vec<String>,
) -> PyResult<Vec<String>> {
    let inject = || match url {
        Some(url) => pinfold::Keeper::new()?.inject_for(name, url, &mut texts),
        None => pinfold::Keeper::new()?.inject(name, &mut texts),
    };
    python.detach(inject).map_err(failed)?;
    Ok(texts)
}

#[pymodule]
mod _native {
    #[pymodule_export]
    use super::{Guard, Job, Layers, Live, PinfoldError, Sandbox, inject, store};
}
