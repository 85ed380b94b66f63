//! Situations that chance alone would seldom bring about. Some seeds begin with one, in calm
//! weather and in an account that is otherwise random, and then go on like any other.

use Move::*;

use super::database::Passwords;
use super::plot::{Change, Setup};
use super::shift::{BACK, FORWARD};
use super::strangers::*;
use crate::machine::Step;

#[derive(Clone, Copy)]
pub enum Move {
    /// The first operator starts their rotation with these flags.
    Run(&'static str),
    Decide(&'static str),
    /// Someone acts, and enough time passes that no check may miss it.
    Someone(Deed),
    /// Someone will act while the process is suspended, just before its write in this step.
    SuspendIn(Step, Deed),
    SecondRuns(&'static str),
    SecondIsKilledInSoak,
    SecondDecides(&'static str),
    /// Rolls back, and requires that the failing services go back.
    RollBackFailing,
}

pub type Opening = (fn(&mut Setup), &'static [Move]);

const VERIFIED: Move = Run("--on-failure stop");
const REGISTERED: Move = Run("--until register");

pub const OPENINGS: [Opening; 26] = [
    // Before a deployment.
    (any, &[REGISTERED, Someone(DEPLOY), Decide(FORWARD)]),
    (any, &[REGISTERED, SuspendIn(Step::Update, DEPLOY), Decide(FORWARD)]),
    (any, &[REGISTERED, Someone(DELETE_NEW), Decide(FORWARD)]),
    (new_value, &[VERIFIED, Someone(DELETE_OLD), Decide(BACK)]),
    (in_place, &[Run("--until create"), Someone(WRITE_BACK), Decide(FORWARD)]),
    (any, &[REGISTERED, Someone(EDIT_NEW), Decide(FORWARD)]),
    // Before a deletion.
    (new_value, &[VERIFIED, SuspendIn(Step::Delete, EDIT_OLD), Decide(FORWARD)]),
    (new_value, &[VERIFIED, SuspendIn(Step::Delete, DEPLOY_ORIGINAL), Decide(FORWARD)]),
    (plain_text, &[VERIFIED, Someone(DEPLOY_ORIGINAL), Decide(FORWARD)]),
    (new_value, &[VERIFIED, Someone(BREAK_SERVICE), Decide(FORWARD)]),
    (new_value, &[VERIFIED, Someone(WRITE_BACK), Decide(FORWARD)]),
    (new_value, &[VERIFIED, Someone(DELETE_NEW), Decide(FORWARD)]),
    (second_renames, &[VERIFIED, SecondIsKilledInSoak, Decide(FORWARD), SecondDecides(BACK)]),
    // Before a revocation.
    (hooks, &[VERIFIED, Someone(EDIT_NEW), Decide(FORWARD)]),
    (hooks, &[VERIFIED, Someone(ADD_READER), Someone(DELETE_OLD), Decide(FORWARD)]),
    (hooks_and_second, &[VERIFIED, SecondRuns(""), Decide(FORWARD)]),
    (hooks_in_emergency, &[Run("--delete-old")]),
    // Before an undo.
    (hooks, &[VERIFIED, Someone(ADD_READER), Decide(BACK)]),
    (new_value, &[REGISTERED, Someone(DEPLOY_OURS), Decide("rollback ID --yes --to register")]),
    (both_in_place, &[VERIFIED, SecondRuns(""), Decide(BACK), SecondDecides(BACK)]),
    (in_place, &[VERIFIED, Someone(BUILD_ON_LATEST), Decide(BACK)]),
    (in_place, &[VERIFIED, SuspendIn(Step::Create, EDIT_NEW), Decide(BACK)]),
    (new_value, &[Run("--until create"), Someone(REPLACE_NEW), Decide(BACK)]),
    (new_value, &[VERIFIED, Someone(STRIP_TAGS), Decide(BACK)]),
    (new_value, &[Run("--delete-old"), Someone(BUILD_ON_LATEST), Decide(BACK)]),
    (fleet, &[VERIFIED, Someone(BUILD_ON_LATEST), Someone(BREAK_SERVICE), RollBackFailing]),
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
