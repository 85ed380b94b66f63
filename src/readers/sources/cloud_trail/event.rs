//! Works out from a CloudTrail record which secrets were read, and by what kind of caller.

use jiff::Timestamp;
use serde_json::Value;

use crate::domain::text::sanitize;
use crate::domain::{
    Account, AgentResemblance, Identity, ReadBy, ReadEvent, ReadTarget, RecentRead, Reference,
};
use crate::readers::sources::json::strings;

/// What ECS is called in a record's user agent or invoking service, in lower case.
const ECS_NAMES: [&str; 5] = [
    "amazon ecs agent",
    "amazon fargate agent",
    "ecs.amazonaws.com",
    "ecs-tasks.amazonaws.com",
    "fargate.amazonaws.com",
];
/// The same for infrastructure tools.
const TOOL_NAMES: [&str; 5] =
    ["terraform/", "opentofu/", "pulumi/", "aws-cdk/", "cloudformation.amazonaws.com"];

/// One CloudTrail record.
pub struct Record {
    pub time: Timestamp,
    json: Value,
}

impl Record {
    /// Parses the JSON of a record. Returns `None` if it is not one.
    pub fn parse(text: &str) -> Option<Self> {
        let json: Value = serde_json::from_str(text).ok()?;
        Some(Self { time: json["eventTime"].as_str()?.parse().ok()?, json })
    }

    /// Returns the read that this records, unless it failed or is another kind of call. `operator`
    /// is who is searching.
    pub fn to_read(&self, operator: &Identity) -> Option<ReadEvent> {
        // A program that was throttled needs the secret as much as one that was not.
        let error = self.text("/errorCode");
        if !error.is_empty() && !error.contains("Throttl") {
            return None;
        }
        let principal = self.principal(&operator.account);
        let by = self.read_by(&principal, operator);
        Some(ReadEvent {
            read: RecentRead { principal, by, at: self.time },
            target: self.target(&operator.account)?,
            resemblance: self.resemblance(),
        })
    }

    fn text(&self, pointer: &str) -> &str {
        self.json.pointer(pointer).and_then(Value::as_str).unwrap_or_default()
    }

    fn target(&self, account: &Account) -> Option<ReadTarget> {
        let request = &self.json["requestParameters"];
        let parse = match self.text("/eventName") {
            "GetParameter" | "GetParameters" => Reference::parse,
            "GetSecretValue" => Reference::parse_secrets_manager_id,
            "GetParametersByPath" => {
                let path = format!("{}/", request["path"].as_str()?.trim_end_matches('/'));
                return Some(ReadTarget::Path { path, is_recursive: request["recursive"] == true });
            }
            _ => return None,
        };
        let fields = strings(request).chain(strings(&self.json["resources"]));
        let references = fields
            .filter(|(field, _)| matches!(*field, "name" | "names" | "secretId" | "ARN"))
            .map(|(_, text)| parse(text, account))
            .filter(|reference| reference.name().is_some());
        let addresses = references.filter_map(|reference| reference.address().cloned());
        let names = addresses.flat_map(|address| address.alias.into_iter().chain([address.name]));
        Some(ReadTarget::Names(names.collect()))
    }

    /// Returns the role or user that made the call, such as `role/api`, or else the AWS service.
    /// One in another account starts with that account's ID.
    fn principal(&self, home: &Account) -> String {
        let account = self.text("/userIdentity/accountId");
        let name = principal_of(self.text("/userIdentity/arn"));
        let parts = match (name, self.text("/userIdentity/invokedBy")) {
            (Some(name), _) if account == home.id || account.is_empty() => name,
            (Some(name), _) => format!("{account}/{name}"),
            (None, "") => format!("account/{account}"),
            (None, service) => service.into(),
        };
        sanitize(&parts)
    }

    /// Returns the name of the role session, which ECS sets to the task's ID.
    fn session_name(&self) -> &str {
        let (_, role_and_session) =
            self.text("/userIdentity/arn").split_once(":assumed-role/").unwrap_or_default();
        role_and_session.rsplit('/').next().unwrap_or_default()
    }

    /// Returns whether the SDK says that it runs in an ECS task, a Lambda function or the like.
    fn is_in_aws_runtime(&self) -> bool {
        let agent = self.text("/userAgent");
        agent.contains("exec-env/") && !agent.contains("exec-env/CloudShell")
    }

    /// Returns the kind of caller. A role that nothing marks as harmless counts as a workload.
    fn read_by(&self, principal: &str, operator: &Identity) -> ReadBy {
        let agent = self.text("/userAgent");
        let client = format!("{agent} {}", self.text("/userIdentity/invokedBy")).to_lowercase();
        let is_named = |names: &[&str]| names.iter().any(|name| client.contains(name));
        // Version 0.1.0 did not put its name in the user agent.
        let is_own_sdk = agent.starts_with("aws-sdk-rust")
            && !self.is_in_aws_runtime()
            && principal_of(&operator.arn).is_some_and(|own| own == principal);
        if is_named(&["app/changeover"]) || is_own_sdk {
            ReadBy::Changeover
        } else if is_named(&ECS_NAMES) {
            ReadBy::Ecs
        } else if is_named(&TOOL_NAMES) {
            ReadBy::InfrastructureTool
        } else if self.is_by_person(principal) {
            ReadBy::Person
        } else if self.text("/userIdentity/type") == "IAMUser" && !self.is_in_aws_runtime() {
            ReadBy::Program
        } else {
            ReadBy::Workload
        }
    }

    fn is_by_person(&self, principal: &str) -> bool {
        let session = &self.json["userIdentity"]["sessionContext"];
        let kind = self.text("/userIdentity/type");
        let is_signed_in = matches!(kind, "Root" | "SAMLUser" | "IdentityCenterUser")
            || principal.contains("role/AWSReservedSSO_")
            || self.session_name().contains('@')
            || self.text("/sessionCredentialFromConsole") == "true"
            || session["attributes"]["mfaAuthenticated"] == "true";
        // The CLI chooses this session name for a profile's role, and for a Kubernetes pod's too.
        let is_profile = self.session_name().starts_with("botocore-session-")
            && session["webIdFederationData"]["federatedProvider"].is_null();
        let is_own_terminal =
            self.text("/userAgent").starts_with("aws-cli/") && (kind == "IAMUser" || is_profile);
        (is_signed_in || is_own_terminal) && !self.is_in_aws_runtime()
    }

    fn resemblance(&self) -> AgentResemblance {
        let session = self.session_name();
        let is_task = session.len() == 32 && session.chars().all(|c| c.is_ascii_hexdigit());
        let is_go_sdk = self.text("/userAgent").starts_with("aws-sdk-go");
        match (self.text("/eventName"), is_task, self.is_in_aws_runtime()) {
            ("GetParameters" | "GetSecretValue", true, false) if is_go_sdk => {
                AgentResemblance::Complete
            }
            ("GetParameters" | "GetSecretValue", true, _) => AgentResemblance::Operation,
            _ => AgentResemblance::None,
        }
    }
}

/// Returns the principal that the ARN of a caller belongs to, without its path or session.
fn principal_of(arn: &str) -> Option<String> {
    let segments: Vec<_> = arn.splitn(6, ':').nth(5)?.split('/').collect();
    Some(match segments[..] {
        ["assumed-role", role, ..] => format!("role/{role}"),
        [kind, .., name] => format!("{kind}/{name}"),
        _ => segments.concat(),
    })
}
