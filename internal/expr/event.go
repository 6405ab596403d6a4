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
	// LazyValue, if set, stands in for Value.
	LazyValue func() []byte
	// Key returns valid JSON.
	Key                func() []byte
	ID, IdempotencyKey func() string
	Vars               map[string]string
	Locals             *Local
	Headers            iter.Seq2[[]byte, []byte]

	Subscription, GroupID, Topic string
	Brokers                      []string
	Partition, Offset, Attempt   int64
	// Timestamp is in Unix milliseconds, or negative for none.
	Timestamp     int64
	TimestampType string

	members rawjson.Members
}

// Index reads the value's fields in one pass, for a caller that will look up many. It uses the room that it is given, and returns it.
func (e *Event) Index(room rawjson.Members) rawjson.Members {
	e.members = rawjson.AppendMembers(room[:0], e.raw("value"))
	return e.members
}

// raw returns the JSON behind a variable, or nil if it is not of that sort.
func (e *Event) raw(name string) rawjson.Value {
	switch name {
	case "key":
		return rawjson.Of(e.Key())
	case "value":
		if e.LazyValue != nil {
			e.Value, e.LazyValue = e.LazyValue(), nil
		}
		if e.Value == nil {
			return null
		}
		return rawjson.Of(e.Value)
	}
	if l := e.Locals.find(name); l != nil {
		return rawjson.Of(l.JSON)
	}
	return nil
}

var null = rawjson.Value("null")

type variable struct {
	of  *cel.Type
	get func(*Event) ref.Val
}

// Those that can be null are dyn, so that they can be compared with it.
var variables = map[string]variable{
	"value":         {cel.DynType, func(e *Event) ref.Val { return fromJSON(e.raw("value")) }},
	"key":           {cel.DynType, func(e *Event) ref.Val { return fromJSON(e.raw("key")) }},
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
	"vars":          {cel.MapType(cel.StringType, cel.StringType), func(e *Event) ref.Val { return types.NewStringStringMap(adapter{}, e.Vars) }},

	"idempotencyKey": {cel.StringType, func(e *Event) ref.Val { return types.String(e.IdempotencyKey()) }},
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
	var value ref.Val
	if v, ok := variables[name]; ok {
		value = v.get(a.event)
	} else if name == rawName {
		return rawVariables{of: a}, true
	} else if l := a.event.Locals.find(name); l == nil {
		return a, name == selfName
	} else if l.JSON == nil {
		value = &object{parts: l}
	} else {
		value = fromJSON(rawjson.Of(l.JSON))
	}
	if a.known == nil {
		a.known = a.few[:0]
	}
	a.known = append(a.known, binding{name, value})
	return value, true
}
