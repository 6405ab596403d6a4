// Millrace turns Kafka messages into actions, and publishes events back.
package main

import (
	"os"

	"github.com/millrace-io/millrace/cmd/millrace/command"
)

func main() { os.Exit(command.Main()) }
