//! The preflight check of a rotator for a database.

use std::collections::BTreeMap;

use super::RotatorCheck;
use crate::database::{
    Database, DatabaseErrorKind, NextUser, PrivilegeDifference, Session, log_in, read_admin,
};
use crate::domain::text::{count, list, list_all, sanitize};
use crate::domain::{CheckIssue, DatabaseRotator, Problem, Remedy};

/// The most groups of sessions that are shown.
const MAX_SESSION_LINES: usize = 10;

impl RotatorCheck<'_> {
    /// Checks the administrator's rights, which user is live, and that the other one is unused and
    /// has the same privileges.
    pub(super) async fn database_issues(&self, settings: &DatabaseRotator) -> Vec<CheckIssue> {
        self.inspect_database(settings)
            .await
            .unwrap_or_else(|problem| vec![self.failed_with(problem)])
    }

    async fn inspect_database(
        &self,
        settings: &DatabaseRotator,
    ) -> Result<Vec<CheckIssue>, Problem> {
        let name = self.rotator.name;
        let live = self.live.id.as_str();
        let Some(next) = settings.next_user(live) else {
            let detail = format!("the services' user is not {}", settings.users.join(" or "));
            let fix = "List the user that they log in as in `users`, and check `username`.";
            return Ok(vec![self.failed(detail, fix)]);
        };
        let admin = read_admin(name, &settings.admin, &self.context.aws, &self.proposal.values);
        let Some(admin) = admin.await? else {
            let detail = "the administrator's login has not been typed yet";
            let issue = CheckIssue::unknown(detail, "It is asked for before the rotation starts.");
            return Ok(vec![issue.about(name)]);
        };
        if settings.users.contains(&admin.id) {
            let detail =
                format!("the administrator is one of the users, {}", list_all(&settings.users));
            let fix = "Use another administrator, or the rotation would lock itself out.";
            return Ok(vec![self.failed(detail, fix)]);
        }

        let inspection = Database::new(settings, admin).inspect(live, next).await?;
        let mut issues: Vec<_> =
            inspection.obstacles.into_iter().map(|it| it.about(name)).collect();
        issues.extend(self.live_login_issue(settings).await?);
        match inspection.next_user {
            NextUser::Missing { create_sql } => issues.push(self.failed(
                format!("the user {next} does not exist"),
                with_sql(
                    "Create it, as a user who may grant all that the live user has:",
                    &create_sql,
                ),
            )),
            NextUser::Present { disable_sql, sessions, privileges } => {
                issues.extend(disable_sql.map(|sql| self.already_enabled(settings, next, &sql)));
                if !sessions.is_empty() {
                    let sessions = describe_sessions(&sessions).join("; ");
                    let detail = format!("the idle user {next} is in use: {sessions}");
                    issues
                        .push(self.failed(detail, format!("Move those clients to {live} first.")));
                }
                issues.extend(self.privilege_issues(live, next, &privileges));
            }
        }
        Ok(issues)
    }

    /// Logs in as the services do, which shows that this is their database. In an emergency, their
    /// password may have been revoked already.
    async fn live_login_issue(
        &self,
        settings: &DatabaseRotator,
    ) -> Result<Option<CheckIssue>, Problem> {
        let refusal = match log_in(settings, &self.live).await {
            Err(error) if error.kind == DatabaseErrorKind::LoginRefused => error.cause,
            login => return Ok(login.map(|()| None)?),
        };
        let detail = format!("{settings} refuses the services' current login: {refusal}");
        let fix = "Check that this is their database, and that the user may connect from here.";
        Ok(Some(if self.proposal.plan.emergency {
            CheckIssue::unknown(detail, fix).about(self.rotator.name)
        } else {
            self.failed(detail, fix)
        }))
    }

    fn already_enabled(
        &self,
        settings: &DatabaseRotator,
        next: &str,
        sql: &[String],
    ) -> CheckIssue {
        if let Some(issue) = self.enabled_by_rotation(settings, next) {
            issue
        } else if settings.only_user().is_some() {
            let advice = "If the services have the newer one, and nothing has the older one, run:";
            self.failed(format!("{next} already has two passwords"), with_sql(advice, sql))
        } else {
            let detail = format!("the idle user {next} can log in, so something may be using it");
            self.failed(detail, with_sql("If no service or job has its password, run:", sql))
        }
    }

    /// Returns an issue that names the latest rotation of these users, if that left `next` enabled.
    /// Services may then depend on `next`, so no SQL to disable it is offered.
    fn enabled_by_rotation(&self, settings: &DatabaseRotator, next: &str) -> Option<CheckIssue> {
        let rotations = self.rotations.iter();
        let (rotation, name) = rotations
            .filter_map(|it| Some((it, it.rotator_that_enabled(self.rotator.settings)?)))
            .max_by_key(|(rotation, _)| rotation.header.started_at)?;
        let id = rotation.id();
        let is_revoked = rotation.revocation(name).is_some();
        if settings.only_user().is_none() && rotation.credential_ids(name)?.new == Some(next) {
            let detail = format!("{next} is not idle: rotation {id} gave it to its services");
            let fix =
                "Do not disable it. Point this plan's variables at that rotation's new secrets.";
            Some(self.failed(detail, fix))
        } else {
            let detail = format!("rotation {id} has not revoked the old password of {next}");
            let fix = "If nothing needs it, let that rotation delete its old secrets.";
            (!is_revoked).then(|| self.failed(detail, fix).offering(Remedy::DeleteRetainedSecrets))
        }
    }

    fn privilege_issues(
        &self,
        live: &str,
        next: &str,
        difference: &PrivilegeDifference,
    ) -> Vec<CheckIssue> {
        let sides = [(live, next, &difference.missing), (next, live, &difference.extra)];
        let sides = sides.into_iter().filter(|(.., privileges)| !privileges.is_empty());
        let to_issue = |(one, other, privileges)| {
            let detail = format!("{other} lacks what {one} has: {}", list(privileges));
            self.failed(detail, "Give both users the same privileges and settings.")
        };
        sides.map(to_issue).collect()
    }
}

/// Returns `advice`, followed by each statement on its own line.
fn with_sql(advice: &str, statements: &[String]) -> String {
    let statements = statements.iter().map(|sql| format!("\n{};", sanitize(sql)));
    advice.to_owned() + &statements.collect::<String>()
}

/// Returns a line for each address and application that has sessions.
pub fn describe_sessions(sessions: &[Session]) -> Vec<String> {
    let mut counts = BTreeMap::<_, usize>::new();
    for session in sessions {
        *counts.entry(session).or_default() += 1;
    }
    let shown = counts.iter().take(MAX_SESSION_LINES);
    let mut lines: Vec<_> =
        shown.map(|(client, number)| format!("{} {client}", count(*number, "session"))).collect();
    let others: usize = counts.values().skip(MAX_SESSION_LINES).sum();
    lines.extend((others > 0).then(|| format!("and {others} more")));
    lines
}
