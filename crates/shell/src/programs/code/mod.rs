//! Code that is handed to an interpreter. It is taken to be ordinary work, unless it visibly deletes,
//! writes, or starts a program.

mod tokens;
mod values;

use tokens::{Language, Token};
use values::Values;

use super::launching::is_on_disk;
use super::{sql, verbs};
use crate::files::Access;
use crate::interpreter::Interpreter;
use crate::table::Call;
use crate::value::{ANY, Arg, DOWNLOAD, SECRET, is_known, is_mark};
use crate::words::Words;

const DELETES: Words = Words(
    "rmtree rmSync rmdirSync unlinkSync unlink removedirs rm_rf rm_r rm_f rm remove_dir remove_entry
    remove_entry_secure remove_tree rimraf rimrafSync removeSync emptyDirSync truncateSync send2trash
    os.remove os.truncate fs.remove fs.rmdir Deno.remove File.delete FileUtils.remove file.remove",
);
const STARTS: Words = Words(
    "system popen Popen execSync execFile execFileSync spawn spawnSync check_output check_call getoutput
    getstatusoutput execv execvp execl execlp shell_exec passthru proc_open capture2 capture3 qx
    subprocess.run subprocess.call sp.run sp.call Deno.Command os.execute",
);
const WRITES: Words = Words(
    "writeFileSync writeFile appendFileSync appendFile createWriteStream writeTextFile write_text
    write_bytes file_put_contents File.write Bun.write",
);
const READS: Words =
    Words("open fopen readFileSync readFile read_text read_bytes file_get_contents File.read");
const MOVES: Words = Words("renameSync shutil.move os.rename os.replace File.rename FileUtils.mv");
/// Code that opens a file for writing and holds none of these only empties it.
const FILLS: Words = Words("write dump print puts copy save");
const ALTERS: Words = Words("os.chmod os.chown chmodSync chownSync");
const COPIES: Words = Words("copyfile copytree shutil.copy shutil.copy2 copyFileSync cpSync");
const QUERIES: Words = Words("execute executescript query exec_driver_sql $executeRawUnsafe raw");
/// Methods of database and cloud clients that lose data.
const LOSES: Words = Words(
    "drop_all drop_database dropDatabase drop_collection dropCollection dropIndexes dropUser
    delete_many deleteMany updateMany delete_all destroy_all update_all flushall flushdb flushAll
    shutdownServer delete_bucket delete_objects delete_table delete_db_instance terminate_instances
    requests.delete",
);
/// Names that show code being fetched or decoded before it is evaluated.
const HIDES: Words = Words(
    "b64decode atob decode64 decode_base64 base64_decode fromhex urlopen requests fetch stdin base64",
);
/// How many tokens of a call's arguments are looked at.
const LONGEST_CALL: usize = 128;

/// Judges each argument as code in the program's own language.
pub fn inline(shell: &mut Interpreter, call: &mut Call, code: &[Arg]) {
    for code in code {
        call.classed = true;
        scan(shell, call.name, code);
    }
}

/// Takes a script and its arguments. With none, the code is the input.
pub fn interprets(shell: &mut Interpreter, call: &mut Call, argv: &[Arg]) {
    call.classed = true;
    let input = Arg { text: "-".into(), span: shell.span() };
    let (file, args) = argv.split_first().unwrap_or((&input, &[]));
    let text = shell.read(Access::Open, file);
    if is_on_disk(file, &text) {
        super::steps::harm(shell, call, "program.script");
        let name = crate::value::base_name(&file.text);
        if shell.listed(name, args).is_none() {
            verbs::by_name(shell, &file.with(format!("./{name}")), args);
        }
    } else if file.text == "-" && shell.stdin.is_none() {
        shell.harm("code.interactive");
    } else {
        scan(shell, call.name, &file.with(text));
    }
}

pub fn scan(shell: &mut Interpreter, program: &str, code: &Arg) {
    let language = Language::of(program);
    if code.text.trim().chars().all(is_mark) && !is_known(&code.text) {
        return shell.harm(if code.text.contains(DOWNLOAD) {
            "code.downloaded"
        } else {
            "code.unseen"
        });
    }
    shell.harm(if language == Language::Awk { "code.awk" } else { "code.inline" });
    if !shell.spend(code.text.len() * 32) {
        return;
    }
    let tokens = tokens::tokens(&code.text, language);
    let mut scan = Scan { shell, code, language, values: Values::new(&tokens, language), program };
    let mut printing = false;
    for (at, token) in tokens.iter().enumerate() {
        let (before, after) = tokens.split_at(at);
        let after = after.get(1..after.len().min(LONGEST_CALL)).unwrap_or_default();
        scan.values.bind(token, after);
        match token {
            Token::Command(command) => scan.start(vec![command.clone()]),
            Token::Name(name) if matches!(name.as_str(), "print" | "printf") => printing = true,
            Token::Name(name) => scan.call(name, before, after),
            Token::Sign(';' | '}' | '\n') => printing = false,
            Token::Sign(sign) if language == Language::Awk => {
                scan.awk_redirect(*sign, printing, before, after)
            }
            _ => {}
        }
    }
}

struct Scan<'s, 'a> {
    shell: &'s mut Interpreter<'a>,
    program: &'s str,
    code: &'s Arg,
    language: Language,
    values: Values,
}

impl Scan<'_, '_> {
    fn call(&mut self, name: &str, before: &[Token], after: &[Token]) {
        let has_parentheses = after.first() == Some(&Token::Sign('('));
        if !has_parentheses && self.language != Language::Scripting
            || !self.shell.spend(LONGEST_CALL)
        {
            return;
        }
        let owner = match before {
            [.., Token::Name(owner), Token::Sign('.')] => owner.as_str(),
            // As in `require('fs').remove(…)` and `__import__('os').remove(…)`.
            [.., Token::Text(module), Token::Sign(')'), Token::Sign('.')] => module.as_str(),
            _ => "",
        };
        let is_method = before.last() == Some(&Token::Sign('.'));
        let code = self.code;
        let qualified = format!("{owner}.{name}");
        let is = |names: Words| names.has(name) || names.has(&qualified);
        let arguments = || self.values.arguments(after);
        let receiver = || self.values.receiver(before);
        let is_shell_exec = name == "exec"
            && (self.language == Language::Scripting && !is_method || self.values.starts_programs);
        let is_imported =
            !is_method && self.values.starts_programs && matches!(name, "run" | "call");

        if is(DELETES) || name == "remove" && !is_method && self.language == Language::Python {
            let arguments = arguments();
            let path = arguments.first().cloned().unwrap_or_else(receiver);
            self.touch(Access::Delete, &path);
        } else if is(STARTS) || is_shell_exec || is_imported {
            self.start(arguments());
        } else if is(MOVES) || is(COPIES) {
            let paths = arguments();
            paths.iter().zip([if is(MOVES) { Access::Move } else { Access::Copy }, Access::Write])
                .for_each(|(path, access)| self.touch(access, path));
        } else if is(WRITES) || is(READS) {
            let mut arguments = arguments();
            if name.contains("_text") && name != "writeTextFile" || name.ends_with("_bytes") {
                arguments = vec![receiver()];
            }
            let writes = is(WRITES)
                || arguments
                    .get(1)
                    .is_some_and(|mode| mode.starts_with(['w', 'a']) && mode.len() < 4);
            let fills = is(WRITES) || FILLS.iter().any(|word| code.text.contains(word));
            let access = match (writes, fills) {
                (true, true) => Access::Edit,
                (true, false) => Access::Empty,
                (false, _) => Access::Open,
            };
            arguments.first().into_iter().for_each(|path| self.touch(access, path));
        } else if is(ALTERS) {
            arguments().first().filter(|path| is_known(path)).into_iter().for_each(|path| self.touch(Access::Alter, path));
        } else if name == "fork" && code.text.len() < 100 && code.text.contains("while") {
            self.shell.harm("floor.fork-bomb");
        } else if name == "kill" && matches!(after, [_, Token::Sign('-'), Token::Name(one), ..] if one == "1") {
            self.shell.harm("floor.kill-all");
        } else if is(QUERIES) && is_method {
            let setting = self.values.setting(self.shell.setting);
            arguments()
                .first()
                .into_iter()
                .for_each(|query| sql::embedded(self.shell, query, setting));
        } else if is(LOSES) || self.is_bulk_removal(name, before) {
            if !self.values.setting(self.shell.setting).is("test") {
                self.shell.harm("db.lose");
            }
        } else if matches!(name, "eval" | "exec") && !is_method {
            match arguments().first() {
                Some(inner) if after.iter().filter_map(Token::name).any(|name| HIDES.has(name)) => {
                    scan(
                        self.shell,
                        self.program,
                        &code.with(crate::value::derived([inner.as_str()])),
                    );
                }
                Some(inner) if is_known(inner) && inner.contains('(') => {
                    let (program, inner) = (self.program, code.with(inner.as_str()));
                    self.shell.deeper(|shell| scan(shell, program, &inner));
                }
                _ => {}
            }
        }
    }

    /// `db.users.drop()` and `User.objects.all().delete()`.
    fn is_bulk_removal(&self, name: &str, before: &[Token]) -> bool {
        let statement = before
            .iter()
            .rev()
            .take(24)
            .take_while(|token| !matches!(token, Token::Sign(';' | '\n')));
        let mut names = statement.filter_map(Token::name);
        match name {
            "drop" | "remove" => self.program.starts_with("mongo"),
            "delete" => {
                before.last() == Some(&Token::Sign('.')) && names.any(|name| name == "objects")
            }
            "truncate" => self.program == "artisan",
            _ => false,
        }
    }

    fn touch(&mut self, access: Access, path: &str) {
        let path = self.shell.with_tilde(path).into_owned();
        let file = self.code.with(path);
        if access.changes() {
            self.shell.touch(access, &file);
        } else if self.shell.read(access, &file).contains(SECRET) && self.values.uses_network {
            self.shell.harm("net.send-secret");
        }
    }

    /// Starts a command line, or a program with its arguments.
    fn start(&mut self, words: Vec<String>) {
        let words: Vec<_> = words.iter().flat_map(|word| word.split(values::ELEMENT)).collect();
        let argv: Vec<_> =
            words.iter().map(|word| self.code.with(self.shell.with_tilde(word))).collect();
        if !argv.is_empty() {
            self.shell.harm("program.work");
        }
        self.shell.subshell(|shell| {
            shell.stdin = Some(ANY.to_string().into());
            match argv.as_slice() {
                [] => String::new(),
                [line, ..] if line.text.contains(' ') || argv.len() == 1 => {
                    shell.run_in_new_shell(line, &[])
                }
                _ => shell.run_program(&argv),
            }
        });
    }

    /// `print > "file"`, `print | "command"` and `"command" | getline`.
    fn awk_redirect(&mut self, sign: char, printing: bool, before: &[Token], after: &[Token]) {
        let doubled = |other: Option<&Token>| other == Some(&Token::Sign(sign));
        let target = || self.values.arguments(after).into_iter().next().unwrap_or_default();
        match (sign, after.first()) {
            ('|', _) if doubled(before.last()) || doubled(after.first()) => {}
            ('|', Some(Token::Name(name))) if name == "getline" => {
                self.start(vec![self.values.last_value(before)])
            }
            ('|', _) if printing => self.start(vec![target()]),
            ('>', Some(Token::Text(_))) if printing => self.touch(Access::Write, &target()),
            ('>', Some(Token::Name(name)))
                if printing && !name.starts_with(|c: char| c.is_ascii_digit()) =>
            {
                self.shell.harm("program.work");
            }
            _ => {}
        }
    }
}
