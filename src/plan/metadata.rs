//! Reads the tags of secrets and services, and finds the infrastructure tools that manage them.

use std::collections::BTreeMap;

use futures::future::join_all;

use crate::aws::concurrently;
use crate::context::Context;
use crate::domain::{IacTool, Metadata, Problem, SecretName, ServiceRef, without_aws_tags};

/// The metadata of several secrets, such as their KMS key and tier, by name.
pub type MetadataByName = BTreeMap<SecretName, Metadata>;

/// Reads the tags of `secrets`, and stores those that can be copied in their metadata. Returns the
/// tool that manages each secret, where its tags show one.
pub(super) async fn load_secret_tags(
    context: &Context,
    secrets: &mut MetadataByName,
) -> Result<BTreeMap<String, IacTool>, Problem> {
    let all_tags =
        concurrently(secrets.keys().map(|name| context.progress.track(context.read_tags(name))))
            .await?;
    let mut tools = BTreeMap::new();
    for ((name, metadata), tags) in secrets.iter_mut().zip(all_tags) {
        let Some(tags) = tags else { continue };
        if let Some(tool) = IacTool::from_tags(&tags) {
            tools.insert(name.to_string(), tool);
        }
        metadata.tags = without_aws_tags(tags);
    }
    Ok(tools)
}

/// Returns the tool that manages each of `services`, where its tags can be read and show one.
pub(super) async fn find_service_tools(
    context: &Context,
    services: &[ServiceRef],
) -> Vec<(String, IacTool)> {
    let find_tool = async |service: &ServiceRef| {
        let arn = context.account().arn("ecs", &format!("service/{service}"));
        let tags = context.aws.services.tags(&arn).await.ok()?;
        Some((service.to_string(), IacTool::from_tags(&tags)?))
    };
    let lookups: Vec<_> = services.iter().map(find_tool).collect();
    join_all(lookups).await.into_iter().flatten().collect()
}
