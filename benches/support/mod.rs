//! Runs `sim serve` behind a proxy that delays and records each call, and runs commands against it.
//!
//! The benchmarks and the tests in `tests/outside/` share this module.

#![allow(dead_code, reason = "the benchmarks and the tests each use only some of these items")]

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use std::{env, mem, thread};

use serde_json::Value;
use tempfile::TempDir;

const BINARY: &str = env!("CARGO_BIN_EXE_changeover");

/// The delay that the proxy adds to each call.
const LATENCY: Duration = Duration::from_millis(50);

/// A call that went through the proxy.
#[derive(Clone)]
pub struct RecordedCall {
    pub at: Instant,
    /// The name of the operation, such as `PutParameter`. It is empty for APIs that do not send
    /// an `x-amz-target` header.
    pub operation: String,
    /// The method and the path of the request.
    pub request_line: String,
}

type CallLog = Arc<Mutex<Vec<RecordedCall>>>;

/// A running `sim serve`, its proxy, and a temporary home folder for the commands that use it.
pub struct Simulator {
    server: Child,
    server_address: String,
    proxy_address: String,
    calls: CallLog,
    home: TempDir,
}

impl Simulator {
    /// Starts `sim serve` with the additional arguments `serve_args`.
    pub fn start(serve_args: &str) -> Self {
        let home = tempfile::tempdir().unwrap();
        let args = format!("sim serve --port 0 --json {serve_args}");
        let mut command = isolated_command(BINARY, &args, base_environment(home.path()));
        let mut server = command.stderr(Stdio::null()).spawn().unwrap();

        let mut output = BufReader::new(server.stdout.take().unwrap()).lines();
        let announcement: Value = serde_json::from_str(&output.next().unwrap().unwrap()).unwrap();
        let server_address = announcement["endpoint"].as_str().unwrap().replace("http://", "");

        let calls = CallLog::default();
        let proxy_address = start_proxy(server_address.clone(), calls.clone());
        Self { server, server_address, proxy_address, calls, home }
    }

    /// Returns the home folder of the commands.
    pub fn home(&self) -> &Path {
        self.home.path()
    }

    /// Returns the environment variables that point a command at the proxy.
    pub fn environment(&self) -> BTreeMap<&'static str, String> {
        let mut environment = base_environment(self.home());
        environment.insert("AWS_ENDPOINT_URL", format!("http://{}", self.proxy_address));
        environment
    }

    /// Returns a command that runs changeover through the proxy. `args` is split at whitespace.
    pub fn changeover(&self, args: &str) -> Command {
        let mut command = isolated_command(BINARY, args, self.environment());
        command.stderr(Stdio::null());
        command
    }

    /// Returns a command that runs `aws` or `ecs` (ecs-deploy) through the proxy. The first word
    /// of `command_line` is the program, which must be in the folder `$THIRD_PARTY_BIN`.
    pub fn third_party_client(&self, command_line: &str) -> Command {
        let folder =
            env::var("THIRD_PARTY_BIN").expect("run this through benches/run or .ci/outside");
        let (program, args) = command_line.split_once(' ').unwrap();
        let mut command =
            isolated_command(&format!("{folder}/{program}"), args, self.environment());
        command.env("AWS_DEFAULT_REGION", "eu-west-1");
        command
    }

    /// Returns the calls that have gone through the proxy, oldest first.
    pub fn recorded_calls(&self) -> Vec<RecordedCall> {
        self.calls.lock().unwrap().clone()
    }

    /// Returns the calls that have gone through the proxy, and clears the record.
    pub fn take_recorded_calls(&self) -> Vec<RecordedCall> {
        mem::take(&mut self.calls.lock().unwrap())
    }

    /// Calls the simulator directly, without the proxy, and asserts that the call succeeds.
    pub fn call(&self, operation: &str, input: &Value) -> Value {
        let response = self.try_call(operation, input);
        assert!(response["__type"].is_null(), "{response}");
        response
    }

    /// Calls the simulator directly, and returns the response body even if it is an error.
    /// `operation` may have a service prefix, as in `ssm:PutParameter`.
    pub fn try_call(&self, operation: &str, input: &Value) -> Value {
        let (service, operation) = operation.split_once(':').unwrap_or(("", operation));
        let request_line = format!("POST / HTTP/1.0\r\nx-amz-target: Bench.{operation}");
        serde_json::from_str(&self.send(service, &request_line, &input.to_string())).unwrap()
    }

    /// Sends a request for `service` directly to the simulator, and returns the response body.
    /// `head` is the request line, followed by any headers.
    pub fn send(&self, service: &str, head: &str, body: &str) -> String {
        let request = format!(
            "{head}\r\n\
             authorization: Credential=dummy/20260101/eu-west-1/{service}/\r\n\
             content-length: {}\r\n\r\n{body}",
            body.len()
        );
        let mut connection = TcpStream::connect(&self.server_address).unwrap();
        connection.write_all(request.as_bytes()).unwrap();
        let response = io::read_to_string(connection).unwrap();
        response.split_once("\r\n\r\n").unwrap().1.into()
    }
}

impl Drop for Simulator {
    fn drop(&mut self) {
        self.server.kill().and_then(|()| self.server.wait()).ok();
    }
}

/// Returns the variables that every command gets: a home folder, a region and dummy credentials.
fn base_environment(home: &Path) -> BTreeMap<&'static str, String> {
    let variables = [
        ("HOME", home.to_str().unwrap()),
        ("AWS_ACCESS_KEY_ID", "dummy"),
        ("AWS_SECRET_ACCESS_KEY", "dummy"),
        ("AWS_EC2_METADATA_DISABLED", "true"),
        ("AWS_REGION", "eu-west-1"),
    ];
    variables.map(|(name, value)| (name, value.to_owned())).into()
}

/// Returns a command that has only the variables in `environment`, and whose output is piped.
fn isolated_command(program: &str, args: &str, environment: BTreeMap<&str, String>) -> Command {
    let mut command = Command::new(program);
    command.args(args.split_whitespace()).stdout(Stdio::piped()).env_clear().envs(environment);
    command
}

/// Starts a proxy for the server at `server_address`, and returns the proxy's address.
fn start_proxy(server_address: String, calls: CallLog) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let proxy_address = listener.local_addr().unwrap().to_string();
    thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let server = TcpStream::connect(&server_address).unwrap();
            let calls = calls.clone();
            thread::spawn(move || proxy_connection(client, server, &calls));
        }
    });
    proxy_address
}

/// Forwards one connection in both directions, and records and delays each request on it.
fn proxy_connection(
    mut client: TcpStream,
    mut server: TcpStream,
    calls: &CallLog,
) -> io::Result<()> {
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let mut from_server = server.try_clone()?;
    let mut to_client = client.try_clone()?;
    thread::spawn(move || io::copy(&mut from_server, &mut to_client));

    let mut buffer = [0; 16 * 1024];
    loop {
        let length = client.read(&mut buffer)?;
        if length == 0 {
            return server.shutdown(Shutdown::Both);
        }
        let text = String::from_utf8_lossy(&buffer[..length]);
        let starts_a_request =
            ["POST ", "GET ", "PUT "].iter().any(|method| text.starts_with(method));
        if starts_a_request {
            let target = text.lines().find_map(|line| line.strip_prefix("x-amz-target: "));
            let operation = target.and_then(|target| target.rsplit('.').next()).unwrap_or_default();
            let request_line = text.lines().next().unwrap_or_default().into();
            let call =
                RecordedCall { at: Instant::now(), operation: operation.into(), request_line };
            calls.lock().unwrap().push(call);
            thread::sleep(LATENCY);
        }
        server.write_all(&buffer[..length])?;
    }
}
