//! Reports what is wrong with the keys of a values file, once it is known which keys are used.

use std::collections::BTreeSet;

use crate::domain::{ErrorKind, Plan, Problem, normalize_variable_name};
use crate::input::KeyIssues;
use crate::plan::Proposal;

/// The issues of a values file whose keys have not been matched to variables yet.
pub struct ValueIssues {
    pub issues: KeyIssues,
    /// Whether keys that match no variable are ignored.
    pub only_known: bool,
}

impl ValueIssues {
    /// Fails if a key that is used has a mistake, and otherwise returns the warnings about such
    /// keys. The planner must already have removed the entries of ignored keys from `plan`.
    pub fn check(&self, plan: &Plan) -> Result<Vec<String>, Problem> {
        let labels: BTreeSet<_> =
            plan.secrets.iter().map(|entry| normalize_variable_name(&entry.label())).collect();
        let is_used =
            |key: &str| !self.only_known || labels.contains(&normalize_variable_name(key));
        Ok(self.issues.check(is_used)?)
    }

    /// Adds the issues to the result of the preflight, which fails if a used key has a mistake.
    pub fn report<C>(
        self,
        preflight: Result<(C, Proposal), Problem>,
    ) -> Result<(C, Proposal), Problem> {
        match preflight {
            Ok((context, mut proposal)) => {
                proposal.warnings.extend(self.check(&proposal.plan)?);
                Ok((context, proposal))
            }
            Err(problem) if self.only_known => Err(problem),
            Err(problem) => match self.issues.check(|_| true) {
                Ok(_) => Err(problem),
                Err(mistakes) => Err(combine(mistakes.into(), problem)),
            },
        }
    }
}

/// Returns the problem to show if the file has `mistakes` and the preflight failed too.
fn combine(mistakes: Problem, preflight: Problem) -> Problem {
    match preflight.kind {
        // This may be about the same file, such as keys that match no variable.
        ErrorKind::Input => {
            let causes = [mistakes.cause.clone(), Some(preflight.summary_and_cause())];
            let next_steps = [mistakes.next.clone(), preflight.next];
            let join = |texts: [Option<String>; 2]| {
                texts.into_iter().flatten().collect::<Vec<_>>().join("\n")
            };
            mistakes.because(join(causes)).next(join(next_steps)).offering_all(preflight.remedies)
        }
        ErrorKind::Interrupted => preflight,
        ErrorKind::Error
        | ErrorKind::Refused
        | ErrorKind::ExternalDeployment
        | ErrorKind::Unavailable
        | ErrorKind::Unreachable => mistakes,
    }
}
