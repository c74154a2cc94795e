//! Interfaces, addresses, routes and the kernel's parameters.

use serde_json::Value;

use super::definition::{Family, action, family, protected, read};
use super::parameter::{ADDRESS, Kind, PREFIX, Parameter, made_of, optional, required, text};
use crate::Risk::High;
use crate::locks::Locks;
use crate::plan::{Plan, Planned, lines};

pub const INTERFACE: Parameter = required(
    "interface",
    text("INTERFACE", "a network interface, such as eth0", |text| {
        made_of(text, "._-", 15).filter(|name| !name.starts_with('.'))
    }),
);
const ASSIGNED: &[Parameter] = &[INTERFACE, required("address", PREFIX)];
const ROUTE: &[Parameter] = &[required("to", PREFIX), INTERFACE, optional("via", ADDRESS)];
const KEY: Kind = text("PARAMETER", "a kernel parameter, such as net.ipv4.ip_forward", |text| {
    made_of(text, "._-", 128).filter(|key| key.split('.').all(|part| !part.is_empty()))
});
/// Never a path, since some parameters name a program that the kernel runs as root.
const VALUE: Kind =
    text("SETTING", "numbers or a word, such as 1, \"1024 65000\" or bbr", |text| {
        made_of(&text.split_whitespace().collect::<Vec<_>>().join(" "), " _,", 128)
    });
/// These run programs, or are what keeps one user from becoming another.
const GUARDED: &[&str] = &[
    "fs.binfmt_misc",
    "fs.protected_",
    "fs.suid_dumpable",
    "kernel.core_",
    "kernel.hotplug",
    "kernel.kexec_",
    "kernel.kptr_restrict",
    "kernel.modprobe",
    "kernel.modules_disabled",
    "kernel.poweroff_cmd",
    "kernel.randomize_va_space",
    "kernel.sysrq",
    "kernel.unprivileged_bpf",
    "kernel.usermodehelper",
    "kernel.yama",
    "vm.mmap_",
];
const SYSCTL_FILE: &str = "/etc/sysctl.d/99-zz-pinfold.conf";

#[rustfmt::skip]
pub const NETWORK: Family = family("The network", Locks::NETWORK, &[
    read("network.interfaces", "List the interfaces, with their traffic", &[], "ip -statistics link"),
    read("network.addresses", "List the machine's addresses", &[], "ip -brief address"),
    read("network.routes", "List the routes", &[], "ip route show table all type unicast"),
    read("network.ports", "List the listening ports, and their programs", &[], "ss --listening --tcp --udp --numeric --processes"),
    action("network.address.add", High, "Give an interface an address, until the next boot", ASSIGNED, |p| address(p, true)).provisional(),
    action("network.address.remove", High, "Take an address from an interface, until the next boot", ASSIGNED, |p| address(p, false)).provisional(),
    action("network.route.add", High, "Add a route, until the next boot", ROUTE, |p| route(p, true)).provisional(),
    action("network.route.remove", High, "Remove a route, until the next boot", ROUTE, |p| route(p, false)).provisional(),
    action("network.up", High, "Bring an interface up", &[INTERFACE], |p| {
        if !Link::observe(p)?.is_up() {
            p.run("ip link set dev {interface} up").undo("ip link set dev {interface} down");
        }
        Ok(())
    }).provisional(),
    action("network.down", High, "Take an interface down, until the next boot", &[INTERFACE], |p| {
        let link = Link::observe(p)?;
        if link.is_up() {
            p.run("ip link set dev {interface} down").undo("ip link set dev {interface} up");
            link.restore(p)?;
        }
        Ok(())
    }).provisional(),
    action("network.mtu", High, "Set an interface's MTU, until the next boot", &[INTERFACE, required("mtu", Kind::Number(1280, 65_535))], |p| {
        let old = field(&Link::observe(p)?.0, "mtu").unwrap_or_default();
        p.set("old", &old);
        if old != p.get("mtu") {
            p.run("ip link set dev {interface} mtu {mtu}").undo("ip link set dev {interface} mtu {old}");
        }
        Ok(())
    }).provisional(),
]);

#[rustfmt::skip]
pub const SYSCTL: Family = family("Kernel parameters", Locks::NETWORK, &[
    read("sysctl.get", "Show a kernel parameter, or a group of them", &[required("key", KEY)], "sysctl {key}"),
    action("sysctl.set", High, "Set a kernel parameter, now and at each boot; one under net reverts unless confirmed",
        &[required("key", KEY), required("value", VALUE)], set_parameter),
    action("sysctl.unset", High, "Stop setting a kernel parameter at boot", &[required("key", KEY)], |p| {
        let key = p.get("key");
        p.warn("It keeps its present value until the next boot.");
        p.edit(SYSCTL_FILE, |old| lines::without(old, lines::setting(&key))).map(drop)
    }),
]);

fn rows(json: &str) -> Vec<Value> {
    serde_json::from_str(json).unwrap_or_default()
}

fn field(row: &Value, name: &str) -> Option<String> {
    row.get(name).map(|value| value.as_str().map_or_else(|| value.to_string(), str::to_owned))
}

/// What `ip -json address` says of the interface.
struct Link(Value);

impl Link {
    fn observe(p: &mut Plan) -> Planned<Self> {
        if p.get("interface") == "lo" {
            return protected("lo", "the machine talks to itself there");
        }
        let link =
            rows(&p.look("ip -json address show dev {interface}")?).pop().unwrap_or_default();
        p.observe("The interface now", "ip -brief address show dev {interface} scope global")?;
        Ok(Self(link))
    }

    fn is_up(&self) -> bool {
        self.0
            .get("flags")
            .and_then(Value::as_array)
            .is_some_and(|flags| flags.contains(&"UP".into()))
    }

    /// Each address with its prefix length, and whether it was set by hand rather than leased or derived.
    fn addresses(&self) -> impl Iterator<Item = (String, bool)> {
        let all = self.0.get("addr_info").and_then(Value::as_array).into_iter().flatten();
        all.filter_map(|it| {
            let is_static = it.get("dynamic").is_none() && field(it, "scope")? == "global";
            Some((format!("{}/{}", field(it, "local")?, field(it, "prefixlen")?), is_static))
        })
    }

    /// The kernel drops routes and some addresses along with a link or an address, and does not bring them back.
    fn restore(&self, p: &mut Plan) -> Planned {
        for (address, _) in self.addresses().filter(|(_, is_static)| *is_static) {
            p.set("kept", address);
            p.undo("ip address replace {kept} dev {interface}");
        }
        let mut routes = routes(p)?;
        routes
            .retain(|route| !matches!(field(route, "protocol").as_deref(), Some("kernel" | "ra")));
        // A gateway must be reachable first.
        routes.sort_by_key(|route| route.get("gateway").is_some());
        for route in routes.iter() {
            restore_route(p, route);
        }
        Ok(())
    }
}

/// The interface's routes, each with its destination spelt as [`PREFIX`] does.
fn routes(p: &mut Plan) -> Planned<Vec<Value>> {
    let mut all = Vec::new();
    for (family, everything) in [("-4", "0.0.0.0/0"), ("-6", "::/0")] {
        p.set("family", family);
        for mut route in
            rows(&p.look("ip -json {family} route show table all type unicast dev {interface}")?)
        {
            let to = field(&route, "dst").filter(|to| to != "default").unwrap_or(everything.into());
            route.as_object_mut().map(|route| {
                route.insert(
                    "dst".into(),
                    PREFIX.read("to", &to).unwrap_or_default().concat().into(),
                )
            });
            all.push(route);
        }
    }
    Ok(all)
}

fn restore_route(p: &mut Plan, route: &Value) {
    let words = [
        ("dst", "to"),
        ("gateway", "via"),
        ("table", "table"),
        ("metric", "metric"),
        ("protocol", "proto"),
        ("prefsrc", "src"),
        ("scope", "scope"),
    ];
    let words = words
        .into_iter()
        .filter_map(|(key, word)| Some([word.to_owned(), field(route, key)?]))
        .flatten();
    let is_on_link = route
        .get("flags")
        .and_then(Value::as_array)
        .is_some_and(|flags| flags.contains(&"onlink".into()));
    p.set_list("route", words.chain(is_on_link.then(|| "onlink".into())));
    p.undo("ip route replace {route} dev {interface}");
}

fn address(p: &mut Plan, wanted: bool) -> Planned {
    let link = Link::observe(p)?;
    let add = "ip address add {address} dev {interface}";
    let remove = "ip address del {address} dev {interface}";
    match (link.addresses().find(|(address, _)| *address == p.get("address")), wanted) {
        (None, true) => _ = p.run(add).undo(remove),
        (Some((_, is_static)), false) => {
            p.run(remove);
            if !is_static {
                p.undo(add);
            }
            link.restore(p)?;
        }
        _ => {}
    }
    Ok(())
}

fn route(p: &mut Plan, wanted: bool) -> Planned {
    Link::observe(p)?;
    p.observe("Its routes now", "ip -4 route show dev {interface}")?;
    let all = routes(p)?;
    let via = p.list("via").pop();
    p.set_list("gateway", via.iter().flat_map(|via| ["via", via]));
    let is_it = |route: &Value| {
        field(route, "dst") == Some(p.get("to"))
            && route.get("table").is_none()
            && (via.is_none() || field(route, "gateway") == via)
    };
    let add = "ip route add {to} {gateway} dev {interface}";
    let remove = "ip route del {to} {gateway} dev {interface}";
    match (all.into_iter().find(is_it), wanted) {
        (None, true) => _ = p.run(add).undo(remove),
        (Some(route), false) => restore_route(p.run(remove), &route),
        _ => {}
    }
    Ok(())
}

fn set_parameter(p: &mut Plan) -> Planned {
    let key = p.get("key");
    if GUARDED.iter().any(|guarded| key.starts_with(guarded)) {
        return protected(key, "it runs programs or guards the kernel");
    }
    if !std::path::Path::new("/proc/sys").join(key.replace('.', "/")).is_file() {
        return p.unfit("this kernel has no parameter {key}");
    }
    p.work.is_provisional = key.starts_with("net.");
    let old = p
        .observe("Its value now", "sysctl --values {key}")?
        .split_whitespace()
        .collect::<Vec<_>>()
        .join(" ");
    p.set("old", &old);
    let setting = p.text("{key} = {value}");
    p.edit(SYSCTL_FILE, |text| lines::with_settings(text, &setting))?;
    if old != p.get("value") {
        p.run("sysctl --write {key}={value}").undo("sysctl --write {key}={old}");
    }
    Ok(())
}
