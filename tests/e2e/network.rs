//! Which hosts a run reaches, and what it is told about the rest.

use std::io::Read;
use std::net::TcpListener;
use std::process::Stdio;

use pinfold_testbed::{Internet, Run, wait_until};

use crate::{both_users, world};

const HELLO: &str = "hello from the mock";
const OK: &[&str] = &["--allow-host", "ok.test"];

/// A script that sends `text` (as `printf` reads it) to a port, and prints the answer.
pub fn talk(host: &str, port: u16, text: &str) -> String {
    format!("exec 3<>/dev/tcp/{host}/{port} && printf '{text}' >&3 && cat <&3")
}

#[test]
fn an_allowed_host_is_reached_with_no_settings_and_logged() {
    both_users(|w| {
        let internet = Internet::start(w);
        let script = "env -i /usr/bin/curl -fsS http://ok.test/plain https://OK.test./tls; ! env | grep -i proxy";
        w.inside(OK, script).ok().prints(HELLO).says("1 host reached");
        assert_eq!(internet.seen("request").len(), 2);
        w.pinfold(&["log", "--json"]).prints("ok.test:443").prints("ok.test:80");
    });
}

#[test]
fn tls_is_spliced_unless_there_is_a_reason_to_open_it() {
    world(|w| {
        let _internet = Internet::start(w);
        w.inside(OK, "curl -fsv https://ok.test").ok().says("issuer: CN=Company");
    });
}

#[test]
fn a_refusal_explains_itself_and_nothing_leaves() {
    both_users(|w| {
        let internet = Internet::start(w);
        for url in
            ["http://marker.no.test", "https://marker.no.test", "--http1.1 https://marker.no.test"]
        {
            w.inside(OK, &format!("curl -sS --fail-with-body {url}"))
                .exits(22)
                .prints("is not an allowed host")
                .prints("--allow-host marker.no.test")
                .says("--allow-host marker.no.test");
        }
        w.inside(&["-q"], "git ls-remote https://no.test/repo")
            .fails()
            .says("--allow-host no.test");
        w.inside(&["-q"], "ssh no.test").fails().says("--allow-host no.test:22");
        w.inside(
            &["-q"],
            "python3 -c 'import urllib.request as r; r.urlopen(\"https://no.test\")'",
        )
        .says("--allow-host no.test");
        assert!(internet.seen("lookup").is_empty() && internet.requests().is_empty());

        w.inside(&["--allow-host", "marker.no.test"], "curl -fsS http://marker.no.test").ok();
        assert_eq!(internet.seen("lookup")[0]["name"], "marker.no.test");
    });
}

#[test]
fn names_match_by_whole_labels_and_ports() {
    world(|w| {
        let internet = Internet::start(w);
        let urls = "ok.test a.ok.test a.b.ok.test notok.test ok.test.no.test ok.test:8080 other.test other.test:8080";
        let script = format!("for url in {urls}; do curl -s http://$url/; done");
        w.inside(&["--allow-host", "*.ok.test,other.test:8080"], &script)
            .says("--allow-host ok.test:8080");
        assert_eq!(
            internet.requests(),
            ["GET a.ok.test/", "GET a.b.ok.test/", "GET other.test:8080/"]
        );

        w.write("~/none.yaml", "sandbox: { allow_network: [] }");
        w.inside(&["--policy", "../none.yaml"], "curl -fsS http://ok.test").exits(22);
    });
}

#[test]
fn any_protocol_passes_on_an_allowed_port_whoever_speaks_first() {
    world(|w| {
        let _internet = Internet::start(w);
        let script = r#"python3 - <<'END'
import os, socket, threading
for port, greeting in (7007, b""), (2525, b"220 ready\r\n"):
    s = socket.create_connection(("ok.test", port))
    f = s.makefile("rb")
    assert f.read(len(greeting)) == greeting
    s.sendall(b"ping")
    assert f.read(4) == b"ping"
    data = os.urandom(20_000_000)
    threading.Thread(target=lambda: (s.sendall(data), s.shutdown(socket.SHUT_WR))).start()
    assert f.read() == data + b"bye\n"
END"#;
        w.inside(&["--allow-host", "ok.test:7007,ok.test:2525"], script).ok();
    });
}

#[test]
fn what_a_command_writes_just_before_it_exits_is_delivered() {
    world(|w| {
        let internet = Internet::start(w);
        w.inside(&["--allow-host", "ok.test:7007"], "echo last words >/dev/tcp/ok.test/7007").ok();
        wait_until("the host has it", || {
            internet.seen("raw-data").iter().any(|it| it["size"] == 11)
        });
    });
}

#[test]
fn every_port_and_address_is_decided_and_named_in_the_summary() {
    world(|w| {
        let internet = Internet::start(w);
        for (host, flag) in [
            ("no.test", "no.test:7007"),
            ("203.0.113.10", "203.0.113.10:7007"),
            ("2001:db8::10", "[2001:db8::10]:7007"),
        ] {
            let script = format!("exec 3<>/dev/tcp/{host}/7007 && echo ping >&3 && head -1 <&3");
            w.inside(&[], &script).fails().lacks("ping\n").says("--allow-host").says(flag);
            let before = internet.seen("raw").len();
            w.inside(&["--allow-host", flag], &script).ok().prints("ping");
            assert_eq!(internet.seen("raw").len(), before + 1);
        }
        assert_eq!(internet.seen("raw").len(), 3);
    });
}

#[test]
fn a_connection_waits_for_a_person_and_then_goes_ahead() {
    world(|w| {
        let _internet = Internet::start(w);
        let script = "exec 3<>/dev/tcp/no.test/2525 && head -1 <&3";
        let run = w.contained(&["--ask", "wait"], script).stdout(Stdio::piped()).spawn().unwrap();
        w.approve("no.test:2525", "");
        assert_eq!(run.wait_with_output().unwrap().stdout, b"220 ready\r\n");
    });
}

#[test]
fn hosts_are_reached_over_whichever_family_answers() {
    world(|w| {
        let internet = Internet::start(w);
        w.inside(
            &["--allow-host", "six.test,half.test"],
            "curl -fsS https://six.test/six && curl -fsS https://half.test/half",
        )
        .ok();
        assert_eq!(internet.request("/six")["address"], "2001:db8::10");
        assert_eq!(internet.request("/half")["address"], "203.0.113.10");
    });
}

#[test]
fn a_private_address_needs_a_rule_that_names_the_host() {
    world(|w| {
        let internet = Internet::start(w);
        w.write("~/public.yaml", "sandbox: { allow_network: true }");
        for (host, address) in
            [("inner.ok.test", "10.9.9.9"), ("loop.ok.test", "127.0.0.1"), ("10.9.9.9", "10.9.9.9")]
        {
            let script = format!("curl -sS --fail-with-body http://{host}/{host}");
            let before = internet.requests().len();
            for wide in [["--allow-host", "*.ok.test,*"], ["--policy", "../public.yaml"]] {
                w.inside(&wide, &script).exits(22).prints(&format!("private address {address}"));
            }
            assert_eq!(internet.requests().len(), before);
            w.inside(&["--allow-host", host], &script).ok();
        }
        w.inside(&["--policy", "../public.yaml"], "curl -fsS https://other.test:8443").ok();
    });
}

#[test]
fn the_name_dialled_the_server_name_and_the_host_header_must_agree() {
    world(|w| {
        let internet = Internet::start(w);
        let flags = ["--allow-host", "ok.test,ok.test:8080,ok.test:8443"];
        let second = r"GET /first HTTP/1.1\r\nHost: ok.test\r\n\r\nGET / HTTP/1.1\r\nHost: no.test\r\nConnection: close\r\n\r\n";
        for script in [
            "curl -sS --connect-to no.test:443:ok.test:443 https://no.test",
            "curl -sS --connect-to no.test:443:ok.test:8443 https://no.test",
            "curl -sS -H 'Host: no.test' http://ok.test:8080",
            "curl -sS --request-target http://no.test/ http://ok.test",
            &talk("ok.test", 80, second),
        ] {
            w.inside(&flags, script).prints("names no.test");
        }
        w.inside(
            OK,
            &talk(
                "ok.test",
                80,
                r"GET / HTTP/1.1\r\nHost: ok.test\r\nHost: no.test\r\nConnection: close\r\n\r\n",
            ),
        )
        .prints("two Host");
        w.inside(OK, &talk("ok.test", 443, r"\0\1\2\n")).says("spoke neither");
        assert_eq!(internet.requests(), ["GET ok.test/first"]);
    });
}

#[test]
fn datagrams_go_nowhere() {
    world(|w| {
        let internet = Internet::start(w);
        let script = r"for to in 127.0.0.1 203.0.113.10 ok.test; do
            printf '\0\1\1\0\0\1\0\0\0\0\0\0\6marker\4test\0\0\20\0\1' >/dev/udp/$to/53; done; getent hosts marker.test";
        w.inside(&["--allow-host", "localhost:53,*:*"], script).ok().prints("28.18.");
        assert!(internet.seen("lookup").is_empty());
        w.host(script);
        wait_until("the same script is heard from outside", || !internet.seen("lookup").is_empty());
    });
}

#[test]
fn servers_inside_keep_their_ports() {
    world(|w| {
        let _internet = Internet::start(w);
        let serve = |address| {
            format!(
                "python3 -m http.server -b {address} 8080 2>/dev/null & until curl -fs localhost:8080 >/dev/null; do sleep .1; done"
            )
        };
        let flags = ["--allow-host", "ok.test:8080", "--timeout", "60s"];
        w.inside(&flags, &format!("{}; curl -fsS ok.test:8080", serve("127.0.0.1")))
            .ok()
            .prints(HELLO);
        w.inside(&flags, &format!("{}; curl -fsS ok.test:8080", serve("0.0.0.0")))
            .exits(7)
            .says("bind it to 127.0.0.1");
    });
}

#[test]
fn a_host_that_is_down_looks_down() {
    world(|w| {
        let _internet = Internet::start(w);
        let flags = ["--allow-host", "missing.test,localhost:9000"];
        w.inside(&flags, "curl -sS https://missing.test").prints("cannot find missing.test");
        w.inside(&flags, "curl -sS http://localhost:9000")
            .fails()
            .says("cannot connect to localhost:9000");

        let server = TcpListener::bind("127.0.0.1:9000").unwrap();
        std::thread::spawn(move || {
            let (mut client, _) = server.accept().unwrap();
            client.read_exact(&mut [0]).unwrap();
        });
        // Closing with bytes unread is a reset, which must not arrive as a clean end.
        w.inside(&flags, &talk("localhost", 9000, r"\0\0\0\0")).fails().says("reset");
    });
}

#[test]
fn the_users_proxy_carries_web_traffic_and_its_password_stays_outside() {
    world(|w| {
        let internet = Internet::start(w);
        let flags = ["--allow-host", "*.ok.test,other.test,ok.test:7007"];
        let behind = |proxy: &str, script: &str| {
            let variables = [
                ("HTTPS_PROXY", proxy),
                ("http_proxy", proxy),
                ("NO_PROXY", "example.com, .other.test"),
            ];
            w.contained(&flags, script).envs(variables).run()
        };
        let script = "curl -fsS https://hidden.ok.test http://hidden.ok.test/x https://other.test && : </dev/tcp/ok.test/7007; env";
        behind("http://me:p%40ss@localhost:3128", script).ok().lacks("p%40ss");
        behind("socks5h://me:p%40ss@localhost:1080", script).ok();
        behind("http://me:p%40ss@localhost:3128", "curl -s https://no.test https://inner.ok.test")
            .prints("private address");
        let targets: Vec<_> =
            internet.seen("proxy").iter().map(|it| it["target"].clone()).collect();
        assert_eq!(
            targets,
            [
                "hidden.ok.test:443",
                "http://hidden.ok.test/x",
                "hidden.ok.test:443",
                "hidden.ok.test:80"
            ]
        );
        assert_eq!(internet.requests().len(), 6);

        behind("http://me:wrong@localhost:3128", "curl -s https://hidden.ok.test")
            .prints("$HTTPS_PROXY")
            .prints("407")
            .lacks("wrong");
        behind("localhost:9", "curl -s https://hidden.ok.test").prints("cannot be reached");
        behind("gopher://me:wrong@localhost", "true")
            .exits(125)
            .says("$HTTPS_PROXY")
            .lacks("wrong");
    });
}

#[test]
fn a_company_authority_counts_inside_and_at_the_gate() {
    world(|w| {
        let internet = Internet::start_untrusted(w);
        w.write("~/opened.yaml", "rules: [{ deny: net.request, host: other.test, method: PUT }]");
        let flags = ["--allow-host", "ok.test,other.test", "--policy", "../opened.yaml"];
        w.inside(&flags, "curl -sS https://ok.test").exits(60);
        w.inside(&flags, "curl -sS https://other.test")
            .prints("nothing was sent")
            .prints("SSL_CERT_FILE");
        assert!(internet.requests().is_empty());

        let both = w.read(internet.authority()) + &w.read(internet.directory.join("authority.key"));
        let file = w.write("~/company.pem", format!("\u{feff}{}", both.replace('\n', "\r\n")));
        let script = "curl -fsS https://ok.test https://other.test && node -e 'fetch(`https://ok.test`)' && cat $SSL_CERT_FILE $NODE_EXTRA_CA_CERTS";
        for variable in ["SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS"] {
            w.contained(&flags, script).env(variable, &file).run().ok().lacks("PRIVATE KEY");
        }
        assert_eq!(internet.requests().len(), 6);
        for (file, problem) in
            [("/absent.pem", "No such file"), ("/etc/passwd", "no PEM certificate")]
        {
            w.contained(&[], "true")
                .env("SSL_CERT_FILE", file)
                .run()
                .ok()
                .says("from SSL_CERT_FILE")
                .says(problem);
        }
    });
}

#[test]
fn an_authority_that_a_run_can_write_counts_only_inside() {
    world(|w| {
        let internet = Internet::start_untrusted(w);
        w.write("~/opened.yaml", "rules: [{ deny: net.request, host: other.test, method: PUT }]");
        let flags = ["--allow-host", "ok.test,other.test", "--policy", "../opened.yaml"];
        let file = w.write("certs/dev.pem", w.read(internet.authority()));
        w.host("ln -s project/certs/dev.pem ~/linked.pem").ok();
        for named in [file, "certs/dev.pem".into(), w.path("~/linked.pem")] {
            let run = |script| w.contained(&flags, script).env("SSL_CERT_FILE", &named).run();
            run("curl -fsS https://ok.test").ok();
            run("curl -sS https://other.test").prints("nothing was sent");
        }
        let mut run = w.contained(&flags, "curl -sS https://other.test");
        run.env("SSL_CERT_DIR", w.path("certs")).run().prints("nothing was sent");
        assert_eq!(internet.requests(), ["GET ok.test/"; 3]);
    });
}

#[test]
fn java_trust_stores_of_both_formats_keep_their_entries_and_gain_the_runs() {
    world(|w| {
        let internet = Internet::start(w);
        w.make_directory("~/jdk/lib/security");
        let convert = format!(
            "openssl pkcs12 -export -nokeys -certpbe NONE -nomac -passout pass: -in {} -out ~/jdk/lib/security/cacerts",
            internet.authority().display()
        );
        w.host(&convert).ok();
        let list = |store: &str| {
            format!("keytool -list -v -storepass changeit -keystore {store} | grep ^Owner")
        };
        let mut run = w.contained(&[], &list("~/jdk/lib/security/cacerts"));
        run.env("JAVA_HOME", w.path("~/jdk")).run().prints("CN=Company").prints("Pinfold gate");

        let system = list("/etc/ssl/certs/java/cacerts");
        let outside = w.host(&system).ok().lacks("Pinfold").stdout.lines().count();
        assert_eq!(
            w.inside(&[], &system).prints("Pinfold gate").stdout.lines().count(),
            outside + 1
        );
    });
}

#[test]
fn a_flood_of_connections_is_served_or_turned_away_and_the_gate_lives_on() {
    world(|w| {
        let _internet = Internet::start(w);
        let script = r#"python3 - <<'END' && curl -fsS https://ok.test
import os, resource, socket
resource.setrlimit(resource.RLIMIT_NOFILE, (4096, 4096))
idle = [socket.create_connection(("ok.test", 443)) for _ in range(1500)]
for junk in b"\x16\x03\x01\xff\xff" + os.urandom(70000), b"GET /" + b"a" * 2_000_000, b"GET / HTTP/1.1\r\n" + b"a: b\r\n" * 400_000:
    for port in 80, 443:
        with socket.create_connection(("ok.test", port)) as s:
            try:
                s.sendall(junk)
                assert b" 200 " not in s.recv(100)
            except ConnectionError:
                pass
for size in range(600):
    socket.socket(type=socket.SOCK_DGRAM).sendto(os.urandom(size), ("127.0.0.1", 53))
END"#;
        let mut run = w.command("prlimit");
        run.args(["--nofile=1024:4096", "pinfold", "run"])
            .args(OK)
            .args(["bash", "-c", script])
            .run()
            .ok()
            .prints(HELLO);
    });
}
