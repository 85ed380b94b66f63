//! Starts a rotation: picks its id and creates its journal.

use rand::seq::IndexedRandom;

use crate::context::Context;
use crate::domain::Problem;
use crate::machine::{Header, Rotation};
use crate::plan::Proposal;
use crate::plan::service_lock::check_free;
use crate::store::Journal;

/// No vowels, so no words; no 0, 1 or l, so it can be read out over the phone.
const ID_ALPHABET: &[u8] = b"23456789bcdfghjkmnpqrstvwxz";
const ID_LENGTH: usize = 8;

pub async fn create_journal(
    context: &Context,
    proposal: &Proposal,
) -> Result<(Box<dyn Journal>, Rotation), Problem> {
    proposal.check()?;
    let id = context.random.draw(|random| {
        (0..ID_LENGTH).filter_map(|_| ID_ALPHABET.choose(random)).copied().map(char::from).collect()
    });
    let header = Header {
        id,
        started_at: context.clock.now(),
        by: context.operator.clone(),
        account: context.account().clone(),
        plan: proposal.plan.clone(),
        scope: proposal.scope.clone(),
        preflight: proposal.checks.clone(),
    };
    let (Context { store, operator, .. }, services) = (context, header.scope.services());
    let _turn = store.turnstile(&header.account, &services, operator).await?;
    check_free(&store.list().await?, &header.account, &services)?;
    context.vouch_for(&header.id, &header.plan, &header.plan.watch);
    Ok((store.create(&header, &[], operator).await?, Rotation::new(header)))
}
