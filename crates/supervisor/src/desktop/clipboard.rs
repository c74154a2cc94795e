//! Pasting an image. Agents fetch it from the clipboard themselves, so a run may do that just after the paste key.

use std::io::Read;
use std::process::Stdio;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use pinfold_plumbing::lock;

use super::dropped::{LARGEST_IMAGE, image_type};
use crate::trusted_host::TrustedHost;

const WINDOW: Duration = Duration::from_secs(3);
/// Ctrl-V and Alt-V: plain, in kitty's keyboard protocol and as xterm's modified keys.
const PASTE_KEYS: [&[u8]; 6] =
    [b"\x16", b"\x1bv", b"\x1b[118;5u", b"\x1b[118;3u", b"\x1b[27;5;118~", b"\x1b[27;3;118~"];
const READERS: [(&str, &str); 2] = [
    ("WAYLAND_DISPLAY", "wl-paste --type image/png"),
    ("DISPLAY", "xclip -selection clipboard -t image/png -o"),
];

#[derive(Default)]
pub(super) struct Clipboard {
    pressed: Mutex<Option<Instant>>,
}

impl Clipboard {
    /// A key that a person presses arrives by itself. In pasted text or a terminal's reply, it counts for nothing.
    pub fn note(&self, typed: &[u8]) {
        if PASTE_KEYS.contains(&typed) {
            *lock(&self.pressed) = Some(Instant::now());
        }
    }

    /// Answers `xclip` or `wl-paste`, given its arguments. Text is never delivered: the terminal pastes that.
    pub fn paste(&self, trusted_host: &TrustedHost, arguments: &str) -> Result<Vec<u8>, String> {
        let pressed = *lock(&self.pressed);
        if pressed.is_none_or(|at| at.elapsed() > WINDOW) {
            return Err("the clipboard can be read only just after the user presses Ctrl-V".into());
        }
        let image = READERS
            .into_iter()
            .find_map(|reader| read_image(trusted_host, reader))
            .ok_or("the clipboard holds no image")?;
        let mut words = arguments.split(' ');
        if words.clone().any(|word| ["TARGETS", "-l", "--list-types"].contains(&word)) {
            Ok(b"image/png\n".into())
        } else {
            words
                .any(|word| word.ends_with("image/png"))
                .then_some(image)
                .ok_or("only image/png can be pasted".into())
        }
    }
}

fn read_image(trusted_host: &TrustedHost, (display, reader): (&str, &str)) -> Option<Vec<u8>> {
    std::env::var_os(display)?;
    let mut reader = trusted_host.command(reader).ok()?.stderr(Stdio::null()).spawn().ok()?;
    let mut image = Vec::new();
    let read = reader.stdout.take()?.take(LARGEST_IMAGE).read_to_end(&mut image);
    // Asked for an image, some programs hand over the text that they hold.
    (reader.wait().ok()?.success() && read.is_ok() && image_type(&image).is_some()).then_some(image)
}
