//! Which policy to use.

use pinfold_policy::PolicyFile;
use pinfold_supervisor::Location;
use serde_json::Value;

use crate::{Error, Policy};

/// What goes over the user's default policy. The administrator's and the repository's files still tighten the result.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Layers(Vec<Value>);

impl Layers {
    /// A policy by its name or file.
    pub fn named(name: &str) -> Self {
        Self(vec![name.into()])
    }

    /// Adds a layer, with the keys of a policy file.
    #[must_use]
    pub fn overlay(mut self, layer: Value) -> Self {
        self.0.push(layer);
        self
    }

    /// The effective policy in the current directory.
    pub fn load(&self) -> Result<Policy, Error> {
        Ok(Location::here()?.policy(Some(&self.argument()), PolicyFile::default())?)
    }

    /// As `--policy` takes it.
    pub(crate) fn argument(&self) -> String {
        Value::from(self.0.clone()).to_string()
    }
}
