package console

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"net/http"
	"net/url"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/millrace-io/millrace/controlplane/console/session"
	v1 "github.com/millrace-io/millrace/gen/millrace/v1"
)

const (
	sessionCookie session.Cookie[signedIn] = "session"
	sessionLife                            = 12 * time.Hour
	// endCookie outlasts the session, so that the sign-in page can say why that has ended. It holds no token.
	endCookie session.Cookie[sessionEnd] = "session-end"
	endLife                              = 7 * 24 * time.Hour
)

// sessionEnd is when a session ends, and when its token does. The second may be zero.
type sessionEnd struct{ Session, Token time.Time }

var errSignedOut = status.Error(codes.Unauthenticated, "sign in first")

// signedIn is a session. The API checks its token at each call, so revoking the token ends it.
type signedIn struct {
	Token string
	Until time.Time
	// Refresh gets a new OIDC token from RenewAt on.
	Refresh string    `json:",omitempty"`
	RenewAt time.Time `json:",omitzero"`
}

func signInRoutes() routes {
	return routes{
		"GET /sign-in":          showSignIn,
		"POST /sign-in":         signInWithToken,
		"GET /sign-in/once":     signInOnce,
		"GET /sign-in/oidc":     startOIDC,
		"GET /sign-in/callback": finishOIDC,
		"POST /sign-out":        signOut,
	}
}

type signInPage struct {
	Next string
	// Issuer is the host of the OIDC issuer, where browsers can use one.
	Issuer string
	// Why says how the last session ended, unless the user signed out.
	Why string
}

func (v *visit) signInPage() signInPage {
	page := signInPage{Next: localPath(v.Value("next"), "/")}
	if offer := v.console.OIDC.SignIn(); offer.GetClientId() != "" {
		if issuer, err := url.Parse(offer.GetIssuer()); err == nil {
			page.Issuer = issuer.Hostname()
		}
	}
	return page
}

func showSignIn(v *visit) error {
	page := v.signInPage()
	if end, known := endCookie.Get(v.jar); known && status.Code(v.resume()) == codes.Unauthenticated {
		page.Why = end.reason()
	}
	// The page is for someone who is not signed in, whoever the session belongs to.
	v.Caller = nil
	return v.render("sign-in", page)
}

func (e sessionEnd) reason() string {
	switch now := time.Now(); {
	case !e.Token.IsZero() && e.Token.Before(now) && e.Token.Before(e.Session):
		return "You were signed out because your token expired at " + when(timestamppb.New(e.Token)) + "."
	case e.Session.Before(now):
		return "You were signed out because a session lasts 12 hours at most."
	default:
		return "You were signed out because your token has been revoked, or is no longer valid."
	}
}

func signInWithToken(v *visit) error {
	page, token := v.signInPage(), strings.TrimSpace(v.r.PostFormValue("token"))
	if token == "" || strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return v.refuse("sign-in", page, faultAt("token", "A token is one word of letters, digits and punctuation."))
	}
	caller, err := v.identify(token)
	if status.Code(err) == codes.Unauthenticated {
		err = faultAt("token", sentence(status.Convert(err).Message()))
	}
	if err != nil {
		return v.refuse("sign-in", page, err)
	}
	v.keep(signedIn{Token: token, Until: time.Now().Add(sessionLife)}, caller)
	return v.redirect(page.Next)
}

// SignInLink returns a path that signs one browser in with the token. Only this process knows it.
func (c *Console) SignInLink(token string) string {
	code := rand.Text()
	c.links.Store(sha256.Sum256([]byte(code)), token)
	return "/sign-in/once?code=" + code
}

func signInOnce(v *visit) error {
	if v.r.Method == http.MethodHead {
		return nil // Whatever only checks the link must not use it up.
	}
	if token, unused := v.console.links.LoadAndDelete(sha256.Sum256([]byte(v.Value("code")))); unused {
		v.keep(signedIn{Token: token.(string), Until: time.Now().Add(sessionLife)}, nil)
	} else if v.resume() != nil {
		return v.tell("/sign-in", notice{Text: "That link works only once. Sign in with a token, or start the demo again.", Failed: true})
	}
	return v.redirect("/")
}

func signOut(v *visit) error {
	sessionCookie.Clear(v.jar)
	endCookie.Clear(v.jar)
	return v.done("/sign-in", "You have signed out.")
}

// keep takes a nil caller for a token that never expires.
func (v *visit) keep(s signedIn, caller *v1.Caller) {
	end := sessionEnd{Session: s.Until}
	if at := caller.GetExpireTime(); at != nil {
		end.Token = at.AsTime()
	}
	sessionCookie.Set(v.jar, s, s.Until)
	endCookie.Set(v.jar, end, s.Until.Add(endLife))
}

// resume takes up the browser's session.
func (v *visit) resume() (err error) {
	s, ok := sessionCookie.Get(v.jar)
	if !ok {
		return errSignedOut
	}
	if s.Refresh != "" && time.Now().After(s.RenewAt) {
		s = v.renew(s)
	}
	v.Caller, err = v.identify(s.Token)
	v.ctx = bearing(v.ctx, s.Token)
	return err
}

func (v *visit) identify(token string) (*v1.Caller, error) {
	return v.api.GetCaller(bearing(v.ctx, token), new(v1.GetCallerRequest))
}

func bearing(ctx context.Context, token string) context.Context {
	return metadata.NewOutgoingContext(ctx, metadata.Pairs("authorization", "Bearer "+token))
}

// askToSignIn leads back to the page afterwards, or for an action to the page that it was on.
func (v *visit) askToSignIn() {
	next := v.Here()
	if v.r.Method == http.MethodPost {
		from, _ := url.Parse(v.r.Referer())
		next = cmp.Or(from, new(url.URL)).RequestURI()
	}
	path := "/sign-in"
	next = localPath(next, "")
	if next != "" {
		path += "?next=" + url.QueryEscape(next)
	}
	_ = v.redirect(path)
}
