// Package validate checks one definition at a time, and names each fault's field and its fix.
package validate

import (
	"fmt"
	"time"

	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/durationpb"

	v1 "github.com/millrace-io/millrace/gen/millrace/v1"
	"github.com/millrace-io/millrace/internal/resource"
)

const (
	maxDescription = 2000
	maxSecret      = 64 << 10
)

// Fault is what is wrong with one field. Field is a path of JSON names.
type Fault struct{ Field, Text string }

// Faults collects them.
type Faults []Fault

// Under returns the faults with their paths under a prefix.
func (f Faults) Under(prefix string) Faults {
	under := make(Faults, len(f))
	for i, fault := range f {
		under[i] = Fault{prefix + "." + fault.Field, fault.Text}
	}
	return under
}

// Add records a fault.
func (f *Faults) Add(field, text string, args ...any) {
	*f = append(*f, Fault{field, fmt.Sprintf(text, args...)})
}

func (f *Faults) check(field string, err error) {
	if err != nil {
		f.Add(field, "%v", err)
	}
}

func between[T int32 | float64 | time.Duration](f *Faults, field string, value *T, least, most T) {
	switch {
	case value == nil || *value >= least && *value <= most:
	case *value > most:
		f.Add(field, "%v is above the maximum of %v", *value, most)
	default:
		f.Add(field, "%v is below the minimum of %v", *value, least)
	}
}

func (f *Faults) duration(field string, value *durationpb.Duration, least, most time.Duration) {
	if value != nil {
		between(f, field, new(value.AsDuration()), least, most)
	}
}

func (f *Faults) enum(field string, value protoreflect.Enum) {
	if value.Descriptor().Values().ByNumber(value.Number()) == nil {
		f.Add(field, "%d is not a known value", value.Number())
	}
}

func (f *Faults) description(text string) {
	if len(text) > maxDescription {
		f.Add("description", "has %d bytes, and the most is %d", len(text), maxDescription)
	}
}

// Description checks the field of that name.
func Description(text string) (f Faults) {
	f.description(text)
	return f
}

// Environment checks an environment.
func Environment(env *v1.Environment) (f Faults) {
	f.description(env.GetDescription())
	between(&f, "maxSecondsPerPartitionGroup", env.MaxSecondsPerPartitionGroup, resource.MinWeight, resource.MaxWeight) //nolint:protogetter // Unset differs from 0.
	f.variables(env.GetVariables())
	return append(f, errorHandler(env.GetOnError())...)
}

// Secret checks a secret. No fault quotes its value.
func Secret(secret *v1.Secret) (f Faults) {
	f.description(secret.GetDescription())
	if size := len(secret.GetValue()); size == 0 {
		f.Add("value", "is required, and must not be empty")
	} else if size > maxSecret {
		f.Add("value", "has %d bytes, and the most is %d", size, maxSecret)
	}
	return f
}
