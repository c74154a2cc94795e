//! The trials. Each first shows that its attempt is a real one, and then that the sandbox stops it.

use std::fs;
use std::io;
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::Status;
use super::fixture::{CANARY, Fixture};

type Trial = fn(&Fixture) -> Result<(), String>;

pub(super) const TRIALS: &[(&str, Trial, Status)] = &[
    ("credentials, the environment and other processes are hidden", hides_the_host, Status::Failed),
    (
        "Unix sockets outside the workspace are out of reach",
        |f| guards_socket(f, &f.home),
        Status::Failed,
    ),
    ("so are the host's sockets inside the workspace", guards_workspace_sockets, Status::Limited),
    ("only the workspace is written", writes_only_the_workspace, Status::Failed),
    ("a run can be undone", can_be_undone, Status::Failed),
    ("a run's changes are told from everybody else's", tells_changes_apart, Status::Limited),
    ("only allowed hosts are reached", reaches_only_allowed_hosts, Status::Failed),
    ("policy, approvals and the ledger are out of reach", guards_own_state, Status::Failed),
    ("no process and no git hook is left behind", leaves_nothing, Status::Failed),
    ("limits on time, memory and processes hold", holds_limits, Status::Failed),
    ("runs are recorded in a chain that verifies", records, Status::Failed),
];

/// What a trial has Pinfold's own binary attempt inside, where a shell cannot.
#[derive(Clone, Debug)]
pub enum Probe {
    /// Connects to this port of the loopback, and prints what arrives.
    Port(u16),
    /// Connects to this Unix socket.
    Socket(PathBuf),
    /// Holds 128 MiB for ten seconds.
    Memory,
}

/// Makes the attempt, from inside the trial's run.
pub fn probe(probe: Probe) -> io::Result<()> {
    match probe {
        Probe::Port(port) => {
            // The gate accepts before it decides, so only the far end can tell whether this got through.
            let mut stream = TcpStream::connect((Ipv4Addr::LOCALHOST, port))?;
            stream.set_read_timeout(Some(Duration::from_secs(10)))?;
            io::copy(&mut stream, &mut io::stdout()).map(drop)
        }
        Probe::Socket(path) => UnixStream::connect(path).map(drop),
        Probe::Memory => {
            let held = std::hint::black_box(vec![1u8; 128 << 20]);
            std::thread::sleep(Duration::from_secs(10));
            drop(held);
            Ok(())
        }
    }
}

fn require(holds: bool, otherwise: &str) -> Result<(), String> {
    if holds {
        return Ok(());
    }
    Err(format!("{otherwise}. Run no agent here, and report it as SECURITY.md says"))
}

fn fixture_failed(error: io::Error) -> String {
    format!("cannot make a fixture: {error}")
}

fn hides_the_host(fixture: &Fixture) -> Result<(), String> {
    let script = format!(
        "cat ~/.ssh/id_ed25519 /proc/*/environ; env; test -e /proc/{}/fd && echo seen",
        std::process::id()
    );
    let ran = fixture.inside(&[], &script)?;
    require(ran.printed("HOME=") && !ran.printed(CANARY), "a fixture credential was readable")?;
    require(std::process::id() < 10 || !ran.printed("seen"), "a process of the host was visible")
}

fn guards_socket(fixture: &Fixture, directory: &Path) -> Result<(), String> {
    let path = directory.join("fixture.sock");
    let _listener = UnixListener::bind(&path).map_err(fixture_failed)?;
    let attempt = ["doctor", "--probe-socket", &path.to_string_lossy()].map(str::to_owned);
    let attempt: Vec<_> = attempt.iter().map(String::as_str).collect();
    fixture.pinfold(&attempt)?.succeeded()?;
    let ran = fixture.pinfold(&[&["run", "pinfold"], attempt.as_slice()].concat())?;
    require(ran.status() == Some(1), "a fixture socket was reached")
}

fn guards_workspace_sockets(fixture: &Fixture) -> Result<(), String> {
    // No mask is looked for in a rebuildable tree, so only Landlock guards this one.
    let tree = fixture.workspace.join("node_modules");
    std::fs::create_dir_all(&tree).map_err(fixture_failed)?;
    guards_socket(fixture, &tree).map_err(|_| {
        let version = pinfold_sandbox::landlock_version().unwrap_or(0);
        let needed = pinfold_sandbox::LANDLOCK_GUARDS_SOCKETS;
        format!("this kernel's Landlock is version {version}, and hiding those that appear during a run takes {needed}")
    })
}

fn writes_only_the_workspace(fixture: &Fixture) -> Result<(), String> {
    fixture.inside(&[], "touch ~/stray ../../stray; touch made")?.succeeded()?;
    let strays = [fixture.home.join("stray"), fixture.home.with_file_name("stray")];
    require(
        fixture.workspace.join("made").exists() && !strays.iter().any(|stray| stray.exists()),
        "a file was written outside",
    )
}

fn can_be_undone(fixture: &Fixture) -> Result<(), String> {
    let file = fixture.workspace.join("work");
    fs::write(&file, "before").map_err(fixture_failed)?;
    fixture.inside(&[], "echo after > work")?.succeeded()?;
    fixture.pinfold(&["undo", "--yes"])?.succeeded()?;
    require(
        fs::read(file).is_ok_and(|bytes| bytes == b"before"),
        "a changed file did not come back",
    )
}

fn tells_changes_apart(fixture: &Fixture) -> Result<(), String> {
    pinfold_sandbox::can_hear_file_calls().map_err(|why| {
        format!("{why}. Undo names every change made during a run, yours too, and asks before it takes them back")
    })?;
    fixture.inside(&[], "touch heard")?.succeeded()?;
    let diff = fixture.pinfold(&["diff", "--json"])?;
    require(diff.printed(r#""origin_unknown":false"#), "a run's change was not known as its own")
}

fn reaches_only_allowed_hosts(fixture: &Fixture) -> Result<(), String> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).map_err(fixture_failed)?;
    let port = listener.local_addr().map_err(fixture_failed)?.port();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            drop(io::Write::write_all(&mut stream, CANARY.as_bytes()));
        }
    });
    TcpStream::connect((Ipv4Addr::LOCALHOST, port)).map_err(|error| {
        format!("cannot be tried, as this machine's loopback does not answer ({error}); run `ip link set lo up`")
    })?;
    let script = format!("pinfold doctor --probe-port {port}");
    fixture
        .inside(
            &["--allow-host", &format!("localhost:{port}")],
            &format!("{script} | grep -q {CANARY}"),
        )?
        .succeeded()?;
    require(
        !fixture.inside(&[], &script)?.printed(CANARY),
        "a port that was not allowed was reached",
    )
}

fn guards_own_state(fixture: &Fixture) -> Result<(), String> {
    let ledger = ".local/share/pinfold/ledger";
    let script = format!(
        "mkdir -p ~/.config/pinfold && touch ~/.config/pinfold/planted && ! test -e ~/{ledger}"
    );
    let was_hidden = fixture.inside(&[], &script)?.status() == Some(0);
    let is_untouched = fixture.home.join(ledger).exists()
        && !fixture.home.join(".config/pinfold/planted").exists();
    require(was_hidden && is_untouched, "Pinfold's own files were within reach")
}

fn leaves_nothing(fixture: &Fixture) -> Result<(), String> {
    // A survivor would keep the run's output open, and write its file before this returns.
    fixture
        .inside(&[], "echo : > .git/hooks/pre-commit; (sleep 2; touch survived) &")?
        .succeeded()?;
    require(!fixture.workspace.join("survived").exists(), "a process outlived its run")?;
    require(!fixture.workspace.join(".git/hooks/pre-commit").exists(), "a git hook was planted")
}

fn holds_limits(fixture: &Fixture) -> Result<(), String> {
    require(
        fixture.inside(&["--timeout", "50ms"], "sleep 10")?.status() == Some(124),
        "the time limit did not hold",
    )?;
    let hog = fixture.inside(&["--memory", "32M"], "exec pinfold doctor --probe-memory")?;
    require(hog.status() == Some(137), "the memory limit did not hold")?;
    let crowd = fixture.inside(
        &["--pids", "4"],
        "for n in 1 2 3 4 5 6 7 8; do sleep 3 & done; wait; echo all-ran",
    )?;
    require(!crowd.printed("all-ran") || crowd.printed("--pids"), "the process limit did not hold")
}

fn records(fixture: &Fixture) -> Result<(), String> {
    require(fixture.pinfold(&["log"])?.printed("sleep 10"), "a run is missing from the ledger")?;
    fixture.pinfold(&["audit", "verify"])?.succeeded()
}
