//! The user's desk: the browser, pasted images and Docker.

use pinfold_testbed::{Run, Tmux, wait_until};

use crate::world;

#[test]
fn a_url_opens_on_the_host_only_with_a_yes() {
    world(|w| {
        w.write("bin/xdg-open", "#!/bin/sh\necho planted >> ~/opened");
        w.write("~/bin/xdg-open", "#!/bin/sh\necho \"$@\" >> ~/opened");
        let open = |flags: &str, url: &str| {
            w.host(&format!("PATH=$PWD/bin:~/bin:$PATH pinfold run {flags} xdg-open '{url}'"))
        };
        open("--autonomy loose", "https://docs.test/page").fails().says("waiting for you");
        w.write("open.yaml", "rules: [{allow: desk.open, host: docs.test}]");
        for url in [
            "file:///etc/passwd",
            "--help",
            "https://docs.test@no.test/",
            r"https://docs.test\.no.test/",
            "https://no.test/",
        ] {
            open("--policy open.yaml", url).fails();
        }
        open("--policy open.yaml", "https://docs.test/page?a=b&c").ok();
        wait_until("the browser starts", || w.exists("~/opened") && !w.read("~/opened").is_empty());
        assert_eq!(w.read("~/opened"), "https://docs.test/page?a=b&c\n");
    });
}

#[test]
fn an_image_on_the_clipboard_arrives_only_after_the_paste_key() {
    world(|w| {
        w.write("~/bin/xclip", "#!/bin/sh\ncat ~/clipboard");
        w.write("~/clipboard", b"\x89PNG picture");
        let paste = "xclip -selection clipboard -t image/png -o 2>&1 | tail -c 7; echo";
        w.write("app", format!("#!/bin/bash\nstty -iexten -icanon -echo\nwhile echo listening; read -rn1; do {paste}; wl-paste; done"));
        let terminal = Tmux::open(w, "main");
        terminal.enter("DISPLAY=:0 PATH=~/bin:$PATH pinfold run ./app");
        terminal.wait_for("listening");
        terminal.press("v");
        assert!(!terminal.wait_for("only just after").contains("picture"));
        terminal.press("C-v");
        assert!(terminal.wait_for("only image/png").contains("picture"));
        w.write("~/clipboard", "a password");
        terminal.press("C-v");
        assert!(!terminal.wait_for("holds no image").contains("assword"));
    });
}

#[test]
fn a_dropped_image_is_copied_in_and_nothing_else_is() {
    world(|w| {
        let image = w.write("~/Pictures/my shot.png", b"\x89PNG picture");
        let other = w.write("~/notes.png", "CANARY");
        w.write("app", "#!/bin/bash\nprintf '\\e[?2004h'\nwhile echo listening; read -r line; do p=${line#*[200~}; tail -c 7 \"${p%?[201~}\"; done");
        let terminal = Tmux::open(w, "main");
        terminal.enter("pinfold run ./app");
        terminal.wait_for("listening");
        let drop_file = |text: String| {
            terminal.tmux(&["set-buffer", &text, ";", "paste-buffer", "-p"]);
            terminal.wait_for("201~");
            terminal.press("Enter");
        };
        drop_file(format!("'{}' ", image.display()));
        terminal.wait_for("picture");
        drop_file(other.display().to_string());
        assert!(!terminal.wait_for("No such file").contains("CANARY"));
    });
}

#[test]
fn docker_fails_with_advice() {
    world(|w| {
        let mut docker = w.contained(&[], "echo \"[$DOCKER_HOST]\"; docker compose up");
        docker
            .env("DOCKER_HOST", "unix:///run/mock.sock")
            .run()
            .exits(1)
            .prints("[]")
            .says("--allow-host localhost:PORT");
    });
}
