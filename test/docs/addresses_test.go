package docs_test

import (
	"regexp"
	"strings"
	"testing"
)

// address matches the host of a URL, after its scheme and user, and a host with a port anywhere.
var address = regexp.MustCompile(`(://(?:[^\s/@"']*@)?)([\w.-]+(?::\d+)?)|()(\b(?:[A-Za-z][\w.-]*|\d+(?:\.\d+){3}):\d{2,5}\b)`)

// places are the test's own listeners. Nothing of a page is used before its addresses are changed to these.
type places struct{ kafka, server, target string }

func (p places) localize(text string) string {
	return address.ReplaceAllStringFunc(text, func(match string) string {
		parts := address.FindStringSubmatch(match)
		switch _, port, _ := strings.Cut(parts[2]+parts[4], ":"); {
		case strings.HasPrefix(port, "909"):
			return parts[1] + p.kafka
		case port == "7700":
			return parts[1] + p.server
		default:
			return parts[1] + p.target
		}
	})
}

func TestEveryAddressIsChanged(t *testing.T) {
	p := places{kafka: "KAFKA", server: "SERVER", target: "TARGET"}
	for text, want := range map[string]string{
		`brokers: ["127.0.0.1:9092", kafka-1.example.com:9093]`: `brokers: ["KAFKA", KAFKA]`,
		`bootstrap.servers=localhost:9092`:                      `bootstrap.servers=KAFKA`,
		`curl http://127.0.0.1:7700/v1/backup:restore`:          `curl http://SERVER/v1/backup:restore`,
		`url: https://cases.example.com/api`:                    `url: https://TARGET/api`,
		`address: cases.example.com:443`:                        `address: TARGET`,
		`postgres://me:${secret.db}@db.example.com/sales`:       `postgres://me:${secret.db}@TARGET/sales`,
		`--offset 0:1500 --to 2026-03-01T08:00:00Z`:             `--offset 0:1500 --to 2026-03-01T08:00:00Z`,
	} {
		if got := p.localize(text); got != want {
			t.Errorf("%s became %s", text, got)
		}
	}
}
