//! Deciding calls, and asking a person about them.

use std::path::PathBuf;
use std::process::ChildStdin;
use std::sync::{Arc, OnceLock};

use pinfold_ledger::Ledger;
use pinfold_policy::PolicyFile;
use pinfold_supervisor::{Location, Site, with_room_to_judge};
use pinfold_warden::{Ask, Description, Via, Warden, WardenOptions};

use crate::{
    Allowed, Call, Error, Explanation, Layers, PROGRAM, Policy, Ruling, Waiting, hub_sync,
};

/// The decision, under one policy and in one directory.
pub struct Guard {
    location: Location,
    policy: Arc<Policy>,
    /// Only opened for a call that is recorded.
    warden: OnceLock<Warden>,
    binary: PathBuf,
    /// Only sent for when there is a question. One that is still waiting keeps it.
    hub_sync: Arc<OnceLock<Option<ChildStdin>>>,
}

impl Guard {
    /// For the current directory.
    pub fn open(layers: &Layers) -> Result<Self, Error> {
        Self::with_flags(Some(&layers.argument()), PolicyFile::default())
    }

    /// As the command line gives it: what `--policy` names, under a layer of flags.
    pub fn with_flags(named: Option<&str>, flags: PolicyFile) -> Result<Self, Error> {
        let location = Location::here()?;
        let policy = Arc::new(location.policy(named, flags)?);
        Ok(Self {
            location,
            policy,
            warden: OnceLock::new(),
            binary: PROGRAM.into(),
            hub_sync: Arc::default(),
        })
    }

    /// Uses this `pinfold` binary to reach a hub.
    #[must_use]
    pub fn with_binary(self, binary: impl Into<PathBuf>) -> Self {
        Self { binary: binary.into(), ..self }
    }

    /// The effective policy.
    pub fn policy(&self) -> &Policy {
        &self.policy
    }

    /// Judges calls without recording them or looking at approvals.
    pub fn checker(&self) -> Checker<'_> {
        Checker { guard: self, site: Site::bare(&self.location, &self.policy) }
    }

    /// Decides a call, takes approvals into account, and records the result. Nobody is asked.
    pub fn enforce(&self, call: &Call) -> Result<Ruling, Error> {
        let Description { request, effects, .. } = self.checker().describe(call);
        Ok(self.warden()?.rule(request, &effects))
    }

    /// Like [`enforce`](Self::enforce), but a question waits for `pinfold approve`, the console or this machine's hub,
    /// for as long as the policy's `ask_timeout_seconds`.
    pub fn request_approval(&self, call: &Call) -> Result<Allowed, Error> {
        let (warden, Description { request, effects, .. }) = self.prepare_to_ask(call)?;
        warden.decide(request, &effects).map_err(|refusal| Error::Refused(refusal.into()))
    }

    /// Like [`request_approval`](Self::request_approval), from when it is first waited for. If it is given up, the
    /// question stands, and a yes passes the next such call.
    pub fn request_approval_async(&self, call: &Call) -> Waiting<Allowed> {
        let prepared = self.prepare_to_ask(call);
        let hub_sync = Arc::clone(&self.hub_sync);
        Waiting::new(async move {
            let (warden, Description { request, effects, .. }) = prepared?;
            let _hub_sync = hub_sync;
            warden
                .decide_async(request, &effects)
                .await
                .map_err(|refusal| Error::Refused(refusal.into()))
        })
    }

    fn prepare_to_ask(&self, call: &Call) -> Result<(Warden, Description), Error> {
        let warden = self.warden()?.clone();
        let description = self.checker().describe(call);
        if let Ruling::Ask(_) = description.check(&self.policy) {
            self.hub_sync
                .get_or_init(|| hub_sync::start(&self.location, &self.policy, &self.binary));
        }
        Ok((warden, description))
    }

    fn warden(&self) -> Result<&Warden, Error> {
        if let Some(warden) = self.warden.get() {
            return Ok(warden);
        }
        let ledger = Arc::new(Ledger::of_user(&self.location.dirs)?);
        let options =
            WardenOptions { run: None, workspace: self.location.workspace.clone(), ask: Ask::Wait };
        Ok(self.warden.get_or_init(|| Warden::new(self.policy.clone(), ledger, options)))
    }
}

/// It remembers what it reads of git, so keep one only for calls that are judged together.
pub struct Checker<'a> {
    guard: &'a Guard,
    site: Site<'a>,
}

impl Checker<'_> {
    /// The verdict on a call, and why.
    pub fn check(&self, call: &Call) -> Explanation {
        let Description { request, effects, .. } = self.describe(call);
        pinfold_policy::decide(&self.guard.policy, request, &effects, &[]).explanation().clone()
    }

    fn describe(&self, call: &Call) -> Description {
        let context = self.site.context(&self.guard.location.directory);
        with_room_to_judge(|| call.describe(Via::Directly, &self.guard.policy, &context))
    }
}
