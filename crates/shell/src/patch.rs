//! The files that a patch in the `apply_patch` format touches.

use crate::Access;

const HEADINGS: [(&str, Access); 4] = [
    ("*** Add File:", Access::Write),
    ("*** Update File:", Access::Edit),
    ("*** Move to:", Access::Write),
    ("*** Delete File:", Access::Delete),
];

pub fn patch_accesses(patch: &str) -> Vec<(Access, String)> {
    let mut accesses: Vec<(Access, String)> = Vec::new();
    for line in patch.lines().map(str::trim) {
        for (heading, access) in HEADINGS {
            let Some(path) = line.strip_prefix(heading) else { continue };
            if let Some((earlier, _)) = accesses.last_mut().filter(|_| heading.contains("Move")) {
                *earlier = Access::Move;
            }
            accesses.push((access, path.trim().into()));
        }
    }
    accesses
}
