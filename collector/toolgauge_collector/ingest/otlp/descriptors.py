"""Reduced copies of OTLP's protobuf trace messages, which can be decoded directly into Arrow."""

from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from opentelemetry.proto.common.v1 import common_pb2
from opentelemetry.proto.resource.v1 import resource_pb2
from opentelemetry.proto.trace.v1 import trace_pb2

# The span kind of the placeholder, without ids, that replaces a JSON span that cannot be parsed.
MALFORMED_SPAN_KIND = -1

_FieldDescriptor = descriptor_pb2.FieldDescriptorProto
# The fields of each message that ingest reads. The decoder skips the others as unknown fields.
_DECODED_FIELDS = {
    "TracesData": {"resource_spans"},
    "ResourceSpans": {"resource", "scope_spans"},
    "Resource": {"attributes"},
    "ScopeSpans": {"scope", "spans"},
    "InstrumentationScope": {"name"},
    "Span": {
        "trace_id",
        "span_id",
        "parent_span_id",
        "name",
        "kind",
        "attributes",
        "events",
        "status",
        "start_time_unix_nano",
        "end_time_unix_nano",
    },
    "Event": {"name", "attributes"},
    "Status": {"message", "code"},
    "KeyValue": {"key", "value"},
    "AnyValue": {"string_value", "bool_value", "int_value", "double_value", "array_value", "kvlist_value"},
}


def _reduce_message(message: descriptor_pb2.DescriptorProto) -> None:
    """Remove the fields that are not read, and redeclare strings and recursive messages as bytes."""
    fields = [field for field in message.field if field.name in _DECODED_FIELDS.get(message.name, ())]
    del message.field[:]
    for field in fields:
        # Arrow has no recursive types, and one string with invalid UTF-8 must not fail a whole request.
        # Most attributes repeat, so they stay encoded until they are deduplicated.
        if field.type == _FieldDescriptor.TYPE_STRING or field.name in (
            "array_value",
            "kvlist_value",
            "attributes",
        ):
            field.type = _FieldDescriptor.TYPE_BYTES
            field.ClearField("type_name")
        elif field.type == _FieldDescriptor.TYPE_ENUM:
            field.type = _FieldDescriptor.TYPE_INT32
            field.ClearField("type_name")
        message.field.append(field)
    for nested_message in message.nested_type:
        _reduce_message(nested_message)


def _build_reduced_classes(*message_classes: Any) -> list[Any]:
    pool = descriptor_pool.DescriptorPool()
    for module in (common_pb2, resource_pb2, trace_pb2):
        file = descriptor_pb2.FileDescriptorProto.FromString(module.DESCRIPTOR.serialized_pb)
        for message in file.message_type:
            _reduce_message(message)
        pool.Add(file)
    return [
        message_factory.GetMessageClass(pool.FindMessageTypeByName(message_class.DESCRIPTOR.full_name))
        for message_class in message_classes
    ]


# TracesData has the same wire format as ExportTraceServiceRequest.
RequestMessage, AttributeMessage = _build_reduced_classes(trace_pb2.TracesData, common_pb2.KeyValue)
