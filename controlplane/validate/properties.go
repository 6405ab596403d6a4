package validate

import (
	"fmt"
	"maps"
	"slices"

	v1 "github.com/millrace-io/millrace/gen/millrace/v1"
	"github.com/millrace-io/millrace/internal/property"
	"github.com/millrace-io/millrace/internal/resource"
)

const maxProperties = 100

// entryOf is the path of one entry of a map.
func entryOf(field, key string) string { return fmt.Sprintf("%s[%.100q]", field, key) }

func (f *Faults) properties(field string, place property.Place, properties map[string]string) {
	if len(properties) > maxProperties {
		f.Add(field, "has more than %d entries", maxProperties)
		return
	}
	for _, key := range slices.Sorted(maps.Keys(properties)) {
		f.check(entryOf(field, key), property.Check(place, key, properties[key]))
	}
}

func (f *Faults) topics(topics map[string]*v1.TopicProperties) {
	for _, topic := range slices.Sorted(maps.Keys(topics)) {
		field := entryOf("topics", topic)
		f.check(field, resource.CheckTopic(topic))
		f.properties(field+".properties", property.OnTopic, topics[topic].GetProperties())
	}
}
