//! A run in a real terminal.

use pinfold_testbed::{Tmux, World, wait_until};

use crate::{both_users, world};

/// Checks that the shell has its terminal back as it was.
fn assert_sane(terminal: &Tmux, w: &World) {
    terminal.enter("stty -g > after; echo checked$?");
    terminal.wait_for("checked0");
    assert_eq!(w.read("after"), w.read("before"));
    let flags = terminal.tmux(&["display", "-p", "#{alternate_on}#{cursor_flag}#{mouse_any_flag}"]);
    assert_eq!(flags.trim(), "010");
}

fn open(w: &World) -> Tmux<'_> {
    let terminal = Tmux::open(w, "main");
    terminal.enter("stty -g > before");
    terminal
}

const FULL_SCREEN: &str = r"#!/bin/bash
stty raw -echo; printf '\e[?1049h\e[?25l\e[?1000hdrawn'
";

#[test]
fn the_command_has_a_terminal_of_its_own_that_follows_a_resize() {
    both_users(|w| {
        w.write("app", "#!/bin/bash\ntrap 'stty size' WINCH\ntty; stty size; read -r line; echo \"got $line\"\nwhile :; do sleep .05; done");
        let terminal = open(w);
        terminal.enter("pinfold run ./app");
        assert!(terminal.wait_for("30 100").contains("/dev/pts/0"));
        terminal.enter("héllo");
        terminal.wait_for("got héllo");
        terminal.tmux(&["resize-window", "-x", "90", "-y", "20"]);
        terminal.wait_for("20 90");
        terminal.press("C-c");
        wait_until("the run ends", || w.processes_with("./app") == 0);
        terminal.enter("echo status $?");
        terminal.wait_for("status 130");
        assert_sane(&terminal, w);
    });
}

#[test]
fn ctrl_z_suspends_and_fg_resumes() {
    both_users(|w| {
        let terminal = open(w);
        terminal.enter("pinfold run sh -c 'setsid sleep 9008 & until pgrep -x sleep; do :; done; echo st\"\"arted; read line; echo \"got $line\"'");
        terminal.wait_for("started");
        terminal.press("C-z");
        terminal.wait_for("Stopped");
        wait_until("its daemon is stopped too", || {
            w.host("ps -o stat= -C sleep").stdout.starts_with('T')
        });
        assert_sane(&terminal, w);
        terminal.enter("fg; echo status $?");
        terminal.enter("more");
        assert!(terminal.wait_for("status 0").contains("got more"));
    });
}

#[test]
fn the_terminal_is_restored_when_the_command_crashes() {
    world(|w| {
        w.write("app", format!("{FULL_SCREEN}kill -9 $$"));
        let terminal = open(w);
        terminal.enter("pinfold run ./app; echo status $?");
        terminal.wait_for("status 137");
        assert_sane(&terminal, w);
    });
}

#[test]
fn the_terminal_is_restored_when_the_supervisor_is_killed() {
    world(|w| {
        w.write("app", format!("{FULL_SCREEN}sleep 9004"));
        let terminal = open(w);
        // Bash would put the settings back by itself, if it saw its own child killed.
        terminal.enter("sh -c 'sh -c \"echo \\$\\$ > ../pid; exec pinfold run ./app\"; until [ -e ../go ]; do sleep .05; done'");
        terminal.wait_for("drawn");
        w.host("kill -9 $(cat ../pid)").ok();
        wait_until("the run ends", || w.processes_with("sleep 9004") == 0);
        w.write("../go", "");
        assert_sane(&terminal, w);
    });
}

#[test]
fn in_a_pipeline_the_keyboard_is_taken_only_when_it_is_read() {
    world(|w| {
        let terminal = open(w);
        terminal.enter("pinfold run sh -c 'echo st\"\"arted; until [ -e go ]; do sleep .05; done' | (head -1; read a </dev/tty; echo \"pager got $a\"; touch go)");
        terminal.wait_for("started");
        terminal.enter("one");
        terminal.wait_for("pager got one");
        terminal.enter("pinfold run sh -c 'echo w\"\"aiting; read a; echo \"command got $a\"' | cat; echo status $?");
        terminal.wait_for("waiting");
        terminal.enter("two");
        assert!(terminal.wait_for("status 0").contains("command got two"));
        assert_sane(&terminal, w);
    });
}

#[test]
fn a_background_run_leaves_the_keyboard_alone() {
    world(|w| {
        let terminal = open(w);
        terminal.enter("pinfold run sh -c 'echo in the back$0' ground & wait $!; echo status $?");
        assert!(terminal.wait_for("status 0").contains("in the background"));
    });
}

#[test]
fn the_command_cannot_read_the_clipboard_or_type_into_the_terminal() {
    world(|w| {
        let script = "import fcntl, termios\nprint('\\x1b]52;c;?\\x07\\x1b]52;c;aGk=\\x07')\n\
                      try: fcntl.ioctl(0, termios.TIOCSTI, b'x')\nexcept PermissionError: print('refused')";
        w.write("app.py", script);
        w.host("script -qec 'python3 app.py' /dev/null").prints("]52;c;?");
        w.host("script -qec 'pinfold run python3 app.py' /dev/null")
            .ok()
            .lacks("]52;c;?")
            .prints("]52;c;aGk=")
            .prints("refused");
    });
}
