//! Where tools keep their programs and packages. Their settings are in `credentials::settings`.
//!
//! A directory here is shown whole, so it must not be one in which its tool keeps a login.

use std::env;
use std::path::{Path, PathBuf};

use Kind::{Browsers, Cache, Installation};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    /// Shown at its usual place, wherever the host has it.
    Cache,
    /// Shown at the host's path, which scripts and projects record.
    Installation,
    /// Playwright's, which also holds profiles with cookies. Each of [`BROWSERS`] in it is an installation.
    Browsers,
}

/// How the names of the browsers that Playwright installs begin.
pub(super) const BROWSERS: [&str; 4] = ["chromium", "ffmpeg", "firefox", "webkit"];

pub(super) struct ToolDirectory {
    pub kind: Kind,
    /// Its place below the home directory. Empty if only a variable can name it.
    pub usual: &'static str,
    /// The variables that can move it, each with its place below what that names. The first that is set counts.
    moved_by: &'static [&'static str],
}

const fn at(kind: Kind, usual: &'static str, moved_by: &'static [&'static str]) -> ToolDirectory {
    ToolDirectory { kind, usual, moved_by }
}

#[rustfmt::skip]
pub(super) const ALL: &[ToolDirectory] = &[
    // Node
    at(Installation, ".nvm", &["NVM_DIR"]),
    at(Installation, ".volta", &["VOLTA_HOME"]),
    at(Installation, ".fnm", &[]),
    at(Installation, ".local/share/fnm", &["FNM_DIR"]),
    at(Installation, ".nodenv", &["NODENV_ROOT"]),
    at(Installation, ".local/share/pnpm", &["PNPM_HOME"]),
    at(Installation, ".bun/install/global", &[]),
    at(Installation, ".config/yarn/global", &[]),
    at(Cache, ".yarn/berry/cache", &["YARN_GLOBAL_FOLDER/cache"]),
    at(Browsers, ".cache/ms-playwright", &["PLAYWRIGHT_BROWSERS_PATH"]),
    at(Installation, ".cache/puppeteer", &["PUPPETEER_CACHE_DIR"]),
    at(Installation, ".cache/Cypress", &["CYPRESS_CACHE_FOLDER"]),
    at(Installation, ".cache/node/corepack", &["COREPACK_HOME"]),
    at(Cache, ".npm/_cacache", &["npm_config_cache/_cacache"]),
    at(Cache, ".npm/_npx", &["npm_config_cache/_npx"]),
    at(Cache, ".yarn/berry/metadata", &["YARN_GLOBAL_FOLDER/metadata"]),
    at(Cache, ".cache/electron", &[]),
    at(Cache, ".cache/prisma", &[]),
    at(Cache, ".cache/pnpm", &[]),
    at(Cache, ".cache/yarn", &["YARN_CACHE_FOLDER"]),
    at(Cache, ".bun/install/cache", &["BUN_INSTALL_CACHE_DIR"]),
    at(Cache, ".cache/deno/npm", &["DENO_DIR/npm"]),
    at(Cache, ".cache/deno/remote", &["DENO_DIR/remote"]),
    at(Cache, ".cache/node-gyp", &[]),
    // Python
    at(Installation, ".pyenv", &["PYENV_ROOT"]),
    at(Installation, ".local/lib", &[]),
    at(Installation, "", &["PYTHONUSERBASE"]),
    at(Installation, ".local/pipx", &[]),
    at(Installation, ".local/share/pipx", &["PIPX_HOME"]),
    at(Installation, ".local/share/uv/python", &["UV_PYTHON_INSTALL_DIR"]),
    at(Installation, ".local/share/uv/tools", &["UV_TOOL_DIR"]),
    at(Installation, ".local/share/pypoetry", &["POETRY_HOME"]),
    at(Installation, ".local/share/virtualenvs", &["WORKON_HOME"]),
    at(Installation, ".local/share/hatch/env", &[]),
    at(Installation, ".cache/pypoetry", &["POETRY_CACHE_DIR"]),
    at(Installation, ".virtualenvs", &[]),
    at(Installation, ".local/share/pdm", &[]),
    at(Installation, ".local/share/jupyter/kernels", &[]),
    at(Installation, ".pixi/envs", &[]),
    at(Installation, ".conda/envs", &[]),
    at(Installation, "", &["VIRTUAL_ENV"]),
    at(Installation, "", &["CONDA_PREFIX"]),
    at(Installation, "", &["MAMBA_ROOT_PREFIX"]),
    at(Cache, ".cache/pip", &["PIP_CACHE_DIR"]),
    at(Cache, ".cache/uv", &["UV_CACHE_DIR"]),
    at(Cache, ".cache/pdm", &["PDM_CACHE_DIR"]),
    at(Cache, ".cache/pre-commit", &["PRE_COMMIT_HOME"]),
    at(Cache, ".cache/rattler", &["RATTLER_CACHE_DIR"]),
    at(Cache, ".conda/pkgs", &[]),
    // Rust
    at(Installation, ".rustup", &["RUSTUP_HOME"]),
    at(Installation, ".cargo/env", &[]),
    at(Cache, ".cargo/registry", &["CARGO_HOME/registry"]),
    at(Cache, ".cargo/git", &["CARGO_HOME/git"]),
    at(Cache, ".cache/sccache", &["SCCACHE_DIR"]),
    // Go
    at(Installation, ".goenv", &["GOENV_ROOT"]),
    at(Installation, "", &["GOROOT"]),
    at(Cache, "go/pkg/mod", &["GOMODCACHE", "GOPATH/pkg/mod"]),
    at(Cache, ".cache/go-build", &["GOCACHE"]),
    // Java
    at(Installation, ".sdkman", &["SDKMAN_DIR"]),
    at(Installation, ".jenv", &[]),
    at(Installation, ".jdks", &[]),
    at(Installation, ".gradle/jdks", &[]),
    at(Installation, "", &["JAVA_HOME"]),
    at(Installation, "", &["ANDROID_HOME"]),
    at(Cache, ".m2/repository", &["MAVEN_USER_HOME/repository"]),
    at(Cache, ".m2/wrapper", &["MAVEN_USER_HOME/wrapper"]),
    at(Cache, ".gradle/caches", &["GRADLE_USER_HOME/caches"]),
    at(Cache, ".gradle/wrapper", &["GRADLE_USER_HOME/wrapper"]),
    at(Cache, ".cache/coursier", &[]),
    at(Cache, ".ivy2/cache", &[]),
    at(Cache, ".ivy2/local", &[]),
    at(Cache, ".sbt/boot", &[]),
    at(Installation, ".konan", &[]),
    // .NET
    at(Installation, ".nuget/packages", &["NUGET_PACKAGES"]),
    at(Installation, ".dotnet/tools", &[]),
    at(Installation, ".dotnet/toolResolverCache", &[]),
    at(Installation, "", &["DOTNET_ROOT"]),
    // Ruby
    at(Installation, ".rbenv", &["RBENV_ROOT"]),
    at(Installation, ".rvm", &[]),
    at(Installation, ".rubies", &[]),
    at(Installation, ".gem/ruby", &[]),
    at(Installation, ".local/share/gem/ruby", &[]),
    at(Installation, "", &["GEM_HOME"]),
    at(Cache, ".bundle/cache", &["BUNDLE_USER_CACHE"]),
    // PHP
    at(Installation, ".phpenv", &["PHPENV_ROOT"]),
    at(Installation, ".config/composer/vendor", &[]),
    at(Installation, ".composer/vendor", &[]),
    at(Cache, ".cache/composer", &["COMPOSER_CACHE_DIR"]),
    at(Cache, ".composer/cache", &[]),
    // C
    at(Installation, ".local/include", &[]),
    at(Installation, ".local/lib64", &[]),
    at(Installation, ".conan2/p", &[]),
    at(Installation, "", &["VCPKG_ROOT"]),
    at(Cache, ".cache/ccache", &["CCACHE_DIR"]),
    at(Cache, ".ccache", &[]),
    // Managers of many languages' versions, and other languages
    at(Installation, ".asdf", &["ASDF_DATA_DIR"]),
    at(Installation, ".local/share/mise", &["MISE_DATA_DIR"]),
    at(Installation, ".local/state/mise", &["MISE_STATE_DIR"]),
    at(Installation, "", &["HOMEBREW_PREFIX"]),
    at(Installation, ".ghcup", &[]),
    at(Installation, ".opam", &["OPAMROOT"]),
    at(Installation, ".elan", &["ELAN_HOME"]),
    at(Installation, ".juliaup", &[]),
    at(Installation, ".julia/juliaup", &[]),
    at(Installation, ".julia/artifacts", &[]),
    at(Installation, ".julia/environments", &[]),
    at(Installation, ".julia/packages", &[]),
    at(Installation, ".cabal/packages", &[]),
    at(Installation, ".cabal/store", &[]),
    at(Installation, ".local/state/cabal", &[]),
    at(Installation, ".stack/programs", &[]),
    at(Installation, ".stack/snapshots", &[]),
    at(Installation, ".mix/archives", &[]),
    at(Cache, ".hex/packages", &[]),
    at(Installation, ".pub-cache/hosted", &[]),
    at(Installation, ".luarocks/lib", &[]),
    at(Installation, ".luarocks/share", &[]),
    at(Installation, "perl5", &[]),
    at(Installation, "R/x86_64-pc-linux-gnu-library", &["R_LIBS_USER"]),
    at(Cache, ".cache/zig", &["ZIG_GLOBAL_CACHE_DIR"]),
    at(Cache, ".cache/bazelisk", &[]),
    at(Installation, ".terraform.d/plugin-cache", &["TF_PLUGIN_CACHE_DIR"]),
    at(Installation, ".terminfo", &[]),
];

/// The usual places of the XDG directories, and the variables that move them.
const XDG: [(&str, &str); 4] = [
    (".cache/", "XDG_CACHE_HOME"),
    (".config/", "XDG_CONFIG_HOME"),
    (".local/share/", "XDG_DATA_HOME"),
    (".local/state/", "XDG_STATE_HOME"),
];

impl ToolDirectory {
    /// Where the host has it, if anywhere. It may not exist.
    pub fn on_host(&self, home: &Path) -> Option<PathBuf> {
        let below = |variable: &str, rest: &str| {
            let named = env::var_os(variable).filter(|value| !value.is_empty())?;
            Some(Path::new(&named).components().chain(Path::new(rest).components()).collect())
        };
        let moved = self.moves().find_map(|(variable, rest)| below(variable, rest));
        let in_xdg =
            || XDG.iter().find_map(|(usual, it)| below(it, self.usual.strip_prefix(usual)?));
        let usual = || (!self.usual.is_empty()).then(|| home.join(self.usual));
        moved.or_else(in_xdg).or_else(usual)
    }

    pub fn is_in_xdg(&self) -> bool {
        XDG.iter().any(|(usual, _)| self.usual.starts_with(usual))
    }

    /// The variable that names exactly this directory.
    pub fn variable(&self) -> Option<&'static str> {
        self.moves().find(|(_, rest)| rest.is_empty()).map(|(variable, _)| variable)
    }

    fn moves(&self) -> impl Iterator<Item = (&'static str, &'static str)> {
        self.moved_by.iter().map(|moved| moved.split_once('/').unwrap_or((moved, "")))
    }
}

/// Whether a variable says where a cache is on the host, which is not where a run sees it.
pub(crate) fn moves_a_cache(name: &str) -> bool {
    let caches = ALL.iter().filter(|directory| directory.kind == Cache);
    caches.flat_map(ToolDirectory::moves).any(|(variable, _)| variable == name)
}
