package httpaction

import (
	"net/netip"
	"testing"

	"google.golang.org/protobuf/encoding/protojson"

	"github.com/millrace-io/millrace/dataplane/action"
	"github.com/millrace-io/millrace/dataplane/event"
	"github.com/millrace-io/millrace/dataplane/format"
	v1 "github.com/millrace-io/millrace/gen/millrace/v1"
)

// The test asks the action's guard about an address, and dials nothing.
func TestWhichRequestsStayOffPublicAddresses(t *testing.T) {
	const plain = `"url":"http://cases.test/",`
	for fields, refused := range map[string]bool{
		plain + `"auth":{"bearer":"${secret.s}"}`:                                  true,
		plain + `"headers":{"X-Whatever":"${secret.s}"}`:                           true,
		plain + `"headers":{"Authorization":"Bearer ${value.token}"}`:              true,
		plain + `"query":{"k":"${secret.s}"}`:                                      true,
		`"url":"http://user:${secret.s}@cases.test/"`:                              true,
		`"url":"HTTP://cases.test/?access_token=${value.token}"`:                   true,
		`"url":"${secret.webhook}"`:                                                true,
		plain + `"headers":{"X-Region":"eu"}`:                                      false,
		plain + `"signingSecrets":["${secret.s}"]`:                                 false,
		plain + `"auth":{"bearer":"${secret.s}"},"allowPlaintextCredentials":true`: false,
		`"url":"https://cases.test/","auth":{"bearer":"${secret.s}"}`:              false,
	} {
		spec := new(v1.HttpAction)
		if err := protojson.Unmarshal([]byte("{"+fields+"}"), spec); err != nil {
			t.Fatal(err)
		}
		a, err := prepare(&v1.Action{Kind: &v1.Action_Http{Http: spec}}, action.Setup{
			Source: &event.Source{Format: format.JSON}, Host: new(action.Host),
			Secrets: map[string]string{"s": "c2VjcmV0", "webhook": "http://cases.test/hooks/T0"},
		})
		if err != nil {
			t.Fatal(err)
		}
		if err := a.endpoint.guard.Check(t.Context(), netip.MustParseAddrPort("192.0.2.1:80")); (err != nil) != refused {
			t.Errorf("%s gives %v", fields, err)
		}
	}
}
