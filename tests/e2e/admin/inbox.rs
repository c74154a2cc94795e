//! Root actions among the other things that wait for a person.

use pinfold_testbed::Output;
use serde_json::Value;

use super::Server;

/// Starts a console, logs in, and posts the form to one of its calls, or gets that call if there is no form.
fn console(server: &Server, user: &str, call: &str, form: &str) -> Output {
    let page = r#"python3 -c 'import json, subprocess, sys, urllib.error, urllib.request
console = subprocess.Popen(["pinfold", "console"], stdout=subprocess.PIPE, text=True)
origin, token = console.stdout.readline().strip().split("/#login=")
def call(name, form, session=""):
    headers = {"origin": origin, "authorization": "Bearer " + session}
    return urllib.request.urlopen(urllib.request.Request(f"{origin}/api/{name}", form.encode() or None, headers)).read().decode()
try: print(call(*sys.argv[1:], json.loads(call("login", "token=" + token))["session"]))
except urllib.error.HTTPError as error: sys.exit(error.read().decode())
finally: console.kill()'"#;
    server.by(user, &format!("{page} {call} '{form}'"))
}

fn card(server: &Server, user: &str, id: &str) -> Value {
    let cards = console(server, user, "pending", "").ok().json_lines().remove(0);
    let found =
        cards.as_array().unwrap().iter().find(|card| card["ask"]["id"] == format!("{id}@root"));
    found.map(|card| card["preview"].clone()).unwrap_or_default()
}

pub fn what_waits_is_in_the_summary_and_the_console(server: &Server) {
    let inside = |script: &str| {
        server.by("ada", &format!("mkdir -p inbox; cd inbox; pinfold run -- bash -c '{script}'"))
    };
    let asked =
        inside("pinfold admin run --json user.create pat; pinfold admin run user.create pat >&2")
            .exits(3);
    let id = asked.json_lines()[0]["id"].as_str().unwrap().to_owned();
    asked.says("1 waiting for you").says(&format!(
        "root action user.create user=pat shell=/bin/bash: pinfold admin approve {id}"
    ));
    let asks =
        server.by("ada", "cd inbox; pinfold log --run last --verdict ask --json").ok().json_lines();
    assert_eq!((asks.len(), &asks[0]["detail"]["ask"]), (1, &Value::from(&*id)));

    let own = card(server, "ada", &id);
    assert!(own["fields"].to_string().contains("$ useradd"), "{own}");
    assert_eq!(own["choices"].to_string(), r#"["deny"]"#);
    assert_eq!(card(server, "root", &id)["confirmation"], "user.create");
    assert_eq!(card(server, "nemo", &id), Value::Null);
    let answer =
        |user, fields: &str| console(server, user, "answer", &format!("id={id}@root&{fields}"));
    let yes = "choice=once&confirmation=user.create";
    answer("ada", yes).fails().says("takes your password");
    answer("dave", yes).fails().says("needs the role admin");
    answer("root", "choice=once").fails().says("type user.create");
    answer("root", "choice=always&confirmation=user.create").fails().says("only once");
    answer("root", yes).ok();
    answer("root", "choice=deny").fails().says("is approved");
    inside(&format!("pinfold admin run {id}")).ok().lacks("waiting for you");

    // One that is answered while the run goes on no longer waits at its end.
    let wait = "cd inbox; pinfold run pinfold admin run --wait group.create unwanted";
    std::thread::scope(|scope| {
        let run = scope.spawn(|| server.by("ada", wait));
        let id = server.preview("ada", "group.create unwanted");
        pinfold_testbed::wait_until("the run has asked", || {
            server.by("ada", "cd inbox; pinfold log --run last --verdict ask").stdout.contains(&id)
        });
        console(server, "ada", "answer", &format!("id={id}@root&choice=deny")).ok();
        run.join().unwrap().exits(1).says("was denied").lacks("waiting for you");
    });
}
