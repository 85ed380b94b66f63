//! Reads the task definitions that readers run, from the cache where that is as good as from ECS.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use tokio::time::sleep;

use super::scan::{Scan, ScanError};
use crate::aws::{Aws, AwsError, concurrently};
use crate::context::{Context, READ_LAG, retry_until_found};
use crate::domain::text::duration_between;
use crate::domain::{Inventory, Mentions, Reader, ReaderKind, RevisionArn};

/// A workload runs a task definition that ECS lists or runs, but does not describe.
#[derive(Debug, thiserror::Error)]
#[error("ECS cannot describe task definition {revision}, which {reader} runs")]
pub struct UnknownTaskDefinition {
    revision: RevisionArn,
    reader: Reader,
}

/// The full ARN of a revision, and what it references.
type Resolved = (RevisionArn, Arc<Mentions>);

/// What a task definition that a reader names turns out to be.
enum Lookup {
    Found(Resolved),
    /// It does not exist, so no task of it can start.
    Deleted,
    /// It exists, but ECS does not describe it.
    Unknown,
}

/// Reads each task definition in `pending` once, and adds its readers to `inventory`.
pub async fn add_pending(
    scan: &Scan<'_>,
    pending: &[(Reader, RevisionArn)],
    inventory: &mut Inventory,
) -> Result<(), ScanError> {
    let revisions_of = |is_wanted: fn(&ReaderKind) -> bool| -> BTreeSet<_> {
        pending.iter().filter(|(it, _)| is_wanted(&it.kind)).map(|(_, arn)| arn).collect()
    };
    let deployed = revisions_of(|kind| matches!(kind, ReaderKind::Service(_)));
    let of_tasks = revisions_of(|kind| matches!(kind, ReaderKind::Task { .. }));
    let distinct = revisions_of(|_| true);
    let lookups = distinct.iter().map(|&revision| {
        let is_running = deployed.contains(revision) || of_tasks.contains(revision);
        scan.context.progress.track(async move {
            if !is_running {
                return look_up(scan, revision).await;
            }
            let resolved = resolve_running(scan.context, &scan.aws, revision).await?;
            Ok(resolved.map_or(Lookup::Unknown, Lookup::Found))
        })
    });
    let results = concurrently(lookups).await?;
    let lookups: BTreeMap<_, _> = distinct.into_iter().zip(results).collect();

    for (reader, requested) in pending {
        let (revision, mentions) = match &lookups[requested] {
            Lookup::Found(resolved) => resolved,
            Lookup::Deleted => continue,
            Lookup::Unknown => {
                let (revision, reader) = (requested.clone(), reader.clone());
                return Err(Box::new(UnknownTaskDefinition { revision, reader }).into());
            }
        };
        // A family's latest revision is not about to be deployed if a service already runs it, or
        // if a rollback registered it.
        let is_undeployed = matches!(reader.kind, ReaderKind::Undeployed(_));
        if !(is_undeployed && (deployed.contains(revision) || mentions.is_rollback_copy)) {
            let reader = Reader { revision: Some(revision.clone()), ..reader.clone() };
            inventory.workloads.push((reader, mentions.clone()));
        }
    }
    Ok(())
}

/// Resolves a revision that is known to exist, such as one that a service runs. Returns `None` if
/// ECS cannot describe it.
pub async fn resolve_running(
    context: &Context,
    aws: &Aws,
    revision: &RevisionArn,
) -> Result<Option<Resolved>, AwsError> {
    match cached(context, revision) {
        Some(resolved) => Ok(Some(resolved)),
        None => retry_until_found(|| describe(context, aws, revision)).await,
    }
}

/// Returns what the revision `arn` references, with none of its words left out.
pub async fn with_all_words(
    context: &Context,
    arn: &RevisionArn,
) -> Result<Option<Arc<Mentions>>, AwsError> {
    let resolved = if context.reader_cache.has_described(arn) {
        cached(context, arn)
    } else {
        let region = arn.0.split(':').nth(3).filter(|region| *region != context.account().region);
        let elsewhere = region.map(|region| context.aws.in_region(region));
        describe(context, elsewhere.as_ref().unwrap_or(&context.aws), arn).await?
    };
    Ok(resolved.map(|(_, mentions)| mentions))
}

/// Resolves a family or a revision that may have been deleted. The cache is used only for a
/// revision that has just been seen to exist.
async fn look_up(scan: &Scan<'_>, requested: &RevisionArn) -> Result<Lookup, AwsError> {
    let Scan { context, aws, .. } = scan;
    let arn = scan.full_arn(requested);
    let listed = scan.active_revisions().await?.find(requested);
    let existing = listed.or(context.reader_cache.has_described(&arn).then_some(&arn));
    if let Some(resolved) = existing.and_then(|arn| cached(context, arn)) {
        return Ok(Lookup::Found(resolved));
    }
    loop {
        if let Some(resolved) = describe(context, aws, requested).await? {
            return Ok(Lookup::Found(resolved));
        }
        // ECS returns the same error for a revision that does not exist and for one it will not
        // show.
        if is_active(aws, requested).await? {
            let resolved = retry_until_found(|| describe(context, aws, requested)).await?;
            match resolved {
                Some(resolved) => return Ok(Lookup::Found(resolved)),
                None if is_active(aws, requested).await? => return Ok(Lookup::Unknown),
                None => return Ok(Lookup::Deleted),
            }
        }
        // Neither call shows a revision that was just registered. That can be ruled out once it
        // has been missing for a while, in this search or since an earlier one.
        let now = context.clock.now();
        let missing_since = context.reader_cache.note_missing(arn.clone(), now);
        let has_clock_changed = missing_since > now;
        let is_certain = has_clock_changed || duration_between(missing_since, now) >= 2 * READ_LAG;
        if is_certain || !scan.is_for_write {
            return Ok(Lookup::Deleted);
        }
        sleep(READ_LAG / 5).await;
    }
}

/// Returns whether ECS lists the revision as ACTIVE, or any revision if it is only a family.
async fn is_active(aws: &Aws, revision: &RevisionArn) -> Result<bool, AwsError> {
    let active = aws.revisions.newer_than(&RevisionArn(revision.family().into())).await?;
    Ok(active.iter().any(|listed| revision.is_family_only() || listed.short() == revision.short()))
}

fn cached(context: &Context, arn: &RevisionArn) -> Option<Resolved> {
    Some((arn.clone(), context.reader_cache.revision(arn, context.clock.now())?))
}

/// Describes a revision once, and adds it to the cache.
async fn describe(
    context: &Context,
    aws: &Aws,
    revision: &RevisionArn,
) -> Result<Option<Resolved>, AwsError> {
    let Some(definition) = aws.revisions.describe(revision).await? else { return Ok(None) };
    let (account, home) = (&aws.identity.account, context.account());
    let mentions =
        context.reader_cache.add_revision(&definition, account, home, context.clock.now());
    Ok(Some((definition.arn, mentions)))
}
