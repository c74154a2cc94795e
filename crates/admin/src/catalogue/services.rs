//! systemd's units.

use super::definition::{Family, action, family, protected, read};
use super::parameter::{Kind, LINES, MEGABYTES, Parameter, made_of, optional, required, text};
use crate::Risk::{High, Medium, Read};
use crate::locks::Locks;
use crate::plan::{Plan, Planned, lines};

/// Stopping one cuts off the administrator, the record or this daemon.
const CRITICAL: &[&str] = &[
    "pinfold-admind",
    "dbus",
    "dbus-broker",
    "ssh",
    "sshd",
    "networking",
    "NetworkManager",
    "ufw",
    "nftables",
    "firewalld",
    "auditd",
    "apparmor",
    "polkit",
    "rsyslog",
    "fail2ban",
    "getty",
    "serial-getty",
    "user",
];
/// Starting one opens a root shell or takes the machine down.
const NEVER_STARTED: &[&str] = &["debug-shell", "emergency", "rescue"];
/// These ride out a restart. The rest of systemd's own units, such as systemd-poweroff, are left alone.
const RESTARTABLE: &[&str] =
    &["systemd-resolved", "systemd-timesyncd", "systemd-networkd", "systemd-journald"];

/// A target could shut the machine down, and a mount has actions of its own.
pub const UNIT_NAME: Kind =
    text("UNIT", "a service, socket, timer or path unit, such as nginx or backup.timer", |text| {
        let name = made_of(text, "-_.@:", 200).filter(|name| !name.starts_with('.'))?;
        match name.rsplit_once('.').map(|(_, kind)| kind) {
            Some("service" | "socket" | "timer" | "path") => Some(name),
            Some("target" | "mount" | "automount" | "swap" | "slice" | "scope" | "device") => None,
            _ => Some(name + ".service"),
        }
    });
const UNIT: Parameter = required("unit", UNIT_NAME);
const LIMITS: &str = "/etc/systemd/system/{unit}.d/60-pinfold-limits.conf";

#[rustfmt::skip]
pub const SERVICES: Family = family("Services", Locks::UNITS, &[
    read("service.list", "List the services", &[], "systemctl list-units --type=service --all --plain --no-legend"),
    read("service.failed", "List the units that have failed", &[], "systemctl list-units --state=failed --plain"),
    action("service.status", Read, "Show a unit's state", &[UNIT], |p| {
        Unit::find(p)?;
        p.run("systemctl show {unit} --property=Id,Description,ActiveState,SubState,UnitFileState,Result,MainPID,NRestarts,StateChangeTimestamp");
        Ok(())
    }),
    read("service.definition", "Show a unit's files", &[UNIT], "systemctl cat {unit}"),
    read("service.dependencies", "List what a unit needs", &[UNIT], "systemctl list-dependencies --plain {unit}"),
    read("service.logs", "Show the end of a unit's log", &[UNIT, LINES], "journalctl --unit={unit} --lines={lines}"),
    read("service.limits", "Show a service's resource limits", &[UNIT],
        "systemctl show {unit} --property=MemoryMax,MemoryCurrent,CPUQuotaPerSecUSec,TasksMax,TasksCurrent"),
    action("service.start", Medium, "Start a unit", &[UNIT], |p| {
        if !Unit::to_start(p)?.is_active() {
            p.run("systemctl start {unit}").undo("systemctl stop {unit}");
        }
        Ok(())
    }),
    action("service.stop", Medium, "Stop a unit", &[UNIT], stop),
    action("service.restart", Medium, "Restart a unit", &[UNIT], |p| refresh(p, "systemctl restart {unit}")),
    action("service.reload", Medium, "Have a unit read its settings again", &[UNIT], |p| refresh(p, "systemctl reload {unit}")),
    action("service.enable", Medium, "Have a unit start at boot", &[UNIT], |p| match Unit::to_start(p)?.get("UnitFileState") {
        "enabled" => Ok(()),
        "disabled" => switch(p, "systemctl enable {unit}", "systemctl disable {unit}"),
        _ => p.unfit("{unit} is {file_state}, so it cannot be enabled"),
    }),
    action("service.disable", Medium, "Keep a unit from starting at boot", &[UNIT], |p| match Unit::to_stop(p)?.get("UnitFileState") {
        "disabled" => Ok(()),
        "enabled" => switch(p, "systemctl disable {unit}", "systemctl enable {unit}"),
        _ => p.unfit("{unit} is {file_state}, so it cannot be disabled"),
    }),
    action("service.mask", High, "Make a unit impossible to start", &[UNIT], |p| match Unit::to_stop(p)?.get("LoadState") {
        "masked" => Ok(()),
        _ => switch(p, "systemctl mask {unit}", "systemctl unmask {unit}"),
    }),
    action("service.unmask", Medium, "Let a masked unit start again", &[UNIT], |p| match Unit::to_start(p)?.get("LoadState") {
        "masked" => switch(p, "systemctl unmask {unit}", "systemctl mask {unit}"),
        _ => Ok(()),
    }),
    action("service.reset-failed", Medium, "Clear a unit's failed state", &[UNIT], |p| {
        if Unit::observe(p)?.get("ActiveState") == "failed" {
            p.run("systemctl reset-failed {unit}");
        }
        Ok(())
    }),
    action("service.limits.set", Medium, "Limit a service's memory, processor time or tasks", &[
        UNIT, optional("memory_mb", MEGABYTES), optional("cpu_percent", Kind::Number(1, 100_000)), optional("tasks", Kind::Number(1, 1 << 22)),
    ], set_limits),
    action("service.limits.reset", Medium, "Lift the limits that service.limits.set made", &[UNIT], |p| {
        Unit::observe(p)?;
        write_limits(p, "")
    }),
    action("service.rescan", Medium, "Have systemd read its unit files again", &[], |p| {
        p.run("systemctl daemon-reload");
        Ok(())
    }),
]);

fn stem(unit: &str) -> &str {
    let name = unit.rsplit_once('.').map_or(unit, |(name, _)| name);
    name.split_once('@').map_or(name, |(template, _)| template)
}

pub fn is_critical(unit: &str) -> bool {
    unit.starts_with("systemd-") || CRITICAL.contains(&stem(unit))
}

/// What systemd says of the unit, as `Key=value` lines.
struct Unit(String);

impl Unit {
    fn find(p: &mut Plan) -> Planned<Self> {
        let unit = Self(p.look("systemctl show {unit} --property=Id,Names,Description,LoadState,ActiveState,SubState,UnitFileState,RequiredBy,BoundBy,ConsistsOf,Triggers")?);
        if unit.get("LoadState") == "not-found" {
            return p.unfit("there is no unit {unit}; service.list shows the services");
        }
        p.set("unit", unit.get("Id"));
        p.set("file_state", unit.get("UnitFileState"));
        Ok(unit)
    }

    fn observe(p: &mut Plan) -> Planned<Self> {
        let unit = Self::find(p)?;
        let shown = ["Description", "ActiveState", "SubState", "UnitFileState"];
        let shown = shown.map(|key| format!("{key}={}", unit.get(key))).join("\n");
        let again =
            "systemctl show {unit} --property=Description,ActiveState,SubState,UnitFileState";
        p.observed("The unit now", again, &shown);
        Ok(unit)
    }

    fn get(&self, key: &str) -> &str {
        self.0
            .lines()
            .find_map(|line| line.strip_prefix(key)?.strip_prefix('='))
            .unwrap_or_default()
    }

    /// Its names, aliases included, and the units that these keys list.
    fn with(&self, keys: &'static [&str]) -> impl Iterator<Item = &str> {
        ["Names"].iter().chain(keys).flat_map(|key| self.get(key).split_whitespace())
    }

    fn is_active(&self) -> bool {
        matches!(self.get("ActiveState"), "active" | "reloading")
    }

    fn to_start(p: &mut Plan) -> Planned<Self> {
        let unit = Self::observe(p)?;
        let is_barred = |name: &&str| {
            NEVER_STARTED.contains(&stem(name))
                || (name.starts_with("systemd-") && !RESTARTABLE.contains(&stem(name)))
        };
        if let Some(name) = unit.with(&["Triggers"]).find(is_barred) {
            return protected(name, "it is part of how the machine boots, stops or is rescued");
        }
        if unit.with(&[]).any(is_critical) {
            p.high_risk("Access to the machine, or its record, depends on this unit.");
        }
        Ok(unit)
    }

    fn to_stop(p: &mut Plan) -> Planned<Self> {
        let unit = Self::observe(p)?;
        let is_vital = |name: &&str| is_critical(name) || name.ends_with(".target");
        if let Some(name) = unit.with(DEPENDENTS).find(is_vital) {
            return protected(name, "access to the machine, or its record, depends on it");
        }
        Ok(unit)
    }

    /// The running units that go down with it.
    fn dependents(&self, p: &mut Plan) -> Planned<Vec<String>> {
        let mut running = Vec::new();
        for name in DEPENDENTS.iter().flat_map(|key| self.get(key).split_whitespace()) {
            p.set("dependent", name);
            if p.try_look("systemctl is-active --quiet -- {dependent}")?.code == Some(0) {
                running.push(name.to_owned());
            }
        }
        running.sort();
        running.dedup();
        p.fact("Units that go down with it", running.join("\n"));
        Ok(running)
    }
}

const DEPENDENTS: &[&str] = &["RequiredBy", "BoundBy", "ConsistsOf"];

fn switch(p: &mut Plan, on: &'static str, off: &'static str) -> Planned {
    p.run(on).undo(off);
    Ok(())
}

fn stop(p: &mut Plan) -> Planned {
    let unit = Unit::to_stop(p)?;
    if matches!(unit.get("ActiveState"), "inactive" | "failed") {
        return Ok(());
    }
    let dependents = unit.dependents(p)?;
    p.set_list("dependents", dependents);
    switch(p, "systemctl stop {unit}", "systemctl start -- {unit} {dependents}")
}

fn refresh(p: &mut Plan, command: &'static str) -> Planned {
    let unit = Unit::to_start(p)?;
    if let Some(name) = unit
        .with(DEPENDENTS)
        .find(|name| matches!(stem(name), "pinfold-admind" | "dbus" | "dbus-broker"))
    {
        return protected(name, "the action would cut off the daemon that takes it");
    }
    if command.contains("restart") {
        unit.dependents(p)?;
    }
    p.run(command);
    if !unit.is_active() {
        p.undo("systemctl stop {unit}");
    }
    Ok(())
}

fn set_limits(p: &mut Plan) -> Planned {
    Unit::to_stop(p)?;
    let limits = p.text("MemoryMax={memory_mb}M\nCPUQuota={cpu_percent}%\nTasksMax={tasks}\n");
    if limits.is_empty() || !p.get("unit").ends_with(".service") {
        return p.unfit("name a service, and at least one of memory_mb, cpu_percent and tasks");
    }
    let old =
        Some(p.read(p.text(LIMITS))?).filter(|old| !old.is_empty()).unwrap_or("[Service]\n".into());
    write_limits(p, &lines::with_settings(&old, &limits))
}

fn write_limits(p: &mut Plan, text: &str) -> Planned {
    if p.write(p.text(LIMITS), text)? {
        p.both("systemctl daemon-reload");
    }
    Ok(())
}
