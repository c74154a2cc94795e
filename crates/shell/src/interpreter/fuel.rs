//! The bounds on one analysis.
//!
//! A short command can describe vast values, so work is paid for by the bytes that it handles. Once the fuel is gone
//! the result is thrown away: values read as empty, and a loop whose rounds are not cheap must stop.

use super::Interpreter;
use crate::syntax::{MAX_DEPTH, Problem};

/// The work that one analysis may do.
pub const FUEL: usize = 32 << 20;
/// What one command or effect costs, beyond its text.
pub const STEP: usize = 256;

impl Interpreter<'_> {
    /// Pays for work, and tells whether the analysis may go on.
    pub fn spend(&mut self, bytes: usize) -> bool {
        match self.fuel.checked_sub(bytes) {
            Some(left) => self.fuel = left,
            None => self.exceeded = Some(Problem::TooManySteps),
        }
        self.exceeded.is_none()
    }

    /// Goes one level further in, within the limit on depth.
    pub fn deeper<T: Default>(&mut self, run: impl FnOnce(&mut Self) -> T) -> T {
        if self.depth > MAX_DEPTH {
            self.exceeded = Some(Problem::TooDeep);
        }
        if !self.spend(STEP) {
            return T::default();
        }
        self.depth += 1;
        let result = run(self);
        self.depth -= 1;
        result
    }

    pub fn ran_out_of_fuel(&self) -> bool {
        self.exceeded == Some(Problem::TooManySteps)
    }

    pub fn has_fuel(&self) -> bool {
        self.exceeded.is_none()
    }

    /// Pays in advance for work on each of `items`. If that is too much, there are none.
    pub fn affordable<'t, T>(&mut self, items: &'t [T], each: usize) -> &'t [T] {
        if self.spend(items.len().saturating_mul(each)) { items } else { &[] }
    }
}
