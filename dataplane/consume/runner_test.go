package consume

import (
	"context"
	"log/slog"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/millrace-io/millrace/dataplane/action"
	"github.com/millrace-io/millrace/dataplane/event"
	v1 "github.com/millrace-io/millrace/gen/millrace/v1"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type panicking struct {
	action.Action
	value string
}

func (p panicking) Run(context.Context, []event.Event) action.Result { panic(p.value) }

func TestAPanicInAnActionIsAFailedRun(t *testing.T) {
	var log strings.Builder
	result := callAction(t.Context(), panicking{value: "hunter2"}, nil, slog.New(slog.NewTextHandler(&log, nil)))
	if result.Kind != v1.Outcome_FAILED || !strings.Contains(log.String(), "panicking.Run") {
		t.Errorf("the result is %+v, and the log %s", result, &log)
	}
	if text := log.String() + result.Err.Error(); strings.Contains(text, "hunter2") {
		t.Errorf("the panic's value is shown: %s", text)
	}
}
