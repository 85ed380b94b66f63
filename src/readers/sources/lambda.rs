//! Finds the Lambda functions whose environment has the name of a secret.

use async_trait::async_trait;
use aws_sdk_lambda::Client;

use crate::aws::{AwsError, Operation, Quota};
use crate::domain::text::{list, sanitize};
use crate::domain::{Mentions, ReaderKind, SearchArea};
use crate::readers::scan::Scan;
use crate::readers::source::{Findings, ReaderSource};

/// Most of Lambda's control plane shares 15 calls a second, and deployments need some of them.
const QUOTA: Quota = Quota::Named { name: "functions", per_second: 8, burst: 8 };
const LIST: Operation = Operation::read("lambda:ListFunctions", QUOTA);

/// The unpublished version of each function. Lambda injects no secrets, so a function can only be
/// a possible reader.
pub struct Functions;

#[async_trait]
impl ReaderSource for Functions {
    fn area(&self) -> SearchArea {
        SearchArea::LambdaFunctions
    }

    fn actions(&self) -> &'static [&'static str] {
        &[LIST.action]
    }

    async fn scan(&self, scan: &Scan<'_>) -> Result<Findings, AwsError> {
        let (client, caller) = scan.aws.read_only_client(Client::new);
        let send = |marker| client.list_functions().max_items(50).set_marker(marker).send();
        let functions =
            caller.paginate(LIST, "", send, |page| (page.functions, page.next_marker)).await?;
        let mut encrypted = Vec::new();
        let mut findings = Findings::of(functions, |findings, function| {
            let name = sanitize(function.function_name().unwrap_or_default());
            let Some(environment) = function.environment() else { return };
            if environment.error().is_some() {
                encrypted.push(name.clone());
            }
            let variables = environment.variables().into_iter().flatten();
            let variables: Vec<_> = variables.map(|(name, value)| (&**name, &**value)).collect();
            let mut mentions = Mentions::default();
            mentions.add_words(&variables, &[]);
            findings.add(ReaderKind::Resource { area: self.area(), name }, mentions);
        });
        if !encrypted.is_empty() {
            findings.gap = Some(format!("cannot decrypt the environment of {}", list(encrypted)));
        }
        Ok(findings)
    }
}
