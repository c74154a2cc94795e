//! Which of the user's variables a run gets.

use pinfold_testbed::{Output, Run, World};

use crate::world;

fn env_with(w: &World, variables: &[(&str, &str)]) -> Output {
    w.contained(&[], "env").envs(variables.iter().copied()).run().ok()
}

#[test]
fn harmless_variables_pass_by_name_or_by_value() {
    world(|w| {
        let in_project = w.path("data").display().to_string();
        let variables = [
            ("PYTHONPATH", "src:lib"),
            ("CFLAGS", "-O2 -Wall"),
            ("NODE_ENV", "qa"),
            ("PGHOST", "db.example.com"),
            ("DO_NOT_TRACK", "1"),
            ("SHOP_WORKERS", "12"),
            ("SHOP_API", "http://localhost:3000/v1"),
            ("SHOP_DATA", &in_project),
            ("DATABASE_URL", "postgres://app@localhost/shop"),
        ];
        let output = env_with(w, &variables);
        assert_eq!(output.stderr, "");
        for (name, value) in variables {
            assert!(output.stdout.contains(&format!("{name}={value}\n")), "{name}");
        }
    });
}

#[test]
fn no_credential_passes_under_any_name() {
    world(|w| {
        let variables = [
            ("ACME", "Telltale"),
            ("PGPASSWORD", "Telltale"),
            ("NODE_AUTH_TOKEN", "Telltale"),
            ("SHOP_API_KEY", "Telltale"),
            ("MYSQL_OPTS", "-uroot -pTelltale"),
            ("DB_PASS", "4711"),
            ("CARD_PIN", "4711"),
            ("LOGIN", "/Telltale"),
            ("ALERTS", "https://example.com/Telltale-0123456789"),
            ("FEED", "https://Telltale@example.com/"),
            ("SEARCH", "https://example.com/?key=Telltale"),
            ("BUILD_NAME", "Telltale7Zk2VxP9mLw4Rt8Yb3Nc6Hd"),
            ("DATABASE_URL", "postgres://app:Telltale@localhost/shop"),
            ("MAVEN_OPTS", "-Xmx1g -Ddb.password=Telltale"),
            ("COMPOSER_AUTH", r#"{"bearer": {"example.com": "Telltale"}}"#),
            ("BUNDLE_GEMS__EXAMPLE__COM", "me:Telltale"),
            ("https_proxy", "http://me:Telltale@no.test"),
        ];
        w.command("env").envs(variables).run().prints("ACME=Telltale");
        env_with(w, &variables)
            .lacks("Telltale")
            .lacks("=4711")
            .lacks("NODE_AUTH_TOKEN=")
            .prints("SHOP_API_KEY=pinfold")
            .prints("DATABASE_URL=postgres://app:pinfold")
            .prints("MAVEN_OPTS=-Xmx1g -Ddb.password=pinfold");
    });
}

#[test]
fn variables_that_would_break_a_tool_inside_stay_out() {
    world(|w| {
        let preload = format!("--require {}", w.write("~/editor/hook.js", "").display());
        let elsewhere = w.outside.join("target").display().to_string();
        let variables = [
            ("NODE_OPTIONS", preload.as_str()),
            ("CARGO_TARGET_DIR", &elsewhere),
            ("JAVA_TOOL_OPTIONS", "-Dhttps.proxyHost=no.test"),
            ("DISPLAY", ":0"),
        ];
        env_with(w, &variables)
            .prints("PINFOLD_LEFT_OUT=CARGO_TARGET_DIR JAVA_TOOL_OPTIONS NODE_OPTIONS\n")
            .lacks("NODE_OPTIONS=")
            .lacks("DISPLAY");
    });
}

#[test]
fn an_applications_settings_pass_and_its_keys_among_them_do_not() {
    world(|w| {
        let settings = [
            ("KAFKA_BROKERS", "localhost:9092"),
            ("S3_BUCKET", "shop-dev-assets"),
            ("SPRING_PROFILES_ACTIVE", "dev,local"),
            ("TF_VAR_region", "eu-west-1"),
            ("VITE_APP_TITLE", "My Shop"),
        ];
        let mut seen = env_with(w, &settings).lacks("PINFOLD_LEFT_OUT");
        for (name, value) in settings {
            seen = seen.prints(&format!("{name}={value}\n"));
        }
        env_with(w, &[("VITE_API_KEY", "4f9a8b7c6d5e4f3a2b1c")]).lacks("4f9a8b7c6d5e4f3a2b1c");
    });
}

#[test]
fn each_variable_that_is_left_out_is_named_once() {
    world(|w| {
        w.contained(&["--quiet"], "true").env("ACME", "text").run().ok().lacks("ACME");
        w.contained(&["--env", "ACME"], "true").env("ACME", "text").run().ok().lacks("ACME");
        env_with(w, &[("ACME", "text")]).says("your ACME\n").says("--env NAME");
        assert_eq!(env_with(w, &[("ACME", "text")]).stderr, "");
        env_with(w, &[("ACME", "text"), ("OTHER", "text")]).says("your OTHER\n");
    });
}

#[test]
fn a_search_path_shows_its_libraries_and_not_the_secrets_beside_them() {
    world(|w| {
        w.write("~/other/mine.py", "print('imported')");
        let secrets =
            ["~/other/.env", "~/other/api/.env.local", "~/other/.git/config", "~/.config/app"];
        for secret in secrets {
            w.write(secret, "CANARY");
        }
        let script =
            format!("python3 -c 'import mine'; touch ~/other/new; cat {}", secrets.join(" "));
        let path = "export PYTHONPATH=~/other:~/.config:~;";
        w.host(&format!("{path} pinfold run bash -c \"{script}\""))
            .prints("imported")
            .says("Read-only")
            .lacks("CANARY");
        w.host(&format!("{path} {script}")).ok().prints("CANARY");
    });
}
