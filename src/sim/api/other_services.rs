//! Operations on state machines, Batch job definitions, CodeBuild projects, pipes and Lambda
//! functions. They are stored as they were created, and never run.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::error::{ApiError, ApiResult};
use super::json::{PageSize, paginate, required_str, string_list, without_nulls};
use crate::sim::account::Account;
use crate::sim::merge::merge;

const PAGE_OF_100: PageSize = PageSize { default: 100, max: 100 };

/// Stores `input` with the `added` fields under `name`, and returns the result.
fn store(
    resources: &mut BTreeMap<String, Value>,
    name: &str,
    input: &Value,
    added: Value,
) -> Value {
    let mut resource = input.clone();
    merge(&mut resource, &added);
    resources.insert(name.into(), resource.clone());
    resource
}

/// Returns only the `fields` of each resource, as a listing does.
fn summaries(resources: &BTreeMap<String, Value>, fields: &[&str]) -> Vec<Value> {
    let summary = |it: &Value| fields.iter().map(|&field| (field, it[field].clone())).collect();
    resources.values().map(summary).map(without_nulls).collect()
}

/// Returns what follows the last colon or slash of an ARN.
fn name_in<'a>(input: &'a Value, field: &str) -> ApiResult<&'a str> {
    Ok(required_str(input, field)?.rsplit([':', '/']).next().unwrap_or_default())
}

/// Handles CreateStateMachine.
pub fn create_state_machine(account: &mut Account, input: &Value) -> ApiResult {
    let name = required_str(input, "name")?;
    serde_json::from_str::<Value>(required_str(input, "definition")?)
        .map_err(|_| ApiError::new("InvalidDefinition", "The definition is not JSON."))?;
    let arn = account.resources.arn("states", &format!("stateMachine:{name}"));
    let added =
        json!({"stateMachineArn": arn, "type": "STANDARD", "creationDate": account.now / 1000});
    Ok(store(&mut account.other_workloads.state_machines, name, input, added))
}

/// Handles DeleteStateMachine.
pub fn delete_state_machine(account: &mut Account, input: &Value) -> ApiResult {
    account.other_workloads.state_machines.remove(name_in(input, "stateMachineArn")?);
    Ok(json!({}))
}

/// Handles ListStateMachines.
pub fn list_state_machines(account: &mut Account, input: &Value) -> ApiResult {
    let fields = ["name", "stateMachineArn", "type", "creationDate"];
    let machines = summaries(&account.other_workloads.state_machines, &fields);
    paginate(input, "stateMachines", machines, PageSize { default: 100, max: 1000 })
}

/// Handles DescribeStateMachine.
pub fn describe_state_machine(account: &mut Account, input: &Value) -> ApiResult {
    let machine = account.other_workloads.state_machines.get(name_in(input, "stateMachineArn")?);
    machine.cloned().ok_or(ApiError::new("StateMachineDoesNotExist", "No such state machine."))
}

/// Handles RegisterJobDefinition.
pub fn register_job_definition(account: &mut Account, input: &Value) -> ApiResult {
    let name = required_str(input, "jobDefinitionName")?;
    let definitions = &mut account.other_workloads.job_definitions;
    let revision = definitions.values().filter(|it| it["jobDefinitionName"] == name).count() + 1;
    let key = format!("{name}:{revision}");
    let arn = account.resources.arn("batch", &format!("job-definition/{key}"));
    let added = json!({"jobDefinitionArn": arn, "revision": revision, "status": "ACTIVE"});
    Ok(store(definitions, &key, input, added))
}

/// Handles DeregisterJobDefinition.
pub fn deregister_job_definition(account: &mut Account, input: &Value) -> ApiResult {
    let key = required_str(input, "jobDefinition")?.rsplit('/').next().unwrap_or_default();
    if let Some(definition) = account.other_workloads.job_definitions.get_mut(key) {
        definition["status"] = json!("INACTIVE");
    }
    Ok(json!({}))
}

/// Handles DescribeJobDefinitions.
pub fn describe_job_definitions(account: &mut Account, input: &Value) -> ApiResult {
    let definitions = account.other_workloads.job_definitions.values();
    let listed =
        definitions.filter(|it| input["status"].is_null() || it["status"] == input["status"]);
    paginate(input, "jobDefinitions", listed.cloned().collect(), PAGE_OF_100)
}

/// Handles CreateProject.
pub fn create_project(account: &mut Account, input: &Value) -> ApiResult {
    let name = required_str(input, "name")?;
    let added = json!({"arn": account.resources.arn("codebuild", &format!("project/{name}"))});
    Ok(json!({"project": store(&mut account.other_workloads.projects, name, input, added)}))
}

/// Handles DeleteProject.
pub fn delete_project(account: &mut Account, input: &Value) -> ApiResult {
    account.other_workloads.projects.remove(required_str(input, "name")?);
    Ok(json!({}))
}

/// Handles ListProjects.
pub fn list_projects(account: &mut Account, input: &Value) -> ApiResult {
    let names = account.other_workloads.projects.keys().map(|name| json!(name));
    paginate(input, "projects", names.collect(), PAGE_OF_100)
}

/// Handles BatchGetProjects.
pub fn get_projects(account: &mut Account, input: &Value) -> ApiResult {
    let projects = &account.other_workloads.projects;
    let (found, missing): (Vec<_>, Vec<_>) = string_list(input, "names", 100)?
        .into_iter()
        .partition(|name| projects.contains_key(*name));
    let found: Vec<_> = found.into_iter().map(|name| &projects[name]).collect();
    Ok(json!({"projects": found, "projectsNotFound": missing}))
}

/// Handles CreatePipe.
pub fn create_pipe(account: &mut Account, input: &Value) -> ApiResult {
    let name = required_str(input, "Name")?;
    required_str(input, "Target")?;
    let arn = account.resources.arn("pipes", &format!("pipe/{name}"));
    let added = json!({"Arn": arn, "CurrentState": "RUNNING"});
    Ok(store(&mut account.other_workloads.pipes, name, input, added))
}

fn no_such_pipe() -> ApiError {
    ApiError::new("NotFoundException", "No such pipe.")
}

/// Handles DeletePipe.
pub fn delete_pipe(account: &mut Account, input: &Value) -> ApiResult {
    account.other_workloads.pipes.remove(required_str(input, "Name")?).ok_or_else(no_such_pipe)
}

/// Handles ListPipes.
pub fn list_pipes(account: &mut Account, input: &Value) -> ApiResult {
    let fields = ["Name", "Arn", "CurrentState", "Source", "Target"];
    let paging = json!({"MaxResults": input["Limit"], "NextToken": input["NextToken"]});
    paginate(&paging, "Pipes", summaries(&account.other_workloads.pipes, &fields), PAGE_OF_100)
}

/// Handles DescribePipe.
pub fn describe_pipe(account: &mut Account, input: &Value) -> ApiResult {
    account
        .other_workloads
        .pipes
        .get(required_str(input, "Name")?)
        .cloned()
        .ok_or_else(no_such_pipe)
}

/// Handles CreateFunction.
pub fn create_function(account: &mut Account, input: &Value) -> ApiResult {
    let name = required_str(input, "FunctionName")?;
    let arn = account.resources.arn("lambda", &format!("function:{name}"));
    Ok(store(&mut account.other_workloads.functions, name, input, json!({"FunctionArn": arn})))
}

/// Handles DeleteFunction.
pub fn delete_function(account: &mut Account, input: &Value) -> ApiResult {
    account.other_workloads.functions.remove(name_in(input, "FunctionName")?);
    Ok(json!({}))
}

/// Handles ListFunctions, which returns at most 50 whatever is asked for.
pub fn list_functions(account: &mut Account, input: &Value) -> ApiResult {
    let fields = ["FunctionName", "FunctionArn", "Role", "Environment"];
    let functions = summaries(&account.other_workloads.functions, &fields);
    let paging = json!({"NextToken": input["Marker"]});
    let page = paginate(&paging, "Functions", functions, PageSize { default: 50, max: 50 })?;
    Ok(without_nulls(json!({"Functions": page["Functions"], "NextMarker": page["NextToken"]})))
}
