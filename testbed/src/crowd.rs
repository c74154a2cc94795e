//! Thousands of connections from one run, to a server on the machine's loopback.

use serde_json::Value;

use crate::hub::Daemon;
use crate::{Run, World};

const SCRIPT: &str = include_str!("../mocks/crowd.py");

pub struct Crowd<'a> {
    world: &'a World,
    _server: Daemon,
}

impl<'a> Crowd<'a> {
    /// The descriptors that the run may have, soft and hard. They are enough for 5,250 connections.
    const LIMITS: &'static str = "--nofile=1024:12000";

    pub fn start(world: &'a World) -> Self {
        world.add_host("crowd.test", "127.0.0.1");
        let server = Daemon::start(world.command("python3").args(["-c", SCRIPT])).says("ready");
        Self { world, _server: server }
    }

    /// Holds `count` connections open, `raw` or `http`, and gives what `mocks/crowd.py` reports.
    #[track_caller]
    pub fn hold(&self, protocol: &str, count: usize) -> Value {
        let mut run = self.world.command("prlimit");
        run.args([Self::LIMITS, "pinfold", "run", "--allow-host", "crowd.test:7000", "--"]);
        let run = run.args(["python3", "-c", SCRIPT, protocol, &count.to_string()]).run();
        run.ok().says("which is its limit").json_lines().remove(0)
    }
}
