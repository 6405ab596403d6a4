package seal_test

import (
	"bytes"
	"testing"

	"google.golang.org/protobuf/proto"

	v1 "github.com/millrace-io/millrace/gen/millrace/v1"
	"github.com/millrace-io/millrace/internal/seal"
)

func TestASecretOpensOnlyWithItsKeyAndUnderItsName(t *testing.T) {
	key, _ := seal.ParseKey(seal.Generate() + "\n")
	other, _ := seal.ParseKey(seal.Generate())
	sealed := key.Seal(&v1.Secret{Name: "environments/dev/secrets/a", Value: new("hunter2")})
	if stored, _ := proto.Marshal(sealed); bytes.Contains(stored, []byte("hunter2")) || sealed.GetKeyId() != key.ID() {
		t.Errorf("the record is %q", stored)
	}
	if value, err := key.Open(sealed); value != "hunter2" {
		t.Errorf("it opens as %q: %v", value, err)
	}
	if _, err := other.Open(sealed); err == nil {
		t.Error("another key opens it")
	}
	sealed.GetSecret().Name = "environments/dev/secrets/b"
	if _, err := key.Open(sealed); err == nil {
		t.Error("it opens under another name")
	}
	if _, err := seal.ParseKey("c2hvcnQ="); err == nil {
		t.Error("a short key is accepted")
	}
}

func TestAKeyAppendedWithNoNewlineBeforeItIsTheNewest(t *testing.T) {
	old, next := seal.Generate(), seal.Generate()
	want, _ := seal.ParseKey(next)
	if key, err := seal.ParseKey(old + next + "\n"); err != nil || key.ID() != want.ID() {
		t.Errorf("got another key, or %v", err)
	}
}
