//! Who may work on a service: one rotation at a time, in the account where it began.

use crate::context::Context;
use crate::domain::{Account, ErrorKind, Problem, Remedy, ServiceRef};
use crate::machine::{Rotation, State};
use crate::store::JournalSummary;

pub fn check_at_home(context: &Context, rotation: &Rotation) -> Result<(), Problem> {
    if rotation.is_exported() {
        return Err(ErrorKind::Refused
            .problem(format!(
                "rotation {} was exported by {}, and may have gone on elsewhere",
                rotation.id(),
                rotation.driver()
            ))
            .next("Import its latest file here.")
            .offering(Remedy::ExportAgain));
    }
    let (began, now) = (&rotation.header.account, context.account());
    if began == now {
        return Ok(());
    }
    Err(ErrorKind::Refused
        .problem(format!("rotation {} belongs to account {began}", rotation.id()))
        .because(format!("these credentials and settings lead to {now}"))
        .next(format!("Sign in to that account, and use the region {}.", began.region))
        .offering(Remedy::ChooseProfile)
        .offering(Remedy::ChooseRegion))
}

pub fn check_free(
    entries: &[JournalSummary],
    account: &Account,
    services: &[ServiceRef],
) -> Result<(), Problem> {
    if let Some(JournalSummary { id, holder: Some(holder), rotation: Err(why) }) =
        entries.iter().find(|it| it.rotation.is_err() && it.holder.is_some())
    {
        let problem = ErrorKind::Refused.problem(format!(
            "{holder} has rotation {id} open, and which services that holds is unknown"
        ));
        return Err(problem
            .because(why.in_brief())
            .next("Upgrade changeover, or wait for them to finish."));
    }
    let holding = |entry: &&JournalSummary| entry.state().is_some_and(State::holds_service);
    for entry in entries.iter().filter(holding) {
        if let (Ok(other), Some(state)) = (&entry.rotation, entry.state())
            && let Some(service) = shared_service(other, account, services)
        {
            let who = match &entry.holder {
                Some(holder) => format!("{holder} has it open (process {})", holder.pid),
                None => format!("{} ran it last", other.driver()),
            };
            return Err(ErrorKind::Refused
                .problem(format!("{service} is held by rotation {}", entry.id))
                .because(format!("that rotation is {}; {who}", state.word()))
                .next(format!("Resume, roll back or abandon {} first.", entry.id)));
        }
    }
    Ok(())
}

pub fn shared_service<'a>(
    other: &Rotation,
    account: &Account,
    services: &'a [ServiceRef],
) -> Option<&'a ServiceRef> {
    let theirs = other.targets().iter().filter(|_| other.header.account == *account);
    services.iter().find(|service| theirs.clone().any(|other| other.service == **service))
}
