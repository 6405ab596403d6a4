package controlplane

import (
	"strings"
	"testing"

	v1 "github.com/millrace-io/millrace/gen/millrace/v1"
)

func TestADuplicateWithAnotherKindOfActionIsToldWhy(t *testing.T) {
	http := &v1.Subscription{Action: &v1.Action{Kind: &v1.Action_Http{Http: new(v1.HttpAction)}}}
	if err := duplicate("groupId", http, http); err.Error() != "A topic with the same configuration already exists in this environment." {
		t.Errorf("the same kind gives %q", err)
	}
	if err := duplicate("groupId", http, &v1.Subscription{Action: new(v1.Action)}); !strings.Contains(err.Error(), "overwrite each other's position") {
		t.Errorf("another kind gives %q", err)
	}
}
