package console

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	v1 "github.com/millrace-io/millrace/gen/millrace/v1"
	"github.com/millrace-io/millrace/internal/resource"
)

const shownTraces = 200

type tracesPage struct {
	// Traces has the newest first.
	Traces      []traceRow
	Unreachable []string
	Filtered    bool
	Levels      []levelChoice
	// Overriding are the subscriptions with levels of their own.
	Overriding []string
}

type traceRow struct{ *v1.Trace }

func (t traceRow) Clock() string { return t.GetTime().AsTime().Format("15:04:05.000") }

func (t traceRow) Tone() string {
	return map[v1.Trace_Level]string{v1.Trace_ERROR: "bad", v1.Trace_WARN: "warn", v1.Trace_INFO: "info"}[t.GetLevel()]
}

// levelChoice is one category's level, at an environment or at a subscription.
type levelChoice struct {
	Category v1.Trace_Category
	// Set is unspecified where Inherited is in force.
	Set, Inherited v1.Trace_Level
}

func (c levelChoice) InForce() v1.Trace_Level { return cmp.Or(c.Set, c.Inherited) }

func (tracesPage) AllLevels() []v1.Trace_Level {
	return []v1.Trace_Level{v1.Trace_OFF, v1.Trace_ERROR, v1.Trace_WARN, v1.Trace_INFO, v1.Trace_DEBUG, v1.Trace_CONTENTS}
}

// traced names the subscription in the path, or else the environment.
func (v *visit) traced() string {
	if v.ID() == "" {
		return v.parent()
	}
	return v.name(resource.Subscriptions)
}

func showTraces(v *visit) error {
	var page tracesPage
	if err := page.readLevels(v); err != nil {
		return err
	}
	request, err := v.traceFilter()
	var list *v1.ListTracesResponse
	if err == nil {
		list, err = v.api.ListTraces(v.ctx, request)
	}
	if err != nil {
		return v.refuse("traces", page, err)
	}
	for _, trace := range slices.Backward(list.GetTraces()) {
		page.Traces = append(page.Traces, traceRow{trace})
	}
	page.Unreachable = list.GetUnreachableWorkers()
	for name := range v.r.Form {
		page.Filtered = page.Filtered || v.Value(name) != ""
	}
	return v.render("traces", page)
}

func (p *tracesPage) readLevels(v *visit) error {
	own, err := v.api.GetTraceLevels(v.ctx, &v1.GetTraceLevelsRequest{Name: v.traced()})
	inherited := resource.TraceLevels()
	if err == nil && v.ID() != "" {
		var env *v1.TraceLevels
		env, err = v.api.GetTraceLevels(v.ctx, &v1.GetTraceLevelsRequest{Name: v.parent()})
		inherited = env.GetEffective()
	}
	if err != nil {
		return err
	}
	for category := v1.Trace_CONSUMER; category <= v1.Trace_CLUSTER; category++ {
		if category != v1.Trace_PUBLISH || v.ID() == "" {
			p.Levels = append(p.Levels, levelChoice{category, resource.LevelsByCategory(own.GetLevels())[category], resource.LevelsByCategory(inherited)[category]})
		}
	}
	for id := range own.GetSubscriptions() {
		p.Overriding = append(p.Overriding, id)
	}
	slices.Sort(p.Overriding)
	return nil
}

func (v *visit) traceFilter() (*v1.ListTracesRequest, error) {
	r := &v1.ListTracesRequest{
		Parent: v.parent(), PageSize: shownTraces, Subscription: cmp.Or(v.ID(), strings.TrimSpace(v.Value("subscription"))),
		Key: v.Value("key"), EventId: strings.TrimSpace(v.Value("eventId")), TraceId: strings.TrimSpace(v.Value("traceId")),
	}
	category, categoryErr := enumValue[v1.Trace_Category](v, "category", v1.Trace_Category_value)
	if category != v1.Trace_CATEGORY_UNSPECIFIED {
		r.Categories = []v1.Trace_Category{category}
	}
	var levelErr error
	r.Level, levelErr = enumValue[v1.Trace_Level](v, "level", v1.Trace_Level_value)
	if text := strings.TrimSpace(v.Value("position")); text != "" {
		left, right, hasOffset := strings.Cut(text, ":")
		partition, partitionErr := strconv.ParseUint(left, 10, 31)
		offset, offsetErr := strconv.ParseUint(right, 10, 63)
		if partitionErr != nil || hasOffset && offsetErr != nil {
			return nil, faultAt("position", fmt.Sprintf("%.60q is neither a partition nor partition:offset.", text))
		}
		if r.Partition = new(int32(partition)); hasOffset {
			r.Offset = new(int64(offset))
		}
	}
	return r, cmp.Or(categoryErr, levelErr)
}

// enumValue reads a field that holds the name of an enum's value. An empty one gives 0.
func enumValue[E ~int32](v *visit, field string, values map[string]int32) (E, error) {
	name := v.Value(field)
	value, known := values[name]
	if !known && name != "" {
		return 0, faultAt(field, fmt.Sprintf("%.40q is not one of the choices.", name))
	}
	return E(value), nil
}

func setTraceLevels(v *visit) error {
	levels := new(v1.CategoryLevels)
	for category, level := range map[v1.Trace_Category]*v1.Trace_Level{
		v1.Trace_CONSUMER: &levels.Consumer, v1.Trace_ACTION: &levels.Action, v1.Trace_PUBLISH: &levels.Publish, v1.Trace_CLUSTER: &levels.Cluster,
	} {
		var err error
		if *level, err = enumValue[v1.Trace_Level](v, category.String(), v1.Trace_Level_value); err != nil {
			return v.back(err)
		}
	}
	if _, err := v.api.SetTraceLevels(v.ctx, &v1.SetTraceLevelsRequest{Name: v.traced(), Levels: levels, Clear: true}); err != nil {
		return v.back(err)
	}
	return v.done(v.backPath(), "The levels are in force.")
}
