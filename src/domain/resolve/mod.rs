//! Turns a plan's rules into exact changes, and refuses those that would lose a value.

mod json_keys;
mod refusals;

use std::collections::{BTreeMap, BTreeSet};

use super::text::{list, suggestion};
use super::{
    Account, ErrorKind, Plan, Problem, ReferenceChange, Rename, SecretChange, SecretEntry,
    SecretName, TaskDefinition, Usage, ValueOrigin, ValueSource,
};
use crate::domain::Remedy;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Resolved {
    pub changes: Vec<SecretChange>,
    pub rewires: Vec<ReferenceChange>,
    /// The parts of the plan that hold already.
    pub in_effect: Vec<String>,
}

struct Resolver<'a> {
    plan: &'a Plan,
    definitions: &'a [&'a TaskDefinition],
    here: &'a Account,
    usages: Vec<Usage>,
    in_use: BTreeSet<SecretName>,
    taken: &'a BTreeSet<SecretName>,
    found: Resolved,
}

/// What `plan` asks of `definitions`. Names that the plan leaves open avoid `taken`.
pub fn resolve(
    plan: &Plan,
    definitions: &[&TaskDefinition],
    here: &Account,
    taken: &BTreeSet<SecretName>,
) -> Result<Resolved, Problem> {
    let usages: Vec<_> = definitions.iter().flat_map(|it| it.usages(here)).collect();
    let in_use = usages.iter().filter_map(|usage| usage.reference.name()).cloned().collect();
    let mut resolver =
        Resolver { plan, definitions, here, usages, in_use, taken, found: Resolved::default() };
    resolver.check_modes()?;
    resolver.renames()?;
    plan.secrets.iter().try_for_each(|entry| resolver.entry(entry))?;
    resolver.keep_selected_versions();
    resolver.found.changes.sort_by(|a, b| a.old.cmp(&b.old));
    resolver.check_changes()?;
    Ok(resolver.found)
}

fn refusal(summary: String, next: impl Into<String>) -> Problem {
    ErrorKind::Input.problem(summary).next(next)
}

impl Resolver<'_> {
    fn renames(&mut self) -> Result<(), Problem> {
        let rules = &self.plan.renames;
        for (index, rule) in rules.iter().enumerate() {
            match self.in_use.iter().find(|name| rule.fit(name).is_some()) {
                Some(name)
                    if rules[..index]
                        .iter()
                        .any(|it| it != rule && it.fit(name) == rule.fit(name)) =>
                {
                    return Err(refusal(
                        format!("{} is renamed twice", rule.old()),
                        "Keep one of the two.",
                    ));
                }
                Some(_) => {}
                None if self.in_use.iter().any(|name| rule.gives(name)) => {
                    self.found.in_effect.push(format!(
                        "the service has moved from {} to {}",
                        rule.old(),
                        rule.new_side()
                    ));
                }
                None => return Err(self.no_parameter(rule.old())),
            }
        }
        let spoken_for =
            |usage: &&Usage| self.plan.secrets.iter().any(|it| it.is_change() && it.covers(usage));
        let others = self.usages.iter().filter(|usage| !spoken_for(usage));
        for old in BTreeSet::from_iter(others.filter_map(|usage| usage.reference.name())) {
            let new = Rename::apply(rules, old).transpose()?;
            self.found.changes.extend(new.map(|new| SecretChange::rename(old.clone(), new)));
        }
        Ok(())
    }

    fn is_plain_text(&self, entry: &SecretEntry) -> bool {
        self.definitions
            .iter()
            .any(|it| it.expose_plain(&entry.variable, entry.container.as_deref()).next().is_some())
    }

    fn entry(&mut self, entry: &SecretEntry) -> Result<(), Problem> {
        entry.check()?;
        let uses: Vec<_> =
            self.usages.iter().filter(|usage| entry.covers(usage)).cloned().collect();
        let (label, moves) = (entry.label(), entry.value == Some(ValueSource::Environment));
        if !entry.creates() {
            return self.rewire(entry, &uses);
        }
        if uses.is_empty() || (moves && self.is_plain_text(entry)) {
            return self.add(entry);
        }
        uses.iter().try_for_each(|usage| usage.movable().map(drop))?;
        let olds: BTreeSet<_> = uses.iter().filter_map(|usage| usage.reference.name()).collect();
        let [old] = Vec::from_iter(olds.iter().copied())[..] else {
            let next =
                "Narrow it to one container, as CONTAINER/VAR, or rotate the services apart.";
            return Err(refusal(
                format!("{label} means different parameters in different containers"),
                next,
            )
            .because(list(olds)));
        };
        if entry.name.as_ref() == Some(old)
            && !moves
            && (entry.value.is_some() || entry.key.is_some())
        {
            let next = "Give it another name.";
            return Err(refusal(
                format!("{label} comes from {old} already, with another value or key"),
                next,
            )
            .offering(Remedy::OverwriteInPlace));
        }
        if moves || entry.name.as_ref() == Some(old) {
            self.found.in_effect.push(format!("{label} comes from {old}"));
            return Ok(());
        }
        let renamed = Rename::apply(&self.plan.renames, old).transpose()?;
        let field = self.field_of(entry, &uses)?;
        if field.is_some()
            && entry.value.is_some()
            && !entry.name.as_ref().or(renamed.as_ref()).is_some_and(SecretName::is_in_ssm)
        {
            return self.change_field(entry, old, renamed, field);
        }
        // A variable that shares its parameter leaves the new name to the one that came first.
        let shared = self.found.changes.iter().any(|change| change.old.as_ref() == Some(old));
        let new = match (&entry.name, renamed) {
            _ if self.plan.in_place => old.clone(),
            (Some(name), _) => name.clone(),
            (None, Some(new)) if !shared => new,
            (None, renamed) => self.free(renamed.unwrap_or_else(|| old.clone()).successor()),
        };
        let mut change = SecretChange {
            field: field.filter(|_| new.is_in_ssm()),
            ..change(entry, Some(old.clone()), new)
        };
        if change.field.is_some() && change.origin == ValueOrigin::Copy {
            change.origin = ValueOrigin::Extract;
        }
        self.found.changes.push(change);
        Ok(())
    }

    fn add(&mut self, entry: &SecretEntry) -> Result<(), Problem> {
        let new = match (&entry.value, &entry.name) {
            (Some(ValueSource::Environment), _) if !self.is_plain_text(entry) => {
                return Err(self.no_variable(entry));
            }
            (Some(_), Some(name)) => name.clone(),
            (Some(ValueSource::Environment), None) => {
                self.free(self.beside_the_others(&entry.variable)?)
            }
            _ => return Err(self.no_variable(entry)),
        };
        self.check_home(entry)?;
        self.found.changes.push(change(entry, None, new));
        Ok(())
    }

    fn rewire(&mut self, entry: &SecretEntry, uses: &[Usage]) -> Result<(), Problem> {
        let mut olds: BTreeSet<_> =
            uses.iter().map(|usage| usage.reference.name().cloned()).collect();
        match &entry.parameter {
            None if !entry.remove => {
                return uses.first().map(drop).ok_or_else(|| self.no_variable(entry));
            }
            Some(_) => {
                olds.retain(|old| *old != entry.parameter);
                olds.extend(self.check_home(entry)?.then_some(None));
            }
            None if uses.is_empty() && self.is_plain_text(entry) => {
                return Err(self.no_variable(entry));
            }
            None => {}
        }
        if olds.is_empty() {
            let known = self.usages.iter().filter_map(|usage| usage.variable.as_deref());
            self.found.in_effect.push(match &entry.parameter {
                Some(name) => format!("{} comes from {name}", entry.label()),
                None => {
                    format!("there is no {}.{}", entry.label(), suggestion(&entry.variable, known))
                        .trim_end_matches('.')
                        .into()
                }
            });
        }
        self.found.rewires.extend(olds.into_iter().map(|old| ReferenceChange {
            variable: entry.variable.clone(),
            container: entry.container.clone(),
            old,
            edition: None,
            to: entry.parameter.clone(),
        }));
        Ok(())
    }

    /// Under the path where most of the service's secrets are going, which its role may read.
    fn beside_the_others(&self, variable: &str) -> Result<SecretName, Problem> {
        let mut paths = BTreeMap::<_, usize>::new();
        for name in &self.in_use {
            let name = Rename::apply(&self.plan.renames, name).transpose()?.unwrap_or(name.clone());
            if let Some((path, _)) = name.path().rsplit_once('/') {
                *paths.entry(path.to_owned()).or_default() += 1;
            }
        }
        let usual = paths.into_iter().max_by_key(|(_, count)| *count).map(|(path, _)| path);
        let own = self.plan.services.first().map(|service| format!("/{service}"));
        SecretName::parse(&format!(
            "{}/{}",
            usual.or(own).unwrap_or_default(),
            variable.to_lowercase()
        ))
    }

    fn free(&self, mut name: SecretName) -> SecretName {
        let chosen =
            |name: &SecretName| self.found.changes.iter().any(|change| change.new == *name);
        while self.taken.contains(&name) || self.in_use.contains(&name) || chosen(&name) {
            name = name.successor();
        }
        name
    }
}

fn change(entry: &SecretEntry, old: Option<SecretName>, new: SecretName) -> SecretChange {
    SecretChange {
        old,
        origin: entry.value.as_ref().map_or(ValueOrigin::Copy, ValueSource::origin),
        variable: Some(entry.variable.clone()),
        container: entry.container.clone(),
        key: entry.key.clone(),
        ..SecretChange::rename(new.clone(), new)
    }
}

fn or_none(names: String) -> String {
    if names.is_empty() { "none".into() } else { names }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// Resolves `OLD=NEW` renames and bare variables, which get a generated value.
    fn resolve(secrets: &[(&str, &str)], asks: &[&str]) -> Result<Vec<String>, String> {
        let secrets: Vec<_> =
            secrets.iter().map(|(name, from)| json!({"name": name, "valueFrom": from})).collect();
        let definition =
            TaskDefinition::example(json!({"containerDefinitions": [{"secrets": secrets}]}));
        let mut plan = Plan::default();
        for ask in asks {
            match ask.split_once('=') {
                Some((old, new)) => plan.renames.push(Rename::parse(old, new).unwrap()),
                None => plan.entry(ask).value = Some(ValueSource::Generate(Default::default())),
            }
        }
        let taken = BTreeSet::from([SecretName::parse("/busy-v2").unwrap()]);
        let resolved = super::resolve(&plan, &[&definition], &Account::example(), &taken);
        let show =
            |it: &SecretChange| format!("{} {} {:?}", it.old.as_ref().unwrap(), it.new, it.origin);
        resolved
            .map(|found| found.changes.iter().map(show).collect())
            .map_err(|it| format!("{it:?}"))
    }

    #[test]
    fn a_rename_that_has_happened_does_not_happen_again() {
        assert_eq!(resolve(&[("A", "/q/a")], &["/p/=/q/"]).unwrap(), [""; 0]);
        assert_eq!(resolve(&[("A", "/p/v2/a")], &["/p/=/p/v2/"]).unwrap(), [""; 0]);
    }

    #[test]
    fn the_closest_rule_wins_and_paths_match_whole_levels() {
        let secrets = [("A", "/p/a"), ("B", "/p/deep/b"), ("C", "/p/c"), ("D", "/prod/d")];
        assert_eq!(
            resolve(&secrets, &["/p/=/q/", "/p/deep/=/r/", "/p/c=/s"]).unwrap(),
            ["/p/a /q/a Copy", "/p/c /s Copy", "/p/deep/b /r/b Copy"]
        );
    }

    #[test]
    fn a_new_value_takes_the_renamed_name_or_the_next_free_one() {
        let secrets = [("A", "/p/a"), ("B", "/busy")];
        assert_eq!(
            resolve(&secrets, &["/p/=/q/", "A", "B"]).unwrap(),
            ["/busy /busy-v3 Generate", "/p/a /q/a Generate"]
        );
    }

    #[test]
    fn a_new_value_moves_only_its_own_variable() {
        assert_eq!(
            resolve(&[("A", "/p/k"), ("B", "/p/k")], &["/p/=/q/", "A"]).unwrap(),
            ["/p/k /q/k Copy", "/p/k /q/k-v2 Generate"]
        );
    }

    #[test]
    fn renames_that_would_lose_a_value_are_refused() {
        let secrets = [("A", "a"), ("B", "b")];
        for (asks, reason) in [
            (&["a=/a"][..], "one and the same"),
            (&["a=b", "b=a"], "would be overwritten"),
            (&["a=c", "b=/c"], "that name too"),
            (&["a=c", "/a=d"], "renamed twice"),
            (&["/nowhere/=/x/"], "uses no parameter"),
        ] {
            let refusal = resolve(&secrets, asks).unwrap_err();
            assert!(refusal.contains(reason), "{asks:?}: {refusal}");
        }
    }

    #[test]
    fn unknown_ambiguous_and_pinned_variables_are_explained() {
        let pinned = "arn:aws:ssm:eu-west-1:123456789012:parameter/p:3";
        let secrets = [("DB_PASSWORD", "/a"), ("TWICE", "/b"), ("TWICE", "/c"), ("PIN", pinned)];
        for (ask, reason) in [
            ("db_pasword", "Did you mean DB_PASSWORD?"),
            ("TWICE", "different parameters"),
            ("PIN", "pinned to a version"),
            ("/p=/q", "pinned to a version"),
        ] {
            let refusal = resolve(&secrets, &[ask]).unwrap_err();
            assert!(refusal.contains(reason), "{ask}: {refusal}");
        }
    }
}
