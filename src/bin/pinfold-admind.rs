//! The root daemon behind `pinfold admin`.

use std::error::Error;
use std::io::{self, Read, Write};
use std::process::ExitCode;

use pinfold_admin::daemon::{self, CHECK_PASSWORD, PAM_SERVICE};

const USAGE: &str = "\
The root daemon behind `pinfold admin`.

Usage: pinfold-admind install   Set it up as a systemd service and start it, or upgrade it
       pinfold-admind serve     What that service runs";

const PACKAGED: &[(&str, &str)] = &[
    (
        "/etc/systemd/system/pinfold-admind.service",
        include_str!("../../packaging/admin/pinfold-admind.service"),
    ),
    ("/etc/sysusers.d/pinfold-admin.conf", include_str!("../../packaging/admin/sysusers.conf")),
    ("/etc/tmpfiles.d/pinfold-admin.conf", include_str!("../../packaging/admin/tmpfiles.conf")),
    ("/etc/pam.d/pinfold-admin", include_str!("../../packaging/admin/pam")),
];

fn main() -> ExitCode {
    let arguments: Vec<_> =
        std::env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned()).collect();
    run(&arguments.iter().map(String::as_str).collect::<Vec<_>>()).unwrap_or_else(|error| {
        let _ = writeln!(io::stderr(), "pinfold-admind: {error}");
        ExitCode::FAILURE
    })
}

fn run(arguments: &[&str]) -> Result<ExitCode, Box<dyn Error>> {
    match arguments {
        ["serve"] => daemon::serve()?,
        ["install"] => {
            daemon::install(PACKAGED)?;
            writeln!(
                io::stderr(),
                "pinfold-admind is running; `pinfold admin list` shows what it can do"
            )?;
        }
        [CHECK_PASSWORD, user] => {
            let mut password = Vec::new();
            io::stdin().read_to_end(&mut password)?;
            if !pinfold_sandbox::pam_accepts(PAM_SERVICE, user, &password)? {
                return Ok(ExitCode::FAILURE);
            }
        }
        ["--version" | "-V"] => {
            writeln!(io::stdout(), "pinfold-admind {}", env!("CARGO_PKG_VERSION"))?
        }
        ["--help" | "-h"] => writeln!(io::stdout(), "{USAGE}")?,
        _ => {
            writeln!(io::stderr(), "{USAGE}")?;
            return Ok(ExitCode::from(2));
        }
    }
    Ok(ExitCode::SUCCESS)
}
