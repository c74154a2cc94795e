//! One request that has to wait holds up no other.

use std::collections::HashSet;
use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};

use pinfold_testbed::{Internet, wait_until};

use crate::world;

/// A program that is followed line by line.
struct Stepped(Child);

impl Stepped {
    fn start(command: &mut Command) -> Self {
        Self(command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap())
    }

    /// Sends a line, and returns the one that the program answers with.
    fn step(&mut self, line: &str) -> String {
        writeln!(self.0.stdin.as_mut().unwrap(), "{line}").unwrap();
        let mut answer = String::new();
        BufReader::new(self.0.stdout.as_mut().unwrap()).read_line(&mut answer).unwrap();
        answer.trim().into()
    }

    fn finish(mut self) {
        assert!(self.0.wait().unwrap().success());
    }
}

const BESIDE_THE_LEDGER: &str = r#"
import socket, time
def ping():
    echo.sendall(b"ping\n")
    return echo.recv(5).decode().strip()
def request(host):
    connection = socket.create_connection((host, 80))
    connection.sendall(f"GET / HTTP/1.1\r\nHost: {host}\r\n\r\n".encode())
    return connection
input()
echo = socket.create_connection(("ok.test", 7007))
print(ping())
input()
waiting = [request("ok.test"), request("no.test")]
time.sleep(0.3)
socket.gethostbyname("other.test")
print(ping())
input()
print(*(it.recv(12).decode()[9:] for it in waiting))
"#;

#[test]
fn open_connections_go_on_while_another_process_holds_the_ledger() {
    world(|w| {
        let internet = Internet::start(w);
        w.write("client.py", BESIDE_THE_LEDGER);
        let flags = ["--allow-host", "ok.test,ok.test:7007"];
        let mut run = Stepped::start(&mut w.contained(&flags, "python3 -u client.py"));
        assert_eq!(run.step(""), "ping");

        let ledger = w.path("~/.local/share/pinfold/ledger/ledger.db");
        assert!(ledger.exists());
        let mut holder =
            Stepped::start(w.command("sqlite3").args(["-cmd", ".timeout 9000"]).arg(ledger));
        assert_eq!(holder.step("BEGIN IMMEDIATE; SELECT 'locked';"), "locked");
        assert_eq!(run.step(""), "ping");
        assert!(internet.requests().is_empty(), "a request left before it was recorded");
        holder.finish();

        // Had the echo waited for the lock, the first request would have given up on its record by now.
        assert_eq!(run.step(""), "200 403");
        run.finish();
    });
}

#[test]
fn a_name_is_found_while_many_lookups_get_no_answer() {
    const SILENT: usize = 80;
    world(|w| {
        let internet = Internet::start(w);
        let mut resolver = File::options().append(true).open("/etc/resolv.conf").unwrap();
        writeln!(resolver, "\noptions timeout:30 attempts:5").unwrap();
        let script = format!(
            "for n in $(seq {SILENT}); do exec {{waiting}}<>/dev/tcp/silent$n.ok.test/80; done
             read; curl -fsS https://ok.test"
        );
        let flags = ["--allow-host", "ok.test,*.ok.test", "--timeout", "120s"];
        let mut run = Stepped::start(&mut w.contained(&flags, &script));
        wait_until("all the lookups are under way", || {
            let lookups = internet.seen("lookup");
            lookups.iter().map(|it| it["name"].as_str()).collect::<HashSet<_>>().len() == SILENT
        });
        assert_eq!(run.step(""), "hello from the mock");
        run.finish();
    });
}
