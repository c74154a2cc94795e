//! Showing what a preview did, and asking whether the workspace should have it.

use std::io::{self, BufWriter, Write};

use pinfold_ledger::{Event, Kind};
use pinfold_policy::text::visible;
use pinfold_policy::{Action, Effect, Request, Tier};
use pinfold_undo::{Form, Item, Preview, Session, Style};

use super::RECORDED_PATHS;
use crate::{Ask, RunError, Warden, confirm, has_colour, say};

pub fn put_to_user(session: &Session, warden: &Warden, ask: &Ask) -> Result<(), RunError> {
    let preview = session.preview()?;
    let items = preview.diff.items();
    let of_config = (!preview.config_keys.is_empty()).then(|| "git's config changed".to_owned());
    let Some(headline) = preview.diff.headline(&items).or(of_config) else {
        say("the preview changed nothing");
        return Ok(());
    };
    show(&preview, &items).map_err(RunError::system("show the preview"))?;
    let is_approved = match ask {
        Ask::Terminal(_) => {
            confirm(&format!("pinfold: in the preview, {headline}. Apply that?")).unwrap_or(false)
        }
        Ask::Wait => is_approved_elsewhere(warden, &headline, &items),
        Ask::Never => false,
    };
    let verdict = if is_approved { "allow" } else { "deny" };
    warden.record(Event::new(Kind::Approval, "files.preview", &headline).verdict(verdict))?;
    if is_approved {
        return Ok(session.approve(&preview)?);
    }
    say(match ask {
        Ask::Never => {
            "nothing was applied, as nobody could be asked; run it in a terminal, or with --ask wait"
        }
        Ask::Terminal(_) | Ask::Wait => "nothing was applied",
    });
    Ok(())
}

fn show(preview: &Preview, items: &[Item]) -> io::Result<()> {
    let mut out = BufWriter::new(io::stderr());
    let style =
        Style { colour: has_colour(&io::stderr()), form: Form::Patches, git: false, refs: true };
    preview.diff.write(&mut out, items, style)?;
    for key in &preview.config_keys {
        writeln!(out, "git config: {}", visible(key))?;
    }
    out.flush()
}

fn is_approved_elsewhere(warden: &Warden, headline: &str, items: &[Item]) -> bool {
    let files = items.iter().filter(|item| item.is_listed()).map(Item::line);
    let request = Request::new(
        Action::FsWrite,
        format!("the preview of run {}", warden.run().unwrap_or_default()),
    )
    .with("changes", files.take(RECORDED_PATHS).collect::<Vec<_>>().join("\n"));
    let kind = pinfold_policy::Kind::Ordinary;
    let reason = format!("applies a preview in which {headline}");
    let effect = Effect::new(Action::FsWrite, kind, Tier::Dangerous, "preview.apply", reason);
    say("waiting for `pinfold approve` or the console; `pinfold pending` has the id");
    // A rule that allows writes is no yes to this preview.
    warden.decide(request, &[effect]).is_ok_and(|allowed| !allowed.approvals().is_empty())
}
