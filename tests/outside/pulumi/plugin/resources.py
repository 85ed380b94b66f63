"""The resource types of the stand-in plugin, and the simulator calls behind them."""

import json
import os
import urllib.error
import urllib.request
from typing import Any

Properties = dict[str, Any]


def call(service: str, operation: str, /, **fields: Any) -> Properties:
    """Calls the simulator, which does not check signatures."""
    endpoint = os.environ["AWS_ENDPOINT_URL"]
    if not endpoint.startswith("http://127.0.0.1:"):
        raise RuntimeError("this plugin works only with a simulator on a loopback port")
    headers = {
        "authorization": f"Credential=dummy/20260101/{os.environ['AWS_REGION']}/{service}/",
        "x-amz-target": f"StandIn.{operation}",
    }
    request = urllib.request.Request(endpoint, json.dumps(fields).encode(), headers)
    try:
        with urllib.request.urlopen(request) as response:
            return dict(json.load(response))
    except urllib.error.HTTPError as error:
        raise RuntimeError(f"{operation}: {error.read().decode()}") from error


class ResourceType:
    """A resource type. `read` returns its outputs, which include its inputs."""

    inputs: tuple[str, ...]
    replaced_by: tuple[str, ...]

    def create(self, inputs: Properties) -> str:
        """Creates the resource, and returns the ID that reads or imports it."""
        raise NotImplementedError

    def read(self, resource_id: str) -> Properties:
        raise NotImplementedError

    def update(self, inputs: Properties) -> None:
        raise NotImplementedError

    def delete(self, outputs: Properties) -> None:
        raise NotImplementedError


class Parameter(ResourceType):
    inputs = ("name", "type", "value")
    replaced_by = ("name",)

    def create(self, inputs: Properties) -> str:
        self.put(inputs, overwrite=False)
        return str(inputs["name"])

    def read(self, resource_id: str) -> Properties:
        found = call("ssm", "GetParameter", Name=resource_id, WithDecryption=True)["Parameter"]
        return {key.lower(): found[key] for key in ("Name", "Type", "Value", "ARN")}

    def update(self, inputs: Properties) -> None:
        self.put(inputs, overwrite=True)

    def delete(self, outputs: Properties) -> None:
        call("ssm", "DeleteParameters", Names=[outputs["name"]])

    def put(self, inputs: Properties, overwrite: bool) -> None:
        fields = {key.capitalize(): inputs[key] for key in self.inputs}
        call("ssm", "PutParameter", Overwrite=overwrite, **fields)


class TaskDefinition(ResourceType):
    inputs = ("family", "executionRoleArn", "containerDefinitions")
    replaced_by = inputs

    def create(self, inputs: Properties) -> str:
        fields = {**inputs, "containerDefinitions": json.loads(inputs["containerDefinitions"])}
        registered = call("ecs", "RegisterTaskDefinition", **fields)["taskDefinition"]
        return str(registered["taskDefinitionArn"])

    def read(self, resource_id: str) -> Properties:
        found = call("ecs", "DescribeTaskDefinition", taskDefinition=resource_id)["taskDefinition"]
        # ECS adds empty fields, which the real plugin also ignores.
        containers = [
            {key: value for key, value in container.items() if value}
            for container in found["containerDefinitions"]
        ]
        return {
            "arn": found["taskDefinitionArn"],
            "family": found["family"],
            "executionRoleArn": found["executionRoleArn"],
            "containerDefinitions": json.dumps(containers, sort_keys=True),
        }

    def delete(self, outputs: Properties) -> None:
        call("ecs", "DeregisterTaskDefinition", taskDefinition=outputs["arn"])


class Service(ResourceType):
    inputs = ("cluster", "name", "taskDefinition")
    replaced_by = ("cluster", "name")

    def create(self, inputs: Properties) -> str:
        created = call("ecs", "CreateService", serviceName=inputs["name"], desiredCount=2, **inputs)
        return str(created["service"]["serviceArn"])

    def read(self, resource_id: str) -> Properties:
        _, cluster, name = resource_id.split("/")
        found = call("ecs", "DescribeServices", cluster=cluster, services=[name])["services"][0]
        return {"cluster": cluster, "name": name, "taskDefinition": found["taskDefinition"]}

    def update(self, inputs: Properties) -> None:
        target = {"cluster": inputs["cluster"], "service": inputs["name"]}
        call("ecs", "UpdateService", taskDefinition=inputs["taskDefinition"], **target)

    def delete(self, outputs: Properties) -> None:
        target = {"cluster": outputs["cluster"], "service": outputs["name"]}
        call("ecs", "DeleteService", force=True, **target)


RESOURCE_TYPES: dict[str, ResourceType] = {
    "aws:ssm/parameter:Parameter": Parameter(),
    "aws:ecs/taskDefinition:TaskDefinition": TaskDefinition(),
    "aws:ecs/service:Service": Service(),
}
