"""Takes a confluent.type.Decimal that Millrace wrote, in hex, and prints the one that Confluent's client writes."""

import sys
from decimal import Decimal

from confluent_kafka.schema_registry.common.protobuf import decimal_to_protobuf, protobuf_to_decimal

AMOUNT = Decimal("-1200.50")

theirs = decimal_to_protobuf(AMOUNT, 2)
got = protobuf_to_decimal(type(theirs).FromString(bytes.fromhex(sys.argv[1])))
if str(got) != str(AMOUNT):
    sys.exit(f"got {got}, want {AMOUNT}")
print(theirs.SerializeToString().hex())
