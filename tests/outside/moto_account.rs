//! Tests with the whole account in moto. Its ECS starts no tasks, so no deployment there may be
//! reported as healthy.

use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Command;
use std::thread;

use serde_json::{Value, json};

use crate::helpers::assert_exit;
use crate::moto;
use crate::support::Simulator;

/// Creates the service `NAME/NAME`, which uses the parameter `/NAME/old/db`.
pub fn create_service(name: &str, desired_count: u32) {
    let parameter = json!({
        "Name": format!("/{name}/old/db"),
        "Value": "first-password",
        "Type": "SecureString",
        "Description": "the database",
        "Tags": [{"Key": "team", "Value": "platform"}],
    });
    let task_definition = json!({
        "family": name,
        "executionRoleArn": "arn:aws:iam::123456789012:role/api",
        "containerDefinitions": [{
            "name": name,
            "image": "api:1",
            "memory": 64,
            "secrets": [{"name": "DB", "valueFrom": parameter["Name"]}],
        }],
    });
    let service = json!({
        "cluster": name,
        "serviceName": name,
        "taskDefinition": format!("{name}:1"),
        "desiredCount": desired_count,
    });
    moto::call("ssm:PutParameter", &parameter);
    moto::call("ecs:RegisterTaskDefinition", &task_definition);
    moto::call("ecs:CreateCluster", &json!({"clusterName": name}));
    moto::call("ecs:CreateService", &service);
}

/// Returns a command that runs changeover with `--json` against `endpoint`. Only the home folder
/// and the dummy credentials of `simulator` are used.
pub fn changeover_at(endpoint: &str, simulator: &Simulator, args: &str) -> Command {
    let mut command = simulator.changeover(&format!("{args} --json"));
    command.env("AWS_ENDPOINT_URL", endpoint);
    command
}

/// Starts a proxy for moto that answers ListDaemons as an endpoint without that operation would.
/// Returns the proxy's URL.
pub fn start_proxy_without_daemons() -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let endpoint = format!("http://{}", listener.local_addr().unwrap());
    thread::spawn(move || {
        for client in listener.incoming().flatten() {
            thread::spawn(move || proxy_request(client));
        }
    });
    endpoint
}

/// Answers or forwards one request. moto closes each connection after a single request.
fn proxy_request(mut client: TcpStream) -> io::Result<()> {
    let mut buffer = [0; 8192];
    let length = client.read(&mut buffer)?;
    let request_start = &buffer[..length];
    if String::from_utf8_lossy(request_start).contains(".ListDaemons\r\n") {
        let body = r#"{"__type":"UnknownOperationException"}"#;
        let head = "HTTP/1.1 400 Bad Request\r\nconnection: close";
        write!(client, "{head}\r\ncontent-length: {}\r\n\r\n{body}", body.len())?;
        io::copy(&mut client, &mut io::sink())?;
        return Ok(());
    }
    let mut server = TcpStream::connect(moto::address())?;
    server.write_all(request_start)?;
    let mut from_client = client.try_clone()?;
    let mut to_server = server.try_clone()?;
    thread::spawn(move || io::copy(&mut from_client, &mut to_server));
    io::copy(&mut server, &mut client)?;
    Ok(())
}

/// Returns a parameter from moto, or null if it does not exist.
pub fn get_parameter(name: &str) -> Value {
    let input = json!({"Name": name, "WithDecryption": true});
    moto::call("ssm:GetParameter", &input)["Parameter"].take()
}

/// Returns a task definition from moto.
fn describe_task_definition(revision: &str) -> Value {
    let input = json!({"taskDefinition": revision});
    moto::call("ecs:DescribeTaskDefinition", &input)["taskDefinition"].take()
}

#[test]
fn a_service_without_tasks_is_never_reported_healthy_and_nothing_is_deleted() {
    create_service("watched", 2);
    let simulator = Simulator::start("--empty");
    let args = "run --service watched/watched --rename /watched/old/=/watched/new/ \
                --override steady --timeout 15s --soak 0 --on-failure stop --yes --delete-old";
    let output = changeover_at(&moto::endpoint(), &simulator, args).output().unwrap();

    let events = String::from_utf8(output.stdout).unwrap();
    assert_eq!(output.status.code(), Some(5), "{events}");
    assert!(events.contains("Registered watched:2"), "{events}");
    assert!(!events.contains(r#""verdict":"healthy""#), "{events}");
    for name in ["/watched/old/db", "/watched/new/db"] {
        assert_eq!(get_parameter(name)["Value"], "first-password");
    }
}

#[test]
fn steps_1_and_2_the_search_for_readers_and_the_rollback_work_against_moto() {
    create_service("idle", 0);
    let simulator = Simulator::start("--empty");
    let moto_endpoint = moto::endpoint();
    let args = "run --service idle/idle --rename /idle/old/=/idle/new/ --override steady \
                --yes --until register";
    assert_exit(0, &mut changeover_at(&moto_endpoint, &simulator, args));

    assert_eq!(get_parameter("/idle/new/db")["Value"], "first-password");
    let resource = json!({"ResourceType": "Parameter", "ResourceId": "/idle/new/db"});
    let tags = moto::call("ssm:ListTagsForResource", &resource)["TagList"].take();
    assert!(tags.as_array().unwrap().contains(&json!({"Key": "team", "Value": "platform"})));
    let new_revision = describe_task_definition("idle:2");
    assert_eq!(new_revision["containerDefinitions"][0]["secrets"][0]["valueFrom"], "/idle/new/db");

    // ListDaemons fails in moto, and a failed search for readers blocks the whole rollback.
    let rollback = changeover_at(&moto_endpoint, &simulator, "rollback --yes").output().unwrap();
    assert_ne!(rollback.status.code(), Some(0));
    assert!(!get_parameter("/idle/new/db").is_null());
    assert_eq!(describe_task_definition("idle:2")["status"], "ACTIVE");

    let proxy = start_proxy_without_daemons();
    let readers = changeover_at(&proxy, &simulator, "readers /idle/old/db").output().unwrap();
    assert!(String::from_utf8_lossy(&readers.stdout).contains("idle/idle"), "{readers:?}");

    // AWS resolves a family name to its latest ACTIVE revision, but moto resolves it to the latest
    // revision even if that is INACTIVE. A newer revision keeps the family from resolving to ours.
    let newer_revision = json!({
        "family": "idle",
        "containerDefinitions": [{"name": "idle", "image": "api:2", "memory": 64}],
    });
    moto::call("ecs:RegisterTaskDefinition", &newer_revision);
    assert_exit(0, &mut changeover_at(&proxy, &simulator, "rollback --yes"));
    assert_eq!(get_parameter("/idle/new/db"), Value::Null);
    assert_eq!(describe_task_definition("idle:2")["status"], "INACTIVE");
}
