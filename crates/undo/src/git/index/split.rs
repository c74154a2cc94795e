//! A split index: changes on top of a shared file that has most of the entries.

use super::file::IndexFile;
use super::write::Writer;
use crate::git::take_number;

impl IndexFile<'_> {
    /// The same index in one piece. `read` gives a file of the git directory by its name.
    pub fn joined(self, read: impl FnOnce(&str) -> Option<Vec<u8>>) -> Option<Self> {
        let Some(mut link) = self.extension(b"link") else { return Some(self) };
        let id = link.split_off(..self.id_length())?;
        let shared = if id.iter().all(|byte| *byte == 0) {
            IndexFile::empty(id.len())
        } else {
            IndexFile::parse(read(&format!("sharedindex.{}", hex::encode(id)))?.into())?
        };
        let deleted = take_bitmap(&mut link, shared.count())?;
        let replaced = take_bitmap(&mut link, shared.count())?;

        // The replacements come first, with no paths, and then what was added.
        let mut replacements = self.cursor();
        let mut added = self.cursor();
        for _ in replaced.iter().filter(|is_set| **is_set) {
            added.advance();
        }

        let mut writer = Writer::new(self.version(), id.len());
        let mut base = shared.cursor();
        for (is_deleted, is_replaced) in deleted.into_iter().zip(replaced) {
            let record = if is_replaced { replacements.record? } else { base.record? };
            let mut is_superseded = false;
            while let Some(new) = added.record {
                let order = (&added.path, new.stage()).cmp(&(&base.path, record.stage()));
                if order.is_gt() {
                    break;
                }
                is_superseded |= order.is_eq();
                writer.push(&added.path, new);
                added.advance();
            }
            if !is_deleted && !is_superseded {
                writer.push(&base.path, record);
            }
            if is_replaced {
                replacements.advance();
            }
            base.advance();
        }
        while let Some(new) = added.record {
            writer.push(&added.path, new);
            added.advance();
        }
        for (signature, data) in self.extensions().filter(|(signature, _)| *signature != b"link") {
            writer.push_extension(signature, data);
        }
        IndexFile::parse(writer.without_checksum().into())
    }
}

/// Splits off a bitmap in EWAH form, and gives its first `count` bits. One that is absent has none set.
fn take_bitmap(bytes: &mut &[u8], count: usize) -> Option<Vec<bool>> {
    let mut bits = Vec::with_capacity(count);
    if !bytes.is_empty() {
        take_number::<4>(bytes)?;
        let word_count = take_number::<4>(bytes)? as usize;
        let mut words = bytes.split_off(..word_count.checked_mul(8)?)?;
        take_number::<4>(bytes)?;
        // Each marker stands for a run of words of one bit, and says how many plain words follow.
        while let Some(marker) = take_number::<8>(&mut words) {
            let run = (marker >> 1 & 0xffff_ffff) * 64;
            let end = (bits.len() as u64 + run).min(count as u64);
            bits.resize(end as usize, marker & 1 == 1);
            for _ in 0..marker >> 33 {
                let word = take_number::<8>(&mut words)?;
                let room = count - bits.len();
                bits.extend((0..64).map(|bit| word >> bit & 1 == 1).take(room));
            }
        }
    }
    bits.resize(count, false);
    Some(bits)
}
