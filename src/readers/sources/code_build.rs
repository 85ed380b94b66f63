//! Finds the CodeBuild projects that reference secrets.

use std::collections::BTreeMap;

use async_trait::async_trait;
use aws_sdk_codebuild::Client;
use aws_sdk_codebuild::types::{EnvironmentVariableType, Project, SourceAuthType};
use serde::Deserialize;

use crate::aws::{AwsError, Operation, PartialResult, Quota};
use crate::domain::{Mentions, ReaderKind, SearchArea};
use crate::readers::scan::Scan;
use crate::readers::source::{Findings, ReaderSource};

const QUOTA: Quota = Quota::Named { name: "projects", per_second: 10, burst: 10 };
const LIST: Operation = Operation::read("codebuild:ListProjects", QUOTA);
const GET: Operation = Operation::read("codebuild:BatchGetProjects", QUOTA);
const PROJECTS_PER_CALL: usize = 100;

/// The part of a buildspec that references secrets.
#[derive(Deserialize)]
struct BuildSpec {
    env: Option<BuildSpecEnv>,
}

/// The references in a buildspec, by variable.
#[derive(Default, Deserialize)]
#[serde(rename_all = "kebab-case")]
struct BuildSpecEnv {
    parameter_store: Option<BTreeMap<String, String>>,
    secrets_manager: Option<BTreeMap<String, String>>,
}

/// The settings of each project, including a buildspec that is stored in the project itself.
pub struct Projects;

#[async_trait]
impl ReaderSource for Projects {
    fn area(&self) -> SearchArea {
        SearchArea::CodeBuildProjects
    }

    fn actions(&self) -> &'static [&'static str] {
        &[LIST.action, GET.action]
    }

    async fn scan(&self, scan: &Scan<'_>) -> Result<Findings, AwsError> {
        let (client, caller) = &scan.aws.read_only_client(Client::new);
        let send = |token| client.list_projects().set_next_token(token).send();
        let names =
            caller.paginate(LIST, "", send, |page| (page.projects, page.next_token)).await?;
        let batches = names.chunks(PROJECTS_PER_CALL).map(|batch| async move {
            let send = || client.batch_get_projects().set_names(Some(batch.to_vec())).send();
            let reply = caller.call(GET, "", send).await?;
            let summaries: Vec<_> =
                reply.projects().iter().filter_map(|project| summarize(scan, project)).collect();
            if summaries.len() + reply.projects_not_found().len() < batch.len() {
                return Err(AwsError::incomplete_reply(GET.action, ""));
            }
            Ok(summaries)
        });
        let summaries = PartialResult::gather(batches.collect()).await;
        Ok(Findings::of(summaries, |findings, (name, mentions)| {
            findings.add(ReaderKind::Resource { area: self.area(), name }, mentions);
        }))
    }
}

/// Returns the name of a project and what it references, or `None` if it is incomplete.
fn summarize(scan: &Scan, project: &Project) -> Option<(String, Mentions)> {
    let environment = project.environment()?;
    let mut mentions = Mentions::default();
    let mut plain_variables = Vec::new();
    for variable in environment.environment_variables() {
        let (name, value) = (variable.name(), variable.value());
        match variable.r#type() {
            Some(EnvironmentVariableType::ParameterStore) => {
                scan.add_parameter(&mut mentions, Some(name), value);
            }
            Some(EnvironmentVariableType::SecretsManager) => {
                scan.add_secret(&mut mentions, Some(name), value);
            }
            _ => plain_variables.push((name, value)),
        }
    }
    if let Some(registry) = environment.registry_credential() {
        scan.add_secret(&mut mentions, None, registry.credential());
    }
    let mut build_specs = Vec::new();
    for source in project.source().into_iter().chain(project.secondary_sources()) {
        let auth = source.auth().filter(|auth| auth.r#type == SourceAuthType::SecretsManager);
        if let Some(id) = auth.and_then(|auth| auth.resource()) {
            scan.add_secret(&mut mentions, None, id);
        }
        // Any other text is the path of a file.
        build_specs.extend(source.buildspec().filter(|text| text.contains(['\n', '\r', '{'])));
    }
    for text in &build_specs {
        add_build_spec(scan, &mut mentions, text);
    }
    mentions.add_words(&plain_variables, &build_specs);
    Some((project.name()?.into(), mentions))
}

/// Adds the references in a buildspec, which is YAML or JSON.
fn add_build_spec(scan: &Scan, mentions: &mut Mentions, text: &str) {
    let Ok(BuildSpec { env }) = serde_saphyr::from_str(text) else {
        return mentions.add_unrecognized(Some("the buildspec".into()), text);
    };
    let BuildSpecEnv { parameter_store, secrets_manager } = env.unwrap_or_default();
    for (variable, name) in parameter_store.iter().flatten() {
        scan.add_parameter(mentions, Some(variable), name);
    }
    for (variable, id) in secrets_manager.iter().flatten() {
        scan.add_secret(mentions, Some(variable), id);
    }
}
