//! Access to the raw JSON of requests and replies, for calls where the SDK's types would drop
//! fields that are newer than the SDK.

use std::fmt;
use std::sync::{Arc, Mutex, PoisonError};

use aws_sdk_ecs::config::interceptors::AfterDeserializationInterceptorContextRef;
use aws_sdk_ecs::config::{ConfigBag, Intercept, RuntimeComponents};
use aws_sdk_ecs::error::BoxError;
use aws_smithy_runtime_api::client::orchestrator::HttpRequest;
use serde_json::Value;

/// Returns a function that replaces a request's body with `body`. Pass it to `mutate_request`,
/// which runs before the request is signed.
pub fn replace_body(body: &Value) -> impl Fn(&mut HttpRequest) + Send + Sync + use<> {
    let body = body.to_string();
    move |request| {
        request.headers_mut().insert("content-length", body.len().to_string());
        *request.body_mut() = body.as_str().into();
    }
}

/// An interceptor that captures the JSON of a reply.
///
/// It runs after deserialization, because until then the body is an unread stream.
#[derive(Clone, Default)]
pub struct RawReply(Arc<Mutex<serde_json::Map<String, Value>>>);

impl RawReply {
    /// Removes and returns the captured JSON. It is an empty object if none was captured.
    pub fn take(&self) -> Value {
        std::mem::take(&mut *self.0.lock().unwrap_or_else(PoisonError::into_inner)).into()
    }
}

impl fmt::Debug for RawReply {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl Intercept for RawReply {
    fn name(&self) -> &'static str {
        "RawReply"
    }

    fn read_after_deserialization(
        &self,
        context: &AfterDeserializationInterceptorContextRef<'_>,
        _: &RuntimeComponents,
        _: &mut ConfigBag,
    ) -> Result<(), BoxError> {
        let bytes = context.response().body().bytes().unwrap_or_default();
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) =
            serde_json::from_slice(bytes).unwrap_or_default();
        Ok(())
    }
}
