//! A hold that lapses unless it is renewed, since nothing tells S3 that a process has died.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tokio::sync::{Mutex, oneshot};
use tokio::time::{Instant, sleep, timeout};

use super::{Site, unreachable};
use crate::aws::{AwsError, ETag};
use crate::domain::{ErrorKind, Operator, Problem};
use crate::store::WRITE_LIMIT;

pub const TERM: Duration = Duration::from_secs(60);
const RENEW_EVERY: Duration = Duration::from_secs(10);
/// How long ago a renewal may have been sent, for a write that starts now.
const FRESH: Duration = Duration::from_secs(20);
/// Long enough for a holder that is just letting go.
const PATIENCE: Duration = Duration::from_secs(3);

const _: () = assert!(FRESH.as_secs() + WRITE_LIMIT.as_secs() + 10 <= TERM.as_secs());

/// An ETag is a hash of these, so `turn` makes each write differ from the one before.
#[derive(Clone, Serialize, Deserialize)]
pub struct LeaseRecord {
    /// `None` once it is released.
    holder: Option<Operator>,
    token: String,
    turn: u64,
}

impl LeaseRecord {
    /// A lease that cannot be read is respected until it lapses.
    pub fn holder(bytes: &[u8], age: Duration) -> Option<Operator> {
        let holder = serde_json::from_slice(bytes)
            .map_or(Some(Operator::unknown("elsewhere")), |it: Self| it.holder);
        holder.filter(|_| age <= TERM)
    }

    fn next(&mut self) -> Vec<u8> {
        self.turn += 1;
        serde_json::to_vec(self).unwrap_or_default()
    }
}

/// It is renewed in the background, and released when it is dropped.
pub struct Lease {
    tenure: Arc<Mutex<Tenure>>,
    _dropped: oneshot::Sender<()>,
}

struct Tenure {
    site: Site,
    key: String,
    terms: LeaseRecord,
    tag: ETag,
    /// When the last renewal was sent. The wall clock goes on while a laptop sleeps, and the other
    /// cannot be set back.
    sent_at: (Timestamp, Instant),
    lost: Option<Problem>,
}

impl Lease {
    /// Takes one that is free, released or lapsed, or else says who has it and for how long.
    pub async fn acquire(
        site: &Site,
        key: String,
        by: &Operator,
    ) -> Result<Result<Self, (Operator, Duration)>, AwsError> {
        let mut terms = LeaseRecord { holder: Some(by.clone()), token: site.token(by), turn: 0 };
        let deadline = Instant::now() + PATIENCE;
        loop {
            // Decided first, since a slow reply may show a holder who has since released the lease.
            let is_last_try = Instant::now() >= deadline;
            let before = site.bucket.get(&key).await?;
            let holder = before
                .as_ref()
                .and_then(|it| Some((LeaseRecord::holder(&it.bytes, it.age)?, TERM - it.age)));
            let (sent_at, expected) = (site.now(), before.map(|it| it.tag));
            if holder.is_none()
                && let Some(tag) = site.bucket.swap(&key, expected.as_ref(), &terms.next()).await?
            {
                return Ok(Ok(Self::keep(Tenure {
                    site: site.clone(),
                    key,
                    terms,
                    tag,
                    sent_at,
                    lost: None,
                })));
            } else if is_last_try {
                return Ok(Err(holder.unwrap_or((Operator::unknown("elsewhere"), TERM))));
            }
            sleep(Duration::from_millis(250)).await;
        }
    }

    fn keep(tenure: Tenure) -> Self {
        let (keeping, (_dropped, mut ended)) =
            (tenure.site.keepers.subscribe(), oneshot::channel());
        let tenure = Arc::new(Mutex::new(tenure));
        let kept = tenure.clone();
        tokio::spawn(async move {
            // Whoever needs the lease next learns of a failure, by trying for itself.
            while timeout(RENEW_EVERY, &mut ended).await.is_err() {
                kept.lock().await.renew().await.ok();
            }
            let mut tenure = kept.lock().await;
            tenure.terms.holder = None;
            tenure.renew().await.ok();
            drop(keeping);
        });
        Self { tenure, _dropped }
    }

    /// Asks S3. After this, nobody else can have the lease for longer than a write may take.
    pub async fn confirm(&self) -> Result<(), Problem> {
        let mut tenure = self.tenure.lock().await;
        tenure.renew().await?;
        let slow = ErrorKind::Unavailable.problem("S3 is too slow to keep a lease in");
        tenure.is_fresh().then_some(()).ok_or(slow.next("Check the network, then resume."))
    }

    /// Asks S3 only if the last renewal is old.
    pub async fn check(&self) -> Result<(), Problem> {
        let fresh = self.tenure.lock().await.is_fresh();
        if fresh { Ok(()) } else { self.confirm().await }
    }

    /// Some stores that imitate S3 ignore conditions, and would give everyone the lease.
    pub async fn is_exclusive(&self) -> Result<bool, AwsError> {
        let Tenure { site, key, terms, .. } = &mut *self.tenure.lock().await;
        let as_new = site.bucket.swap(key, None, &terms.next()).await?;
        Ok(as_new.is_none()
            && site.bucket.swap(key, Some(&ETag::of_nothing()), &terms.next()).await?.is_none())
    }
}

impl Tenure {
    fn is_fresh(&self) -> bool {
        let by_the_wall = self.site.clock.now().duration_since(self.sent_at.0).unsigned_abs();
        self.lost.is_none() && by_the_wall.max(self.sent_at.1.elapsed()) < FRESH
    }

    async fn renew(&mut self) -> Result<(), Problem> {
        while self.lost.is_none() {
            let (bucket, sent_at) = (&self.site.bucket, self.site.now());
            if let Some(tag) = bucket
                .swap(&self.key, Some(&self.tag), &self.terms.next())
                .await
                .map_err(unreachable)?
            {
                (self.tag, self.sent_at) = (tag, sent_at);
                break;
            }
            let now = bucket.get(&self.key).await.map_err(unreachable)?;
            match now.and_then(|it| {
                Some((serde_json::from_slice::<LeaseRecord>(&it.bytes).ok()?, it.tag))
            }) {
                // A renewal that was given up for lost has landed after all.
                Some((terms, tag)) if terms.token == self.terms.token && tag != self.tag => {
                    self.tag = tag
                }
                theirs => self.lost = Some(taken_over(theirs.and_then(|(terms, _)| terms.holder))),
            }
        }
        self.lost.clone().map_or(Ok(()), Err)
    }
}

pub fn taken_over(by: Option<Operator>) -> Problem {
    let who = by.map_or("someone else".into(), |it| it.to_string());
    ErrorKind::Unavailable
        .problem(format!("the rotation was taken over by {who}"))
        .because("this process lost its lease, so what it knows may be out of date")
        .next("Nothing more is written from here. Look at its status before anything else.")
}
