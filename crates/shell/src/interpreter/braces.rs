//! Brace expansion.

use crate::value::NAME;

/// A range of numbers with more members than this stands as one generated name.
const LONGEST_RANGE: u64 = 4;

/// A character of unquoted text, or some other piece of a word.
#[derive(Clone, Copy, PartialEq)]
pub enum Atom {
    Char(char),
    Piece(usize),
}

impl Atom {
    pub fn char(&self) -> Option<char> {
        if let Self::Char(c) = self { Some(*c) } else { None }
    }
}

type Words = Vec<Vec<Atom>>;

#[derive(Clone, PartialEq)]
enum Role {
    Text,
    Open,
    Comma,
    Close,
    /// A whole range, on its opening brace.
    Range(Vec<String>),
    Skipped,
}

/// Expands the braces of one word, or gives `None` once `pay` refuses a number of atoms.
pub fn expand(atoms: &[Atom], mut pay: impl FnMut(usize) -> bool) -> Option<Words> {
    // For each open brace: the words before it, and the alternatives that are finished.
    let mut open: Vec<(Words, Words)> = Vec::new();
    let mut words = vec![Vec::new()];
    for (atom, role) in atoms.iter().zip(roles(atoms)) {
        match role {
            Role::Text => {
                if !pay(words.len()) {
                    return None;
                }
                for word in words.iter_mut() {
                    word.push(*atom);
                }
            }
            Role::Open => open.push((std::mem::replace(&mut words, vec![Vec::new()]), Vec::new())),
            Role::Comma => {
                open.last_mut()?.1.append(&mut std::mem::replace(&mut words, vec![vec![]]))
            }
            Role::Close => {
                let (before, mut alternatives) = open.pop()?;
                alternatives.append(&mut words);
                words = product(&before, &alternatives, &mut pay)?;
            }
            Role::Range(members) => {
                let atoms = |member: &String| member.chars().map(Atom::Char).collect();
                words = product(&words, &members.iter().map(atoms).collect::<Vec<_>>(), &mut pay)?;
            }
            Role::Skipped => {}
        }
    }
    Some(words)
}

fn product(
    heads: &[Vec<Atom>],
    tails: &[Vec<Atom>],
    pay: &mut impl FnMut(usize) -> bool,
) -> Option<Words> {
    let pairs = heads.iter().flat_map(|head| tails.iter().map(move |tail| [&head[..], &tail[..]]));
    pairs
        .map(|pair| {
            let word = pair.concat();
            pay(word.len() + 16).then_some(word)
        })
        .collect()
}

fn roles(atoms: &[Atom]) -> Vec<Role> {
    let mut roles = vec![Role::Text; atoms.len()];
    let mut cast = |at: usize, role: Role| roles.get_mut(at).map(|slot| *slot = role);
    let mut open: Vec<(usize, Vec<usize>)> = Vec::new();
    for (at, atom) in atoms.iter().enumerate() {
        match atom {
            Atom::Char('{') => open.push((at, Vec::new())),
            Atom::Char(',') => {
                if let Some((_, commas)) = open.last_mut() {
                    commas.push(at);
                }
            }
            Atom::Char('}') => match open.pop() {
                Some((start, commas)) if !commas.is_empty() => {
                    cast(start, Role::Open);
                    for comma in commas {
                        let _ = cast(comma, Role::Comma);
                    }
                    cast(at, Role::Close);
                }
                Some((start, _)) => {
                    if let Some(members) = atoms.get(start + 1..at).and_then(range) {
                        cast(start, Role::Range(members));
                        for inside in start + 1..=at {
                            let _ = cast(inside, Role::Skipped);
                        }
                    }
                }
                None => {}
            },
            _ => {}
        }
    }
    roles
}

fn range(atoms: &[Atom]) -> Option<Vec<String>> {
    let in_range =
        |atom: &Atom| atom.char().filter(|c| c.is_ascii_alphanumeric() || "+-.".contains(*c));
    let text: String = atoms.iter().map(in_range).collect::<Option<_>>()?;
    let mut ends = text.split("..");
    let first = ends.next()?;
    let last = ends.next()?;
    if let (Ok(first), Ok(last)) = (first.parse::<i64>(), last.parse::<i64>()) {
        let numbers = (first.min(last)..=first.max(last)).map(|number| number.to_string());
        let short = first.abs_diff(last) < LONGEST_RANGE;
        return Some(if short { numbers.collect() } else { vec![NAME.into()] });
    }
    let first = first.parse::<char>().ok()?;
    let last = last.parse::<char>().ok()?;
    let mut letters: Vec<String> =
        (first.min(last)..=first.max(last)).take(64).map(String::from).collect();
    if first > last {
        letters.reverse();
    }
    (first.is_ascii_alphabetic() && last.is_ascii_alphabetic()).then_some(letters)
}
