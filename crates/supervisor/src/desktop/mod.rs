//! The user's desk, as far as a run gets to touch it: a browser, pasted images, and words of advice.

mod clipboard;
mod dropped;
mod links;

use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use pinfold_policy::text::shell_word;
use pinfold_sandbox::{Content, Inside, Mount};

use crate::control::{self, BINARY, Services};
use crate::location::Additions;
use crate::terminal::Terminal;
use crate::trusted_host::TrustedHost;
use crate::{Location, Warden, view};
use clipboard::Clipboard;

const BRIEFING: &str = "\
You are running inside Pinfold, a sandbox. You can write only the project and your own home and temporary \
directories; the user can undo your changes. Credentials in your environment are stand-ins that work as they are, on \
their own hosts. Other hosts, and actions that cannot be undone, need the user's approval: just try, and Pinfold asks \
them. If a request is refused or parked, do not look for a way around it. Go on with other work, and tell the user what \
you need: `pinfold approve ID` lets a parked request pass when you retry it, and a new run can be given --allow-host, \
--read, --write or --publish. You can install tools as usual, also with `sudo apt-get install`; they last for this \
project alone. sudo does nothing else, and there is no Docker; the user can start services outside. $PINFOLD_LEFT_OUT \
names the user's variables that you lack.
";

const NO_DOCKER: &str = "#!/bin/sh
echo 'docker: not available inside Pinfold, since its socket gives root on the host.' >&2
echo 'Start the services outside the run, and reach them here with --allow-host localhost:PORT.' >&2
exit 1
";
const BROWSERS: [&str; 3] = ["chromium", "chromium-browser", "google-chrome"];
const LONGEST_REQUEST: u64 = 8192;

pub(crate) struct Desktop {
    was_briefed: Arc<AtomicBool>,
}

impl Desktop {
    /// Puts the programs that stand in for the desk's own first on `PATH`.
    pub fn add_to_sandbox(has_terminal: bool, additions: &mut Additions) {
        let mut shim = |name: &str, script: String| {
            let path = std::path::Path::new(BINARY).with_file_name(name);
            additions
                .mounts
                .push(Mount::new(path, Content::File { bytes: script.into(), mode: 0o555 }));
        };
        let calling =
            |service: &str| format!("#!/bin/sh\nexec {BINARY} desk {service} -- \"$@\"\n");
        shim("docker", NO_DOCKER.into());
        shim("xdg-open", calling("open"));
        for name in ["xclip", "wl-paste"].into_iter().filter(|_| has_terminal) {
            shim(name, calling("paste"));
        }
        // Chromium's own sandbox needs a user namespace, which a run cannot create.
        for (name, real) in
            BROWSERS.iter().filter_map(|name| Some((name, view::locate(name.as_ref())?)))
        {
            shim(
                name,
                format!(
                    "#!/bin/sh\nexec {} --no-sandbox \"$@\"\n",
                    shell_word(&real.to_string_lossy())
                ),
            );
        }
        additions.set("PUPPETEER_DANGEROUS_NO_SANDBOX", "true");
    }

    pub fn offer(
        location: &Location,
        warden: &Warden,
        terminal: Option<&Arc<Terminal>>,
        sandbox: Inside,
        services: &mut Services,
    ) -> Self {
        let trusted_host = TrustedHost::new(location, warden.policy());
        let warden = warden.clone();
        let browser = trusted_host.clone();
        services.offer("open", move |stream| {
            answer(stream, |url| links::open(&warden, &browser, url).map(|()| Vec::new()))
        });

        if let Some(terminal) = terminal {
            let clipboard = Arc::new(Clipboard::default());
            let keys = clipboard.clone();
            let files = trusted_host.clone();
            terminal.filter_keys(Box::new(move |typed| {
                keys.note(typed);
                dropped::copy_in(typed, &files, &sandbox);
            }));
            services.offer("paste", move |stream| {
                answer(stream, |wanted| clipboard.paste(&trusted_host, wanted))
            });
        }

        let was_briefed = Arc::new(AtomicBool::new(false));
        let briefed = was_briefed.clone();
        services.offer("briefing", move |stream| {
            briefed.store(true, Ordering::Relaxed);
            answer(stream, |_| Ok(BRIEFING.into()))
        });
        Self { was_briefed }
    }

    /// An agent's hook asks for the briefing as its session starts, which shows that the hook is in place.
    pub fn was_briefed(&self) -> bool {
        self.was_briefed.load(Ordering::Relaxed)
    }
}

/// An answer is `+` and its content, or `-` and the reason that there is none.
fn answer(
    mut stream: UnixStream,
    serve: impl FnOnce(&str) -> Result<Vec<u8>, String>,
) -> io::Result<()> {
    let request = io::read_to_string((&stream).take(LONGEST_REQUEST))?;
    let (sign, content) =
        serve(&request).map_or_else(|reason| (b"-", reason.into()), |content| (b"+", content));
    stream.write_all(sign).and_then(|()| stream.write_all(&content))
}

/// From inside a run: asks the desk for something.
pub fn call(service: &str, request: &str) -> io::Result<Vec<u8>> {
    let mut stream = control::call(service)?;
    stream.write_all(request.as_bytes())?;
    stream.shutdown(Shutdown::Write)?;
    let mut sign = [0];
    let mut content = Vec::new();
    stream.read_exact(&mut sign)?;
    stream.read_to_end(&mut content)?;
    if sign == *b"+" {
        Ok(content)
    } else {
        Err(io::Error::other(String::from_utf8_lossy(&content)))
    }
}
