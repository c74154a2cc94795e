//! Folding one layer into the policy.

use std::num::NonZeroU64;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::{Authority, Origin, Policy, RuleLayer, Sourced, tool_key};
use crate::{Action, HostPattern, Network, Pattern, PolicyFile, Rule, Selector, Verdict, places};

impl Policy {
    /// Applies a layer. Its relative paths start at `workspace`, and `~` is `home`.
    /// Layers that tighten must come after those that overlay.
    pub fn apply(
        &mut self,
        file: PolicyFile,
        origin: Origin,
        authority: Authority,
        workspace: &Path,
        home: &Path,
    ) {
        let layer = Layer { origin, authority };
        let resolve = |path: &PathBuf| places::resolve(path, workspace, home);
        let sandbox = file.sandbox;

        layer.raise(&mut self.autonomy, file.autonomy);
        layer.raise(&mut self.safety, file.safety);
        let number = |value: Option<NonZeroU64>| value.map(NonZeroU64::get);
        let bytes = |megabytes| number(megabytes).map(|mb| mb.saturating_mul(1 << 20));
        let timeout = layer.within(file.ask_timeout, || self.answer_timeout());
        let memory = layer.within(bytes(sandbox.max_memory_mb), || self.memory_limit());
        let processes = layer.within(number(sandbox.max_processes), || self.process_limit());
        let runtime = layer.within(sandbox.max_runtime, || {
            self.max_runtime.as_ref().map_or(Duration::MAX, |set| set.value)
        });
        layer.set(&mut self.ask_timeout, timeout);
        layer.set(&mut self.max_memory, memory);
        layer.set(&mut self.max_processes, processes);
        layer.set(&mut self.max_runtime, runtime);
        layer.add(&mut self.tool_lists, file.tools.allow);
        layer.add(&mut self.hidden_tools, file.tools.deny);
        layer.add(&mut self.hidden, sandbox.hide.iter().map(resolve));
        layer.add(
            &mut self.dangerous_tools,
            file.dangerous_tools_extra.iter().map(|name| tool_key(name)),
        );

        match authority {
            Authority::Overlay => {
                layer.add(&mut self.readable, sandbox.allow_fs_read.iter().map(resolve));
                layer.add(&mut self.writable, sandbox.allow_fs_write.iter().map(resolve));
                let spelled = [sandbox.allow_fs_read, sandbox.allow_fs_write, sandbox.hide];
                layer.add(&mut self.spelled, spelled.into_iter().flatten());
                layer.set(&mut self.gpu, sandbox.gpu);
                layer.add(&mut self.env, sandbox.env);
                layer.add(&mut self.secrets, file.secrets);
                layer.set(&mut self.undo_max_file, bytes(file.undo.max_file_mb));
                layer.set(&mut self.undo_max_store, bytes(file.undo.max_store_mb));
            }
            Authority::Tighten => {
                layer.set(&mut self.gpu, sandbox.gpu.filter(|is_passed| !is_passed));
                let grants = [
                    ("gpu", sandbox.gpu == Some(true)),
                    ("extends", file.extends.is_some()),
                    ("allow_fs_read", !sandbox.allow_fs_read.is_empty()),
                    ("allow_fs_write", !sandbox.allow_fs_write.is_empty()),
                    ("env", !sandbox.env.is_empty()),
                    ("secrets", !file.secrets.is_empty()),
                    ("undo", file.undo.max_file_mb.or(file.undo.max_store_mb).is_some()),
                ];
                let ignored = grants.into_iter().filter(|(_, present)| *present);
                let origin = &layer.origin;
                self.notices.extend(
                    ignored.map(|(key, _)| {
                        format!("{origin} can only tighten; its `{key}` is ignored")
                    }),
                );
            }
        }

        let mut rules = file.rules;
        for (name, value) in file.tool_overrides {
            let current = self.tool_overrides.entry(tool_key(&name)).or_default();
            current.origin = layer.origin.clone();
            current.value.require_confirmation_body |= value.require_confirmation_body;
            match authority {
                Authority::Overlay => {
                    current.value.permission = value.permission.or(current.value.permission)
                }
                Authority::Tighten => {
                    current.value.at_least = current.value.at_least.max(value.permission)
                }
            }
        }
        for selector in rules.iter_mut().map(|rule| &mut rule.selector) {
            if let (Action::FsRead | Action::FsWrite | Action::FsGrant, Some(pattern)) =
                (selector.action, &mut selector.path)
            {
                *pattern = pattern.anchored(workspace, home);
            }
        }
        let network = sandbox
            .allow_network
            .map_or_else(Vec::new, |network| self.network_rules(network, &layer));
        self.layers.push(RuleLayer { origin: layer.origin, authority, network, rules });
    }

    fn network_rules(&mut self, network: Network, layer: &Layer) -> Vec<Rule> {
        let allow = |host| Rule::allow(Selector::connection(host));
        let everything = allow(HostPattern::EVERYTHING);
        let deny_the_rest =
            Rule { verdict: Verdict::Deny, selector: Selector::any(Action::NetConnect) };
        let mut take_back = |taken: &dyn Fn(&Rule) -> bool| {
            for earlier in &mut self.layers {
                earlier.network.retain(|rule| !taken(rule));
            }
        };
        match (layer.authority, network) {
            (Authority::Tighten, Network::Public) => Vec::new(),
            (Authority::Tighten, Network::Off) => vec![deny_the_rest],
            (Authority::Tighten, Network::Hosts(hosts)) => {
                hosts.into_iter().map(allow).chain([deny_the_rest]).collect()
            }
            (Authority::Overlay, Network::Public) => {
                self.network_off = None;
                vec![everything]
            }
            (Authority::Overlay, Network::Off) => {
                take_back(&|_| true);
                self.network_off = Some(layer.origin.clone());
                Vec::new()
            }
            (Authority::Overlay, Network::Hosts(hosts)) => {
                // A list in a file narrows an earlier `true`, and an empty one leaves nothing. A flag only adds.
                if layer.origin != Origin::Flags {
                    take_back(&|rule| hosts.is_empty() || *rule == everything);
                }
                hosts.into_iter().map(allow).collect()
            }
        }
    }
}

impl Pattern {
    /// Makes a file pattern absolute and resolves its fixed part, since effects carry resolved paths.
    /// A pattern with no wildcard covers everything beneath it too.
    pub fn anchored(&self, workspace: &Path, home: &Path) -> Self {
        let text = self.as_str();
        let (fixed, wild) = match (self.tree(), text.find('*')) {
            (Some(tree), _) => (tree, "**"),
            (None, star) => {
                let stem = text.get(..star.unwrap_or(0)).unwrap_or_default();
                let (fixed, wild) = text.split_at(stem.rfind('/').map_or(0, |slash| slash + 1));
                (fixed.to_owned(), wild)
            }
        };
        let fixed = places::resolve(Path::new(&fixed), workspace, home);
        format!("{}/{wild}", Pattern::literal(fixed.to_string_lossy().trim_end_matches('/'))).into()
    }
}

struct Layer {
    origin: Origin,
    authority: Authority,
}

impl Layer {
    fn sourced<T>(&self, value: T) -> Sourced<T> {
        Sourced { value, origin: self.origin.clone() }
    }

    /// Sets a level, where higher is tighter.
    fn raise<T: Ord>(&self, current: &mut Sourced<T>, new: Option<T>) {
        if let Some(new) =
            new.filter(|new| self.authority == Authority::Overlay || *new > current.value)
        {
            *current = self.sourced(new);
        }
    }

    /// A limit, if this layer may put it in the place of the one in force. Lower is tighter.
    fn within<T: Ord>(&self, new: Option<T>, in_force: impl FnOnce() -> T) -> Option<T> {
        new.filter(|new| self.authority == Authority::Overlay || *new < in_force())
    }

    fn set<T>(&self, current: &mut Option<Sourced<T>>, new: Option<T>) {
        if let Some(new) = new {
            *current = Some(self.sourced(new));
        }
    }

    fn add<T>(&self, list: &mut Vec<Sourced<T>>, values: impl IntoIterator<Item = T>) {
        list.extend(values.into_iter().map(|value| self.sourced(value)));
    }
}
