//! GNU parallel, whose command is shell code into which each item is put as one quoted word.

use pinfold_policy::text::shell_word;

use super::finding::input_items;
use super::shells::script;
use crate::files::Access;
use crate::interpreter::Interpreter;
use crate::table::Call;
use crate::value::{AMBIENT, ANY, Arg, weight};

pub fn parallel(shell: &mut Interpreter, call: &mut Call, operands: &[Arg]) {
    let mut parts = operands.chunk_by(|_, next| !next.text.starts_with(":::")).peekable();
    let is_command = |part: &&[Arg]| part.first().is_some_and(|it| !it.text.starts_with(":::"));
    let mut command = parts.next_if(is_command).unwrap_or_default().to_vec();
    if call.has("-q|--quote") {
        for word in &mut command {
            word.text = shell_word(&word.text).into_owned();
        }
    }
    if call.has("--pipe|--pipepart|--pipe-part") {
        return script(shell, call, &command);
    }
    // Perl code, columns and placeholders of another spelling are not worked out.
    if call.has("-I|--replace|--rpl|--colsep|-C") || command.iter().any(|it| it.text.contains("{="))
    {
        shell.harm("code.unseen");
    }
    shell.subshell(|shell| {
        let mut lists: Vec<_> = parts.map(|part| items_of(shell, part)).collect();
        if lists.is_empty() {
            lists.push(input_items(shell, call, true));
        }
        let mut jobs = combinations(shell, &lists);
        if call.has("-n|-N|-m|-X|--xargs|--max-args") {
            jobs.push(lists.concat());
        }
        for job in shell.affordable(&jobs, weight(&command)) {
            if shell.spend(weight(job) * weight(&command) / 16) {
                script(shell, call, &filled(&command, job));
            }
        }
    });
}

/// The items after a `:::`, or the lines of the files after a `::::`.
fn items_of(shell: &mut Interpreter, part: &[Arg]) -> Vec<Arg> {
    let Some((separator, items)) = part.split_first() else { return Vec::new() };
    if !separator.text.starts_with("::::") {
        return items.to_vec();
    }
    let mut lines = Vec::new();
    for file in items {
        lines.extend(shell.read(Access::Open, file).lines().map(|line| file.with(line)));
    }
    lines
}

fn combinations(shell: &mut Interpreter, lists: &[Vec<Arg>]) -> Vec<Vec<Arg>> {
    let mut jobs = vec![Vec::new()];
    for list in lists.iter().filter(|list| !list.is_empty()) {
        let mut longer = Vec::new();
        for job in &jobs {
            for item in shell.affordable(list, weight(job) + weight(list) / list.len() + 256) {
                longer.push([job.as_slice(), std::slice::from_ref(item)].concat());
            }
        }
        jobs = longer;
    }
    jobs
}

fn filled(command: &[Arg], job: &[Arg]) -> Vec<Arg> {
    if command.is_empty() {
        return job.to_vec();
    }
    // An unknown item is a word, and not code.
    let quote = |item: &Arg| item.with(shell_word(&item.text.replace(ANY, &AMBIENT.to_string())));
    let quoted: Vec<_> = job.iter().map(quote).collect();
    let words: Vec<_> = command.iter().map(|word| word.with(fill(&word.text, &quoted))).collect();
    let has_placeholder = words.iter().zip(command).any(|(new, old)| new.text != old.text);
    if has_placeholder { words } else { [words, quoted].concat() }
}

/// Replaces `{}` and `{2}` by the items, and the likes of `{.}` and `{/}` by something unknown.
fn fill(word: &str, items: &[Arg]) -> String {
    let mut pieces = word.split('{');
    let mut text = String::from(pieces.next().unwrap_or_default());
    for piece in pieces {
        let is_placeholder = |inside: &str| inside.chars().all(|c| "0123456789./#%".contains(c));
        match piece.split_once('}').filter(|(inside, _)| is_placeholder(inside)) {
            Some((inside, rest)) if !text.ends_with('$') => {
                let item = match inside.parse::<usize>() {
                    Ok(number) => items.get(number.wrapping_sub(1)).cloned(),
                    Err(_) => Arg::joined(items).filter(|_| inside.is_empty()),
                };
                text += &item.map_or(AMBIENT.into(), |item| item.text);
                text += rest;
            }
            _ => text.extend(["{", piece]),
        }
    }
    text
}
