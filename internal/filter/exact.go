package filter

import (
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
)

// decimal is a number as digits × 10^exponent, in the one form that equal numbers share.
// Comparing doubles would confuse long ids, and big numbers could be made to take for ever.
type decimal struct {
	negative bool
	digits   string
	exponent int64
}

func parseDecimal(number string) decimal {
	number, negative := strings.CutPrefix(number, "-")
	number, exponentText, _ := strings.Cut(strings.ToLower(number), "e")
	exponent, _ := strconv.ParseInt(exponentText, 10, 48) // None reads as 0, and an absurd one as the largest.
	whole, fraction, _ := strings.Cut(number, ".")
	all := strings.TrimLeft(whole+fraction, "0")
	digits := strings.TrimRight(all, "0")
	if digits == "" {
		return decimal{}
	}
	return decimal{negative, digits, exponent - int64(len(fraction)) + int64(len(all)-len(digits))}
}

// FitsDoubles reports whether every number in a JSON text comes back the same from a double.
// One that does not must travel in valueJson, for the API's value holds numbers as doubles.
func FitsDoubles(json string) bool { return fitsDoubles(gjson.Parse(json)) }

func fitsDoubles(json gjson.Result) bool {
	if json.Type == gjson.JSON {
		for _, member := range json.ForEach {
			if !fitsDoubles(member) {
				return false
			}
		}
	}
	return json.Type != gjson.Number || parseDecimal(json.Raw) == parseDecimal(strconv.FormatFloat(json.Num, 'e', -1, 64))
}
