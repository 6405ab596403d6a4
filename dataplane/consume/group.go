// Package consume runs one partition group: it resumes its partitions, runs the action for
// each message, and commits. The decisions are those of the packages schedule and progress.
package consume

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/millrace-io/millrace/dataplane/action"
	"github.com/millrace-io/millrace/dataplane/action/actions"
	"github.com/millrace-io/millrace/dataplane/event"
	"github.com/millrace-io/millrace/dataplane/fetch"
	"github.com/millrace-io/millrace/dataplane/format"
	"github.com/millrace-io/millrace/dataplane/kafka"
	"github.com/millrace-io/millrace/dataplane/progress"
	"github.com/millrace-io/millrace/dataplane/publish"
	v1 "github.com/millrace-io/millrace/gen/millrace/v1"
	"github.com/millrace-io/millrace/internal/filter"
	"github.com/millrace-io/millrace/internal/store"
	"github.com/millrace-io/millrace/internal/wait"
)

const (
	firstRetry = 25 * time.Millisecond
	lastRetry  = 3 * time.Second
	// troubleGrace is how long Kafka may fail before that shows. A change of leader takes less.
	troubleGrace = 2 * time.Second
)

// Config is what a group runs with. None of it changes: a new definition makes a new Group.
type Config struct {
	Survey
	Subscription *Subscription
	Action       *v1.Action
	Filter       *v1.Filter
	Host         *action.Host
	// Secrets opens those that the action uses.
	Secrets func() (map[string]string, error)
	// Formats returns those of the values and of the keys.
	Formats func() (value, key format.Format, err error)
	// Yield fails if another subscription has the better right to this group id and topic on the cluster.
	Yield func(ctx context.Context, clusterID string) error

	Lease    *store.Lease
	Claim    store.Claim
	Mirror   *store.Mirror
	Fetcher  *fetch.Fetcher
	Producer *publish.Producer
	Log      *slog.Logger
}

// Group is one claimed partition group.
type Group struct {
	Config
	// metadataLimit falls where the broker allows less. It outlasts a shift, and only the current one uses it.
	metadataLimit int

	mu sync.Mutex
	// shift is nil while the group is not reading, and trouble then says why.
	shift   *shift
	trouble trouble
}

// trouble is an error that has lasted since some time.
type trouble struct {
	err   error
	since time.Time
}

func (t *trouble) set(err error) {
	if t.err == nil || err == nil {
		t.since = time.Now()
	}
	t.err = err
}

// New returns a group that is pending until it is run.
func New(config Config) *Group { return &Group{Config: config, metadataLimit: progress.MaxMetadata} }

// Blocked returns a group that cannot be run, and whose status says why.
func Blocked(cause error) *Group { return &Group{trouble: trouble{err: definitionError{cause}}} }

// Run reads until drain closes, then finishes what runs, and commits. When runs ends, those runs
// are cancelled. When ctx ends, the claim is no longer safe to use, and nothing more is written.
func (g *Group) Run(ctx, runs context.Context, drain <-chan struct{}) {
	opening, cancel := context.WithCancel(runs)
	var wg sync.WaitGroup
	defer wg.Wait()
	defer cancel()
	wg.Go(func() {
		select {
		case <-drain:
			cancel()
		case <-opening.Done():
		}
	})

	for gap, logged := firstRetry, ""; opening.Err() == nil; gap = min(2*gap, lastRetry) {
		s, err := g.open(opening)
		if err == nil {
			g.publish(s, nil)
			err = s.run(ctx, runs, opening.Done())
			gap, logged = firstRetry, ""
		}
		if opening.Err() != nil {
			break
		}
		g.publish(nil, err)
		if err.Error() != logged {
			logged = err.Error()
			g.Log.Warn("not reading", "cause", err)
		}
		wait.For(opening, gap)
	}
	g.publish(nil, nil)
}

func (g *Group) publish(s *shift, err error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.shift = s
	g.trouble.set(err)
}

func (g *Group) current() (*shift, trouble) {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.shift, g.trouble
}

// definitionError is a fault that waiting cannot mend.
type definitionError struct{ error }

// open resumes the group's partitions. Nothing runs until their positions are in Kafka and in etcd.
func (g *Group) open(ctx context.Context) (*shift, error) {
	if err := g.Begin(ctx); err != nil {
		return nil, err
	}
	topic, err := g.Cluster.Topic(ctx, g.Settings.Topic, 0)
	if err != nil {
		return nil, err
	}
	if err := g.Yield(ctx, topic.ClusterID); err != nil {
		return nil, definitionError{err}
	}
	findings, err := g.find(ctx, topic, g.partitionsOf(topic))
	if err != nil {
		return nil, err
	}
	t, err := g.prepare()
	if err != nil {
		return nil, definitionError{err}
	}
	s := newShift(g, topic, t, findings)
	// The commit goes first, for it is what finds out that the group has members.
	if err = s.commit(ctx, everything); err == nil {
		err = s.save(ctx, func(p *partition) bool { return p.urgent })
	}
	if err != nil {
		t.action.Close()
		return nil, err
	}
	return s, nil
}

func (c *Config) partitionsOf(topic *kafka.Topic) []int32 {
	var partitions []int32
	for p := c.Claim.Group.Index; p < len(topic.Partitions); p += c.Settings.Groups {
		partitions = append(partitions, int32(p))
	}
	return partitions
}

// task is what a shift does with each message.
type task struct {
	source *event.Source
	// filter is nil where every message runs.
	filter *filter.Filter
	action action.Action
}

func (g *Group) prepare() (t task, err error) {
	valueFormat, keyFormat, formatErr := g.Formats()
	secrets, secretsErr := g.Secrets()
	err = errors.Join(formatErr, secretsErr)
	if g.Filter != nil {
		t.filter = filter.Compile(g.Filter, func(field string, fault error) { err = fmt.Errorf("filter.%s: %w", field, fault) })
	}
	if err != nil {
		return t, err
	}
	t.source = &event.Source{
		Subscription: g.Settings.Name.ID, Topic: g.Settings.Topic, GroupID: g.Settings.GroupID,
		Brokers: g.Cluster.Seeds(), Format: valueFormat, KeyFormat: keyFormat,
	}
	if t.action, err = actions.New(g.Action, action.Setup{
		Source: t.source, Secrets: secrets, Batched: g.Settings.Batched, Settings: g.Settings, Host: g.Host, Alone: true,
	}); err != nil {
		return t, fmt.Errorf("the action cannot run: %w", err)
	}
	return t, nil
}
