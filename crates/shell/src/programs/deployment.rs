//! Whether the names in a command say that it acts on production, or on something to throw away.

use crate::interpreter::Interpreter;
use crate::value::Arg;
use crate::words::{Words, split_name};

const PRODUCTION: Words = Words("prod production prd live");
const DEVELOPMENT: Words =
    Words("dev development local localhost localstack kind minikube desktop orbstack sandbox");
const TESTING: Words = Words("test testing testdb tmp temp scratch throwaway");

#[derive(Clone, Copy, Default)]
pub struct Deployment {
    production: bool,
    development: bool,
    testing: bool,
}

impl Deployment {
    /// Takes note of a name. Prose and code say nothing, and neither do the directories of a path.
    pub fn learn(&mut self, name: &str) {
        if name.len() > 200 || name.contains(char::is_whitespace) {
            return;
        }
        let is_path = name.starts_with('/') || name.contains("=/");
        for word in split_name(if is_path { crate::value::base_name(name) } else { name }) {
            self.production |= PRODUCTION.has(&word) && !name.contains("non");
            self.development |= DEVELOPMENT.has(&word);
            self.testing |= TESTING.has(&word);
        }
        self.development |= name.contains("127.0.0.1") || name.contains("k3d-");
        self.testing |= name.contains(":memory:");
    }

    pub fn and(self, other: Self) -> Self {
        Self {
            production: self.production || other.production,
            development: self.development || other.development,
            testing: self.testing || other.testing,
        }
    }

    /// Answers the table's `@prod`, `@dev` and `@test`. Any sign of production outweighs the others.
    pub fn is(self, name: &str) -> bool {
        match name {
            "prod" => self.production,
            "dev" => !self.production && (self.development || self.testing),
            _ => !self.production && self.testing,
        }
    }
}

impl Interpreter<'_> {
    pub fn deployment_of(&mut self, args: &[Arg]) -> Deployment {
        self.spend(args.len() * 64);
        let mut deployment = self.deployment;
        for arg in args.iter() {
            deployment.learn(&arg.text);
        }
        deployment
    }
}
