//! What reaches the hub's port: TLS, a proxy, and frames that are too large, malformed or too many.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use pinfold_hub::Code;
use pinfold_testbed::hub::{Hub, Machine, PASSWORD};
use pinfold_testbed::{Internet, Run};
use serde_json::json;

use super::{BRIDGE, TLS, connect, network, saved_token, trust};
use crate::world;

#[test]
fn cleartext_stays_on_the_loopback() {
    world(|world| {
        network(world);
        let address = format!("{BRIDGE}:7402");
        let person = Machine::new(world, "admin");
        person.run(&format!("hub serve --listen {address}")).fails().says("cleartext");
        let hub = Hub::with_flags(world, &address, TLS);
        let log_in = |url: &str, flags: &str| {
            person.with_input(
                &format!("login {url} --user admin --setup {} {flags}", hub.code()),
                PASSWORD,
            )
        };
        log_in(&format!("http://{address}"), "").fails().says("cleartext is refused");
        log_in(&address, "").fails().says("certificate");
        log_in(&address, &trust(world)).ok().says("https://");
        person
            .run(&format!("hub serve --listen 127.0.0.1:7403 --state {}", hub.state.display()))
            .fails()
            .says("another hub uses");

        let curl = |arguments: &str| {
            world.host(&format!(
                "curl -sSf --cacert {}/ca.pem {}/{arguments}",
                world.outside.display(),
                hub.url
            ))
        };
        curl("healthz").ok().prints("ok");
        curl("metrics").fails().says("401");
        let token =
            person.line("token create prometheus --role service --capabilities sys.metrics");
        curl(&format!("metrics --oauth2-bearer {token}"))
            .ok()
            .prints("pinfold_hub_calls_total{outcome=\"ok\"} 3\n");

        // A renewed certificate is taken up with no restart.
        super::ip(&format!("address del {BRIDGE}/32 dev lo"));
        network(world);
        curl("healthz").ok();
        person.run("hub whoami").fails().says("certificate");
    });
}

#[test]
fn behind_nginx_each_client_is_throttled_by_its_own_address() {
    world(|world| {
        let hub = Hub::with_flags(world, "127.0.0.1:7402", "--behind-proxy");
        let mut internet = Internet::start(world);
        let admin = hub.set_up();
        let docs = include_str!("../../../docs/hub-operations.md");
        let location = docs.split("```nginx\n").nth(1).unwrap().split("```").next().unwrap();
        internet.nginx(443, &format!("server {{ listen 203.0.113.20:443 ssl; {location} }}"));
        let log_in = |from: &str, password: &str| {
            let form = format!(
                "-d user=admin --data-urlencode 'password={password}' -H 'x-forwarded-for: 203.0.113.10'"
            );
            world
                .host(&format!("curl -s --interface {from} {form} https://nginx.test/api/login"))
                .ok()
        };
        for _ in 0..5 {
            log_in("10.9.9.9", "not the password").prints("does not accept");
        }
        log_in("10.9.9.9", PASSWORD).prints("too many attempts");
        log_in("203.0.113.10", PASSWORD).prints("pfh_");
        admin.with_input("login nginx.test --user admin", PASSWORD).ok().says("https://nginx.test");
        admin.run("hub whoami").ok().prints("user: admin");
        world
            .host("curl -s -H 'origin: https://no.test' -d x https://nginx.test/api/login")
            .prints("Origin");
    });
}

/// A WebSocket on which the test writes the frames.
fn raw_socket() -> TcpStream {
    let mut socket = TcpStream::connect("127.0.0.1:7402").unwrap();
    socket.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
    let upgrade = "GET /ws HTTP/1.1\r\nHost: hub\r\nUpgrade: websocket\r\nConnection: upgrade\r\nSec-WebSocket-Version: 13\r\nSec-WebSocket-Key: x\r\n\r\n";
    socket.write_all(upgrade.as_bytes()).unwrap();
    read_until(&mut socket, "\r\n\r\n");
    socket
}

fn read_until(socket: &mut TcpStream, text: &str) {
    let mut seen = Vec::new();
    let mut byte = [0];
    while !seen.ends_with(text.as_bytes()) {
        assert!(
            matches!(socket.read(&mut byte), Ok(1)),
            "no {text:?} in {:.2000}",
            String::from_utf8_lossy(&seen)
        );
        seen.extend(byte);
    }
}

/// The header of a masked text frame, with a mask of zeros.
fn header(length: usize) -> Vec<u8> {
    [&[0x81, 0xff][..], &(length as u64).to_be_bytes(), &[0; 4]].concat()
}

fn frame(text: &str) -> Vec<u8> {
    [header(text.len()), text.into()].concat()
}

#[test]
fn bad_frames_and_floods_are_refused_while_others_are_served() {
    world(|world| {
        let hub = Hub::with_flags(world, "127.0.0.1:7402", "");
        let admin = hub.set_up();
        let token = saved_token(&hub.add_user(&admin, "alice"), "login.json");
        let login = frame(
            &json!({ "id": 0, "call": "sys.connect", "args": { "protocol": 1, "token": token } })
                .to_string(),
        );
        let whoami = frame(r#"{"id":1,"call":"sys.whoami"}"#);
        let cases = [
            (false, header(17 << 10), "larger than 16 kB"),
            (false, whoami.clone(), "does not accept these credentials"),
            (
                false,
                frame(r#"{"id":1,"call":"sys.connect","args":{"protocol":2}}"#),
                "speaks protocol 1",
            ),
            (false, vec![0x81, 0x00], "malformed"),
            (true, header(17 << 20), "larger than 16 MB"),
            (true, frame("{"), "cannot read the message"),
            (
                true,
                frame(&format!(r#"{{"id":1,"call":"x","args":{}"#, "[".repeat(5000))),
                "recursion limit",
            ),
            (true, frame(&format!("[{}0]", "0,".repeat(200_000))), "over 100000 values"),
            (true, frame(r#"{"id":1,"call":"sys.whoani"}"#), "did you mean `sys.whoami`"),
            (true, frame(r#"{"id":1,"call":"fs.read","args":{"path":7}}"#), "needs `path`"),
            (true, [0x89, 0x80, 0, 0, 0, 0].repeat(150), "too many pings"),
        ];
        for (logs_in, bytes, refusal) in cases {
            let mut socket = raw_socket();
            if logs_in {
                socket.write_all(&login).unwrap();
                read_until(&mut socket, "alice");
            }
            socket.write_all(&bytes).unwrap();
            read_until(&mut socket, refusal);
        }

        let mut flood = raw_socket();
        flood.write_all(&login).unwrap();
        read_until(&mut flood, "alice");
        let mut writer = flood.try_clone().unwrap();
        let flooding = std::thread::spawn(move || {
            (0..20_000).take_while(|_| writer.write_all(&whoami.repeat(50)).is_ok()).count()
        });
        let other = async {
            let admin = connect(&hub, &saved_token(&admin, "login.json"), json!({})).await?;
            while !admin.call("sys.metrics", json!({})).await?.as_str().unwrap().contains("busy") {
                std::thread::sleep(Duration::from_millis(10));
            }
            // Refusals are dear, so guessing at objects is slow too.
            let bob = connect(
                &hub,
                &saved_token(&hub.add_user(&Machine::new(world, "admin"), "bob"), "login.json"),
                json!({}),
            )
            .await?;
            for _ in 0..5000 {
                if bob.call("account.remove", json!({ "user": "admin" })).await.unwrap_err().code
                    == Code::Busy
                {
                    return Ok(());
                }
            }
            panic!("refusals were never limited");
        };
        pinfold_hub::run(other).unwrap();
        assert!(flooding.join().unwrap() < 20_000, "the flood was not cut off");
        world.command("curl").args(["-sf", &format!("{}/healthz", hub.url)]).run().ok();
    });
}
