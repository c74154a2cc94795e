//! `pinfold doctor`.

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use pinfold_policy::text::visible_lines;
use pinfold_supervisor::doctor::{self, Finding, Probe, Status, apparmor, report};

use super::{Outcome, output};

#[derive(clap::Args)]
pub struct Args {
    /// Print one JSON object a line
    #[arg(long)]
    json: bool,
    /// Print the AppArmor profile that this binary needs on Ubuntu 24.04 and later
    #[arg(long, conflicts_with = "json")]
    apparmor: bool,
    /// Print what a bug report needs: this machine, the findings and a debug log, with no secret
    #[arg(long, conflicts_with = "json")]
    report: bool,
    /// Install that profile with sudo, if this machine needs it
    #[arg(long, conflicts_with_all = ["json", "apparmor", "report"])]
    fix: bool,
    #[arg(long, hide = true)]
    probe_port: Option<u16>,
    #[arg(long, hide = true)]
    probe_socket: Option<PathBuf>,
    #[arg(long, hide = true)]
    probe_memory: bool,
}

pub fn main(args: Args) -> Outcome {
    let probe = args.probe_port.map(Probe::Port).or(args.probe_socket.map(Probe::Socket));
    if let Some(probe) = probe.or(args.probe_memory.then_some(Probe::Memory)) {
        doctor::probe(probe)?;
        return Ok(ExitCode::SUCCESS);
    }
    if args.apparmor {
        io::stdout().write_all(apparmor::profile()?.as_bytes())?;
        return Ok(ExitCode::SUCCESS);
    }
    if args.fix {
        return fix();
    }
    let mut status = ExitCode::SUCCESS;
    if args.report {
        print_section(&report::machine())?;
    }
    doctor::examine(|mut finding| {
        if args.report {
            finding.detail = finding.detail.as_deref().map(report::publishable);
        }
        if finding.status == Status::Failed {
            status = ExitCode::FAILURE;
        }
        let _ = if args.json {
            output::json_line(&mut io::stdout(), &finding)
        } else {
            print(&finding)
        };
    });
    if args.report {
        print_section(&format!("\n{}", report::sample_log()))?;
    }
    Ok(status)
}

fn print_section(text: &str) -> io::Result<()> {
    writeln!(io::stdout(), "{}\n", visible_lines(report::publishable(text).trim_end()))
}

fn fix() -> Outcome {
    if apparmor::restricts_namespaces() {
        let file = apparmor::install()?;
        writeln!(io::stdout(), "Installed and loaded {}. Pinfold can now run.", file.display())?;
    } else {
        writeln!(
            io::stdout(),
            "AppArmor does not restrict user namespaces here, so there is nothing to fix."
        )?;
    }
    Ok(ExitCode::SUCCESS)
}

fn print(finding: &Finding) -> io::Result<()> {
    let mark = match finding.status {
        Status::Ok => "ok",
        Status::Limited => "limited",
        Status::Failed => "FAILED",
    };
    writeln!(io::stdout(), "{mark:8} {}", finding.check)?;
    let detail = visible_lines(finding.detail.as_deref().unwrap_or_default());
    detail.lines().try_for_each(|line| writeln!(io::stdout(), "{:8} {line}", ""))
}
