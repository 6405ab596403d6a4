//go:build integration

package kafka_test

import (
	"testing"

	"github.com/millrace-io/millrace/internal/testenv"
)

// TestOldestKafka runs the scenarios that need neither Kafka's tools nor a newer release's features.
func TestOldestKafka(t *testing.T) {
	t.Parallel()
	c := startCluster(t, testenv.StartOldestKafka(t), 1)
	for name, scenario := range map[string]func(*testing.T){
		"oversized-publish":    c.oversizedPublish,
		"codecs":               c.codecs,
		"transactions":         c.transactions,
		"compaction":           c.compaction,
		"topic-changes":        c.topicChanges,
		"huge-dead-letter":     c.hugeDeadLetter,
		"expired-offsets":      c.expiredOffsets,
		"adopted-group":        c.adoptedGroup,
		"missing-rights":       c.missingRights,
		"forbidden-deadletter": c.forbiddenDeadLetter,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			scenario(t)
		})
	}
}
