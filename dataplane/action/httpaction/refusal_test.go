package httpaction_test

import (
	"context"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/millrace-io/millrace/dataplane/action"
	"github.com/millrace-io/millrace/dataplane/action/actiontest"
	"github.com/millrace-io/millrace/dataplane/event"
	v1 "github.com/millrace-io/millrace/gen/millrace/v1"
	"github.com/millrace-io/millrace/internal/testenv"
)

func TestWhichConflictsAreWaitedOut(t *testing.T) {
	const plainly, waited = false, true
	for name, c := range map[string]struct {
		first  testenv.Script
		fields string
		want   bool
	}{
		"a timeout":           {first: func(ctx context.Context, _ testenv.Delivery) testenv.Reply { <-ctx.Done(); return testenv.Reply{} }, want: waited},
		"a broken connection": {first: func(context.Context, testenv.Delivery) testenv.Reply { panic(http.ErrAbortHandler) }, want: waited},
		"a 502":               {first: testenv.Always(http.StatusBadGateway), want: waited},
		"a 504":               {first: testenv.Always(http.StatusGatewayTimeout), want: waited},
		"a 500":               {first: testenv.Always(http.StatusInternalServerError), want: plainly},
		"a 503":               {first: testenv.Always(http.StatusServiceUnavailable), want: plainly},
		"its own outcome":     {first: testenv.Always(http.StatusBadGateway), fields: `,"outcomes":{"409":"REJECTED"}`, want: plainly},
	} {
		for _, batched := range []bool{false, true} {
			target, setup := testenv.StartTarget(t), actiontest.Setup()
			setup.Batched = batched
			a := actiontest.New(t, define(t, target.URL, `"timeout":"0.5s"`+c.fields), setup)
			target.Answer(c.first)
			runOne(t, a, "1")
			target.Answer(testenv.Always(http.StatusConflict))
			events := []event.Event{actiontest.Event(7, "1")}
			if batched {
				events = append(events, actiontest.Event(9, "3"))
			}
			if got := a.Run(t.Context(), events); got.Busy != c.want || (got.Kind == v1.Outcome_REJECTED) == c.want {
				t.Errorf("after %s, batched %v: got %+v", name, batched, got.Outcome)
			}
			if got := a.Run(t.Context(), []event.Event{actiontest.Event(8, "2")}); got.Kind != v1.Outcome_REJECTED {
				t.Errorf("after %s, another message's first conflict gives %+v", name, got.Outcome)
			}
		}
	}
}

func TestARefusedPasswordIsOfferedOnceByAllActions(t *testing.T) {
	for name, auth := range map[string]func(url string) string{
		"the target":         func(string) string { return `"auth":{"basic":{"username":"a","password":"${secret.token}"}}` },
		"the token endpoint": func(url string) string { return oauth(url, "") },
	} {
		target, setup := testenv.StartTarget(t), actiontest.Setup()
		target.Answer(testenv.Always(http.StatusUnauthorized))
		var runs sync.WaitGroup
		for range 20 {
			a := actiontest.New(t, define(t, target.URL, auth(target.URL)), setup)
			runs.Go(func() {
				if got := runOne(t, a, "1"); got.Kind != v1.Outcome_UNAVAILABLE || !strings.Contains(got.Err.Error(), "401") {
					t.Errorf("%s: got %+v", name, got.Outcome)
				}
			})
		}
		runs.Wait()
		if offers := len(target.Deliveries()); offers != 1 {
			t.Errorf("%s was offered the password %d times", name, offers)
		}
		target.Answer(func(context.Context, testenv.Delivery) testenv.Reply {
			header := http.Header{"Content-Type": {"application/json; charset=utf-16le"}, "Content-Encoding": {"x-gzip"}}
			return testenv.Reply{Header: header, Body: gzipped(strings.Join(strings.Split(`{"access_token":"t"}`, ""), "\x00") + "\x00")}
		})
		changed := action.Setup{Source: setup.Source, Settings: setup.Settings, Host: setup.Host, Secrets: map[string]string{"token": "changed"}}
		mustRun(t, actiontest.New(t, define(t, target.URL, auth(target.URL)), changed), "1")
	}
}
