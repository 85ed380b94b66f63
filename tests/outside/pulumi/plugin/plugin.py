"""A stand-in for Pulumi's AWS plugin, which is in no package registry.

It speaks the engine's gRPC protocol. Like the real plugin, it deletes a resource that has a fixed
name before it replaces it.
"""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import grpc
from google.protobuf.empty_pb2 import Empty
from google.protobuf.json_format import MessageToDict
from google.protobuf.struct_pb2 import Struct
from pulumi.runtime.proto import plugin_pb2, provider_pb2, provider_pb2_grpc
from resources import RESOURCE_TYPES, Properties, ResourceType


def type_of(urn: str) -> ResourceType:
    return RESOURCE_TYPES[urn.split("::")[2].split("$")[-1]]


def to_struct(properties: Properties) -> Struct:
    struct = Struct()
    struct.update(properties)
    return struct


class Provider(provider_pb2_grpc.ResourceProviderServicer):
    def GetPluginInfo(self, request: Any, context: Any) -> Any:
        return plugin_pb2.PluginInfo(version="6.0.0")

    def Configure(self, request: Any, context: Any) -> Any:
        return provider_pb2.ConfigureResponse()

    def Check(self, request: Any, context: Any) -> Any:
        return provider_pb2.CheckResponse(inputs=request.news)

    def Diff(self, request: Any, context: Any) -> Any:
        resource_type = type_of(request.urn)
        old = MessageToDict(request.olds)
        new = MessageToDict(request.news)
        changed = [key for key in resource_type.inputs if old.get(key) != new.get(key)]
        replacing = [key for key in changed if key in resource_type.replaced_by]
        response = provider_pb2.DiffResponse
        return response(
            changes=response.DIFF_SOME if changed else response.DIFF_NONE,
            diffs=changed,
            replaces=replacing,
            deleteBeforeReplace=bool(replacing) and "name" in new,
        )

    def Create(self, request: Any, context: Any) -> Any:
        resource_type = type_of(request.urn)
        resource_id = resource_type.create(MessageToDict(request.properties))
        outputs = resource_type.read(resource_id)
        return provider_pb2.CreateResponse(id=resource_id, properties=to_struct(outputs))

    def Read(self, request: Any, context: Any) -> Any:
        resource_type = type_of(request.urn)
        outputs = resource_type.read(request.id)
        inputs = {key: outputs[key] for key in resource_type.inputs}
        return provider_pb2.ReadResponse(
            id=request.id, properties=to_struct(outputs), inputs=to_struct(inputs)
        )

    def Update(self, request: Any, context: Any) -> Any:
        resource_type = type_of(request.urn)
        resource_type.update(MessageToDict(request.news))
        return provider_pb2.UpdateResponse(properties=to_struct(resource_type.read(request.id)))

    def Delete(self, request: Any, context: Any) -> Any:
        type_of(request.urn).delete(MessageToDict(request.properties))
        return Empty()


def main() -> None:
    server = grpc.server(ThreadPoolExecutor())
    provider_pb2_grpc.add_ResourceProviderServicer_to_server(Provider(), server)
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    print(port, flush=True)
    server.wait_for_termination()


if __name__ == "__main__":
    main()
