//! HTTP requests and responses, independent of the transport that delivers them.

use std::collections::BTreeMap;

use serde_json::Value;

/// An HTTP request to the simulator.
#[derive(Clone, Debug)]
pub struct Request {
    pub method: String,
    /// The path, including the query string.
    pub path: String,
    /// Header values by lower-case name.
    pub headers: BTreeMap<String, String>,
    pub body: Vec<u8>,
}

/// An HTTP response from the simulator.
pub struct Response {
    pub status: u16,
    /// Lower-case header names and their values.
    pub headers: Vec<(&'static str, String)>,
    pub body: Vec<u8>,
}

impl Request {
    /// Returns the value of the header with this lower-case name.
    pub(super) fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(String::as_str)
    }

    /// Returns the path and the query string separately.
    pub(super) fn path_and_query(&self) -> (&str, &str) {
        self.path.split_once('?').unwrap_or((&self.path, ""))
    }

    /// Returns one part of the signature's `Credential=key/date/region/service/...` field.
    fn credential_part(&self, index: usize) -> Option<&str> {
        let (_, credential) = self.header("authorization")?.split_once("Credential=")?;
        credential.split('/').nth(index)
    }

    /// Returns the ID of the access key that the request is signed with.
    pub(super) fn access_key_id(&self) -> Option<&str> {
        self.credential_part(0)
    }

    /// Returns the region that the request is signed for.
    pub(super) fn region(&self) -> Option<&str> {
        self.credential_part(2)
    }

    /// Returns the AWS service that the request is signed for, such as `ecs`.
    pub fn service(&self) -> Option<&str> {
        self.credential_part(3)
    }

    /// Returns whether the request is signed for S3.
    pub(super) fn is_for_s3(&self) -> bool {
        self.service() == Some("s3")
    }
}

/// Encodes `value` as an XML element named `tag`. Array items become `member` elements, and null
/// values are omitted.
pub fn to_xml(tag: &str, value: &Value) -> String {
    let content = match value {
        Value::Null => return String::new(),
        Value::Object(fields) => fields.iter().map(|(name, child)| to_xml(name, child)).collect(),
        Value::Array(items) => items.iter().map(|item| to_xml("member", item)).collect(),
        Value::String(text) => text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;"),
        other => other.to_string(),
    };
    format!("<{tag}>{content}</{tag}>")
}
