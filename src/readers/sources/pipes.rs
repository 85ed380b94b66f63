//! Finds the EventBridge pipes that run ECS tasks or sign in to their source with a secret.

use async_trait::async_trait;
use aws_sdk_pipes::Client;
use aws_sdk_pipes::types::Pipe;
use serde_json::Value;

use super::json::{overridden_variables, strings};
use crate::aws::{AwsError, Caller, Operation, PartialResult, Quota, RawReply, none_if_missing};
use crate::domain::{Mentions, ReaderKind, SearchArea};
use crate::readers::scan::Scan;
use crate::readers::source::{Findings, ReaderSource};

const QUOTA: Quota = Quota::Named { name: "pipes", per_second: 10, burst: 10 };
const LIST: Operation = Operation::read("pipes:ListPipes", QUOTA);
const DESCRIBE: Operation = Operation::read("pipes:DescribePipe", QUOTA);

/// The pipes, whether they are running or stopped.
pub struct Pipes;

#[async_trait]
impl ReaderSource for Pipes {
    fn area(&self) -> SearchArea {
        SearchArea::Pipes
    }

    fn actions(&self) -> &'static [&'static str] {
        &[LIST.action, DESCRIBE.action]
    }

    async fn scan(&self, scan: &Scan<'_>) -> Result<Findings, AwsError> {
        let (client, caller) = scan.aws.read_only_client(Client::new);
        let send = |token| client.list_pipes().limit(100).set_next_token(token).send();
        let pipes = caller.paginate(LIST, "", send, |page| (page.pipes, page.next_token)).await?;
        let relevant = pipes.iter().filter(|pipe| may_use_secrets(pipe));
        let lookups =
            relevant.map(|pipe| scan.context.progress.track(describe(&client, caller, pipe)));
        let described = PartialResult::gather(lookups.collect()).await;
        let findings = Findings::of(described, |findings, (name, pipe)| {
            let kind = ReaderKind::Resource { area: self.area(), name };
            let task = &pipe["TargetParameters"]["EcsTaskParameters"];
            if let Some(task_definition) = task["TaskDefinitionArn"].as_str() {
                findings.add_launcher(scan, kind.clone(), task_definition);
            }
            let mut mentions = Mentions::default();
            for (_, text) in strings(&pipe["SourceParameters"]) {
                if service_of(text) == Some("secretsmanager") {
                    scan.add_secret(&mut mentions, None, text);
                }
            }
            let overrides: Vec<_> = strings(&task["Overrides"]).map(|(_, text)| text).collect();
            mentions.add_words(&overridden_variables(&task["Overrides"]), &overrides);
            findings.add(kind, mentions);
        });
        Ok(Findings { count: pipes.len(), ..findings })
    }
}

/// Returns whether the pipe's target is ECS, or its source may need credentials.
fn may_use_secrets(pipe: &Pipe) -> bool {
    let source = pipe.source().and_then(service_of);
    pipe.target().and_then(service_of).is_none_or(|service| service == "ecs")
        || !matches!(source, Some("sqs" | "kinesis" | "dynamodb"))
}

fn service_of(arn: &str) -> Option<&str> {
    arn.strip_prefix("arn:")?.split(':').nth(1)
}

/// Returns the name and the JSON of a pipe, or nothing if it no longer exists.
async fn describe(
    client: &Client,
    caller: &Caller,
    pipe: &Pipe,
) -> Result<Vec<(String, Value)>, AwsError> {
    let name = pipe.name().ok_or_else(|| AwsError::incomplete_reply(LIST.action, ""))?;
    let raw = RawReply::default();
    let send = || client.describe_pipe().name(name).customize().interceptor(raw.clone()).send();
    match none_if_missing(caller.call(DESCRIBE, name, send).await, "NotFoundException")? {
        Some(reply) if reply.target.is_some() => Ok(vec![(name.into(), raw.take())]),
        Some(_) => Err(AwsError::incomplete_reply(DESCRIBE.action, name)),
        None => Ok(Vec::new()),
    }
}
