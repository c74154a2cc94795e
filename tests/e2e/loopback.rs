//! Ports between the run's loopback and the host's.

use std::io::Write;
use std::net::{TcpListener, TcpStream};
use std::process::{Child, Stdio};

use pinfold_testbed::{Internet, World, wait_until};

use crate::{both_users, world};

/// Starts servers inside, which run until [`finish`].
fn serve(w: &World, flags: &[&str], servers: &[&str]) -> Child {
    w.write("index.html", "from inside");
    let script: String =
        servers.iter().map(|at| format!("python3 -m http.server {at} &>/dev/null & ")).collect();
    w.contained(flags, &format!("{script} read")).stdin(Stdio::piped()).spawn().unwrap()
}

fn finish(mut run: Child) {
    run.stdin.take().unwrap().write_all(b"\n").unwrap();
    assert!(run.wait().unwrap().success());
}

#[track_caller]
fn wait_for_page(w: &World, address: &str) {
    wait_until(address, || w.host(&format!("curl -s http://{address}")).stdout == "from inside");
}

#[test]
fn the_hosts_own_ports_are_reached_only_when_named() {
    both_users(|w| {
        let internet = Internet::start(w);
        let script = "for host in localhost 127.0.0.1 [::1] app.localhost; do curl -fsS http://$host:8080 || exit; done";
        w.inside(&[], script).exits(7).says("--allow-host localhost:8080");
        w.inside(&["--allow-host", "localhost:7007,*:*"], script).exits(7);
        assert!(internet.requests().is_empty());
        for named in ["localhost:8080", "127.0.0.1:8080", "localhost:*"] {
            w.inside(&["--allow-host", named], script).ok();
        }
        assert_eq!(internet.requests().len(), 12);
    });
}

#[test]
fn a_port_that_is_open_on_the_host_is_asked_about() {
    world(|w| {
        let internet = Internet::start(w);
        w.inside(&[], "curl -s localhost:9000").exits(7).lacks("pinfold");
        for (ask, lasting) in [("wait", ""), ("never", "--always")] {
            let retry = "until curl -fs localhost:8080; do sleep .1; done";
            let mut run = w.contained(&["--ask", ask, "--timeout", "60s"], retry).spawn().unwrap();
            w.approve("localhost:8080", lasting);
            assert!(run.wait().unwrap().success());
        }
        w.inside(&[], "curl -fs localhost:8080").ok();
        assert_eq!(internet.requests().len(), 3);
    });
}

#[test]
fn the_first_connection_to_a_port_of_the_host_waits_for_the_answer() {
    both_users(|w| {
        let internet = Internet::start(w);
        let flags = ["--ask", "wait", "--timeout", "60s"];
        for host in ["localhost", "127.0.0.1", "[::1]"] {
            let mut run = w.contained(&flags, &format!("curl -fs {host}:8080")).spawn().unwrap();
            w.approve("localhost:8080", "");
            assert!(run.wait().unwrap().success(), "a yes for once lets {host} through");
        }
        assert_eq!(internet.requests().len(), 3);

        w.write("index.html", "from inside");
        let own = "python3 -m http.server -b localhost 8080 & until ss -ltn | grep -q 8080; do sleep .1; done
            curl -s localhost:8080";
        w.inside(&flags, own).ok().prints("from inside");
        assert_eq!(w.pinfold(&["pending", "--json"]).stdout, "");
    });
}

#[test]
fn a_published_port_is_on_the_hosts_loopback_in_both_families() {
    both_users(|w| {
        let _internet = Internet::start(w);
        let run =
            serve(w, &["--publish", "3000,3001"], &["-b 127.0.0.1 3000", "-b ::1 3001", "3002"]);
        for address in ["127.0.0.1:3000", "[::1]:3000", "127.0.0.1:3001", "[::1]:3001"] {
            wait_for_page(w, address);
        }
        assert!(
            TcpStream::connect("203.0.113.10:3000").is_err()
                && TcpStream::connect("127.0.0.1:3002").is_err()
        );
        finish(run);
        w.inside(&["--publish", "3000"], "true").ok();
    });
}

#[test]
fn a_dev_server_is_offered_to_the_host_and_a_rule_or_grant_opens_it_unasked() {
    world(|w| {
        let run = serve(
            w,
            &["--ask", "wait", "--autonomy", "loose"],
            &["5432", "40000", "-b 127.0.0.1 5173"],
        );
        wait_until("the offer is made", || {
            w.pinfold(&["pending", "--json"]).stdout.contains("5173")
        });
        assert!(TcpStream::connect("127.0.0.1:5173").is_err());
        w.approve("localhost:5173", "--always");
        wait_for_page(w, "localhost:5173");
        finish(run);

        w.write("~/rule.yaml", "rules: [{ allow: net.publish, host: 'localhost:3000' }]");
        let run = serve(w, &["--policy", "../rule.yaml"], &["4000", "3000", "5173"]);
        for address in ["localhost:3000", "localhost:5173"] {
            wait_for_page(w, address);
        }
        assert!(TcpStream::connect("127.0.0.1:4000").is_err());
        finish(run);
        assert_eq!(w.pinfold(&["pending", "--json"]).ok().stdout, "");
    });
}

#[test]
fn a_port_that_cannot_be_published_stops_the_run() {
    world(|w| {
        let _busy = TcpListener::bind("[::1]:3000").unwrap();
        w.inside(&["--publish", "3000"], "touch started")
            .exits(125)
            .says("port 3000: another program");
        w.inside(&["--publish", "80"], "touch started").exits(125).says("from 1024");
        w.inside(&["--publish", "3001", "--allow-host", "localhost:3001"], "touch started")
            .exits(125)
            .says("--publish 3001");
        w.inside(&["--publish", "0"], "touch started").exits(2);
        assert!(!w.exists("started"));
    });
}
