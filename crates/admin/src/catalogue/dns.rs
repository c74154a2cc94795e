//! Name resolution: systemd-resolved and /etc/hosts.

use super::definition::{Family, action, family, protected, read};
use super::network::INTERFACE;
use super::parameter::{ADDRESS, HOST, Parameter, required};
use crate::Risk::{High, Medium};
use crate::locks::Locks;
use crate::plan::{Plan, Planned, lines};

const NAME: Parameter = required("name", HOST);
const SERVERS: Parameter = required("servers", ADDRESS.list());
const TRUST: &str = "These servers decide where every name leads.";

#[rustfmt::skip]
pub const DNS: Family = family("DNS", Locks::NETWORK, &[
    read("dns.status", "Show the DNS servers in use", &[], "resolvectl status"),
    read("dns.hosts", "Show /etc/hosts", &[], "cat /etc/hosts"),
    action("dns.flush", Medium, "Empty the DNS cache", &[], |p| {
        p.run("resolvectl flush-caches");
        Ok(())
    }),
    action("dns.servers", High, "Set the machine's DNS servers", &[SERVERS], |p| {
        p.observe("In use now", "resolvectl dns")?;
        if p.write("/etc/systemd/resolved.conf.d/60-pinfold.conf", &p.text("[Resolve]\nDNS=\nDNS={servers}\n"))? {
            p.both("systemctl restart systemd-resolved.service").warn(TRUST);
        }
        Ok(())
    }).provisional(),
    action("dns.interface", High, "Set one interface's DNS servers, until the next boot", &[INTERFACE, SERVERS], |p| {
        p.look("resolvectl dns {interface}")?;
        let now = p.observe("In use now", "resolvectl dns {interface}")?;
        let old: Vec<_> = now.split_once("):").map_or("", |(_, servers)| servers).split_whitespace().collect();
        if old != p.list("servers") {
            // An empty word clears the list.
            p.set_list("old", if old.is_empty() { vec![""] } else { old });
            p.run("resolvectl dns {interface} {servers}").undo("resolvectl dns {interface} {old}").warn(TRUST);
        }
        Ok(())
    }).provisional(),
    action("dns.host.set", High, "Give a name an address in /etc/hosts", &[NAME, required("address", ADDRESS)], host).provisional(),
    action("dns.host.remove", High, "Take a name out of /etc/hosts", &[NAME], host).provisional(),
]);

fn host(p: &mut Plan) -> Planned {
    let name = p.get("name");
    let address = p.get("address");
    if name == "localhost" {
        return protected(name, "the machine talks to itself there");
    }
    p.edit("/etc/hosts", |old| with_host(old, &name, &address)).map(drop)
}

/// /etc/hosts with `name` at `address` alone, or nowhere if that is empty. Other names on its lines stay.
pub fn with_host(hosts: &str, name: &str, address: &str) -> String {
    let mut edited = String::new();
    let mut is_there = address.is_empty();
    for line in hosts.split_inclusive('\n') {
        let (entry, comment) = line.split_at(line.find(['#', '\r', '\n']).unwrap_or(line.len()));
        let mut words = entry.split_whitespace();
        let at = words.next().unwrap_or_default();
        let (same, others): (Vec<_>, Vec<_>) =
            words.partition(|word| word.eq_ignore_ascii_case(name));
        if same.is_empty() || at == address {
            is_there |= !same.is_empty();
            edited += line;
        } else if !others.is_empty() {
            let gap = if comment.starts_with('#') { " " } else { "" };
            edited += &format!("{at}\t{}{gap}{comment}", others.join(" "));
        }
    }
    if is_there { edited } else { lines::with(&edited, &format!("{address}\t{name}"), |_| false) }
}

#[cfg(test)]
mod tests {
    use super::with_host;

    #[test]
    fn other_names_and_comments_stay() {
        let hosts = "# db\r\n10.0.0.1 DB cache # both\r\n10.0.0.2  db\n::1 localhost";
        assert_eq!(with_host(hosts, "db", ""), "# db\r\n10.0.0.1\tcache # both\r\n::1 localhost");
        assert_eq!(
            with_host(hosts, "db", "10.0.0.2"),
            "# db\r\n10.0.0.1\tcache # both\r\n10.0.0.2  db\n::1 localhost"
        );
        assert_eq!(with_host(hosts, "web", "10.0.0.3"), format!("{hosts}\n10.0.0.3\tweb\n"));
    }
}
