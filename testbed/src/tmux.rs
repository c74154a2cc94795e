//! A real terminal with a real shell in it.

use crate::{Run, World};

pub struct Tmux<'a> {
    world: &'a World,
    name: String,
}

impl<'a> Tmux<'a> {
    /// An interactive Bash on a screen of 100 by 30, whose prompt is `ready$`.
    pub fn open(world: &'a World, name: &str) -> Self {
        let tmux = Self { world, name: name.to_owned() };
        let shell = "PS1='ready$ ' exec bash --norc --noprofile";
        tmux.tmux(&["-f", "/dev/null", "new-session", "-d", "-x", "100", "-y", "30", shell]);
        tmux.wait_for("ready$");
        tmux
    }

    /// Types a line and presses Enter.
    pub fn enter(&self, line: &str) {
        self.tmux(&["send-keys", "-l", "--", line]);
        self.press("Enter");
    }

    /// Presses a key by its tmux name, such as `y`, `Enter` or `C-c`.
    pub fn press(&self, key: &str) {
        self.tmux(&["send-keys", key]);
    }

    pub fn screen(&self) -> String {
        self.tmux(&["capture-pane", "-p", "-J"])
    }

    #[track_caller]
    pub fn wait_for(&self, text: &str) -> String {
        let mut screen = String::new();
        let is_shown = crate::comes_true(|| {
            screen = self.screen();
            screen.contains(text)
        });
        assert!(is_shown, "the screen never showed {text:?}:\n{screen}");
        screen
    }

    /// Runs any tmux command on this session.
    #[track_caller]
    pub fn tmux(&self, arguments: &[&str]) -> String {
        self.world.command("tmux").args(["-u", "-L", &self.name]).args(arguments).run().ok().stdout
    }
}

impl Drop for Tmux<'_> {
    fn drop(&mut self) {
        self.world.command("tmux").args(["-L", &self.name, "kill-server"]).run();
    }
}
