//! The gate: as a tunnel, and adding a credential beside nginx.

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::time::Duration;

use pinfold_testbed::{Internet, Output, Run, World};

use crate::measure::{Target, medians, report};

const MEGABYTES: u64 = 1000;
const DOWNLOAD: &str =
    "curl -fsS --http1.1 -o /dev/null -w '%{time_total}\n' https://nginx.test/large";
const LOGIN: &str = r#"-H "Authorization: Bearer $KEY""#;
const KEY: &str = "sk-bench-0123456789abcdefghijklmnopqrstuvwxyz";

/// nginx as the host, which wants the key under `/private`.
fn host(w: &World) -> Internet {
    let mut internet = Internet::start(w);
    fs::File::create(internet.directory.join("large"))
        .unwrap()
        .set_len(MEGABYTES * 1_000_000)
        .unwrap();
    let reply = format!(
        r#"if ($http_authorization != "Bearer {KEY}") {{ return 401; }} return 200 {};"#,
        "x".repeat(1024)
    );
    let server = format!("listen 203.0.113.20:443 ssl; root .; location /private {{ {reply} }}");
    internet.nginx(443, &format!("keepalive_requests 100000000; server {{ {server} }}"));
    internet
}

pub fn tunnel(w: &World) {
    let _internet = host(w);
    let flags = ["-q", "--allow-host", "nginx.test"];
    let took = |output: Output| Duration::from_secs_f64(output.ok().stdout.trim().parse().unwrap());
    let [inside, direct] =
        medians(9, [&mut || took(w.inside(&flags, DOWNLOAD)), &mut || took(w.host(DOWNLOAD))]);
    let speed = |time: Duration| MEGABYTES as f64 / time.as_secs_f64();
    let detail = format!("{:.0} MB/s against {:.0} direct", speed(inside), speed(direct));
    report(
        "TLS download through the gate",
        direct.div_duration_f64(inside),
        "×",
        Target::AtLeast(0.9),
        &detail,
    );
    let [peak, own] = peak_memory(w.contained(&flags, &format!("echo; {DOWNLOAD}; read")));
    report(
        "Supervisor's resident memory",
        peak,
        " MB",
        Target::AtMost(10.0),
        &format!("the peak in a 1 GB download; {own:.1} MB is its own, the rest shared code"),
    );
}

pub fn credential(w: &World) {
    let mut internet = host(w);
    internet.nginx(
        8443,
        &format!(
            r#"keepalive_requests 100000000;
            upstream host {{ server 203.0.113.20:443; keepalive 32; keepalive_requests 100000000; }}
            server {{ listen 203.0.113.20:8443 ssl; location / {{
                proxy_pass https://host; proxy_http_version 1.1; proxy_set_header Connection "";
                proxy_ssl_protocols TLSv1.3; proxy_set_header Authorization "Bearer {KEY}"; }} }}"#
        ),
    );
    let passphrase =
        ("PINFOLD_PASSPHRASE_FILE", w.write(w.outside.join("passphrase"), "correct horse battery"));
    w.command("pinfold")
        .args(["secret", "set", "KEY", "--host", "nginx.test"])
        .envs([passphrase.clone()])
        .run_with_input(KEY)
        .ok();
    let with_key = |script: &str| {
        let mut run = w.contained(&["-q", "--secret", "KEY", "--allow-host", "nginx.test"], script);
        run.envs([passphrase.clone()]);
        run
    };
    let load = |connections, port| {
        format!("wrk -t1 -c{connections} -d2s --latency {LOGIN} https://nginx.test:{port}/private")
    };

    let each = |output: Output| {
        Duration::from_secs_f64(1.0 / figure(output, "Requests/sec:").parse::<f64>().unwrap())
    };
    let [ours, nginx] = medians(
        7,
        [&mut || each(with_key(&load(16, 443)).run()), &mut || each(w.host(&load(16, 8443)))],
    );
    let detail = format!(
        "{:.0} requests a second against {:.0} for nginx",
        1.0 / ours.as_secs_f64(),
        1.0 / nginx.as_secs_f64()
    );
    report(
        "Adding a credential, 16 connections",
        nginx.div_duration_f64(ours),
        "×",
        Target::AtLeast(0.7),
        &detail,
    );

    let [ours, nginx, direct] = medians(
        3,
        [
            &mut || latency(with_key(&load(1, 443)).run()),
            &mut || latency(w.host(&load(1, 8443))),
            &mut || latency(w.host(&format!("KEY={KEY}; {}", load(1, 443)))),
        ],
    );
    let ours = ours.saturating_sub(direct);
    let nginx = nginx.saturating_sub(direct);
    let detail = format!("{ours:.0?} against {nginx:.0?} for nginx");
    report(
        "Latency that a credential adds",
        ours.div_duration_f64(nginx),
        "×",
        Target::AtMost(3.0),
        &detail,
    );

    let [small, large] = ["-r 0-9999999", ""]
        .map(|part| peak_memory(with_key(&format!("echo; {DOWNLOAD} {LOGIN} {part}; read")))[0]);
    let detail = format!("a peak of {large:.1} MB against {small:.1} MB for 10 MB");
    report("Memory to scrub a 1 GB response", large / small, "×", Target::AtMost(1.1), &detail);
}

/// What follows a label in wrk's report, in which every response must be a success.
fn figure(output: Output, label: &str) -> String {
    let report = output.ok().lacks("Non-2xx").lacks("Socket errors").stdout;
    report.lines().find_map(|line| line.trim().strip_prefix(label)).unwrap().trim().to_owned()
}

fn latency(output: Output) -> Duration {
    let median = figure(output, "50%");
    let (number, unit) = median.split_at(median.len() - 2);
    Duration::from_micros(if unit == "ms" { 1000 } else { 1 }).mul_f64(number.parse().unwrap())
}

/// The supervisor's peak in megabytes, between the two lines that its command prints before it reads its input.
/// Also what is not mapped from files, at the end.
fn peak_memory(mut run: Command) -> [f64; 2] {
    let mut run = run.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(run.stdout.take().unwrap()).lines();
    // The vault's key derivation, if it ran, is not the gate's.
    lines.next();
    fs::write(format!("/proc/{}/clear_refs", run.id()), "5").unwrap();
    lines.next().unwrap().unwrap();
    let status = fs::read_to_string(format!("/proc/{}/status", run.id())).unwrap();
    run.wait().unwrap();
    ["VmHWM:", "RssAnon:"].map(|label| {
        let kibibytes =
            status.lines().find_map(|line| line.strip_prefix(label)?.trim().strip_suffix(" kB"));
        kibibytes.unwrap().parse::<f64>().unwrap() * 1.024 / 1000.0
    })
}
