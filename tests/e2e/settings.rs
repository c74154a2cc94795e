//! The user's own settings for package managers and git, inside a run.

use pinfold_testbed::{Internet, Run, TOOLS, World};

use crate::vault::search_for;
use crate::{both_users, world};

/// Base 64 of `me:Telltale`.
const BASIC: &str = "Basic bWU6VGVsbHRhbGU=";

/// The logins that have arrived with requests for paths that begin like this.
fn logins(internet: &Internet, path: &str) -> Vec<String> {
    let requests = internet.seen("request");
    let matching = requests.iter().filter(|it| it["path"].as_str().unwrap().starts_with(path));
    let mut logins: Vec<_> = matching
        .filter_map(|it| Some(it["headers"]["authorization"].as_str()?.to_owned()))
        .collect();
    logins.dedup();
    logins
}

/// Runs clients with no flag, and then searches the run for the token. The mock's answers are no packages.
fn use_blindly(w: &World, variables: &[(&str, &str)], clients: &str) {
    let mut run = w.contained(&[], &format!("({clients}) >&2; {}", search_for("Telltale")));
    let output =
        run.envs(variables.iter().copied()).run().ok().lacks("Telltale").lacks("VGVsbHRhbGU");
    eprintln!("{}", output.stderr);
}

#[test]
fn npm_downloads_from_the_users_registries_and_publishing_asks() {
    both_users(|w| {
        let internet = Internet::start(w);
        w.write(
            "~/.npmrc",
            "\u{feff}; old: Telltale-0\r\nregistry = \"https://ok.test/npm/\"\r\n//ok.test/npm/:_authToken=${NPM_TOKEN}\r\n\r\n\
             @acme:registry=https://other.test/acme/ # ours\r\n//other.test/acme/:username=me\r\n\
             //other.test/acme/:_password=\"VGVsbHRhbGU=\"\r\nsave-exact=true\r\nproxy=http://me:Telltale@no.test\r\n",
        );
        w.write("package.json", r#"{"name": "mine", "version": "1.0.0"}"#);
        let token = [("NPM_TOKEN", "Telltale-1")];
        use_blindly(
            w,
            &token,
            "npm view left; npm view @acme/right; npm config get save-exact >exact; npm publish",
        );
        assert_eq!(logins(&internet, "/npm/left"), ["Bearer Telltale-1"]);
        assert_eq!(logins(&internet, "/acme/"), [BASIC]);
        assert_eq!(w.read("exact"), "true\n");
        assert!(!internet.requests().iter().any(|request| request.starts_with("PUT")));
        w.pinfold(&["pending"]).ok().prints("PUT");
        w.pinfold(&["policy", "show"]).ok().prints("other.test").prints("~/.npmrc");
    });
}

#[test]
fn pip_and_uv_log_in_from_files_variables_and_netrc() {
    world(|w| {
        let internet = Internet::start(w);
        w.write(
            "~/.config/pip/pip.conf",
            "[global]\nindex-url = https://me:Tell%74ale@ok.test/pip/\nextra-index-url =\n  https://other.test/netrc/\n  https://a.ok.test/open/\n",
        );
        w.write("~/.netrc", "machine other.test login me password Telltale\nmachine no.test\n login me\n password Telltale-2\n");
        std::fs::write(
            "/etc/pip.conf",
            "[download]\rfind-links = https://me:Telltale@b.ok.test/system/\r[list]\rindex-url = 'https://me:Telltale@b.ok.test/'\r",
        )
        .unwrap();
        w.write("~/.config/uv/uv.toml", "[[index]]\nname = \"our-own\"\nurl = \"https://c.ok.test/uv/\"\ndefault = true\nauthenticate = \"always\"\n");
        w.host(&format!("python3 -m zipfile -e {TOOLS}/packages/uv-*.whl /tmp/uv && install /tmp/uv/*/scripts/uv .")).ok();
        let login =
            [("UV_INDEX_OUR_OWN_USERNAME", "me"), ("UV_INDEX_OUR_OWN_PASSWORD", "Telltale")];
        use_blindly(
            w,
            &login,
            "python3 $(echo /usr/share/python-wheels/pip-*.whl)/pip download left; echo left | ./uv pip compile -",
        );
        for path in ["/pip/", "/netrc/", "/system/", "/uv/"] {
            assert_eq!(logins(&internet, path), [BASIC], "{path}");
        }
        assert!(internet.request("/open/left/")["headers"]["authorization"].is_null());
    });
}

#[test]
fn cargo_go_and_maven_log_in() {
    world(|w| {
        let internet = Internet::start(w);
        w.write("~/token", "#!/bin/sh\necho Telltale-2; touch ~/asked\n");
        w.write(
            "~/.cargo/config.toml",
            format!(
                "[registries.one]\nindex = \"sparse+https://ok.test/git/one/\"\n[registries.two]\nindex = \"sparse+https://other.test/git/two/\"\n\
                 credential-provider = \"cargo:token-from-stdout {}/token\"\n[env]\nAPI_KEY = {{ value = \"Telltale\" }}\n",
                w.home.display()
            ),
        );
        w.write(
            "~/.cargo/credentials.toml",
            "[registry]\ntoken = \"Telltale-0\"\n[registries.one]\ntoken = \"Telltale-1\"\n",
        );
        w.write(
            "~/.m2/settings.xml",
            "<settings xmlns=\"http://maven.apache.org/SETTINGS/1.0.0\"><!-- Telltale --><servers>\
             <server><id>ours</id><username>me</username><password>${env.MAVEN_PASSWORD}</password></server>\
             <server><id>elsewhere</id><password>Telltale-3</password></server></servers><mirrors><mirror><id>ours</id>\
             <mirrorOf>*</mirrorOf><url>https://a.ok.test/git/maven/</url></mirror></mirrors></settings>",
        );
        // These answer 401 until a login comes.
        for name in ["one", "two", "maven"] {
            w.write(internet.directory.join(format!("git/{name}/password")), "other");
        }
        w.inside(&[], "true").ok();
        assert!(!w.exists("~/asked"), "a provider runs only when its token is needed");

        let variables =
            [("GOPROXY", "https://me:Telltale@b.ok.test/go,off"), ("MAVEN_PASSWORD", "Telltale")];
        let clients = "cargo info --registry one left; cargo info --registry two left; go mod download example.com/left@v1.0.0; mvn -B -q a:b:1:c";
        use_blindly(w, &variables, clients);
        assert_eq!(logins(&internet, "/git/one/"), ["Telltale-1"]);
        assert_eq!(logins(&internet, "/git/two/"), ["Telltale-2"]);
        assert_eq!(logins(&internet, "/go/"), [BASIC]);
        assert_eq!(logins(&internet, "/git/maven/"), [BASIC]);
    });
}

#[test]
fn no_host_or_token_is_taken_from_the_workspace() {
    world(|w| {
        let internet = Internet::start(w);
        let settings = "registry=https://no.test/\nfund=false\ninit-author-name=${PRIVATE}\n";
        let fetch = || {
            w.contained(&[], "cat ~/.npmrc; curl -sf https://no.test/")
                .env("PRIVATE", "Telltale")
                .run()
        };
        w.write(".npmrc", settings);
        fetch().fails();
        w.host("ln -s project/.npmrc ~/.npmrc").ok();
        fetch().fails().prints("fund=false").lacks("Telltale");
        // Nor through a link that a run has left there.
        let elsewhere = w.write(w.outside.join("npmrc"), settings);
        w.host(&format!("ln -sf {} .npmrc", elsewhere.display())).ok();
        fetch().fails().lacks("fund=false");
        assert_eq!(internet.requests(), [""; 0]);

        w.host(&format!("ln -sf {} ~/.npmrc", elsewhere.display())).ok();
        fetch().ok();
    });
}

#[test]
fn a_faulty_file_is_named_without_its_token_and_stops_nothing() {
    world(|w| {
        w.write("~/.cargo/credentials.toml", "[registries.one]\ntoken = Telltale\n");
        w.inside(&[], "true")
            .ok()
            .says("~/.cargo/credentials.toml")
            .says("line 2")
            .lacks("Telltale");
    });
}

#[test]
fn git_keeps_the_users_identity_and_habits() {
    both_users(|w| {
        w.git_init();
        w.write("~/.config/git/ignore", "*.scratch\n");
        w.write("~/work.gitconfig", "[user]\nemail = work@example.com\n");
        w.write("~/play.gitconfig", "[user]\nemail = play@example.com\n");
        w.write(
            "~/.gitconfig",
            "[user]\nname = A Person\nemail = home@example.com\n[alias]\nlast = log -1 --format='%an %ae'\n\
             [github]\ntoken = Telltale\n[sendemail]\nsmtpPass = Telltale\n[http]\nproxy = http://me:Telltale@no.test\n\
             [includeIf \"gitdir:~/project/\"]\npath = work.gitconfig\n[includeIf \"gitdir:~/play/\"]\npath = ~/play.gitconfig\n",
        );
        let script = format!(
            "set -e; export GIT_CONFIG_NOSYSTEM=1; touch a.scratch b; git add -A; git commit -qm b; git last; git ls-files; git config --global x.y z; set +e; {}",
            search_for("Telltale")
        );
        w.inside(&[], &script).ok().prints("A Person work@example.com\nb\n").lacks("Telltale");
        w.inside(&[], "git config x.y").ok().prints("z");
        w.inside(&["--read", "~/.config"], "git last").ok().prints("A Person");
    });
}

#[test]
fn nuget_bundler_and_composer_logins_are_lent_to_their_registries() {
    world(|w| {
        let internet = Internet::start(w);
        w.write(
            "~/.nuget/NuGet/NuGet.Config",
            "\u{feff}<configuration><packageSources><add key='Our feed' value='https://ok.test/nuget/'/></packageSources>\r\n\
             <packageSourceCredentials><Our_x0020_feed><add key='Username' value='me'/><add key='ClearTextPassword' value='Telltale'/>\
             </Our_x0020_feed></packageSourceCredentials><apikeys><add key='https://ok.test' value='Telltale'/></apikeys></configuration>",
        );
        w.write("~/.bundle/config", "---\nBUNDLE_A__OK__TEST: \"me:Telltale\" # was Telltale\n");
        w.write(
            "~/.composer/config.json",
            r#"{"repositories": [{"type": "composer", "url": "https://b.ok.test"}]}"#,
        );
        w.write(
            "~/.composer/auth.json",
            r#"{"http-basic": {"b.ok.test": {"username": "me", "password": "Telltale"}}, "github-oauth": {"no.test": "Telltale"}}"#,
        );
        let clients = "send() { curl -s -u me:$(grep -o 'pinfold[0-9a-f]*' $1) https://$2; }
            send ~/.nuget/NuGet/NuGet.Config ok.test/nuget/; send ~/.bundle/config a.ok.test/gems/
            send ~/.composer/auth.json b.ok.test/php/";
        use_blindly(w, &[], clients);
        for path in ["/nuget/", "/gems/", "/php/"] {
            assert_eq!(logins(&internet, path), [BASIC], "{path}");
        }
    });
}

#[test]
fn other_tools_settings_come_along_without_their_secrets() {
    world(|w| {
        let files = [
            ("~/.hgrc", "[ui]\nusername = kept\n# old: Telltale\n[auth]\nx.password = Telltale\n"),
            ("~/.yarnrc.yml", "nodeLinker: kept\nnpmScopes:\n  a:\n    npmAuthToken: Telltale\n"),
            (
                "~/.bunfig.toml",
                "[install.scopes]\na = { token = \"Tell\\\"Telltale\", b = \"kept\" }\n",
            ),
            (
                "~/.gradle/gradle.properties",
                "org.gradle.console=kept\nnexus Telltale\nkey=a\\\n  Telltale\n",
            ),
            ("~/.gradle/init.gradle", "kept { credentials { password 'Telltale' } }\n"),
            (
                "~/.gemrc",
                "kept: 1\n:sources:\n- https://me:Telltale@ok.test/\nhttp_proxy: http://Telltale\n",
            ),
        ];
        for (file, text) in files {
            w.write(file, text);
            w.inside(&[], &format!("cat {file}")).ok().prints("kept").lacks("Telltale");
        }
        w.write("~/.condarc", "token:\n  Telltale\n");
        w.inside(&[], "cat ~/.condarc").fails().says("~/.condarc is not carried").lacks("Telltale");
    });
}
