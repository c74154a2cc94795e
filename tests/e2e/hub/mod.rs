//! The hub, with real PostgreSQL, git, nginx and Chromium, and a mock of Telegram.

mod authorisation;
mod chat;
mod console;
mod devices;
mod failures;
mod identity;
mod keeping;
mod postgres_tls;
mod sealing;
mod wire;

use std::process::Command;
use std::rc::Rc;

use pinfold_hub::{Login, Peer};
use pinfold_testbed::hub::{Daemon, Hub, Machine, Postgres};
use pinfold_testbed::{Run, World, wait_until};
use serde_json::{Value, json};

/// Makes two tests of a function that takes a hub and its database's URL: one on SQLite and one on PostgreSQL.
macro_rules! on_both_databases {
    ($test:ident) => {
        mod $test {
            use pinfold_testbed::hub::{Hub, Postgres};

            #[test]
            fn on_sqlite() {
                crate::world(|world| super::$test(world, &Hub::start(world, 7402, None), None));
            }

            #[test]
            fn on_postgres() {
                crate::world(|world| {
                    let _postgres = Postgres::start(world);
                    let url = Some(Postgres::URL);
                    super::$test(world, &Hub::start(world, 7402, url), url);
                });
            }
        }
    };
}
use on_both_databases;

fn two_hubs(world: &World) -> (Postgres<'_>, Hub<'_>, Hub<'_>) {
    let postgres = Postgres::start(world);
    let url = Some(Postgres::URL);
    (postgres, Hub::start(world, 7401, url), Hub::start(world, 7402, url))
}

pub fn mock(world: &World, source: &str) -> Daemon {
    Daemon::start(world.command("python3").args(["-c", source])).says("ready")
}

fn text(value: &Value, field: &str) -> String {
    value[field].as_str().unwrap_or_else(|| panic!("no {field} in {value}")).to_owned()
}

/// The token in one of a machine's saved logins.
fn saved_token(machine: &Machine, file: &str) -> String {
    text(
        &serde_json::from_str(&machine.world.read(machine.home.join("hub").join(file))).unwrap(),
        "token",
    )
}

/// A connection of the test's own. As a device, it answers each call with what it was sent.
async fn connect(hub: &Hub<'_>, token: &str, greeting: Value) -> pinfold_hub::Result<Rc<Peer>> {
    let echo =
        |hub: Rc<Peer>, call: pinfold_hub::Incoming| hub.answer(call.id, Ok(json!(call.args)));
    let greeting = serde_json::from_value(greeting)?;
    Ok(Login::new(&hub.url, token.into(), None)?.connect(greeting, echo).await?.0)
}

/// Waits until one request waits for this user, and gives it.
#[track_caller]
fn the_ask(user: &Machine) -> Value {
    wait_until("one request waits at the hub", || user.list("hub pending").len() == 1);
    user.list("hub pending").remove(0)
}

/// Checks the hub's copy of a machine's ledger as an auditor would, with the machine's public key alone, and gives its events.
fn verified_copy(user: &Machine, device: &Machine, name: &str) -> Vec<Value> {
    let key = user.home.join("key");
    let copy = user.home.join("copy");
    user.world.write(&key, device.line("audit key"));
    let last = || device.run("audit export").ok().stdout.lines().last().unwrap().to_owned();
    wait_until("the copy has caught up", || {
        user.run(&format!("hub ledger export {name}")).stdout.contains(&last())
    });
    let export = user.run(&format!("hub ledger export {name}")).ok();
    user.world.write(&copy, &export.stdout);
    user.run(&format!("audit verify {} --key {}", copy.display(), key.display())).ok();
    user.run(&format!("hub ledger verify {name}")).ok().says("intact");
    export.json_lines().split_off(1)
}

/// Where the hubs listen for machines in other network namespaces.
const BRIDGE: &str = "10.40.0.1";
const TLS: &str = "--tls-cert server.pem --tls-key server.key";

/// Gives the machine the address `BRIDGE`, and a certificate for it and for the loopback.
fn network(world: &World) {
    ip(&format!("address add {BRIDGE} dev lo"));
    let new = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -config /dev/null";
    let script = format!(
        "{new} -subj /CN=Team -keyout ca.key -out ca.pem -addext basicConstraints=critical,CA:true
         {new} -subj /CN=Hub -keyout server.key -out server.pem -CA ca.pem -CAkey ca.key -addext subjectAltName=IP:{BRIDGE},IP:127.0.0.1"
    );
    world.command("bash").args(["-ec", &script]).current_dir(&world.outside).run().ok();
}

fn trust(world: &World) -> String {
    format!("--ca {}/ca.pem", world.outside.display())
}

fn ip(commands: &str) {
    Command::new("ip").args(["-batch", "-"]).run_with_input(format!("{commands}\n")).ok();
}

/// A machine in a network namespace of its own, behind the link `name`, that has joined `hub` as a device of `owner`'s.
fn far_device<'a>(hub: &Hub, owner: &Machine<'a>, name: &str, number: u8) -> Machine<'a> {
    ip(&format!(
        "netns add {name}
         link add name {name} type veth peer name eth0 netns {name}
         address add 10.40.{number}.1/24 dev {name}
         link set dev {name} up"
    ));
    let inside = format!(
        "link set lo up\naddress add 10.40.{number}.2/24 dev eth0\nlink set eth0 up\nroute add default via 10.40.{number}.1\n"
    );
    Command::new("ip").args(["-n", name, "-batch", "-"]).run_with_input(inside).ok();
    let device = Machine { namespace: Some(name.into()), ..Machine::new(owner.world, name) };
    let token = owner.line(&format!("device add {name}"));
    device
        .with_input(&format!("device join --hub {} {}", hub.url, trust(owner.world)), &token)
        .ok();
    device
}

/// Two hubs with TLS on one PostgreSQL, and `admin`, who is logged in at the first.
fn far_hubs(world: &World) -> (Postgres<'_>, Hub<'_>, Hub<'_>, Machine<'_>) {
    network(world);
    let postgres = Postgres::start(world);
    let first = far_hub(world, 7401);
    let admin = Machine::new(world, "admin");
    let login =
        format!("login {} --user admin --setup {} {}", first.url, first.code(), trust(world));
    admin.with_input(&login, pinfold_testbed::hub::PASSWORD).ok();
    (postgres, first, far_hub(world, 7402), admin)
}

fn far_hub(world: &World, port: u16) -> Hub<'_> {
    Hub::with_flags(
        world,
        &format!("{BRIDGE}:{port}"),
        &format!("{TLS} --calls-per-second 1000000 --database {}", Postgres::URL),
    )
}
