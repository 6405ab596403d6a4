package validate

import (
	"fmt"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protojson"

	v1 "github.com/millrace-io/millrace/gen/millrace/v1"
)

const (
	allowPlaintext = `,"allowPlaintextCredentials":true`
	isPublic       = " is a public address"
)

func TestConnectionsWithCredentialsForAPublicAddress(t *testing.T) {
	const sasl, registry = `"security":{"mode":"SASL_PLAINTEXT","sasl":{"username":"a","password":"${secret.s}"`, `"schemaRegistry":{"url":"http://192.0.2.2"`
	for fields, want := range map[string]string{
		sasl + `}}`:                                                      "brokers[0]" + isPublic,
		sasl + allowPlaintext + `}}`:                                     "",
		sasl + `,"mechanism":"SCRAM_SHA_512"}}`:                          "",
		registry + `,"bearerToken":"${secret.s}"}`:                       "schemaRegistry.url" + isPublic,
		registry + `,"bearerToken":"${secret.s}"` + allowPlaintext + `}`: "",
		registry + `}`:                                                   "",
	} {
		connection := new(v1.Connection)
		if err := protojson.Unmarshal([]byte(`{"brokers":["192.0.2.1:9092"],`+fields+`}`), connection); err != nil {
			t.Fatal(err)
		}
		faults := Connection(connection)
		if got := fmt.Sprint(faults); !strings.Contains(got, want) || (want == "") != (len(faults) == 0) {
			t.Errorf("%s gives %s, want %q", fields, got, want)
		}
	}
}
