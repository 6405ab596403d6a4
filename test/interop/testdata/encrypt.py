"""Takes a registry's URL and topics. Writes a message for each under its subject's rules, and prints a word for it."""

import sys

from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.rules.encryption.dek_registry.dek_registry_client import DekRegistryClient
from confluent_kafka.schema_registry.rules.encryption.encrypt_executor import EncryptionExecutor, FieldEncryptionExecutor
from confluent_kafka.schema_registry.rules.encryption.localkms.local_driver import LocalKmsDriver
from confluent_kafka.serialization import MessageField, SerializationContext

# The keys stay in this process: only the schemas come from the registry.
keys = DekRegistryClient.new_client({"url": "mock://"})
DekRegistryClient.new_client = staticmethod(lambda _: keys)
keys.config = lambda: registry.config()
LocalKmsDriver.register()
FieldEncryptionExecutor.register()
EncryptionExecutor.register()

registry = SchemaRegistryClient({"url": sys.argv[1]})
LATEST = {"auto.register.schemas": False, "use.latest.version": True, "subject.name.strategy.type": "TOPIC"}
for topic in sys.argv[2:]:
    serializer = AvroSerializer(registry, registry.get_latest_version(topic + "-value").schema, conf=LATEST, rule_conf={"secret": "for-a-test"})
    print(topic + "," + serializer({"id": 7, "card": "4111"}, SerializationContext(topic, MessageField.VALUE)).hex())
