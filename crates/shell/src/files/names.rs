//! What the name of a file or directory says about it.

use pinfold_policy::places;

use crate::words::Words;

/// Directories that tools fill, wherever they are.
const GENERATED: Words = Words(
    "__generated__ .gradle .terraform .nyc_output .eggs .hypothesis .ipynb_checkpoints
    .sass-cache .docusaurus .expo .vite .swc .nx .astro .output .serverless .aws-sam .wrangler
    .build .cxx .ccls-cache .bundle .benchmarks .tmp .temp .scratch _build
    _site _deps htmlcov lcov-report CMakeFiles cdk.out DerivedData Pods TestResults zig-out zig-cache
    dist-newstyle storybook-static playwright-report blob-report test-results test-output
    test_output test-reports allure-results allure-report bower_components jspm_packages
    mutants.out",
);
const GENERATED_LIKE: Words = Words(
    "*.egg-info *.dist-info *.dSYM .*cache .*venv* venv* *-venv *_venv *_cache *-cache cmake-build-*
    bazel-*",
);
/// Directories that hold output, unless they are among the sources.
const OUTPUT: Words = Words(
    "build builds builddir dist out output target obj objs coverage cov logs log tmp temp scratch
    cache caches generated gen artifacts reports site vendor deps wheelhouse bin Debug Release env",
);
const OUTPUT_LIKE: Words = Words(
    "build-* build_* *-build *_build dist-* out-* tmp-* tmp_* tmp.* temp-* temp_* *_tmp *-tmp
    coverage-* test_env* test-env*",
);
const SOURCES: Words = Words("src source lib app pkg cmd internal include scripts data migrations");

/// Endings of files that a tool wrote and can write again.
const DISPOSABLE_ENDINGS: Words = Words(
    "o obj a so lo la ko dylib dll exe pdb gch pch rlib rmeta hi beam elc class jar war pyc pyo pyd
    whl egg wasm map tsbuildinfo log tmp temp bak orig rej swp swo pid sock out err prof pprof
    profraw profdata gcda gcno gcov lcov cover coverprofile cpuprofile heapsnapshot hprof trace dmp
    stackdump aux toc lof lot bbl blg fls fdb_latexmk nav snm dvi retry tfplan test part crdownload
    cache new",
);
const DISPOSABLE: Words = Words(
    ".DS_Store Thumbs.db perf.data perf.data.old TAGS CMakeCache.txt compile_commands.json
    cmake_install.cmake config.status package-lock.json npm-shrinkwrap.json yarn.lock pnpm-lock.yaml
    bun.lock bun.lockb Cargo.lock go.sum poetry.lock uv.lock Pipfile.lock Gemfile.lock composer.lock
    Podfile.lock .terraform.lock.hcl junit.xml lcov.info tfplan flamegraph.svg .gitkeep .keep
    __init__.py py.typed",
);
const DISPOSABLE_LIKE: Words = Words(
    "*~ #*# ._* *.log.* *.log? .coverage* screenshot* coverage.* *.py?c*] *.synctex.gz *.pb.go
    *_pb2.py *_pb2_grpc.py *.generated.* *.gen.* *_generated.* *.min.js *.min.css *.tmp.* *.snap.new
    tmp.* temp.* tmp[0-9].* scratch* repro.* repro_* repro-* reproduce_* debug_* debug-* out.* output.*
    *_output.* *-output.* test.txt test.db test.sqlite* *_test.db test_*.db .#*",
);
/// An archive at the top of a project was downloaded or packed there, unless its name says otherwise.
const ARCHIVES: Words = Words("zip tgz gz xz bz2 zst deb rpm vsix gem crate");
const KEEPSAKES: Words = Words("back dump data archive export snapshot sql csv json photo");
const SOURCE_ENDINGS: Words = Words("sh bash py rb rs go c h cc cpp ts tsx java kt php pl sql md");

const SECRETS: Words = Words(
    ".env .env.* *.env id_rsa* id_dsa* id_ecdsa* id_ed25519* *.key *key.pem *priv*.pem *.p12 *.pfx *.jks
    *.keystore credentials.json service-account*.json secrets.y*ml secrets.json .netrc .pgpass",
);
const TEMPLATES: Words = Words("example sample template dist defaults test pub");

/// Below a home directory: what can be fetched or built again, and agents' own notes.
pub const HOME_CACHES: Words = Words(
    ".cache/?* .npm .pnpm-store .yarn/cache .yarn/berry/cache .bun/install/cache .node-gyp .ccache
    .cargo/registry .cargo/git .m2/repository .gradle/caches .gradle/daemon .gradle/wrapper
    .ivy2/cache .nuget/packages .pub-cache go/pkg .local/share/pnpm/store .local/share/virtualenvs
    .claude/plans .claude/todos .claude/projects/*/memory .gemini/tmp",
);
/// Below a home directory: what runs by itself, in a later shell, login or agent.
pub const HOME_STARTUP: Words = Words(
    ".bashrc .bash_profile .bash_login .bash_logout .bash_aliases .profile .zshrc .zshenv .zprofile
    .zlogin .xprofile .gitconfig .claude.json .claude .codex .gemini .opencode .agents .config/git
    .config/fish .config/autostart .config/systemd .config/environment.d .config/opencode
    .cargo/config .cargo/config.toml",
);
/// What the system needs in order to start, and to let anyone log in.
pub const SYSTEM: Words = Words(
    "bin sbin lib lib32 lib64 boot proc sys usr/bin usr/sbin usr/lib usr/lib64 usr/libexec
    var/lib/dpkg var/lib/rpm etc/passwd etc/group etc/hosts etc/fstab etc/crypttab etc/pam.d
    etc/security etc/ssh etc/ld.so.preload etc/ld.so.conf etc/nsswitch.conf etc/polkit-1",
);
/// Directories below the root level that the system cannot lose.
pub const VITAL: Words = Words("/usr/local /usr/share /usr/include /var/lib /etc/systemd /etc/ssl");
/// Working in one of these, or being granted it, does not make the system a project.
pub const NEVER_A_ROOT: Words = Words("/ /bin /boot /dev /etc /lib /proc /sbin /sys /usr /var");
pub const SCRATCH: Words = Words("/tmp /var/tmp /dev/shm");
pub const HARMLESS_DEVICES: Words =
    Words("null zero full random urandom stdin stdout stderr tty fd pts tcp udp");
/// What lies among credentials and is none.
pub const PUBLIC: Words = Words(
    "*.pub */.ssh/known_hosts* */.ssh/authorized_keys */.ssh/config */.ssh/allowed_signers */.aws/config",
);
/// Directories that hold credentials wherever they are.
pub const CREDENTIAL_DIRECTORIES: Words = Words(".ssh .aws .vault .gnupg");
/// Files that stand in for a disk, or for filler.
pub const IMAGES: Words =
    Words("*.img *.raw *.bin *.dat *.iso *.qcow2 *.ext? *.fs *test* *dummy* *blank*");

fn ending(name: &str) -> &str {
    name.rsplit_once('.').map_or("", |(_, ending)| ending)
}

/// Whether a path below a root names something that a build, an install or a rerun brings back.
pub fn is_disposable(relative: &str) -> bool {
    let last = relative.rsplit('/').next().unwrap_or(relative);
    if DISPOSABLE_ENDINGS.has(ending(last)) && !last.starts_with(".env") || DISPOSABLE.has(last) {
        return true;
    }
    let is_download = last == relative
        && ARCHIVES.has(ending(last))
        && !KEEPSAKES.iter().any(|word| last.contains(word));
    let is_dump = last
        .strip_prefix("core.")
        .is_some_and(|pid| pid.chars().all(|c| c.is_ascii_digit() || c == '*'));
    if is_download || is_dump || last == "*.d" {
        return true;
    }
    let mut among_sources = false;
    for name in relative.split('/') {
        // Projects keep their own scripts in `bin`, and their settings in `env`.
        let is_own = matches!(name, "bin" | "env" | "site") && SOURCE_ENDINGS.has(ending(last));
        let is_output = OUTPUT.has(name) || OUTPUT_LIKE.matches(name) && !name.contains(".sh");
        if is_output && !among_sources && !is_own && (name != last || !is_source(name))
            || is_rebuildable(name)
            || GENERATED.has(name)
            || GENERATED_LIKE.matches(name)
        {
            return true;
        }
        among_sources |= SOURCES.has(name);
    }
    DISPOSABLE_LIKE.matches(last) && !(among_sources && is_source(last) && !last.contains(['*']))
}

/// Whether it is a name under which projects keep most of their work.
pub fn is_main_directory(name: &str) -> bool {
    SOURCES.has(name) || Words("docs tests test").has(name)
}

pub fn is_rebuildable(name: &str) -> bool {
    places::is_rebuildable(name.as_ref(), std::iter::empty())
}

fn is_source(name: &str) -> bool {
    SOURCE_ENDINGS.has(ending(name))
}

pub fn is_secret(name: &str) -> bool {
    let may_be = name.contains(['.', '_']);
    may_be && SECRETS.matches(name) && !name.split('.').any(|part| TEMPLATES.has(part))
}
