package httpaction_test

import (
	"bytes"
	"context"
	"encoding/json"
	"net/http"
	"sync"
	"testing"

	"google.golang.org/protobuf/encoding/protojson"

	"github.com/millrace-io/millrace/dataplane/action"
	"github.com/millrace-io/millrace/dataplane/action/actiontest"
	"github.com/millrace-io/millrace/dataplane/event"
	v1 "github.com/millrace-io/millrace/gen/millrace/v1"
	"github.com/millrace-io/millrace/internal/testenv"
)

// define takes the action's other fields as in REST.
func define(t *testing.T, url, fields string) *v1.Action {
	t.Helper()
	spec := new(v1.HttpAction)
	testenv.Must(t, "read the fields", protojson.Unmarshal([]byte("{"+fields+"}"), spec))
	spec.Url = url
	return &v1.Action{Kind: &v1.Action_Http{Http: spec}}
}

func runOne(t *testing.T, a action.Action, value string) action.Result {
	return a.Run(t.Context(), []event.Event{actiontest.Event(7, value)})
}

func mustRun(t *testing.T, a action.Action, value string) action.Result {
	t.Helper()
	result := runOne(t, a, value)
	if result.Kind != v1.Outcome_SUCCEEDED {
		t.Fatalf("the run ended %v: %v", result.Kind, result.Err)
	}
	return result
}

func TestTheSuite(t *testing.T) {
	actiontest.Run(t, func(t *testing.T) *actiontest.Target {
		var mu sync.Mutex
		var records []actiontest.Record
		target := testenv.StartTarget(t)
		target.Answer(func(_ context.Context, d testenv.Delivery) testenv.Reply {
			var got []struct {
				ID, Rate json.Number
				Name     string
			}
			if !bytes.HasPrefix(d.Body, []byte("[")) {
				d.Body = []byte("[" + string(d.Body) + "]")
			}
			if json.Unmarshal(d.Body, &got) != nil || d.Header.Get("Authorization") != "Bearer "+actiontest.Secret {
				return testenv.Reply{Status: http.StatusBadRequest}
			}
			mu.Lock()
			defer mu.Unlock()
			for _, r := range got {
				records = append(records, actiontest.Record{ID: r.ID.String(), Rate: r.Rate.String(), Name: r.Name})
			}
			return testenv.Reply{}
		})
		echo := func(status int) func() {
			return func() {
				target.Answer(func(_ context.Context, d testenv.Delivery) testenv.Reply {
					return testenv.Reply{Status: status, Body: d.Header.Get("Authorization")}
				})
			}
		}
		return &actiontest.Target{
			Action: define(t, target.URL, `"auth":{"bearer":"${secret.token}"},"body":"{'id': value.id, 'rate': value.rate, 'name': value.name}"`),
			Received: func() []actiontest.Record {
				mu.Lock()
				defer mu.Unlock()
				return records
			},
			Provoke: map[v1.Outcome_Value]func(){v1.Outcome_REJECTED: echo(422), v1.Outcome_FAILED: echo(500), v1.Outcome_UNAVAILABLE: echo(401)},
			Hang: func() {
				target.Answer(func(ctx context.Context, _ testenv.Delivery) testenv.Reply { <-ctx.Done(); return testenv.Reply{} })
			},
		}
	})
}
