package validate

import (
	"crypto/tls"
	"fmt"
	"strings"

	"golang.org/x/net/http/httpguts"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	v1 "github.com/millrace-io/millrace/gen/millrace/v1"
	"github.com/millrace-io/millrace/internal/database"
	"github.com/millrace-io/millrace/internal/httpcall"
	"github.com/millrace-io/millrace/internal/resource"
	"github.com/millrace-io/millrace/internal/security"
)

// WithSecrets finds the fields of an action or a connection that can never work with the values of their secrets.
// A fault's field is a key of resource.TemplatesOf. No fault quotes a value.
func WithSecrets(definition proto.Message, secrets map[string]string) (f Faults) {
	var walk func(m protoreflect.Message, prefix string)
	walk = func(m protoreflect.Message, prefix string) {
		for _, fault := range opened(m.Interface(), secrets) {
			f.Add(prefix+fault.Field, "%s", fault.Text)
		}
		for field, value := range m.Range {
			if field.Message() != nil && field.Cardinality() != protoreflect.Repeated {
				walk(value.Message(), prefix+field.JSONName()+".")
			}
		}
	}
	walk(definition.ProtoReflect(), "")
	return f
}

// opened checks one message's own fields.
func opened(message proto.Message, secrets map[string]string) (f Faults) {
	open := func(text string) string { return resource.Template(text).Expand(secrets) }
	header := func(field, text string) {
		for _, id := range resource.Template(text).Secrets() {
			if !httpguts.ValidHeaderFieldValue(strings.TrimSpace(secrets[id])) {
				f.Add(field, "holds a line break or a control character, which a header cannot carry")
			}
		}
	}
	switch m := message.(type) {
	case *v1.HttpAction:
		for i, key := range m.GetSigningSecrets() {
			_, err := httpcall.SigningKey(open(key))
			f.check(fmt.Sprintf("signingSecrets[%d]", i), err)
		}
		for name, value := range m.GetHeaders() {
			header(fmt.Sprintf("headers[%q]", name), value)
		}
	case *v1.ActionAuth:
		header("bearer", m.GetBearer())
	case *v1.SqlAction:
		_, err := database.Parse(resource.Template(strings.TrimSpace(m.GetDsn())).ExpandURL(secrets), m.GetTls() != nil)
		f.check("dsn", err)
	case *v1.Tls:
		if _, err := security.TLS(resource.WithSecrets(m, secrets)); err != nil {
			f.check("clientKey", err)
			f.check("clientKeyPassword", err)
		}
	case *v1.SchemaRegistry:
		header("bearerToken", m.GetBearerToken())
		if _, err := tls.X509KeyPair([]byte(m.GetClientCertificate()), []byte(open(m.GetClientKey()))); err != nil && m.GetClientKey() != "" {
			f.Add("clientKey", "is not the key of clientCertificate, in PEM with no password")
		}
	case *v1.Kerberos:
		if m.GetKeytab() != "" {
			_, err := security.DecodeKeytab(open(m.GetKeytab()))
			f.check("keytab", err)
		}
	}
	return f
}
