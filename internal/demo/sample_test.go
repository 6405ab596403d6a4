package demo

import (
	"net/http"
	"strings"
	"testing"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestTheTargetPrintsACaseWithoutControlCharacters(t *testing.T) {
	var out strings.Builder
	s, err := Start(t.TempDir(), 0, &out)
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, s.targetURL, strings.NewReader("a\x1bb"))
	if err != nil {
		t.Fatal(err)
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	<-s.arrived
	if want := "     case  a b\n"; out.String() != want {
		t.Errorf("it printed %q, want %q", out.String(), want)
	}
}
