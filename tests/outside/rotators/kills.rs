//! Kills the process just before and just after each call to the database, and resumes it.

use std::collections::BTreeSet;
use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::os::unix::process::ExitStatusExt;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, mpsc};
use std::thread;

use regex_lite::Regex;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use super::deployment::{Deployment, Format};
use super::server::Server;

/// When a process is killed, relative to a call.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Moment {
    /// The server never gets the call.
    Before,
    /// The server has answered the call, and the process never gets the answer.
    After,
}

/// Decides when a proxy for the database kills the process that is connected to it.
#[derive(Default)]
struct Killer {
    process: Option<Pid>,
    /// The calls at which a process of the current stage has been killed.
    done: BTreeSet<(String, Moment)>,
}

impl Killer {
    /// Returns when to kill the process that makes `call`, unless both moments have been tried.
    fn moment_for(&mut self, call: &str) -> Option<Moment> {
        [Moment::Before, Moment::After].into_iter().find(|it| self.done.insert((call.into(), *it)))
    }
}

/// Names the call that a client sends in `bytes`: a login, or a statement without its password.
fn name_of_call(bytes: &[u8], is_first: bool) -> Option<String> {
    let text = String::from_utf8_lossy(bytes);
    if is_first {
        let user = Regex::new(r"kills\w*(_admin| [ab])").unwrap().find(&text).unwrap().as_str();
        return Some(format!("login of {user}"));
    }
    let start = Regex::new("(SELECT|WITH|SHOW|SET|ALTER) ").unwrap().find(&text)?.start();
    let password = Regex::new(r"(PASSWORD|BY) '(\\.|[^'\\])*'").unwrap();
    Some(password.replace_all(&text[start..], "$1").into())
}

fn proxy_connection(mut client: TcpStream, port: u16, killer: &Mutex<Killer>) -> io::Result<()> {
    let mut server = TcpStream::connect(("127.0.0.1", port))?;
    let withholds_answer = Arc::new(AtomicBool::new(false));
    let (answered, answer) = mpsc::channel();
    let mut from_server = server.try_clone()?;
    let mut to_client = client.try_clone()?;
    let is_withheld = withholds_answer.clone();
    thread::spawn(move || {
        let mut buffer = [0; 16 * 1024];
        while let Ok(length @ 1..) = from_server.read(&mut buffer) {
            if is_withheld.load(Ordering::SeqCst) {
                return answered.send(()).unwrap_or_default();
            }
            to_client.write_all(&buffer[..length]).ok();
        }
        to_client.shutdown(Shutdown::Both).ok();
    });

    let mut buffer = [0; 16 * 1024];
    let mut is_first = true;
    while let Ok(length @ 1..) = client.read(&mut buffer) {
        let call = name_of_call(&buffer[..length], std::mem::take(&mut is_first));
        let moment = call.and_then(|call| killer.lock().unwrap().moment_for(&call));
        withholds_answer.store(moment.is_some(), Ordering::SeqCst);
        if moment != Some(Moment::Before) {
            server.write_all(&buffer[..length])?;
        }
        if moment == Some(Moment::After) {
            answer.recv().unwrap();
        }
        if moment.is_some() {
            kill_process(killer.lock().unwrap().process.unwrap(), Signal::KILL)?;
            break;
        }
    }
    server.shutdown(Shutdown::Both)
}

/// Points the plan at a proxy for the database, and returns what controls that proxy.
fn start_proxy(deployment: &Deployment) -> Arc<Mutex<Killer>> {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    deployment
        .write_plan(json!({"port": port, "tls": "off", "ca_file": null, "tls_server_name": null}));
    let killer = Arc::<Mutex<Killer>>::default();
    let shared = killer.clone();
    let server_port = deployment.server.port();
    thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let killer = shared.clone();
            thread::spawn(move || proxy_connection(client, server_port, &killer));
        }
    });
    killer
}

/// Runs the command that `args` returns, again after each kill, until it ends by itself. Returns
/// how many statements that change a user it was killed after.
fn run_through_kills<'a>(
    deployment: &Deployment,
    killer: &Mutex<Killer>,
    args: impl Fn() -> &'a str,
) -> usize {
    killer.lock().unwrap().done.clear();
    loop {
        let mut command = deployment.command(args());
        let process = {
            let mut killer = killer.lock().unwrap();
            let process = command.spawn().unwrap();
            killer.process = Some(Pid::from_child(&process));
            process
        };
        let output = process.wait_with_output().unwrap();
        if output.status.signal() != Some(Signal::KILL.as_raw()) {
            deployment.check_exit(0, &output);
            break;
        }
    }
    let done = &killer.lock().unwrap().done;
    println!("{}: {} kills in `{}`", deployment.database, done.len(), args());
    done.iter()
        .filter(|(call, moment)| call.starts_with("ALTER") && *moment == Moment::After)
        .count()
}

fn rotate_and_roll_back_through_kills(deployment: &Deployment) {
    deployment.create_second_user();
    let killer = start_proxy(deployment);
    let run = |args: &str| run_through_kills(deployment, &killer, || args);
    let valid_passwords = || deployment.server.valid_password_count(deployment.database);
    let login_count = deployment.with_client(|| {
        let old = deployment.current_login();
        let start_or_resume = || {
            let has_journal = deployment.run(0, "list") != json!([]);
            if has_journal {
                "resume --yes --until create"
            } else {
                "run plan.toml --yes --until create"
            }
        };
        assert!(run_through_kills(deployment, &killer, start_or_resume) > 0);
        assert_eq!(valid_passwords(), 2);

        assert_eq!(run("resume --yes"), 0);
        assert!(run("resume --yes --delete-old") > 0);
        let new = deployment.current_login();
        assert!(deployment.accepts(&new) && !deployment.accepts(&old));
        assert_eq!(valid_passwords(), 1);

        let id = deployment.run(0, "list")[0]["id"].as_str().unwrap().to_owned();
        assert!(run(&format!("rollback --yes {id} --to delete")) > 0);
        assert!(deployment.accepts(&new) && deployment.accepts(&old));
        assert!(run(&format!("rollback --yes {id}")) > 0);
        assert_eq!(deployment.current_login(), old);
        assert!(deployment.accepts(&old) && !deployment.accepts(&new));
        assert_eq!(valid_passwords(), 1);
    });
    assert_eq!(login_count, 2);
}

#[test]
fn postgres() {
    rotate_and_roll_back_through_kills(&Deployment::create(
        Server::Postgres,
        "kills",
        2,
        Format::JsonKeys,
    ));
}

#[test]
fn mysql_with_two_users() {
    rotate_and_roll_back_through_kills(&Deployment::create(
        Server::MySql,
        "kills",
        2,
        Format::Variables,
    ));
}

#[test]
fn mysql_with_dual_passwords() {
    rotate_and_roll_back_through_kills(&Deployment::create(
        Server::MySql,
        "killsdual",
        1,
        Format::Url,
    ));
}
