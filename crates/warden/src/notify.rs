//! A desktop notification: one call on the session bus. No helper program is started, since `PATH`
//! may lead into the workspace.

use std::time::Duration;

use pinfold_plumbing::dbus::{Bus, Writer};

const TIMEOUT: Duration = Duration::from_millis(300);
const SERVICE: &str = "org.freedesktop.Notifications";
const OBJECT: &str = "/org/freedesktop/Notifications";

/// Does nothing where there is no desktop.
pub(crate) fn send(title: &str, body: &str) {
    let Some(mut bus) = Bus::session_within(TIMEOUT) else { return };
    // Notification servers read the body as markup.
    let body = body.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    let mut notice = Writer::new();
    notice.text("Pinfold").number(0).text("dialog-question").text(title).text(&body);
    // No actions, no hints, and the server's own time-out.
    notice.array(4, |_| ()).array(8, |_| ()).number(u32::MAX as usize);
    bus.call(SERVICE, OBJECT, (SERVICE, "Notify"), "susssasa{sv}i", &notice);
}
