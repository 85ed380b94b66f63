//! Folds observations into a verdict.

mod failure;

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::checklist::Checklist;
use super::diagnosis::DOUBT_THE_VALUES;
use super::task_failure::TaskFailure;
use super::{
    Alarm, AlarmState, CheckStatus, ChecklistItem, Diagnosis, ExecutionRole, Observation,
    TargetState, Topic, Verdict,
};
use crate::domain::text::{between, list, span};
use crate::domain::{
    CodeDeployWait, DeploymentId, ExistingFaults, Health, Mask, RevisionArn, Task,
};

/// Failed starts, failed health checks or failed checks that end the watch. One crash does.
const STRIKES: usize = 3;
/// For this long, a read that lacks our deployment may just be stale.
const STALE_READS: Duration = Duration::from_secs(10);
/// Longer between two looks, and nobody was watching.
const LONGEST_GAP: Duration = Duration::from_secs(15);
/// How long ECS may fail to place a task while nothing else moves.
const PLACEMENT_PATIENCE: Duration = Duration::from_secs(30);

/// What to watch, and by which rules.
#[derive(Clone, Default)]
pub struct WatchSpec {
    pub deployment: DeploymentId,
    pub revision: RevisionArn,
    /// The deployment that ours took over from, to which ECS would roll back.
    pub replaced: Option<DeploymentId>,
    /// Tasks that ended earlier were judged by an earlier watch. This is by our clock, not AWS's, so
    /// it counts only for tasks that have ended by the first look.
    pub forgive_before: Option<Timestamp>,
    pub timeout: Duration,
    pub soak: Duration,
    /// Services that share the quotas are each looked at this many times less often.
    pub slowdown: u32,
    pub emergency: bool,
    pub faults: ExistingFaults,
    /// This is a rollback, so an alarm may be the doing of the deployment that it undoes.
    pub returning: bool,
    pub health_checked: bool,
    pub self_restarting: Vec<String>,
    pub role: ExecutionRole,
    pub mask: Mask,
}

impl WatchSpec {
    /// When the watched deployment began to count. A stale read, which lacks it, cannot tell.
    fn start(&self, seen: &Observation) -> Option<Timestamp> {
        self.forgive_before.or(seen.service.deployment(&self.deployment)?.created_at)
    }

    fn without_known_faults<'a>(&self, task: &'a Task) -> Cow<'a, Task> {
        let mut task = Cow::Borrowed(task);
        if !task.leaving && !self.faults.containers.is_empty() {
            task.to_mut().containers.retain(|it| !self.faults.containers.contains(&it.name));
        }
        task
    }

    /// An alarm that began to ring during our deployment, not before it.
    pub(super) fn raised_alarm<'a>(&self, seen: &'a Observation) -> Option<&'a Alarm> {
        let start = self.start(seen).filter(|_| !self.returning)?;
        let mut alarms = seen.alarms.iter().flatten();
        alarms.find(|alarm| alarm.state == AlarmState::Ringing && alarm.since >= Some(start))
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct TaskCounts {
    pub desired: usize,
    pub starting: usize,
    pub running: usize,
    pub healthy: usize,
    pub failed: usize,
    pub old_running: usize,
    pub old_draining: usize,
}

#[derive(Clone, Debug)]
pub struct Assessment {
    pub tally: TaskCounts,
    pub checklist: Vec<ChecklistItem>,
    /// Why the first task failed, or why none can be placed.
    pub diagnosis: Option<Diagnosis>,
    pub warnings: Vec<String>,
    /// Time spent watching, not counting gaps and pauses.
    pub elapsed: Duration,
    pub timeout: Duration,
    /// Everything but the operator's checks holds, so running them now means something.
    pub ready_for_checks: bool,
    pub verdict: Option<Verdict>,
}

impl Assessment {
    /// What stands between now and a verdict.
    pub fn outstanding(&self, returning: bool) -> String {
        let blocking = self.checklist.iter().filter(|item| item.mark.blocks());
        list(blocking.map(|item| format!("{} ({})", item.topic.label_when(returning), item.detail)))
    }
}

#[derive(Default)]
pub struct HealthEvaluator {
    brief: WatchSpec,
    last_look: Option<Timestamp>,
    elapsed: Duration,
    soaking_since: Option<Timestamp>,
    unlisted_since: Option<Timestamp>,
    /// How long ECS has been unable to place a task, counting only while nothing else moved.
    unplaced_for: Duration,
    /// By task id, since ECS forgets stopped tasks.
    troubles: BTreeMap<String, TaskFailure>,
    forgiven: BTreeSet<String>,
    diagnosis: Option<Diagnosis>,
    /// By task and container: a container that changes its runtime id has been restarted.
    runtime_ids: BTreeMap<(String, String), String>,
    /// By container, the images that tasks of other deployments ran.
    old_digests: BTreeMap<String, BTreeSet<String>>,
}

impl HealthEvaluator {
    pub fn new(brief: WatchSpec) -> Self {
        Self { brief, ..Self::default() }
    }

    pub fn observe(&mut self, seen: &Observation) -> Assessment {
        if self.last_look.is_none() {
            let earlier = |task: &&Arc<Task>| {
                task.ended_at.is_some() && task.ended_at < self.brief.forgive_before
            };
            self.forgiven = seen.tasks.iter().filter(earlier).map(|task| task.id.clone()).collect();
        }
        let watched = self.advance_clock(seen);
        let (ours, others): (Vec<&Task>, Vec<&Task>) = seen
            .tasks
            .iter()
            .map(|task| &**task)
            .partition(|it| it.deployment == self.brief.deployment);
        let serving: Vec<_> = ours.iter().copied().filter(|task| task.is_serving()).collect();
        let troubled_before = self.troubles.len();
        ours.iter().for_each(|task| self.note_trouble(task));

        let tally = TaskCounts {
            desired: seen.service.desired,
            starting: ours.iter().filter(|task| task.is_starting()).count(),
            running: serving.len(),
            healthy: serving.iter().filter(|task| self.is_healthy(task, seen)).count(),
            failed: self.troubles.len(),
            old_running: others.iter().filter(|task| !task.leaving && !task.is_stopped()).count(),
            old_draining: others.iter().filter(|task| task.is_draining()).count(),
        };
        let crashes = self.count(TaskFailure::Crashed);
        let mut checklist =
            Checklist { brief: &self.brief, seen, tally, serving: &serving, crashes }.items();
        // While CodeDeploy keeps the old task set, the traffic has moved and can still move back at once.
        let may_wait = |topic| {
            topic == Topic::Checks
                || (seen.wait() == Some(CodeDeployWait::Termination)
                    && matches!(topic, Topic::Deployment | Topic::OldTasks))
        };
        let ready_for_checks = checklist.iter().all(|it| may_wait(it.topic) || !it.mark.blocks());
        let disturbed = self.troubles.len() > troubled_before || serving.is_empty();
        let soak = self.soak(seen, &checklist, disturbed);
        let unplaced = self.note_placement(seen, tally, watched);
        let settled = checklist.iter().all(|item| !item.mark.blocks());
        checklist.push(soak.clone());

        let mut assessment = Assessment {
            tally,
            checklist,
            diagnosis: self.diagnosis.clone().or(unplaced),
            warnings: self.digest_warnings(&serving, &others),
            elapsed: self.elapsed,
            timeout: self.brief.timeout,
            ready_for_checks,
            verdict: None,
        };
        assessment.verdict = match self.failure(seen, &assessment) {
            None if settled && tally.desired == 0 => Some(Verdict::Unproven),
            None if settled && !soak.mark.blocks() => {
                Some(Verdict::Healthy { evidence: assessment.checklist.clone() })
            }
            None => self.timeout(&assessment),
            failed => failed,
        };
        assessment
    }

    /// Gives the time that counts as watched since the last look.
    fn advance_clock(&mut self, seen: &Observation) -> Duration {
        let gap = between(self.last_look.replace(seen.at).unwrap_or(seen.at), seen.at);
        let paused = seen.is_paused();
        let longest = LONGEST_GAP * self.brief.slowdown.max(1);
        if gap > longest {
            (self.soaking_since, self.unlisted_since) = (None, None);
        }
        let watched = if paused { Duration::ZERO } else { gap.min(longest) };
        self.elapsed += watched;
        let unlisted = seen.service.deployment(&self.brief.deployment).is_none();
        self.unlisted_since = unlisted.then(|| self.unlisted_since.unwrap_or(seen.at));
        watched
    }

    fn note_trouble(&mut self, task: &Task) {
        if self.forgiven.contains(&task.id) || self.troubles.contains_key(&task.id) {
            return;
        }
        let task = &*self.brief.without_known_faults(task);
        let WatchSpec { role, mask, .. } = &self.brief;
        if let Some(trouble) = TaskFailure::of(task) {
            self.troubles.insert(task.id.clone(), trouble);
            // A crash decides the verdict, so it explains it better than an earlier failed start.
            if self.diagnosis.is_none()
                || (trouble == TaskFailure::Crashed && self.count(trouble) == 1)
            {
                self.diagnosis = Diagnosis::of(task, role, mask);
            }
        } else if let Some(container) = self.restarted_container(task) {
            self.troubles.insert(task.id.clone(), TaskFailure::Crashed);
            self.diagnosis = Some(Diagnosis {
                log_of: Some((task.id.clone(), container.clone())),
                ..Diagnosis::new(format!("container {container} was restarted"), DOUBT_THE_VALUES)
            });
        }
    }

    fn restarted_container(&mut self, task: &Task) -> Option<String> {
        task.containers.iter().filter(|_| task.is_serving()).find_map(|container| {
            let now = container.runtime_id.as_ref()?;
            let key = (task.id.clone(), container.name.clone());
            let first = self.runtime_ids.entry(key).or_insert_with(|| now.clone());
            (first != now).then(|| container.name.clone())
        })
    }

    fn count(&self, trouble: TaskFailure) -> usize {
        self.troubles.values().filter(|&&other| other == trouble).count()
    }

    fn is_healthy(&self, task: &Task, seen: &Observation) -> bool {
        let balanced = !seen.service.balancers.is_empty() && seen.targets.is_ok();
        (!self.brief.health_checked || task.health == Health::Healthy)
            && (!balanced
                || seen.target_of(task).is_some_and(|it| it.state >= TargetState::Unchecked))
    }

    /// The soak starts when all holds. Tasks that autoscaling adds later do not restart it, or a
    /// busy service would never finish, but the verdict waits for them.
    fn soak(
        &mut self,
        seen: &Observation,
        checklist: &[ChecklistItem],
        disturbed: bool,
    ) -> ChecklistItem {
        let scaling = |item: &ChecklistItem| {
            item.mark == CheckStatus::Waiting
                && matches!(item.topic, Topic::NewTasks | Topic::Health | Topic::Targets)
        };
        let mut blocking = checklist.iter().filter(|item| item.mark.blocks()).peekable();
        self.soaking_since = match blocking.peek() {
            _ if disturbed => None,
            None => self.soaking_since.or(Some(seen.at)),
            Some(_) => self.soaking_since.filter(|_| blocking.all(scaling)),
        };
        let wanted = self.brief.soak;
        let Some(since) = self.soaking_since else {
            return Topic::Soak
                .is(CheckStatus::Waiting, format!("{} once all holds", span(wanted)));
        };
        let held = between(since, seen.at).min(wanted);
        let mark = if held == wanted { CheckStatus::Passed } else { CheckStatus::Waiting };
        Topic::Soak.is(mark, format!("{} of {}", span(held), span(wanted)))
    }

    /// ECS reports a lack of capacity only as the text of an event.
    fn note_placement(
        &mut self,
        seen: &Observation,
        tally: TaskCounts,
        watched: Duration,
    ) -> Option<Diagnosis> {
        let start = self.brief.start(seen)?;
        // The old revision may scale out meanwhile, so only a task of ours answers a complaint.
        let ours = seen.tasks.iter().filter(|task| task.deployment == self.brief.deployment);
        let since = ours.filter_map(|task| task.created_at).fold(start, Timestamp::max);
        let complains = |text: &str| {
            (text.contains("unable to place") && !text.contains("ResourceInit"))
                || text.contains("unable to stop or start")
        };
        let mut events = seen.service.events.iter().take_while(|event| event.at >= since);
        let complaint = events
            .find(|event| complains(&event.message))
            .filter(|_| tally.running + tally.starting < tally.desired);
        let still =
            tally.starting == 0 && tally.old_draining == 0 && tally.healthy == tally.running;
        match complaint {
            None => self.unplaced_for = Duration::ZERO,
            Some(_) if still => self.unplaced_for += watched,
            Some(_) => {}
        }
        Some(Diagnosis::new(
            self.brief.mask.apply(&complaint?.message),
            "Add capacity to the cluster, or let the deployment stop an old task first \
             (minimumHealthyPercent, maximumPercent).",
        ))
    }

    fn digest_warnings(&mut self, serving: &[&Task], others: &[&Task]) -> Vec<String> {
        let alive = others.iter().filter(|task| !task.is_stopped());
        for container in alive.flat_map(|task| &task.containers) {
            if let Some(digest) = &container.digest {
                self.old_digests.entry(container.name.clone()).or_default().insert(digest.clone());
            }
        }
        let changed = serving.iter().flat_map(|task| &task.containers).filter(|container| {
            let pair = self.old_digests.get(&container.name).zip(container.digest.as_ref());
            pair.is_some_and(|(old, new)| !old.contains(new))
        });
        let names: BTreeSet<_> = changed.map(|container| &container.name).collect();
        let warn = |name| {
            format!(
                "Container {name} runs another image digest than before: its tag has moved, so this ships code too."
            )
        };
        names.into_iter().map(warn).collect()
    }
}
