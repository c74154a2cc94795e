//! Which commits lead to which.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap, HashSet};
use std::rc::Rc;

use crate::git::objects::{Id, Objects, fields};

/// The bytes of history that may be unpacked for one repository.
pub const BUDGET: usize = 1 << 30;
/// How often, in all, a walk may look at a commit.
const MAX_STEPS: usize = 5_000_000;
const MAX_SUBJECT_BYTES: usize = 200;

/// A commit or a tag. Any other object, and one that cannot be read, leads nowhere.
#[derive(Default)]
pub struct Node {
    pub is_commit: bool,
    /// For a tag, what it names.
    pub parents: Vec<Id>,
    pub subject: Vec<u8>,
    seconds: u64,
}

pub struct Graph<'a> {
    pub objects: Objects<'a>,
    nodes: HashMap<Id, Rc<Node>>,
    steps: usize,
}

impl Node {
    fn of_commit(commit: &[u8]) -> Self {
        let mut lines = commit.split(|byte| *byte == b'\n');
        let header = lines.by_ref().take_while(|line| !line.is_empty());
        let committer = header.filter(|line| line.starts_with(b"committer ")).last();
        let seconds = committer.and_then(|line| line.rsplit(|byte| *byte == b' ').nth(1));
        Self {
            is_commit: true,
            parents: fields(commit, b"parent ").collect(),
            subject: lines
                .next()
                .unwrap_or_default()
                .iter()
                .take(MAX_SUBJECT_BYTES)
                .copied()
                .collect(),
            seconds: seconds
                .and_then(|digits| str::from_utf8(digits).ok()?.parse().ok())
                .unwrap_or(0),
        }
    }

    /// What is no commit has no date, and is looked at first.
    fn rank(&self) -> u64 {
        if self.is_commit { self.seconds } else { u64::MAX }
    }
}

impl<'a> Graph<'a> {
    pub fn new(objects: Objects<'a>) -> Self {
        Self { objects, nodes: HashMap::new(), steps: 0 }
    }

    pub fn node(&mut self, id: &Id) -> Rc<Node> {
        self.steps += 1;
        if let Some(node) = self.nodes.get(id) {
            return node.clone();
        }
        let node = Rc::new(match self.objects.read("commit", id) {
            Some(commit) => Node::of_commit(&commit),
            None => {
                let tag = self.objects.read("tag", id).unwrap_or_default();
                Node { parents: fields(&tag, b"object ").take(1).collect(), ..Node::default() }
            }
        });
        self.nodes.insert(id.clone(), node.clone());
        node
    }

    /// What `tips` lead to and `others` do not. The walk goes by date, so that it can stop early. With wrong
    /// dates, or a history too long to read, the answer has too much, but it never lacks a tip.
    pub fn only_from<'i>(
        &mut self,
        tips: impl IntoIterator<Item = &'i Id>,
        others: impl IntoIterator<Item = &'i Id>,
    ) -> HashSet<Id> {
        let mut shared: HashSet<Id> = others.into_iter().cloned().collect();
        let mut only: HashSet<Id> =
            tips.into_iter().filter(|id| !shared.contains(*id)).cloned().collect();
        if only.is_empty() {
            return only;
        }
        let mut waiting = BinaryHeap::new();
        // The dates of what is in `only`, oldest first. An entry that has left it is dropped when it comes up.
        let mut oldest = BinaryHeap::new();
        for id in only.iter().chain(&shared) {
            let rank = self.node(id).rank();
            waiting.push((rank, shared.contains(id), id.clone()));
            oldest.push(Reverse((rank, id.clone())));
        }
        while let Some((rank, is_shared, id)) = waiting.pop() {
            while oldest.peek().is_some_and(|Reverse((_, id))| !only.contains(id)) {
                oldest.pop();
            }
            let may_change = oldest.peek().is_some_and(|Reverse((oldest, _))| rank >= *oldest);
            if !may_change || self.steps > MAX_STEPS {
                break;
            }
            if !is_shared && !only.contains(&id) {
                continue;
            }
            for parent in &self.node(&id).parents {
                let is_new = if is_shared {
                    only.remove(parent);
                    shared.insert(parent.clone())
                } else {
                    !shared.contains(parent) && only.insert(parent.clone())
                };
                if is_new {
                    let rank = self.node(parent).rank();
                    waiting.push((rank, is_shared, parent.clone()));
                    oldest.push(Reverse((rank, parent.clone())));
                }
            }
        }
        only
    }

    /// What `tip` leads to without leaving `within`, newest first.
    pub fn beneath(&mut self, tip: &Id, within: &HashSet<Id>) -> Vec<Id> {
        let mut found = Vec::new();
        let mut seen = HashSet::from([tip.clone()]);
        let mut waiting = BinaryHeap::from([(0, tip.clone())]);
        while let Some((_, id)) = waiting.pop() {
            if !within.contains(&id) {
                continue;
            }
            for parent in &self.node(&id).parents {
                if self.steps <= MAX_STEPS && seen.insert(parent.clone()) {
                    waiting.push((self.node(parent).rank(), parent.clone()));
                }
            }
            found.push(id);
        }
        found
    }
}
