//! Reading git objects, loose or packed. Each is checked against its id, since a run can write them all.

use std::collections::HashMap;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use miniz_oxide::inflate::decompress_to_vec_zlib_with_limit as inflate;
use pinfold_plumbing::git_delta;
use sha2::Digest;

use super::{take_number, take_offset, take_until};
use crate::clock;
use crate::disk::{self, Dir};

const MAX_OBJECT: usize = 16 << 20;
const MAX_DELTA_DEPTH: usize = 1000;
/// For all the deltas of one chain, which may lead in a circle.
const MAX_DELTA_BYTES: usize = 4 * MAX_OBJECT;
const MAX_PACKS: usize = 200;
const MAX_CACHED: usize = 8 << 20;
/// What one read of an index takes from the budget.
const PROBE: usize = 32;

/// SHA-1 or SHA-256.
pub type Id = Vec<u8>;
type Object = (&'static str, Rc<[u8]>);

pub struct Objects<'a> {
    directory: PathBuf,
    /// Each pack's index and data.
    packs: Vec<(File, File)>,
    /// Whether git has objects that are not read here: borrowed, promised by a remote, or in further packs.
    has_more: bool,
    /// Bases of deltas, by pack and offset.
    cache: HashMap<(usize, u64), Object>,
    cached: usize,
    /// How many more bytes may be unpacked. When they are spent, nothing more is found.
    budget: &'a mut usize,
}

pub fn id_of(kind: &str, bytes: &[u8], id_length: usize) -> Id {
    let header = format!("{kind} {}\0", bytes.len());
    match id_length {
        20 => sha1::Sha1::new().chain_update(header).chain_update(bytes).finalize().to_vec(),
        _ => sha2::Sha256::new().chain_update(header).chain_update(bytes).finalize().to_vec(),
    }
}

/// The ids in the header lines of a commit or tag that start with `name`.
pub fn fields<'a>(object: &'a [u8], name: &'a [u8]) -> impl Iterator<Item = Id> + 'a {
    let header = object.split(|byte| *byte == b'\n').take_while(|line| !line.is_empty());
    header.filter_map(move |line| hex::decode(line.strip_prefix(name)?).ok())
}

/// The mode, name and id of each entry of a tree.
pub fn entries(mut tree: &[u8], id_length: usize) -> impl Iterator<Item = (&[u8], &[u8], &[u8])> {
    std::iter::from_fn(move || {
        Some((
            take_until(&mut tree, b' ')?,
            take_until(&mut tree, 0)?,
            tree.split_off(..id_length)?,
        ))
    })
}

pub fn read_at(file: &File, offset: u64, len: usize) -> Option<Vec<u8>> {
    let mut bytes = vec![0; len];
    let count = file.read_at(&mut bytes, offset).ok()?;
    bytes.truncate(count);
    Some(bytes)
}

fn number_at<const N: usize>(file: &File, offset: u64) -> Option<u64> {
    take_number::<N>(&mut read_at(file, offset, N)?.as_slice())
}

/// Seven bits a byte, the low ones first.
fn take_size(bytes: &mut &[u8]) -> Option<usize> {
    let length = bytes.iter().take(8).position(|byte| byte & 0x80 == 0)? + 1;
    Some(
        bytes.split_off(..length)?.iter().rfold(0, |sum, byte| sum << 7 | usize::from(byte & 0x7f)),
    )
}

/// Where an object lies in a pack, by a version 2 index.
fn locate(index: &File, id: &[u8], budget: &mut usize) -> Option<u64> {
    const FANOUT: u64 = 8;
    const IDS: u64 = FANOUT + 256 * 4;
    let count = number_at::<4>(index, IDS - 4)?;
    let width = id.len() as u64;
    let mut low = 0;
    let mut high = count;
    while low < high {
        *budget = budget.checked_sub(PROBE)?;
        let middle = low.midpoint(high);
        match read_at(index, IDS + middle * width, id.len())?.as_slice().cmp(id) {
            std::cmp::Ordering::Less => low = middle + 1,
            std::cmp::Ordering::Greater => high = middle,
            std::cmp::Ordering::Equal => {
                let offsets = IDS + count * (width + 4);
                let offset = number_at::<4>(index, offsets + middle * 4)?;
                return match offset.checked_sub(1 << 31) {
                    Some(large) => number_at::<8>(index, offsets + count * 4 + large * 8),
                    None => Some(offset),
                };
            }
        }
    }
    None
}

impl<'a> Objects<'a> {
    pub fn open(common: &Path, budget: &'a mut usize) -> Self {
        let directory = common.join("objects");
        let dir = Dir::open(&directory.join("pack")).ok();
        let names = dir.as_ref().and_then(|dir| dir.names().ok()).unwrap_or_default();
        let ending_in = |end: &'static str| {
            names
                .iter()
                .map(Path::new)
                .filter(move |name| name.extension().is_some_and(|e| e == end))
        };
        let open = |name: &Path| Some(dir.as_ref()?.file(name.as_os_str()).ok()?.0);
        let pairs = ending_in("idx")
            .filter_map(|index| open(index).zip(open(&index.with_extension("pack"))));
        let packs: Vec<_> = pairs.take(MAX_PACKS).collect();
        let has_more = packs.len() == MAX_PACKS
            || ending_in("promisor").next().is_some()
            || disk::stat(&directory.join("info/alternates")).is_ok()
            || Dir::open(&directory).is_err();
        Self { directory, packs, has_more, cache: HashMap::new(), cached: 0, budget }
    }

    /// Whether it is certain that git does not have an object.
    pub fn lacks(&mut self, id: &[u8]) -> bool {
        if self.has_more || self.spend(PROBE).is_none() {
            return false;
        }
        let is_packed =
            self.packs.iter().any(|(index, _)| locate(index, id, self.budget).is_some());
        let is_loose = || self.loose_path(id).is_some_and(|path| disk::stat(&path).is_ok());
        !is_packed && *self.budget >= PROBE && !is_loose()
    }

    /// Whether an object lies in a file that may have been there at some time.
    pub fn was_there_at(&mut self, id: &[u8], time: i64) -> bool {
        let is_old = |born: Option<i64>| born.is_none_or(|born| born < time);
        let loose = self.loose_path(id).and_then(|path| disk::pin(&path));
        loose.is_some_and(|file| is_old(clock::born(file)))
            || self.packs.iter().any(|(index, _)| {
                is_old(clock::born(index)) && locate(index, id, self.budget).is_some()
            })
    }

    /// The content of the object with this id, if it is of this kind.
    pub fn read(&mut self, kind: &str, id: &[u8]) -> Option<Rc<[u8]>> {
        self.spend(1024)?;
        let located = self
            .packs
            .iter()
            .enumerate()
            .find_map(|(n, (index, _))| Some((n, locate(index, id, self.budget)?)));
        let bytes = match located {
            Some((pack, offset)) => self.packed(pack, offset, id.len()).filter(|o| o.0 == kind)?.1,
            None => self.loose(id)?,
        };
        (id_of(kind, &bytes, id.len()) == id).then_some(bytes)
    }

    fn spend(&mut self, bytes: usize) -> Option<()> {
        *self.budget = self.budget.saturating_sub(bytes);
        (*self.budget > 0).then_some(())
    }

    fn loose_path(&self, id: &[u8]) -> Option<PathBuf> {
        let (first, rest) = id.split_at_checked(1)?;
        Some(self.directory.join(hex::encode(first)).join(hex::encode(rest)))
    }

    fn loose(&mut self, id: &[u8]) -> Option<Rc<[u8]>> {
        let packed = disk::read(&self.loose_path(id)?, MAX_OBJECT as u64).ok()?;
        let bytes = inflate(&packed, MAX_OBJECT);
        self.spend(packed.len() + bytes.as_ref().map_or(MAX_OBJECT, Vec::len))?;
        let mut content = bytes.as_deref().ok()?;
        take_until(&mut content, 0)?;
        Some(content.into())
    }

    fn packed(&mut self, pack: usize, mut offset: u64, id_length: usize) -> Option<Object> {
        let mut deltas = Vec::new();
        let mut room = MAX_DELTA_BYTES;
        let (kind, mut bytes) = loop {
            if let Some(cached) = self.cache.get(&(pack, offset)) {
                break cached.clone();
            }
            let (index, data) = self.packs.get(pack)?;
            let header = read_at(data, offset, 64)?;
            let (first, mut rest) = header.split_first()?;
            let high = if first & 0x80 == 0 { 0 } else { take_size(&mut rest)? };
            let size =
                Some(high << 4 | usize::from(first & 15)).filter(|size| *size <= MAX_OBJECT)?;
            let (kind, base) = match first >> 4 & 7 {
                1 => ("commit", None),
                2 => ("tree", None),
                3 => ("blob", None),
                4 => ("tag", None),
                6 => ("", Some(offset.checked_sub(take_offset(&mut rest)?)?)),
                7 => ("", Some(locate(index, rest.split_off(..id_length)?, self.budget)?)),
                _ => return None,
            };
            let start = offset.checked_add((header.len() - rest.len()) as u64)?;
            let packed = read_at(data, start, size + size / 8 + 128)?;
            self.spend(packed.len().max(size))?;
            let bytes = inflate(&packed, size + 1).ok()?;
            let Some(base) = base else { break self.keep(pack, offset, (kind, bytes.into())) };
            room = room.checked_sub(bytes.len())?;
            deltas.push((std::mem::replace(&mut offset, base), bytes));
            if deltas.len() >= MAX_DELTA_DEPTH {
                return None;
            }
        };
        for (offset, delta) in deltas.into_iter().rev() {
            bytes = self
                .keep(pack, offset, (kind, git_delta::apply(&bytes, &delta, MAX_OBJECT)?.into()))
                .1;
            self.spend(bytes.len())?;
        }
        Some((kind, bytes))
    }

    fn keep(&mut self, pack: usize, offset: u64, object: Object) -> Object {
        self.cached += object.1.len();
        if self.cached > MAX_CACHED {
            (self.cache, self.cached) = (HashMap::new(), object.1.len());
        }
        self.cache.insert((pack, offset), object.clone());
        object
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_delta_on_itself_is_paid_for_and_given_up() {
        let (_guard, top) = crate::testing::scratch();
        let id = [7; 20];
        let size = 1 << 20;
        let index = [&[0; 1028][..], &1u32.to_be_bytes(), &id, &[0; 4], &12u32.to_be_bytes()];
        let delta = miniz_oxide::deflate::compress_to_vec_zlib(&vec![0; size], 1);
        // A delta of one mebibyte, whose base lies no bytes before it.
        let pack = [&[0; 12][..], &[0xe0, 0x80, 0x80, 0x04, 0], &delta];
        std::fs::create_dir_all(top.join("objects/pack")).unwrap();
        std::fs::write(top.join("objects/pack/a.idx"), index.concat()).unwrap();
        std::fs::write(top.join("objects/pack/a.pack"), pack.concat()).unwrap();

        let mut budget = usize::MAX;
        assert_eq!(Objects::open(&top, &mut budget).read("blob", &id), None);
        assert_eq!((usize::MAX - budget) / size, MAX_DELTA_BYTES / size + 1);
    }
}
