package sqlaction

import (
	"encoding/json"
	"fmt"
	"math/big"
	"regexp"
	"strings"
	"time"

	"github.com/millrace-io/millrace/internal/expr"
)

// span is a duration. Months and days are counted apart, since their lengths vary. Each count is exact.
type span struct{ months, days, seconds big.Rat }

// spanUnit is how many months, days or nanoseconds a unit has. Only one is set.
type spanUnit struct {
	months, days int64
	time         time.Duration
}

// spanUnits are in the singular. "m" is minutes, as in Go and CEL.
var spanUnits = map[string]spanUnit{
	"year": {months: 12}, "month": {months: 1}, "mon": {months: 1},
	"week": {days: 7}, "day": {days: 1}, "d": {days: 1},
	"hour": {time: time.Hour}, "h": {time: time.Hour},
	"minute": {time: time.Minute}, "min": {time: time.Minute}, "m": {time: time.Minute},
	"second": {time: time.Second}, "sec": {time: time.Second}, "s": {time: time.Second},
	"millisecond": {time: time.Millisecond}, "ms": {time: time.Millisecond},
	"microsecond": {time: time.Microsecond}, "us": {time: time.Microsecond}, "µs": {time: time.Microsecond},
	"nanosecond": {time: time.Nanosecond}, "ns": {time: time.Nanosecond},
}

const spanCount = `([+-]?\d{1,30}(?:\.\d{1,30})?)`

var (
	isoSpan = regexp.MustCompile(strings.ReplaceAll(`^([+-]?)P(?:#Y)?(?:#M)?(?:#W)?(?:#D)?(?:T(?:#H)?(?:#M)?(?:#S)?)?$`, "#", spanCount))
	// isoUnits are the units of its counts, in their order.
	isoUnits = []string{"year", "month", "week", "day", "hour", "minute", "second"}

	spanTerm = regexp.MustCompile(`^` + spanCount + ` ?([a-zA-Zµ]+) ?`)
	// spanClock needs all three parts: 1:30 could be hours and minutes, or minutes and seconds.
	spanClock = regexp.MustCompile(`^([+-]?)(\d{1,10}):([0-5]\d):([0-5]\d(?:\.\d{1,30})?)$`)
	// sqlDays finds the days in SQL's form, "1 02:00:00". In "-1 02:00:00" the sign could be for the days alone, or for all.
	sqlDays     = regexp.MustCompile(`^([+-]?\d+) ([+-]?\d+:)`)
	unclearSign = regexp.MustCompile(`^-\d+ \d+:`)
)

// spanOf reads Avro's duration, or text in which each number has its unit.
func spanOf(v expr.Value) (_ *span, ok bool) {
	const longest = 200
	s, text := new(span), v.Text
	switch {
	case v.Kind == expr.Object && typeOf(v) == aTimeOfDay:
		text = googleMoment(v)
	case v.Kind == expr.Object:
		var avro struct{ Months, Days, Milliseconds json.Number }
		_ = json.Unmarshal([]byte(v.Text), &avro) // Millrace has written it, and a count that is missing is refused.
		text = fmt.Sprintf("%s months %s days %s ms", avro.Months, avro.Days, avro.Milliseconds)
	}
	if len(text) > longest || unclearSign.MatchString(text) {
		return nil, false
	}
	if parts := isoSpan.FindStringSubmatch(text); parts != nil {
		ok = s.readISO(parts[1], parts[2:])
	} else {
		ok = s.readTerms(sqlDays.ReplaceAllString(text, "$1 days $2"))
	}
	s.carryFractionOfDay()
	// A fraction of a month has no certain length.
	return s, ok && s.months.IsInt()
}

const secondsPerDay = 24 * 60 * 60

// carryFractionOfDay turns 1.5 days into 1 day and 12 hours, as PostgreSQL does.
func (s *span) carryFractionOfDay() {
	whole := new(big.Rat).SetInt(new(big.Int).Quo(s.days.Num(), s.days.Denom()))
	fraction := new(big.Rat).Sub(&s.days, whole)
	s.seconds.Add(&s.seconds, fraction.Mul(fraction, big.NewRat(secondsPerDay, 1)))
	s.days.Set(whole)
}

func (s *span) readISO(sign string, counts []string) (found bool) {
	for i, count := range counts {
		if count != "" {
			s.add(count, spanUnits[isoUnits[i]])
			found = true
		}
	}
	if sign == "-" {
		s.negate()
	}
	return found
}

// readTerms reads "1 day -2 hours" or "1 day 02:00:00", where each sign is for its own term, and "-1h30m", where it is for all.
func (s *span) readTerms(text string) bool {
	if unsigned, negative := strings.CutPrefix(text, "-"); negative && !strings.ContainsAny(unsigned, " +-") {
		defer s.negate()
		text = unsigned
	}
	for {
		if parts := spanClock.FindStringSubmatch(text); parts != nil {
			for i, unit := range []string{"hour", "minute", "second"} {
				s.add(parts[1]+parts[2+i], spanUnits[unit])
			}
			return true
		}
		term := spanTerm.FindStringSubmatch(text)
		if term == nil {
			return false
		}
		unit, known := unitNamed(term[2])
		if !known {
			return false
		}
		s.add(term[1], unit)
		text = text[len(term[0]):]
		if text == "" {
			return true
		}
	}
}

// unitNamed takes words in any letter case, and in the plural. It takes no "M", which could be months.
func unitNamed(name string) (spanUnit, bool) {
	const shortestWord = 3
	if len(name) >= shortestWord && name != "µs" {
		name = strings.TrimSuffix(strings.ToLower(name), "s")
	}
	unit, known := spanUnits[name]
	return unit, known
}

// add takes a count that matches spanCount.
func (s *span) add(count string, unit spanUnit) {
	n, _ := new(big.Rat).SetString(count)
	s.months.Add(&s.months, new(big.Rat).Mul(n, big.NewRat(unit.months, 1)))
	s.days.Add(&s.days, new(big.Rat).Mul(n, big.NewRat(unit.days, 1)))
	s.seconds.Add(&s.seconds, new(big.Rat).Mul(n, big.NewRat(int64(unit.time), int64(time.Second))))
}

func (s *span) negate() {
	s.months.Neg(&s.months)
	s.days.Neg(&s.days)
	s.seconds.Neg(&s.seconds)
}

// interval gives each part its sign, so that PostgreSQL reads it alike under every IntervalStyle.
func (s *span) interval() string {
	sign := "+"
	if s.seconds.Sign() < 0 {
		sign = ""
	}
	return fmt.Sprintf("%+d months %+d days %s%s", s.months.Num(), s.days.Num(), sign, clockOf(&s.seconds))
}

// clock counts a day as 24 hours. The span must have no months.
func (s *span) clock() string {
	seconds := new(big.Rat).Mul(&s.days, big.NewRat(secondsPerDay, 1))
	return clockOf(seconds.Add(seconds, &s.seconds))
}

// clockOf writes hours, minutes and seconds, and drops what is finer than a microsecond.
func clockOf(seconds *big.Rat) string {
	micros := new(big.Int).Mul(seconds.Num(), big.NewInt(1e6))
	micros.Quo(micros, seconds.Denom())
	sign := ""
	if seconds.Sign() < 0 {
		sign = "-"
	}
	hours, rest := micros.QuoRem(micros.Abs(micros), big.NewInt(time.Hour.Microseconds()), new(big.Int))
	return fmt.Sprintf("%s%02d:%s", sign, hours, time.UnixMicro(rest.Int64()).UTC().Format("04:05.999999"))
}
