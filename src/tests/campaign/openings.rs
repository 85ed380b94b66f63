//! Situations that chance alone would seldom bring about. Some seeds begin with one, in calm
//! weather and in an account that is otherwise random, and then continue like any other.

use Move::*;

use super::database::Passwords;
use super::operator::{BACK, FORWARD};
use super::other_actors::*;
use super::scenario::{Change, Setup};
use crate::machine::Step;

#[derive(Clone, Copy)]
pub enum Move {
    /// The first operator starts their rotation with these flags.
    Run(&'static str),
    Decide(&'static str),
    /// Someone acts, and enough time passes that no check may miss it.
    Someone(Interference),
    /// Someone will act while the process is suspended, just before its write in this step.
    SuspendIn(Step, Interference),
    SecondRuns(&'static str),
    SecondIsKilledInSoak,
    SecondDecides(&'static str),
    /// Rolls back, and requires that the failing services go back.
    RollBackFailing,
}

#[derive(Clone, Copy)]
pub struct Opening {
    /// Changes the random account and plan as the moves need.
    pub adjust: fn(&mut Setup),
    pub moves: &'static [Move],
    /// The guard that keeps the promises in this situation, if it comes down to one.
    pub guard: Option<&'static str>,
}

const fn opening(adjust: fn(&mut Setup), moves: &'static [Move]) -> Opening {
    Opening { adjust, moves, guard: None }
}

impl Opening {
    const fn tests(self, guard: &'static str) -> Self {
        Self { guard: Some(guard), ..self }
    }
}

const VERIFIED: Move = Run("--on-failure stop");
const REGISTERED: Move = Run("--until register");

pub const OPENINGS: [Opening; 28] = [
    // Before a deployment.
    opening(any, &[REGISTERED, Someone(DEPLOY), Decide(FORWARD)]),
    opening(any, &[REGISTERED, SuspendIn(Step::Update, DEPLOY), Decide(FORWARD)])
        .tests("ServiceUnchanged"),
    opening(any, &[REGISTERED, Someone(DELETE_NEW), Decide(FORWARD)]),
    opening(new_value, &[VERIFIED, Someone(DELETE_OLD), Decide(BACK)]),
    opening(new_value, &[VERIFIED, SuspendIn(Step::Update, DELETE_OLD), Decide(BACK)])
        .tests("RevisionCanStart"),
    opening(in_place, &[Run("--until create"), Someone(WRITE_BACK), Decide(FORWARD)])
        .tests("NewValuesIntact"),
    opening(any, &[REGISTERED, Someone(EDIT_NEW), Decide(FORWARD)]).tests("NewValuesIntact"),
    // Before a deletion.
    opening(new_value, &[VERIFIED, SuspendIn(Step::Delete, EDIT_OLD), Decide(FORWARD)])
        .tests("SecretsUnchanged"),
    opening(new_value, &[VERIFIED, SuspendIn(Step::Delete, DEPLOY_ORIGINAL), Decide(FORWARD)]),
    opening(new_value, &[VERIFIED, SuspendIn(Step::Delete, ADD_READER), Decide(FORWARD)])
        .tests("NoReaders"),
    opening(plain_text, &[VERIFIED, Someone(DEPLOY_ORIGINAL), Decide(FORWARD)])
        .tests("ServicesUseNewReferences"),
    opening(new_value, &[VERIFIED, Someone(BREAK_SERVICE), Decide(FORWARD)])
        .tests("ServicesHealthy"),
    opening(new_value, &[VERIFIED, Someone(WRITE_BACK), Decide(FORWARD)]).tests("NoValueReverted"),
    opening(new_value, &[VERIFIED, Someone(DELETE_NEW), Decide(FORWARD)]).tests("NewSecretsExist"),
    opening(
        second_renames,
        &[VERIFIED, SecondIsKilledInSoak, Decide(FORWARD), SecondDecides(BACK)],
    )
    .tests("NoRotationNeeds"),
    // Before a revocation.
    opening(hooks, &[VERIFIED, Someone(EDIT_NEW), Decide(FORWARD)]).tests("ValuesVerified"),
    opening(hooks, &[VERIFIED, Someone(ADD_READER), Someone(DELETE_OLD), Decide(FORWARD)])
        .tests("NoReaders"),
    opening(hooks_and_second, &[VERIFIED, SecondRuns(""), Decide(FORWARD)])
        .tests("OldValueNotInUse"),
    opening(hooks_in_emergency, &[Run("--delete-old")]).tests("OldValueNotInUse"),
    // Before an undo.
    opening(hooks, &[VERIFIED, Someone(ADD_READER), Decide(BACK)]).tests("NewValueNotInUse"),
    opening(
        new_value,
        &[REGISTERED, Someone(DEPLOY_OURS), Decide("rollback ID --yes --to register")],
    )
    .tests("RevisionUnused"),
    opening(both_in_place, &[VERIFIED, SecondRuns(""), Decide(BACK), SecondDecides(BACK)])
        .tests("NoLaterWrite"),
    opening(in_place, &[VERIFIED, Someone(BUILD_ON_LATEST), Decide(BACK)]),
    opening(in_place, &[VERIFIED, SuspendIn(Step::Create, EDIT_NEW), Decide(BACK)])
        .tests("SecretsUnchanged"),
    opening(new_value, &[Run("--until create"), Someone(REPLACE_NEW), Decide(BACK)])
        .tests("SecretsAreOurs"),
    opening(new_value, &[VERIFIED, Someone(STRIP_TAGS), Decide(BACK)]),
    opening(new_value, &[Run("--delete-old"), Someone(BUILD_ON_LATEST), Decide(BACK)]),
    opening(fleet, &[VERIFIED, Someone(BUILD_ON_LATEST), Someone(BREAK_SERVICE), RollBackFailing]),
];

fn any(_: &mut Setup) {}

/// No reader outside the plan blocks step 5.
fn alone(setup: &mut Setup, change: Change) {
    setup.change = change;
    setup.includes_readers = true;
    setup.second = None;
    setup.risk = "";
}

fn new_value(setup: &mut Setup) {
    alone(setup, Change::NewValue);
}

fn in_place(setup: &mut Setup) {
    alone(setup, Change::InPlace);
}

fn plain_text(setup: &mut Setup) {
    alone(setup, Change::PlainText);
}

fn fleet(setup: &mut Setup) {
    alone(setup, Change::Rename);
    setup.services = 3;
}

fn hooks(setup: &mut Setup) {
    new_value(setup);
    setup.hooks = Some(Passwords::Dual { revoke_at: "after_delete" });
}

fn hooks_in_emergency(setup: &mut Setup) {
    hooks(setup);
    setup.risk = "--emergency";
}

fn with_second(setup: &mut Setup, change: Change) {
    setup.services = 2;
    setup.has_a_schedule = false;
    setup.includes_readers = false;
    setup.second = Some(change);
}

fn second_renames(setup: &mut Setup) {
    new_value(setup);
    setup.hooks = None;
    with_second(setup, Change::Rename);
}

fn hooks_and_second(setup: &mut Setup) {
    hooks(setup);
    with_second(setup, Change::Rename);
}

fn both_in_place(setup: &mut Setup) {
    in_place(setup);
    with_second(setup, Change::InPlace);
}
