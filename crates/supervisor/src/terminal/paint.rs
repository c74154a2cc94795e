//! Drawing a copy of the screen again, with only the sequences that every terminal knows.

use std::fmt::Write;

use avt::{Color, Pen};

/// Draws on a cleared screen, and leaves the cursor where it was.
pub(super) fn paint(copy: &avt::Terminal) -> String {
    let mut picture = String::new();
    for (y, row) in copy.screen().visible_rows().enumerate() {
        let mut pen = None;
        let mut next_column = None;
        let cells = row.cells().iter().enumerate().filter(|(_, cell)| cell.width() > 0);
        for (x, cell) in cells.filter(|(_, cell)| cell.char() != ' ' || !cell.pen().is_default()) {
            if next_column.replace(x + usize::from(cell.width())) != Some(x) {
                let _ = write!(picture, "\x1b[{};{}H", y + 1, x + 1);
            }
            if pen.replace(cell.pen()) != Some(cell.pen()) {
                picture += &select(cell.pen());
            }
            picture.push(cell.char());
        }
    }
    let avt::Cursor { col: x, row: y, .. } = copy.cursor();
    format!("{picture}\x1b[m\x1b[{};{}H", y + 1, x + 1)
}

fn select(pen: &Pen) -> String {
    let styles = [
        (pen.is_bold(), ";1"),
        (pen.is_faint(), ";2"),
        (pen.is_italic(), ";3"),
        (pen.is_underline(), ";4"),
        (pen.is_blink(), ";5"),
        (pen.is_inverse(), ";7"),
        (pen.is_strikethrough(), ";9"),
    ];
    let styles: String =
        styles.into_iter().filter_map(|(is_on, code)| is_on.then_some(code)).collect();
    let colour = |colour: Option<Color>, layer: u8| match colour {
        None => String::new(),
        Some(Color::Indexed(basic @ ..8)) => format!(";{}", layer * 10 + basic),
        Some(Color::Indexed(index)) => format!(";{layer}8;5;{index}"),
        Some(Color::RGB(rgb)) => format!(";{layer}8;2;{};{};{}", rgb.r, rgb.g, rgb.b),
    };
    format!("\x1b[0{styles}{}{}m", colour(pen.foreground(), 3), colour(pen.background(), 4))
}
