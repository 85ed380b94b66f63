//! A client for one S3 bucket. Every write is conditional.

use std::error::Error;
use std::str::FromStr;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use aws_config::Region;
use aws_sdk_s3::Client;
use aws_sdk_s3::config::interceptors::BeforeDeserializationInterceptorContextRef;
use aws_sdk_s3::config::{ConfigBag, Intercept, RequestChecksumCalculation, RuntimeComponents};
use aws_sdk_s3::error::{BoxError, ProvideErrorMetadata, SdkError};
use aws_sdk_s3::types::{ChecksumAlgorithm, ServerSideEncryption};
use aws_smithy_types::DateTime;
use tokio::io::AsyncReadExt;
use tokio::time::timeout;

use super::call::{Caller, Operation};
use super::config::{REPLY_TIMEOUT, without_sdk_retries};
use super::diagnosis::server_time;
use super::error::none_if_missing;
use super::rate_limit::Quota;
use super::{AwsError, AwsResult, Clock, Connection};
use crate::domain::parse_region;

const GET: Operation = Operation::read("s3:GetObject", Quota::Objects);
const LIST: Operation = Operation::read("s3:ListBucket", Quota::Objects);
const PUT: Operation = Operation::write_without_retry("s3:PutObject", Quota::Objects);

const MAX_PUT_ATTEMPTS: u32 = 3;
const MAX_OBJECT_BYTES: u64 = 64 << 20;
/// The error codes of a conditional write whose condition was not met.
const CONFLICT_CODES: [&str; 3] = ["PreconditionFailed", "ConditionalRequestConflict", "NoSuchKey"];

/// The entity tag of an S3 object, which changes whenever its content changes.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct ETag(String);

impl ETag {
    /// Returns whether `other` is the same ETag, with or without the surrounding quotes.
    pub fn matches(&self, other: &str) -> bool {
        self.0.trim_matches('"') == other.trim_matches('"')
    }

    /// Returns a well-formed ETag that no object has.
    pub fn nonexistent() -> Self {
        Self(format!("\"{:032}\"", 0))
    }
}

/// One entry of a bucket listing.
#[derive(Clone)]
pub struct ObjectSummary {
    /// The object's full key.
    pub key: String,
    /// The ETag of its current content.
    pub etag: ETag,
    /// Its size in bytes.
    pub size: u64,
    /// The time since its last write. S3's clock is used, so that every machine agrees.
    pub age: Duration,
}

/// A downloaded object.
pub struct Object {
    /// The object's content.
    pub bytes: Vec<u8>,
    /// The ETag of that content.
    pub etag: ETag,
    /// The time since its last write, by S3's clock.
    pub age: Duration,
}

/// The server-side encryption that each write asks for. Some bucket policies require it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Encryption {
    /// Writes do not ask for any, so the bucket's default applies.
    #[default]
    BucketDefault,
    /// SSE-S3.
    S3Managed,
    /// SSE-KMS, with the given key or else with `aws/s3`.
    Kms(Option<String>),
}

/// A setting that is neither an encryption method nor a KMS key.
#[derive(Debug, thiserror::Error)]
#[error("use AES256, aws:kms, or the ID, ARN or alias of a KMS key")]
pub struct InvalidEncryption;

impl FromStr for Encryption {
    type Err = InvalidEncryption;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim();
        let is_key_id = text.len() == 36 && text.contains('-');
        let is_key = is_key_id || text.starts_with("arn:") || text.starts_with("alias/");
        if text.eq_ignore_ascii_case("AES256") {
            Ok(Self::S3Managed)
        } else if text.eq_ignore_ascii_case("aws:kms") {
            Ok(Self::Kms(None))
        } else if is_key && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_:/".contains(c)) {
            Ok(Self::Kms(Some(text.into())))
        } else {
            Err(InvalidEncryption)
        }
    }
}

/// A client for one S3 bucket.
pub struct Bucket {
    name: String,
    /// It is replaced if the bucket turns out to be in another region.
    client: Mutex<Client>,
    encryption: Encryption,
    server_time: ServerTime,
    caller: Caller,
}

impl Bucket {
    /// Creates a client for the bucket `name`, which may be in any region.
    pub fn new(connection: impl Into<Connection>, name: &str, clock: Clock) -> Self {
        let Connection { config, sign_in } = connection.into();
        let config = without_sdk_retries(config);
        let server_time = ServerTime::default();
        let s3_config = aws_sdk_s3::config::Builder::from(&config)
            .region(config.region().cloned().unwrap_or(Region::from_static("us-east-1")))
            .force_path_style(config.endpoint_url().is_some())
            .request_checksum_calculation(RequestChecksumCalculation::WhenRequired)
            .interceptor(server_time.clone());
        let client = Mutex::new(Client::from_conf(s3_config.build()));
        Self {
            name: name.into(),
            client,
            encryption: Encryption::default(),
            server_time,
            caller: Caller::new(clock, sign_in),
        }
    }

    /// Makes every write ask for `encryption`.
    pub fn with_encryption(self, encryption: Encryption) -> Self {
        Self { encryption, ..self }
    }

    /// Returns the `s3://` URL of `key`.
    pub fn url(&self, key: &str) -> String {
        format!("s3://{}/{key}", self.name)
    }

    /// Lists every object whose key starts with `prefix`.
    pub async fn list(&self, prefix: &str) -> AwsResult<Vec<ObjectSummary>> {
        let send = |token: Option<String>| {
            self.send_to_bucket_region(move |client| {
                let request = client.list_objects_v2().bucket(&self.name).prefix(prefix);
                request.set_continuation_token(token.clone()).send()
            })
        };
        let objects = self
            .caller
            .paginate(LIST, self.url(prefix), send, |page| {
                (page.contents, page.next_continuation_token)
            })
            .await?;
        let summaries: Option<_> =
            objects.into_iter().map(|object| self.summarize(object)).collect();
        summaries.ok_or_else(|| AwsError::incomplete_reply(LIST.action, self.url(prefix)))
    }

    fn summarize(&self, object: aws_sdk_s3::types::Object) -> Option<ObjectSummary> {
        Some(ObjectSummary {
            size: object.size?.try_into().ok()?,
            age: self.age(object.last_modified?),
            key: object.key?,
            etag: ETag(object.e_tag?),
        })
    }

    /// Downloads the current version of an object. Returns `None` if it does not exist.
    pub async fn get(&self, key: &str) -> AwsResult<Option<Object>> {
        self.get_version(key, None).await
    }

    /// Downloads the given version of an object, or else the current one. Returns `None` if the key
    /// does not exist.
    pub async fn get_version(&self, key: &str, version: Option<&str>) -> AwsResult<Option<Object>> {
        let send = || {
            self.send_to_bucket_region(|client| {
                let request = client.get_object().bucket(&self.name).key(key);
                request.set_version_id(version.map(String::from)).send()
            })
        };
        let reply = self.caller.call(GET, self.url(key), send).await;
        let Some(reply) = none_if_missing(reply, "NoSuchKey")? else { return Ok(None) };
        let mut body = reply.body.into_async_read().take(MAX_OBJECT_BYTES);
        let mut bytes = Vec::new();
        let download = timeout(REPLY_TIMEOUT, body.read_to_end(&mut bytes)).await;
        match (download, reply.e_tag, reply.last_modified) {
            (Ok(Ok(_)), Some(etag), Some(modified_at)) => {
                Ok(Some(Object { bytes, etag: ETag(etag), age: self.age(modified_at) }))
            }
            _ => Err(AwsError::incomplete_reply(GET.action, self.url(key))),
        }
    }

    /// Writes `bytes` only if the object has the ETag `expected`, or, with `None`, only if it does
    /// not exist. Returns the new ETag, or `None` if someone else wrote first.
    ///
    /// After a lost reply, the object is read back to see whether the write was applied. Two
    /// writers must therefore never send the same bytes.
    pub async fn compare_and_swap(
        &self,
        key: &str,
        expected: Option<&ETag>,
        bytes: &[u8],
    ) -> AwsResult<Option<ETag>> {
        let (encryption, kms_key) = match &self.encryption {
            Encryption::BucketDefault => (None, None),
            Encryption::S3Managed => (Some(ServerSideEncryption::Aes256), None),
            Encryption::Kms(key) => (Some(ServerSideEncryption::AwsKms), key.clone()),
        };
        let send = || {
            self.send_to_bucket_region(|client| {
                let request = client
                    .put_object()
                    .bucket(&self.name)
                    .key(key)
                    .body(bytes.to_vec().into())
                    // A bucket with Object Lock refuses a write that has no checksum.
                    .checksum_algorithm(ChecksumAlgorithm::Crc32)
                    .set_server_side_encryption(encryption.clone())
                    .set_ssekms_key_id(kms_key.clone());
                match expected {
                    Some(ETag(etag)) => request.if_match(etag).send(),
                    None => request.if_none_match("*").send(),
                }
            })
        };
        let mut attempt = 1;
        loop {
            let written = self.caller.call(PUT, self.url(key), send).await.map(|reply| reply.e_tag);
            let error = match written {
                Ok(Some(etag)) => return Ok(Some(ETag(etag))),
                Ok(None) => AwsError::incomplete_reply(PUT.action, self.url(key)),
                Err(error) => error,
            };
            if !error.is_transient() && !error.has_any_code(&CONFLICT_CODES) {
                return Err(error);
            }
            let current = self.get(key).await?;
            if let Some(current) = &current
                && current.bytes == bytes
            {
                return Ok(Some(current.etag.clone()));
            }
            if current.as_ref().map(|object| &object.etag) != expected {
                return Ok(None);
            }
            if attempt == MAX_PUT_ATTEMPTS {
                return Err(error);
            }
            tokio::time::sleep(Duration::from_millis(200 << attempt)).await;
            attempt += 1;
        }
    }

    /// Sends a request. If S3 replies that the bucket is in another region, this switches the
    /// client to that region and sends the request again.
    async fn send_to_bucket_region<T, E, F>(
        &self,
        send: impl Fn(Client) -> F,
    ) -> Result<T, SdkError<E>>
    where
        F: Future<Output = Result<T, SdkError<E>>>,
        E: ProvideErrorMetadata + Error,
    {
        let client = lock(&self.client).clone();
        let reply = send(client.clone()).await;
        match reply.as_ref().err().and_then(bucket_region) {
            Some(region) if Some(&region) != client.config().region() => {
                let client = Client::from_conf(client.config().to_builder().region(region).build());
                *lock(&self.client) = client.clone();
                send(client).await
            }
            _ => reply,
        }
    }

    /// Returns the time since `modified_at`, by S3's clock if its latest reply had a date.
    fn age(&self, modified_at: DateTime) -> Duration {
        let local_now = self.caller.clock.now().as_second();
        let now = lock(&self.server_time.0).map_or(local_now, |date| date.secs());
        Duration::from_secs(now.saturating_sub(modified_at.secs()).try_into().unwrap_or(0))
    }
}

/// Returns the bucket's region, if the error reply states it.
fn bucket_region<E>(error: &SdkError<E>) -> Option<Region> {
    let header = error.raw_response()?.headers().get("x-amz-bucket-region")?;
    parse_region(header).ok().map(Region::new)
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// An interceptor that keeps the `Date` header of S3's latest reply.
#[derive(Clone, Debug, Default)]
struct ServerTime(Arc<Mutex<Option<DateTime>>>);

impl Intercept for ServerTime {
    fn name(&self) -> &'static str {
        "ServerTime"
    }

    fn read_before_deserialization(
        &self,
        context: &BeforeDeserializationInterceptorContextRef<'_>,
        _: &RuntimeComponents,
        _: &mut ConfigBag,
    ) -> Result<(), BoxError> {
        *lock(&self.0) = server_time(context.response());
        Ok(())
    }
}
