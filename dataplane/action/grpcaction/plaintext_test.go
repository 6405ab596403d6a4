package grpcaction

import (
	"net/netip"
	"testing"

	"github.com/millrace-io/millrace/dataplane/guard"
	v1 "github.com/millrace-io/millrace/gen/millrace/v1"
)

// The test asks the action's guard about an address, and dials nothing.
func TestWhichCallsStayOffPublicAddresses(t *testing.T) {
	bearer := &v1.ActionAuth{Kind: &v1.ActionAuth_Bearer{Bearer: "${secret.s}"}}
	for spec, refused := range map[*v1.GrpcAction]bool{
		{Plaintext: true, Auth: bearer}:                                    true,
		{Plaintext: true, Metadata: map[string]string{"k": "${secret.s}"}}: true,
		{Plaintext: true, Auth: bearer, AllowPlaintextCredentials: true}:   false,
		{Plaintext: true, Metadata: map[string]string{"region": "${key}"}}: false,
		{Auth: bearer}: false,
	} {
		if err := guardFor(spec, guard.Guard{}).Check(t.Context(), netip.MustParseAddrPort("192.0.2.1:80")); (err != nil) != refused {
			t.Errorf("%v gives %v", spec, err)
		}
	}
}
