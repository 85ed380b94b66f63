//! The dialogs that lead from some secrets to the review of a plan for everything that uses them.

use std::collections::BTreeSet;

use super::{ConsolePrompt, ConsoleScreen};
use crate::domain::text::{count, list};
use crate::domain::{
    ErrorKind, Plan, Problem, Rename, SecretName, SecretSelector, SecretValue, Tier, ValueSource,
    common_path,
};
use crate::plan::EnteredValues;
use crate::tui::dialog::Dialog;
use crate::tui::screen::{AppRequest, ScreenContext};
use crate::tui::screens::review::ReviewScreen;
use crate::tui::screens::value_menu::{NextStep, ValueChoice, value_menu};
use crate::view::Tone;

/// Why secrets get new values.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Urgency {
    Routine,
    /// The old values have leaked.
    Emergency,
}

/// The secrets that get new values, and the values that have been typed so far.
#[derive(Clone)]
pub struct NewValues {
    secrets: Vec<SecretSelector>,
    urgency: Urgency,
    typed: EnteredValues,
}

/// What a dialog about a new rotation asks for.
#[derive(Clone)]
pub enum SecretPrompt {
    /// Which key of a JSON secret gets a new value. This is the choice of one of them.
    JsonKey(NewValues),
    /// Where the values come from.
    Source(NewValues, ValueChoice),
    /// The first value that has not been typed yet.
    Value(NewValues),
    /// The new name of one secret, or the new path of several.
    NewName(Vec<SecretName>),
}

impl NewValues {
    /// Returns the request that reviews the plan in which each value comes from `source`.
    fn review(self, source: &ValueSource, cx: &ScreenContext) -> AppRequest {
        let mut plan = Plan::clone(&cx.context.defaults);
        plan.emergency |= self.urgency == Urgency::Emergency;
        for secret in &self.secrets {
            plan.entry(&secret.to_string()).value = Some(source.clone());
        }
        review_for_all_users(plan, self.typed, cx)
    }

    fn next_to_type(&self) -> Option<String> {
        let mut labels = self.secrets.iter().map(ToString::to_string);
        labels.find(|label| !self.typed.contains_key(label))
    }
}

impl ConsoleScreen {
    /// Asks where the new values of the selected secrets, or of the current one, come from.
    pub(super) fn ask_how_to_rotate_chosen(
        &mut self,
        urgency: Urgency,
        cx: &ScreenContext,
    ) -> AppRequest {
        let chosen = self.secrets.chosen().into_iter().cloned().map(SecretSelector::from);
        self.ask_how_to_rotate(chosen.collect(), urgency, cx)
    }

    /// Asks where the new values of `secrets` come from. For a JSON secret, it first asks for the
    /// key to change.
    pub(super) fn ask_how_to_rotate(
        &mut self,
        secrets: Vec<SecretSelector>,
        urgency: Urgency,
        cx: &ScreenContext,
    ) -> AppRequest {
        let catalog = &self.secrets.catalog;
        let has_no_reader =
            |secret: &SecretSelector| catalog.uses(&secret.name).is_some_and(<[_]>::is_empty);
        let values = NewValues { secrets, urgency, typed: EnteredValues::new() };
        if values.secrets.iter().any(has_no_reader) {
            // The planner explains why this cannot work, before anyone has typed a value for it.
            return values.review(&ValueSource::Prompt, cx);
        }
        let dialog = self.json_key_menu(&values).unwrap_or_else(|| self.source_menu(&values));
        self.ask(dialog)
    }

    /// Returns the menu of the keys in use, if `values` is for one whole secret that has such keys.
    fn json_key_menu(&self, values: &NewValues) -> Option<Dialog<ConsolePrompt>> {
        let [SecretSelector { name, json_key: None }] = &values.secrets[..] else { return None };
        let uses = self.secrets.catalog.uses(name)?;
        let keys: BTreeSet<_> = uses.iter().filter_map(|used| used.json_key.as_ref()).collect();
        let entry = |label: String, keys: &[&String]| {
            let select = |key: &&String| SecretSelector {
                name: name.clone(),
                json_key: Some(key.to_string()),
            };
            let values = NewValues { secrets: keys.iter().map(select).collect(), ..values.clone() };
            (label, ConsolePrompt::Secret(SecretPrompt::JsonKey(values)))
        };
        let mut entries: Vec<_> = keys.iter().map(|key| entry(key.to_string(), &[key])).collect();
        if keys.len() > 1 {
            entries.push(entry("All of these".into(), &Vec::from_iter(keys)));
        }
        let text = format!("{name} contains JSON. Its other keys keep their values.");
        let lines = vec![Tone::Plain.line(text)];
        (!entries.is_empty()).then(|| Dialog::menu("Which key gets a new value?", lines, entries))
    }

    fn source_menu(&self, values: &NewValues) -> Dialog<ConsolePrompt> {
        let mut lines = vec![Tone::Heading.line(list(&values.secrets))];
        let title = match values.urgency {
            Urgency::Routine => "Where does the new value come from?",
            Urgency::Emergency => {
                lines.push(Tone::Warning.line(
                    "An emergency rotation runs even if a service is unhealthy, never rolls back \
                     by itself, and keeps no copy of the old value.",
                ));
                "Replace a leaked value: where does the new one come from?"
            }
        };
        let prompt = |choice| ConsolePrompt::Secret(SecretPrompt::Source(values.clone(), choice));
        value_menu(title, lines, values.secrets.len(), prompt)
    }

    /// Asks for the new name of the current secret, or the new path of the selected ones.
    pub(super) fn ask_for_new_name(&mut self) -> AppRequest {
        let names: Vec<_> = self.secrets.chosen().into_iter().cloned().collect();
        let (text, initial) = if let [name] = &names[..] {
            (format!("Enter the new name for {name}. The value stays the same."), name.to_string())
        } else {
            let (secrets, path) = (count(names.len(), "secret"), common_path(&names));
            (format!("Enter the new path for {secrets} under {path}. No value changes."), path)
        };
        let prompt = ConsolePrompt::Secret(SecretPrompt::NewName(names));
        self.ask(Dialog::ask("Rename", &text, &initial, prompt))
    }

    /// Acts on an entry of a menu.
    pub(super) fn handle_secret_choice(
        &mut self,
        prompt: SecretPrompt,
        cx: &ScreenContext,
    ) -> AppRequest {
        match prompt {
            SecretPrompt::JsonKey(values) => self.ask(self.source_menu(&values)),
            SecretPrompt::Source(values, choice) => {
                let details = ConsolePrompt::Secret(SecretPrompt::Source(values.clone(), choice));
                match choice.next_step(details) {
                    NextStep::Use(source) => self.use_source(values, &source, cx),
                    NextStep::Ask(dialog) => self.ask(*dialog),
                }
            }
            SecretPrompt::Value(_) | SecretPrompt::NewName(_) => AppRequest::Nothing,
        }
    }

    /// Acts on typed text that is no secret.
    pub(super) fn handle_secret_text(
        &mut self,
        prompt: SecretPrompt,
        text: &str,
        cx: &ScreenContext,
    ) -> Result<AppRequest, Problem> {
        match prompt {
            SecretPrompt::Source(values, choice) => {
                Ok(self.use_source(values, &choice.parse(text)?, cx))
            }
            SecretPrompt::NewName(names) => {
                let plan =
                    Plan { renames: renames(&names, text)?, ..Plan::clone(&cx.context.defaults) };
                Ok(review_for_all_users(plan, EnteredValues::new(), cx))
            }
            SecretPrompt::JsonKey(_) | SecretPrompt::Value(_) => Ok(AppRequest::Nothing),
        }
    }

    /// Stores a typed value, and asks for the next one if there is one.
    pub(super) fn handle_typed_value(
        &mut self,
        prompt: SecretPrompt,
        value: SecretValue,
        cx: &ScreenContext,
    ) -> Result<AppRequest, Problem> {
        let SecretPrompt::Value(mut values) = prompt else { return Ok(AppRequest::Nothing) };
        if let Some(label) = values.next_to_type() {
            value.validate(&label, Self::largest_tier_of(&label))?;
            values.typed.insert(label, value);
        }
        Ok(self.use_source(values, &ValueSource::Prompt, cx))
    }

    /// Returns the largest tier that the secret `label` can get. The preflight checks its real one.
    fn largest_tier_of(label: &str) -> Tier {
        if label.starts_with('/') { Tier::Advanced } else { Tier::Secret }
    }

    /// Plans the rotation. Values are asked for first: a prompt that appeared only after the search
    /// for readers could miss the first characters of an operator who has started to type.
    fn use_source(
        &mut self,
        values: NewValues,
        source: &ValueSource,
        cx: &ScreenContext,
    ) -> AppRequest {
        if *source == ValueSource::Prompt
            && let Some(label) = values.next_to_type()
        {
            let prompt = ConsolePrompt::Secret(SecretPrompt::Value(values));
            return self.ask(Dialog::secret(&label, prompt));
        }
        values.review(source, cx)
    }
}

/// Returns the renames that give one of `names` the name `text`, or several the path `text`.
fn renames(names: &[SecretName], text: &str) -> Result<Vec<Rename>, Problem> {
    let rule = match names {
        [old] => Rename::One { old: old.clone(), new: SecretName::parse(text)? },
        _ => Rename::parse(&common_path(names), &format!("{}/", text.trim_end_matches('/')))?,
    };
    let rename = |old: &SecretName| match Rename::apply(std::slice::from_ref(&rule), old) {
        Some(new) => Ok(Rename::One { old: old.clone(), new: new? }),
        None => Err(ErrorKind::Input
            .problem(format!("{old} shares no path with the other secrets"))
            .next("Rename it on its own.")),
    };
    names.iter().map(rename).collect()
}

fn review_for_all_users(plan: Plan, values: EnteredValues, cx: &ScreenContext) -> AppRequest {
    ReviewScreen::open(cx, async move |context| {
        context.propose(context.add_users_of_secrets(plan).await?, values).await
    })
}
