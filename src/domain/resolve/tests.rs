//! Tests of how plans are resolved into changes.

use serde_json::json;

use super::*;
use crate::domain::{ErrorKind, Problem, ServiceRef, TaskDefinition, Workload};

/// Resolves `requests` against a container with `secrets`, and formats each change as
/// `OLD NEW ORIGIN`. A request is a rename `OLD=NEW`, or a variable that gets a generated value.
/// If that fails, returns the first error.
fn changes(secrets: &[(&str, &str)], requests: &[&str]) -> Result<Vec<String>, ResolveError> {
    let secrets: Vec<_> =
        secrets.iter().map(|(name, from)| json!({"name": name, "valueFrom": from})).collect();
    let definition =
        TaskDefinition::example(json!({"containerDefinitions": [{"secrets": secrets}]}));
    let mut plan = Plan::default();
    for request in requests {
        match request.split_once('=') {
            Some((old, new)) => plan.renames.push(Rename::parse(old, new).unwrap()),
            None => plan.entry(request).value = Some(ValueSource::Generate(Default::default())),
        }
    }
    let taken = BTreeSet::from([SecretName::parse("/busy-v2").unwrap()]);
    let service = Workload::Service(ServiceRef { cluster: "prod".into(), name: "api".into() });
    let workloads = PlanWorkloads::new([(service, &definition)], &Account::example());
    let resolved = resolve(&plan, &workloads, &Account::example(), &taken)
        .map_err(|mut errors| errors.remove(0))?;
    let format = |change: &SecretChange| {
        format!("{} {} {:?}", change.old.as_ref().unwrap(), change.new, change.origin)
    };
    Ok(resolved.changes.iter().map(format).collect())
}

#[test]
fn a_rename_that_is_already_applied_changes_nothing() {
    assert!(changes(&[("A", "/q/a")], &["/p/=/q/"]).unwrap().is_empty());
    assert!(changes(&[("A", "/p/v2/a")], &["/p/=/p/v2/"]).unwrap().is_empty());
}

#[test]
fn the_most_specific_rule_wins_and_paths_match_whole_levels() {
    let secrets = [("A", "/p/a"), ("B", "/p/deep/b"), ("C", "/p/c"), ("D", "/prod/d")];
    assert_eq!(
        changes(&secrets, &["/p/=/q/", "/p/deep/=/r/", "/p/c=/s"]).unwrap(),
        ["/p/a /q/a Copy", "/p/c /s Copy", "/p/deep/b /r/b Copy"]
    );
}

#[test]
fn a_new_value_gets_the_name_from_a_rule_or_the_next_unused_name() {
    let secrets = [("A", "/p/a"), ("B", "/busy")];
    assert_eq!(
        changes(&secrets, &["/p/=/q/", "A", "B"]).unwrap(),
        ["/busy /busy-v3 Generate", "/p/a /q/a Generate"]
    );
}

#[test]
fn a_new_value_changes_only_its_own_variable() {
    assert_eq!(
        changes(&[("A", "/p/k"), ("B", "/p/k")], &["/p/=/q/", "A"]).unwrap(),
        ["/p/k /q/k Copy", "/p/k /q/k-v2 Generate"]
    );
}

#[test]
fn renames_that_would_lose_a_value_are_rejected() {
    let error = |requests: &[&str]| changes(&[("A", "a"), ("B", "b")], requests).unwrap_err();
    let conflict = |requests: &[&str]| match error(requests) {
        ResolveError::NameConflict { conflict, .. } => conflict,
        other => panic!("{requests:?}: {other:?}"),
    };
    assert_eq!(conflict(&["a=/a"]), NameConflict::SameSecret);
    assert_eq!(conflict(&["a=b", "b=a"]), NameConflict::InUse);
    assert_eq!(conflict(&["a=c", "b=/c"]), NameConflict::AssignedTwice("a".into()));
    assert!(matches!(error(&["a=c", "/a=d"]), ResolveError::RenamedTwice { .. }));
    assert!(matches!(error(&["/nowhere/=/x/"]), ResolveError::UnknownSecret { .. }));
}

#[test]
fn unknown_ambiguous_and_pinned_variables_are_rejected() {
    let pinned = "arn:aws:ssm:eu-west-1:123456789012:parameter/p:3";
    let secrets = [("DB_PASSWORD", "/a"), ("TWICE", "/b"), ("TWICE", "/c"), ("PIN", pinned)];
    let error = |request: &str| changes(&secrets, &[request]).unwrap_err();

    let misspelled = Problem::from(error("db_pasword"));
    assert_eq!(misspelled.kind, ErrorKind::Input);
    assert!(misspelled.next.unwrap().contains("Did you mean DB_PASSWORD?"));
    assert!(matches!(error("TWICE"), ResolveError::AmbiguousSecret { .. }));
    for request in ["PIN", "/p=/q"] {
        assert!(matches!(error(request), ResolveError::NotRotatable(_)), "{request}");
        assert_eq!(Problem::from(error(request)).kind, ErrorKind::Refused);
    }
}
