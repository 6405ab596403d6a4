package testenv

import (
	"strings"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// ExpectError checks a call's status code, and a part of its message.
func ExpectError(t testing.TB, err error, code codes.Code, part string) {
	t.Helper()
	if s := status.Convert(err); s.Code() != code || !strings.Contains(s.Message(), part) {
		t.Errorf("got %v, want %v with %q", err, code, part)
	}
}

// ErrorOf drops a call's response, so that the call can be an argument.
func ErrorOf[T any](_ T, err error) error { return err }

// ExpectResult checks a command's exit code, and that it wrote each part to either stream.
func ExpectResult(t testing.TB, result Result, exitCode int, parts ...string) {
	t.Helper()
	if result.ExitCode != exitCode {
		t.Errorf("got %+v, want exit code %d", result, exitCode)
	}
	ExpectParts(t, result.Stdout+result.Stderr, parts...)
}

// ExpectParts checks that the text has each part.
func ExpectParts(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is not in:\n%s", part, text)
		}
	}
}
