//! Finds who has read the secrets, in CloudTrail's event history.
//!
//! A lookup takes one attribute, and AWS allows two calls a second of 50 events each. Looking up
//! the operations finds every read, but a busy account has too many. Looking up a secret finds only
//! its own events, but AWS does not promise that it finds reads. So both are used, within a time
//! limit, and the result says how far back it is complete.

mod event;

use std::time::Duration;

use async_trait::async_trait;
use aws_sdk_cloudtrail::Client;
use aws_sdk_cloudtrail::types::{LookupAttribute, LookupAttributeKey};
use aws_smithy_types::DateTime;
use futures::future::try_join_all;
use jiff::Timestamp;
use tokio::time::timeout;

use crate::aws::{AwsError, Caller, Operation, Quota};
use crate::domain::text::format_age;
use crate::domain::{ReadEvent, ReadPeriod, SearchArea, SecretBackend, SecretName};
use crate::readers::scan::Scan;
use crate::readers::source::{Findings, ReaderSource, Scope};

const QUOTA: Quota = Quota::Named { name: "event lookups", per_second: 2, burst: 2 };
const LOOK_UP: Operation = Operation::read("cloudtrail:LookupEvents", QUOTA);
/// How long the whole search may take. That is enough for about 1,000 events.
const TIME_LIMIT: Duration = Duration::from_secs(10);
/// The most secrets that can be looked up one by one within the time limit.
const MAX_SECRETS_BY_NAME: usize = 6;

/// The recent reads of the secrets, by any program.
pub struct CloudTrail;

#[async_trait]
impl ReaderSource for CloudTrail {
    fn area(&self) -> SearchArea {
        SearchArea::CloudTrail
    }

    fn actions(&self) -> &'static [&'static str] {
        &[LOOK_UP.action]
    }

    fn scope(&self) -> Scope {
        Scope::History
    }

    async fn scan(&self, scan: &Scan<'_>) -> Result<Findings, AwsError> {
        let started_at = scan.context.clock.now();
        let (client, caller) = scan.aws.read_only_client(Client::new);
        let history = History { scan, client, caller };
        let mut lookups = Lookups::new(scan.names);
        let failure = timeout(TIME_LIMIT, lookups.run(&history)).await.ok().and_then(Result::err);

        let mut findings = Findings { failure, ..Findings::default() };
        let from = lookups.complete_from().max(scan.reads_since).min(started_at);
        if from < started_at {
            findings.inventory.coverage.read_period = Some(ReadPeriod { from, to: started_at });
        }
        if from > scan.reads_since {
            let age = format_age(from, started_at);
            findings.gap = Some(format!("the time limit was reached at those from {age} ago"));
        }
        for lookup in lookups.by_operation.into_iter().chain(lookups.by_path).chain(lookups.by_name)
        {
            findings.count += lookup.event_count;
            findings.inventory.read_events.extend(lookup.reads);
        }
        Ok(findings)
    }
}

/// The event history that one scan reads.
struct History<'a> {
    scan: &'a Scan<'a>,
    client: Client,
    caller: &'a Caller,
}

/// All the lookups of one scan.
struct Lookups {
    /// One for each operation that reads secrets by name.
    by_operation: Vec<Lookup>,
    /// The one for reads of a whole path, which no lookup of a secret can find.
    by_path: Option<Lookup>,
    /// One for each name and ARN of the secrets, if the operations have too many events.
    by_name: Vec<Lookup>,
}

impl Lookups {
    fn new(names: &[SecretName]) -> Self {
        let of_operation = |name| Lookup::new(LookupAttributeKey::EventName, name);
        let has_parameters = names.iter().any(SecretName::is_in_ssm);
        let mut by_operation = Vec::new();
        if has_parameters {
            by_operation.extend(["GetParameters", "GetParameter"].map(of_operation));
        }
        // BatchGetSecretValue records one of these for each secret.
        if !names.iter().all(SecretName::is_in_ssm) {
            by_operation.push(of_operation("GetSecretValue"));
        }
        let by_path = has_parameters.then(|| of_operation("GetParametersByPath"));
        Self { by_operation, by_path, by_name: Vec::new() }
    }

    /// Reads pages until the whole period is covered, always those of the lookups that lag behind.
    async fn run(&mut self, history: &History<'_>) -> Result<(), AwsError> {
        let first = self.by_operation.iter_mut().chain(&mut self.by_path);
        try_join_all(first.map(|lookup| lookup.read_page(history))).await?;
        if !self.by_operation.iter().all(Lookup::is_finished) {
            self.by_name = lookups_by_name(history.scan).await?;
        }
        loop {
            let has_tried_names = self.by_name.iter().all(Lookup::is_finished);
            let by_secret = if has_tried_names && !self.are_names_reliable() {
                &mut self.by_operation
            } else {
                &mut self.by_name
            };
            let unfinished = by_secret.iter_mut().chain(&mut self.by_path);
            let unfinished = unfinished.filter(|lookup| !lookup.is_finished());
            match unfinished.max_by_key(|lookup| lookup.complete_from) {
                Some(lookup) => lookup.read_page(history).await?,
                None => return Ok(()),
            }
        }
    }

    /// Returns whether looking up the secrets has been seen to find reads, in each of their stores.
    fn are_names_reliable(&self) -> bool {
        let finds_reads = |store| {
            let mut of_store = self.by_name.iter().filter(|lookup| lookup.store == store);
            of_store.any(|lookup| !lookup.reads.is_empty())
        };
        !self.by_name.is_empty() && self.by_name.iter().all(|lookup| finds_reads(lookup.store))
    }

    /// Returns the time since which every read has been seen.
    fn complete_from(&self) -> Timestamp {
        let of_all = |lookups: &[Lookup]| {
            lookups.iter().map(|lookup| lookup.complete_from).max().unwrap_or(Timestamp::MIN)
        };
        let by_name =
            if self.are_names_reliable() { of_all(&self.by_name) } else { Timestamp::MAX };
        of_all(&self.by_operation).min(by_name).max(of_all(self.by_path.as_slice()))
    }
}

/// Returns a lookup for the ARN and for the name of each secret, or none if there are too many.
async fn lookups_by_name(scan: &Scan<'_>) -> Result<Vec<Lookup>, AwsError> {
    if scan.names.len() > MAX_SECRETS_BY_NAME {
        return Ok(Vec::new());
    }
    let in_secrets_manager = scan.names.iter().filter(|name| !name.is_in_ssm()).cloned();
    let found = scan.context.look_up_secrets(in_secrets_manager.collect::<Vec<_>>()).await?;
    let mut lookups = Vec::new();
    for name in scan.names {
        let suffix = found.listed.get(name).and_then(|listing| listing.version.arn_suffix);
        let arn = name.arn_with_suffix(suffix.as_deref(), scan.account());
        for text in [&arn, name.without_prefix()] {
            let lookup = Lookup::new(LookupAttributeKey::ResourceName, text);
            lookups.push(Lookup { store: Some(name.backend()), ..lookup });
        }
    }
    Ok(lookups)
}

/// The events with one attribute, which CloudTrail returns newest first.
struct Lookup {
    key: LookupAttributeKey,
    value: String,
    /// The store of the secret, if this looks up a secret.
    store: Option<SecretBackend>,
    next_token: Option<String>,
    /// The time since which all of its events have been read.
    complete_from: Timestamp,
    event_count: usize,
    /// Those of the events that read one of the scan's secrets.
    reads: Vec<ReadEvent>,
}

impl Lookup {
    fn new(key: LookupAttributeKey, value: &str) -> Self {
        Self {
            key,
            value: value.into(),
            store: None,
            next_token: None,
            complete_from: Timestamp::MAX,
            event_count: 0,
            reads: Vec::new(),
        }
    }

    fn is_finished(&self) -> bool {
        self.complete_from == Timestamp::MIN
    }

    async fn read_page(&mut self, history: &History<'_>) -> Result<(), AwsError> {
        let History { scan, client, caller } = history;
        let incomplete = || AwsError::incomplete_reply(LOOK_UP.action, &self.value);
        let attribute = LookupAttribute::builder().attribute_key(self.key.clone());
        let attribute = attribute.attribute_value(&self.value).build().map_err(|_| incomplete())?;
        let request = client
            .lookup_events()
            .lookup_attributes(attribute)
            .start_time(DateTime::from_secs(scan.reads_since.as_second()))
            .set_next_token(self.next_token.clone());
        let page = caller.call(LOOK_UP, &self.value, || request.clone().send()).await?;
        for event in page.events() {
            let record = event.cloud_trail_event().and_then(event::Record::parse);
            let record = record.ok_or_else(incomplete)?;
            self.event_count += 1;
            self.complete_from = self.complete_from.min(record.time.max(scan.reads_since));
            let is_relevant =
                |read: &ReadEvent| scan.names.iter().any(|it| read.target.includes(it));
            self.reads.extend(record.to_read(&scan.aws.identity).filter(is_relevant));
        }
        self.next_token = page.next_token.filter(|token| !token.is_empty());
        if self.next_token.is_none() {
            self.complete_from = Timestamp::MIN;
        }
        Ok(())
    }
}
