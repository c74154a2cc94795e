//! One hub with 5,000 devices. The devices and the caller are sockets of this process, and a device answers at once,
//! so a whole round trip counts as the hub's.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::mem::MaybeUninit;
use std::net::TcpStream;
use std::time::{Duration, Instant};

use pinfold_testbed::World;
use pinfold_testbed::hub::{Hub, Postgres};
use rustix::event::{Timespec, epoll};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use serde_json::{Value, json};

use crate::measure::{Target, report};

const DEVICES: usize = 5000;
const SPAN: Duration = Duration::from_secs(5);
const PACE: f64 = 5000.0;

struct Socket(BufReader<TcpStream>);

impl Socket {
    fn log_in(hub: &Hub, token: &str) -> Self {
        let stream = TcpStream::connect(hub.url.trim_start_matches("http://")).unwrap();
        stream.set_nodelay(true).unwrap();
        let mut socket = Self(BufReader::new(stream));
        let upgrade = "GET /ws HTTP/1.1\r\nHost: hub\r\nUpgrade: websocket\r\nConnection: upgrade\r\n\
            Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: x\r\n\r\n";
        socket.0.get_ref().write_all(upgrade.as_bytes()).unwrap();
        (&mut socket.0).lines().find(|line| line.as_ref().unwrap().is_empty());
        socket.call("sys.connect", json!({ "protocol": 1, "token": token, "implements": "*" }));
        socket
    }

    fn send(&self, opcode: u8, text: &str) {
        let length = u16::try_from(text.len()).unwrap().to_be_bytes();
        let frame = [&[0x80 | opcode, 0xfe], &length[..], &[0; 4], text.as_bytes()].concat();
        self.0.get_ref().write_all(&frame).unwrap();
    }

    /// The next message, or nothing if the next frame is a ping.
    fn receive(&mut self) -> Option<Value> {
        let mut read = |length: usize| {
            let mut bytes = vec![0; length];
            self.0.read_exact(&mut bytes).unwrap();
            bytes
        };
        let head = read(2);
        let length = if head[1] < 126 { vec![0, head[1]] } else { read(2) };
        let payload = read(usize::from(length[0]) << 8 | usize::from(length[1]));
        if head[0] == 0x89 {
            self.send(0xa, "");
            return None;
        }
        let message: Value = serde_json::from_slice(&payload).unwrap();
        assert!(message["error"].is_null(), "{message}");
        Some(message)
    }

    fn call(&mut self, name: &str, args: Value) -> Value {
        self.send(1, &json!({ "id": 0, "call": name, "args": args }).to_string());
        std::iter::repeat_with(|| self.receive()).flatten().next().unwrap()["result"].take()
    }
}

/// Makes calls to one device after another while `may_send(sent, unanswered, elapsed)`, and gives the sorted round trips.
fn load(
    caller: &mut Socket,
    devices: &mut [Socket],
    may_send: impl Fn(usize, usize, Duration) -> bool,
) -> Vec<Duration> {
    let poll = epoll::create(epoll::CreateFlags::CLOEXEC).unwrap();
    for (number, socket) in (0..).zip(devices.iter().chain([&*caller])) {
        epoll::add(
            &poll,
            socket.0.get_ref(),
            epoll::EventData::new_u64(number),
            epoll::EventFlags::IN,
        )
        .unwrap();
    }
    let start = Instant::now();
    let mut sent = 0;
    let mut unanswered = HashMap::new();
    let mut trips = Vec::new();
    let mut events = [MaybeUninit::uninit(); 256];
    while start.elapsed() < SPAN || !unanswered.is_empty() {
        while start.elapsed() < SPAN && may_send(sent, unanswered.len(), start.elapsed()) {
            let args =
                format!(r#"{{"target":"d{}","command":"true"}}"#, sent * 7919 % devices.len());
            unanswered.insert(sent as u64, Instant::now());
            caller.send(1, &format!(r#"{{"id":{sent},"call":"shell.exec","args":{args}}}"#));
            sent += 1;
        }
        let wait = Timespec { tv_sec: 0, tv_nsec: 1_000_000 };
        for event in epoll::wait(&poll, &mut events, Some(&wait)).unwrap().0 {
            let socket = devices.get_mut(event.data.u64() as usize).unwrap_or(caller);
            loop {
                match socket.receive() {
                    Some(call) if call["call"].is_string() => {
                        socket.send(1, &format!(r#"{{"id":{},"result":{{}}}}"#, call["id"]))
                    }
                    Some(answer) => trips.push(
                        unanswered.remove(&answer["id"].as_u64().unwrap()).unwrap().elapsed(),
                    ),
                    None => {}
                }
                if socket.0.buffer().is_empty() {
                    break;
                }
            }
        }
    }
    trips.sort();
    trips
}

fn megabytes(hub: &Hub, field: &str) -> f64 {
    let status =
        std::fs::read_to_string(format!("/proc/{}/status", hub.daemon.process.id())).unwrap();
    let line = status.lines().find(|line| line.starts_with(field)).unwrap();
    line.split_whitespace().nth(1).unwrap().parse::<f64>().unwrap() / 1024.0
}

pub fn five_thousand_devices(world: &World) {
    let most_files = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: most_files, maximum: most_files }).unwrap();
    let _postgres = Postgres::start(world);
    for (name, port, database) in
        [("SQLite", 7401, None), ("PostgreSQL", 7402, Some(Postgres::URL))]
    {
        let hub = Hub::start(world, port, database);
        let token = hub.set_up().line("token create bench");
        let mut caller = Socket::log_in(&hub, &token);
        let idle = megabytes(&hub, "VmRSS");
        let add = |number| caller.call("sys.device.add", json!({ "device": format!("d{number}") }));
        let added: Vec<_> = (0..DEVICES).map(add).collect();
        let start = Instant::now();
        let mut devices = Vec::new();
        for some in added.chunks(1000) {
            devices
                .extend(some.iter().map(|it| Socket::log_in(&hub, it["token"].as_str().unwrap())));
            // Nobody reads the hub's pings yet, and it drops whoever stays silent.
            for socket in devices.iter().chain([&caller]) {
                socket.send(0xa, "");
            }
        }
        let logins = DEVICES as f64 / start.elapsed().as_secs_f64();

        let flat_out = |_, unanswered, _| unanswered < 64;
        let rate = |trips: Vec<Duration>| trips.len() as f64 / SPAN.as_secs_f64();
        let paced = load(&mut caller, &mut devices, |sent, unanswered, elapsed| {
            unanswered < 500 && (sent as f64) < elapsed.as_secs_f64() * PACE
        });
        let most = rate(load(&mut caller, &mut devices, flat_out));
        let held = megabytes(&hub, "VmRSS");

        let each = (held - idle) * 1024.0 / DEVICES as f64;
        let detail = format!(
            "the peak; {held:.0} MB after the load, {each:.1} kB a device; {logins:.0} logins a second"
        );
        report(
            &format!("Hub on {name}: memory with 5,000 devices"),
            megabytes(&hub, "VmHWM"),
            " MB",
            Target::AtMost(300.0),
            &detail,
        );
        let mut detail = "64 at a time, each signed into the ledger first".to_owned();
        if database.is_some() {
            let second = Hub::start(world, 7403, database);
            let mut far = Socket::log_in(&second, &token);
            let alone = load(&mut far, &mut devices, |_, unanswered, _| unanswered == 0);
            detail += &format!(
                "; from a second hub {:.0} a second, or {:.1?} for one alone",
                rate(load(&mut far, &mut devices, flat_out)),
                alone[alone.len() / 2]
            );
        }
        report(
            &format!("Hub on {name}: routed calls"),
            most,
            "/s",
            Target::AtLeast(5000.0),
            &detail,
        );
        let detail = format!(
            "the whole round trip at {:.0} calls a second; 99% within {:.1?}",
            rate(paced.clone()),
            paced[paced.len() * 99 / 100]
        );
        report(
            &format!("Hub on {name}: median added to a call"),
            paced[paced.len() / 2].as_secs_f64() * 1e3,
            " ms",
            Target::AtMost(2.0),
            &detail,
        );
    }
}
