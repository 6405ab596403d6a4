package signin

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"strings"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"github.com/millrace-io/millrace/dataplane/guard"
	v1 "github.com/millrace-io/millrace/gen/millrace/v1"
	"github.com/millrace-io/millrace/internal/security"
)

func oauthTokens(settings *v1.OAuth, g guard.Guard, redact func(string) string) (*tokens, error) {
	tlsConfig, err := security.TLS(settings.GetTls())
	if err != nil {
		return nil, Refusal(v1.Check_CREDENTIALS, "security.oauth.tls.%v", err)
	}
	transport := g.Transport(http.ProxyFromEnvironment)
	// Tokens are minutes apart, so no connection is kept, and there is nothing to close.
	transport.TLSClientConfig, transport.DisableKeepAlives = tlsConfig, true
	client := &http.Client{
		Transport: transport,
		// A redirect would take the client secret somewhere that nobody named.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	grant := &clientcredentials.Config{
		TokenURL: settings.GetTokenEndpoint(), ClientID: settings.GetClientId(), ClientSecret: settings.GetClientSecret(), Scopes: settings.GetScopes(),
	}
	if grant.ClientSecret == "" {
		// RFC 8705: a client that is known by its certificate sends its id in the form.
		grant.AuthStyle = oauth2.AuthStyleInParams
	}
	if audience := settings.GetAudience(); audience != "" {
		grant.EndpointParams = url.Values{"audience": {audience}}
	}
	return newTokens(func(ctx context.Context) (token, error) {
		answer, err := grant.Token(context.WithValue(ctx, oauth2.HTTPClient, client))
		if err != nil {
			return token{}, endpointError(err, redact)
		}
		return token{answer.AccessToken, answer.Expiry}, nil
	}), nil
}

func endpointError(err error, redact func(string) string) error {
	if untrusted := Untrusted(err, "security.oauth.tls"); untrusted != "" {
		return Refusal(v1.Check_CREDENTIALS, "the token endpoint's %s", untrusted)
	}
	answer, ok := errors.AsType[*oauth2.RetrieveError](err)
	if !ok {
		return Setback(v1.Check_CREDENTIALS, "no token from the token endpoint: %s", redact(err.Error()))
	}
	// The body is left out: it may echo the request in an encoding that hides the secret from redact.
	words := redact(strings.Join([]string{answer.Response.Status, answer.ErrorCode, answer.ErrorDescription}, " "))
	if passing(answer.Response.StatusCode) {
		return Setback(v1.Check_CREDENTIALS, "the token endpoint is unavailable (%s)", words)
	}
	return Refusal(v1.Check_CREDENTIALS, "the token endpoint gives no token: check tokenEndpoint, clientId, clientSecret and scopes (%s)", words)
}

func passing(status int) bool {
	return status >= http.StatusInternalServerError || status == http.StatusTooManyRequests || status == http.StatusRequestTimeout
}
