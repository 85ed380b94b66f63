//! From flags to what they mean.

use std::collections::BTreeSet;

use super::args::{
    Approval, NewerValue, OnFailure, Regions, Retention, Search, Services, Trash, Watch,
};
use crate::domain::{
    Account, Cleanup, ErrorKind, Plan, Problem, Scope, SecretName, ServiceRef, WatchRules,
};
use crate::exec::GoalRequest;
use crate::machine::{Consent, Goal, Step};

impl Watch {
    /// `rules`, with what these flags say in place of what they had.
    pub fn over(&self, rules: &WatchRules) -> WatchRules {
        let (checks, dir) = match self.check.is_empty() && !self.no_checks {
            true => (rules.checks.clone(), rules.dir.clone()),
            false => {
                (self.check.clone(), self.check.first().and_then(|_| std::env::current_dir().ok()))
            }
        };
        WatchRules {
            timeout: self.timeout.or(rules.timeout),
            soak: self.soak.unwrap_or(rules.soak),
            checks,
            dir,
            check_timeout: self.check_timeout.unwrap_or(rules.check_timeout),
        }
    }
}

impl Services {
    pub fn refs(&self, cluster: Option<&str>) -> Result<Vec<ServiceRef>, Problem> {
        self.service.iter().map(|service| ServiceRef::parse(service, cluster)).collect()
    }

    /// `usual` is the config file's cluster.
    pub fn only(&self, verb: &str, usual: Option<&str>) -> Result<ServiceRef, Problem> {
        let one = <[_; 1]>::try_from(self.refs(self.cluster.as_deref().or(usual))?);
        one.map(|[service]| service).map_err(|_| {
            ErrorKind::Input
                .problem(format!("{verb} takes one service"))
                .next("Pass one --service.")
        })
    }

    pub fn check_arns(&self, here: &Account) -> Result<(), Problem> {
        self.cluster.iter().chain(&self.service).try_for_each(|name| check_arn(name, here))
    }
}

/// Names are looked up where the credentials lead, so an ARN from elsewhere would hit a namesake.
pub fn check_arn(name: &str, here: &Account) -> Result<(), Problem> {
    match Vec::from_iter(name.split(':'))[..] {
        ["arn", _, _, region, id, _] if region == here.region && id == here.id => Ok(()),
        ["arn", _, ..] => Err(ErrorKind::Refused
            .problem(format!("{name} is not in account {here}"))
            .next("Choose its account with --profile, and its region with --region.")),
        _ => Ok(()),
    }
}

impl Trash {
    pub fn over(&self, mut cleanup: Cleanup) -> Result<Cleanup, Problem> {
        if let Some(prefix) = &self.trash_prefix {
            cleanup.trash = Some(Cleanup::parse_trash(prefix)?);
        }
        cleanup.trash.take_if(|_| self.no_trash);
        Ok(Cleanup { keep: self.keep.unwrap_or(cleanup.keep), ..cleanup })
    }
}

impl Retention {
    pub fn over(&self, mut cleanup: Cleanup) -> Result<Cleanup, Problem> {
        if self.no_retain {
            (cleanup.retain_all, cleanup.retain) = (false, BTreeSet::new());
        }
        cleanup.retain_all |= self.retain_old;
        for name in &self.retain {
            cleanup.retain.insert(SecretName::parse(name)?);
        }
        Ok(cleanup)
    }
}

impl Regions {
    pub fn beside(&self, usual: &BTreeSet<String>) -> BTreeSet<String> {
        self.search_region.iter().chain(usual).cloned().collect()
    }
}

impl Search {
    pub fn over(&self, cleanup: Cleanup) -> Cleanup {
        let earlier = if self.no_search_regions { &BTreeSet::new() } else { &cleanup.regions };
        Cleanup {
            strict: self.strict || (cleanup.strict && !self.no_strict),
            regions: self.regions.beside(earlier),
            ..cleanup
        }
    }
}

impl Approval {
    pub fn check(&self) -> Result<(), Problem> {
        let (summary, next) = match (self.until, self.delete_old) {
            (Some(Step::Delete), false) => {
                ("--until never approves step 5", "Pass --delete-old too.")
            }
            (Some(until), true) if until < Step::Delete => {
                ("--until stops before what --delete-old approves", "Leave one of the two out.")
            }
            _ => return Ok(()),
        };
        Err(ErrorKind::Input.problem(summary).next(next))
    }

    pub fn on_failure(&self, plan: &Plan) -> OnFailure {
        self.on_failure.unwrap_or(if plan.stop_on_failure {
            OnFailure::Stop
        } else {
            OnFailure::Rollback
        })
    }

    pub fn order(&self, retention: &Retention, scope: &Scope) -> GoalRequest {
        let finishes = self.delete_old || retention.retain_old;
        let through = self.until.unwrap_or(if finishes { Step::Delete } else { Step::Watch });
        let chosen = |action| {
            scope.retire.iter().filter(|_| self.newer_value == Some(action)).cloned().collect()
        };
        let (carry, discard) = (chosen(NewerValue::Carry), chosen(NewerValue::Trash));
        let consent = Consent { carry, discard, ..Consent::unattended() };
        GoalRequest { consent, ..Goal::Forward { through, unproven: self.allow_unproven }.into() }
    }
}
