//! Finds the AWS Batch job definitions that reference secrets.

use async_trait::async_trait;
use aws_sdk_batch::Client;
use serde_json::Value;

use super::json::{descendants, strings};
use crate::aws::{AwsError, Operation, Quota, RawReply};
use crate::domain::{Mentions, ReaderKind, SearchArea, role_principal};
use crate::readers::scan::Scan;
use crate::readers::source::{Findings, ReaderSource};

const DESCRIBE: Operation = Operation::read(
    "batch:DescribeJobDefinitions",
    Quota::Named { name: "job definitions", per_second: 10, burst: 10 },
);

/// Every ACTIVE revision of every job definition, because any of them can be submitted.
pub struct JobDefinitions;

#[async_trait]
impl ReaderSource for JobDefinitions {
    fn area(&self) -> SearchArea {
        SearchArea::BatchJobDefinitions
    }

    fn actions(&self) -> &'static [&'static str] {
        &[DESCRIBE.action]
    }

    async fn scan(&self, scan: &Scan<'_>) -> Result<Findings, AwsError> {
        let (client, caller) = scan.aws.read_only_client(Client::new);
        let raw = RawReply::default();
        let request = client.describe_job_definitions().status("ACTIVE").max_results(100);
        let send = |token| {
            request.clone().set_next_token(token).customize().interceptor(raw.clone()).send()
        };
        let listing = caller.paginate(DESCRIBE, "", send, |page| {
            let reply = raw.take();
            let definitions = reply["jobDefinitions"].as_array().into_iter().flatten();
            (Some(definitions.map(|it| summarize(scan, it)).collect()), page.next_token)
        });
        let summaries: Option<Vec<_>> = listing.await?.into_iter().collect();
        let summaries = summaries.ok_or_else(|| AwsError::incomplete_reply(DESCRIBE.action, ""))?;
        Ok(Findings::of(summaries, |findings, (name, mentions)| {
            findings.add(ReaderKind::Resource { area: self.area(), name }, mentions);
        }))
    }
}

/// Returns `NAME:REVISION` and what the job definition references, or `None` if it has no name.
///
/// Containers are in different places in single-node, multi-node and multi-container jobs.
fn summarize(scan: &Scan, definition: &Value) -> Option<(String, Mentions)> {
    let name = format!(
        "{}:{}",
        definition["jobDefinitionName"].as_str()?,
        definition["revision"].as_u64()?
    );
    let mut mentions = Mentions::default();
    let mut variables = Vec::new();
    let mut arguments = Vec::new();
    for (field, value) in descendants(definition) {
        let variable = value["name"].as_str();
        if let Some(reference) = value["valueFrom"].as_str() {
            scan.add_parameter(&mut mentions, variable, reference);
        }
        variables.extend(variable.zip(value["value"].as_str()));
        match (field, value) {
            ("credentialsParameter", Value::String(id)) => scan.add_secret(&mut mentions, None, id),
            ("executionRoleArn", Value::String(role)) => {
                mentions.execution_role = Some(role_principal(role));
            }
            ("jobRoleArn" | "taskRoleArn", Value::String(role)) => {
                mentions.task_role = Some(role_principal(role));
            }
            ("command" | "args", Value::Array(words)) => {
                arguments.extend(words.iter().filter_map(Value::as_str));
            }
            _ => {}
        }
    }
    variables.extend(strings(&definition["parameters"]));
    mentions.add_words(&variables, &arguments);
    Some((name, mentions))
}
