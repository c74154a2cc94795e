//! Joins the files under `table/` into one text with a sorted index, so that a look-up at run time
//! needs no table to be built first.

use std::collections::BTreeMap;
use std::error::Error;
use std::fmt::Write;
use std::path::Path;
use std::{env, fs};

/// For each name: where it stands in the text, its entry's number, and where that entry stands.
type Index = BTreeMap<String, [usize; 5]>;

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=table");
    let mut paths = Vec::new();
    for file in fs::read_dir("table/programs")? {
        paths.push(file?.path());
    }
    paths.sort();

    let mut text = String::new();
    let mut programs = Index::new();
    let mut harms = Index::new();
    let mut entries = 0;
    for path in paths {
        for entry in meaningful_lines(&path)?.split("\nprogram ").skip(1) {
            let (names, body) = entry.split_once('\n').unwrap_or((entry, ""));
            add(&mut programs, &mut text, entries, names, body)?;
            entries += 1;
        }
    }
    for line in meaningful_lines(Path::new("table/harms.txt"))?.lines().skip(1) {
        let (id, body) = line.split_once(" | ").ok_or_else(|| format!("bad harm: {line}"))?;
        add(&mut harms, &mut text, 0, id, body)?;
    }

    let mut code = format!("const ENTRIES: usize = {entries};\nstatic TEXT: &str = {text:?};\n");
    for (name, index) in [("PROGRAMS", programs), ("HARMS", harms)] {
        let rows: Vec<_> = index.into_values().collect();
        writeln!(code, "static {name}: [Row; {}] = {rows:?};", rows.len())?;
    }
    Ok(fs::write(Path::new(&env::var("OUT_DIR")?).join("table.rs"), code)?)
}

/// A file without its comments and spacing, each line after a newline. `\` continues a line.
fn meaningful_lines(path: &Path) -> Result<String, Box<dyn Error>> {
    let text = fs::read_to_string(path)?;
    let text: String = text.split("\\\n").map(str::trim_start).collect();
    let lines = text.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" "));
    let kept = lines.filter(|line| !line.is_empty() && !line.starts_with("# "));
    Ok(kept.flat_map(|line| ["\n".into(), line]).collect())
}

fn add(
    index: &mut Index,
    text: &mut String,
    entry: usize,
    names: &str,
    body: &str,
) -> Result<(), Box<dyn Error>> {
    let body_start = text.len();
    text.push_str(body);
    for name in names.split(' ') {
        let row = [text.len(), name.len(), entry, body_start, body.len()];
        text.push_str(name);
        if index.insert(name.into(), row).is_some() {
            return Err(format!("`{name}` is in the table twice").into());
        }
    }
    Ok(())
}
