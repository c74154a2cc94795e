//! What the hub counts, in Prometheus's text format.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::time::Duration;

use crate::{Code, Result};

const BUCKETS: [f64; 7] = [0.001, 0.005, 0.025, 0.1, 1.0, 10.0, f64::INFINITY];

#[derive(Default)]
pub struct Metrics {
    /// By outcome; `None` is success.
    calls: RefCell<BTreeMap<Option<Code>, u64>>,
    routed: [Cell<u64>; BUCKETS.len()],
    routed_time: Cell<Duration>,
}

impl Metrics {
    pub fn count<T>(&self, outcome: &Result<T>) {
        *self.calls.borrow_mut().entry(outcome.as_ref().err().map(|why| why.code)).or_default() +=
            1;
    }

    pub fn routed(&self, took: Duration) {
        let within =
            self.routed.iter().zip(BUCKETS).filter(|(_, bound)| took.as_secs_f64() <= *bound);
        for (count, _) in within {
            count.update(|count| count + 1);
        }
        self.routed_time.update(|time| time + took);
    }

    pub fn text(&self, sessions: usize, devices: usize) -> String {
        let Self { calls, routed, routed_time } = self;
        let family = |name: &str, kind: &str, help: &str, samples: Vec<String>| {
            let samples: String =
                samples.iter().map(|sample| format!("pinfold_hub_{name}{sample}\n")).collect();
            format!("# HELP pinfold_hub_{name} {help}\n# TYPE pinfold_hub_{name} {kind}\n{samples}")
        };
        let gauge =
            |name, help, value: usize| family(name, "gauge", help, vec![format!(" {value}")]);
        let outcome = |(code, count): (&Option<Code>, &u64)| {
            format!(
                "{{outcome={}}} {count}",
                code.map_or("ok".into(), |code| serde_json::json!(code))
            )
        };
        let bucket = |(count, bound): (&Cell<u64>, f64)| {
            format!(
                "_bucket{{le=\"{}\"}} {}",
                bound.to_string().replace("inf", "+Inf"),
                count.get()
            )
        };
        let totals = [
            format!("_sum {}", routed_time.get().as_secs_f64()),
            format!("_count {}", routed.last().map_or(0, Cell::get)),
        ];
        [
            gauge("sessions", "WebSocket connections that have logged in.", sessions),
            gauge("devices", "Devices that are attached to this hub.", devices),
            family(
                "calls_total",
                "counter",
                "Calls, by outcome.",
                calls.borrow().iter().map(outcome).collect(),
            ),
            family(
                "routed_seconds",
                "histogram",
                "The time until a device answers.",
                routed.iter().zip(BUCKETS).map(bucket).chain(totals).collect(),
            ),
        ]
        .concat()
    }
}
