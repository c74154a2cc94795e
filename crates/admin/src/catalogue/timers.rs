//! Scheduled jobs, as systemd timers.

use super::definition::{Family, action, family, read};
use super::parameter::{ACCOUNT, COMMAND, Kind, LABEL, Parameter, made_of, required, text};
use super::{accounts, sudo};
use crate::Risk::{High, Medium};
use crate::locks::Locks;
use crate::plan::{Plan, Planned};

const NAME: Parameter = required("name", LABEL);
const SCHEDULE: Kind = text(
    "SCHEDULE",
    "a systemd calendar expression, such as daily or \"Mon *-*-* 03:00\"",
    |text| made_of(text, " *-:,./~_+", 128).filter(|text| !text.starts_with(['.', '/'])),
);
const SERVICE_FILE: &str = "/etc/systemd/system/pinfold-job-{name}.service";
const TIMER_FILE: &str = "/etc/systemd/system/pinfold-job-{name}.timer";
const SERVICE: &str = "[Unit]\nDescription=Scheduled job {name}\n\n[Service]\nType=oneshot\nUser={user}\nExecStart={command}\n";
const TIMER: &str = "[Unit]\nDescription=Schedule of the job {name}\n\n[Timer]\nOnCalendar={schedule}\n\n[Install]\nWantedBy=timers.target\n";
const START: &str = "systemctl enable --now pinfold-job-{name}.timer";
const STOP: &str = "systemctl disable --now pinfold-job-{name}.timer";

#[rustfmt::skip]
pub const TIMERS: Family = family("Timers", Locks::UNITS, &[
    read("timer.list", "List the timers, and when each fires next", &[], "systemctl list-timers --all"),
    action("timer.create", High, "Run a program on a schedule",
        &[NAME, required("schedule", SCHEDULE), required("user", ACCOUNT), required("command", COMMAND)], create),
    action("timer.remove", Medium, "Remove a job that timer.create made", &[NAME], remove),
]);

fn create(p: &mut Plan) -> Planned {
    if !p.read(p.text(TIMER_FILE))?.is_empty() {
        return p.unfit("there is a job {name} already; remove it first, or choose another name");
    }
    p.look("systemd-analyze calendar {schedule}")?;
    if accounts::user(p)?.uid == 0 {
        sudo::check_root_command(p)?;
        p.warn("The program will run as root, again and again, with no further approval.");
    }
    p.undo(STOP);
    p.write(p.text(SERVICE_FILE), &p.text(SERVICE))?;
    p.write(p.text(TIMER_FILE), &p.text(TIMER))?;
    p.both("systemctl daemon-reload").run(START);
    Ok(())
}

fn remove(p: &mut Plan) -> Planned {
    if p.read(p.text(TIMER_FILE))?.is_empty() {
        return p.unfit(
            "timer.create has made no job {name}; timer.list shows them as pinfold-job-NAME",
        );
    }
    let state = p.observe(
        "The timer now",
        "systemctl show pinfold-job-{name}.timer --property=ActiveState,UnitFileState",
    )?;
    p.run(STOP);
    p.write(p.text(SERVICE_FILE), "")?;
    p.write(p.text(TIMER_FILE), "")?;
    p.both("systemctl daemon-reload");
    if state.contains("=enabled") {
        p.undo("systemctl enable pinfold-job-{name}.timer");
    }
    if state.contains("=active") {
        p.undo("systemctl start pinfold-job-{name}.timer");
    }
    Ok(())
}
