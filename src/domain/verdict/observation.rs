//! A snapshot of a service, its tasks, its load balancer targets and its alarms.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;

use crate::domain::{CodeDeployWait, Endpoint, LoadBalancerPort, Service, Task};

/// A signal that the watch can do without, or the text to show if it could not be read.
pub type OptionalSignal<T> = Result<T, String>;

/// Everything that one poll of a service found.
#[derive(Clone, Debug)]
pub struct Observation {
    /// When the poll happened.
    pub at: Timestamp,
    pub service: Service,
    /// The tasks whose desired status is RUNNING or STOPPED. ECS lists a draining task as STOPPED.
    pub tasks: Vec<Arc<Task>>,
    /// The number of tasks that ECS lists but cannot describe yet.
    pub undescribed_tasks: usize,
    /// The load balancer health of each task, by task ID.
    pub targets: OptionalSignal<BTreeMap<String, TargetHealth>>,
    /// The state of each deployment alarm.
    pub alarms: OptionalSignal<Vec<Alarm>>,
    /// The stage that the deployment has reached, and whether it is paused.
    pub stage: OptionalSignal<DeploymentStage>,
    /// The status of each check command.
    pub checks: Vec<CheckRun>,
}

impl Observation {
    /// Returns the point at which CodeDeploy is waiting, if it is.
    pub fn code_deploy_wait(&self) -> Option<CodeDeployWait> {
        self.stage.as_ref().ok()?.wait
    }

    /// Returns whether the deployment cannot continue until a person acts.
    pub fn is_paused(&self) -> bool {
        self.code_deploy_wait() == Some(CodeDeployWait::Reroute)
            || self.stage.as_ref().is_ok_and(|stage| stage.paused_by_hook.is_some())
    }

    /// Returns the load balancer health of `task`, if it is known.
    pub fn target_of(&self, task: &Task) -> Option<&TargetHealth> {
        self.targets.as_ref().ok()?.get(&task.id)
    }
}

/// The health of a load balancer target, ordered from worst to best.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum TargetState {
    /// The target is being deregistered.
    Draining,
    /// The target is failing its health check.
    Unhealthy,
    /// The target is being registered, and has no health check result yet.
    Initial,
    /// The load balancer does not check the target.
    Unchecked,
    /// The target passes its health check.
    Healthy,
}

impl TargetState {
    /// Returns the name that is shown for this state.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Draining => "draining",
            Self::Unhealthy => "unhealthy",
            Self::Initial => "initial",
            Self::Unchecked => "unchecked",
            Self::Healthy => "healthy",
        }
    }
}

/// One target in a target group, and its health.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TargetHealth {
    /// An IP address or an EC2 instance ID.
    pub id: String,
    pub port: Option<i32>,
    pub state: TargetState,
    /// The reason that the load balancer gives for the state.
    pub reason: Option<String>,
}

impl TargetHealth {
    /// Returns the worst target of each task that has not stopped, by task ID. `groups` has the
    /// targets of each target group, by ARN. A task that is not yet registered with all of
    /// `load_balancers` is left out.
    pub fn by_task(
        tasks: &[Arc<Task>],
        load_balancers: &[LoadBalancerPort],
        groups: &BTreeMap<String, Vec<Self>>,
    ) -> BTreeMap<String, Self> {
        let index = TargetIndex::new(groups);
        let worst_target = |task: &Task| {
            let targets: Option<Vec<_>> =
                load_balancers.iter().map(|balancer| index.find(task, balancer)).collect();
            targets?.into_iter().min_by_key(|target| target.state)
        };
        let active = tasks.iter().filter(|task| !task.is_stopped());
        active.filter_map(|task| Some((task.id.clone(), worst_target(task)?))).collect()
    }
}

/// A target group's ARN, an IP address (`None` for an instance target), and a port.
type TargetKey<'a> = (&'a str, Option<&'a str>, Option<i32>);

/// The targets of some target groups, indexed to find the one that belongs to a task.
struct TargetIndex<'a>(BTreeMap<TargetKey<'a>, Vec<&'a TargetHealth>>);

impl<'a> TargetIndex<'a> {
    fn new(groups: &'a BTreeMap<String, Vec<TargetHealth>>) -> Self {
        let mut index: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for (group, targets) in groups {
            for target in targets {
                let is_instance = target.id.starts_with("i-");
                let address = if is_instance { None } else { Some(target.id.as_str()) };
                index.entry((group.as_str(), address, target.port)).or_default().push(target);
            }
        }
        Self(index)
    }

    /// Returns the target through which `load_balancer` reaches `task`.
    fn find(&self, task: &Task, load_balancer: &LoadBalancerPort) -> Option<TargetHealth> {
        let Endpoint { addresses, bindings } = &task.endpoint;
        let binding = bindings.iter().find(|binding| {
            binding.container == load_balancer.container && Some(binding.port) == load_balancer.port
        });
        let port = binding.map(|binding| binding.host_port).or(load_balancer.port);
        let addresses = if addresses.is_empty() {
            vec![None]
        } else {
            addresses.iter().map(|address| Some(address.as_str())).collect()
        };
        let mut matching: Vec<&TargetHealth> = Vec::new();
        for address in addresses {
            for group in &load_balancer.target_groups {
                matching.extend(self.0.get(&(group.as_str(), address, port)).into_iter().flatten());
            }
        }
        // The task's instance is not known, so several targets may match by port. Prefer those that
        // are draining exactly if the task is, and among them take the worst.
        let preference = |target: &&TargetHealth| {
            let is_draining = target.state == TargetState::Draining;
            (is_draining != task.stop_requested, target.state)
        };
        matching.into_iter().min_by_key(preference).cloned()
    }
}

/// A CloudWatch alarm that monitors a service's deployments.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Alarm {
    pub name: String,
    pub state: AlarmState,
    /// When it entered its current state.
    pub since: Option<Timestamp>,
}

/// The state of a CloudWatch alarm.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AlarmState {
    /// CloudWatch's `OK`.
    Ok,
    /// CloudWatch's `ALARM`.
    InAlarm,
    /// CloudWatch has no state to report, as with `INSUFFICIENT_DATA`.
    NoData,
}

/// The stage of a deployment, as its controller reports it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct DeploymentStage {
    /// The stage's name, such as `bake time`, or `None` once the deployment has finished.
    pub name: Option<String>,
    /// The ID of a lifecycle hook that is waiting for a person.
    pub paused_by_hook: Option<String>,
    /// The point at which CodeDeploy is waiting, and can be told to continue.
    pub wait: Option<CodeDeployWait>,
}

/// The results so far of one check command.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CheckRun {
    pub command: String,
    /// The result of the latest run, with a description of any failure, and when it ended.
    pub latest: Option<(Result<(), String>, Timestamp)>,
    pub failures_in_a_row: usize,
    /// The last lines that it printed, with secret values hidden.
    pub output: Vec<String>,
}
