package form

// Subscription is the form of a subscription.
func Subscription(k Known) Form {
	matches := pairs("filter.fields", "Fields", "Path", "Value").hint(`A path is like data.status. The value 5 is a number, and "5" is text.`)
	matches.Widget = Matches
	topic := text("topic", "Topic", "")
	topic.Widget = Topic
	return Form{
		card("", description(), oneOfIDs("connection", "Connection", "Choose…", k.Connections), topic,
			enum("format", "Format", "Default: TEXT"), enum("startFrom", "Start from", "Default: LATEST"), k.schemaRef("format", "schema", "Schema")),
		fold("Filter", "Which messages run the action", matches, enum("filter.match", "Fields that must match", "Default: ALL"),
			lines("filter.condition", "Condition", "value.amount > 1000").hint("In CEL. A message must pass both the fields and this.")),
		card("Action", k.action("action", "Kind", "Choose…")...),
		fold("Advanced", "Ordering, batches, retries, keys, Kafka",
			group("Throughput",
				enum("ordering", "Ordering", "Default: PARTITION"),
				text("maxConcurrency", "Partition groups", "1"),
				text("maxInFlight", "Runs at once in each group", "1"),
				text("rateLimit", "Most runs a second", "No limit"),
				text("relativeWeight", "Relative weight", "By the partition groups"),
				presence("batch", "Send several messages in one run"),
				when("batch", is("on"),
					text("batch.maxMessages", "Most messages", "100"), text("batch.maxWait", "Wait to fill", "None"),
					check("batch.auto", "Find the size from message size and run time"))),
			group("Failure",
				text("retry.maxAttempts", "Attempts", "5"),
				text("deadLetterTopic", "Dead-letter topic", "millrace.dlq.<env>.<id>"),
				text("retry.initialBackoff", "First wait", "1s"),
				text("retry.maxBackoff", "Longest wait", "30s"),
				enum("ack", "Acknowledgement", "Default: AUTO"),
				when("ack", is("MANUAL"), text("ackTimeout", "Deliver again after", "5m"))),
			group("Kafka",
				text("groupId", "Group id", "millrace.<env>.<id>"),
				enum("keyFormat", "Key format", "Default: TEXT"), k.schemaRef("keyFormat", "keySchema", "Key schema"),
				check("allowCiphertext", "Deliver what the registry's rules have encrypted as it is"),
				pairs("properties", "Properties", "Name", "Value"))),
		fold("Error handler", "Runs for a dead letter, and when blocked", k.action("onError", "Kind", "The environment's")...),
	}
}

func (k Known) schemaRef(format, path, label string) *Part {
	return when(format, is("JSON", "AVRO", "PROTOBUF"),
		oneof(path, label, Option{"", "None, or as each message says"}, Option{"id", "A schema of this environment"}, Option{"subject", "A subject of the registry"}),
		when(path, is("id"), oneOfIDs(path+".id", label+" id", "Choose…", k.Schemas)),
		when(path, is("subject"), text(path+".subject", "Subject", "")),
		when(path, is("id", "subject"),
			text(path+".version", "Version", "The latest"),
			when(format, is("PROTOBUF"), text(path+".message", "Message", "The first in the file"))),
	)
}
