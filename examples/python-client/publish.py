"""Publishes one event over gRPC, through the connection "main" of the environment "dev".

It reads MILLRACE_SERVER and MILLRACE_TOKEN. In this folder:

    pip install -r requirements.txt
    python -m grpc_tools.protoc -I ../../proto --python_out=. --grpc_python_out=. ../../proto/millrace/v1/*.proto
    python publish.py payments account-7 '{"amount": 1200}'
"""

import os
import sys
from urllib.parse import urlsplit

import grpc

from millrace.v1.publish_pb2 import PublishEventRequest, PublishEventResponse
from millrace.v1.publish_pb2_grpc import PublishServiceStub


def connect(url):
    """A real program keeps this channel, and shares it among its threads."""
    server = urlsplit(url)
    if server.scheme == "http":
        return grpc.insecure_channel(server.netloc)
    return grpc.secure_channel(server.netloc, grpc.ssl_channel_credentials())


def main(topic, key, body):
    request = PublishEventRequest(connection="environments/dev/connections/main", topic=topic, key=key, body=body)
    metadata = [("authorization", "Bearer " + os.environ["MILLRACE_TOKEN"])]
    with connect(os.environ["MILLRACE_SERVER"]) as channel:
        try:
            # The server retries by itself, and answers just before the deadline.
            response = PublishServiceStub(channel).PublishEvent(request, metadata=metadata, timeout=30)
        except grpc.RpcError as error:
            if error.code() in (grpc.StatusCode.UNAUTHENTICATED, grpc.StatusCode.PERMISSION_DENIED):
                sys.exit(f"not written: {error.details()}")
            # It may be only the answer that was lost.
            sys.exit(f"perhaps written: {error.details()}")

    if response.error_code == PublishEventResponse.OUTCOME_UNKNOWN:
        # Publishing again could write the event twice.
        sys.exit(f"perhaps written: {response.error}")
    if not response.success:
        sys.exit(f"not written: {PublishEventResponse.ErrorCode.Name(response.error_code)}: {response.error}")
    print(f"written to partition {response.partition.value} at offset {response.offset.value}")


if __name__ == "__main__":
    if len(sys.argv) != 4:
        sys.exit("usage: publish.py TOPIC KEY BODY")
    main(*sys.argv[1:])
