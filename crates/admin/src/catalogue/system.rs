//! The machine's name, clock and language, its processes, and rebooting it.

use std::path::Path;

use super::definition::{Family, action, family, protected, read};
use super::dns;
use super::parameter::{HOST, Kind, Parameter, YES_NO, made_of, preset, required, text};
use super::services::is_critical;
use crate::Risk::{High, Medium, Read};
use crate::locks::Locks;
use crate::plan::{Plan, Planned, lines};

const ZONE: Kind = text("ZONE", "a time zone, such as Europe/Paris or UTC", |text| {
    made_of(text, "/_+-", 64).filter(|zone| !zone.starts_with('/'))
});
const LOCALE: Parameter = required(
    "locale",
    text("LOCALE", "a locale, such as en_GB.UTF-8", |text| made_of(text, "_.@-", 40)),
);
const PID: Parameter = required("pid", Kind::Number(1, 1 << 22));
const SIGNAL: Kind = Kind::OneOf(&["TERM", "KILL", "HUP", "INT", "QUIT", "USR1", "USR2"]);
const SCHEDULE_FILE: &str = "/run/systemd/shutdown/scheduled";

#[rustfmt::skip]
pub const SYSTEM: Family = family("Name, time and language", Locks::SETTINGS, &[
    read("system.info", "Show the machine's name, system and kernel", &[], "hostnamectl status"),
    read("system.memory", "Show how much memory is in use", &[], "free --human"),
    read("system.uptime", "Show the uptime and the load", &[], "uptime"),
    read("time.show", "Show the time, the time zone and whether the clock is synchronised", &[], "timedatectl status"),
    read("locale.list", "List the locales that can be used", &[], "locale --all-locales"),
    action("hostname.set", Medium, "Rename the machine", &[required("name", HOST)], set_hostname),
    action("timezone.set", Medium, "Set the time zone", &[required("zone", ZONE)], |p| {
        if !Path::new(&p.text("/usr/share/zoneinfo/{zone}")).is_file() {
            return p.unfit("there is no time zone {zone}; its capitals matter, as in Europe/Paris");
        }
        let old = p.observe("The time zone now", "timedatectl show --property=Timezone --value")?;
        p.set("old", &old);
        if old != p.get("zone") {
            p.run("timedatectl set-timezone {zone}").undo("timedatectl set-timezone {old}");
        }
        Ok(())
    }),
    action("time.ntp", Medium, "Turn synchronising the clock on or off", &[required("enabled", YES_NO)], |p| {
        let old = p.observe("Synchronising now", "timedatectl show --property=NTP --value")?;
        p.set("old", &old);
        if old != p.get("enabled") {
            p.run("timedatectl set-ntp {enabled}").undo("timedatectl set-ntp {old}");
        }
        Ok(())
    }).untested(),
    action("locale.generate", Medium, "Build a locale, so that it can be used", &[LOCALE], generate_locale),
    action("locale.set", Medium, "Set the language of new logins", &[LOCALE], |p| {
        let plain = |name: &str| name.to_ascii_lowercase().replace('-', "");
        if !p.look("locale --all-locales")?.lines().any(|built| plain(built) == plain(&p.get("locale"))) {
            return p.unfit("the locale {locale} is not built; locale.generate builds it");
        }
        let setting = p.text("LANG={locale}");
        p.edit("/etc/default/locale", |old| lines::with_settings(old, &setting)).map(drop)
    }),
]);

#[rustfmt::skip]
pub const PROCESSES: Family = family("Processes", Locks::NONE, &[
    read("process.list", "List the processes, the largest first", &[], "ps -e --sort=-rss --cols=200 -o pid,user,pcpu,rss,stat,etime,args"),
    read("process.show", "Show one process", &[PID], "ps -ww -o pid,ppid,user,unit,pcpu,rss,stat,lstart,args -p {pid}"),
    action("process.signal", High, "Send a process a signal", &[PID, preset("signal", SIGNAL, "TERM")], signal),
]);

#[rustfmt::skip]
pub const REBOOT: Family = family("Rebooting", Locks::EVERYTHING, &[
    action("reboot.needed", Read, "Say whether an upgrade needs a reboot, and whether one is scheduled", &[], |p| {
        let needed = if Path::new("/run/reboot-required").exists() { "A reboot is needed." } else { "No reboot is needed." };
        let scheduled = if Path::new(SCHEDULE_FILE).exists() { "One is scheduled." } else { "None is scheduled." };
        p.feed("cat", format!("{needed} {scheduled}\n{}", p.read("/run/reboot-required.pkgs")?));
        Ok(())
    }),
    // At once would leave no time to record the outcome, or to think again.
    action("reboot.schedule", High, "Reboot the machine, after warning its users", &[preset("in_minutes", Kind::Number(1, 10_080), "1")], |p| {
        if Path::new(SCHEDULE_FILE).exists() {
            return p.unfit("a shutdown is scheduled already; reboot.cancel cancels it");
        }
        p.run("shutdown --reboot +{in_minutes}").undo("shutdown -c").warn("Every service stops and every user is logged out.");
        Ok(())
    }),
    action("reboot.cancel", Medium, "Cancel a scheduled reboot or shutdown", &[], |p| {
        if Path::new(SCHEDULE_FILE).exists() {
            p.observe("Scheduled", "cat /run/systemd/shutdown/scheduled")?;
            p.run("shutdown -c");
        }
        Ok(())
    }),
]);

fn set_hostname(p: &mut Plan) -> Planned {
    let old = p.observe("The name now", "hostnamectl --static")?;
    let new = p.get("name");
    if new.len() > 64 {
        return p.unfit("a machine's name has 64 characters at most");
    }
    if old == new {
        return Ok(());
    }
    p.set("old", &old);
    p.run("hostnamectl set-hostname --static {name}")
        .undo("hostnamectl set-hostname --static {old}");
    // Debian lists the machine's own name here, and sudo complains when it does not resolve.
    if p.read("/etc/hosts")?.lines().any(|line| line.starts_with("127.0.1.1"))
        && old != "localhost"
        && new != "localhost"
    {
        p.edit("/etc/hosts", |hosts| {
            dns::with_host(&dns::with_host(hosts, &old, ""), &new, "127.0.1.1")
        })?;
    }
    Ok(())
}

fn generate_locale(p: &mut Plan) -> Planned {
    crate::machine::command::find("locale-gen")?;
    let locale = p.get("locale");
    let supported = p.read("/usr/share/i18n/SUPPORTED")?;
    let Some(entry) = supported.lines().find(|line| lines::setting(&locale)(line)) else {
        return p.unfit("there is no locale {locale}; /usr/share/i18n/SUPPORTED lists them");
    };
    if p.edit("/etc/locale.gen", |old| lines::with_settings(old, entry))? {
        p.both("locale-gen");
    }
    Ok(())
}

fn signal(p: &mut Plan) -> Planned {
    // With its start time, another process that gets the same id is a change of state.
    if p.observe("The process", "ps -ww -o pid=,user=,unit=,lstart=,args= -p {pid}")?.is_empty() {
        return p.unfit("there is no process {pid}");
    }
    let about = p.look("ps -o ppid=,uid=,unit:200= -p {pid}")?;
    let is_vital = match about.split_whitespace().collect::<Vec<_>>().as_slice() {
        // Init, and the kernel's threads.
        ["0" | "2", "0", ..] => true,
        [parent, uid, unit] => {
            *unit == "init.scope" || (is_critical(unit) && (*uid == "0" || *parent == "1"))
        }
        _ => true,
    };
    if is_vital {
        return protected(
            p.text("the process {pid}"),
            "the system, or access to it, depends on it",
        );
    }
    p.run("kill --signal {signal} {pid}");
    Ok(())
}
