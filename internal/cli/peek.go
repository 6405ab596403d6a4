package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	millracev1 "github.com/millrace-io/millrace/gen/millrace/v1"
)

// maxCell is how many characters of a key or a value a table shows.
const maxCell = 200

func peekCommand() *cobra.Command {
	var connection string
	var partition int32
	var offset int64
	var value, key encoding
	request := new(millracev1.PeekTopicRequest)
	cmd := &cobra.Command{
		Use:   "peek (SUBSCRIPTION | --connection ID --topic TOPIC)",
		Short: "Show a topic's latest messages, decoded",
		Long:  "Show a topic's latest messages, the newest first, in a subscription's formats or in those given. No offset moves.\nUse -o json for headers and long values.",
		Example: `  millrace peek fraud-cases -n 3
  millrace peek --connection main --topic orders --format avro
  millrace peek fraud-cases --partition 2 --offset 1507 -n 1 -o json`,
	}
	c := newCommand(cmd, defaultTimeout, func(c *client, cmd *cobra.Command, args []string) (err error) {
		if cmd.Flags().Changed("partition") {
			request.Partition = &partition
		}
		if cmd.Flags().Changed("offset") {
			request.Offset = &offset
		}
		var response *millracev1.PeekResponse
		switch {
		case len(args) > 0:
			if slices.ContainsFunc([]string{"connection", "topic", "format", "schema", "subject", "key-format", "key-schema", "key-subject"}, func(flag string) bool { return typed(cmd, flag) }) {
				return Usagef("a subscription has its own topic and formats: give either one, or --connection and --topic")
			}
			t, err := oneSubscription(args)
			if err == nil {
				response, err = c.peekSubscription(cmd.Context(), t, request)
			}
			if err != nil {
				return err
			}
		case connection == "" || request.GetTopic() == "":
			return Usagef("name a subscription, or give --connection and --topic")
		default:
			var valueErr, keyErr error
			request.Name = c.name(target{connections, connection})
			request.Format, request.Schema, valueErr = value.choice(cmd)
			request.KeyFormat, request.KeySchema, keyErr = key.choice(cmd)
			if err = cmp.Or(valueErr, keyErr); err == nil {
				response, err = millracev1.NewConnectionServiceClient(c.conn).PeekTopic(cmd.Context(), request)
			}
			if err != nil {
				return err
			}
		}
		if !c.out.forPeople() {
			return c.out.message(response)
		}
		return printPeeked(cmd, c.out, response)
	})
	flags := cmd.Flags()
	flags.StringVar(&connection, "connection", "", "the connection's `id`")
	flags.StringVar(&request.Topic, "topic", "", "the topic")
	flags.Int32VarP(&request.Limit, "limit", "n", 10, "how many messages, at most 100")
	flags.Int32Var(&partition, "partition", 0, "only this partition")
	flags.Int64Var(&offset, "offset", 0, "with --partition, begin at this offset and go back")
	value.addTo(c, cmd, "", "value", "text")
	key.addTo(c, cmd, "key-", "key", "text")
	completeFlag(cmd, "connection", c.completeIDs(connections))
	cmd.ValidArgsFunction = c.completeFirstID(subscriptions)
	return cmd
}

func (c *client) peekSubscription(ctx context.Context, t target, where *millracev1.PeekTopicRequest) (*millracev1.PeekResponse, error) {
	return millracev1.NewSubscriptionServiceClient(c.conn).PeekSubscription(ctx, &millracev1.PeekSubscriptionRequest{
		Name: c.name(t), Limit: where.GetLimit(), Partition: where.Partition, Offset: where.Offset,
	})
}

func printPeeked(cmd *cobra.Command, out printer, response *millracev1.PeekResponse) error {
	if response.GetIncomplete() {
		cmd.PrintErrln("The search reached its bound, so some of the latest messages may be missing. Try --partition, or a lower --limit.")
	}
	if len(response.GetMessages()) == 0 {
		cmd.PrintErrln("No messages.")
		return nil
	}
	cell := func(text *string) string {
		if text == nil {
			return "(null)"
		}
		return shortened(*text, maxCell)
	}
	rows := [][]string{{"PARTITION:OFFSET", "TIME", "KEY", "VALUE"}}
	for _, m := range response.GetMessages() {
		value := cell(m.Value)
		if m.GetError() != "" {
			value = "(cannot be decoded: " + m.GetError() + ") " + value
		}
		rows = append(rows, []string{number(m.GetPartition()) + ":" + number(m.GetOffset()), moment(m.GetTimestamp()), cell(m.Key), value})
	}
	return out.table("", rows)
}

// messageFromTopic fetches what test --from-topic names. An unsaved subscription's topic is read through its saved connection.
func (c *client) messageFromTopic(ctx context.Context, t target, definitions unsaved, from string) (_ *millracev1.TestMessage, err error) {
	request := &millracev1.PeekTopicRequest{Limit: 1}
	if partition, offset, ok := parsePosition(from); ok {
		request.Partition, request.Offset = &partition, &offset
	} else if !strings.EqualFold(from, "latest") {
		return nil, Usagef("--from-topic: %q is neither latest nor partition:offset, such as 0:1500", from)
	}
	var response *millracev1.PeekResponse
	if sub := definitions.resource(t).GetSubscription(); sub != nil {
		request.Name, request.Topic = c.name(target{connections, sub.GetConnection()}), sub.GetTopic()
		response, err = millracev1.NewConnectionServiceClient(c.conn).PeekTopic(ctx, request)
	} else {
		response, err = c.peekSubscription(ctx, t, request)
	}
	if err != nil {
		return nil, err
	}
	if found := response.GetMessages(); len(found) > 0 && (request.Offset == nil || found[0].GetOffset() == request.GetOffset()) {
		return found[0].GetTestMessage(), nil
	}
	return nil, withCode(exitNotFound, fmt.Errorf("the topic of %s has no message at %s; 'millrace peek' shows those that it has", t, clean(from)))
}

func topicsCommand() *cobra.Command {
	request := &millracev1.ListTopicsRequest{PageSize: 1000}
	cmd := &cobra.Command{Use: "topics CONNECTION", Short: "List a connection's topics", Example: "  millrace topics main --query pay"}
	c := newCommand(cmd, defaultTimeout, func(c *client, cmd *cobra.Command, args []string) error {
		targets, err := selector{allowed: []*kind{connections}, implied: connections}.targets(args)
		if err != nil {
			return err
		}
		if len(targets) > 1 {
			return Usagef("name one connection")
		}
		request.Parent = c.name(targets[0])
		all := new(millracev1.ListTopicsResponse)
		for more := true; more; more = request.GetPageToken() != "" {
			page, err := millracev1.NewConnectionServiceClient(c.conn).ListTopics(cmd.Context(), request)
			if err != nil {
				return err
			}
			all.Topics, request.PageToken = append(all.Topics, page.GetTopics()...), page.GetNextPageToken()
		}
		if !c.out.forPeople() {
			return c.out.message(all)
		}
		rows := [][]string{{"TOPIC", "PARTITIONS", "REPLICATION"}}
		for _, topic := range all.GetTopics() {
			rows = append(rows, []string{topic.GetName(), number(topic.GetPartitions()), number(topic.GetReplication())})
		}
		return c.out.table("", rows)
	})
	cmd.Flags().StringVar(&request.Query, "query", "", "only the topics whose names contain this `text`")
	cmd.ValidArgsFunction = c.completeFirstID(connections)
	return cmd
}

// shortened cuts text to so many characters, and shows that it did.
func shortened(text string, most int) string {
	if short := fmt.Sprintf("%.*s", most, text); short != text {
		return short + "…"
	}
	return text
}
