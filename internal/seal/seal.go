// Package seal encrypts secrets before they reach etcd.
package seal

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"strings"

	"google.golang.org/protobuf/proto"

	storev1 "github.com/millrace-io/millrace/gen/millrace/store/v1"
	v1 "github.com/millrace-io/millrace/gen/millrace/v1"
)

const keySize = 32

// Key seals and opens secrets.
type Key struct {
	id   string
	aead cipher.AEAD
}

// Generate returns a new key in the form that ParseKey reads.
func Generate() string {
	raw := make([]byte, keySize)
	_, _ = rand.Read(raw) // It never fails.
	return base64.StdEncoding.EncodeToString(raw)
}

// ParseKey reads 32 bytes in base64.
func ParseKey(text string) (*Key, error) {
	raw, err := base64.StdEncoding.DecodeString(strings.TrimSpace(text))
	if err != nil || len(raw) != keySize {
		return nil, errors.New("the key must be 32 bytes in base64; make one with: openssl rand -base64 32")
	}
	block, err := aes.NewCipher(raw)
	if err != nil {
		return nil, fmt.Errorf("preparing the key: %w", err)
	}
	aead, err := cipher.NewGCMWithRandomNonce(block)
	if err != nil {
		return nil, fmt.Errorf("preparing the key: %w", err)
	}
	sum := sha256.Sum256(append([]byte("millrace key id\x00"), raw...))
	return &Key{id: hex.EncodeToString(sum[:8]), aead: aead}, nil
}

// ID names the key without revealing it.
func (k *Key) ID() string { return k.id }

// Seal binds the value to the secret's name, so a record copied under another name does not open.
func (k *Key) Seal(secret *v1.Secret) *storev1.SealedSecret {
	public := proto.CloneOf(secret)
	public.Value = nil
	return &storev1.SealedSecret{
		Secret: public,
		KeyId:  k.id,
		Sealed: k.aead.Seal(nil, nil, []byte(secret.GetValue()), []byte(secret.GetName())),
	}
}

// Open returns the secret's value.
func (k *Key) Open(sealed *storev1.SealedSecret) (string, error) {
	name := sealed.GetSecret().GetName()
	if sealed.GetKeyId() != k.id {
		return "", fmt.Errorf("%s was sealed with key %s, and MILLRACE_SECRET_KEY is key %s", name, sealed.GetKeyId(), k.id)
	}
	value, err := k.aead.Open(nil, nil, sealed.GetSealed(), []byte(name))
	if err != nil {
		return "", fmt.Errorf("%s is damaged; save it again: %w", name, err)
	}
	return string(value), nil
}
