//! SDK errors, reduced to what is safe to show. An `SdkError` holds the raw reply, which may
//! quote a secret, so none leaves this file.

use std::error::Error;

use aws_credential_types::provider::error::CredentialsError;
use aws_smithy_runtime_api::client::orchestrator::HttpResponse;
use aws_smithy_runtime_api::client::result::SdkError;
use aws_smithy_types::error::metadata::ProvideErrorMetadata;

use crate::domain::{ErrorKind, Mask, Problem, Remedy, SecretValue};

const SIGN_IN: &str = "Sign in, for example with `aws sso login`.";

#[derive(Clone, Debug)]
pub struct AwsError {
    /// The IAM action, such as `ssm:PutParameter`.
    pub action: &'static str,
    pub subject: String,
    pub fault: AwsErrorKind,
    /// Masked, like the message, so it is for showing. Ask [`AwsError::is`] what it is.
    pub code: String,
    pub message: String,
    true_code: SecretValue,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AwsErrorKind {
    Throttled,
    /// No usable reply came. A write may have landed.
    Lost,
    Credentials,
    Denied,
    Rejected,
}

impl AwsError {
    pub(super) fn new<E: ProvideErrorMetadata + Error + 'static>(
        action: &'static str,
        subject: &str,
        error: &SdkError<E, HttpResponse>,
        mask: &Mask,
    ) -> Self {
        let code = error.code().unwrap_or_default();
        let (fault, message) = match error {
            SdkError::ServiceError(reply) => {
                let status = reply.raw().status().as_u16();
                let message =
                    error.message().map_or_else(|| format!("HTTP {status}"), String::from);
                (classify(code, status), message)
            }
            SdkError::ResponseError(_) => {
                (AwsErrorKind::Lost, "the reply could not be read".into())
            }
            SdkError::TimeoutError(_) => (AwsErrorKind::Lost, "no reply came in time".into()),
            _ if causes(error).any(<dyn Error>::is::<CredentialsError>) => {
                (AwsErrorKind::Credentials, root_cause(error))
            }
            SdkError::ConstructionFailure(_) => (AwsErrorKind::Rejected, root_cause(error)),
            _ => (AwsErrorKind::Lost, root_cause(error)),
        };
        let true_code = SecretValue::new(code);
        let (code, message) = (mask.apply(code), mask.apply(&message));
        Self { action, subject: subject.into(), fault, code, message, true_code }
    }

    /// A success that lacks what it must hold.
    pub(super) fn malformed(action: &'static str, subject: impl ToString) -> Self {
        let (code, message) = (String::new(), "the reply was incomplete".into());
        Self {
            action,
            subject: subject.to_string(),
            fault: AwsErrorKind::Lost,
            code,
            message,
            true_code: SecretValue::new(""),
        }
    }

    /// A reply that is whole, but of no use to us.
    pub(super) fn unusable(action: &'static str, subject: impl ToString, why: &str) -> Self {
        Self {
            fault: AwsErrorKind::Rejected,
            message: why.into(),
            ..Self::malformed(action, subject)
        }
    }

    /// A write that has gone unanswered for as long as it may take. It may still land.
    pub fn timed_out() -> Self {
        Self { message: "no reply came in time".into(), ..Self::malformed("a write", "") }
    }

    /// A write that was held back for so long that it was not sent.
    pub(super) fn unsent(action: &'static str, subject: impl ToString) -> Self {
        let message = "the checks before it became too old while it waited".into();
        Self { fault: AwsErrorKind::Throttled, message, ..Self::malformed(action, subject) }
    }

    /// What was to be made or started is there already.
    pub fn is_preempted(&self) -> bool {
        let codes = [
            "ParameterAlreadyExists",
            "ResourceExistsException",
            "DeploymentLimitExceededException",
        ];
        codes.iter().any(|code| self.is(code))
    }

    pub fn is(&self, code: &str) -> bool {
        self.true_code.expose() == code
    }

    /// SSM quotes a value that it refuses, perhaps cut or escaped in a way that no mask would know.
    /// So its words are kept only where they are about something else.
    pub(super) fn without_quotation(self) -> Self {
        let message = match self.true_code.expose() {
            _ if matches!(self.fault, AwsErrorKind::Denied | AwsErrorKind::Credentials) => {
                return self;
            }
            "" | "InvalidKeyId" | "EncryptionFailure" => return self,
            "InvalidRequestException" => "a secret of that name may be scheduled for deletion",
            "ParameterAlreadyExists" | "ResourceExistsException" => "the name is taken",
            "ParameterPatternMismatchException" => {
                "the value does not match the parameter's AllowedPattern"
            }
            "ParameterLimitExceeded" => "the account has as many parameters as it may",
            _ => "its message is withheld, because it may quote the value",
        };
        Self { message: message.into(), ..self }
    }

    /// This region or endpoint does not have the operation.
    pub fn is_unsupported(&self) -> bool {
        ["UnknownOperationException", "InvalidAction", "UnsupportedFeatureException"]
            .iter()
            .any(|code| self.is(code))
    }

    /// Trying later may well work.
    pub fn is_passing(&self) -> bool {
        matches!(self.fault, AwsErrorKind::Throttled | AwsErrorKind::Lost)
    }

    /// A few words on why an optional signal is unknown.
    pub fn in_brief(&self) -> String {
        match self.fault {
            AwsErrorKind::Denied => format!("denied {}", self.action),
            _ if self.is_unsupported() => format!("{} is not supported here", self.action),
            _ => format!("{} failed", self.action),
        }
    }
}

/// Turns the errors that only say "there is no such thing" into `None`.
pub(super) fn found<T>(reply: Result<T, AwsError>, absent: &str) -> Result<Option<T>, AwsError> {
    match reply {
        Err(error) if error.is(absent) && error.fault == AwsErrorKind::Rejected => Ok(None),
        reply => reply.map(Some),
    }
}

fn classify(code: &str, status: u16) -> AwsErrorKind {
    match code.strip_suffix("Exception").unwrap_or(code) {
        "Throttling" | "RequestLimitExceeded" | "TooManyRequests" | "TooManyUpdates" => {
            AwsErrorKind::Throttled
        }
        "ExpiredToken"
        | "InvalidClientTokenId"
        | "InvalidAccessKeyId"
        | "InvalidToken"
        | "UnrecognizedClient"
        | "InvalidSignature"
        | "SignatureDoesNotMatch"
        | "RequestExpired" => AwsErrorKind::Credentials,
        "AccessDenied" | "UnauthorizedOperation" => AwsErrorKind::Denied,
        "InternalServerError" | "InternalServiceError" | "Server" => AwsErrorKind::Lost,
        _ if status == 429 => AwsErrorKind::Throttled,
        // Without a code, it was not AWS that refused: a proxy did, or a success was garbled.
        "" => AwsErrorKind::Lost,
        _ if status >= 500 => AwsErrorKind::Lost,
        _ => AwsErrorKind::Rejected,
    }
}

fn causes<'a>(error: &'a (dyn Error + 'static)) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    std::iter::successors(Some(error), |error| (*error).source())
}

pub(super) fn root_cause(error: &(dyn Error + 'static)) -> String {
    causes(error).last().map(ToString::to_string).unwrap_or_default()
}

pub(super) fn no_credentials(cause: String) -> Problem {
    ErrorKind::Unavailable
        .problem("the AWS credentials are missing or have expired")
        .because(cause)
        .next(SIGN_IN)
        .offering(Remedy::ChooseProfile)
}

impl From<AwsError> for Problem {
    fn from(error: AwsError) -> Self {
        let AwsError { action, subject, fault, code, message, .. } = error;
        let call =
            if subject.is_empty() { action.into() } else { format!("{action} on {subject}") };
        let is_ours = code.is_empty();
        let said = if code.is_empty() { message } else { format!("{code}: {message}") };
        match fault {
            AwsErrorKind::Credentials => no_credentials(said),
            AwsErrorKind::Throttled => ErrorKind::Unreachable
                .problem(format!("AWS keeps throttling {call}"))
                .because(said)
                .next("Wait a minute, then try again."),
            AwsErrorKind::Lost => ErrorKind::Unreachable
                .problem(format!("AWS did not answer {call}"))
                .because(said)
                .next("Check the network and the endpoint, then try again."),
            AwsErrorKind::Denied => ErrorKind::Error
                .problem(format!("you are denied {call}"))
                .because(said)
                .next("Grant the permission, then try again.")
                .offering(Remedy::ChooseProfile),
            AwsErrorKind::Rejected if is_ours => ErrorKind::Refused
                .problem(format!("what {call} gives cannot be used"))
                .because(said)
                .next("Mend that, or leave it out of the plan."),
            AwsErrorKind::Rejected => ErrorKind::Error
                .problem(format!("AWS refused {call}"))
                .because(said)
                .next("Mend what AWS names, then try again."),
        }
    }
}
