//! The other end of step 5: keep an old parameter, tagged with what replaced it.

use super::Reversible;
use crate::domain::{REPLACED_BY, SecretName};
use crate::exec::guards::Write;
use crate::exec::{StepContext, StepResult, WriteIntent};
use crate::machine::{Intent, Outcome, Step};

const LONGEST_TAG: usize = 256;

/// Step 5 for secrets that are kept: tags each with what replaced it. Its undo removes the tag.
pub struct RetainSecrets<'a>(pub &'a [SecretName]);

impl Reversible for RetainSecrets<'_> {
    async fn apply(&self, cx: &mut StepContext) -> StepResult {
        let Self(names) = *self;
        let secrets = cx.context.aws.secrets.clone();
        cx.let_reads_catch_up(Step::Delete).await;
        for name in names {
            cx.doing(format!("Tagging {name}"));
            let slot = Step::Delete.retained(name);
            let intent = match cx.rotation.live(&slot) {
                Some(earlier) => earlier.intent.clone(),
                None => {
                    let former =
                        secrets.tags(name).await?.and_then(|mut it| it.remove(REPLACED_BY));
                    Intent::Retain { former }
                }
            };
            let successors = cx.rotation.header.scope.replacements(name).map(SecretName::as_str);
            let text = Some(Vec::from_iter(successors).join(" "))
                .filter(|text| (1..=LONGEST_TAG).contains(&text.len()))
                .unwrap_or_else(|| format!("rotation {}", cx.rotation.id()));
            let intent = WriteIntent::Apply(slot.clone(), intent);
            cx.write(Write::Annotate, [intent], async |aws| {
                aws.secrets.set_tag(name, REPLACED_BY, Some(&text)).await
            })
            .await?;
            cx.finish(&slot, Outcome::LeftAlone).await?;
        }
        Ok(())
    }

    async fn undo(&self, cx: &mut StepContext) -> StepResult {
        let Self(names) = *self;
        cx.let_reads_catch_up(Step::Delete).await;
        for name in names {
            let slot = Step::Delete.retained(name);
            let former = match cx.rotation.live(&slot).map(|effect| &effect.intent) {
                Some(Intent::Retain { former }) => former.clone(),
                _ => None,
            };
            let intent = WriteIntent::Undo(slot.clone());
            cx.write(Write::Annotate, [intent], async |aws| {
                aws.secrets.set_tag(name, REPLACED_BY, former.as_deref()).await
            })
            .await?;
            cx.undone(&slot, Outcome::Removed).await?;
        }
        Ok(())
    }
}
