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

	"github.com/millrace-io/millrace/controlplane/console/session"
	v1 "github.com/millrace-io/millrace/gen/millrace/v1"
)

const (
	sessionCookie session.Cookie[signedIn] = "session"
	sessionLife                            = 12 * time.Hour
)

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

func showSignIn(v *visit) error { return v.render("sign-in", v.signInPage()) }

func signInWithToken(v *visit) error {
	page, token := v.signInPage(), strings.TrimSpace(v.r.PostFormValue("token"))
	if token == "" || strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return v.refuse("sign-in", page, faultAt("token", "A token is one word of letters, digits and punctuation."))
	}
	if _, err := v.identify(token); status.Code(err) == codes.Unauthenticated {
		return v.refuse("sign-in", page, faultAt("token", sentence(status.Convert(err).Message())))
	} else if err != nil {
		return v.refuse("sign-in", page, err)
	}
	v.keep(signedIn{Token: token, Until: time.Now().Add(sessionLife)})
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
		v.keep(signedIn{Token: token.(string), Until: time.Now().Add(sessionLife)})
	} else if v.resume() != nil {
		return v.tell("/sign-in", notice{Text: "That link works only once. Sign in with a token, or start the demo again.", Failed: true})
	}
	return v.redirect("/")
}

func signOut(v *visit) error {
	sessionCookie.Clear(v.jar)
	return v.done("/sign-in", "You have signed out.")
}

func (v *visit) keep(s signedIn) { sessionCookie.Set(v.jar, s, s.Until) }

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
	if next = localPath(next, ""); next != "" {
		path += "?next=" + url.QueryEscape(next)
	}
	_ = v.redirect(path)
}
