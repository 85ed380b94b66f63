//! What other people, and the world, do to the account's first service while a rotation runs.

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::account::{Account, seconds};
use super::blue_green::Run;
use super::task::Status;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(tag = "what", rename_all = "kebab-case")]
pub enum Happening {
    /// A pipeline ships a new image, from the service's first revision or from its current one.
    SomeoneDeploys {
        from_current: bool,
    },
    Scale {
        to: usize,
    },
    /// The first parameter of the first revision gets another value.
    SomeoneEdits,
    SpotInterruption,
    DeregisterFirstRevision,
    ContinueHook,
    CredentialsExpire {
        seconds: f64,
    },
    NetworkLoss {
        seconds: f64,
    },
    Throttling {
        seconds: f64,
    },
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Scheduled {
    /// Seconds after the first UpdateService.
    pub after: f64,
    #[serde(flatten)]
    pub happening: Happening,
}

impl Account {
    pub(super) fn play_happenings(&mut self) {
        let Some(elapsed) = self.first_update.map(|first| self.now - first) else { return };
        let due: Vec<_> =
            self.happenings.extract_if(.., |it| seconds(it.after) <= elapsed).collect();
        due.into_iter().for_each(|scheduled| self.happen(scheduled.happening));
    }

    pub fn happen(&mut self, happening: Happening) {
        let now = self.now;
        let Some(service) = self.services.first_mut() else { return };
        match happening {
            Happening::SomeoneDeploys { from_current } => {
                let from = if from_current {
                    &service.primary().revision
                } else {
                    &service.first_revision
                };
                let Some(mut body) = self.world.revisions.get(from).map(|it| it.body.clone())
                else {
                    return;
                };
                body["containerDefinitions"][0]["image"] = json!("registry.example.com/api:hotfix");
                let revision = self.world.add_revision(body, Vec::new(), now);
                if service.group.is_some() {
                    service.start_run(Run::new(
                        &format!("TaskDefinition: {revision}"),
                        &revision,
                        &mut self.world,
                        now,
                    ));
                } else {
                    service.deploy(&revision, &mut self.world, now);
                }
            }
            Happening::Scale { to } => {
                (service.desired, service.behaviour.autoscaling) = (to, None)
            }
            Happening::SomeoneEdits => {
                if let Some(key) = self.world.keys_named_by(&service.first_revision).first() {
                    let input = json!({"Name": format!("/{key}"), "Value": self.world.ids.hex(), "Overwrite": true});
                    self.call("PutParameter", &input).ok();
                }
            }
            Happening::SpotInterruption => {
                let running =
                    service.tasks.iter_mut().rev().find(|task| task.status == Status::Running);
                running.into_iter().for_each(|it| {
                    it.stop("SpotInterruption", "Your Spot Task was interrupted.", now)
                });
            }
            Happening::DeregisterFirstRevision => {
                let revision = self.world.revisions.get_mut(&service.first_revision);
                revision.into_iter().for_each(|revision| revision.deregistered_at = Some(now));
            }
            Happening::ContinueHook => service.continue_hook(now),
            Happening::CredentialsExpire { seconds: long } => {
                self.outages.credentials_until = now + seconds(long)
            }
            Happening::NetworkLoss { seconds: long } => {
                self.outages.network_until = now + seconds(long)
            }
            Happening::Throttling { seconds: long } => {
                self.outages.throttling_until = now + seconds(long)
            }
        }
    }
}
