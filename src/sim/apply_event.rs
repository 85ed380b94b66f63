//! Applies external events to the account.

use serde_json::json;

use super::account::Account;
use super::deployment_group::CodeDeployDeployment;
use super::external_event::Happening;
use super::resources::Resources;
use super::service::Service;
use super::task::Status;
use super::time::{Millis, from_seconds};

impl Account {
    /// Applies and removes the pending events whose time has come.
    pub(super) fn apply_due_events(&mut self) {
        let Some(first_deployment_at) = self.first_deployment_at else { return };
        let elapsed = self.now - first_deployment_at;
        let due: Vec<_> = self
            .pending_events
            .extract_if(.., |scheduled| from_seconds(scheduled.after) <= elapsed)
            .collect();
        for scheduled in due {
            self.happen(scheduled.event);
        }
    }

    /// Applies an external event now. Does nothing if the account has no service.
    // @rename apply_event
    pub fn happen(&mut self, event: Happening) {
        let now = self.now;
        let resources = &mut self.world;
        let Some(service) = self.services.first_mut() else { return };
        match event {
            Happening::SomeoneDeploys { from_current } => {
                let base = if from_current {
                    service.primary().revision.clone()
                } else {
                    service.first_revision.clone()
                };
                deploy_new_image(service, &base, resources, now);
            }
            Happening::Scale { to } => service.set_desired_count(to),
            Happening::SomeoneEditsParameter => {
                if let Some(key) = resources.keys_named_by(&service.first_revision).first() {
                    let name = format!("/{key}");
                    let value = resources.rng.hex();
                    let input = json!({"Name": name, "Value": value, "Overwrite": true});
                    self.call("PutParameter", &input).ok();
                }
            }
            Happening::SpotInterruption => {
                let newest = service.tasks.iter_mut().rfind(|task| task.status == Status::Running);
                if let Some(task) = newest {
                    task.stop("SpotInterruption", "Your Spot Task was interrupted.", now);
                }
            }
            Happening::DeregisterFirstRevision => {
                if let Some(revision) = resources.revisions.get_mut(&service.first_revision) {
                    revision.deregistered_at = Some(now);
                }
            }
            Happening::ContinueHook => service.continue_hook(now),
            Happening::CredentialsExpire { seconds } => {
                self.outages.credentials_until = now + from_seconds(seconds);
            }
            Happening::NetworkLoss { seconds } => {
                self.outages.network_until = now + from_seconds(seconds);
            }
            Happening::Throttling { seconds } => {
                self.outages.throttling_until = now + from_seconds(seconds);
            }
        }
    }
}

/// Registers a copy of the revision `base_arn` with a different image, and deploys it.
fn deploy_new_image(service: &mut Service, base_arn: &str, resources: &mut Resources, now: Millis) {
    let Some(base) = resources.revisions.get(base_arn) else { return };
    let mut body = base.body.clone();
    body["containerDefinitions"][0]["image"] = json!("registry.example.com/api:hotfix");
    let revision = resources.add_revision(body, Vec::new(), now);
    if service.group.is_some() {
        let app_spec = format!("TaskDefinition: {revision}");
        service.start_code_deploy(CodeDeployDeployment::new(&app_spec, &revision, resources, now));
    } else {
        service.deploy(&revision, resources, now);
    }
}
