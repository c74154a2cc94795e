//! What a variable's name says about it. A `*` at either end of a name stands for any text.

/// The user's habits, which never hold a credential.
#[rustfmt::skip]
pub(super) const HABITS: &[&str] = &[
    "USER", "LOGNAME", "SHELL", "LANG", "LANGUAGE", "TZ", "CI", "EDITOR", "VISUAL", "PAGER", "MANPAGER", "LESS",
    "TERM", "COLORTERM", "COLORFGBG", "TERM_PROGRAM", "TERM_PROGRAM_VERSION", "VTE_VERSION", "LS_COLORS", "NO_COLOR",
    "FORCE_COLOR", "CLICOLOR", "CLICOLOR_FORCE", "SOURCE_DATE_EPOCH", "AWS_REGION", "AWS_DEFAULT_REGION",
    "GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_AUTHOR_DATE", "GIT_COMMITTER_NAME", "GIT_COMMITTER_EMAIL",
    "GIT_COMMITTER_DATE", "GIT_EDITOR", "GIT_PAGER", "GIT_LFS_SKIP_SMUDGE", "GIT_TERMINAL_PROMPT",
    "LC_ALL", "LC_ADDRESS", "LC_COLLATE", "LC_CTYPE", "LC_IDENTIFICATION", "LC_MEASUREMENT", "LC_MESSAGES",
    "LC_MONETARY", "LC_NAME", "LC_NUMERIC", "LC_PAPER", "LC_TELEPHONE", "LC_TIME",
];

/// These describe the host's shell, desktop or network, and would be wrong inside. Nobody misses them.
#[rustfmt::skip]
pub(super) const OF_THE_SESSION: &[&str] = &[
    "_*", "HOME", "PATH", "PWD", "OLDPWD", "SHLVL", "COLUMNS", "LINES", "HOSTNAME", "MAIL", "MOTD_SHOWN", "TMPDIR",
    "TMP", "TEMP", "PS1", "PS2", "PROMPT*", "HIST*", "BASH_FUNC_*", "ZSH*", "ZDOTDIR", "STARSHIP_*", "DIRENV_*",
    "LESSOPEN", "LESSCLOSE", "LESS_TERMCAP_*", "LSCOLORS", "MANPATH", "INFOPATH", "SUDO_*", "PINFOLD_*",
    "DISPLAY", "WAYLAND_*", "XAUTHORITY", "XMODIFIERS", "XCURSOR_*", "XDG_*", "DBUS_*", "DESKTOP_*", "SESSION_MANAGER",
    "GDM*", "GNOME_*", "GTK*", "GIO_*", "GJS_*", "KDE_*", "QT_*", "PULSE_*", "WINDOW*", "WSL*", "BROWSER", "SYSTEMD_*",
    "INVOCATION_ID", "JOURNAL_STREAM", "MANAGERPID", "MEMORY_PRESSURE_*", "DEBUGINFOD_URLS",
    "TMUX*", "STY", "ZELLIJ*", "KITTY_*", "KONSOLE_*", "ALACRITTY_*", "WEZTERM_*", "GHOSTTY_*", "WT_*", "VSCODE_*",
    "SSH_*", "GPG_*", "GNUPGHOME", "DOCKER_*", "*_PROXY", "*_proxy", "SSL_CERT_*",
];

/// Other parts of Pinfold pass what a run can use of these: tools' settings, logins, and agents' profiles.
#[rustfmt::skip]
pub(super) const CARRIED_ELSEWHERE: &[&str] = &[
    "npm_*", "NPM_CONFIG_*", "PIP_*", "UV_*", "CARGO_REGISTR*", "CARGO_HTTP_*", "GOENV", "GOPROXY", "GOSUMDB", "NETRC",
    "BUNDLE_*", "COMPOSER_HOME", "COMPOSER_AUTH", "HGRCPATH", "JJ_CONFIG", "GIT_*",
    "AWS_*", "AZURE_*", "CLOUDSDK_*", "GH_*", "GLAB_*", "KUBECONFIG",
    "CLAUDE*", "CODEX_*", "GEMINI_*", "OPENCODE*",
];

/// Settings of tools and applications. They pass unless their values speak against it.
#[rustfmt::skip]
pub(super) const SETTINGS: &[&str] = &[
    "NODE_*", "NVM_*", "FNM_*", "YARN_*", "PNPM_*", "BUN_*", "DENO_*", "COREPACK_*", "BROWSERSLIST",
    "PYTHON*", "PYTEST_*", "PYENV_*", "CONDA_*", "POETRY_*", "PIPX_*", "PDM_*", "VIRTUAL_ENV*", "MPLBACKEND", "*_SETTINGS_MODULE",
    "RUST*", "CARGO_*", "GODEBUG", "GOMEMLIMIT", "GOWORK", "CGO_*",
    "JAVA_*", "JDK_*", "MAVEN_*", "GRADLE_*", "SDKMAN_*", "DOTNET_*", "ASPNETCORE_*", "MSBUILD*", "NUGET_*",
    "RUBY*", "RBENV_*", "GEM_*", "RAILS_*", "PHP_*", "COMPOSER*", "XDEBUG_MODE", "PERL*", "ASDF_*", "MISE_*",
    "CC", "CXX", "CPP", "FC", "AR", "AS", "LD", "NM", "RANLIB", "STRIP", "LIBS", "LDLIBS", "CROSS_COMPILE", "PKG_CONFIG*",
    "CMAKE_*", "CCACHE_*", "NINJA_*", "OMP_*", "CUDA_*",
    "PGHOST", "PGHOSTADDR", "PGDATABASE", "PGUSER", "PGSSLMODE", "PGAPPNAME", "PGTZ", "PGDATA", "DEBUG", "EMAIL", "HG*", "JJ_*",
    "DEBIAN_FRONTEND", "DEBEMAIL", "DEBFULLNAME", "ENV", "ENVIRONMENT", "HOST", "STAGE",
    "*CFLAGS", "*CXXFLAGS", "*CPPFLAGS", "*LDFLAGS", "ARFLAGS", "ASFLAGS", "FFLAGS", "MAKEFLAGS", "NVCC_*", "XLA_FLAGS",
    "ANT_OPTS", "CATALINA_OPTS", "JVM_OPTS", "KOTLIN_OPTS", "SBT_OPTS", "SPEC_OPTS", "ASAN_OPTIONS", "LSAN_OPTIONS",
    "TSAN_OPTIONS", "UBSAN_OPTIONS", "CTEST_*",
    "*_ENV", "*_ENVIRONMENT", "*_STAGE", "*_MODE", "*_LEVEL", "*_LOG", "*_FORMAT",
    "*_HOST", "*_HOSTNAME", "*_PORT", "*_REGION", "*_DATABASE", "*_DB", "*_NAME", "*_USER", "*_VERSION", "*_MODEL",
    "*_TIMEOUT", "*_THEME", "*_EDITOR", "*_PAGER", "*_APP", "*_DIR", "*_PATH", "*_HOME", "*_ROOT", "*_FILE",
    "*_BROKERS", "*_SERVERS", "*_BUCKET", "*_QUEUE", "*_SCHEMA", "*_PROJECT", "*_region", "SPRING_PROFILES_*",
    // Bundlers publish these in the page.
    "VITE_*", "NEXT_PUBLIC_*", "NUXT_PUBLIC_*", "EXPO_PUBLIC_*", "REACT_APP_*",
];

/// Tools send these credentials whenever they are set, and can do without. A stand-in would be refused.
#[rustfmt::skip]
pub(super) const OPTIONAL_LOGINS: &[&str] = &[
    "GITHUB_*", "GITLAB_*", "*_GITHUB_TOKEN", "*_GITHUB_API_TOKEN", "CI_JOB_TOKEN", "HF_*", "HUGGING*", "NPM_TOKEN",
    "NODE_AUTH_TOKEN", "YARN_*", "BUN_*", "COREPACK_*", "DENO_*", "POETRY_*", "PDM_*", "COMPOSER*", "TURBO_*", "NX_*",
    "SENTRY_*", "PGPASSWORD", "MYSQL_PWD", "REDISCLI_AUTH",
];

pub(super) fn is_among(names: &[&str], name: &str) -> bool {
    names.iter().any(|known| match (known.strip_suffix('*'), known.strip_prefix('*')) {
        (Some(start), _) => name.starts_with(start),
        (_, Some(end)) => name.ends_with(end),
        _ => name == *known,
    })
}
