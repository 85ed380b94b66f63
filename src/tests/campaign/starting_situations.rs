//! Scripted situations that would rarely occur by chance. A third of the seeds start with one, with
//! no faults and in an account that is otherwise random. They then continue like any other seed.

use ScriptStep::*;

use super::access_keys::{
    ACTIVATE_OLD_KEY, DEACTIVATE_NEW_KEY, DEACTIVATE_OLD_KEY, KeyTiming, USE_OLD_KEY,
};
use super::database::Passwords;
use super::operator::{FINISH, ROLL_BACK};
use super::other_actors::*;
use super::other_readers::{
    ADD_FUNCTION, ADD_JOB, ADD_PIPE, ADD_PROJECT, ADD_STATE_MACHINE, READ_DIRECTLY,
};
use super::scenario::{PlanKind, ScenarioOptions};
use crate::machine::Step;

/// One step of a starting situation.
#[derive(Clone, Copy)]
pub enum ScriptStep {
    /// The first operator starts their rotation with these flags.
    Start(&'static str),
    /// The first operator runs this command.
    Command(&'static str),
    /// Someone else makes a change. Then enough time passes that no check may miss it.
    Someone(ExternalChange),
    /// The next process to write in this step is suspended just before that write, while someone
    /// else makes a change.
    SuspendIn(Step, ExternalChange),
    /// The next process to call this operation is killed just before the call.
    KillBefore(&'static str),
    /// The second operator starts their rotation with these flags.
    SecondStarts(&'static str),
    /// The second operator starts their rotation, and is killed during its stability period.
    SecondIsKilledInStabilityPeriod,
    /// The second operator runs this command.
    SecondCommand(&'static str),
    /// The first operator rolls back, and every failing service must be rolled back.
    RollBackFailingServices,
}

/// A script that runs before the random part of a seed.
#[derive(Clone, Copy)]
pub struct StartingSituation {
    /// Overrides the random options that the script depends on.
    pub adjust: fn(&mut ScenarioOptions),
    /// The steps, in order.
    pub script: &'static [ScriptStep],
    /// The guard without which this situation breaks a promise, if there is exactly one.
    pub guard: Option<&'static str>,
}

const fn situation(
    adjust: fn(&mut ScenarioOptions),
    script: &'static [ScriptStep],
) -> StartingSituation {
    StartingSituation { adjust, script, guard: None }
}

impl StartingSituation {
    const fn needs_guard(self, guard: &'static str) -> Self {
        Self { guard: Some(guard), ..self }
    }
}

const UNTIL_CREATED: ScriptStep = Start("--until create");
const UNTIL_REGISTERED: ScriptStep = Start("--until register");
const UNTIL_VERIFIED: ScriptStep = Start("--on-failure stop");
const UNTIL_DONE: ScriptStep = Start("--delete-old");

/// The situations for any seed. Changing the order changes what each seed does.
pub const STARTING_SITUATIONS: [StartingSituation; 34] = [
    // Something changes before a deployment.
    situation(any_plan, &[UNTIL_REGISTERED, Someone(DEPLOY), Command(FINISH)]),
    situation(any_plan, &[UNTIL_REGISTERED, SuspendIn(Step::Update, DEPLOY), Command(FINISH)])
        .needs_guard("ServiceUnchanged"),
    situation(any_plan, &[UNTIL_REGISTERED, Someone(DELETE_NEW), Command(FINISH)]),
    situation(new_value, &[UNTIL_VERIFIED, Someone(DELETE_OLD), Command(ROLL_BACK)]),
    situation(
        new_value,
        &[UNTIL_VERIFIED, SuspendIn(Step::Update, DELETE_OLD), Command(ROLL_BACK)],
    )
    .needs_guard("RevisionCanStart"),
    situation(in_place, &[UNTIL_CREATED, Someone(RESTORE_OLD_VALUE), Command(FINISH)])
        .needs_guard("NewValuesIntact"),
    situation(any_plan, &[UNTIL_REGISTERED, Someone(EDIT_NEW), Command(FINISH)])
        .needs_guard("NewValuesIntact"),
    // Something changes before a deletion.
    situation(new_value, &[UNTIL_VERIFIED, SuspendIn(Step::Delete, EDIT_OLD), Command(FINISH)])
        .needs_guard("SecretsUnchanged"),
    situation(
        new_value,
        &[UNTIL_VERIFIED, SuspendIn(Step::Delete, DEPLOY_ORIGINAL), Command(FINISH)],
    ),
    situation(new_value, &[UNTIL_VERIFIED, SuspendIn(Step::Delete, ADD_READER), Command(FINISH)])
        .needs_guard("NoReaders"),
    situation(plain_text, &[UNTIL_VERIFIED, Someone(DEPLOY_ORIGINAL), Command(FINISH)])
        .needs_guard("ServicesUseNewReferences"),
    situation(new_value, &[UNTIL_VERIFIED, Someone(BREAK_SERVICE), Command(FINISH)])
        .needs_guard("ServicesHealthy"),
    situation(new_value, &[UNTIL_VERIFIED, Someone(RESTORE_OLD_VALUE), Command(FINISH)])
        .needs_guard("NoValueReverted"),
    situation(new_value, &[UNTIL_VERIFIED, Someone(DELETE_NEW), Command(FINISH)])
        .needs_guard("NewSecretsExist"),
    situation(
        second_renames,
        &[
            UNTIL_VERIFIED,
            SecondIsKilledInStabilityPeriod,
            Command(FINISH),
            SecondCommand(ROLL_BACK),
        ],
    )
    .needs_guard("NoRotationNeeds"),
    // Something changes before a hook revokes the old value.
    situation(hooks, &[UNTIL_VERIFIED, Someone(EDIT_NEW), Command(FINISH)])
        .needs_guard("ValuesVerified"),
    situation(hooks, &[UNTIL_VERIFIED, Someone(ADD_READER), Someone(DELETE_OLD), Command(FINISH)])
        .needs_guard("NoReaders"),
    situation(hooks_and_second_renames, &[UNTIL_VERIFIED, SecondStarts(""), Command(FINISH)])
        .needs_guard("OldValueNotInUse"),
    situation(hooks_in_emergency, &[UNTIL_DONE]).needs_guard("OldValueNotInUse"),
    // Something changes before an undo.
    situation(hooks, &[UNTIL_VERIFIED, Someone(ADD_READER), Command(ROLL_BACK)])
        .needs_guard("NewValueNotInUse"),
    situation(
        new_value,
        &[UNTIL_REGISTERED, Someone(DEPLOY_OURS), Command("rollback ID --yes --to register")],
    )
    .needs_guard("RevisionUnused"),
    situation(
        both_in_place,
        &[UNTIL_VERIFIED, SecondStarts(""), Command(ROLL_BACK), SecondCommand(ROLL_BACK)],
    )
    .needs_guard("NoLaterWrite"),
    situation(in_place, &[UNTIL_VERIFIED, Someone(BUILD_ON_LATEST), Command(ROLL_BACK)]),
    situation(in_place, &[UNTIL_VERIFIED, SuspendIn(Step::Create, EDIT_NEW), Command(ROLL_BACK)])
        .needs_guard("SecretsUnchanged"),
    situation(new_value, &[UNTIL_CREATED, Someone(REPLACE_NEW), Command(ROLL_BACK)])
        .needs_guard("SecretsAreOurs"),
    situation(new_value, &[UNTIL_VERIFIED, Someone(REMOVE_TAGS), Command(ROLL_BACK)]),
    situation(new_value, &[UNTIL_DONE, Someone(BUILD_ON_LATEST), Command(ROLL_BACK)]),
    situation(
        three_services,
        &[
            UNTIL_VERIFIED,
            Someone(BUILD_ON_LATEST),
            Someone(BREAK_SERVICE),
            RollBackFailingServices,
        ],
    ),
    // A reader outside ECS appears.
    situation(new_value, &[UNTIL_VERIFIED, Someone(ADD_STATE_MACHINE), Command(FINISH)]),
    situation(new_value, &[UNTIL_VERIFIED, Someone(ADD_PIPE), Command(ROLL_BACK)]),
    situation(new_value, &[UNTIL_VERIFIED, SuspendIn(Step::Delete, ADD_JOB), Command(FINISH)]),
    situation(new_value, &[UNTIL_VERIFIED, Someone(ADD_PROJECT), Command(ROLL_BACK)]),
    situation(new_value, &[UNTIL_VERIFIED, Someone(ADD_FUNCTION), Command(FINISH)]),
    situation(new_value, &[UNTIL_VERIFIED, Someone(READ_DIRECTLY), Command(FINISH)]),
];

/// The situations for a seed that rotates an access key.
pub const KEY_SITUATIONS: [StartingSituation; 7] = [
    situation(new_value, &[UNTIL_VERIFIED, Someone(USE_OLD_KEY), Command(FINISH)])
        .needs_guard("CredentialUnused"),
    situation(any_plan, &[UNTIL_REGISTERED, Someone(DEACTIVATE_NEW_KEY), Command(FINISH)])
        .needs_guard("NewCredentialsWork"),
    situation(
        new_value,
        &[UNTIL_VERIFIED, SuspendIn(Step::Delete, DEACTIVATE_NEW_KEY), Command(FINISH)],
    ),
    situation(new_value, &[UNTIL_DONE, Someone(ACTIVATE_OLD_KEY), Command("purge ID --yes")])
        .needs_guard("CredentialDisabled"),
    situation(
        both_rotate_the_key,
        &[
            KillBefore("CreateAccessKey"),
            UNTIL_CREATED,
            SecondStarts("--override rotators"),
            Command(FINISH),
        ],
    )
    .needs_guard("NoOtherRotationOfCredential"),
    situation(new_value, &[UNTIL_CREATED, Someone(DEACTIVATE_OLD_KEY), Command(ROLL_BACK)])
        .needs_guard("OldCredentialWorks"),
    situation(any_plan, &[KillBefore("PutParameter"), UNTIL_CREATED]),
];

/// Keeps the random options.
fn any_plan(_: &mut ScenarioOptions) {}

/// Selects a single rotation that keeps the old values. It includes every reader, so none blocks
/// step 5.
fn single_rotation(options: &mut ScenarioOptions, plan: PlanKind) {
    options.plan = plan;
    options.includes_readers = true;
    options.second_plan = None;
    options.no_undo_flag = None;
}

fn new_value(options: &mut ScenarioOptions) {
    single_rotation(options, PlanKind::NewValue);
}

fn in_place(options: &mut ScenarioOptions) {
    single_rotation(options, PlanKind::InPlace);
}

fn plain_text(options: &mut ScenarioOptions) {
    single_rotation(options, PlanKind::PlainText);
}

fn three_services(options: &mut ScenarioOptions) {
    single_rotation(options, PlanKind::Rename);
    options.service_count = 3;
}

/// Selects a new value, with a hook that revokes the old one after the deletion.
fn hooks(options: &mut ScenarioOptions) {
    new_value(options);
    options.hooks = Some(Passwords::Dual { revoke_at: "after_delete" });
}

fn hooks_in_emergency(options: &mut ScenarioOptions) {
    hooks(options);
    options.no_undo_flag = Some("--emergency");
}

/// Adds a second service that shares the secret, and that a second rotation changes.
fn add_second_rotation(options: &mut ScenarioOptions, plan: PlanKind) {
    options.service_count = 2;
    options.has_schedule = false;
    options.includes_readers = false;
    options.second_plan = Some(plan);
}

fn second_renames(options: &mut ScenarioOptions) {
    new_value(options);
    options.hooks = None;
    add_second_rotation(options, PlanKind::Rename);
}

fn hooks_and_second_renames(options: &mut ScenarioOptions) {
    hooks(options);
    add_second_rotation(options, PlanKind::Rename);
}

fn both_in_place(options: &mut ScenarioOptions) {
    in_place(options);
    add_second_rotation(options, PlanKind::InPlace);
}

/// IAM is slow enough that each rotation could take the other's new key for its own lost one.
fn both_rotate_the_key(options: &mut ScenarioOptions) {
    new_value(options);
    add_second_rotation(options, PlanKind::NewValue);
    options.key_timing = KeyTiming::Real;
}
