//! Every AWS write and journal write of a rotation and of its rollback goes wrong in every way,
//! and each time both `resume` and `rollback` must come out clean.

use std::collections::BTreeSet;

use serde_json::json;

use super::code_deploy::deployed_with;
use super::fault_injector::InjectedFault;
use super::hooks::logging;
use super::in_place::{in_place, in_tasks};
use super::secrets_manager::{MIXED, mixed};
use super::waves::{SHARED, fleet};
use super::world::{ROTATE, Snapshot, World};
use crate::sim::{ExternalEvent, IncidentCounters};

#[derive(Clone, Copy, Debug, PartialEq)]
enum During {
    Rotation,
    Rollback,
    /// The old revision has been deregistered, so the rollback registers a stand-in.
    RollbackToInactive,
    /// Forward again after a rollback, which takes the generated value out of the trash.
    SecondRotation,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Then {
    Forward,
    Back,
}

struct Trial {
    world: World,
    before: Snapshot,
    during: During,
    /// The command that goes wrong.
    command: String,
}

impl Trial {
    async fn prepare(during: During) -> Self {
        let scaling = json!({"behaviour": {"autoscaling": {"least": 1, "most": 2, "every": 2}}});
        let world = World::small_with(&json!({}), &scaling);
        world.call("LabelParameterVersion", json!({"Name": "/old/key", "Labels": ["live"]}));
        let before = world.snapshot();
        let mut command = format!("{ROTATE} --delete-old");
        if during != During::Rotation {
            world.run(&command).await.exits(0);
            command = format!("rollback --yes {}", world.id().await);
        }
        if during == During::RollbackToInactive {
            world.account(|account| account.apply_event(ExternalEvent::DeregisterFirstRevision));
        } else if during == During::SecondRotation {
            world.run(&command).await.exits(0);
            command = format!("resume --forward --yes --delete-old {}", world.id().await);
        }
        world.tap.wiring().writes.clear();
        Self { world, before, during, command }
    }

    async fn recover(&self, then: Then) {
        let world = &self.world;
        world.tap.wiring().disk_is_full = false;
        let status = world.status().await;
        let went_back = status["direction"] == "back";
        match then {
            _ if status.is_null() && then == Then::Back => return,
            _ if status.is_null() => world.run(&self.command).await,
            Then::Forward if went_back => {
                world.on_latest("resume --forward --yes --delete-old").await
            }
            Then::Forward => world.on_latest("resume --yes --delete-old").await,
            Then::Back if went_back => world.on_latest("resume --yes").await,
            Then::Back => world.on_latest("rollback --yes").await,
        }
        .exits(0);
        assert_eq!(
            world.status().await["state"],
            if then == Then::Forward { "done" } else { "rolled-back" }
        );
    }

    fn check(&self, then: Then) {
        let (world, before) = (&self.world, &self.before);
        assert_eq!(world.tally(), IncidentCounters::default());
        let mut after = world.snapshot();
        let trash = after.take_trash();

        // Only values that SSM accepted count: one that never got there may be generated again.
        let generated = world.account(|account| {
            let stored = account.resources.parameters.get("new/db").map(|it| it.values[0].clone());
            let former = account
                .consistency
                .previous_parameters
                .get("new/db")
                .and_then(|(_, it)| Some(it.as_ref()?.values[0].clone()));
            BTreeSet::from_iter(stored.into_iter().chain(former))
        });
        assert!(generated.len() <= 1, "a value was generated twice");
        let [deployed] = &after.deployed[..] else {
            panic!("the service has not settled: {after:?}")
        };

        if then == Then::Forward {
            assert_eq!(
                Vec::from_iter(after.parameters.keys()),
                ["/new/db", "/new/key", "/new/url"]
            );
            for leaf in ["key", "url"] {
                assert_eq!(
                    after.parameters[&format!("/new/{leaf}")]["value"],
                    before.parameters[&format!("/old/{leaf}")]["value"]
                );
            }
            assert_eq!(trash, [before.parameters["/old/db"]["value"].clone()]);
            let named = world.account(|account| {
                account.resources.keys_referenced_by(&account.services[0].primary().revision)
            });
            assert_eq!(named, ["new/db", "new/key", "new/url"]);
            // Beside ours, there is only the old revision, or at most one stand-in for it.
            after.active_revisions.remove(deployed);
            assert!(after.active_revisions.len() <= 1, "orphans: {:?}", after.active_revisions);
        } else {
            assert_eq!(after.parameters, before.parameters);
            assert_eq!(trash, Vec::from_iter(generated));
            assert_eq!(after.active_revisions, BTreeSet::from([deployed.clone()]));
            assert_eq!(deployed == "api:1", self.during != During::RollbackToInactive);
        }
    }
}

/// Says which trial it was, if that one panics.
struct Blame(String);

impl Drop for Blame {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("in this trial: {}", self.0);
        }
    }
}

async fn every_write(during: During, then: Then, wanted: fn(&str) -> bool) {
    let clean = Trial::prepare(during).await;
    clean.world.run(&clean.command).await.exits(0);
    let writes = clean.world.tap.wiring().writes.clone();
    assert!(writes.iter().filter(|write| *write != "journal").count() >= 7, "{writes:?}");

    use InjectedFault::*;
    for (index, write) in writes.iter().enumerate().filter(|(_, write)| wanted(write)) {
        let mishaps: &[_] = if write == "journal" {
            &[KilledBefore, KilledAfter, ReplyLost]
        } else {
            &[KilledBefore, KilledAfter, ReplyLost, RequestLost, LandsLate]
        };
        for &mishap in mishaps {
            let _blame = Blame(format!("{mishap:?} at write {index} ({write}) of {writes:?}"));
            let trial = Trial::prepare(during).await;
            trial.world.tap.wiring().mishap = Some((index, mishap));
            let ran = trial.world.run(&trial.command).await;
            match mishap {
                KilledBefore | KilledAfter => assert_eq!(ran.exit, None),
                _ if write == "journal" => {
                    assert!(matches!(ran.exit, Some(1 | 5)), "{}", ran.all());
                    let tried = trial.world.tap.wiring().writes[index..].to_vec();
                    assert!(
                        tried.iter().all(|write| write == "journal"),
                        "AWS was written to with a full disk"
                    );
                }
                _ => drop(ran.exits(0)),
            }
            trial.recover(then).await;
            trial.check(then);
        }
    }
}

macro_rules! trials {
    ($($name:ident: $during:ident then $then:ident, $wanted:expr;)*) => {$(
        #[tokio::test(start_paused = true)]
        async fn $name() {
            every_write(During::$during, Then::$then, $wanted).await;
        }
    )*};
}

trials! {
    a_rotation_resumes: Rotation then Forward, |_| true;
    a_rotation_rolls_back: Rotation then Back, |_| true;
    a_rollback_resumes: Rollback then Back, |_| true;
    a_rollback_turns_forward: Rollback then Forward, |_| true;
    a_rollback_to_an_inactive_revision_resumes: RollbackToInactive then Back, |write| write.contains("TaskDefinition") || write == "UpdateService";
    a_second_rotation_resumes: SecondRotation then Forward, |write| write.contains("Parameter");
    a_second_rotation_rolls_back: SecondRotation then Back, |write| write.contains("Parameter");
}

/// Breaks each write of `line`, or of the rollback after it, and then goes `forward` or back.
/// Whichever way it went, the account must be as if nothing had gone wrong.
async fn as_if_unbroken(
    prepare: fn() -> (World, String),
    journal_too: bool,
    check: fn(&World, bool),
) {
    const FORWARD: &str = "resume --forward --yes --delete-old";
    let outline = |world: &World| {
        let services = world.account(|it| {
            Vec::from_iter(
                it.services
                    .iter()
                    .map(|service| it.resources.keys_referenced_by(&service.primary().revision)),
            )
        });
        let (mut snapshot, triggers) = (
            world.snapshot(),
            world.account(|it| {
                Vec::from_iter(
                    it.other_workloads
                        .revisions(&it.resources)
                        .map(|arn| it.resources.keys_referenced_by(&arn)),
                )
            }),
        );
        snapshot.take_trash();
        (
            services,
            triggers,
            Vec::from_iter(snapshot.parameters.into_keys()),
            snapshot.active_revisions.len(),
        )
    };
    let (clean, line) = prepare();
    let before = outline(&clean);
    clean.run(&line).await.exits(0);
    let (after, turn) = (outline(&clean), clean.tap.wiring().writes.len());
    clean.on_latest("rollback --yes").await.exits(0);
    let writes = clean.tap.wiring().writes.clone();
    for (index, write) in
        writes.iter().enumerate().skip(1).filter(|(_, it)| journal_too || *it != "journal")
    {
        let mishaps: &[_] = if write == "journal" {
            &[InjectedFault::KilledBefore]
        } else {
            &[InjectedFault::KilledBefore, InjectedFault::KilledAfter, InjectedFault::LandsLate]
        };
        for (&mishap, forward) in mishaps.iter().flat_map(|it| [(it, true), (it, false)]) {
            let _blame =
                Blame(format!("{mishap:?} at write {index} ({write}), then forward: {forward}"));
            let (world, line) = prepare();
            world.tap.wiring().mishap = Some((index, mishap));
            world.run(&line).await;
            if index >= turn {
                world.on_latest("rollback --yes").await;
            }
            world.on_latest(if forward { FORWARD } else { "rollback --yes" }).await.exits(0);
            assert_eq!(
                (&outline(&world), world.tally()),
                (if forward { &after } else { &before }, IncidentCounters::default())
            );
            check(&world, forward);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn waves_and_a_schedule() {
    as_if_unbroken(|| (fleet(2, None), SHARED.into()), false, |_, _| ()).await;
}

#[tokio::test(start_paused = true)]
async fn values_in_place() {
    let prepare = || {
        let scaling = json!({"behaviour": {"autoscaling": {"least": 1, "most": 2, "every": 2}}});
        let world =
            World::small_with(&json!({"parameters": {"/old/db": {"Value": "earlier"}}}), &scaling);
        let line = format!("{} --delete-old", in_place(&world, "fresh"));
        (world, line)
    };
    let check = |world: &World, forward| {
        let wanted = if forward { "fresh" } else { "earlier" };
        assert_eq!(world.value("/old/db").unwrap(), wanted);
        assert!(in_tasks(world).iter().all(|value| value == wanted), "{:?}", in_tasks(world));
    };
    as_if_unbroken(prepare, true, check).await;
}

#[tokio::test(start_paused = true)]
async fn hooks() {
    const MOMENTS: [&str; 3] = ["after_create", "before_update", "after_delete"];
    let prepare = || {
        let world = World::small();
        let plan = format!(
            "services = 'prod/api'\n[secrets]\nDB = 'generate'\n[hooks]\n{}",
            logging(&MOMENTS, ", idempotent = true")
        );
        let line = format!("run {} --soak 0 --yes --delete-old", world.file("plan.toml", plan));
        (world, line)
    };
    let check = |world: &World, forward| {
        let log = world.lines_of("log");
        for moment in MOMENTS {
            let last = log.iter().rfind(|line| line.ends_with(moment));
            assert_eq!(last.is_some_and(|line| line.starts_with('+')), forward, "{log:?}");
        }
        assert!(log.windows(2).filter(|pair| pair[0] == pair[1]).count() <= 1, "{log:?}");
    };
    as_if_unbroken(prepare, true, check).await;
}

#[tokio::test(start_paused = true)]
async fn secrets_manager() {
    let check = |world: &World, forward: bool| {
        let sent = world.inputs("CreateSecret").into_iter().filter(|it| it["Name"] == "new/broker");
        let values = BTreeSet::from_iter(sent.map(|it| it["SecretString"].to_string()));
        assert!(values.len() <= 1, "a value was generated twice");
        let (live, gone) = if forward { ("new", "old") } else { ("old", "new") };
        let value = |path| world.value(&format!("secretsmanager:{path}/broker"));
        assert_eq!(
            (value(live).unwrap().contains("first-password"), value(gone)),
            (!forward, None)
        );
    };
    as_if_unbroken(|| (mixed(), MIXED.into()), true, check).await;
}

#[tokio::test(start_paused = true)]
async fn a_secret_in_place() {
    let prepare = || {
        let world = mixed();
        let line = in_place(&world, "fresh").replace("DB=", "PASSWORD=") + " --delete-old";
        (world, line)
    };
    let check = |world: &World, forward: bool| {
        let wanted = if forward { "fresh" } else { "first-password" };
        assert!(world.value("secretsmanager:old/broker").unwrap().contains(wanted));
        let mut tasks = world.account(|it| it.services[0].tasks.clone()).into_iter();
        assert!(
            tasks.all(|it| it.stop.is_some() || it.values.get(2).is_none_or(|it| it == wanted))
        );
    };
    as_if_unbroken(prepare, false, check).await;
}

#[tokio::test(start_paused = true)]
async fn code_deploy() {
    let prepare = || {
        let world =
            deployed_with(&json!({"app_spec_hooks": ["AfterInstall", "AfterAllowTraffic"]}));
        (
            world,
            "run --service prod/api --rename /old/db=/new/db --soak 0 --yes --delete-old".into(),
        )
    };
    let check = |world: &World, _| {
        let revisions = world.account(|it| {
            Vec::from_iter(
                it.services[0]
                    .deployment_group
                    .iter()
                    .flat_map(|it| &it.deployments)
                    .map(|run| run.revision.clone()),
            )
        });
        assert!(
            revisions.windows(2).all(|pair| pair[0] != pair[1]),
            "deployed twice: {revisions:?}"
        );
    };
    as_if_unbroken(prepare, true, check).await;
}
