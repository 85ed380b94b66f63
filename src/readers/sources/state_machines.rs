//! Finds the Step Functions state machines that run ECS tasks or read secrets.

use async_trait::async_trait;
use aws_sdk_sfn::Client;
use aws_sdk_sfn::types::StateMachineListItem;
use serde_json::Value;

use super::json::{descendants, overridden_variables, strings};
use crate::aws::{AwsError, Caller, Operation, PartialResult, Quota, none_if_missing};
use crate::domain::{Mentions, ReaderKind, SearchArea};
use crate::readers::scan::Scan;
use crate::readers::source::{Findings, ReaderSource};

const LIST: Operation = Operation::read(
    "states:ListStateMachines",
    Quota::Named { name: "listing state machines", per_second: 5, burst: 80 },
);
const DESCRIBE: Operation = Operation::read(
    "states:DescribeStateMachine",
    Quota::Named { name: "describing state machines", per_second: 20, burst: 160 },
);

/// The current definition of each state machine. AWS does not say when one has changed, so every
/// search reads them all.
pub struct StateMachines;

#[async_trait]
impl ReaderSource for StateMachines {
    fn area(&self) -> SearchArea {
        SearchArea::StateMachines
    }

    fn actions(&self) -> &'static [&'static str] {
        &[LIST.action, DESCRIBE.action]
    }

    async fn scan(&self, scan: &Scan<'_>) -> Result<Findings, AwsError> {
        let (client, caller) = scan.aws.read_only_client(Client::new);
        let send =
            |token| client.list_state_machines().max_results(1000).set_next_token(token).send();
        let machines = caller
            .paginate(LIST, "", send, |page| (Some(page.state_machines), page.next_token))
            .await?;
        let lookups = machines.iter().map(|machine| {
            scan.context.progress.track(async {
                let definition = read_definition(&client, caller, machine).await?;
                let kind = ReaderKind::Resource { area: self.area(), name: machine.name.clone() };
                Ok(Vec::from_iter(
                    definition.map(|definition| (kind, summarize(scan, &definition))),
                ))
            })
        });
        let summaries = PartialResult::gather(lookups.collect()).await;
        Ok(Findings::of(summaries, |findings, (kind, (task_definitions, mentions))| {
            for task_definition in task_definitions {
                findings.add_launcher(scan, kind.clone(), &task_definition);
            }
            findings.add(kind, mentions);
        }))
    }
}

/// Returns the definition of a state machine, or `None` if it no longer exists.
async fn read_definition(
    client: &Client,
    caller: &Caller,
    machine: &StateMachineListItem,
) -> Result<Option<Value>, AwsError> {
    let name = &machine.name;
    let send =
        || client.describe_state_machine().state_machine_arn(&machine.state_machine_arn).send();
    let reply = caller.call(DESCRIBE, name, send).await;
    let Some(reply) = none_if_missing(reply, "StateMachineDoesNotExist")? else { return Ok(None) };
    match serde_json::from_str::<Value>(&reply.definition) {
        Ok(definition) if definition["States"].is_object() => Ok(Some(definition)),
        _ => Err(AwsError::incomplete_reply(DESCRIBE.action, name)),
    }
}

/// Returns the task definitions that a definition runs, and the secrets that it reads or hints at.
fn summarize(scan: &Scan, definition: &Value) -> (Vec<String>, Mentions) {
    let mut task_definitions = Vec::new();
    let mut mentions = Mentions::default();
    for (_, state) in descendants(definition) {
        let Some(api) = state["Resource"].as_str().and_then(api_of) else { continue };
        match api {
            "ecs:runTask" | "ecs:startTask" => {
                task_definitions.extend(arguments(state, "TaskDefinition"));
            }
            "ssm:getParameter" | "ssm:getParameterHistory" | "ssm:getParameters" => {
                let field = if api.ends_with('s') { "Names" } else { "Name" };
                for name in arguments(state, field) {
                    scan.add_parameter(&mut mentions, Some("a parameter name"), &name);
                }
            }
            "secretsmanager:getSecretValue" | "secretsmanager:batchGetSecretValue" => {
                let field = if api.contains("batch") { "SecretIdList" } else { "SecretId" };
                for id in arguments(state, field) {
                    scan.add_secret(&mut mentions, Some("a secret ID"), &id);
                }
            }
            "ssm:getParametersByPath" => {
                arguments(state, "Path").iter().for_each(|path| mentions.add_path(path));
            }
            "codebuild:startBuild" | "codebuild:startBuildBatch" => {
                add_build_variables(scan, &mut mentions, state);
            }
            _ => {}
        }
    }
    let is_data = |field| !matches!(field, "Comment" | "Type" | "StartAt" | "Next" | "Default");
    let texts: Vec<_> =
        strings(definition).filter(|(field, _)| is_data(*field)).map(|(_, text)| text).collect();
    // A state may get its task definition from an earlier one.
    let is_task_definition =
        |text: &&&str| text.starts_with("arn:") && text.contains(":task-definition/");
    task_definitions.extend(texts.iter().filter(is_task_definition).map(|text| (*text).to_owned()));
    task_definitions.sort();
    task_definitions.dedup();
    mentions.add_words(&overridden_variables(definition), &texts);
    (task_definitions, mentions)
}

/// Adds the references in the variables with which `state` starts a CodeBuild build.
fn add_build_variables(scan: &Scan, mentions: &mut Mentions, state: &Value) {
    for (_, variable) in descendants(state) {
        let (name, value) = (variable["Name"].as_str(), variable["Value"].as_str());
        let value = value.unwrap_or("{chosen when the state runs}");
        match variable["Type"].as_str() {
            Some("PARAMETER_STORE") => scan.add_parameter(mentions, name, value),
            Some("SECRETS_MANAGER") => scan.add_secret(mentions, name, value),
            _ => {}
        }
    }
}

/// Returns the API that a state's `Resource` calls, such as `ecs:runTask`.
fn api_of(resource: &str) -> Option<&str> {
    let (_, integration) = resource.split_once(":states:::")?;
    integration.trim_start_matches("aws-sdk:").split('.').next()
}

/// Returns the value or values that a state passes as `field`. One that is chosen when the state
/// runs is returned as an expression in braces, which is neither a name nor an ARN.
fn arguments(state: &Value, field: &str) -> Vec<String> {
    let all = state.get("Arguments").unwrap_or(&state["Parameters"]);
    match all.get(field) {
        Some(literal) => strings(literal).map(|(_, text)| text.into()).collect(),
        None => vec![format!("{{{}}}", all.get(format!("{field}.$")).unwrap_or(all))],
    }
}
