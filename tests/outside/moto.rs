//! A minimal client for the two servers of moto, a third-party AWS emulator, that `.ci/outside`
//! starts. One serves only S3, and the other serves every API.

use std::env;
use std::io::{self, Write};
use std::net::TcpStream;

use serde_json::Value;

use crate::helpers::retry;

/// Returns the loopback address whose port is in the environment variable `port_variable`.
fn address_from(port_variable: &str) -> String {
    let port = env::var(port_variable).expect("run this through .ci/outside");
    format!("127.0.0.1:{port}")
}

/// Returns the address of the server for every API.
pub fn address() -> String {
    address_from("MOTO_ACCOUNT_PORT")
}

/// Returns the URL of the server for every API.
pub fn endpoint() -> String {
    format!("http://{}", address())
}

/// Returns the URL of the S3 server.
pub fn s3_endpoint() -> String {
    format!("http://{}", address_from("MOTO_S3_PORT"))
}

/// Sends an HTTP request, once the server has started, and returns the whole response.
fn send(address: &str, request: &str) -> String {
    let mut connection = retry(|| TcpStream::connect(address).ok());
    connection.write_all(request.as_bytes()).unwrap();
    io::read_to_string(connection).unwrap()
}

/// Creates a bucket on the S3 server.
pub fn create_bucket(bucket: &str) {
    let address = address_from("MOTO_S3_PORT");
    let request = format!("PUT /{bucket} HTTP/1.0\r\nhost: {address}\r\ncontent-length: 0\r\n\r\n");
    let response = send(&address, &request);
    assert!(response.contains(" 200 OK"), "{response}");
}

/// Calls an IAM action such as `ssm:PutParameter`. Returns the response body even if it is an
/// error, or null if it is not JSON.
pub fn call(action: &str, input: &Value) -> Value {
    let (service, operation) = action.split_once(':').unwrap();
    let target_prefix = match service {
        "ecs" => "AmazonEC2ContainerServiceV20141113",
        "ssm" => "AmazonSSM",
        other => other,
    };
    let address = address();
    let body = input.to_string();
    let credential = format!("dummy/20260101/eu-west-1/{service}/aws4_request");
    let request = format!(
        "POST / HTTP/1.0\r\n\
         host: {address}\r\n\
         authorization: AWS4-HMAC-SHA256 Credential={credential}\r\n\
         x-amz-target: {target_prefix}.{operation}\r\n\
         content-type: application/x-amz-json-1.1\r\n\
         content-length: {}\r\n\r\n{body}",
        body.len()
    );
    let response = send(&address, &request);
    let (_, response_body) = response.split_once("\r\n\r\n").unwrap();
    serde_json::from_str(response_body).unwrap_or_default()
}
