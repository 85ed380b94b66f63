use jiff::Timestamp;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::domain::verdict::{Failure, Verdict};
use crate::domain::{
    Account, Cleanup, DeploymentId, ErrorKind, Hook, HookPoint, Operator, Plan, RevisionArn, Scope,
    SecretChange, SecretName, SecretVersion, ServiceRef, TargetService,
};

pub fn operator() -> Operator {
    Operator { user: "ops".into(), host: "laptop".into(), pid: 1, arn: None }
}

/// Two parameters, and two services that share a revision.
pub fn header() -> Header {
    let name = |text: String| SecretName::parse(&text).unwrap();
    let changes = ["a", "b"].map(|leaf| {
        SecretChange::rename(name(format!("/old/{leaf}")), name(format!("/new/{leaf}")))
    });
    let targets = [("api", 0), ("worker", 1)].map(|(service, wave)| TargetService {
        wave,
        faults: Default::default(),
        group: None,
        service: ServiceRef { cluster: "prod".into(), name: service.into() },
        revision: RevisionArn("api:1".into()),
        deployment: DeploymentId("first".into()),
    });
    let retire = changes.iter().flat_map(|change| change.old.clone()).collect();
    Header {
        id: "k3x9qa".into(),
        started_at: Timestamp::UNIX_EPOCH,
        by: operator(),
        account: Account::example(),
        plan: Plan::default(),
        preflight: Vec::new(),
        scope: Scope {
            targets: targets.into(),
            changes: changes.into(),
            retire,
            ..Scope::default()
        },
    }
}

fn feed(rotation: &mut Rotation, event: Event) {
    let record = Record { seq: rotation.records() + 1, at: Timestamp::UNIX_EPOCH, event };
    let stored = serde_json::to_string(&record).unwrap();
    rotation.apply(&serde_json::from_str(&stored).unwrap()).unwrap();
}

fn aim(rotation: &mut Rotation, goal: Goal) {
    feed(
        rotation,
        Event::Aimed { goal, by: operator(), consent: Consent::default(), final_check: false },
    );
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Rng {
    Works,
    CutOff,
    Unhealthy,
}

/// Plays the engine for the first resource of the next action.
fn perform(rotation: &mut Rotation, luck: Rng) -> Option<Action> {
    let action = rotation.next_action()?;
    let deployed = Outcome::Deployed(TrackedDeployment {
        deployment: DeploymentId("next".into()),
        revision: RevisionArn("api:2".into()),
        replaced: None,
        watched_from: None,
        adopted: false,
    });
    let judged = Outcome::Judged(match luck {
        Rng::Unhealthy => {
            Verdict::Failed { failure: Failure::Timeout, problem: ErrorKind::Error.problem("slow") }
        }
        _ => Verdict::Healthy { evidence: Vec::new() },
    });
    let written = Outcome::Written(SecretVersion {
        version: crate::domain::VersionId::Number(1),
        written_at: None,
        suffix: None,
    });
    let step = action.step();
    let (slot, forward, outcome) = match &action {
        Action::Create(changes) => (step.secret(&changes[0].new), true, written),
        Action::Remove(changes) => (step.secret(&changes[0].new), false, Outcome::Removed),
        Action::Register(source) => (step.revision(source), true, Outcome::Unneeded),
        Action::Deregister(source) => (step.revision(source), false, Outcome::Removed),
        Action::Update(wave) => (step.service(&wave[0].service), true, deployed),
        Action::PointBack { services, .. } => (step.service(&services[0].service), false, deployed),
        Action::WatchReturn(it) => {
            (Step::Watch.on(Resource::Return(it[0].service.clone())), true, judged)
        }
        Action::Watch(wave) => (step.service(&wave[0].service), true, judged),
        Action::DropVerdict(target) => (step.service(&target.service), false, Outcome::Removed),
        Action::Delete(names) => (step.secret(&names[0]), true, Outcome::Removed),
        Action::Undelete(names) => (step.secret(&names[0]), false, written),
        Action::Retain(names) => (step.retained(&names[0]), true, Outcome::Unneeded),
        Action::Release(names) => (step.retained(&names[0]), false, Outcome::Removed),
        Action::RunHook(id) => ((*id).into(), true, Outcome::Ran),
        Action::UndoHook(id) => ((*id).into(), false, Outcome::Ran),
        _ => unreachable!("the header has no trash, trigger or value in place"),
    };
    let key = rotation.key(&slot);
    let (begin, end) = match forward {
        true => (
            Event::Began { key: key.clone(), intent: Intent::Watch },
            Event::Finished { key, outcome },
        ),
        false => (Event::UndoBegan { key: key.clone() }, Event::Undone { key, outcome }),
    };
    feed(rotation, begin);
    if luck != Rng::CutOff {
        feed(rotation, end);
    }
    Some(action)
}

fn reach(rotation: &mut Rotation, goal: Goal) -> Vec<String> {
    aim(rotation, goal);
    let actions = std::iter::from_fn(|| perform(rotation, Rng::Works)).take(100);
    let mut names: Vec<_> =
        actions.map(|it| format!("{it:?}").split(['(', ' ']).next().unwrap().into()).collect();
    names.dedup();
    names
}

#[test]
fn a_rollback_is_the_way_forward_in_reverse() {
    let mut rotation = Rotation::new(header());
    let forward = reach(&mut rotation, Goal::through(Step::Delete));
    assert_eq!(forward, ["Create", "Register", "Update", "Watch", "Update", "Watch", "Delete"]);
    assert_eq!(rotation.state(), State::Done);
    let back = reach(&mut rotation, Goal::back_to(Step::Create));
    assert_eq!(
        back,
        ["Undelete", "DropVerdict", "PointBack", "WatchReturn", "Deregister", "Remove"]
    );
    assert_eq!(rotation.state(), State::RolledBack);
}

#[test]
fn a_failed_watch_makes_going_on_look_at_the_deployment_again() {
    let mut rotation = Rotation::new(header());
    reach(&mut rotation, Goal::through(Step::Update));
    aim(&mut rotation, Goal::through(Step::Delete));
    perform(&mut rotation, Rng::Unhealthy);
    assert_eq!((rotation.state(), rotation.step()), (State::Failed, Step::Watch));
    assert!(rotation.may_roll_back_unasked());
    assert_eq!(
        reach(&mut rotation, Goal::through(Step::Watch)),
        ["Update", "Watch", "Update", "Watch"]
    );
    assert_eq!(rotation.state(), State::AwaitingDeletion);
}

#[test]
fn a_failure_in_step_five_is_never_rolled_back_unasked() {
    let mut rotation = Rotation::new(header());
    reach(&mut rotation, Goal::through(Step::Watch));
    aim(&mut rotation, Goal::through(Step::Delete));
    feed(&mut rotation, Event::Stopped(StopReason::Failed(ErrorKind::Error.problem("denied"))));
    assert!(!rotation.may_roll_back_unasked());
}

#[test]
fn records_out_of_turn_are_refused() {
    let mut rotation = Rotation::new(header());
    let key = rotation.key(&Step::Create.secret(&SecretName::parse("/new/a").unwrap()));
    for (seq, event) in [
        (2, Event::Stopped(StopReason::Interrupted)),
        (1, Event::Finished { key: key.clone(), outcome: Outcome::Removed }),
        (1, Event::UndoBegan { key: key.clone() }),
        (1, Event::Began { key: EffectKey { attempt: 2, ..key }, intent: Intent::Register }),
    ] {
        assert!(rotation.apply(&Record { seq, at: Timestamp::UNIX_EPOCH, event }).is_err());
    }
    assert_eq!(rotation.records(), 0);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..ProptestConfig::default() })]

    /// As from a journal that someone has forged.
    #[test]
    fn any_events_at_all_are_refused_whole_or_leave_a_rotation_that_can_be_asked_about(
        events in prop::collection::vec((0..8_usize, 0..5_usize, 0..5_usize, 0..3_usize), 0..24),
    ) {
        let mut rotation = Rotation::new(header());
        let scope = rotation.header.scope.clone();
        let (service, problem) = (&scope.targets[0].service, ErrorKind::Error.problem("no"));
        for (kind, step, resource, outcome) in events {
            let step = Step::ALL[step];
            let slots = [step.secret(&scope.changes[0].new), step.secret(&scope.retire[0]), step.revision(&scope.targets[0].revision), step.service(service), step.on(Resource::Return(service.clone()))];
            let failed = Verdict::Failed { failure: Failure::Timeout, problem: problem.clone() };
            let (key, outcome) = (rotation.key(&slots[resource]), [Outcome::Removed, Outcome::Judged(failed), Outcome::LeftAlone][outcome].clone());
            let event = match kind {
                0 | 1 => Event::Began { key, intent: Intent::Watch },
                2 => Event::Finished { key, outcome },
                3 => Event::UndoBegan { key },
                4 => Event::Undone { key, outcome },
                5 => Event::Withdrawn { key },
                6 => Event::Stopped(StopReason::Failed(problem.clone())),
                _ => Event::Aimed { goal: if resource < 2 { Goal::back_to(step) } else { Goal::through(step) }, by: operator(), consent: Consent::default(), final_check: false },
            };
            let (records, phases) = (rotation.records(), |it: &Rotation| Vec::from_iter(it.effects().map(|(_, it)| it.phase)));
            let before = phases(&rotation);
            if rotation.apply(&Record { seq: records + 1, at: Timestamp::UNIX_EPOCH, event }).is_err() {
                prop_assert_eq!((rotation.records(), phases(&rotation)), (records, before));
            }
        }
        prop_assert_eq!(rotation.state().is_moving(), rotation.stop().is_none() && rotation.next_action().is_some());
        prop_assert_eq!(rotation.undoable(), Step::ALL.into_iter().rfind(|step| rotation.progress(*step).touched));
    }

    #[test]
    fn any_history_keeps_make_before_break_and_can_end_either_way(
        moves in prop::collection::vec((0..10_usize, 0..9_usize, 0..4_usize, any::<bool>()), 0..12),
    ) {
        let hook = Hook { run: "x".into(), undo: None, dir: ".".into(), timeout: Hook::TIMEOUT, values: false, idempotent: false };
        let mut header = header();
        header.plan.hooks = HookPoint::ALL.map(|(moment, _)| (moment, vec![hook.clone()])).into();
        let mut rotation = Rotation::new(header);
        for (goal, actions, last, retain_all) in moves {
            let cleanup = Cleanup { retain_all, ..Cleanup::default() };
            feed(&mut rotation, Event::Reconsidered { cleanup });
            let step = Step::ALL[goal % 5];
            aim(&mut rotation, if goal < 5 { Goal::through(step) } else { Goal::back_to(step) });
            let last = [Rng::Works, Rng::Works, Rng::CutOff, Rng::Unhealthy][last];
            for luck in std::iter::repeat_n(Rng::Works, actions).chain([last]) {
                let [create, _, update, watch, delete] = Step::ALL.map(|step| rotation.progress(step));
                match perform(&mut rotation, luck) {
                    Some(Action::Delete(_)) => prop_assert!(watch.complete && update.complete),
                    Some(Action::Update(_)) => prop_assert!(create.complete),
                    Some(Action::PointBack { .. }) => prop_assert!(!delete.touched),
                    Some(Action::Remove(_)) => prop_assert!(!update.touched),
                    _ => {}
                }
            }
        }
        let mut undone = rotation.clone();
        reach(&mut rotation, Goal::through(Step::Delete));
        prop_assert_eq!(rotation.state(), State::Done);
        reach(&mut undone, Goal::back_to(Step::Create));
        prop_assert_eq!((undone.state(), undone.undoable()), (State::RolledBack, None));
    }
}
