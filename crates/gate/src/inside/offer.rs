//! Offering to publish a server that has started inside.

use std::collections::{BTreeSet, VecDeque};
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use pinfold_policy::{Action, Allowed, Effect, Host, Kind, Request, Subject, Tier};

use super::ports::Ports;
use super::{Inside, Published};
use crate::{SetupError, lock};

pub(crate) const LOOK_EVERY: Duration = Duration::from_secs(1);
/// A server is asked about once it has been seen this many times in a row. A test's servers are gone by then.
const SIGHTINGS: usize = 3;
/// Ports above are the kernel's to hand out, and nobody opens those in a browser.
const CHOSEN_BY_PEOPLE: Range<u16> = 1024..32768;
/// Databases, brokers and debuggers that a project starts for itself.
const NOT_FOR_BROWSERS: [u16; 20] = [
    1433, 1521, 2181, 2379, 2380, 3306, 4222, 4369, 5005, 5432, 5672, 5678, 6379, 9042, 9092, 9200,
    9222, 9229, 11211, 27017,
];
const MAX_QUESTIONS: usize = 8;

fn describe(port: u16) -> (Request, [Effect; 1]) {
    let target = Host::localhost().with_port(port);
    let reason =
        format!("has a server on port {port}, which would open at http://{target} on this machine");
    let subject = Subject { host: Some(Host::localhost()), port: Some(port), ..Subject::default() };
    let effect =
        Effect::new(Action::NetPublish, Kind::Traffic, Tier::Privileged, "net.publish", reason)
            .about(subject);
    (Request::new(Action::NetPublish, target), [effect])
}

impl Inside {
    pub(super) async fn offer_servers(self: Arc<Self>) {
        tokio::time::sleep(LOOK_EVERY.saturating_sub(self.started.elapsed())).await;
        let Ok(ports) = Ports::inside(&*self.namespace) else { return };
        let warden = self.shared.warden();
        let mut questions = 0;
        let mut sightings: VecDeque<BTreeSet<u16>> =
            VecDeque::from(vec![BTreeSet::new(); SIGHTINGS]);
        loop {
            let open = ports.open();
            let free: Vec<u16> = open.difference(&lock(&self.taken)).copied().collect();
            let is_new: BTreeSet<u16> =
                sightings.back().map(|before| &open - before).unwrap_or_default();
            sightings.pop_front();
            sightings.push_back(open);
            for port in free {
                let is_worth_asking = warden.can_ask()
                    && questions < MAX_QUESTIONS
                    && CHOSEN_BY_PEOPLE.contains(&port)
                    && !NOT_FOR_BROWSERS.contains(&port)
                    && sightings.iter().all(|open| open.contains(&port))
                    && !Ports::open_on_host().contains(&port);
                let (request, effects) = describe(port);
                if is_worth_asking
                    || is_new.contains(&port) && self.shared.would_allow(&request, &effects).await
                {
                    questions += usize::from(is_worth_asking);
                    lock(&self.taken).insert(port);
                    tokio::spawn(Arc::clone(&self).offer(port));
                }
            }
            tokio::time::sleep(LOOK_EVERY).await;
        }
    }

    async fn offer(self: Arc<Self>, port: u16) {
        let warden = self.shared.warden();
        let (request, effects) = describe(port);
        let mut decided = warden.decide_async(request.clone(), &effects).await;
        if decided.is_err() {
            self.shared.until_allowed(&request, &effects).await;
            decided = warden.decide_async(request.clone(), &effects).await;
        }
        if let Ok(Err(error)) = decided.map(|allowed| self.publish(allowed, port)) {
            self.shared.record_failure(request, error.to_string());
        }
    }

    fn publish(self: &Arc<Self>, _: Allowed, port: u16) -> Result<(), SetupError> {
        Ok(Published::bind(&[port])?.serve(self)?)
    }
}
