//! Reading text by lines, and images.

use std::io::{self, BufRead, BufReader, Cursor, Read as _};

use image::{ImageFormat, ImageReader, Limits};
use pinfold_policy::text::{counted, size};
use rustix::fs::CWD;

use super::Failure;
use super::files::{cannot, open_regular};
use crate::jobs::{ImageKind, LARGEST_CONTENT, LARGEST_IMAGE, Read, SHOWN_BYTES, Shown};

pub const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();
const LONGEST_SIDE: u32 = 16_384;
const MOST_DECODED_BYTES: u64 = 256 << 20;

pub fn read(job: &Read) -> Result<Shown, Failure> {
    let shown = || {
        let mut file = BufReader::with_capacity(16 << 10, open_regular(CWD, &job.path)?.0);
        let start = file.fill_buf()?;
        match image::guess_format(start).ok() {
            Some(format @ ImageFormat::Png) => picture(file, format, ImageKind::Png),
            Some(format @ ImageFormat::Jpeg) => picture(file, format, ImageKind::Jpeg),
            Some(format @ ImageFormat::WebP) => picture(file, format, ImageKind::WebP),
            _ if start.starts_with(b"\xff\xfe") || start.starts_with(b"\xfe\xff") => {
                Err(io::Error::other("it is UTF-16; convert it with `iconv -f UTF-16`"))
            }
            _ if start.contains(&0) => {
                Err(io::Error::other("it is binary, and not a PNG, JPEG or WebP image"))
            }
            _ => lines(file, job).map(Shown::Text),
        }
    };
    shown().map_err(cannot("read", &job.path))
}

pub fn load(path: &str) -> Result<Vec<u8>, Failure> {
    open_regular(CWD, path)
        .and_then(|(file, _)| whole(file, LARGEST_CONTENT))
        .map_err(cannot("read", path))
}

pub fn whole(file: impl io::Read, limit: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.take(limit as u64 + 1).read_to_end(&mut bytes)?;
    if bytes.len() > limit {
        return Err(io::Error::other(format!("it is over the limit of {}", size(limit as u64))));
    }
    Ok(bytes)
}

fn lines(mut file: impl BufRead, job: &Read) -> io::Result<String> {
    if file.fill_buf()?.starts_with(BYTE_ORDER_MARK) {
        file.consume(BYTE_ORDER_MARK.len());
    }
    let first = job.offset.unwrap_or(1).max(1);
    for passed in 1..first {
        if file.skip_until(b'\n')? == 0 || file.fill_buf()?.is_empty() {
            let length = counted(passed, "line");
            return Err(io::Error::other(format!(
                "offset {first} is past its end, after {length}"
            )));
        }
    }
    let mut text = Vec::new();
    let mut next = first;
    let mut note = None;
    while note.is_none() && !file.fill_buf()?.is_empty() {
        let before = text.len();
        let is_enough = job.limit.is_some_and(|most| next - first >= most);
        (&mut file).take((SHOWN_BYTES + 1 - before) as u64).read_until(b'\n', &mut text)?;
        if text.len() > SHOWN_BYTES && next == first {
            text.push(b'\n');
            let shown = size(SHOWN_BYTES as u64);
            note = Some(format!(
                "[Line {first} is cut after {shown}. The next is at offset {}.]",
                first + 1
            ));
        } else if text.len() > SHOWN_BYTES || is_enough {
            text.truncate(before);
            note =
                Some(format!("[Lines {first} to {}. There is more at offset {next}.]", next - 1));
        }
        next += 1;
    }
    text.extend(note.unwrap_or_default().bytes());
    Ok(String::from_utf8_lossy(&text).into_owned())
}

fn picture(file: impl BufRead, format: ImageFormat, kind: ImageKind) -> io::Result<Shown> {
    let bytes = whole(file, LARGEST_IMAGE)?;
    let mut limits = Limits::default();
    limits.max_image_width = Some(LONGEST_SIDE);
    limits.max_image_height = Some(LONGEST_SIDE);
    limits.max_alloc = Some(MOST_DECODED_BYTES);
    let mut reader = ImageReader::with_format(Cursor::new(&bytes), format);
    reader.limits(limits);
    let decoded = reader.decode();
    let image =
        decoded.map_err(|error| io::Error::other(format!("the image does not decode: {error}")))?;
    Ok(Shown::Image { kind, width: image.width(), height: image.height(), bytes })
}
