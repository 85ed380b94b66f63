//! Journals and leases in S3, for a team.

mod journal;
mod lease;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use async_trait::async_trait;
use jiff::Timestamp;
use tokio::sync::watch;
use tokio::time::{Instant, timeout};

use self::journal::{Parts, SharedJournal};
use self::lease::{Lease, LeaseRecord};
use super::{Journal, JournalSummary, Replay, Store, newest_first};
use crate::aws::{AwsError, AwsErrorKind, Bucket, Clock, ObjectSummary, concurrently};
use crate::domain::text::span;
use crate::domain::{Account, ErrorKind, Operator, Problem, Remedy, ServiceRef};
use crate::machine::{Header, Record, Rotation};

const LETTING_GO: Duration = Duration::from_secs(3);

/// `s3://bucket/prefix`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct S3Location {
    pub bucket: String,
    /// Empty, or with a `/` at its end.
    pub prefix: String,
}

impl S3Location {
    /// `None` for what is no URL, and so names a folder.
    pub fn parse(text: &str) -> Option<Result<Self, Problem>> {
        let slipped = || {
            text.trim()
                .split_once(':')
                .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("s3"))
                .map(|(scheme, _)| (scheme, ""))
        };
        let (scheme, rest) = text.trim().split_once("://").or_else(slipped)?;
        let (bucket, prefix) = rest.split_once('/').unwrap_or((rest, ""));
        let levels = Vec::from_iter(prefix.split('/').filter(|level| !level.is_empty()));
        let plain =
            |text: &str| text.chars().all(|c| c.is_ascii_alphanumeric() || "-._=".contains(c));
        let flaw = if !scheme.eq_ignore_ascii_case("s3") {
            "only S3 can hold shared state"
        } else if !(3..=63).contains(&bucket.len()) || !plain(bucket) {
            "no bucket's name follows s3://"
        } else if !levels.iter().all(|level| plain(level) && !level.starts_with('.')) {
            "a level of the prefix may have letters, digits and -._=, and may not start with a dot"
        } else {
            let prefix = levels.iter().map(|level| format!("{level}/")).collect();
            return Some(Ok(Self { bucket: bucket.to_lowercase(), prefix }));
        };
        let problem =
            ErrorKind::Input.problem(format!("journals cannot be kept in {text}")).because(flaw);
        Some(Err(problem.next("Give a folder, or s3://BUCKET/PREFIX.")))
    }
}

#[derive(Clone)]
struct Site {
    bucket: Arc<Bucket>,
    clock: Clock,
    /// Each lease has a receiver until it is released.
    keepers: watch::Sender<()>,
}

impl Site {
    fn now(&self) -> (Timestamp, Instant) {
        (self.clock.now(), Instant::now())
    }

    fn token(&self, by: &Operator) -> String {
        static TAKEN: AtomicU64 = AtomicU64::new(0);
        format!("{by} {} {} {}", by.pid, self.clock.now(), TAKEN.fetch_add(1, Ordering::Relaxed))
    }
}

pub struct SharedStore {
    site: Site,
    prefix: String,
    parts: Parts,
}

impl SharedStore {
    pub fn new(bucket: Bucket, prefix: String, clock: Clock) -> Self {
        let site = Site { bucket: Arc::new(bucket), clock, keepers: watch::Sender::new(()) };
        Self { parts: Parts::new(site.bucket.clone()), site, prefix }
    }

    fn folder(&self, id: &str) -> String {
        format!("{}journals/{id}/", self.prefix)
    }

    fn lease_key(&self, id: &str) -> String {
        format!("{}leases/rotations/{id}", self.prefix)
    }

    async fn hold(&self, id: &str, by: &Operator) -> Result<Lease, Problem> {
        let acquired =
            Lease::acquire(&self.site, self.lease_key(id), by).await.map_err(unreachable)?;
        let lease = acquired.map_err(|(holder, left)| {
            ErrorKind::Refused
                .problem(format!("rotation {id} is held by {holder} (process {})", holder.pid))
                .next(format!(
                    "If that process has died, its lock expires in {}. Try again then.",
                    span(left)
                ))
                .offering(Remedy::FollowRotation)
        })?;
        match lease.is_exclusive().await.map_err(unreachable)? {
            true => Ok(lease),
            false => Err(ErrorKind::Refused
                .problem(format!(
                    "{} ignores conditional writes",
                    self.site.bucket.url(&self.prefix)
                ))
                .next("It cannot keep two operators apart. Use S3 itself, or a folder.")),
        }
    }

    async fn keys(&self, prefix: &str) -> Result<Vec<ObjectSummary>, Problem> {
        self.site.bucket.list(prefix).await.map_err(unreachable)
    }
}

#[async_trait]
impl Store for SharedStore {
    async fn create(
        &self,
        header: &Header,
        records: &[Record],
        by: &Operator,
    ) -> Result<Box<dyn Journal>, Problem> {
        let lease = self.hold(&header.id, by).await?;
        let journal = SharedJournal::create(
            self.site.bucket.clone(),
            self.folder(&header.id),
            lease,
            header,
            records,
        );
        Ok(Box::new(journal.await?))
    }

    async fn open(&self, id: &str, by: &Operator) -> Result<(Box<dyn Journal>, Rotation), Problem> {
        let (lease, folder) = (self.hold(id, by).await?, self.folder(id));
        let (replay, end) = self.parts.read(id, &folder, &self.keys(&folder).await?).await??;
        Ok((
            Box::new(SharedJournal::new(self.site.bucket.clone(), folder, lease, end)),
            replay.rotation,
        ))
    }

    async fn read(&self, id: &str) -> Result<Replay, Problem> {
        let folder = self.folder(id);
        Ok(self.parts.read(id, &folder, &self.keys(&folder).await?).await??.0)
    }

    async fn holder(&self, id: &str) -> Result<Option<Operator>, Problem> {
        let lease = self.site.bucket.get(&self.lease_key(id)).await.map_err(unreachable)?;
        Ok(lease.and_then(|it| LeaseRecord::holder(&it.bytes, it.age)))
    }

    async fn list(&self) -> Result<Vec<JournalSummary>, Problem> {
        let (all, leases) = (format!("{}journals/", self.prefix), self.lease_key(""));
        let (parts, leases) = futures::try_join!(self.keys(&all), self.keys(&leases))?;
        let mut journals: BTreeMap<String, Vec<_>> = BTreeMap::new();
        for part in parts {
            if let Some(id) = part.key.strip_prefix(&all).and_then(journal::owner) {
                journals.entry(id.into()).or_default().push(part);
            }
        }
        let entry = async |(id, parts): (String, Vec<ObjectSummary>)| {
            let rotation =
                self.parts.read(&id, &self.folder(&id), &parts).await?.map(|(it, _)| it.rotation);
            let recent =
                leases.iter().any(|it| it.age <= lease::TERM && it.key == self.lease_key(&id));
            let holder = if recent { self.holder(&id).await? } else { None };
            Ok::<_, Problem>(JournalSummary { id, rotation, holder })
        };
        Ok(newest_first(concurrently(journals.into_iter().map(entry)).await?))
    }

    /// In one order everywhere, so that of two who want the same services, one gets them all.
    async fn turnstile(
        &self,
        account: &Account,
        services: &[ServiceRef],
        by: &Operator,
    ) -> Result<Box<dyn Send>, Problem> {
        let (mut services, mut leases) = (services.to_vec(), Vec::new());
        services.sort();
        for service in services {
            let key = format!(
                "{}leases/services/{}/{}/{service}",
                self.prefix, account.id, account.region
            );
            let acquired = Lease::acquire(&self.site, key, by).await.map_err(unreachable)?;
            leases.push(acquired.map_err(|(holder, left)| {
                let problem =
                    ErrorKind::Refused.problem(format!("{holder} is starting work on {service}"));
                problem
                    .next(format!("If that process has died, try again in {}.", span(left)))
                    .offering(Remedy::ListRotations)
            })?);
        }
        Ok(Box::new(leases))
    }

    fn longest_idle_hold(&self) -> Option<Duration> {
        Some(Duration::from_mins(10))
    }

    async fn settle(&self) {
        timeout(LETTING_GO, self.site.keepers.closed()).await.ok();
    }
}

/// Whatever S3 says, it says nothing about the rotation, which pauses and does not fail.
fn unreachable(error: AwsError) -> Problem {
    let (next, remedy) = match error.fault {
        AwsErrorKind::Credentials => return error.into(),
        AwsErrorKind::Denied => ("Grant the permission.", Some(Remedy::PrintIamPolicy)),
        AwsErrorKind::Rejected => {
            ("Check the bucket and the prefix.", Some(Remedy::ChooseStateStore))
        }
        AwsErrorKind::Lost | AwsErrorKind::Throttled => {
            ("Check the network, then try again.", None)
        }
    };
    let problem = ErrorKind::Unavailable
        .problem("cannot use the shared state")
        .because(Problem::from(error).in_brief())
        .next(format!("{next} Nothing is sent to AWS unless it can be recorded."));
    remedy.into_iter().fold(problem, Problem::offering)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_is_read_as_people_type_it() {
        let read =
            |text| S3Location::parse(text).map(|it| it.map(|it| [it.bucket, it.prefix]).ok());
        for text in ["s3://acme/ops/ecs", " S3://Acme//ops/ecs/ "] {
            assert_eq!(read(text), Some(Some(["acme".into(), "ops/ecs/".into()])));
        }
        assert_eq!(read("s3://acme"), Some(Some(["acme".into(), String::new()])));
        for text in
            ["s3://", "s3:/acme/x", "https://acme/x", "s3://acme/../x", "s3://acme/*", "s3://a b/x"]
        {
            assert_eq!(read(text), Some(None), "{text}");
        }
        assert_eq!(read("state/s3"), None);
    }
}
