package controlplane

import (
	"fmt"
	"slices"
	"strings"

	"google.golang.org/grpc/codes"

	"github.com/millrace-io/millrace/controlplane/validate"
	v1 "github.com/millrace-io/millrace/gen/millrace/v1"
	"github.com/millrace-io/millrace/internal/resource"
	"github.com/millrace-io/millrace/internal/store"
)

const duplicateText = "A topic with the same configuration already exists in this environment."

// reading is what a subscription's position is kept under, but for the cluster.
type reading struct{ topic, group string }

func readingOf(d *store.Definitions, name string) (reading, *v1.Connection) {
	sub := d.Subscriptions[name]
	if sub == nil {
		return reading{}, nil
	}
	settings := resource.SettingsOf(sub, nil)
	return reading{settings.Topic, settings.GroupID}, d.Connections[settings.Connection.String()]
}

// checkDuplicates refuses two subscriptions that would commit to one place: in one environment always,
// and across environments once both are enabled. It looks only at those that move or are being
// enabled, so a pair that slipped through can still be disabled or mended.
//
// It calls nothing. The connections whose cluster ids it needed and lacked are left in clusters.missing.
func (e *edit) checkDuplicates(clusters *clusterIDs) error {
	settled := map[reading][]string{}
	var arriving []string
	for name := range e.Subscriptions {
		if e.moves(name) || e.Subscriptions[name].GetEnabled() && !e.before.Subscriptions[name].GetEnabled() {
			arriving = append(arriving, name)
		} else {
			place, _ := readingOf(e.Definitions, name)
			settled[place] = append(settled[place], name)
		}
	}
	rank := map[string]int{}
	for i, name := range e.named {
		rank[name] = i + 1
	}
	slices.SortFunc(arriving, func(a, b string) int { return rank[a] - rank[b] })
	for _, name := range arriving {
		place, connection := readingOf(e.Definitions, name)
		for _, otherName := range settled[place] {
			sub, other := e.Subscriptions[name], e.Subscriptions[otherName]
			rivals := sub.GetEnabled() && other.GetEnabled() || resource.Split(name).Env == resource.Split(otherName).Env && (e.moves(name) || e.moves(otherName))
			if _, otherConnection := readingOf(e.Definitions, otherName); rivals && clusters.same(connection, otherConnection) {
				field := e.paths[name] + ".groupId"
				if e.paths[name] == "" {
					field = e.paths[connection.GetName()] + ".brokers"
				}
				return duplicate(field, sub, other)
			}
		}
		settled[place] = append(settled[place], name)
	}
	return nil
}

// moves reports whether the edit gives a subscription another topic, group id or list of brokers.
func (e *edit) moves(name string) bool {
	now, connection := readingOf(e.Definitions, name)
	if !e.affects(name) && !e.affects(connection.GetName()) {
		return false
	}
	before, connectionBefore := readingOf(e.before, name)
	return now != before || !slices.Equal(connection.GetBrokers(), connectionBefore.GetBrokers())
}

func duplicate(field string, sub, other *v1.Subscription) error {
	otherName := resource.Split(other.GetName())
	text, advice := duplicateText, fmt.Sprintf("Subscription %q reads it with the same group id: give each its own groupId.", otherName.ID)
	switch {
	case otherName.Env != resource.Split(sub.GetName()).Env:
		text = fmt.Sprintf("Subscription %q of environment %q reads this topic with this group id, and the two would overwrite each other's position.", otherName.ID, otherName.Env)
		advice = "Give each its own groupId."
	case resource.KindOf(sub.GetAction()) != resource.KindOf(other.GetAction()):
		text = "Two subscriptions with the same cluster, topic and group id would overwrite each other's position, even with different actions."
	}
	return &refusalError{codes.AlreadyExists, text, []validate.Fault{{Field: field, Text: text + " " + advice}}}
}

// same goes by a shared address, and otherwise by the ids that a worker finds. Where there
// is no way to tell it says no, and the workers then block the younger subscription.
func (c *clusterIDs) same(a, b *v1.Connection) bool {
	plain := strings.NewReplacer("localhost:", "127.0.0.1:")
	for _, address := range a.GetBrokers() {
		if slices.ContainsFunc(b.GetBrokers(), func(other string) bool { return plain.Replace(other) == plain.Replace(address) }) {
			return true
		}
	}
	first, second := c.get(a), c.get(b)
	return first != "" && first == second
}
