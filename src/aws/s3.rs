//! One S3 bucket, in which every write is conditional.

use std::error::Error;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use aws_config::{Region, SdkConfig};
use aws_sdk_s3::Client;
use aws_sdk_s3::config::interceptors::BeforeDeserializationInterceptorContextRef;
use aws_sdk_s3::config::{ConfigBag, Intercept, RequestChecksumCalculation, RuntimeComponents};
use aws_sdk_s3::error::{BoxError, ProvideErrorMetadata, SdkError};
use aws_smithy_types::date_time::{DateTime, Format};
use tokio::io::AsyncReadExt;
use tokio::time::timeout;

use super::call::{Caller, Operation};
use super::connect::{REPLY_TIMEOUT, impatient};
use super::error::found;
use super::rate_limit::Quota;
use super::{AwsError, AwsResult, Clock};
use crate::domain::parse_region;

const GET: Operation = Operation::read("s3:GetObject", Quota::Objects);
const LIST: Operation = Operation::read("s3:ListBucket", Quota::Objects);
const PUT: Operation = Operation::write_after_a_look("s3:PutObject", Quota::Objects);

const PUT_TRIES: u32 = 3;
const LARGEST_OBJECT: u64 = 64 << 20;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ETag(String);

impl ETag {
    pub fn is(&self, other: &str) -> bool {
        self.0.trim_matches('"') == other.trim_matches('"')
    }

    pub fn of_nothing() -> Self {
        Self(format!("\"{:032}\"", 0))
    }
}

pub struct ObjectSummary {
    pub key: String,
    pub tag: ETag,
    pub size: u64,
    /// By S3's own clock, so that it is the same on every machine.
    pub age: Duration,
}

pub struct Object {
    pub bytes: Vec<u8>,
    pub tag: ETag,
    pub age: Duration,
}

pub struct Bucket {
    name: String,
    client: Mutex<Client>,
    heard: Heard,
    caller: Caller,
    clock: Clock,
}

impl Bucket {
    /// It may be in any region: S3 says which.
    pub fn new(config: SdkConfig, name: &str, clock: Clock) -> Self {
        let (config, heard) = (impatient(config), Heard::default());
        let config = aws_sdk_s3::config::Builder::from(&config)
            .region(config.region().cloned().unwrap_or(Region::from_static("us-east-1")))
            .force_path_style(config.endpoint_url().is_some())
            .request_checksum_calculation(RequestChecksumCalculation::WhenRequired)
            .interceptor(heard.clone());
        let (client, caller) =
            (Client::from_conf(config.build()).into(), Caller::new(clock.clone()));
        Self { name: name.into(), client, heard, caller, clock }
    }

    pub fn url(&self, key: &str) -> String {
        format!("s3://{}/{key}", self.name)
    }

    pub async fn list(&self, prefix: &str) -> AwsResult<Vec<ObjectSummary>> {
        let send = |token: Option<String>| {
            self.send(move |client| {
                let request = client.list_objects_v2().bucket(&self.name).prefix(prefix);
                request.set_continuation_token(token.clone()).send()
            })
        };
        let pages = self
            .caller
            .pages(LIST, self.url(prefix), send, |it| (it.contents, it.next_continuation_token));
        let listed = |it: aws_sdk_s3::types::Object| {
            let (size, age) = (it.size?.try_into().ok()?, self.age(it.last_modified?));
            Some(ObjectSummary { key: it.key?, tag: ETag(it.e_tag?), size, age })
        };
        let all: Option<_> = pages.await?.into_iter().map(listed).collect();
        all.ok_or_else(|| AwsError::malformed(LIST.action, self.url(prefix)))
    }

    pub async fn get(&self, key: &str) -> AwsResult<Option<Object>> {
        self.get_version(key, None).await
    }

    pub async fn get_version(&self, key: &str, version: Option<&str>) -> AwsResult<Option<Object>> {
        let send = || {
            self.send(|client| {
                client
                    .get_object()
                    .bucket(&self.name)
                    .key(key)
                    .set_version_id(version.map(String::from))
                    .send()
            })
        };
        let Some(reply) = found(self.caller.call(GET, self.url(key), send).await, "NoSuchKey")?
        else {
            return Ok(None);
        };
        let (mut body, mut bytes) = (reply.body.into_async_read().take(LARGEST_OBJECT), Vec::new());
        match (
            timeout(REPLY_TIMEOUT, body.read_to_end(&mut bytes)).await,
            reply.e_tag,
            reply.last_modified,
        ) {
            (Ok(Ok(_)), Some(tag), Some(at)) => {
                Ok(Some(Object { bytes, tag: ETag(tag), age: self.age(at) }))
            }
            _ => Err(AwsError::malformed(GET.action, self.url(key))),
        }
    }

    /// Writes only over `expected`, or with `None` only a new key. Gives `None` if someone else wrote
    /// first. A lost reply is settled by looking, so no two writers may ever send the same bytes.
    pub async fn swap(
        &self,
        key: &str,
        expected: Option<&ETag>,
        bytes: &[u8],
    ) -> AwsResult<Option<ETag>> {
        let send = || {
            self.send(|client| {
                let request =
                    client.put_object().bucket(&self.name).key(key).body(bytes.to_vec().into());
                match expected {
                    Some(ETag(tag)) => request.if_match(tag).send(),
                    None => request.if_none_match("*").send(),
                }
            })
        };
        let mut tries = 0;
        loop {
            let error = match self.caller.call(PUT, self.url(key), send).await.map(|it| it.e_tag) {
                Ok(Some(tag)) => return Ok(Some(ETag(tag))),
                Ok(None) => AwsError::malformed(PUT.action, self.url(key)),
                Err(error) => error,
            };
            let contested = ["PreconditionFailed", "ConditionalRequestConflict", "NoSuchKey"];
            if !error.is_passing() && !contested.iter().any(|code| error.is(code)) {
                return Err(error);
            }
            tries += 1;
            match self.get(key).await? {
                Some(now) if now.bytes == bytes => return Ok(Some(now.tag)),
                now if now.as_ref().map(|it| &it.tag) != expected => return Ok(None),
                _ if tries == PUT_TRIES => return Err(error),
                _ => tokio::time::sleep(Duration::from_millis(200 << tries)).await,
            }
        }
    }

    /// Asks again in the bucket's own region, if it was asked in another.
    async fn send<T, E, F>(&self, request: impl Fn(Client) -> F) -> Result<T, SdkError<E>>
    where
        F: Future<Output = Result<T, SdkError<E>>>,
        E: ProvideErrorMetadata + Error,
    {
        let client = lock(&self.client).clone();
        let reply = request(client.clone()).await;
        let home = reply
            .as_ref()
            .err()
            .and_then(|it| it.raw_response()?.headers().get("x-amz-bucket-region"));
        match home.and_then(|it| parse_region(it).ok()).map(Region::new) {
            Some(home) if Some(&home) != client.config().region() => {
                let client = Client::from_conf(client.config().to_builder().region(home).build());
                *lock(&self.client) = client.clone();
                request(client).await
            }
            _ => reply,
        }
    }

    fn age(&self, written: DateTime) -> Duration {
        let now = lock(&self.heard.0).map_or(self.clock.now().as_second(), |date| date.secs());
        Duration::from_secs(now.saturating_sub(written.secs()).try_into().unwrap_or(0))
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The `Date` of S3's latest reply.
#[derive(Clone, Debug, Default)]
struct Heard(Arc<Mutex<Option<DateTime>>>);

impl Intercept for Heard {
    fn name(&self) -> &'static str {
        "Heard"
    }

    fn read_before_deserialization(
        &self,
        context: &BeforeDeserializationInterceptorContextRef<'_>,
        _: &RuntimeComponents,
        _: &mut ConfigBag,
    ) -> Result<(), BoxError> {
        let date = context.response().headers().get("date");
        *lock(&self.0) = date.and_then(|date| DateTime::from_str(date, Format::HttpDate).ok());
        Ok(())
    }
}
