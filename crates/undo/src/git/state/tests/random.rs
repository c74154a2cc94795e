//! Random git commands. `PINFOLD_GIT_SEEDS=200` tries more of them.

use std::collections::BTreeSet;

use super::scene::*;
use crate::git::state::*;

with_each_backend!(a_run_alone_goes_back_exactly, the_user_loses_no_commit);

const PREPARE: &str = "git branch a; commit f; git tag -am t t; echo 1 >f; git stash -q";

/// `$b` is a branch, `$f` a file, and `$n` differs for each command. Many of them fail at times.
const COMMANDS: &[&str] = &[
    "echo $n >>$f; git add $f; git commit -qm $who$n",
    "echo $n >>$f; git add $f; git commit -qm $who$n",
    "git commit -q --allow-empty --amend -m $who$n",
    "echo $n >>$f; git add $f",
    "git rm -qf $f",
    "git branch $b",
    "git branch -qD $b",
    "git branch -m $b",
    "git switch -q $b",
    "git switch -qc $b",
    "git switch -q --detach",
    "git reset -q --hard HEAD^",
    "git merge -q -m $who$n $b",
    "git rebase -q $b || git rebase --abort",
    "git tag -fam $n t",
    "git tag -d t",
    "echo $n >>first; git stash -q",
    "git stash pop -q",
    "git stash drop -q stash@{1}",
    "git pack-refs --all",
    "git update-index --split-index",
    "git update-index --index-version 4",
];

struct Dice(u64);

impl Dice {
    fn pick<'a>(&mut self, choices: &[&'a str]) -> &'a str {
        self.0 = self.0.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        choices[(self.0 >> 33) as usize % choices.len()]
    }

    fn command(&mut self, who: &str, number: usize) -> String {
        let branch = self.pick(&["main", "a", "a/b", "c"]);
        let file = self.pick(&["f", "g", "h"]);
        format!(
            "who={who} n={number} b={branch} f={file}; ({}) >/dev/null 2>&1 || true",
            self.pick(COMMANDS)
        )
    }
}

fn seeds() -> std::ops::Range<u64> {
    0..std::env::var("PINFOLD_GIT_SEEDS").map_or(6, |count| count.parse().unwrap())
}

fn a_run_alone_goes_back_exactly(backend: Backend) {
    for seed in seeds() {
        let mut dice = Dice(seed);
        let hash = dice.pick(&["sha1", "sha256"]);
        let mut scene = Scene::empty(backend, hash, &format!("commit first; {PREPARE}"));
        let script: Vec<_> = (0..20).map(|number| dice.command("run", number)).collect();
        println!("seed {seed}:\n{}", script.join("\n"));
        scene.run(&script.join("\n"));
        assert_eq!(edits_of_others(&scene.edits, &scene.overall()), []);
        scene.assert_undone_and_redone();
    }
}

fn the_user_loses_no_commit(backend: Backend) {
    for seed in seeds() {
        let mut dice = Dice(!seed);
        let mut scene = Scene::new(backend, PREPARE);
        let mut made_by_user = BTreeSet::new();
        let reachable = |scene: &Scene| -> BTreeSet<_> {
            scene
                .user("git rev-list --exclude=refs/stash --all; git stash list --format=%H")
                .lines()
                .map(str::to_owned)
                .collect()
        };
        println!("seed {seed}:");
        for number in 0..20 {
            let who = dice.pick(&["run", "run", "user"]);
            let command = dice.command(who, number);
            println!("{command}");
            if who == "run" {
                scene.run(&command);
            } else {
                let before = reachable(&scene);
                scene.user(&command);
                made_by_user.extend(reachable(&scene).difference(&before).cloned());
            }
        }
        let at_end = reachable(&scene);
        let force = dice.pick(&["force", "", ""]) == "force";
        scene.carry_out(&Request { force, ..scene.request() });
        let lost: Vec<_> = made_by_user
            .intersection(&at_end)
            .cloned()
            .collect::<BTreeSet<_>>()
            .difference(&reachable(&scene))
            .cloned()
            .collect();
        assert_eq!(lost, [""; 0]);
        scene.id("--verify HEAD");

        let before_all = reachable(&scene);
        let overall = scene.overall();
        scene.carry_out(&Request {
            edits: &overall,
            are_the_runs: false,
            undo_id: "u2",
            ..scene.request()
        });
        assert!(before_all.is_subset(&reachable(&scene)));
        scene.user(
            "git for-each-ref --format='delete %(refname)' refs/pinfold | git update-ref --stdin",
        );
        assert_eq!(sorted(scene.overall()), []);
    }
}
