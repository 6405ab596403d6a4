package controlplane

import (
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

const (
	traceCursorVersion = "1"
	maxTraceCursor     = 64 << 10
	// maxAbsentWorkers keep their places, since a worker that has lost its lease comes back with the same id and entries.
	maxAbsentWorkers = 16
)

var errTraceCursor = errors.New("is not one that was given for this environment")

// traceCursor is a reader's place in each worker's traces of one environment.
type traceCursor struct {
	environmentUID string
	// places are in the order in which their workers were last seen.
	places []tracePlace
}

type tracePlace struct {
	worker string
	after  uint64
}

func parseTraceCursor(text, environmentUID string) (*traceCursor, error) {
	c := &traceCursor{environmentUID: environmentUID}
	if text == "" {
		return c, nil
	} else if len(text) > maxTraceCursor {
		return nil, errTraceCursor
	}
	decoded, err := base64.RawURLEncoding.DecodeString(text)
	fields := strings.Split(string(decoded), " ")
	if err != nil || len(fields) < 2 || fields[0] != traceCursorVersion || fields[1] != environmentUID {
		return nil, errTraceCursor
	}
	for _, field := range fields[2:] {
		worker, number, _ := strings.Cut(field, ":")
		after, err := strconv.ParseUint(number, 10, 63)
		if err != nil {
			return nil, errTraceCursor
		}
		c.places = append(c.places, tracePlace{worker, after})
	}
	return c, nil
}

func (c *traceCursor) after(worker string) uint64 {
	if i := slices.IndexFunc(c.places, func(p tracePlace) bool { return p.worker == worker }); i >= 0 {
		return c.places[i].after
	}
	return 0
}

// advance takes the places of all workers that are registered now.
func (c *traceCursor) advance(present []tracePlace) {
	absent := slices.DeleteFunc(c.places, func(old tracePlace) bool {
		return slices.ContainsFunc(present, func(p tracePlace) bool { return p.worker == old.worker })
	})
	c.places = slices.Concat(present, absent[:min(len(absent), maxAbsentWorkers)])
}

func (c *traceCursor) String() string {
	text := []byte(traceCursorVersion + " " + c.environmentUID)
	for _, p := range c.places {
		text = fmt.Appendf(text, " %s:%d", p.worker, p.after)
	}
	return base64.RawURLEncoding.EncodeToString(text)
}
