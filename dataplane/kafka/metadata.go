package kafka

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/IBM/sarama"
)

const (
	// MetadataMaxAge is how old the metadata may be where nothing suggests a change.
	MetadataMaxAge = 5 * time.Second
	// A topic that nobody has asked for in forgetTopicAfter is no longer refreshed.
	forgetTopicAfter = 30 * time.Second
	// contactFor is how long one broker is asked, while it answers.
	contactFor = 30 * time.Second
	// metadataVersion is the first with topic ids.
	metadataVersion = 10
)

// ErrNoTopic means that the topic does not exist.
var ErrNoTopic = errors.New("does not exist")

// Topic is a topic's metadata. It must not be changed.
type Topic struct {
	Name, ID, ClusterID string
	// Partitions are by number.
	Partitions []Partition
	// Replication is that of its first partition.
	Replication int
}

// Partition says who leads a partition.
type Partition struct {
	// Leader is the leader's address, or empty while it has none.
	Leader string
	Epoch  int32
}

type topicEntry struct {
	topic *Topic
	err   error
	// asked is when the request for this answer went out.
	asked, wanted time.Time
	// urgent means that someone is waiting for a newer answer.
	urgent bool
}

// Topic returns metadata that is at most maxAge old. Concurrent callers share one request.
func (c *Cluster) Topic(ctx context.Context, name string, maxAge time.Duration) (*Topic, error) {
	now := time.Now()
	if entry := c.cached(name, now, maxAge); !entry.urgent {
		return entry.topic, entry.err
	}
	select {
	case c.refreshing <- struct{}{}:
		defer func() { <-c.refreshing }()
	case <-ctx.Done():
		return nil, fmt.Errorf("cannot reach Kafka: no answer: %w", ctx.Err())
	}
	if entry := c.cached(name, now, maxAge); !entry.urgent {
		return entry.topic, entry.err
	}
	return c.refresh(ctx, name)
}

// cached returns a copy of the entry, which is urgent if it is too old for this caller.
func (c *Cluster) cached(name string, now time.Time, maxAge time.Duration) topicEntry {
	c.mu.Lock()
	defer c.mu.Unlock()
	entry := c.topics[name]
	if entry == nil {
		entry = new(topicEntry)
		c.topics[name] = entry
	}
	// A failure answers only those who were waiting for it.
	if entry.err != nil {
		maxAge = 0
	}
	stale := now.Sub(entry.asked) > maxAge
	entry.wanted, entry.urgent = now, entry.urgent || stale
	answer := *entry
	answer.urgent = stale
	return answer
}

func (c *Cluster) refresh(ctx context.Context, name string) (*Topic, error) {
	asked := time.Now()
	names := c.dueTopics(asked)
	response, failure := c.metadata(ctx, names, false)
	if failure != nil && ctx.Err() != nil {
		return nil, failure
	}
	answers := map[string]topicEntry{}
	if failure == nil {
		for _, t := range response.Topics {
			topic, err := readTopic(response, t)
			answers[t.Name] = topicEntry{topic: topic, err: err}
		}
		failure = errors.New("the broker left a topic out of its metadata")
	} else {
		asked = time.Now()
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, n := range names {
		answer, ok := answers[n]
		if !ok {
			answer.err = failure
		}
		entry := c.topics[n]
		entry.topic, entry.err, entry.asked, entry.urgent = answer.topic, answer.err, asked, false
	}
	return c.topics[name].topic, c.topics[name].err
}

// dueTopics lists those that someone waits for, and those that would soon cost a request of their own.
func (c *Cluster) dueTopics(now time.Time) []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	var names []string
	for name, entry := range c.topics {
		switch {
		case entry.urgent:
			names = append(names, name)
		case now.Sub(entry.wanted) > forgetTopicAfter:
			delete(c.topics, name)
		case now.Sub(entry.asked) > MetadataMaxAge*4/5:
			names = append(names, name)
		}
	}
	return names
}

func (c *Cluster) metadata(ctx context.Context, topics []string, withRights bool) (*sarama.MetadataResponse, error) {
	response, err := askAny(ctx, c, func(b *sarama.Broker) (*sarama.MetadataResponse, error) {
		return getMetadata(b, topics, withRights)
	})
	if err != nil {
		return nil, err
	}
	known := slices.Clone(c.seeds)
	addresses := map[int32]string{}
	for _, b := range response.Brokers {
		known, addresses[b.ID()] = append(known, b.Addr()), b.Addr()
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.addresses = addresses
	c.contacts = slices.DeleteFunc(c.contacts, func(address string) bool { return !slices.Contains(known, address) })
	for _, address := range known {
		if !slices.Contains(c.contacts, address) {
			c.contacts = append(c.contacts, address)
		}
	}
	c.changeContact(known[len(c.seeds):])
	return response, nil
}

// changeContact keeps one broker from being believed for ever: one that is cut off from its cluster goes on
// naming the old leaders, itself included. Seeds get no turn, since one may be down for good. The lock is held.
func (c *Cluster) changeContact(listed []string) {
	if len(listed) == 0 || time.Since(c.contactSince) < contactFor {
		return
	}
	next := listed[rand.N(len(listed))] //nolint:gosec // It only spreads the questions.
	c.contacts = slices.Insert(slices.DeleteFunc(c.contacts, func(address string) bool { return address == next }), 0, next)
	c.contactSince = time.Now()
}

func getMetadata(b *sarama.Broker, topics []string, withRights bool) (*sarama.MetadataResponse, error) {
	// Never nil, which asks for every topic.
	request := &sarama.MetadataRequest{
		Version: metadataVersion, Topics: append([]string{}, topics...),
		IncludeTopicAuthorizedOperations: withRights, IncludeClusterAuthorizedOperations: withRights,
	}
	response, err := b.GetMetadata(request)
	if err == nil && request.Version < metadataVersion {
		return nil, errors.New("it has no topic ids: Millrace needs Kafka 2.8 or later")
	}
	return response, err
}

// ID asks for the cluster's id.
func (c *Cluster) ID(ctx context.Context) (string, error) {
	response, err := c.metadata(ctx, nil, false)
	if err != nil {
		return "", err
	}
	return clusterID(response), nil
}

func clusterID(response *sarama.MetadataResponse) string {
	if response.ClusterID == nil {
		return ""
	}
	return *response.ClusterID
}

func readTopic(response *sarama.MetadataResponse, t *sarama.TopicMetadata) (*Topic, error) {
	switch {
	case t.Err == sarama.ErrUnknownTopicOrPartition:
		return nil, fmt.Errorf("topic %q %w", t.Name, ErrNoTopic)
	case t.Err == sarama.ErrTopicAuthorizationFailed:
		return nil, Denied("DESCRIBE", "topic", t.Name)
	case t.Err != sarama.ErrNoError:
		return nil, fmt.Errorf("topic %q: %w", t.Name, t.Err)
	case t.Uuid == sarama.Uuid{}:
		// Once it got one, it would pass for a new topic, and be read again from its beginning.
		return nil, fmt.Errorf("topic %q has no id: Millrace needs the brokers' inter.broker.protocol.version to be 2.8 or later", t.Name)
	case len(t.Partitions) == 0:
		return nil, fmt.Errorf("topic %q: %w", t.Name, sarama.ErrLeaderNotAvailable)
	}
	addresses := map[int32]string{}
	for _, b := range response.Brokers {
		addresses[b.ID()] = b.Addr()
	}
	topic := &Topic{
		Name: t.Name, ID: t.Uuid.String(), ClusterID: clusterID(response),
		Partitions: make([]Partition, len(t.Partitions)), Replication: len(t.Partitions[0].Replicas),
	}
	for _, p := range t.Partitions {
		if p.ID >= 0 && int(p.ID) < len(topic.Partitions) {
			topic.Partitions[p.ID] = Partition{Leader: addresses[p.Leader], Epoch: p.LeaderEpoch}
		}
	}
	return topic, nil
}
