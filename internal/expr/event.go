package expr

import (
	"encoding/base64"
	"iter"
	"strings"
	"time"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"

	"github.com/millrace-io/millrace/internal/rawjson"
)

// Event is what an expression sees. Nothing in it is converted until an expression reads it.
type Event struct {
	// Value is valid JSON. It, Text and Payload are nil for a tombstone.
	Value, Text, Payload []byte
	// Key returns valid JSON.
	Key     func() []byte
	ID      func() string
	Headers iter.Seq2[[]byte, []byte]

	Subscription, GroupID, Topic string
	Brokers                      []string
	Partition, Offset, Attempt   int64
	// Timestamp is in Unix milliseconds, or negative for none.
	Timestamp     int64
	TimestampType string
}

type variable struct {
	of  *cel.Type
	get func(*Event) ref.Val
}

// Those that can be null are dyn, so that they can be compared with it.
var variables = map[string]variable{
	"value":         {cel.DynType, func(e *Event) ref.Val { return fromJSON(rawjson.Of(e.Value)) }},
	"key":           {cel.DynType, func(e *Event) ref.Val { return fromJSON(rawjson.Of(e.Key())) }},
	"text":          {cel.DynType, func(e *Event) ref.Val { return text(e.Text) }},
	"payload":       {cel.DynType, payload},
	"headers":       {cel.ListType(cel.MapType(cel.StringType, cel.DynType)), headers},
	"timestamp":     {cel.DynType, timestamp},
	"timestampType": {cel.StringType, func(e *Event) ref.Val { return types.String(e.TimestampType) }},
	"kind":          {cel.StringType, func(*Event) ref.Val { return types.String("kafka") }},
	"id":            {cel.StringType, func(e *Event) ref.Val { return types.String(e.ID()) }},
	"subscription":  {cel.StringType, func(e *Event) ref.Val { return types.String(e.Subscription) }},
	"groupId":       {cel.StringType, func(e *Event) ref.Val { return types.String(e.GroupID) }},
	"topic":         {cel.StringType, func(e *Event) ref.Val { return types.String(e.Topic) }},
	"partition":     {cel.IntType, func(e *Event) ref.Val { return types.Int(e.Partition) }},
	"offset":        {cel.IntType, func(e *Event) ref.Val { return types.Int(e.Offset) }},
	"attempt":       {cel.IntType, func(e *Event) ref.Val { return types.Int(e.Attempt) }},
	"brokers":       {cel.ListType(cel.StringType), func(e *Event) ref.Val { return types.NewStringList(adapter{}, e.Brokers) }},
	"vars":          {cel.MapType(cel.StringType, cel.StringType), func(*Event) ref.Val { return types.NewStringStringMap(adapter{}, nil) }},
}

func text(b []byte) ref.Val {
	if b == nil {
		return types.NullValue
	}
	return types.String(strings.ToValidUTF8(string(b), "\uFFFD"))
}

func payload(e *Event) ref.Val {
	if e.Payload == nil {
		return types.NullValue
	}
	return types.String(base64.StdEncoding.EncodeToString(e.Payload))
}

func timestamp(e *Event) ref.Val {
	if e.Timestamp < 0 {
		return types.NullValue
	}
	return types.Timestamp{Time: time.UnixMilli(e.Timestamp).UTC()}
}

func headers(e *Event) ref.Val {
	var list []ref.Val
	for key, value := range e.Headers {
		list = append(list, types.NewMap(adapter{}, map[string]ref.Val{"key": text(key), "value": text(value)}))
	}
	return types.NewRefValList(adapter{}, list)
}

// activation converts each variable once, for a loop may read it many times.
type activation struct {
	event *Event
	known []binding
	few   [2]binding
	// fault is the first failure of a call, but for a missing field.
	fault error
}

// selfName finds the activation itself. No expression can spell it.
const selfName = "#self"

type binding struct {
	name  string
	value ref.Val
}

func (a *activation) Parent() cel.Activation { return nil }

func (a *activation) ResolveName(name string) (any, bool) {
	for _, b := range a.known {
		if b.name == name {
			return b.value, true
		}
	}
	v, ok := variables[name]
	if !ok {
		return a, name == selfName
	}
	if a.known == nil {
		a.known = a.few[:0]
	}
	value := v.get(a.event)
	a.known = append(a.known, binding{name, value})
	return value, true
}
