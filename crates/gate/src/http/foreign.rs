//! Judging a credential that is not the run's own.

use hyper::http::request::Parts;
use pinfold_policy::{Action, Effect, Kind, Request, Ruling, Subject, Tier};

use super::Session;
use crate::GateError;
use crate::credentials::{OwnCredentials, Signature};

impl Session {
    /// It is a request of its own, so that no rule about the host's paths lets other people's keys through as well.
    pub(super) async fn judge_credentials(
        &self,
        head: &mut Parts,
        own: &OwnCredentials<'_>,
        signature: Option<&Signature>,
    ) -> Result<(), GateError> {
        let warden = self.shared.warden();
        if let Some(place) = own.find_foreign(head, signature) {
            let (request, effects) = self.describe_credential(&place);
            warden.decide_async(request, &effects).await?;
        } else if own.has_doubtful_cookies(&head.headers) {
            let (request, effects) = self.describe_credential("a cookie");
            let ruling = pinfold_policy::decide(warden.policy(), request, &effects, &[]);
            if !matches!(ruling, Ruling::Allow(_)) {
                own.drop_doubtful_cookies(&mut head.headers);
            }
        }
        Ok(())
    }

    fn describe_credential(&self, place: &str) -> (Request, Box<[Effect]>) {
        let host = &self.route.host;
        let reason = format!(
            "sends {host} a credential, in {place}, that is neither lent to this run nor issued by that host"
        );
        let subject =
            Subject { host: Some(host.clone()), port: Some(self.route.port), ..Subject::default() };
        let action = Action::NetCredential;
        let effect =
            Effect::new(action, Kind::Traffic, Tier::Dangerous, "net.foreign-credential", reason);
        (Request::new(action, host.with_port(self.route.port)), [effect.about(subject)].into())
    }
}
