package diagram

import (
	"html"
	"regexp"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/prototext"

	v1 "github.com/millrace-io/millrace/gen/millrace/v1"
)

func TestEveryStepIsDrawnInOrderAsText(t *testing.T) {
	flow := new(v1.Flow)
	if err := prototext.Unmarshal([]byte(`
		steps {if {condition: "a <b> c" then {id: "yes" action {sql {table: "cases"}}}}}
		steps {switch {value: "kind" cases {equals: "x" steps {id: "sub" action {flow {id: "other"}}}}}}
		steps {id: "all" for_each {items: "list" steps {parallel {branches {steps {}} branches {}}}}}
		steps {try {catch {id: "unfinished" action {}}}}`), flow); err != nil {
		t.Fatal(err)
	}
	drawn, err := Flow(flow, Marks{"yes": "bad"})
	if err != nil {
		t.Fatal(err)
	}
	got := html.UnescapeString(strings.Join(strings.Fields(regexp.MustCompile(`<[^>]*>`).ReplaceAllString(string(drawn), " ")), " "))
	want := "start if a <b> c then sql yes cases else switch kind = x flow sub other default " +
		"for each all item in list parallel branch 1 empty branch 2 try steps catch action unfinished done"
	if got != want || strings.Count(string(drawn), "action bad") != 1 {
		t.Errorf("the diagram reads %q: %s", got, drawn)
	}
}
