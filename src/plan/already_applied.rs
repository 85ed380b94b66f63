//! Reads a plan's values, and finds the entries that are in effect already.

use std::collections::BTreeSet;

use super::Proposal;
use crate::aws::AwsErrorKind;
use crate::context::{Context, ServiceSecrets};
use crate::domain::text::{list, suggestion};
use crate::domain::{
    Plan, Problem, Remedy, SecretEntry, SecretName, StoredValue, TaskDefinition, ValueSource, fold,
};
use crate::input::fetch;
use crate::machine::Step;
use crate::store;

impl Context {
    /// A command is left for step 1, since it may do more than print: it may mint the key.
    pub(super) async fn read_sources(
        &self,
        proposal: &mut Proposal,
        own: &[&TaskDefinition],
    ) -> Result<(), Problem> {
        let Proposal { plan, values, warnings, remedies, .. } = proposal;
        let variables: BTreeSet<_> = own
            .iter()
            .flat_map(|it| it.usages(self.account()))
            .filter_map(|it| it.variable)
            .collect();
        for mut entry in plan
            .secrets
            .extract_if(.., |it| it.value == Some(ValueSource::Values))
            .collect::<Vec<_>>()
        {
            let (key, alike) =
                (entry.label(), variables.iter().filter(|it| fold(it) == fold(&entry.variable)));
            if let [only] = Vec::from_iter(alike)[..] {
                entry.variable.clone_from(only);
            }
            let value = values.remove(&key);
            values.extend(value.map(|value| (entry.label(), value)));
            // The plan may have more to say of the variable, under its right spelling.
            let merged = plan.entry(&entry.label());
            *merged = if merged.is_change() || merged.retain.is_some() {
                SecretEntry { value: entry.value, ..merged.clone() }
            } else {
                entry
            };
        }
        for entry in &plan.secrets {
            let Some(source @ (ValueSource::File(_) | ValueSource::Env(_))) = &entry.value else {
                continue;
            };
            if let Some((value, trimmed)) = fetch(&entry.label(), source, plan).await? {
                if trimmed {
                    warnings.push(format!(
                        "The line ending was removed from the value of {}.",
                        entry.label()
                    ));
                    remedies.insert(Remedy::KeepTrailingNewline);
                }
                values.insert(entry.label(), value);
            }
        }
        for entry in
            plan.secrets.iter().filter(|it| it.name.is_some() && !variables.contains(&it.variable))
        {
            let alike = variables
                .iter()
                .filter(|it| strsim::damerau_levenshtein(&fold(it), &fold(&entry.variable)) <= 2);
            let nearest = Some(suggestion(&entry.variable, alike.map(String::as_str)))
                .filter(|it| !it.is_empty());
            warnings.extend(
                nearest.map(|nearest| {
                    format!("{} is added as a new variable.{nearest}", entry.variable)
                }),
            );
        }
        let oddities = values.iter().filter_map(|(label, value)| Some((label, value.oddity()?)));
        warnings.extend(
            oddities.map(|(label, oddity)| {
                format!("The value of {label} {oddity}. It is kept exactly.")
            }),
        );
        values.values().for_each(|value| self.aws.mask.learn(value.expose()));
        Ok(())
    }

    /// The plan without the entries that would change nothing.
    pub(super) async fn still_to_do(
        &self,
        proposal: &mut Proposal,
        own: &[ServiceSecrets],
        journals: &[store::JournalSummary],
    ) -> Result<Plan, Problem> {
        let (mut plan, usages) =
            (proposal.plan.clone(), Vec::from_iter(own.iter().flat_map(|it| it.usages.clone())));
        plan.secrets.clear();
        for entry in &proposal.plan.secrets {
            let uses = usages.iter().filter(|usage| entry.covers(usage));
            let current = BTreeSet::from_iter(uses.filter_map(|usage| usage.reference.name()));
            let settled = match Vec::from_iter(current)[..] {
                [name]
                    if entry.creates()
                        && entry.name.as_ref().is_none_or(|wanted| wanted == name) =>
                {
                    self.settled(entry, name, proposal, own, journals).await?
                }
                _ => None,
            };
            let lacking =
                own.iter().filter(|it| !it.usages.iter().any(|usage| entry.covers(usage)));
            let lacking = Vec::from_iter(lacking.map(|it| &it.service.id));
            if entry.name.is_some() && (1..own.len()).contains(&lacking.len()) {
                let (label, lacking) = (entry.label(), list(lacking));
                proposal.warnings.push(format!(
                    "{label} is not added to {lacking}, since another service has it."
                ));
                proposal.remedies.insert(Remedy::ReferenceExistingSecret);
            }
            match settled {
                Some(how) => {
                    proposal.in_effect.push(format!("{} {how}", entry.label()));
                    let is_value_unknown =
                        entry.value.is_some() && !proposal.values.contains_key(&entry.label());
                    if is_value_unknown && entry.name.is_none() {
                        proposal.remedies.insert(Remedy::RotateAgain);
                    }
                }
                None => plan.secrets.push(entry.clone()),
            }
        }
        Ok(plan)
    }

    /// How `entry` holds for `name`, which its variable refers to now, if it does.
    async fn settled(
        &self,
        entry: &SecretEntry,
        name: &SecretName,
        Proposal { plan, values, .. }: &Proposal,
        own: &[ServiceSecrets],
        journals: &[store::JournalSummary],
    ) -> Result<Option<String>, Problem> {
        let (secrets, names) = (&self.aws.secrets, std::slice::from_ref(name));
        if entry.key.is_some()
            && secrets.describe(names).await?.remove(name).and_then(|it| it.key) != entry.key
        {
            return Ok(None);
        }
        let maker = journals.iter().filter_map(|it| it.rotation.as_ref().ok()).find(|rotation| {
            let same = rotation
                .header
                .plan
                .secrets
                .iter()
                .any(|it| it.label() == entry.label() && it.value == entry.value);
            same && rotation.header.account == *self.account()
                && rotation.live(&Step::Create.secret(name)).is_some()
        });
        let key = own
            .iter()
            .flat_map(|it| &it.usages)
            .find(|it| entry.covers(it))
            .and_then(|it| it.reference.json_key());
        let seen =
            |now: &StoredValue| key.map_or(Some(now.value.clone()), |key| now.value.field(key));
        // In place, a value is in effect only for the tasks that were deployed after it.
        let is_deployed = |now: &StoredValue| {
            let mut readers =
                own.iter().filter(|it| it.usages.iter().any(|usage| entry.covers(usage)));
            readers.all(|it| now.edition.written_at < it.primary.created_at)
        };
        Ok(match (&entry.value, values.get(&entry.label())) {
            (None, _) => entry.key.as_ref().map(|key| format!("is under key {key}")),
            (Some(_), Some(value)) => match secrets.read(names).await {
                Err(error) if error.fault == AwsErrorKind::Denied => None,
                read => read?
                    .get(name)
                    .filter(|now| {
                        seen(now).as_ref() == Some(value) && (!plan.in_place || is_deployed(now))
                    })
                    .map(|_| "has that value".into()),
            },
            (Some(_), None) if entry.name.is_some() => Some(format!("comes from {name}")),
            (Some(_), None) => maker
                .filter(|_| plan.once)
                .map(|by| format!("got its value in rotation {}", by.id())),
        })
    }
}
