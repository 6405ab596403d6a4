"""Takes a registry's URL. Has Confluent's serializers register their own schemas, and prints a word for each message."""

import sys

from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

registry = SchemaRegistryClient({"url": sys.argv[1]})
BY_TOPIC = {"subject.name.strategy.type": "TOPIC"}


def write(topic, serializer, value):
    print(topic + "," + serializer(value, SerializationContext(topic, MessageField.VALUE)).hex())


# As in the code that protoc generates for Python, the descriptor has no JSON names.
file = descriptor_pb2.FileDescriptorProto(name="simple.proto", package="shop", syntax="proto3")
simple = file.message_type.add(name="Simple")
simple.field.add(name="order_id", number=1, type="TYPE_STRING", label="LABEL_OPTIONAL")
simple.field.add(name="n", number=2, type="TYPE_INT64", label="LABEL_OPTIONAL")
Simple = message_factory.GetMessageClass(descriptor_pool.DescriptorPool().AddSerializedFile(file.SerializeToString()).message_types_by_name["Simple"])
write("python_protobuf", ProtobufSerializer(Simple, registry, BY_TOPIC), Simple(order_id="a", n=7))

write("python_avro", AvroSerializer(registry, '{"type":"record","name":"R","fields":[{"name":"python","type":"int"}]}', conf=BY_TOPIC), {"python": 7})
