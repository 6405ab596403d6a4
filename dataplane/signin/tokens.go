package signin

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/oauth"

	v1 "github.com/millrace-io/millrace/gen/millrace/v1"
)

const (
	// fetchGap keeps retries of many connections from flooding an identity provider.
	fetchGap = time.Second
	// assumedLife is that of a token which comes with no expiry.
	assumedLife = 20 * time.Second
	// earlyRenewalLimit leaves a sign-in the time to go on with the old token where the provider hangs.
	earlyRenewalLimit = 3 * time.Second
)

type token struct {
	value  string
	expiry time.Time
}

// tokens shares one token among a cluster's connections, and renews it after three quarters of its life.
// A connection signs in again after four fifths of what was left, and so with a new one.
type tokens struct {
	fetch func(context.Context) (token, error)
	// distrusted means that a broker has refused the token.
	distrusted atomic.Bool

	// turn is a lock that a context can give up on. It guards the rest.
	turn           chan struct{}
	current        token
	renewAt, tried time.Time
	failure        error
}

func newTokens(fetch func(context.Context) (token, error)) *tokens {
	return &tokens{fetch: fetch, turn: make(chan struct{}, 1)}
}

func (t *tokens) mechanism(extensions map[string]string) sasl.Mechanism {
	return oauth.Oauth(func(ctx context.Context) (oauth.Auth, error) {
		value, err := t.get(ctx)
		return oauth.Auth{Token: value, Extensions: extensions}, err
	})
}

func (t *tokens) get(ctx context.Context) (string, error) {
	select {
	case t.turn <- struct{}{}:
		defer func() { <-t.turn }()
	case <-ctx.Done():
		return "", Setback(v1.Check_CREDENTIALS, "no token came in time")
	}
	if now := time.Now(); (now.After(t.renewAt) || t.distrusted.Load()) && now.Sub(t.tried) >= fetchGap {
		t.renew(ctx, now)
	}
	// A provider's outage does no harm for as long as the old token lasts.
	if t.failure != nil && !time.Now().Before(t.current.expiry) {
		return "", t.failure
	}
	return t.current.value, nil
}

func (t *tokens) renew(ctx context.Context, now time.Time) {
	if now.Before(t.current.expiry) {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, earlyRenewalLimit)
		defer cancel()
	}
	fresh, err := t.fetch(ctx)
	if t.tried, t.failure = time.Now(), err; err != nil {
		return
	}
	if fresh.expiry.IsZero() {
		fresh.expiry = now.Add(assumedLife)
	}
	t.current, t.renewAt = fresh, now.Add(fresh.expiry.Sub(now)/4*3)
	t.distrusted.Store(false)
}
