kind: Connection
id: main
description: A broker on this machine
brokers: ["127.0.0.1:9092"]
