//! The journal, log rotation and remote syslog.

use super::definition::{Family, action, family, read};
use super::parameter::{
    Kind, LABEL, LINES, MEGABYTES, PORT, Parameter, YES_NO, made_of, optional, plain_path, preset,
    required, text,
};
use super::services::UNIT_NAME;
use crate::Risk::{High, Medium};
use crate::locks::Locks;
use crate::plan::{Plan, Planned};

const NAME: Parameter = required("name", LABEL);
const PRIORITY: Kind =
    Kind::OneOf(&["emerg", "alert", "crit", "err", "warning", "notice", "info", "debug"]);
const SINCE: Kind =
    text("TIME", "a time, such as today, \"2 hours ago\" or \"2030-01-31 14:00\"", |text| {
        made_of(text, " -:", 40)
    });
const SERVER: Kind =
    text("SERVER", "a host's name or an IP address", |text| made_of(text, ".-:", 253));
const LOG_FILES: Kind = text(
    "LOGS",
    "files under /var/log, with `*` in the last part if need be, such as /var/log/app/*.log",
    |text| {
        let path = plain_path(text, "*").filter(|path| {
            path.starts_with("/var/log/") && !path.starts_with("/var/log/journal")
        })?;
        path.rsplit_once('/').is_some_and(|(directory, _)| !directory.contains('*')).then_some(path)
    },
);
const ROTATION_FILE: &str = "/etc/logrotate.d/pinfold-{name}";
const FORWARDING_FILE: &str = "/etc/rsyslog.d/90-pinfold-forward.conf";

#[rustfmt::skip]
pub const LOGS: Family = family("The journal and log files", Locks::SETTINGS, &[
    read("journal.read", "Show the end of the journal",
        &[optional("unit", UNIT_NAME), optional("priority", PRIORITY), optional("since", SINCE), LINES],
        "journalctl --unit={unit} --priority={priority} --since={since} --lines={lines}"),
    read("journal.usage", "Show how much disk space the journal takes", &[], "journalctl --disk-usage"),
    read("journal.boots", "List the boots that the journal has", &[], "journalctl --list-boots"),
    action("journal.rotate", Medium, "Archive the journal's files and begin new ones", &[], |p| {
        p.run("journalctl --rotate");
        Ok(())
    }),
    action("journal.vacuum", High, "Delete archived journal files, to free disk space",
        &[optional("keep_mb", MEGABYTES), optional("keep_days", Kind::Number(1, 36_500))], vacuum),
    action("journal.limit", High, "Cap the journal's size from now on", &[required("size_mb", Kind::Number(8, 1 << 24))], |p| {
        if p.write("/etc/systemd/journald.conf.d/60-pinfold.conf", &p.text("[Journal]\nSystemMaxUse={size_mb}M\n"))? {
            p.both("systemctl restart systemd-journald.service");
            p.warn("Entries beyond the cap are deleted, and undoing does not bring them back.");
        }
        Ok(())
    }),
    read("logrotate.status", "Show what each rule of log rotation would do now", &[], "logrotate --debug /etc/logrotate.conf"),
    action("logrotate.set", Medium, "Rotate some log files", &[
        NAME, required("files", LOG_FILES), preset("every", Kind::OneOf(&["daily", "weekly", "monthly"]), "weekly"),
        preset("keep", Kind::Number(1, 1000), "4"), preset("compress", YES_NO, "yes"),
    ], set_rotation),
    action("logrotate.remove", Medium, "Remove a rule that logrotate.set made", &[NAME], |p| p.write(p.text(ROTATION_FILE), "").map(drop)),
    action("logrotate.run", Medium, "Rotate the files of one rule in /etc/logrotate.d now", &[NAME], rotate),
    action("syslog.forward", High, "Send every log message to a syslog server",
        &[required("server", SERVER), preset("port", PORT, "514"), preset("protocol", Kind::OneOf(&["tcp", "udp"]), "tcp")], |p| {
        p.warn("The machine's logs will leave it, unencrypted.");
        forward(p, "*.* action(type=\"omfwd\" target=\"{server}\" port=\"{port}\" protocol=\"{protocol}\" queue.type=\"LinkedList\")\n")
    }),
    action("syslog.stop-forwarding", High, "Stop what syslog.forward began", &[], |p| forward(p, "")),
]);

fn vacuum(p: &mut Plan) -> Planned {
    if !p.has("keep_mb") && !p.has("keep_days") {
        return p.unfit("say how much to keep, with keep_mb or keep_days");
    }
    let files = p
        .try_look("find /var/log/journal /run/log/journal -name *@* -printf %TF\\040%kK\\040%f\\n")?
        .stdout;
    let mut files: Vec<_> = files.lines().collect();
    files.sort_unstable();
    if !files.is_empty() {
        p.fact("Archived files, of which the oldest go first", files.join("\n"));
        p.run("journalctl --vacuum-size={keep_mb}M --vacuum-time={keep_days}d");
    }
    Ok(())
}

fn set_rotation(p: &mut Plan) -> Planned {
    let compress = if p.get("compress") == "yes" { "compress" } else { "nocompress" };
    let options =
        p.text("    {every}\n    rotate {keep}\n    missingok\n    notifempty\n    copytruncate\n");
    if p.write(
        p.text(ROTATION_FILE),
        &format!("{} {{\n{options}    {compress}\n}}\n", p.get("files")),
    )? {
        // A file that two rules name would stop the nightly run.
        p.run("logrotate --debug /etc/logrotate.conf");
    }
    Ok(())
}

fn rotate(p: &mut Plan) -> Planned {
    for path in [p.text(ROTATION_FILE), p.text("/etc/logrotate.d/{name}")] {
        let rule = p.read(&path)?;
        if !rule.is_empty() {
            p.fact("The rule", rule);
            p.set("rule", path);
            p.run("logrotate --force {rule}").warn("The oldest rotated file is deleted.");
            return Ok(());
        }
    }
    p.unfit("there is no rule {name} in /etc/logrotate.d")
}

fn forward(p: &mut Plan, rule: &'static str) -> Planned {
    if p.write(FORWARDING_FILE, &p.text(rule))? {
        p.run("rsyslogd -N1").both("systemctl try-restart rsyslog.service");
    }
    Ok(())
}
