//! Terminal escapes: passed on to the user's terminal, stripped from a tool's output, or made visible.

#![no_main]

#[path = "../../crates/supervisor/src/terminal/paint.rs"]
mod paint;
#[path = "../../crates/tools/src/plain.rs"]
mod plain;
#[path = "../../crates/supervisor/src/terminal/screen.rs"]
mod screen;

use pinfold_fuzz::{choose, in_time, piece_size};
use pinfold_policy::text::{visible, visible_lines};
use plain::{Plain, plain};
use rustix::termios::Winsize;
use screen::Screen;

/// In an input, the window changes its size here. The next two bytes say how.
const RESIZE: u8 = 0xfe;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let mut output = input;
    let piece = piece_size(&mut output);
    in_time(|| {
        stripped(output, piece);
        made_visible(&String::from_utf8_lossy(output));
        relayed(output, piece);
    });
});

fn stripped(output: &[u8], piece: usize) {
    let [whole, pieces] = [usize::MAX, piece].map(|piece| {
        let mut state = Plain::default();
        let mut out = Vec::new();
        for chunk in output.chunks(piece) {
            state.push(chunk, &mut out);
        }
        out
    });
    assert_eq!(whole, pieces);
    let text = String::from_utf8_lossy(&whole).into_owned();
    assert!(text.chars().all(|c| !c.is_control() || matches!(c, '\n' | '\t')));
    assert_eq!(plain(text.clone()), text);
}

fn made_visible(text: &str) {
    let misleads =
        |c: char| c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    assert!(!visible(text).contains(misleads));
    assert!(!visible_lines(text).replace(['\n', '\t'], "").contains(misleads));
}

fn relayed(output: &[u8], piece: usize) {
    let [whole, pieces] = [usize::MAX, piece].map(|piece| {
        let mut screen = Screen::default();
        let mut shown = Vec::new();
        for mut part in output.split(|byte| *byte == RESIZE) {
            let [ws_col, ws_row] = [40, 12].map(|most| u16::from(choose(&mut part, most)) + 1);
            screen.resize(Winsize { ws_col, ws_row, ws_xpixel: 0, ws_ypixel: 0 });
            for chunk in part.chunks(piece) {
                shown.extend(screen.pass(chunk));
            }
        }
        (shown, [screen.clear_for_question(), screen.restore_after_question(), screen.leave()])
    });
    assert_eq!(whole, pieces);

    let (shown, own) = whole;
    let all = [shown, own.concat().into()].concat();
    assert!(!String::from_utf8_lossy(&all).contains(|c| matches!(c, '\u{80}'..='\u{9f}')));
    assert!(!asks_for_the_clipboard(&all));
    // The terminal finds the very sequences that were judged, and is not left inside one.
    let mut again = Screen::default();
    again.resize(Winsize { ws_col: 2, ws_row: 2, ws_xpixel: 0, ws_ypixel: 0 });
    assert_eq!(again.pass(&all), all);
}

fn asks_for_the_clipboard(shown: &[u8]) -> bool {
    shown.split(|byte| *byte == 0x1b).skip(1).any(|sequence| {
        let text = sequence.split(|byte| *byte == 0x07).next().unwrap_or_default();
        let text = String::from_utf8_lossy(text).replace(char::is_control, "");
        let command = text.strip_prefix(']').unwrap_or_default().trim_start_matches('0');
        command.starts_with("52;") && command.contains('?')
    })
}
