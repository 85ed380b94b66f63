//! What the operator should know, although it does not stand in the way.

use std::collections::{BTreeMap, BTreeSet};

use super::{Preflight, unless_signed_out};
use crate::aws::{AwsError, AwsErrorKind};
use crate::context::ServiceSecrets;
use crate::domain::text::{all_of, list};
use crate::domain::{
    CheckIssue, ErrorKind, HookPoint, Inventory, Problem, Reader, ReaderKind, ReaderSearch,
    SecretChange, ValueOrigin,
};
use crate::plan::Proposal;

/// What the later steps are going to meet.
#[derive(Default)]
pub struct PreflightWarnings {
    pub warnings: Vec<String>,
    pub other_readers: ReaderSearch,
    /// Reads that a later step cannot do without, and that failed just now.
    pub denials: Vec<CheckIssue>,
}

impl Preflight<'_> {
    pub(super) async fn look_ahead(&self) -> Result<PreflightWarnings, AwsError> {
        let (Proposal { plan, scope, .. }, mut outlook) =
            (self.proposal, PreflightWarnings::default());
        for revision in scope.sources() {
            match unless_signed_out(self.context.aws.revisions.newer_than(revision).await)? {
                Ok(newer) => outlook.warnings.extend(newer.first().map(|latest| {
                    format!("{latest} is newer than {revision}, which is in service and is the one that is copied.")
                })),
                Err(error) if error.fault == AwsErrorKind::Denied => outlook.denials.push(CheckIssue::failed(
                    format!("you are {}, which undoing step 2 needs", error.in_brief()),
                    "Grant it.",
                )),
                Err(_) => {}
            }
        }
        let searched = async {
            let census = self.context.census(&plan.cleanup.regions, &scope.services()).await?;
            self.foresee(&census, &mut outlook).await
        };
        if let Err(problem) = searched.await {
            let flaw = if problem.kind == ErrorKind::Error {
                CheckIssue::failed
            } else {
                CheckIssue::unknown
            };
            outlook.denials.push(flaw(
                format!("the search for readers failed: {}", problem.summary),
                "Until it works, nothing can be deleted, in step 5 or in a rollback.",
            ));
        }
        Ok(outlook)
    }

    async fn foresee(
        &self,
        census: &Inventory,
        outlook: &mut PreflightWarnings,
    ) -> Result<(), Problem> {
        let Proposal { plan, scope, .. } = self.proposal;
        let follows = |reader: &Reader| {
            let family = reader.revision.as_ref().map(|revision| revision.family());
            let mut ours = scope.sources().into_iter().map(|source| Some(source.family()));
            (reader.floating || matches!(reader.launcher, ReaderKind::Family(_)))
                && reader.region.is_none()
                && ours.any(|ours| ours == family)
        };
        let followers = census
            .launchers
            .iter()
            .map(|(reader, _)| reader)
            .filter(|it| follows(it) && matches!(it.launcher, ReaderKind::Trigger { .. }));
        outlook.warnings.extend(followers.map(|follower| {
            format!(
                "{follower} follows the bare family, so it takes up the new revision at step 2."
            )
        }));

        let doomed = scope.retire.iter().filter(|name| !plan.cleanup.retains(name));
        let doomed = doomed.chain(scope.needed().filter(|_| plan.in_place));
        let evidence = self.context.evidence(census, &Vec::from_iter(doomed.cloned())).await?;
        let moves = |it: &Reader| match &it.launcher {
            ReaderKind::Trigger { id, .. } if scope.triggers.iter().any(|ours| ours.id == *id) => {
                it.region.is_none()
            }
            _ => {
                follows(it)
                    || it
                        .service()
                        .is_some_and(|it| scope.targets.iter().any(|ours| ours.service == *it))
            }
        };
        outlook.other_readers = evidence.without(moves);
        let mut held: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for parameter in outlook.other_readers.read() {
            held.entry(&parameter.readers).or_default().push(&parameter.name);
        }
        outlook.warnings.extend(held.into_iter().map(|(readers, names)| match plan.in_place {
            true => format!(
                "These get the new value of {} too, unwatched: {}.",
                list(names),
                list(readers)
            ),
            false => format!("Step 5 will hold {}: also named by {}.", list(names), list(readers)),
        }));
        let gaps = outlook.other_readers.coverage.unchecked();
        if !gaps.is_empty() {
            let then = if plan.cleanup.strict { " That will hold every deletion." } else { "" };
            outlook.warnings.push(format!("Not checked for readers: {}.{then}", all_of(gaps)));
        }
        Ok(())
    }

    fn hook_cautions(&self) -> impl Iterator<Item = String> {
        let Proposal { plan, scope, .. } = self.proposal;
        let has = |moment| plan.hooks_at(moment).count() > 0;
        let spares = plan.cleanup.retain_all
            || scope.olds().iter().any(|it| plan.cleanup.retains(it) || !scope.retire.contains(it));
        let cautions = [
            (
                has(HookPoint::AfterDelete) && spares,
                "after_delete will not run, because an old parameter is kept.",
            ),
            (
                has(HookPoint::AfterUpdate) && scope.targets.iter().any(|it| it.wave > 0),
                "after_update runs once the last wave is updated, so the earlier waves are judged without it.",
            ),
            (
                !scope.triggers.is_empty(),
                "Nothing watches a rule or a schedule: its role must allow ecs:RunTask on the new revision.",
            ),
        ];
        let irreversible = plan
            .point_of_no_return()
            .map(|it| format!("{it} has no undo, so from there on no rollback is automatic."));
        cautions
            .into_iter()
            .filter(|(applies, _)| *applies)
            .map(|(_, text)| text.into())
            .chain(irreversible)
    }

    pub(super) fn cautions(&self) -> Vec<String> {
        let (plan, mut warnings) = (&self.proposal.plan, Vec::new());
        for ServiceSecrets { service, definition, .. } in self.subjects {
            let id = &service.id;
            let images = BTreeSet::from_iter(definition.moving_images());
            let cautions = [
                (
                    !images.is_empty(),
                    format!(
                        "The tag of {} may have moved, and then this ships new code to {id} too.",
                        list(&images)
                    ),
                ),
                (
                    service.desired == 0,
                    format!("{id} wants no tasks, so none will prove the new parameters."),
                ),
                (
                    service.strategy == "daemon",
                    format!(
                        "{id} is a daemon service: it stops each old task before it starts the new one."
                    ),
                ),
                (
                    service.defers_cleanup,
                    format!("{id} may keep old tasks for days; the watch waits for them."),
                ),
            ];
            warnings
                .extend(cautions.into_iter().filter_map(|(applies, text)| applies.then_some(text)));
        }
        for change @ SecretChange { new, origin, .. } in
            self.changes().iter().filter(|_| !plan.use_existing)
        {
            let becomes = &self.proposal.becoming[new];
            warnings.extend(becomes.expiry().map(|expiry| {
                format!("{new} inherits a policy under which SSM deletes it at {expiry}.")
            }));
            if let Some(old) = change.old.as_ref().filter(|old| old.vault() != new.vault()) {
                let was = self.olds.get(old);
                let lost = !old.is_in_ssm()
                    || was.is_some_and(|it| it.pattern.is_some() || !it.policies.is_empty());
                warnings.extend(lost.then(|| format!("{new} is in another store than {old}, so it gets none of its policies or patterns.")));
            }
            if *origin == ValueOrigin::Environment {
                warnings.push(format!(
                    "Old revisions still show the value of {}. Give it a new one afterwards.",
                    change.label()
                ));
            }
            if let Some(value) = self.proposal.values.get(&change.label())
                && plan.allow_advanced
                && value.length() > becomes.tier.capacity()
            {
                warnings.push(format!("{new} will be in the advanced tier, which AWS charges for and never takes back."));
            }
            if *origin != ValueOrigin::Copy && !becomes.is_secure() {
                warnings.push(format!(
                    "{new} will be a {}, like the old one: it is not encrypted.",
                    becomes.kind
                ));
            }
        }
        let mut owned: BTreeMap<_, Vec<_>> = BTreeMap::new();
        self.proposal
            .scope
            .owners
            .iter()
            .for_each(|(what, owner)| owned.entry(owner).or_default().push(what));
        warnings.extend(owned.into_iter().map(|(owner, resources)| {
            format!("By their tags, {owner} owns {}. Its next run will revert this rotation, until its code has what `report` lists.", list(resources))
        }));
        warnings.extend(self.hook_cautions());
        if plan.in_place {
            warnings.push("In place: from step 1 on, every task that starts gets the new value, those of the old revision and of other readers too.".into());
        }
        if plan.emergency {
            warnings.push(
                "Emergency: a failure stops instead of rolling back, and step 5 keeps no copy of an old \
                 value. Deleting a parameter revokes nothing: revoke the secret where it is checked."
                    .into(),
            );
        } else if plan.cleanup.trash.is_none() {
            warnings
                .push("No trash is kept: a value that is deleted cannot be brought back.".into());
        }
        warnings
    }
}
