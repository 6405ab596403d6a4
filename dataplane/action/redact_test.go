package action_test

import (
	"testing"

	"github.com/millrace-io/millrace/dataplane/action"
)

func TestASecretIsHiddenAsAnyLibraryWritesIt(t *testing.T) {
	redactor := action.NewRedactor([]string{`a+b/&"é=`})
	for writer, echo := range map[string]string{
		"plain": `a+b/&"é=`, "JSON": `a+b/&\"é=`, "JSON twice": `a+b/&\\\"é=`,
		"Python": `a+b/&\"\u00e9=`, "Go": `a+b/\u0026\"é=`, "Go, then JSON": `a+b/\\u0026\\\"é=`,
		"Gson": `a+b/\u0026\"é\u003d`, ".NET": `a\u002Bb/\u0026\u0022\u00E9=`, "slashes": `a+b\/&\"é=`,
	} {
		if got := redactor.Hide("<" + echo + ">"); got != "<[secret]>" {
			t.Errorf("%s: got %s", writer, got)
		}
	}
}
