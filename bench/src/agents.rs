//! A real agent through a scripted task, contained and not.

use pinfold_testbed::{Headless, ScriptedModel, World};
use serde_json::json;

use crate::measure::{compare, medians, time};

pub fn fifty_calls(w: &World) {
    w.write("sum.py", "def add(a, b):\n    return a + b\n");
    w.git_init();
    let commands =
        ["ls", "cat sum.py", "grep -rn add .", "echo '# note' >> sum.py", "git status --short"];
    let calls = commands.iter().cycle().take(50).map(|command| json!({ "shell": command }));
    let _model = ScriptedModel::start(w, &calls.collect(), &[]);
    let agent = Headless::new(w, "claude");
    let mut contained = w.command("pinfold");
    contained.args(["run", "--quiet"]).args(&agent.words).envs(agent.env.clone());
    let [ours, bare] =
        medians(7, [&mut || time(&mut contained), &mut || time(&mut agent.on_host(w))]);
    compare("Claude Code, a 50-call task", ours, "no sandbox", bare, 1.05);
}
