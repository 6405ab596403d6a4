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

func TestActionsWithCredentialsForAPublicAddress(t *testing.T) {
	const bearer = `"auth":{"bearer":"${secret.s}"},`
	oauth := func(endpoint, more string) string {
		return fmt.Sprintf(`"auth":{"oauth":{"tokenEndpoint":%q,"clientId":"a","clientSecret":"${secret.s}"%s}}`, endpoint, more)
	}
	expectCalls(t, place{}, "http", `"url":"https://h/"`, map[string]string{
		bearer + `"url":"http://192.0.2.1/"`:                  "url" + isPublic,
		`"url":"http://[2001:db8::1]:81/?k=${secret.s}"`:      "url" + isPublic,
		bearer + `"url":"http://192.0.2.1/"` + allowPlaintext: "",
		bearer + `"url":"https://192.0.2.1/"`:                 "",
		bearer + `"url":"http://10.0.0.1/"`:                   "",
		bearer + `"url":"http://cases.test/"`:                 "",
		`"url":"http://192.0.2.1/"`:                           "",
		oauth("http://192.0.2.1/token", ""):                   "tokenEndpoint" + isPublic,
		oauth("http://192.0.2.1/token", allowPlaintext):       "",
	})
	expectCalls(t, place{}, "grpc", `"address":"192.0.2.1:80","method":"a.B/C"`, map[string]string{
		bearer + `"plaintext":true`:                  "address" + isPublic,
		bearer + `"plaintext":true` + allowPlaintext: "",
		bearer + `"plaintext":false`:                 "",
		`"plaintext":true`:                           "",
	})
}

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
