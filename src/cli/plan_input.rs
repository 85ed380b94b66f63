//! Builds one plan from the config file, a plan file, the flags and a values file.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{self, Path, PathBuf};

use super::Host;
use super::args::PlanArgs;
use super::value_issues::ValueIssues;
use crate::domain::iac::IacPlan;
use crate::domain::text::list_all;
use crate::domain::{ErrorKind, Plan, Problem, Rename, SecretEntry, SecretName, ValueSource};
use crate::input::plan::{Config, PlanFile, settings_for_display};
use crate::input::{ValuesFile, is_standard_input, read_iac_plan};
use crate::plan::EnteredValues;
use crate::report::json::SettingJson;

/// What the operator asked for, before it is checked against AWS.
pub struct PlanInput {
    /// The plan, with the flags applied.
    pub plan: Plan,
    /// The Terraform plan or the Pulumi preview that the plan is to be completed from.
    pub iac_plan: Option<IacPlan>,
    /// The secret values from the values file.
    pub values: EnteredValues,
    /// What is wrong with individual keys of the values file.
    pub value_issues: ValueIssues,
    /// Warnings about the input.
    pub warnings: Vec<String>,
    /// Each setting of the plan and where it was set. Empty if no file contributed to the plan.
    pub settings: Vec<SettingJson>,
}

impl PlanArgs {
    /// Reads the plan file and the values file, if any, and applies these flags to the plan.
    pub fn to_plan_input(&self, host: &Host) -> Result<PlanInput, Problem> {
        host.interrupts.exit_if_interrupted_during(|| self.read_input(&host.config))
    }

    /// Reads the input as [`Self::to_plan_input`] does, but without watching for signals.
    pub fn read_input(&self, config: &Config) -> Result<PlanInput, Problem> {
        let from_files =
            config.load_plan(self.file.as_deref(), self.services.cluster.as_deref())?;
        let mut plan = self.apply_plan_flags(from_files.plan.clone())?;
        if !self.services.service.is_empty() {
            plan.services = self.services.parse_all(from_files.cluster.as_deref())?;
        }
        let set_by_flag = self.apply_variable_flags(&mut plan)?;
        let iac_plan = self.read_iac_plan(&plan)?;
        let values_file = match &plan.values_file {
            Some(path) => ValuesFile::read(path)?,
            None => ValuesFile::default(),
        };
        let warnings = self.apply_values_file(&mut plan, &values_file, &set_by_flag)?;
        let value_issues = ValueIssues { issues: values_file.issues, only_known: plan.only_known };

        let settings = describe_settings(&plan, &from_files);
        let values = values_file.values;
        Ok(PlanInput { plan, iac_plan, values, value_issues, warnings, settings })
    }

    fn read_iac_plan(&self, plan: &Plan) -> Result<Option<IacPlan>, Problem> {
        let Some(path) = &self.from_plan else { return Ok(None) };
        if is_standard_input(path) && plan.values_file.as_deref().is_some_and(is_standard_input) {
            return Err(ErrorKind::Input
                .problem("--from-plan and --values cannot both read standard input")
                .next("Pass one of them as a file."));
        }
        read_iac_plan(path).map(Some)
    }

    /// Applies the flags that concern the whole plan.
    fn apply_plan_flags(&self, plan: Plan) -> Result<Plan, Problem> {
        let mut plan = self.settings.apply_to(plan)?;
        plan.rules.extend(self.rule.iter().cloned());
        plan.schedules.extend(self.schedule.iter().cloned());
        plan.include_readers |= self.include_readers;
        plan.use_existing |= self.use_existing;
        plan.only_known |= self.only_known;
        plan.skip_if_already_applied =
            self.file.is_some() && !self.rotate_again && self.set.is_empty();
        if let Some(path) = &self.values {
            let path =
                if is_standard_input(path) { path.clone() } else { current_dir().join(path) };
            plan.values_file = Some(path);
        }

        let mut renames = Vec::new();
        for (old, new) in split_pairs("rename", "OLD=NEW", &self.rename)? {
            renames.push(Rename::parse(old, new)?);
        }
        // A flag replaces the plan's rename of the same old name.
        plan.renames
            .retain(|from_file| renames.iter().all(|flag| flag.old_side() != from_file.old_side()));
        plan.renames.extend(renames);
        Ok(plan)
    }

    /// Applies the flags that concern one variable each. Returns the variables given to `--set`.
    fn apply_variable_flags(&self, plan: &mut Plan) -> Result<BTreeSet<String>, Problem> {
        // The flags are collected in a plan of their own, so that they are validated together.
        let mut flags = Plan::default();
        let mut set_by_flag = BTreeSet::new();
        let assignments = split_pairs("set", "VAR=SOURCE", &self.set)?;
        for (index, (variable, source)) in assignments.into_iter().enumerate() {
            let source = parse_value_source(source, &format!("--set argument {}", index + 1))?;
            let earlier_source = flags.entry(variable).value.replace(source.clone());
            if earlier_source.is_some_and(|earlier| earlier != source) {
                return Err(ErrorKind::Input
                    .problem(format!("{variable} is set twice"))
                    .next("Remove one of the two --set flags."));
            }
            set_by_flag.insert(variable.to_owned());
        }
        for (variable, name) in split_pairs("new-name", "VAR=NAME", &self.new_name)? {
            flags.entry(variable).name = Some(SecretName::parse(name)?);
        }
        for (variable, key) in split_pairs("kms-key", "VAR=KEY", &self.kms_key)? {
            flags.entry(variable).kms_key = Some(key.trim().into());
        }
        for (variable, name) in split_pairs("reference", "VAR=NAME", &self.reference)? {
            flags.entry(variable).existing_secret = Some(SecretName::parse(name)?);
        }
        for variable in &self.remove {
            flags.entry(variable).remove = true;
        }

        for from_flags in flags.secrets {
            from_flags.validate()?;
            let entry = plan.entry(&from_flags.label());
            *entry = merge_entry(entry, from_flags);
        }
        Ok(set_by_flag)
    }

    /// Makes the values file the source of each variable that it contains. Returns a warning for
    /// each source that this replaces.
    fn apply_values_file(
        &self,
        plan: &mut Plan,
        file: &ValuesFile,
        set_by_flag: &BTreeSet<String>,
    ) -> Result<Vec<String>, Problem> {
        let mut warnings = Vec::new();
        let mut set_twice = Vec::new();
        for (variable, replaced_source) in plan.use_values_file(file.keys()) {
            // `--values` overrides a source in the plan file. Any other overlap is ambiguous.
            if self.values.is_none() || set_by_flag.contains(variable) {
                set_twice.push(variable);
            }
            warnings.push(format!(
                "{variable} gets its value from --values instead of the plan's source, \
                 {replaced_source}."
            ));
        }
        if set_twice.is_empty() {
            return Ok(warnings);
        }
        let summary = match set_twice[..] {
            [variable] => format!("{variable} is set twice: it is also in the values file"),
            _ => format!("{} are set twice: they are also in the values file", list_all(set_twice)),
        };
        Err(ErrorKind::Input.problem(summary).next("Remove one of the two."))
    }
}

/// Returns each setting of the final `plan` and where it was set. Returns nothing if no file
/// contributed to the plan.
fn describe_settings(plan: &Plan, from_files: &PlanFile) -> Vec<SettingJson> {
    if from_files.origins.is_empty() {
        return Vec::new();
    }
    let file_settings: BTreeMap<_, _> =
        settings_for_display(&from_files.plan).into_iter().collect();
    let mut settings = Vec::new();
    for (setting_key, value) in settings_for_display(plan) {
        let origin = match from_files.origins.get(&setting_key) {
            Some(location) if file_settings.get(&setting_key) == Some(&value) => location.clone(),
            _ => "command line".into(),
        };
        let (section, key) = setting_key;
        let key = if section.is_empty() { key } else { format!("{section}.{key}") };
        settings.push(SettingJson { key, value: value.to_string(), origin });
    }
    settings
}

/// Returns the entry for a variable after its flags have been applied to the plan file's entry.
///
/// Flags that create a secret add to the entry. `--reference` and `--remove` replace it.
fn merge_entry(from_file: &SecretEntry, from_flags: SecretEntry) -> SecretEntry {
    let mut merged = SecretEntry { retain: from_file.retain, ..from_flags };
    if merged.writes_secret() {
        merged.value = merged.value.or(from_file.value.clone());
        merged.name = merged.name.or(from_file.name.clone());
        merged.kms_key = merged.kms_key.or(from_file.kms_key.clone());
    }
    merged
}

/// Parses the source in the flag that `argument` describes.
pub fn parse_value_source(source: &str, argument: &str) -> Result<ValueSource, Problem> {
    ValueSource::parse(source, &current_dir()).map_err(|error| {
        ErrorKind::Input
            .problem(format!("{argument} has no valid value source"))
            .because(error.to_string())
            .next(
                "Never pass a secret value as an argument. If you typed one, it is now in your \
                 shell history.",
            )
    })
}

/// Returns the current folder. The journal stores absolute paths, so that a rotation can be
/// resumed from another folder.
fn current_dir() -> PathBuf {
    path::absolute(".").unwrap_or_else(|_| Path::new(".").into())
}

/// Splits each of the `arguments` of `--flag` at its first `=`.
///
/// The error identifies an argument by its position, because its text may be a secret value.
fn split_pairs<'a>(
    flag: &str,
    syntax: &str,
    arguments: &'a [String],
) -> Result<Vec<(&'a str, &'a str)>, Problem> {
    let mut pairs = Vec::new();
    for (index, argument) in arguments.iter().enumerate() {
        let Some((left, right)) = argument.split_once('=') else {
            return Err(ErrorKind::Input
                .problem(format!("--{flag} number {} has no = sign", index + 1))
                .next(format!("Write it as --{flag} {syntax}.")));
        };
        pairs.push((left.trim(), right));
    }
    Ok(pairs)
}
