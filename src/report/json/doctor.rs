//! JSON for `changeover doctor`. All of its text is redacted.

use std::env::consts::{ARCH, OS};

use serde::Serialize;

use super::ProblemJson;
use crate::domain::Problem;
use crate::domain::verdict::CheckStatus;
use crate::query::{Access, Checkup, Permission, StateCheck};
use crate::report::Redactor;

/// The output of `changeover doctor`.
#[derive(Serialize)]
pub struct DoctorJson {
    /// Whether changeover will work here: "passed", "failed" or "unknown".
    result: &'static str,
    version: &'static str,
    /// The operating system and the processor architecture.
    platform: String,
    sign_in: SignInJson,
    region: Option<String>,
    /// Where the region is set, if that is known.
    region_source: Option<String>,
    /// The endpoints that replace AWS's own.
    endpoints: Vec<EndpointJson>,
    proxy: Option<String>,
    ca_bundle: Option<String>,
    config: ConfigJson,
    state: StateStoreJson,
    permissions: Vec<PermissionJson>,
    /// The actions whose real call got no usable reply.
    unanswered: Vec<&'static str>,
    /// Why the IAM policy simulator could not be used.
    simulator_error: Option<String>,
}

#[derive(Serialize)]
struct SignInJson {
    arn: Option<String>,
    account: Option<String>,
    /// Where the credentials come from, if that is known.
    source: Option<String>,
    problem: Option<ProblemJson>,
}

#[derive(Serialize)]
struct EndpointJson {
    service: String,
    url: String,
}

#[derive(Serialize)]
struct ConfigJson {
    /// The path of the config file, if there is one.
    path: Option<String>,
    problem: Option<ProblemJson>,
}

#[derive(Serialize)]
struct StateStoreJson {
    location: Option<String>,
    /// "passed", "failed" or "unknown".
    readable: &'static str,
    /// "passed", "failed" or "unknown".
    writable: &'static str,
    /// The number of journals, if the store can be read.
    journals: Option<usize>,
    /// The IDs of the journals that cannot be read.
    unreadable_journals: Vec<String>,
    problem: Option<ProblemJson>,
}

#[derive(Serialize)]
struct PermissionJson {
    action: &'static str,
    required: bool,
    /// "granted", "limited", "missing" or "unknown".
    access: &'static str,
    /// What does not work without the permission.
    cost: &'static str,
}

impl DoctorJson {
    /// Converts `checkup`, and passes all of its text through `redactor`.
    pub fn new(checkup: &Checkup, redactor: &Redactor) -> Self {
        let Checkup { identity, connection, config, state, permissions } = checkup;
        let redact = |text: &Option<String>| text.as_ref().map(|text| redactor.text(text));
        let endpoints = connection.endpoints.iter().map(|(service, url)| EndpointJson {
            service: redactor.text(service),
            url: redactor.url(url),
        });
        let signed_in = identity.as_ref().ok();
        Self {
            result: checkup.status().as_str(),
            version: env!("CARGO_PKG_VERSION"),
            platform: format!("{OS} {ARCH}"),
            sign_in: SignInJson {
                arn: signed_in.map(|identity| redactor.text(&identity.arn)),
                account: signed_in.map(|identity| redactor.text(&identity.account.id)),
                source: redact(&connection.source),
                problem: checkup.redacted_sign_in_problem(redactor).as_ref().map(Into::into),
            },
            region: redact(&connection.region),
            region_source: redact(&connection.region_source),
            endpoints: endpoints.collect(),
            proxy: connection.proxy.as_ref().map(|url| redactor.url(url)),
            ca_bundle: connection.ca_bundle.as_ref().map(|path| redactor.path(path)),
            config: ConfigJson {
                path: config.path.as_ref().map(|path| redactor.path(path)),
                problem: config.problem.as_ref().map(|problem| (&redactor.problem(problem)).into()),
            },
            state: StateStoreJson::new(
                state.as_ref().ok(),
                checkup.redacted_state_problem(redactor).as_ref(),
                redactor,
            ),
            permissions: permissions.all.iter().map(PermissionJson::from).collect(),
            unanswered: permissions.unanswered.keys().copied().collect(),
            simulator_error: redact(&permissions.simulator_error.as_ref().map(ToString::to_string)),
        }
    }
}

impl StateStoreJson {
    fn new(state: Option<&StateCheck>, problem: Option<&Problem>, redactor: &Redactor) -> Self {
        let journals = state.and_then(|state| state.journals.as_ref().ok());
        let unreadable = journals.into_iter().flat_map(|journals| &journals.unreadable);
        let readable = if journals.is_some() { CheckStatus::Passed } else { CheckStatus::Failed };
        Self {
            location: state.map(|state| redactor.text(&state.location.to_string())),
            readable: readable.as_str(),
            writable: state.map_or(CheckStatus::Unknown, |state| state.writable).as_str(),
            journals: journals.map(|journals| journals.count),
            unreadable_journals: unreadable.map(|id| redactor.text(id)).collect(),
            problem: problem.map(Into::into),
        }
    }
}

impl From<&Permission> for PermissionJson {
    fn from(permission: &Permission) -> Self {
        Self {
            action: permission.action,
            required: permission.is_required,
            access: match permission.access {
                Access::Granted => "granted",
                Access::Limited => "limited",
                Access::Missing => "missing",
                Access::Unknown => "unknown",
            },
            cost: &permission.ability.cost,
        }
    }
}
