//! The error response of a simulated API call.

use serde_json::Value;

/// An error that the simulated AWS returns to a client.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ApiError {
    /// AWS's error code, such as `ValidationException`.
    pub code: &'static str,
    pub message: String,
}

/// The result of an API call. By default, the success value is the operation's JSON output.
pub type ApiResult<T = Value> = Result<T, ApiError>;

impl ApiError {
    /// Creates an error with this AWS error code and message.
    pub fn new(code: &'static str, message: impl Into<String>) -> Self {
        Self { code, message: message.into() }
    }

    /// Creates a `ValidationException`.
    pub fn validation(message: impl Into<String>) -> Self {
        Self::new("ValidationException", message)
    }

    /// Creates an `InvalidParameterException`.
    pub fn invalid_parameter(message: impl Into<String>) -> Self {
        Self::new("InvalidParameterException", message)
    }

    /// Creates the error for a feature of AWS that the simulator does not have.
    pub fn not_modelled(feature: &str) -> Self {
        Self::new("UnknownOperationException", format!("The simulator does not model {feature}."))
    }

    /// Returns the code as the XML protocols spell it, without the `Exception` suffix.
    pub fn xml_code(&self) -> &'static str {
        self.code.strip_suffix("Exception").unwrap_or(self.code)
    }
}
