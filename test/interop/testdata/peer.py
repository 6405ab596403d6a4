"""Takes a registry's URL and Millrace's Avro, Protobuf and JSON values in hex, and prints its own."""

import base64
import sys
from datetime import date, datetime, timezone
from decimal import Decimal
from uuid import UUID

from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONDeserializer, JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufDeserializer, ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, timestamp_pb2

url, avro_hex, protobuf_hex, json_hex = sys.argv[1:]
registry = SchemaRegistryClient({"url": url})
BY_TOPIC = {"subject.name.strategy.type": "TOPIC"}
REGISTERED = {"auto.register.schemas": False, "use.latest.version": True, **BY_TOPIC}
PLACED = datetime(2024, 1, 31, 17, 30, 0, 1, timezone.utc)


def exchange(topic, serializer, deserializer, millrace_hex, want):
    context = SerializationContext(topic, MessageField.VALUE)
    got = deserializer(bytes.fromhex(millrace_hex), context)
    if got != want:
        sys.exit(f"{topic}: got {got!r}, want {want!r}")
    print(serializer(want, context).hex())


def latest(subject, fmt=None):
    return registry.get_latest_version(subject, fmt).schema


def line_class():
    pool = descriptor_pool.DescriptorPool()
    pool.AddSerializedFile(timestamp_pb2.DESCRIPTOR.serialized_pb)
    for subject in ("currency.proto", "money.proto", "protobuf-value"):
        pool.Add(descriptor_pb2.FileDescriptorProto.FromString(base64.b64decode(latest(subject, "serialized").schema_str)))
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("shop.Order.Line"))


exchange(
    "avro",
    AvroSerializer(registry, latest("avro-value"), conf=REGISTERED),
    AvroDeserializer(registry, conf=BY_TOPIC),
    avro_hex,
    {
        "id": UUID("123e4567-e89b-12d3-a456-426614174000"),
        "placed": PLACED,
        "due": date(2024, 2, 29),
        "note": "gift",
        "total": {"amount": Decimal("-1200.50"), "currency": "EUR"},
    },
)

Line = line_class()
line = Line(id=9007199254740993, labels={"k": "v"}, sizes=[1, -1], total={"cents": -5, "currency": "EUR"})
line.placed.FromDatetime(PLACED)
exchange("protobuf", ProtobufSerializer(Line, registry, REGISTERED), ProtobufDeserializer(Line, BY_TOPIC, registry), protobuf_hex, line)

exchange(
    "json",
    JSONSerializer(latest("json-value"), registry, conf=REGISTERED),
    JSONDeserializer(None, schema_registry_client=registry, conf=BY_TOPIC),
    json_hex,
    {"id": 9007199254740993, "total": {"currency": "EUR"}},
)
