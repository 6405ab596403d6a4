//go:build integration

package console

import (
	"testing"

	"github.com/millrace-io/millrace/internal/testenv"
)

func TestOperator(t *testing.T) {
	b := startBrowser(t, testenv.StartStandalone(t))
	b.open("/")
	b.fill("[name=token]", "wrong")
	b.press("Sign in")
	b.waitFor("[aria-invalid]")
	b.look("sign-in")
	b.signIn(testenv.AdminToken)
	b.look("overview-empty")
}
