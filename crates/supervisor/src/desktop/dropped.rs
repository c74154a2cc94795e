//! An image dropped on the terminal arrives as a pasted path, which leads nowhere inside.

use std::path::Path;

use pinfold_sandbox::{Inside, Mount, OWN_DIRECTORY};

use crate::trusted_host::TrustedHost;

pub(super) const LARGEST_IMAGE: u64 = 32 << 20;
const PASTE: (&str, &str) = ("\x1b[200~", "\x1b[201~");
const SIGNATURES: [(&[u8], &str); 4] =
    [(b"\x89PNG", "png"), (b"\xff\xd8\xff", "jpg"), (b"GIF8", "gif"), (b"RIFF", "webp")];

pub(super) fn image_type(bytes: &[u8]) -> Option<&'static str> {
    SIGNATURES
        .iter()
        .find(|(signature, _)| bytes.starts_with(signature))
        .map(|(_, extension)| *extension)
}

/// If what was typed is just an image's path, copies the image in and puts the copy's path in its place.
pub(super) fn copy_in(
    typed: &mut Vec<u8>,
    trusted_host: &TrustedHost,
    sandbox: &Inside,
) -> Option<()> {
    let pasted = str::from_utf8(typed).ok()?.strip_prefix(PASTE.0)?.strip_suffix(PASTE.1)?.trim();
    let path = match pasted.strip_prefix("file://") {
        Some(encoded) => {
            percent_encoding::percent_decode_str(encoded).decode_utf8().ok()?.into_owned()
        }
        None => pasted.trim_matches(['\'', '"']).replace('\\', ""),
    };
    // In the workspace it can be seen already, and might be a link that the run made.
    let image =
        pinfold_plumbing::disk::read(&trusted_host.trusted(Path::new(&path))?, LARGEST_IMAGE)
            .ok()?;
    let copy =
        format!("{OWN_DIRECTORY}/dropped/{}.{}", crate::run::new_id().ok()?, image_type(&image)?);
    sandbox.mount(&Mount::file(&copy, image)).ok()?;
    *typed = [PASTE.0, &copy, PASTE.1].concat().into();
    Some(())
}
