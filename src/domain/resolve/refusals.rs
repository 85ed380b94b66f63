//! What a plan may not ask for, and how each refusal is put.

use std::collections::{BTreeMap, BTreeSet};

use super::{Resolver, or_none, refusal};
use crate::domain::text::{list, suggestion};
use crate::domain::{
    Plan, Problem, SecretChange, SecretEntry, SecretName, TaskDefinition, Usage, ValueSource,
};

impl Resolver<'_> {
    pub(super) fn check_modes(&self) -> Result<(), Problem> {
        let Plan { renames, secrets, use_existing, in_place, .. } = self.plan;
        let only_values = secrets.iter().all(|it| {
            it.value.as_ref().is_some_and(|it| *it != ValueSource::Environment)
                && it.name.is_none()
                && it.key.is_none()
        });
        if *in_place && (*use_existing || !renames.is_empty() || !only_values) {
            let next = "Make the other changes in a rotation of their own.";
            return Err(refusal("in place, a variable can only be given a new value".into(), next));
        }
        if *use_existing
            && secrets.iter().any(|it| matches!(it.value, Some(ValueSource::Generate(_))))
        {
            let next =
                "Let changeover create the secret, or type the value so that it can be compared.";
            return Err(refusal("a generated value cannot have been made elsewhere".into(), next));
        }
        Ok(())
    }

    pub(super) fn no_parameter(&self, old: &str) -> Problem {
        let nearest =
            match self.in_use.iter().any(|name| name.path().starts_with(&format!("{old}/"))) {
                true => " To rename a whole path, end both sides with /.".into(),
                false => suggestion(old, self.in_use.iter().map(SecretName::as_str)),
            };
        let next = format!("It uses {}.{nearest}", or_none(list(&self.in_use)));
        refusal(format!("the service uses no parameter at {old}"), next)
    }

    pub(super) fn no_variable(&self, entry: &SecretEntry) -> Problem {
        let known: BTreeSet<_> =
            self.usages.iter().filter_map(|it| it.variable.as_deref()).collect();
        let advice = match suggestion(&entry.variable, known.iter().copied()) {
            _ if self.is_plain_text(entry) => {
                " That one is plain text: move it with the source `environment`.".into()
            }
            none if none.is_empty() => " To add it, give it a value and a name.".into(),
            nearest => nearest,
        };
        let next = format!("It has {}.{advice}", or_none(list(known)));
        refusal(format!("the service has no secret variable {}", entry.label()), next)
    }

    /// A variable that is added must go to one container that is plain to see. Gives whether any
    /// definition gets it.
    pub(super) fn check_home(&self, entry: &SecretEntry) -> Result<bool, Problem> {
        let lacks =
            |it: &&TaskDefinition| !it.usages(self.here).iter().any(|usage| entry.covers(usage));
        let lacking = Vec::from_iter(self.definitions.iter().copied().filter(lacks));
        let homes =
            |it: &&TaskDefinition| it.homes(&entry.variable, entry.container.as_deref()).len();
        let unclear = lacking.iter().find(|it| homes(it) != 1);
        let placed = self.is_plain_text(entry)
            || (entry.container.is_some() && self.definitions.iter().any(|it| homes(it) > 0));
        unclear.filter(|_| !placed).map_or(
            Ok(lacking.iter().any(|it| homes(it) > 0)),
            |definition| {
                let next = format!(
                    "Name one of {} as CONTAINER/{}.",
                    list(definition.container_names()),
                    entry.variable
                );
                Err(refusal(
                    format!(
                        "it is not clear which container of {} gets {}",
                        definition.arn,
                        entry.label()
                    ),
                    next,
                ))
            },
        )
    }

    pub(super) fn check_changes(&self) -> Result<(), Problem> {
        let mut sources = BTreeMap::new();
        for change @ SecretChange { old, new, .. } in &self.found.changes {
            let mut uses = self.usages.iter().filter(|usage| change.applies_to(usage));
            uses.try_for_each(|usage| usage.movable().map(drop))?;
            let what = old.as_ref().map_or_else(|| change.label(), ToString::to_string);
            // In place, every reference gets the new value, whether or not the plan names it.
            let reached = |usage: &&Usage| {
                change.applies_to(usage)
                    || (change.is_in_place() && usage.reference.name() == Some(new))
            };
            let misfit = self
                .usages
                .iter()
                .filter(reached)
                .find_map(|usage| Some((usage.label(), change.misfit(usage)?)));
            if let Some((variable, why)) = misfit {
                return Err(refusal(
                    format!("{variable} cannot come from {new}"),
                    "Change the plan, or leave that secret out.",
                )
                .because(why));
            }
            let clash = match sources.insert(new, what.clone()) {
                Some(other) => format!("{other} is to get that name too"),
                None if self.plan.in_place => continue,
                None if change.is_in_place() => {
                    "to SSM, these are one and the same parameter".to_owned()
                }
                None if self.in_use.contains(new) && !self.plan.use_existing => {
                    format!("the service already uses {new}, which would be overwritten")
                }
                None => continue,
            };
            let next = "Give each parameter a name that is not yet in use.";
            return Err(refusal(format!("cannot rename {what} to {new}"), next).because(clash));
        }
        Ok(())
    }
}
