package publishaction

import (
	"strings"
	"testing"

	"github.com/millrace-io/millrace/dataplane/action"
	"github.com/millrace-io/millrace/dataplane/event"
	"github.com/millrace-io/millrace/dataplane/format"
	v1 "github.com/millrace-io/millrace/gen/millrace/v1"
)

func TestASchemaHeaderGoesOnlyWithItsBytes(t *testing.T) {
	e := &event.Event{Message: &event.Message{Headers: []event.Header{
		{Key: []byte(format.KeySchemaHeader)}, {Key: []byte(format.ValueSchemaHeader)}, {Key: []byte("apicurio.value.globalId")},
	}}}
	for want, spec := range map[string]*v1.PublishAction{
		"__key_schema_id __value_schema_id apicurio.value.globalId": {},
		"__key_schema_id": {Body: "1"},
		"__value_schema_id apicurio.value.globalId": {KeyFormat: v1.Format_JSON},
	} {
		m, err := compile(spec, action.Setup{Source: new(event.Source)})
		if err != nil {
			t.Fatal(err)
		}
		headers, err := m.headersOf(e, nil)
		var names []string
		for _, h := range headers {
			names = append(names, string(h.Key))
		}
		if got := strings.Join(names, " "); got != want || err != nil {
			t.Errorf("%v: got %q, %v", spec, got, err)
		}
	}
}
