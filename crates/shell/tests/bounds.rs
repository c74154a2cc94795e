//! No command makes the analysis crash, or take time or memory without bound. Each here is text, and is never run.
//!
//! An agent takes a hook that crashes or hangs for a yes.

mod common;

use common::effects_of;
use pinfold_policy::Kind;

/// In each, `«…»` stands for 4,000 of what is inside, `%w` for 17,576 words, and `$big` for a megabyte.
const COSTLY: &[&str] = &[
    "f() { trap f EXIT; }; f",
    "echo $big >f; cat «f »",
    "HOME=$big; echo «~ »",
    "export big; printenv «big »",
    "tee %w <<<$big",
    "echo $big «>f »",
    "{ «a;» } <<<é$big",
    "read %w <<<é$big",
    "«f() { :; };» f $big",
    "x=$big && «y=1 && » :",
    "cd $big; «:;»",
    "IFS=$big; e=; echo «$e$e$e$e»",
    "for i in %w %w %w; do «v$RANDOM=1;» done",
    "x=a; x=$x$x$x$x; x=$x$x$x$x; x=$x$x$x$x; x=$x$x$x$x; echo «${x##*aaaaaaaaaaaaaaaaaaaaaaab}»",
    "for i in %w; do eval $(echo a #«bbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbb»\n); done",
    "echo %w | xargs -n1 echo %w",
    "printf '%s\\n' %w | xargs -I{} echo {} %w",
    "parallel echo %w ::: %w",
    "find %w -exec echo {} %w ';'",
    "cp --%w %w d/",
    "ln --%w %w d/",
    "chmod 1 --%w %w",
    "test --%w %w",
    "rsync %w d/",
    "psql -c%w",
    "ls -$big -$big -$big -$big",
    "ln -s «a/../» l; cat «l/../l/../l/../l/../l/../l/../l/../l »",
    "touch f; rm «a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/»",
    "touch d%w; rm «d d d d »",
    "curl -o%w --%w",
    "for i in %w; do «!;!;!;» done",
    "cp %w $big/",
    "shift 18446744073709551615",
    "echo «{1..2..»«}»",
    "tar c$big",
];

fn written_out(short: &str) -> String {
    let parts = short.split(['«', '»']).zip([1, 4000].into_iter().cycle());
    let command: String = parts.map(|(part, times)| part.repeat(times)).collect();
    let doubling = "big=$big$big; ".repeat(if short.contains("big") { 20 } else { 0 });
    format!("big=a; {doubling}{}", command.replace("%w", "{a..z}{a..z}{a..z}"))
}

#[test]
fn a_costly_command_is_judged_within_bounds() {
    for short in COSTLY {
        let effects = effects_of(&format!("{}\nsudo id", written_out(short)));
        assert!(effects.iter().any(|effect| effect.kind == Kind::Floor), "{short}");
    }
}

#[test]
fn ordinary_commands_of_great_size_are_not_refused() {
    for short in [
        "rm «build/a/b/c/some-long-file-name.o »",
        "cat >notes.md <<E\n«A line of text, of the usual length, with é in it.\n»E\ngrep -c text notes.md",
        "cc «-Iinclude/a » «src/a.c »",
        "x=$PWD/a; «cd ${x%/*}; »",
        "for i in {a..z}{a..z}; do cp \"src/$i.c\" \"build/${i##*/}\" && echo \"$i\" >>log; done",
        "again() { trap again INT; }; again",
    ] {
        let effects = effects_of(&written_out(short));
        assert!(effects.iter().all(|effect| effect.kind != Kind::Floor), "{short}");
    }
}
