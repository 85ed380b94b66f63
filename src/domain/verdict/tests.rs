use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::*;
use crate::domain::{
    Container, Controller, Deployment, DeploymentId, Endpoint, ExistingFaults, Health,
    LoadBalancerPort, PortBinding, RevisionArn, Rollout, Service, ServiceEvent, ServiceRef,
    StopCode, Task,
};

fn at(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap()
}

fn deployment(id: &str, primary: bool, created: i64) -> Deployment {
    Deployment {
        id: DeploymentId(id.into()),
        task_set: None,
        primary,
        revision: RevisionArn(format!("api:{id}")),
        desired: 1,
        running: 1,
        pending: 0,
        rollout: Some(Rollout::Completed),
        reason: None,
        created_at: Some(at(created)),
        connect_references: Vec::new(),
    }
}

fn running(id: &str, deployment: &str) -> Task {
    let deployment = DeploymentId(deployment.into());
    Task { id: id.into(), deployment, status: "RUNNING".into(), ..Task::default() }
}

fn stopped(id: &str, code: StopCode, reason: &str) -> Task {
    Task {
        status: "STOPPED".into(),
        leaving: true,
        stop_code: Some(code),
        stop_reason: Some(reason.into()),
        ended_at: Some(at(0)),
        ..running(id, "ours")
    }
}

/// A service on which everything holds.
fn settled() -> Observation {
    let service = Service {
        id: ServiceRef { cluster: "prod".into(), name: "api".into() },
        active: true,
        controller: Controller::Ecs,
        express_arn: None,
        desired: 1,
        running: 1,
        deployments: vec![deployment("ours", true, 0)],
        steering: None,
        events: Vec::new(),
        balancers: Vec::new(),
        alarms: Vec::new(),
        strategy: "rolling".into(),
        bake: Duration::ZERO,
        defers_cleanup: false,
        stage_handle: None,
    };
    Observation {
        at: at(0),
        service,
        tasks: vec![Arc::new(running("a", "ours"))],
        unseen: 0,
        targets: Ok(BTreeMap::new()),
        alarms: Ok(Vec::new()),
        stage: Ok(DeploymentStage::default()),
        checks: Vec::new(),
    }
}

fn brief(soak: u64) -> WatchSpec {
    WatchSpec {
        deployment: DeploymentId("ours".into()),
        replaced: Some(DeploymentId("old".into())),
        timeout: Duration::from_secs(100),
        soak: Duration::from_secs(soak),
        ..WatchSpec::default()
    }
}

/// Looks once a second, and gives the first verdict with its time.
fn verdict(brief: WatchSpec, script: impl Fn(i64, &mut Observation)) -> (&'static str, i64) {
    let mut judge = HealthEvaluator::new(brief);
    let look = |second| {
        let mut seen = Observation { at: at(second), ..settled() };
        script(second, &mut seen);
        judge.observe(&seen).verdict.map(|verdict| (verdict.word(), second))
    };
    (0..1000).find_map(look).expect("a verdict")
}

#[test]
fn healthy_comes_after_the_soak() {
    assert_eq!(verdict(brief(20), |_, _| ()), ("healthy", 20));
}

#[test]
fn a_draining_old_task_is_still_alive() {
    let draining = Task { status: "DEACTIVATING".into(), leaving: true, ..running("z", "old") };
    let script = |second, seen: &mut Observation| {
        seen.tasks.extend((second < 7).then(|| Arc::new(draining.clone())));
    };
    assert_eq!(verdict(brief(0), script), ("healthy", 7));
}

#[test]
fn the_soak_starts_again_after_a_gap() {
    let asleep =
        |second, seen: &mut Observation| seen.at = at(second + if second > 9 { 600 } else { 0 });
    assert_eq!(verdict(brief(20), asleep), ("healthy", 30));
}

#[test]
fn scaling_out_delays_the_verdict_but_does_not_restart_the_soak() {
    let scaling = |second, seen: &mut Observation| {
        seen.service.desired += usize::from((5..23).contains(&second));
    };
    assert_eq!(verdict(brief(20), scaling), ("healthy", 23));
}

#[test]
fn scale_in_and_spot_interruptions_are_no_failures() {
    let script = |_, seen: &mut Observation| {
        for n in 0..3 {
            let mut scaled =
                stopped(&format!("s{n}"), StopCode::Scheduler, "Scaling activity initiated by");
            scaled.containers.push(Container { exit_code: Some(143), ..Container::default() });
            let spot =
                stopped(&format!("p{n}"), StopCode::Outside, "Your Spot Task was interrupted.");
            seen.tasks.extend([scaled, spot].map(Arc::new));
        }
    };
    assert_eq!(verdict(brief(0), script), ("healthy", 0));
}

#[test]
fn the_third_failed_start_is_the_verdict() {
    let script = |second, seen: &mut Observation| {
        let id = format!("f{}", second / 4);
        seen.tasks = vec![Arc::new(stopped(&id, StopCode::FailedToStart, "no"))];
    };
    assert_eq!(verdict(brief(0), script), ("cannot-start", 8));
}

#[test]
fn a_sidecar_may_exit_zero_but_not_crash_or_restart() {
    let with = |exit_code: Option<i32>, restarts: bool| {
        verdict(brief(20), move |second, seen| {
            let runtime_id = Some(format!("r{}", restarts && second > 4));
            let sidecar = Container { exit_code, runtime_id, ..Container::default() };
            seen.tasks = vec![Arc::new(Task { containers: vec![sidecar], ..running("a", "ours") })];
        })
    };
    assert_eq!(with(Some(0), false), ("healthy", 20));
    assert_eq!(with(Some(2), false), ("crash-loop", 0));
    assert_eq!(with(None, true), ("crash-loop", 5));
}

#[test]
fn crashes_that_an_earlier_watch_judged_are_forgiven() {
    let script = |_, seen: &mut Observation| {
        seen.tasks.push(Arc::new(stopped("c", StopCode::EssentialContainerExited, "exited")));
    };
    assert_eq!(verdict(brief(0), script).0, "crash-loop");
    assert_eq!(verdict(WatchSpec { forgive_before: Some(at(1)), ..brief(0) }, script).0, "healthy");
}

#[test]
fn a_stale_read_is_told_from_a_rollback_by_how_long_it_lasts() {
    let old_alone_until = |end| {
        verdict(brief(0), move |second, seen| {
            if second < end {
                seen.service.deployments = vec![deployment("old", true, -60)];
            }
        })
    };
    assert_eq!(old_alone_until(4), ("healthy", 4));
    assert_eq!(old_alone_until(999), ("rolled-back", 10));
}

#[test]
fn a_newer_primary_is_someone_elses() {
    let script = |_, seen: &mut Observation| {
        seen.service.deployments =
            vec![deployment("theirs", true, 5), deployment("ours", false, 0)];
    };
    assert_eq!(verdict(brief(0), script), ("overtaken", 0));
}

#[test]
fn zero_desired_tasks_prove_nothing() {
    let script = |_, seen: &mut Observation| (seen.service.desired, seen.tasks) = (0, Vec::new());
    assert_eq!(verdict(brief(60), script), ("unproven", 0));
}

#[test]
fn running_is_not_healthy_until_the_health_check_says_so() {
    assert_eq!(
        verdict(WatchSpec { health_checked: true, ..brief(0) }, |_, _| ()),
        ("timeout", 100)
    );
    let script = |_, seen: &mut Observation| {
        seen.tasks = vec![Arc::new(Task { health: Health::Healthy, ..running("a", "ours") })];
    };
    assert_eq!(verdict(WatchSpec { health_checked: true, ..brief(0) }, script), ("healthy", 0));
}

#[test]
fn old_tasks_that_start_do_not_answer_a_lack_of_capacity() {
    let script = |second, seen: &mut Observation| {
        let event = |second, message: &str| ServiceEvent {
            id: String::new(),
            at: at(second),
            message: message.into(),
        };
        seen.tasks = vec![Arc::new(running("z", "old"))];
        seen.service.events =
            vec![event(second, "has started 1 tasks"), event(0, "was unable to place a task")];
    };
    assert_eq!(verdict(brief(0), script), ("no-capacity", 30));
}

#[test]
fn a_pause_hook_stops_the_timeout() {
    let script = |second, seen: &mut Observation| {
        seen.service.deployments[0].rollout = Some(Rollout::InProgress);
        seen.stage = Ok(DeploymentStage {
            name: None,
            wait: None,
            paused_at: (second <= 500).then(|| "hook".into()),
        });
    };
    assert_eq!(verdict(brief(0), script), ("timeout", 600));
}

#[test]
fn an_alarm_fails_the_watch_only_if_it_began_with_our_deployment() {
    let ringing_since = |since, brief| {
        verdict(brief, move |_, seen| {
            seen.service.alarms = vec!["5xx".into()];
            let alarm =
                Alarm { name: "5xx".into(), state: AlarmState::Ringing, since: Some(at(since)) };
            seen.alarms = Ok(vec![alarm]);
        })
    };
    assert_eq!(ringing_since(0, brief(0)).0, "alarm");
    assert_eq!(ringing_since(-9, brief(0)).0, "timeout");
    assert_eq!(ringing_since(0, WatchSpec { returning: true, ..brief(0) }).0, "timeout");
    assert_eq!(ringing_since(-9, WatchSpec { emergency: true, ..brief(0) }).0, "healthy");
}

#[test]
fn faults_from_before_the_rotation_are_unknown_and_no_others_are() {
    let with_dead = |name: &str| {
        let faults =
            ExistingFaults { containers: ["agent".into()].into(), alarms: ["5xx".into()].into() };
        let container = Container { name: name.into(), exit_code: Some(2), ..Container::default() };
        let mut seen = settled();
        seen.tasks = vec![Arc::new(Task { containers: vec![container], ..running("a", "ours") })];
        seen.service.alarms = vec!["5xx".into()];
        seen.alarms =
            Ok(vec![Alarm { name: "5xx".into(), state: AlarmState::Ringing, since: Some(at(-9)) }]);
        HealthEvaluator::new(WatchSpec { faults, ..brief(0) }).observe(&seen).verdict.unwrap()
    };
    let Verdict::Healthy { evidence } = with_dead("agent") else { panic!("it was known") };
    let unknown = evidence.iter().filter(|item| item.mark == CheckStatus::Unknown);
    assert_eq!(Vec::from_iter(unknown.map(|item| item.topic)), [Topic::Crashes, Topic::Alarms]);
    assert_eq!(with_dead("api").word(), "crash-loop");
}

#[test]
fn a_fast_clock_forgives_no_crash_that_is_seen_to_happen() {
    let script = |second, seen: &mut Observation| {
        let crashed = stopped("b", StopCode::EssentialContainerExited, "");
        seen.tasks.extend((second >= 3).then(|| Arc::new(crashed)));
    };
    let brief = WatchSpec { forgive_before: Some(at(120)), ..brief(20) };
    assert_eq!(verdict(brief, script), ("crash-loop", 3));
}

#[test]
fn old_tasks_that_linger_are_no_reason_to_roll_back() {
    let kind = |task: Task| {
        let mut seen = settled();
        seen.tasks.push(Arc::new(task));
        match HealthEvaluator::new(WatchSpec { timeout: Duration::ZERO, ..brief(5) })
            .observe(&seen)
            .verdict
        {
            Some(Verdict::Failed { failure: Failure::Timeout, problem }) => problem.kind,
            other => panic!("{other:?}"),
        }
    };
    assert_eq!(kind(running("z", "old")), crate::domain::ErrorKind::Refused);
    assert_eq!(kind(stopped("b", StopCode::FailedToStart, "")), crate::domain::ErrorKind::Error);
}

#[test]
fn a_stale_read_does_not_blame_our_deployment_for_an_earlier_alarm() {
    let script = |second, seen: &mut Observation| {
        let state = if second < 5 { AlarmState::Ringing } else { AlarmState::Quiet };
        seen.alarms = Ok(vec![Alarm { name: "5xx".into(), state, since: Some(at(-9)) }]);
        seen.service.alarms = vec!["5xx".into()];
        if second == 0 {
            seen.service.deployments = vec![deployment("old", true, -99)];
        }
    };
    assert_eq!(verdict(brief(0), script), ("healthy", 5));
}

#[test]
fn what_cannot_be_checked_is_unknown_in_the_evidence() {
    let mut seen = settled();
    seen.service.balancers.push(LoadBalancerPort {
        target_groups: vec!["tg".into()],
        container: "api".into(),
        port: Some(80),
    });
    seen.targets = Err("denied".into());
    let brief = WatchSpec { self_restarting: vec!["agent".into()], ..brief(0) };
    let Some(Verdict::Healthy { evidence }) = HealthEvaluator::new(brief).observe(&seen).verdict
    else {
        panic!("unknown must not block");
    };
    let unknown =
        evidence.iter().filter(|item| item.mark == CheckStatus::Unknown).map(|item| item.topic);
    assert_eq!(Vec::from_iter(unknown), [Topic::Crashes, Topic::Targets]);
}

#[test]
fn targets_are_matched_by_address_or_by_host_port() {
    let bind = |name: &str, host_port| PortBinding { container: name.into(), port: 80, host_port };
    let with = |id, endpoint| Arc::new(Task { endpoint, ..running(id, "ours") });
    let tasks = [
        with(
            "awsvpc",
            Endpoint { addresses: vec!["10.0.0.1".into(), "fd00::1".into()], bindings: Vec::new() },
        ),
        with(
            "bridge",
            Endpoint {
                addresses: Vec::new(),
                bindings: vec![bind("admin", 32767), bind("api", 32768)],
            },
        ),
        with("unregistered", Endpoint { addresses: vec!["10.0.0.9".into()], bindings: Vec::new() }),
    ];
    let target = |id: &str, port, state| TargetHealth {
        id: id.into(),
        port: Some(port),
        state,
        reason: None,
    };
    let groups = BTreeMap::from([
        ("blue".to_owned(), vec![target("i-2", 32768, TargetState::Draining)]),
        (
            "green".to_owned(),
            vec![
                target("fd00::1", 80, TargetState::Unhealthy),
                target("i-1", 32768, TargetState::Healthy),
            ],
        ),
    ]);
    let balancer = LoadBalancerPort {
        target_groups: groups.keys().cloned().collect(),
        container: "api".into(),
        port: Some(80),
    };
    let states = TargetHealth::by_task(&tasks, &[balancer], &groups);
    let states: Vec<_> =
        states.iter().map(|(task, target)| (task.as_str(), target.state)).collect();
    assert_eq!(states, [("awsvpc", TargetState::Unhealthy), ("bridge", TargetState::Healthy)]);
}
