//! `iam-policy`.

use serde::Serialize;
use serde_json::json;

use super::args::{Change, Part};
use super::{Exit, Invocation};
use crate::domain::{ErrorKind, Problem};
use crate::plan::{PolicyScope, Statement};

/// What IAM allows a managed policy, without its white space.
const LONGEST: usize = 6144;

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Policy {
    version: &'static str,
    statement: Vec<Statement>,
}

impl Invocation<'_> {
    pub async fn iam_policy(
        &mut self,
        change: &Change,
        only: Option<Part>,
    ) -> Result<Exit, Problem> {
        let request = change.request(&self.host.config)?;
        let plan = &request.plan;
        let reach =
            if plan.services.is_empty() && plan.secrets.is_empty() && plan.renames.is_empty() {
                self.console.aside([
                    "This allows any rotation. Give a plan for the least that it needs.".into(),
                ]);
                PolicyScope::anything()
            } else {
                let (context, proposal) = self.propose(change, request).await?;
                if proposal.changes_nothing() {
                    let problem = ErrorKind::Error
                        .problem("the plan is in effect already, so it needs no policy");
                    return Err(problem.next("For its next run, pass --again."));
                }
                context.reach(&proposal).await?
            };
        let document = |reach: &PolicyScope| {
            let wanted = |it: &Statement| {
                only.is_none_or(|part| it.is_optional() == (part == Part::Optional))
            };
            let statements = reach.statements(self.host.shared.as_ref()).into_iter().filter(wanted);
            Policy { version: "2012-10-17", statement: statements.collect() }
        };
        let is_long = |policy: &Policy| json!(policy).to_string().len() > LONGEST;
        let mut policy = document(&reach);
        if is_long(&policy) {
            policy = document(&reach.by_path());
            let fits = if is_long(&policy) { " It is still too long: split it." } else { "" };
            self.console.aside([format!("Warning: IAM allows {LONGEST} characters, so whole paths stand for the parameters.{fits}")]);
        }
        match self.json {
            true => self.console.json(&json!(policy)),
            false => self.console.result(
                serde_json::to_string_pretty(&policy).unwrap_or_default().lines().map(String::from),
            ),
        }
        Ok(Exit::Done)
    }
}
