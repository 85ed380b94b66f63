"""A service with two parameters. The tests edit the four constants, as an operator would."""

import json
from typing import Any

import pulumi

PATH = "/old/api"
RETAIN_ON_DELETE = False
IMPORTS: dict[str, str] = {}
IGNORED_CHANGES: dict[str, list[str]] = {}


def resource(kind: str, name: str, inputs: dict[str, Any]) -> Any:
    urn = f"urn:pulumi:{pulumi.get_stack()}::shop::{kind}::{name}"
    options = pulumi.ResourceOptions(
        retain_on_delete=RETAIN_ON_DELETE and not kind.endswith("Service"),
        import_=IMPORTS.get(urn),
        ignore_changes=IGNORED_CHANGES.get(urn),
    )
    return pulumi.CustomResource(kind, name, {**inputs, "arn": None}, options)


def parameter(variable: str) -> Any:
    inputs = {
        "name": f"{PATH}/{variable.lower()}",
        "type": "SecureString",
        "value": pulumi.Output.secret(f"marker-{variable}"),
    }
    return resource("aws:ssm/parameter:Parameter", variable.lower(), inputs)


def containers(arns: dict[str, str]) -> str:
    container = {
        "name": "app",
        "image": "app:1",
        "memory": 128,
        "essential": True,
        "healthCheck": {"command": ["CMD", "true"], "interval": 5, "retries": 3, "timeout": 2},
        "secrets": [{"name": name, "valueFrom": arns[name]} for name in sorted(arns)],
    }
    return json.dumps([container], sort_keys=True)


parameter_arns = {variable: parameter(variable).arn for variable in ("API_KEY", "DB_PASSWORD")}
task_definition = resource(
    "aws:ecs/taskDefinition:TaskDefinition",
    "api",
    {
        "family": "api",
        "executionRoleArn": "arn:aws:iam::123456789012:role/execution",
        "containerDefinitions": pulumi.Output.all(**parameter_arns).apply(containers),
    },
)
resource(
    "aws:ecs/service:Service",
    "api",
    {"cluster": "prod", "name": "api", "taskDefinition": task_definition.arn},
)
