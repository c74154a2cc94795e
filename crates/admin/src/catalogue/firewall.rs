//! The firewall, through ufw, and fail2ban's bans.

use std::collections::BTreeSet;

use super::definition::{Family, action, family, protected, read};
use super::parameter::{ADDRESS, Kind, LABEL, PORT, PREFIX, Parameter, optional, preset, required};
use crate::Risk::{High, Medium};
use crate::locks::Locks;
use crate::plan::{Plan, Planned};

const TARGET: Parameter = required("port", PORT);
const PROTOCOL: Parameter = preset("protocol", Kind::OneOf(&["tcp", "udp"]), "tcp");
const SOURCE: Parameter = optional("from", PREFIX);
const RULE: &[Parameter] = &[TARGET, PROTOCOL, SOURCE];
const RULE_FILES: [&str; 2] = ["/etc/ufw/user.rules", "/etc/ufw/user6.rules"];
const JAIL: Parameter = required("jail", LABEL);
const BANNED: &[Parameter] = &[JAIL, required("address", ADDRESS)];
const MINUTES: Kind = Kind::Number(1, 525_600);

#[rustfmt::skip]
pub const FIREWALL: Family = family("The firewall", Locks::FIREWALL, &[
    read("firewall.status", "Show whether the firewall is on, and its policies", &[], "ufw status verbose"),
    read("firewall.rules", "List the firewall's rules, whether it is on or not", &[], "ufw show added"),
    action("firewall.enable", High, "Turn the firewall on", &[], |p| {
        if !is_on(p)? {
            p.observe("Its rules", "ufw show added")?;
            p.run("ufw --force enable").undo("ufw disable").warn("A port that no rule allows is closed, SSH's included.");
        }
        Ok(())
    }).provisional(),
    action("firewall.disable", High, "Turn the firewall off", &[], |p| {
        if is_on(p)? {
            p.run("ufw disable").undo("ufw --force enable").warn("Every listening port becomes reachable.");
        }
        Ok(())
    }).provisional(),
    action("firewall.allow", High, "Open a port", RULE, |p| rule(p, &["allow"])).provisional(),
    // The first rule that matches wins, so a refusal goes before the rest.
    action("firewall.deny", High, "Close a port", RULE, |p| rule(p, &["prepend", "deny"])).provisional(),
    action("firewall.limit", High, "Open a port to six connections in 30 seconds from each address", RULE, |p| rule(p, &["limit"])).provisional(),
    action("firewall.delete", High, "Delete a rule",
        &[required("rule", Kind::OneOf(&["allow", "deny", "limit"])), TARGET, PROTOCOL, SOURCE],
        |p| rule(p, &["delete", &p.get("rule")])).provisional(),
    action("firewall.default", High, "Set what happens to traffic that no rule matches", &[
        required("policy", Kind::OneOf(&["allow", "deny", "reject"])), preset("direction", Kind::OneOf(&["incoming", "outgoing"]), "incoming"),
    ], |p| {
        is_on(p)?;
        p.observe("Its policies now", "grep _POLICY= /etc/default/ufw")?;
        change(p, "ufw default {policy} {direction}")
    }).provisional(),
]);

#[rustfmt::skip]
pub const BANS: Family = family("fail2ban", Locks::FIREWALL, &[
    read("fail2ban.status", "List the jails, or show one with its bans", &[optional("jail", LABEL)], "fail2ban-client status {jail}"),
    action("fail2ban.ban", High, "Ban an address", BANNED, |p| ban(p, true)).provisional(),
    action("fail2ban.unban", Medium, "Lift a ban", BANNED, |p| ban(p, false)),
    action("fail2ban.jail", High, "Turn a jail on, and set how strict it is",
        &[JAIL, preset("tries", Kind::Number(1, 1000), "5"), preset("within_minutes", MINUTES, "10"), preset("ban_minutes", MINUTES, "10")], |p| {
        let jail = p.text("[{jail}]\nenabled = true\nmaxretry = {tries}\nfindtime = {within_minutes}m\nbantime = {ban_minutes}m\n");
        if p.write(p.text("/etc/fail2ban/jail.d/pinfold-{jail}.local"), &jail)? {
            p.run("fail2ban-client --test").both("fail2ban-client reload");
        }
        Ok(())
    }),
]);

fn is_on(p: &mut Plan) -> Planned<bool> {
    Ok(p.observe("The firewall now", "ufw status")?.starts_with("Status: active"))
}

fn rule(p: &mut Plan, verb: &[&str]) -> Planned {
    if !is_on(p)? {
        p.work.is_provisional = false;
        p.warn("The firewall is off, so this has no effect until firewall.enable.");
    }
    if !p.has("from") {
        p.set("from", "any");
    }
    let mut changes = dry_run(p, verb)?;
    // ufw will not prepend a rule for traffic that has one already; it changes that one in its place.
    if let (["prepend", rest @ ..], []) = (verb, changes.as_slice()) {
        changes = dry_run(p, rest)?;
    }
    if changes.is_empty() {
        return if p.has("rule") {
            p.unfit("there is no such rule; firewall.rules lists them")
        } else {
            Ok(())
        };
    }
    p.fact("The packet filter would change", changes.join("\n"));
    change(p, "ufw {verb} proto {protocol} from {from} to any port {port}")
}

/// The lines that the packet filter would lose and gain.
fn dry_run(p: &mut Plan, verb: &[&str]) -> Planned<Vec<String>> {
    let filters = |text: &str| -> BTreeSet<String> {
        let is_filter = |line: &&str| line.starts_with("-A ufw") && line.contains("-user-input ");
        text.lines().filter(is_filter).map(Into::into).collect()
    };
    p.set_list("verb", verb);
    let before = filters(&RULE_FILES.iter().map(|path| p.read(path)).collect::<Planned<String>>()?);
    let printed = p.look("ufw --dry-run {verb} proto {protocol} from {from} to any port {port}")?;
    let after = filters(&printed);
    // ufw prints only the files that it would rewrite, and each declares its chains.
    let is_rewritten = |line: &&String| {
        printed.contains(&format!(":{} ", line.split(' ').nth(1).unwrap_or_default()))
    };
    let gone = before.difference(&after).filter(is_rewritten).map(|line| format!("- {line}"));
    Ok(gone.chain(after.difference(&before).map(|line| format!("+ {line}"))).collect())
}

/// Only its own files can put ufw's rules back in their order.
fn change(p: &mut Plan, command: &'static str) -> Planned {
    for path in RULE_FILES.iter().chain(&["/etc/default/ufw"]) {
        p.keep(path)?;
    }
    p.run(command).undo("ufw reload");
    Ok(())
}

fn ban(p: &mut Plan, wanted: bool) -> Planned {
    let address = p.get("address");
    if wanted
        && address.parse().is_ok_and(|it: std::net::IpAddr| it.is_loopback() || it.is_unspecified())
    {
        return protected(address, "the machine talks to itself there");
    }
    let is_banned = p.look("fail2ban-client get {jail} banned {address}")? != "0";
    p.fact("The address now", if is_banned { "banned" } else { "not banned" });
    let ban = "fail2ban-client set {jail} banip {address}";
    let unban = "fail2ban-client set {jail} unbanip {address}";
    if is_banned != wanted {
        if wanted {
            p.run(ban).undo(unban)
        } else {
            p.run(unban).undo(ban)
        };
    }
    Ok(())
}
