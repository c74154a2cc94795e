//! Commands that are calls to the hub.

use std::process::ExitCode;

use clap::{Arg, ArgAction, ArgMatches, Command};
use pinfold_ledger::{Choice, parse_time};
use pinfold_policy::Role;
use pinfold_policy::text::visible;
use pinfold_supervisor::say;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{input, print};
use crate::calls::Done;
use crate::calls::asks::Preview;
use crate::calls::table::{CALLS, Form, Parameter, Spec};
use crate::client::Saved;
use crate::wire::{Greeting, parse};
use crate::{Code, Result};

/// As `pinfold run` exits when the failure is not the command's.
const NOT_THE_COMMANDS: u8 = 125;

const GROUPS: [(&str, &str); 10] = [
    ("token", "Make, list and revoke a hub's tokens"),
    ("user", "People's accounts"),
    ("group", "Groups, and the calls that they grant"),
    ("fs", "Files on the hub, or on a device"),
    ("chat", "Linked chat accounts"),
    ("config", "Settings"),
    ("oauth", "OAuth accounts, which the hub keeps"),
    ("mcp", "Remote MCP servers, which the hub calls"),
    ("repo", "Git repositories"),
    ("package", "Packages, shared once they are reviewed"),
];

#[derive(clap::Args)]
pub struct Approve {
    /// As `pinfold hub pending` lists it
    id: String,
    /// Also allow it for the rest of its run
    #[arg(long, group = "lasting")]
    run: bool,
    /// Also allow it in every run of its project
    #[arg(long, group = "lasting")]
    always: bool,
}

#[derive(clap::Args)]
pub struct Any {
    /// Such as sys.whoami, or the name of a guarded tool
    name: String,
    /// A JSON object, or - for standard input
    #[arg(default_value = "{}")]
    arguments: String,
    /// Have only the rights of an agent of yours
    #[arg(long)]
    as_agent: bool,
}

/// Adds a command for each call that has one.
pub fn add_all(root: Command) -> Command {
    CALLS.iter().fold(root, |root, spec| {
        let words: Vec<_> = spec.command.iter().flat_map(|command| command.split(' ')).collect();
        add(root, &words, spec)
    })
}

fn add(parent: Command, words: &[&'static str], spec: &'static Spec) -> Command {
    match *words {
        [] => parent,
        [name] => {
            let secrets: Vec<_> = spec
                .args
                .iter()
                .filter(|it| it.form == Form::Secret)
                .filter_map(|it| it.help.as_deref())
                .collect();
            let note = (!secrets.is_empty()).then(|| {
                format!("Typed, or a line of standard input each: {}.", secrets.join("; "))
            });
            let command = Command::new(name)
                .about(spec.about.as_deref().unwrap_or_default())
                .args(spec.args.iter().filter_map(argument));
            parent.subcommand(note.into_iter().fold(command, Command::after_help))
        }
        [group, ref rest @ ..] if parent.find_subcommand(group).is_some() => {
            parent.mut_subcommand(group, |it| add(it, rest, spec))
        }
        [group, ref rest @ ..] => {
            let about =
                GROUPS.iter().find(|(name, _)| *name == group).map_or("", |(_, about)| about);
            parent.subcommand(add(
                Command::new(group)
                    .about(about)
                    .subcommand_required(true)
                    .arg_required_else_help(true),
                rest,
                spec,
            ))
        }
    }
}

fn argument(parameter: &'static Parameter) -> Option<Arg> {
    let name = parameter.name.as_str();
    let help = parameter.help.as_deref().unwrap_or_default();
    let plain = Arg::new(name).value_name(&*name.to_uppercase().leak()).help(help);
    Some(match parameter.form {
        Form::Word => plain.required(true),
        Form::Maybe | Form::Json => plain,
        Form::Text => plain.help(format!("{help} [default: standard input]")),
        Form::Option | Form::Time | Form::Number => plain.long(name),
        Form::List => plain.long(name).action(ArgAction::Append),
        Form::Flag => plain.long(name).action(ArgAction::SetTrue),
        Form::MaybeSecret => plain
            .long(name)
            .action(ArgAction::SetTrue)
            .help(format!("{help}, typed or on standard input")),
        Form::Secret => return None,
    })
}

/// The call that the command line names, if it names one.
pub fn chosen(mut matches: &ArgMatches) -> Option<(&'static Spec, &ArgMatches)> {
    let mut words = Vec::new();
    while let Some((word, inner)) = matches.subcommand() {
        words.push(word);
        matches = inner;
    }
    Some((CALLS.iter().find(|spec| spec.command == Some(words.join(" ")))?, matches))
}

fn value(
    Parameter { name, form, help }: &Parameter,
    matches: &ArgMatches,
) -> Result<Option<Value>> {
    let given = || matches.get_one::<String>(name).cloned();
    let help = help.as_deref().unwrap_or(name);
    Ok(match form {
        Form::Word | Form::Maybe | Form::Option => given().map(Value::from),
        Form::Time => {
            given().map(|text| parse_time(&text).map_or(text, |time| time.to_string()).into())
        }
        Form::Text => Some(given().map_or_else(input::all, Ok)?.into()),
        Form::Number => given().map(|text| text.parse::<u64>().map_or(text.into(), Value::from)),
        Form::Json => given().map(|json| parse(json.as_bytes())).transpose()?,
        Form::List => matches
            .get_many::<String>(name)
            .map(|all| all.cloned().collect::<Vec<_>>().join(" ").into()),
        Form::Flag => Some(matches.get_flag(name).into()),
        Form::MaybeSecret if !matches.get_flag(name) => None,
        Form::Secret if name == "password" => Some(input::new_password(help)?.into()),
        Form::Secret | Form::MaybeSecret => Some(input::secret(help)?.into()),
    })
}

/// One call, on a connection of its own.
pub async fn call(name: &str, args: Value, as_agent: bool) -> Result<Value> {
    let greeting = if as_agent { Greeting::in_role(Role::Agent) } else { Greeting::default() };
    let (hub, _) = Saved::Person.load()?.connect(greeting, |_, _| {}).await?;
    let ends_itself = || {
        name == "sys.token.revoke"
            && hub.ending().is_some_and(|why| why.code == Code::BadCredentials)
    };
    match hub.call(name, args).await {
        Err(_) if ends_itself() => Ok(json!({ "message": "this login's own token is revoked" })),
        outcome => outcome,
    }
}

pub async fn perform(spec: &Spec, matches: &ArgMatches, json: bool) -> Result<ExitCode> {
    let mut args = Map::new();
    for parameter in &spec.args {
        args.extend(value(parameter, matches)?.map(|value| (parameter.name.clone(), value)));
    }
    match call(&spec.name, args.into(), false).await {
        Err(why) if spec.name == "shell.exec" && !json => {
            say(why);
            Ok(NOT_THE_COMMANDS.into())
        }
        outcome => print::result(spec, &outcome?, json),
    }
}

pub async fn any(Any { name, arguments, as_agent }: Any) -> Result<()> {
    let arguments = if arguments == "-" { input::all()? } else { arguments };
    let name = CALLS
        .iter()
        .find(|spec| spec.tool.as_ref() == Some(&name))
        .map_or(&name, |spec| &spec.name);
    print::text(&format!(
        "{}\n",
        call(name, parse::<Map<_, _>>(arguments.as_bytes())?.into(), as_agent).await?
    ))
}

pub async fn approve(Approve { id, run, always }: Approve) -> Result<()> {
    #[derive(Deserialize)]
    struct Waiting {
        id: String,
        preview: Preview,
    }
    let waiting: Vec<Waiting> =
        serde_json::from_value(call("proc.pending", json!({}), false).await?)?;
    let unknown = || {
        Code::NotFound.because(format!(
            "`{}` is not waiting; `pinfold hub pending` lists what is",
            visible(&id)
        ))
    };
    let Waiting { id, preview } =
        waiting.into_iter().find(|ask| ask.id == id).ok_or_else(unknown)?;
    let choice = if always {
        Choice::Always
    } else if run {
        Choice::Run
    } else {
        Choice::Once
    };
    let question = match &preview.confirmation {
        Some(word) => {
            format!("This is dangerous. Type {} to approve it {}:", visible(word), choice.label())
        }
        None => format!("Approve {}? [y/N]", choice.label()),
    };
    let unseen =
        || Code::Invalid.because("approving needs a terminal, so that a person reads the request");
    let typed =
        input::line(&format!("{}\n\n{question} ", preview.text(&id)))?.ok_or_else(unseen)?;
    if preview.confirmation.is_none() && !["y", "yes"].contains(&&*typed.to_lowercase()) {
        return Err(Code::Invalid.because(format!("not approved; {id} is still open")));
    }
    let answer = json!({ "id": id, "choice": choice, "confirmation": typed });
    let Done { message } = serde_json::from_value(call("proc.approve", answer, false).await?)?;
    say(message);
    Ok(())
}

pub async fn export(ledger: String) -> Result<()> {
    #[derive(Deserialize)]
    struct Page {
        id: String,
        header: String,
        last: u64,
        lines: Vec<(u64, String)>,
    }
    let (hub, _) = Saved::Person.load()?.connect(Greeting::default(), |_, _| {}).await?;
    let fetch = async |ledger: &str, after: Option<u64>| loop {
        match hub.call("ledger.export", json!({ "ledger": ledger, "after": after })).await {
            Err(why) if why.code == Code::Busy => {
                tokio::time::sleep(std::time::Duration::from_millis(200)).await
            }
            page => return Result::<Page>::Ok(serde_json::from_value(page?)?),
        }
    };
    let Page { id, header, last, mut lines } = fetch(&ledger, None).await?;
    print::text(&format!("{header}\n"))?;
    while let Some(&(reached, _)) = lines.last() {
        print::text(
            &lines
                .iter()
                .filter(|(seq, _)| *seq <= last)
                .map(|(_, line)| format!("{line}\n"))
                .collect::<String>(),
        )?;
        lines = if reached < last { fetch(&id, Some(reached)).await?.lines } else { Vec::new() };
    }
    Ok(())
}
