//! One look at a service and everything around it.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;

use crate::domain::{CodeDeployWait, Endpoint, LoadBalancerPort, Service, Task};

/// An optional signal, or the reason why it could not be read.
pub type OptionalSignal<T> = Result<T, String>;

#[derive(Clone, Debug)]
pub struct Observation {
    pub at: Timestamp,
    pub service: Service,
    /// Under both desired statuses: a draining task is listed only with the stopped ones.
    pub tasks: Vec<Arc<Task>>,
    /// Tasks that ECS lists but cannot describe yet.
    pub unseen: usize,
    /// The state of each task's targets, by task id.
    pub targets: OptionalSignal<BTreeMap<String, TargetHealth>>,
    pub alarms: OptionalSignal<Vec<Alarm>>,
    pub stage: OptionalSignal<DeploymentStage>,
    pub checks: Vec<CheckRun>,
}

impl Observation {
    pub fn wait(&self) -> Option<CodeDeployWait> {
        self.stage.as_ref().ok()?.wait
    }

    /// Nothing moves until a person acts.
    pub fn is_paused(&self) -> bool {
        self.wait() == Some(CodeDeployWait::Reroute)
            || self.stage.as_ref().is_ok_and(|stage| stage.paused_at.is_some())
    }

    pub fn target_of(&self, task: &Task) -> Option<&TargetHealth> {
        self.targets.as_ref().ok()?.get(&task.id)
    }
}

/// Ordered from worst to best.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum TargetState {
    Draining,
    Unhealthy,
    Initial,
    /// The load balancer does not check it.
    Unchecked,
    Healthy,
}

impl TargetState {
    pub fn word(self) -> &'static str {
        match self {
            Self::Draining => "draining",
            Self::Unhealthy => "unhealthy",
            Self::Initial => "initial",
            Self::Unchecked => "unchecked",
            Self::Healthy => "healthy",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TargetHealth {
    /// An IP address or an instance id.
    pub id: String,
    pub port: Option<i32>,
    pub state: TargetState,
    pub reason: Option<String>,
}

impl TargetHealth {
    /// The worst state of each task over all its balancers. `groups` holds each target group's
    /// targets. A task that some balancer does not have yet is left out.
    pub fn by_task(
        tasks: &[Arc<Task>],
        balancers: &[LoadBalancerPort],
        groups: &BTreeMap<String, Vec<Self>>,
    ) -> BTreeMap<String, Self> {
        let mut index: BTreeMap<_, Vec<&Self>> = BTreeMap::new();
        for (group, target) in
            groups.iter().flat_map(|(arn, all)| all.iter().map(move |t| (arn, t)))
        {
            let address = Some(target.id.as_str()).filter(|id| !id.starts_with("i-"));
            index.entry((group, address, target.port)).or_default().push(target);
        }
        let behind = |task: &Task, balancer: &LoadBalancerPort| {
            let Endpoint { addresses, bindings } = &task.endpoint;
            let bound = bindings
                .iter()
                .find(|it| it.container == balancer.container && Some(it.port) == balancer.port);
            let port = bound.map(|binding| binding.host_port).or(balancer.port);
            let own = addresses.iter().map(|address| Some(address.as_str()));
            let addresses = own.chain(addresses.is_empty().then_some(None));
            let keys = addresses.flat_map(|address| {
                balancer.target_groups.iter().map(move |group| (group, address, port))
            });
            let matching = keys.filter_map(|key| index.get(&key)).flatten();
            // A task does not name its instance, so several may match by port: the worst counts,
            // unless it is on its way out and this task is not.
            let leaving = |target: &Self| target.state == TargetState::Draining;
            matching.map(|&it| it.clone()).min_by_key(|it| (leaving(it) != task.leaving, it.state))
        };
        let worst = |task: &Task| {
            let each: Option<Vec<_>> = balancers.iter().map(|it| behind(task, it)).collect();
            each?.into_iter().min_by_key(|target| target.state)
        };
        let alive = tasks.iter().filter(|task| !task.is_stopped());
        alive.filter_map(|task| Some((task.id.clone(), worst(task)?))).collect()
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Alarm {
    pub name: String,
    pub state: AlarmState,
    pub since: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AlarmState {
    Quiet,
    Ringing,
    NoData,
}

/// Where ECS says that a deployment is.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct DeploymentStage {
    /// Such as `bake time`; `None` once it is over.
    pub name: Option<String>,
    /// The id of a lifecycle hook that waits for a person.
    pub paused_at: Option<String>,
    /// Where CodeDeploy waits, and can be told to go on.
    pub wait: Option<CodeDeployWait>,
}

/// How one of the operator's commands has fared so far.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CheckRun {
    pub command: String,
    /// How the latest run ended, and when.
    pub latest: Option<(Result<(), String>, Timestamp)>,
    pub failures_in_a_row: usize,
    /// The last lines that it printed, masked.
    pub output: Vec<String>,
}
