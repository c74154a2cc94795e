//! The effective policy as a list, for people to read.

use std::fmt::Display;

use super::{Authority, Origin, Policy, Sourced};
use crate::Verdict;

/// One setting, under its key in a policy file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Part {
    /// As in a policy file.
    pub key: &'static str,
    /// As text for people.
    pub value: String,
    pub origin: Origin,
}

impl Policy {
    /// What `pinfold policy show` prints.
    pub fn parts(&self) -> Vec<Part> {
        let mut parts = Parts(Vec::new());
        parts.each("autonomy", [&self.autonomy], |mode| *mode);
        parts.each("safety", [&self.safety], |level| *level);
        if let Some(origin) = &self.network_off {
            parts.add("allow_network", false, origin);
        }
        for layer in &self.layers {
            for rule in &layer.network {
                let host = rule.selector.host.as_ref().map(ToString::to_string).unwrap_or_default();
                match (layer.authority, rule.verdict) {
                    (Authority::Overlay, _) => parts.add("allow_network", host, &layer.origin),
                    (Authority::Tighten, Verdict::Allow) => {
                        parts.add("allow_network", format!("at most {host}"), &layer.origin)
                    }
                    (Authority::Tighten, _) => {
                        parts.add("allow_network", "no other host", &layer.origin)
                    }
                }
            }
        }
        parts.each("allow_fs_read", &self.readable, |path| path.display());
        parts.each("allow_fs_write", &self.writable, |path| path.display());
        parts.each("hide", &self.hidden, |path| path.display());
        parts.each("gpu", &self.gpu, |is_passed| is_passed);
        // The value may be a key.
        parts.each("env", &self.env, |entry| entry.split('=').next().unwrap_or_default());
        parts.each("secrets", &self.secrets, |name| name);
        parts.each("max_runtime_seconds", &self.max_runtime, |limit| limit.as_secs_f64());
        parts.each("ask_timeout_seconds", &self.ask_timeout, |limit| limit.as_secs_f64());
        parts.each("max_memory_mb", &self.max_memory, |bytes| bytes >> 20);
        parts.each("max_processes", &self.max_processes, |count| count);
        parts.each("undo.max_file_mb", &self.undo_max_file, |bytes| bytes >> 20);
        parts.each("undo.max_store_mb", &self.undo_max_store, |bytes| bytes >> 20);
        for (tool, Sourced { value, origin }) in &self.tool_overrides {
            let settings = [
                value.permission.map(|tier| tier.to_string()),
                value.at_least.map(|tier| format!("at least {tier}")),
                value.require_confirmation_body.then(|| "require_confirmation_body".to_owned()),
            ];
            let settings: Vec<_> = settings.into_iter().flatten().collect();
            parts.add("tool_overrides", format!("{tool}: {}", settings.join(", ")), origin);
        }
        parts.each("tools", &self.tool_lists, |list| {
            format!("only [{}]", Vec::from_iter(list.iter().map(|name| name.as_str())).join(", "))
        });
        parts.each("tools", &self.hidden_tools, |name| format!("not {name}"));
        parts.each("dangerous_tools_extra", &self.dangerous_tools, |name| name);
        for layer in &self.layers {
            for rule in &layer.rules {
                parts.add("rules", rule, &layer.origin);
            }
        }
        parts.0
    }
}

struct Parts(Vec<Part>);

impl Parts {
    fn add(&mut self, key: &'static str, value: impl Display, origin: &Origin) {
        self.0.push(Part { key, value: value.to_string(), origin: origin.clone() });
    }

    fn each<'a, T: 'a, Shown: Display>(
        &mut self,
        key: &'static str,
        settings: impl IntoIterator<Item = &'a Sourced<T>>,
        show: impl Fn(&'a T) -> Shown,
    ) {
        for setting in settings {
            self.add(key, show(&setting.value), &setting.origin);
        }
    }
}
