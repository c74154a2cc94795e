//! Deciding calls, and asking a person about them.

use std::sync::{Arc, OnceLock};

use pinfold_ledger::Ledger;
use pinfold_policy::{Action, Effect, Kind, PolicyFile, Request, decide};
use pinfold_shell::{analyse_command, analyse_tool};
use pinfold_supervisor::{Ask, Post, Setting, Site, Warden};
use serde_json::{Map, Value};

use crate::{Allowed, Error, Explanation, Layers, Policy, Ruling, Tier};

/// What an agent wants to do on the host.
#[derive(Clone, Debug)]
pub enum Call {
    /// A Bash command line.
    Shell(String),
    /// One of the agent's own tools.
    Tool {
        /// As the policy knows it.
        name: String,
        /// Those that name paths are judged too.
        arguments: Map<String, Value>,
        /// As the tool's author declares it. Without one, it is guessed from the name.
        tier: Option<Tier>,
    },
    /// Something that could not be read as a call, and why. It is denied.
    Unreadable(String),
}

impl Call {
    /// A call by its tool's name, where `shell_exec` means the Bash in its `command` argument.
    pub fn named(name: &str, arguments: Map<String, Value>, tier: Option<Tier>) -> Self {
        if name.replace('_', ".").parse() != Ok(Action::ShellExec) {
            return Self::Tool { name: name.into(), arguments, tier };
        }
        match arguments.get("command") {
            Some(Value::String(command)) => Self::Shell(command.clone()),
            _ => Self::Unreadable(format!("{name} takes its command line as `command`")),
        }
    }
}

/// The decision, under one policy and in one directory.
pub struct Guard {
    setting: Setting,
    policy: Arc<Policy>,
    /// Only opened for a call that is recorded.
    warden: OnceLock<Warden>,
}

impl Guard {
    /// For the current directory.
    pub fn open(layers: &Layers) -> Result<Self, Error> {
        Self::with_flags(Some(&layers.argument()), PolicyFile::default())
    }

    /// As the command line gives it: what `--policy` names, under a layer of flags.
    pub fn with_flags(named: Option<&str>, flags: PolicyFile) -> Result<Self, Error> {
        let setting = Setting::here()?;
        let policy = Arc::new(setting.policy(named, flags)?);
        Ok(Self { setting, policy, warden: OnceLock::new() })
    }

    /// The effective policy.
    pub fn policy(&self) -> &Policy {
        &self.policy
    }

    /// Judges calls without recording them or looking at approvals.
    pub fn checker(&self) -> Checker<'_> {
        Checker { guard: self, site: Site::bare(&self.setting, &self.policy) }
    }

    /// Decides a call, takes approvals into account, and records the result. Nobody is asked.
    pub fn enforce(&self, call: &Call) -> Result<Ruling, Error> {
        let (request, effects) = self.checker().describe(call);
        Ok(self.warden()?.rule(request, &effects))
    }

    /// Like [`enforce`](Self::enforce), but a question waits for `pinfold approve` or the console, for as long as
    /// the policy's `ask_timeout_seconds`.
    pub fn request_approval(&self, call: &Call) -> Result<Allowed, Error> {
        let (request, effects) = self.checker().describe(call);
        self.warden()?.decide(request, &effects).map_err(|refusal| Error::Refused(refusal.into()))
    }

    fn warden(&self) -> Result<&Warden, Error> {
        if let Some(warden) = self.warden.get() {
            return Ok(warden);
        }
        let ledger = Arc::new(Ledger::of_user(&self.setting.dirs)?);
        let post = Post { run: None, workspace: self.setting.workspace.clone(), ask: Ask::Wait };
        Ok(self.warden.get_or_init(|| Warden::new(self.policy.clone(), ledger, post)))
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
        let (request, effects) = self.describe(call);
        decide(&self.guard.policy, request, &effects, &[]).explanation().clone()
    }

    fn describe(&self, call: &Call) -> (Request, Vec<Effect>) {
        let context = self.site.context(&self.guard.setting.directory);
        match call {
            Call::Shell(command) => (
                context.request(Action::ShellExec, command),
                analyse_command(command, &context).effects,
            ),
            Call::Tool { name, arguments, tier } => {
                let mut effects = analyse_tool(Action::ToolCall, name, arguments, &context).effects;
                if let Some((tier, named)) =
                    tier.zip(effects.iter_mut().find(|effect| effect.kind == Kind::Tool))
                {
                    named.tier = tier;
                    named.rule = "tool.declared".into();
                    named.reason = format!("calls {name}, which is declared {tier}").into();
                }
                (
                    context.request(Action::ToolCall, name).with("arguments", arguments.clone()),
                    effects,
                )
            }
            Call::Unreadable(why) => {
                let effect = Effect::floor(
                    Action::ShellExec,
                    "floor.malformed",
                    format!("cannot be read: {why}"),
                );
                (Request::new(Action::ShellExec, ""), vec![effect])
            }
        }
    }
}
