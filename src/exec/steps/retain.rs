//! The alternative to deleting in step 5: keeps an old secret, and tags it with what replaced it.

use super::Reversible;
use crate::domain::{REPLACED_BY_TAG, SecretName};
use crate::exec::guards::Write;
use crate::exec::{StepContext, StepResult, WriteIntent};
use crate::machine::{Intent, Outcome, Step};

/// The maximum length of a tag's value in AWS.
const MAX_TAG_LENGTH: usize = 256;

/// Step 5 for secrets that are kept: tags each with what replaced it. Its undo removes the tag.
pub struct RetainSecrets<'a>(pub &'a [SecretName]);

impl Reversible for RetainSecrets<'_> {
    async fn apply(&self, cx: &mut StepContext) -> StepResult {
        let Self(names) = *self;
        let secrets = cx.context.aws.secrets.clone();
        cx.wait_for_step_writes(Step::Delete).await;
        for name in names {
            cx.set_activity(format!("Tagging {name}"));
            let effect_id = Step::Delete.retained(name);
            let intent = match cx.rotation.active_effect(&effect_id) {
                Some(earlier) => earlier.intent.clone(),
                None => {
                    let previous_tag = secrets
                        .copyable_tags(name)
                        .await?
                        .and_then(|mut tags| tags.remove(REPLACED_BY_TAG));
                    Intent::Retain { previous_tag }
                }
            };
            let replacements: Vec<_> =
                cx.rotation.header.scope.replacements(name).map(SecretName::as_str).collect();
            let mut text = replacements.join(" ");
            if text.is_empty() || text.len() > MAX_TAG_LENGTH {
                text = format!("rotation {}", cx.rotation.id());
            }
            let intent = WriteIntent::Apply(effect_id.clone(), intent);
            cx.write(Write::Annotate, [intent], async |aws| {
                aws.secrets.set_tag(name, REPLACED_BY_TAG, Some(&text)).await
            })
            .await?;
            cx.finish(&effect_id, Outcome::LeftAlone).await?;
        }
        Ok(())
    }

    async fn undo(&self, cx: &mut StepContext) -> StepResult {
        let Self(names) = *self;
        cx.wait_for_step_writes(Step::Delete).await;
        for name in names {
            let effect_id = Step::Delete.retained(name);
            let previous_tag =
                match cx.rotation.active_effect(&effect_id).map(|effect| &effect.intent) {
                    Some(Intent::Retain { previous_tag }) => previous_tag.clone(),
                    _ => None,
                };
            let intent = WriteIntent::Undo(effect_id.clone());
            cx.write(Write::Annotate, [intent], async |aws| {
                aws.secrets.set_tag(name, REPLACED_BY_TAG, previous_tag.as_deref()).await
            })
            .await?;
            cx.finish_undo(&effect_id, Outcome::Removed).await?;
        }
        Ok(())
    }
}
