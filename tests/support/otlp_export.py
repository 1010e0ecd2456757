"""Starting a test receiver and pointing the SDK at it, for either OTLP protocol."""

from grpc import StatusCode

import toolgauge

accepted_tool = toolgauge.observe(lambda: 0, name="good")
# Tests make the receiver refuse every request that contains a call of this tool.
poison_tool = toolgauge.observe(lambda: 0, name="poison")


def get_protocol(status):
    return "grpc" if isinstance(status, StatusCode) else "http/protobuf"


def start_receiver(receiver, protocol):
    return receiver.start_grpc() if protocol == "grpc" else receiver.start().url


def set_up_sdk(receiver, protocol, **options):
    toolgauge.setup("shop", "1", start_receiver(receiver, protocol), protocol=protocol, **options)


def has_poison(spans):
    return any("poison" in span.name for span in spans)
