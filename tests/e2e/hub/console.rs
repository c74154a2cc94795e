//! The team's console, in Chromium.

use pinfold_testbed::hub::{Hub, PASSWORD};
use pinfold_testbed::{Run, TOOLS};

use crate::world;

#[test]
fn a_team_is_set_up_and_a_request_approved_in_a_real_browser() {
    world(|world| {
        let hub = Hub::start(world, 7402, None);
        let script = world.write("~/browse.cjs", include_str!("../../fixtures/hub-console.cjs"));
        let mut node = world.command("node");
        node.arg(script)
            .args([&hub.url, &hub.code(), PASSWORD])
            .env("NODE_PATH", format!("{TOOLS}/lib/node_modules"))
            .run()
            .ok();
        world
            .pinfold(&["log", "--json", "--kind", "approval"])
            .ok()
            .prints(r#""user":"admin""#)
            .prints("approved");
    });
}

#[test]
fn a_password_that_a_browser_remembers_makes_no_call() {
    world(|world| {
        let hub = Hub::start(world, 7402, None);
        let admin = hub.set_up();
        let curl = |login: &str, path: &str| {
            world.host(&format!("curl -sSf {login} '{}/{path}'", hub.url))
        };
        let password = format!("--user 'admin:{PASSWORD}'");
        let call = "api/group.set?name=planted";
        curl(&password, "metrics").ok();
        curl(&password, call).fails().says("401");
        admin.run("hub group list").ok().lacks("planted");
        curl(&format!("--oauth2-bearer {}", admin.line("token create script")), call).ok();
    });
}
