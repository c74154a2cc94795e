//! Pinfold's library, bound for Python. Whatever can wait or compute lets go of the interpreter's lock.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fmt::Display;
use std::sync::{Mutex, MutexGuard, PoisonError};

use pinfold::{Call, Explanation};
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

    /// The program and arguments that run `words` in a sandbox.
    fn command(&self, binary: OsString, words: Vec<OsString>) -> Vec<OsString> {
        let command = self.sandbox(binary).command(words);
        [command.get_program()].into_iter().chain(command.get_args()).map(OsString::from).collect()
    }

    fn live(&self, python: Python<'_>, binary: OsString) -> PyResult<Live> {
        python
            .detach(|| self.sandbox(binary).live())
            .map(|live| Live(Some(live).into()))
            .map_err(failed)
    }
}

impl Layers {
    fn checked(layers: pinfold::Layers) -> PyResult<Self> {
        layers.load().map(|_| Self(layers)).map_err(failed)
    }

    fn sandbox(&self, binary: OsString) -> pinfold::Sandbox {
        pinfold::Sandbox::new(self.0.clone()).with_binary(binary)
    }
}

#[pyclass(frozen)]
struct Live(Mutex<Option<pinfold::LiveSandbox>>);

#[pymethods]
impl Live {
    fn call(&self, python: Python<'_>, tool: &str, json: &str) -> PyResult<(String, bool)> {
        let arguments = serde_json::from_str(json).map_err(failed)?;
        let reply = python.detach(|| self.lock().as_mut().map(|live| live.call(tool, arguments)));
        let reply = reply
            .ok_or_else(|| failed("this sandbox has been closed; start another"))?
            .map_err(failed)?;
        Ok((reply.text, reply.is_error))
    }

    fn close(&self, python: Python<'_>) {
        python.detach(|| drop(self.lock().take()));
    }
}

impl Live {
    fn lock(&self) -> MutexGuard<'_, Option<pinfold::LiveSandbox>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[pyclass(frozen)]
struct Guard(pinfold::Guard);

/// A tool's name, its arguments as JSON, and its declared tier.
type Tool<'a> = (&'a str, &'a str, Option<&'a str>);
/// The verdict, the tier, the rule and the reason.
type Decision = (&'static str, &'static str, String, String);

#[pymethods]
impl Guard {
    #[new]
    fn new(layers: &Layers) -> PyResult<Self> {
        pinfold::Guard::open(&layers.0).map(Self).map_err(failed)
    }

    fn check(
        &self,
        python: Python<'_>,
        name: &str,
        json: &str,
        tier: Option<&str>,
    ) -> PyResult<Decision> {
        let call = call((name, json, tier))?;
        Ok(decision(&python.detach(|| self.0.checker().check(&call))))
    }

    fn enforce(
        &self,
        python: Python<'_>,
        name: &str,
        json: &str,
        tier: Option<&str>,
    ) -> PyResult<Decision> {
        let call = call((name, json, tier))?;
        Ok(decision(python.detach(|| self.0.enforce(&call)).map_err(failed)?.explanation()))
    }

    fn request_approval(
        &self,
        python: Python<'_>,
        name: &str,
        json: &str,
        tier: Option<&str>,
    ) -> PyResult<Decision> {
        let call = call((name, json, tier))?;
        match python.detach(|| self.0.request_approval(&call)) {
            Ok(allowed) => Ok(decision(allowed.explanation())),
            Err(pinfold::Error::Refused(refusal)) => Ok(decision(&refusal.explanation)),
            Err(error) => Err(failed(error)),
        }
    }
}

fn call((name, json, tier): Tool<'_>) -> PyResult<Call> {
    let tier = tier.map(str::parse).transpose().map_err(failed)?;
    Ok(serde_json::from_str(json).map_or_else(
        |error| Call::Unreadable(error.to_string()),
        |arguments| Call::named(name, arguments, tier),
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
    mut headers: BTreeMap<String, String>,
) -> PyResult<BTreeMap<String, String>> {
    python.detach(|| pinfold::Keeper::new()?.inject(name, headers.values_mut())).map_err(failed)?;
    Ok(headers)
}

#[pymodule]
mod _native {
    #[pymodule_export]
    use super::{Guard, Layers, Live, PinfoldError, inject, store};
}
