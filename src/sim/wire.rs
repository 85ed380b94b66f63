//! Decodes requests and encodes responses in AWS's wire protocols. S3's protocol is in `s3`.

use ciborium::Value as Cbor;
use serde_json::{Map, Value, json};

use super::access_key::KEY_ID_PREFIX;
use super::account::Account;
use super::api::{ApiError, ApiResult, Operation, identify_key};
use super::http::{Request, Response, to_xml};
use super::s3;

#[derive(Clone, Copy)]
enum Protocol {
    /// JSON 1.1, used by ECS, SSM and most other services.
    Json,
    /// REST with JSON bodies, used by Scheduler, Pipes, Batch and Lambda.
    Rest,
    /// Form-encoded requests with XML responses, used by STS, IAM and Elastic Load Balancing.
    Query,
    /// RPC v2 with CBOR bodies, used by CloudWatch.
    Cbor,
}

/// The result of handling one request.
pub struct HandledRequest {
    pub response: Response,
    /// Whether the request was a write that succeeded.
    pub changed_account: bool,
}

impl Request {
    fn protocol(&self) -> Protocol {
        if self.header("x-amz-target").is_some() {
            Protocol::Json
        } else if self.path.contains("/operation/") {
            Protocol::Cbor
        } else if self.path.starts_with("/schedules")
            || matches!(self.service(), Some("pipes" | "batch" | "lambda"))
        {
            Protocol::Rest
        } else {
            Protocol::Query
        }
    }

    /// Returns the operation's name and its input. The input is `None` if it cannot be parsed.
    pub fn decode(&self) -> (String, Option<Value>) {
        if self.is_for_s3() {
            return s3::decode(self);
        }
        let (operation, input) = match self.protocol() {
            Protocol::Json => {
                let target = self.header("x-amz-target").unwrap_or_default();
                let operation = target.rsplit('.').next().unwrap_or_default();
                (operation.into(), serde_json::from_slice(&self.body).ok())
            }
            Protocol::Rest => self.decode_rest(),
            Protocol::Cbor => {
                let operation = self.path.rsplit('/').next().unwrap_or_default();
                (operation.into(), ciborium::from_reader(&self.body[..]).ok())
            }
            Protocol::Query => {
                let fields: Value = form_urlencoded::parse(&self.body).collect();
                (fields["Action"].as_str().unwrap_or_default().into(), Some(fields))
            }
        };
        (operation, input.filter(Value::is_object))
    }

    /// Decodes a REST request, whose input is spread over the path, the query and the body.
    fn decode_rest(&self) -> (String, Option<Value>) {
        let (path, query) = self.path_and_query();
        let mut segments = path.split('/').filter(|segment| !segment.is_empty());
        let collection = segments.find(|it| *it != "v1" && !it.starts_with(char::is_numeric));
        let name = segments.next();
        let operation = match (collection.unwrap_or_default(), self.method.as_str(), name) {
            ("schedules", "GET", None) => "ListSchedules",
            ("schedules", "GET", Some(_)) => "GetSchedule",
            ("schedules", "POST", _) => "CreateSchedule",
            ("schedules", "PUT", _) => "UpdateSchedule",
            ("schedules", "DELETE", _) => "DeleteSchedule",
            ("pipes", "GET", None) => "ListPipes",
            ("pipes", "GET", Some(_)) => "DescribePipe",
            ("pipes", "POST", _) => "CreatePipe",
            ("pipes", "DELETE", _) => "DeletePipe",
            ("functions", "GET", None) => "ListFunctions",
            ("functions", "POST", None) => "CreateFunction",
            ("functions", "DELETE", _) => "DeleteFunction",
            ("describejobdefinitions", ..) => "DescribeJobDefinitions",
            ("registerjobdefinition", ..) => "RegisterJobDefinition",
            ("deregisterjobdefinition", ..) => "DeregisterJobDefinition",
            _ => "",
        };
        let body = if self.body.is_empty() { b"{}" } else { &self.body[..] };
        let Ok(mut fields) = serde_json::from_slice::<Map<String, Value>>(body) else {
            return (operation.into(), None);
        };
        for (key, text) in form_urlencoded::parse(query.as_bytes()) {
            let value = match text.parse::<u64>() {
                Ok(number) if key == "MaxResults" || key == "Limit" => json!(number),
                _ => json!(text),
            };
            fields.insert(key.replace("groupName", "GroupName"), value);
        }
        if let Some(name) = name {
            let field = if collection == Some("functions") { "FunctionName" } else { "Name" };
            fields.insert(field.into(), json!(name));
        }
        (operation.into(), Some(fields.into()))
    }
}

/// Decodes `request`, runs its operation on `account`, and encodes the result.
pub fn handle(account: &mut Account, request: &Request) -> HandledRequest {
    let (name, input) = request.decode();
    let operation = Operation::find(&name, request.service());
    let is_write = operation.as_ref().is_ok_and(|operation| operation.is_write());
    let user_agent = request.header("user-agent").unwrap_or_default();
    let issued_key = request.access_key_id().filter(|id| id.starts_with(KEY_ID_PREFIX));
    let result = operation.and_then(|operation| match (input, issued_key) {
        (_, Some(id)) if name == "GetCallerIdentity" => identify_key(account, id),
        (_, Some(_)) => Err(ApiError::not_modelled("the permissions of IAM users")),
        (Some(input), None) => operation.serve(account, request.region(), user_agent, &input),
        (None, None) => Err(ApiError::new("SerializationException", "The body cannot be read.")),
    });
    let changed_account = is_write && result.is_ok();
    let response = if request.is_for_s3() {
        s3::encode(result, account.now)
    } else {
        encode(request.protocol(), &name, result)
    };
    HandledRequest { response, changed_account }
}

/// Returns the request ID header for the response to `request`, in the format that AWS uses.
/// `number` makes the ID unique.
pub fn request_id_header(request: &Request, number: u64) -> (&'static str, String) {
    if request.is_for_s3() {
        ("x-amz-request-id", format!("{number:016X}"))
    } else {
        ("x-amzn-requestid", format!("00000000-0000-4000-8000-{number:012x}"))
    }
}

fn encode(protocol: Protocol, operation: &str, result: ApiResult) -> Response {
    let status = if result.is_ok() { 200 } else { 400 };
    let error_fields = |error: ApiError| json!({"__type": error.code, "message": error.message});
    match protocol {
        Protocol::Json | Protocol::Rest => Response {
            status,
            headers: vec![("content-type", "application/x-amz-json-1.1".into())],
            body: result.unwrap_or_else(error_fields).to_string().into(),
        },
        Protocol::Cbor => {
            let document = to_cbor("", &result.unwrap_or_else(error_fields));
            let mut body = Vec::new();
            ciborium::into_writer(&document, &mut body).expect("writing to a Vec cannot fail");
            let headers = vec![
                ("content-type", "application/cbor".into()),
                ("smithy-protocol", "rpc-v2-cbor".into()),
            ];
            Response { status, headers, body }
        }
        Protocol::Query => Response {
            status,
            headers: vec![("content-type", "text/xml".into())],
            body: query_response_xml(operation, result).into(),
        },
    }
}

fn query_response_xml(operation: &str, result: ApiResult) -> String {
    match result {
        Ok(output) => {
            let content = json!({format!("{operation}Result"): output});
            to_xml(&format!("{operation}Response"), &content)
        }
        Err(error) => {
            let fields =
                json!({"Type": "Sender", "Code": error.xml_code(), "Message": error.message});
            to_xml("ErrorResponse", &json!({"Error": fields}))
        }
    }
}

/// Converts the value of `field` to CBOR. A number in a `...Timestamp` field is tagged as a time.
fn to_cbor(field: &str, value: &Value) -> Cbor {
    const EPOCH_TIME_TAG: u64 = 1;
    match value {
        Value::Object(fields) => {
            let entries =
                fields.iter().map(|(name, child)| (name.as_str().into(), to_cbor(name, child)));
            Cbor::Map(entries.collect())
        }
        Value::Array(items) => Cbor::Array(items.iter().map(|item| to_cbor(field, item)).collect()),
        Value::Number(time) if field.ends_with("Timestamp") => {
            Cbor::Tag(EPOCH_TIME_TAG, Cbor::Float(time.as_f64().unwrap_or(0.0)).into())
        }
        other => Cbor::serialized(other).unwrap_or(Cbor::Null),
    }
}
