"""Exports profiles with OpenTelemetry's own classes, and prints how each call ended: otlp.py URL GRPC TOKEN [TENANT]"""

import gzip
import json
import sys
import time
import urllib.error
import urllib.request

import grpc
from opentelemetry.proto.collector.profiles.v1development import profiles_service_pb2 as messages
from opentelemetry.proto.collector.profiles.v1development.profiles_service_pb2_grpc import ProfilesServiceStub

URL, GRPC, TOKEN = sys.argv[1:4]
TENANT = [("x-scope-orgid", name) for name in sys.argv[4:]]
STARTED = time.time_ns()


def export_of(service: str, *stacks: int) -> messages.ExportProfilesServiceRequest:
    """A profile for each of `stacks`. Only stack 1 exists."""
    request = messages.ExportProfilesServiceRequest()
    tables = request.dictionary
    tables.string_table.extend(["", "cpu", "nanoseconds", "main", "otel_hot"])
    for table in (tables.function_table, tables.location_table, tables.stack_table, tables.link_table):
        table.add()
    for function, name in enumerate([3, 4], start=1):
        tables.function_table.add(name_strindex=name)
        tables.location_table.add().lines.add(function_index=function)
    tables.stack_table.add(location_indices=[2, 1])
    tables.link_table.add(trace_id=bytes(range(16)), span_id=bytes(range(8)))
    resource = request.resource_profiles.add()
    for key, value in {"service.name": service, "service.version": "2.0", "host.name": "otel-1"}.items():
        resource.resource.attributes.add(key=key).value.string_value = value
    for stack in stacks:
        profile = resource.scope_profiles.add().profiles.add(time_unix_nano=STARTED)
        profile.sample_type.type_strindex, profile.sample_type.unit_strindex = 1, 2
        profile.samples.add(stack_index=stack, values=[30], link_index=1)
        profile.samples.add(stack_index=stack, values=[12])
    return request


def over_http(request: messages.ExportProfilesServiceRequest, token: str) -> int:
    headers = {"Content-Type": "application/x-protobuf", "Content-Encoding": "gzip", "Authorization": f"Bearer {token}"}
    headers.update(TENANT)
    post = urllib.request.Request(f"{URL}/v1development/profiles", gzip.compress(request.SerializeToString()), headers)
    try:
        with urllib.request.urlopen(post) as response:
            return int(response.status)
    except urllib.error.HTTPError as error:
        return error.code


def over_grpc(request: messages.ExportProfilesServiceRequest, token: str) -> str:
    with grpc.insecure_channel(GRPC, compression=grpc.Compression.Gzip) as channel:
        try:
            ProfilesServiceStub(channel).Export(request, metadata=[("authorization", f"Bearer {token}"), *TENANT])
        except grpc.RpcError as error:
            return str(error.code().name)
    return "OK"


endings = []
for name, send in [("over-http", over_http), ("over-grpc", over_grpc)]:
    refused = [send(export_of("refused", 1), "wrong"), send(export_of("refused", 1, 9), TOKEN)]
    endings.append(refused + [send(export_of(name, 1), TOKEN) for _retry in range(2)])
print(json.dumps(endings))
