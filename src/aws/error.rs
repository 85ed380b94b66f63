//! The error of an AWS call, reduced to what is safe to show.
//!
//! An `SdkError` contains the raw reply, which may quote a secret value. It is therefore converted
//! here and never kept, not even as a source.

use std::error::Error;
use std::fmt;
use std::sync::Arc;

use aws_sdk_ssm::operation::RequestId;
use aws_smithy_runtime_api::client::orchestrator::HttpResponse;
use aws_smithy_runtime_api::client::result::SdkError;
use aws_smithy_types::error::metadata::ProvideErrorMetadata;

use super::call::Caller;
use super::diagnosis::{
    CHECK_CERTIFICATE, CHECK_CLOCK, CHECK_NETWORK, LocalCause, WAIT, classify, root_cause,
};
use super::{AwsResult, SignInError};
use crate::domain::{ErrorKind, Problem, Remedy, SecretValue};

const TIMED_OUT: &str = "the request timed out";

/// A failed AWS call. All of its text is masked.
#[derive(Clone, Debug)]
pub struct AwsError {
    /// The IAM action, such as `ssm:PutParameter`.
    pub action: &'static str,
    /// The category of the failure.
    pub kind: AwsErrorKind,
    /// The name of the resource that the call was about. It is empty if there was none.
    resource: Box<str>,
    /// AWS's error code, masked for display. It is empty if AWS sent none.
    masked_code: Box<str>,
    /// AWS's error code as it was sent. It is only ever compared, never shown.
    unmasked_code: SecretValue,
    message: Box<str>,
    request_id: Option<Box<str>>,
    /// A cause on this side of the connection, if one is known.
    local_cause: Option<Arc<LocalCause>>,
}

/// The category of a failed AWS call. It decides whether the call is retried.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AwsErrorKind {
    /// AWS throttled the request. A write was not applied.
    Throttled,
    /// A write was delayed until its safety checks had expired, so it was never sent.
    NotSent,
    /// No usable reply arrived. A write may or may not have been applied.
    NoReply,
    /// The credentials are missing, invalid or expired.
    Credentials,
    /// The credentials lack a permission.
    Denied,
    /// AWS rejected the request for another reason, or returned something that cannot be used.
    Rejected,
}

impl AwsError {
    /// Classifies an SDK error, and keeps only its code, message and request ID.
    pub(super) fn from_sdk<E: ProvideErrorMetadata + Error + 'static>(
        action: &'static str,
        resource: &str,
        error: &SdkError<E, HttpResponse>,
        caller: &Caller,
    ) -> Self {
        let mask = &caller.mask;
        let code = error.code().unwrap_or_default();
        let (kind, message) = match error {
            SdkError::ServiceError(reply) => {
                let status = reply.raw().status().as_u16();
                let message =
                    error.message().map_or_else(|| format!("HTTP {status}"), String::from);
                (classify(code, &message, status), message)
            }
            SdkError::ResponseError(_) => {
                (AwsErrorKind::NoReply, "the reply could not be read".into())
            }
            SdkError::TimeoutError(_) => (AwsErrorKind::NoReply, TIMED_OUT.into()),
            SdkError::ConstructionFailure(_) => (AwsErrorKind::Rejected, root_cause(error)),
            _ => (AwsErrorKind::NoReply, root_cause(error)),
        };
        let local_cause = LocalCause::detect(error, kind, caller.clock.now());
        Self {
            action,
            kind,
            resource: resource.into(),
            masked_code: mask.apply(code).into(),
            unmasked_code: SecretValue::new(code),
            message: mask.apply(&message).into(),
            request_id: error.request_id().map(|id| mask.apply(id).into()),
            local_cause: local_cause.map(Arc::new),
        }
    }

    /// Creates an error that changeover detected itself, and that therefore has no AWS error code.
    fn without_code(
        kind: AwsErrorKind,
        action: &'static str,
        resource: impl ToString,
        message: &str,
    ) -> Self {
        Self {
            action,
            kind,
            resource: resource.to_string().into(),
            masked_code: Box::default(),
            unmasked_code: SecretValue::new(""),
            message: message.into(),
            request_id: None,
            local_cause: None,
        }
    }

    /// Creates the error for a call that had no working credentials, and so changed nothing.
    pub(super) fn not_signed_in(action: &'static str, resource: &str, error: SignInError) -> Self {
        let kind =
            if error.is_transient() { AwsErrorKind::NotSent } else { AwsErrorKind::Credentials };
        let failure = Self::without_code(kind, action, resource, &error.to_string());
        Self { local_cause: Some(LocalCause::NotSignedIn(error).into()), ..failure }
    }

    /// Creates the error for a successful reply that lacks a required field.
    pub fn incomplete_reply(action: &'static str, resource: impl ToString) -> Self {
        Self::malformed_reply(action, resource, "the reply was incomplete")
    }

    /// Creates the error for a successful reply that AWS would not send.
    pub(super) fn malformed_reply(
        action: &'static str,
        resource: impl ToString,
        reason: &str,
    ) -> Self {
        Self::without_code(AwsErrorKind::NoReply, action, resource, reason)
    }

    /// Creates the error for a complete reply that changeover cannot use.
    pub(super) fn unusable(action: &'static str, resource: impl ToString, reason: &str) -> Self {
        Self::without_code(AwsErrorKind::Rejected, action, resource, reason)
    }

    /// Creates the error for a write that got no reply within its time limit. The write may still
    /// be applied.
    pub fn timed_out() -> Self {
        Self::without_code(AwsErrorKind::NoReply, "a write", "", TIMED_OUT)
    }

    /// Creates the error for a write that was not sent, because it was delayed past its deadline.
    pub(super) fn deadline_passed(action: &'static str, resource: impl ToString) -> Self {
        let message = "its safety checks expired while it waited to be sent";
        Self::without_code(AwsErrorKind::NotSent, action, resource, message)
    }

    /// Returns whether AWS sent exactly this error code.
    pub fn has_code(&self, code: &str) -> bool {
        self.unmasked_code.expose() == code
    }

    /// Returns whether AWS sent one of these error codes.
    pub(super) fn has_any_code(&self, codes: &[&str]) -> bool {
        codes.iter().any(|code| self.has_code(code))
    }

    /// Returns AWS's error code, masked for display, if AWS sent one.
    pub(super) fn display_code(&self) -> Option<&str> {
        Some(&*self.masked_code).filter(|code| !code.is_empty())
    }

    /// Returns the ID that AWS gave the request, if a reply arrived.
    pub(super) fn request_id(&self) -> Option<&str> {
        self.request_id.as_deref()
    }

    /// Returns whether the secret to create already exists, or a deployment is already in progress.
    pub fn is_conflict(&self) -> bool {
        self.has_any_code(&[
            "ParameterAlreadyExists",
            "ResourceExistsException",
            "DeploymentLimitExceededException",
        ])
    }

    /// Returns whether this region or endpoint does not support the operation.
    pub fn is_unsupported(&self) -> bool {
        self.has_any_code(&[
            "UnknownOperationException",
            "InvalidAction",
            "UnsupportedFeatureException",
        ])
    }

    /// Returns whether the same call may well succeed later.
    pub fn is_transient(&self) -> bool {
        matches!(self.kind, AwsErrorKind::Throttled | AwsErrorKind::NotSent | AwsErrorKind::NoReply)
    }

    /// Returns whether the call failed because the operator has to sign in again.
    pub fn is_not_signed_in(&self) -> bool {
        matches!(self.local_cause.as_deref(), Some(LocalCause::NotSignedIn(_)))
    }

    /// Returns whether AWS rejected the credentials, so that other credentials might work.
    pub(super) fn rejects_credentials(&self) -> bool {
        self.kind == AwsErrorKind::Credentials && self.local_cause.is_none()
    }

    /// Returns what to do if the cause lies in the network, the clock or AWS's load, and not in the
    /// request or the credentials.
    pub(super) fn environment_advice(&self) -> Option<&'static str> {
        match (self.local_cause.as_deref(), self.kind) {
            (Some(LocalCause::UntrustedCertificate), _) => Some(CHECK_CERTIFICATE),
            (Some(LocalCause::ClockSkew), _) => Some(CHECK_CLOCK),
            (Some(LocalCause::NotSignedIn(_)), _) => None,
            (None, AwsErrorKind::NoReply) => Some(CHECK_NETWORK),
            (None, AwsErrorKind::Throttled | AwsErrorKind::NotSent) => Some(WAIT),
            (None, AwsErrorKind::Credentials | AwsErrorKind::Denied | AwsErrorKind::Rejected) => {
                None
            }
        }
    }

    /// Returns whether the call was denied or rejected, so that repeating it would not help.
    pub fn is_denied_or_rejected(&self) -> bool {
        matches!(self.kind, AwsErrorKind::Denied | AwsErrorKind::Rejected)
    }

    /// Replaces the message of a call that sent a secret value, unless it is known to be safe.
    ///
    /// SSM quotes a value that it rejects, possibly shortened or escaped so that the mask would not
    /// recognize it.
    pub(super) fn without_quoted_value(self) -> Self {
        if matches!(self.kind, AwsErrorKind::Denied | AwsErrorKind::Credentials) {
            return self;
        }
        let message = match self.unmasked_code.expose() {
            "" | "InvalidKeyId" | "EncryptionFailure" => return self,
            "InvalidRequestException" => "a secret with that name may be scheduled for deletion",
            "ParameterAlreadyExists" | "ResourceExistsException" => "the name is already in use",
            "ParameterPatternMismatchException" => {
                "the value does not match the parameter's AllowedPattern"
            }
            "ParameterLimitExceeded" => "the account has reached its limit of parameters",
            _ => "AWS's message is not shown, because it may quote the value",
        };
        Self { message: message.into(), ..self }
    }

    /// Returns a few words that explain why an optional check or search has no result.
    pub fn short_reason(&self) -> String {
        if self.kind == AwsErrorKind::Denied {
            format!("denied {}", self.action)
        } else if self.is_unsupported() {
            format!("{} is not supported here", self.action)
        } else {
            format!("{} failed", self.action)
        }
    }

    /// Returns the action and its resource, such as `ssm:PutParameter on /app/key`.
    fn describe_call(&self) -> String {
        if self.resource.is_empty() {
            self.action.into()
        } else {
            format!("{} on {}", self.action, self.resource)
        }
    }

    /// Returns the error code, if there is one, and the message.
    pub fn describe_cause(&self) -> String {
        match self.display_code() {
            Some(code) => format!("{code}: {}", self.message),
            None => self.message.to_string(),
        }
    }
}

impl fmt::Display for AwsError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} failed: {}", self.describe_call(), self.describe_cause())
    }
}

impl Error for AwsError {}

impl From<AwsError> for Problem {
    fn from(error: AwsError) -> Self {
        if let Some(LocalCause::NotSignedIn(sign_in_error)) = error.local_cause.as_deref() {
            return Self::from(sign_in_error.clone()).with_source(error);
        }
        let call = error.describe_call();
        let problem = match error.kind {
            AwsErrorKind::Credentials => ErrorKind::Unavailable
                .problem("AWS rejected the credentials")
                .next(error.environment_advice().unwrap_or("Sign in again, then try again.")),
            AwsErrorKind::Throttled => {
                ErrorKind::Unreachable.problem(format!("AWS keeps throttling {call}")).next(WAIT)
            }
            AwsErrorKind::NotSent => ErrorKind::Unreachable
                .problem(format!("{call} was not sent"))
                .next("AWS or this machine is responding slowly. Wait a minute, then try again."),
            AwsErrorKind::NoReply => ErrorKind::Unreachable
                .problem(format!("AWS did not answer {call}"))
                .next(error.environment_advice().unwrap_or(CHECK_NETWORK)),
            AwsErrorKind::Denied => ErrorKind::Error
                .problem(format!("access was denied for {call}"))
                .next("Grant the permission, then try again.")
                .offering(Remedy::ChooseProfile),
            // Without an error code, the objection is changeover's and not AWS's.
            AwsErrorKind::Rejected if error.display_code().is_none() => ErrorKind::Refused
                .problem(format!("the result of {call} cannot be used"))
                .next("Fix the cause, or leave this resource out of the plan."),
            AwsErrorKind::Rejected => ErrorKind::Error
                .problem(format!("AWS rejected {call}"))
                .next("Fix the cause that AWS reports, then try again."),
        };
        // The request ID stays out of the cause. Problems are compared so that each is shown only
        // once, and the ID differs on every call. It is in the log.
        problem.because(error.describe_cause()).with_source(error)
    }
}

/// Turns the error whose code is `not_found_code` into `None`.
pub fn none_if_missing<T>(reply: AwsResult<T>, not_found_code: &str) -> AwsResult<Option<T>> {
    match reply {
        Ok(value) => Ok(Some(value)),
        Err(error) if error.has_code(not_found_code) && error.kind == AwsErrorKind::Rejected => {
            Ok(None)
        }
        Err(error) => Err(error),
    }
}
