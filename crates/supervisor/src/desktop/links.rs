//! Offering a URL from the run to the user's browser.

use std::process::Stdio;

use pinfold_policy::{Action, Effect, HostPattern, Kind, Request, Subject, Tier};
use pinfold_vault::Url;

use crate::trusted_host::TrustedHost;
use crate::{Warden, say};

pub(super) fn open(warden: &Warden, trusted_host: &TrustedHost, url: &str) -> Result<(), String> {
    let subject =
        subject_of(url).ok_or("only http and https URLs can be opened from inside a run")?;
    let effect = Effect::new(
        Action::DeskOpen,
        Kind::Tool,
        Tier::Privileged,
        "desk.open",
        "opens a page in your browser",
    );
    let allowed = warden.decide(Request::new(Action::DeskOpen, url), &[effect.about(subject)]);
    let url =
        &allowed.as_ref().map_err(|refusal| refusal.explanation.reason.clone())?.request().target;

    let mut browser = trusted_host.command("xdg-open").map_err(|error| error.to_string())?;
    let url = url.clone();
    browser.arg(&url).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    // It may last as long as the browser does.
    let mut browser = browser.spawn().map_err(|error| error.to_string())?;
    let _ = std::thread::Builder::new().spawn(move || {
        if !browser.wait().is_ok_and(|status| status.success()) {
            say(format_args!("no browser could be started; open this yourself: {url}"));
        }
    });
    Ok(())
}

/// `None` for a URL that a browser could read as leading to another host than we do.
fn subject_of(text: &str) -> Option<Subject> {
    let url = Url::parse(text).filter(|url| url.credential.is_none())?;
    let usual_port =
        [("http", 80), ("https", 443)].into_iter().find(|(scheme, _)| *scheme == url.scheme)?.1;
    let place: HostPattern = url
        .authority
        .parse()
        .ok()
        .filter(|_| text.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'\\'))?;
    Some(Subject {
        host: Some(place.exact_host()?.clone()),
        port: place.port().or(Some(usual_port)),
        ..Subject::default()
    })
}
