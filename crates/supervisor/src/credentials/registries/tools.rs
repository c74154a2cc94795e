//! How each package manager is asked where it would download from. No host is named here.

use super::index::Layout;

pub(super) struct Tool {
    /// Its name on `PATH`.
    pub program: &'static str,
    /// It is asked when a program whose file's name begins with one of these dials an unknown host.
    pub runs_as: &'static [&'static str],
    /// Prints the URLs, and uses no network. `$0` is the program, and `$1` an empty directory.
    pub script: &'static str,
    /// What it reads in the home directory. It is asked again when one of these changes.
    pub settings: &'static [&'static str],
    /// The same, for the variables that begin with one of these in either case.
    pub variables: &'static [&'static str],
    /// How its index names the hosts of its files, if it does.
    pub layout: Option<Layout>,
}

const NODE: &[&str] = &["node", "bun", "deno", "pnpm"];
/// Most programs that these run are no package managers, and those that are read an index before its files.
pub(super) const INTERPRETERS: &[&str] = &["python", "pypy"];
const PYTHON: &[&str] = &["python", "pypy", "uv"];

/// Where pip is not installed, Python still has the copy that it gives to new environments.
const ASK_PIP: &str = r#"COLUMNS=999 "$0" -B -c '
import glob, runpy, sys, sysconfig
wheels = sysconfig.get_config_var("WHEEL_PKG_DIR") or sysconfig.get_path("stdlib") + "/ensurepip/_bundled"
sys.path += glob.glob(wheels + "/pip-*.whl")
runpy.run_module("pip", run_name="__main__", alter_sys=True)
' install --help | grep -A1 -e '-i, --index-url'"#;

/// Cargo prints no default. With a proxy that it cannot use, it says what it failed to fetch.
const ASK_CARGO: &str = r#"ln -s "${CARGO_HOME:-$HOME/.cargo}"/config* "$1"; unset no_proxy NO_PROXY
CARGO_HOME=$1 CARGO_HTTP_PROXY=none://none CARGO_NET_RETRY=0 CARGO_NET_OFFLINE=false CARGO_TERM_COLOR=never \
CARGO_NET_GIT_FETCH_WITH_CLI=false RUSTUP_AUTO_INSTALL=0 "$0" search any 2>&1 |
sed -n 's/.*failed to download from `\(.*\)config.json`.*/\1/p'"#;

pub(super) const TOOLS: &[Tool] = &[
    Tool {
        program: "npm",
        runs_as: NODE,
        script: r#""$0" config get registry --cache "$1" --no-update-notifier"#,
        settings: &[".npmrc"],
        variables: &["npm_config_"],
        layout: None,
    },
    Tool {
        program: "pnpm",
        runs_as: NODE,
        script: r#"COREPACK_ENABLE_NETWORK=0 npm_config_cache=$1 "$0" config get registry"#,
        settings: &[".npmrc", ".config/pnpm/rc"],
        variables: &["npm_config_"],
        layout: None,
    },
    Tool {
        program: "yarn",
        runs_as: NODE,
        script: r#"export COREPACK_ENABLE_NETWORK=0 YARN_CACHE_FOLDER="$1"
            "$0" config get registry; "$0" config get npmRegistryServer"#,
        settings: &[".npmrc", ".yarnrc", ".yarnrc.yml"],
        variables: &["npm_config_", "yarn_"],
        layout: None,
    },
    Tool {
        program: "python3",
        runs_as: PYTHON,
        script: ASK_PIP,
        settings: &[".config/pip/pip.conf", ".pip/pip.conf", ".local/lib"],
        variables: &["pip_"],
        layout: Some(Layout::Simple),
    },
    Tool {
        program: "uv",
        runs_as: &["uv"],
        script: r#""$0" help pip install | grep -o 'by default: <[^>]*>'"#,
        settings: &[".config/uv/uv.toml"],
        variables: &["uv_"],
        layout: Some(Layout::Simple),
    },
    Tool {
        program: "cargo",
        runs_as: &["cargo"],
        script: ASK_CARGO,
        settings: &[".cargo/config", ".cargo/config.toml", ".rustup"],
        variables: &["cargo_registr", "cargo_home"],
        layout: Some(Layout::Sparse),
    },
    Tool {
        program: "go",
        runs_as: &["go"],
        script: r#"export GOTOOLCHAIN=local; "$0" env GOPROXY
            "$0" env GOSUMDB | sed -n 's|^[^ +]*\.[^ +]*$|https://&|p'"#,
        settings: &[".config/go/env"],
        variables: &["goproxy", "gosumdb", "goenv"],
        layout: None,
    },
    Tool {
        program: "gem",
        runs_as: &["ruby"],
        script: r#""$0" sources --list"#,
        settings: &[".gemrc", ".config/gem/gemrc", ".gem", ".local/share/gem"],
        variables: &["gemrc"],
        layout: None,
    },
    Tool {
        program: "composer",
        runs_as: &["php"],
        script: r#"COMPOSER_HOME=$1 "$0" config --global --no-interaction --no-plugins repositories"#,
        settings: &[],
        variables: &[],
        layout: None,
    },
    Tool {
        program: "mvn",
        runs_as: &["java"],
        script: r#""$0" --batch-mode --offline -Dmaven.repo.local="$1" a:b:1:c |
            grep -o 'Cannot access [^)]*'"#,
        settings: &[".m2/settings.xml", ".mavenrc"],
        variables: &["maven_"],
        layout: None,
    },
];
