"""Prints the contents of template.yaml.

Mixer learns the method and its messages from a descriptor set. This one is
protos/resolver/wire/mixer.proto, moved into the packages that Mixer looks for.
"""

import base64

from google.protobuf.descriptor_pb2 import FileDescriptorProto, FileDescriptorSet

from resolver.wire import mixer_pb2
from resolver.wire.encoding import delimited, varint

PACKAGE = "adapter.template.kubernetes"
VALUE_PACKAGE = "istio.policy.v1beta1"
VARIETY_OPTION, NAME_OPTION = 72295727, 72295888
ATTRIBUTE_GENERATOR = 3

TEMPLATE = """\
# Written by generate_template.py. Do not edit.
apiVersion: config.istio.io/v1alpha2
kind: template
metadata: {{name: workload-resolver, namespace: istio-system}}
spec:
  descriptor: "{}"
"""


def moved(type_name: str) -> str:
    name = type_name.removeprefix(f".{mixer_pb2.DESCRIPTOR.package}.")
    return f".{VALUE_PACKAGE if name == 'IPAddress' else PACKAGE}.{name}"


def descriptor_set() -> FileDescriptorSet:
    ours = FileDescriptorProto.FromString(mixer_pb2.DESCRIPTOR.serialized_pb)
    values = FileDescriptorProto(name="ip_address.proto", package=VALUE_PACKAGE, syntax="proto3")
    template = FileDescriptorProto(
        name="template.proto", package=PACKAGE, syntax="proto3", dependency=[values.name]
    )
    for message in ours.message_type:
        for field in message.field:
            if field.type_name:
                field.type_name = moved(field.type_name)
        (values if message.name == "IPAddress" else template).message_type.append(message)
    for method in ours.service[0].method:
        method.input_type, method.output_type = moved(method.input_type), moved(method.output_type)
    template.service.extend(ours.service)
    template.options.MergeFromString(
        varint(VARIETY_OPTION << 3)
        + varint(ATTRIBUTE_GENERATOR)
        + delimited(NAME_OPTION, b"kubernetes")
    )
    return FileDescriptorSet(file=[values, template])


if __name__ == "__main__":
    print(TEMPLATE.format(base64.b64encode(descriptor_set().SerializeToString()).decode()), end="")
