//! Killing a hub, crashing PostgreSQL and cutting a device off, all under load.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use pinfold_testbed::hub::{Machine, PASSWORD};
use pinfold_testbed::wait_until;
use serde_json::json;

use super::{far_device, far_hub, far_hubs, ip, text, trust, verified_copy};
use crate::world;

const MOST_ROUNDS: usize = 3000;

#[test]
fn nothing_acknowledged_is_lost_and_nothing_happens_twice() {
    world(|world| {
        let (postgres, _first, second, admin) = far_hubs(world);
        let device = far_device(&second, &admin, "far", 1);
        let other = Machine::new(world, "other");
        other
            .with_input(&format!("login {} --user admin {}", second.url, trust(world)), PASSWORD)
            .ok();
        world.write(
            device.home.join("policies/default.yaml"),
            "rules: [{ ask: shell.exec, command: 'printf *' }]",
        );
        let _serving = device.serve("");

        let is_over = AtomicBool::new(false);
        let outcomes = Mutex::new(BTreeMap::new());
        let ran = AtomicUsize::new(0);
        let ran_approved = AtomicUsize::new(0);
        let granted = Mutex::new(Vec::new());
        let has_stopped_asking = AtomicBool::new(false);
        let rounds = || rounds_until(&is_over);
        let call = |name: &str, from: &Machine| {
            for round in rounds() {
                let output = from.run(&format!("device exec far 'echo {name}{round} >> calls'"));
                ran.fetch_add((output.status == 0).into(), Relaxed);
                outcomes.lock().unwrap().insert(format!("{name}{round}"), output);
            }
        };
        // The same request over and over, so that a receipt that was spent twice would be of use.
        let ask = || {
            let _stop = Stop(&has_stopped_asking);
            for _ in rounds() {
                ran_approved.fetch_add(
                    (admin.run("device exec far 'printf x >> approved'").status == 0).into(),
                    Relaxed,
                );
            }
        };
        let approve = |at: &Machine| {
            for _ in rounds_until(&has_stopped_asking) {
                for id in at
                    .run("hub pending --json")
                    .json_lines()
                    .iter()
                    .filter_map(|ask| ask["id"].as_str())
                {
                    if at.run(&format!("hub call proc.approve '{}'", json!({ "id": id }))).status
                        == 0
                    {
                        granted.lock().unwrap().push(id.to_owned());
                    }
                }
            }
        };
        let makes_progress = || {
            let before = (ran.load(Relaxed), ran_approved.load(Relaxed));
            wait_until("calls go through", || {
                ran.load(Relaxed) > before.0 + 4 && ran_approved.load(Relaxed) > before.1
            });
        };
        let stored = || {
            postgres
                .query(
                    "SELECT count(*) FROM events JOIN chains ON id = chain WHERE machine = 'far'",
                )
                .trim()
                .parse::<u64>()
                .unwrap()
        };
        let slow_call = |name: &str| {
            let call = admin.command(&format!("device exec far 'echo {name} >> calls; until [ -e {name} ]; do sleep 0.1; done'")).stderr(std::process::Stdio::piped()).spawn().unwrap();
            wait_until("it has begun", || {
                world.read(device.workspace.join("calls")).contains(name)
            });
            call
        };
        let is_unknown = |name: &str, mut call: std::process::Child| {
            wait_until("the caller is told", || call.try_wait().unwrap().is_some());
            world.write(device.workspace.join(name), "");
            let output = pinfold_testbed::Output::from(call.wait_with_output().unwrap())
                .exits(125)
                .says("outcome is unknown");
            outcomes.lock().unwrap().insert(name.into(), output);
        };

        let _second = std::thread::scope(|scope| {
            let _stop = Stop(&is_over);
            scope.spawn(|| call("a", &admin));
            scope.spawn(|| call("b", &other));
            scope.spawn(ask);
            scope.spawn(|| approve(&admin));
            scope.spawn(|| approve(&other));
            makes_progress();

            let under_way = slow_call("killed");
            drop(second);
            let second = far_hub(world, 7402);
            is_unknown("killed", under_way);
            makes_progress();

            let under_way = slow_call("crashed");
            let before = stored();
            postgres.crash();
            assert!(stored() >= before);
            is_unknown("crashed", under_way);
            makes_progress();

            let under_way = slow_call("cut");
            ip("link set dev far down");
            device.run("run -- echo while cut off").ok();
            is_unknown("cut", under_way);
            ip("link set dev far up");
            makes_progress();
            second
        });

        let events = verified_copy(&admin, &device, "far");
        assert_eq!(events, device.run("audit export").ok().json_lines()[1..=events.len()]);
        assert!(events.iter().any(|event| event["summary"] == "echo while cut off"));
        assert_eq!(
            admin.list("hub ledger list").iter().filter(|copy| copy["machine"] == "far").count(),
            1
        );

        let calls = world.read(device.workspace.join("calls"));
        let outcomes = outcomes.into_inner().unwrap();
        for (name, output) in &outcomes {
            let times = calls.lines().filter(|line| line == name).count();
            let allowed = if output.status == 0 {
                1..=1
            } else {
                0..=output.stderr.contains("outcome is unknown").into()
            };
            assert!(
                allowed.contains(&times),
                "{name} ran {times} times, and its caller saw {output:?}"
            );
        }
        let routed = || {
            postgres.query("SELECT count(*) FROM events WHERE owner = 0 AND action = 'shell.exec' AND verdict = 'allow' AND entry LIKE '%>> calls%'")
        };
        wait_until("each call is in a hub's ledger", || {
            routed().trim().parse::<usize>().unwrap() >= calls.lines().count()
        });

        let approvals: Vec<_> = events
            .iter()
            .filter(|event| event["verdict"] == "approved")
            .map(|event| text(&event["detail"], "id"))
            .collect();
        let spent: Vec<_> = events
            .iter()
            .filter_map(|event| event["detail"]["approvals"][0].as_str().map(str::to_owned))
            .collect();
        for ids in [&approvals, &spent, &granted.into_inner().unwrap()] {
            assert!(
                ids.len() >= 4
                    && ids.iter().all(|id| ids.iter().filter(|other| *other == id).count() == 1),
                "{ids:?}"
            );
        }
        assert!(spent.iter().all(|id| approvals.contains(id)));
        assert!(world.read(device.workspace.join("approved")).len() <= spent.len() + 1);
    });
}

fn rounds_until(is_over: &AtomicBool) -> impl Iterator<Item = usize> {
    let pause = |_: &usize| std::thread::sleep(Duration::from_millis(200));
    (0..MOST_ROUNDS).take_while(|_| !is_over.load(Relaxed)).inspect(pause)
}

/// Ends the load, also when an assertion fails.
struct Stop<'a>(&'a AtomicBool);

impl Drop for Stop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}
