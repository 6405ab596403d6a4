package access

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	v1 "github.com/millrace-io/millrace/gen/millrace/v1"
)

var (
	errNoToken = status.Error(codes.Unauthenticated, `send the header "Authorization: Bearer <token>"`)
	errInvalid = status.Error(codes.Unauthenticated, "the token is not valid, or has been revoked")

	administrator = &Principal{Name: "admin", Grants: []*v1.Grant{{Role: Admin, Environments: []string{All}}}}
	controlPlane  = &Principal{Name: "the control plane"}
)

// digest is a token's hash, so that comparing takes the same time for any length. The zero value matches nothing.
type digest [sha256.Size]byte

func digestOf(token string) digest {
	if token == "" {
		return digest{}
	}
	return sha256.Sum256([]byte(token))
}

func (d digest) is(presented digest) bool {
	return d != digest{} && subtle.ConstantTimeCompare(d[:], presented[:]) == 1
}

// Gate stands before every RPC.
type Gate struct {
	admin, relay digest
	tokens       *Tokens
	oidc         *OIDC
}

// NewGate returns a gate. relayToken is a worker's own. It and adminToken may be empty, and oidc nil.
func NewGate(adminToken, relayToken string, tokens *Tokens, oidc *OIDC) *Gate {
	return &Gate{digestOf(adminToken), digestOf(relayToken), tokens, oidc}
}

func bearer(authorization string) string {
	if scheme, token, _ := strings.Cut(authorization, " "); strings.EqualFold(scheme, "Bearer") {
		return strings.TrimSpace(token)
	}
	return ""
}

// Authenticate returns who an Authorization header stands for. Its error is a status.
func (g *Gate) Authenticate(ctx context.Context, authorization string) (p *Principal, err error) {
	token := bearer(authorization)
	switch sum := digestOf(token); {
	case token == "":
		return nil, errNoToken
	case g.admin.is(sum):
		return administrator, nil
	case strings.HasPrefix(token, tokenPrefix):
		p, err = g.tokens.find(ctx, sum)
	case g.oidc != nil && strings.Count(token, ".") == 2:
		p, err = g.oidc.verify(ctx, token, sum)
	default:
		return nil, errInvalid
	}
	if err == nil && !p.Expires.IsZero() && time.Now().After(p.Expires) {
		return nil, expired(p.Expires)
	}
	return p, err
}

func expired(at time.Time) error {
	return status.Error(codes.Unauthenticated, "the token expired at "+at.UTC().Format(time.RFC3339))
}

// admit returns the caller of a method, and what its requests must pass.
func (g *Gate) admit(ctx context.Context, method string) (*Principal, permission, error) {
	authorization := ""
	if values := metadata.ValueFromIncomingContext(ctx, "authorization"); len(values) > 0 {
		authorization = values[0]
	}
	if relayed(method) {
		if !g.relay.is(digestOf(bearer(authorization))) {
			return nil, nil, errInvalid
		}
		return controlPlane, signedIn, nil
	}
	p, err := g.Authenticate(ctx, authorization)
	if err != nil {
		return nil, nil, err
	}
	allowed := permissions[method]
	if allowed == nil {
		return nil, nil, p.Denied("may not call %s, and nor may anyone: it has no declared permission", method)
	}
	return p, allowed, nil
}

// Unary is the interceptor of unary calls.
func (g *Gate) Unary(ctx context.Context, request any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
	if public(info.FullMethod) {
		return handler(ctx, request)
	}
	p, allowed, err := g.admit(ctx, info.FullMethod)
	if err == nil {
		err = allowed(p, request.(proto.Message))
	}
	if err != nil {
		return nil, err
	}
	return handler(WithCaller(ctx, p), request)
}
