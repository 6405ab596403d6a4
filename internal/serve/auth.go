package serve

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
)

// token is a hash, so that comparing takes the same time for any length. The zero value matches nothing.
type token [sha256.Size]byte

func newToken(text string) token {
	if text == "" {
		return token{}
	}
	return sha256.Sum256([]byte(text))
}

func (t token) check(authorization string) error {
	scheme, presented, _ := strings.Cut(authorization, " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return status.Error(codes.Unauthenticated, `send the header "Authorization: Bearer <token>"`)
	}
	sum := sha256.Sum256([]byte(strings.TrimSpace(presented)))
	if subtle.ConstantTimeCompare(sum[:], t[:]) != 1 {
		return status.Error(codes.Unauthenticated, "the token is not valid")
	}
	return nil
}

// authorize asks for the administrator's token unless the method is known to need another, or none.
func (s *Server) authorize(ctx context.Context, method string) error {
	want := s.admin
	switch {
	case strings.HasPrefix(method, "/grpc.health.v1."), strings.HasPrefix(method, "/grpc.reflection."):
		return nil
	case strings.HasPrefix(method, "/millrace.relay."):
		want = s.relay
	}
	if values := metadata.ValueFromIncomingContext(ctx, "authorization"); len(values) > 0 {
		return want.check(values[0])
	}
	return want.check("")
}

func (s *Server) authorizeUnary(ctx context.Context, request any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
	if err := s.authorize(ctx, info.FullMethod); err != nil {
		return nil, err
	}
	return handler(ctx, request)
}

func (s *Server) authorizeStream(server any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
	if err := s.authorize(stream.Context(), info.FullMethod); err != nil {
		return err
	}
	return handler(server, stream)
}
