//go:build integration

package kafka_test

import (
	"encoding/base64"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"google.golang.org/protobuf/proto"

	v1 "github.com/millrace-io/millrace/gen/millrace/v1"
	"github.com/millrace-io/millrace/internal/testenv"
)

const (
	password = "pass, =word-é"
	// sessionLife is how long the broker honours any sign-in.
	sessionLife = 6 * time.Second
)

// secured is one broker with a listener for each mode, and a server that has the secrets for them all.
type secured struct {
	*cluster
	authority *testenv.Identity
	kdc       *testenv.KDC
	issuer    *testenv.Issuer
	keytabs   string
	listeners map[v1.Security_Mode]string
	secrets   map[string]string
	// working holds settings that get in, by a name of the mode and its variant.
	working map[string]*v1.Security
}

func startSecured(t *testing.T) *secured {
	s := &secured{authority: testenv.NewAuthority(t, "Test CA"), kdc: testenv.StartKDC(t), keytabs: t.TempDir(), cluster: new(cluster)}
	s.issuer = testenv.StartIssuer(t, s.authority)
	s.startBroker(t)
	s.setPassword(t, "alice", password)

	client := s.authority.Issue(t, "certified")
	s.kdc.AddPrincipal(t, "millrace")
	keytab := s.kdc.NewKeytab(t, "millrace", filepath.Join(s.keytabs, "millrace.keytab"))
	s.secrets = map[string]string{
		"password": password, "key": client.Key, "keytab": base64.StdEncoding.EncodeToString(keytab),
		"client-secret": testenv.ClientSecret, "wrong": "hunter2-hunter2",
	}
	s.control = testenv.StartStandalone(t, "--keytab-dir", s.keytabs)
	s.api = s.control.Client(t)
	for id, value := range s.secrets {
		s.api.Define(t, testenv.Secret(id, value))
	}

	conf, err := os.ReadFile(s.kdc.Conf)
	testenv.Must(t, "read krb5.conf", err)
	trust := &v1.Tls{CaCertificate: s.authority.Certificate}
	mutual := &v1.Tls{CaCertificate: s.authority.Certificate, ClientCertificate: client.Certificate, ClientKey: "${secret.key}"}
	s.working = map[string]*v1.Security{
		"plaintext": {},
		"ssl":       {Mode: v1.Security_SSL, Tls: mutual},
		"gssapi": {Mode: v1.Security_SASL_GSSAPI, Kerberos: &v1.Kerberos{
			Principal: "millrace@" + testenv.Realm, Keytab: "${secret.keytab}", Kdcs: []string{s.kdc.Addr},
		}},
		"ssl-gssapi": {Mode: v1.Security_SASL_SSL_GSSAPI, Tls: trust, Kerberos: &v1.Kerberos{
			Principal: "millrace", KeytabPath: "millrace.keytab", Krb5Conf: string(conf),
		}},
		"oauth": {Mode: v1.Security_SASL_SSL_OAUTHBEARER, Tls: trust, Oauth: &v1.OAuth{
			TokenEndpoint: s.issuer.URL, ClientId: "app", ClientSecret: "${secret.client-secret}", Tls: trust,
			Scopes: []string{"read", "write"}, Extensions: map[string]string{"logicalCluster": "lkc-1"},
		}},
		"oauth-mutual": {Mode: v1.Security_SASL_SSL_OAUTHBEARER, Tls: trust, Oauth: &v1.OAuth{TokenEndpoint: s.issuer.URL, ClientId: "certified", Tls: mutual}},
	}
	for name, number := range v1.Sasl_Mechanism_value {
		sasl := &v1.Sasl{Mechanism: v1.Sasl_Mechanism(number), Username: "alice", Password: "${secret.password}"}
		s.working["sasl-"+strings.ToLower(name)] = &v1.Security{Mode: v1.Security_SASL_PLAINTEXT, Sasl: sasl}
		s.working["ssl-"+strings.ToLower(name)] = &v1.Security{Mode: v1.Security_SASL_SSL, Tls: trust, Sasl: sasl}
	}
	return s
}

func (s *secured) startBroker(t *testing.T) {
	dir, identity := t.TempDir(), s.authority.Issue(t, "broker")
	keystore, truststore, keytab := filepath.Join(dir, "broker.pem"), filepath.Join(dir, "ca.pem"), filepath.Join(dir, "broker.keytab")
	testenv.Must(t, "write the key store", os.WriteFile(keystore, []byte(identity.Key+identity.Certificate), 0o600))
	testenv.Must(t, "write the trust store", os.WriteFile(truststore, []byte(s.authority.Certificate), 0o600))
	s.kdc.AddPrincipal(t, "kafka/127.0.0.1")
	s.kdc.NewKeytab(t, "kafka/127.0.0.1", keytab)

	const modules = "org.apache.kafka.common.security."
	jaas := map[string]string{
		// The broker reads its settings as ISO 8859-1.
		"PLAIN":         fmt.Sprintf("%splain.PlainLoginModule required user_alice=%+q;", modules, password),
		"SCRAM-SHA-256": modules + "scram.ScramLoginModule required;",
		"SCRAM-SHA-512": modules + "scram.ScramLoginModule required;",
		"OAUTHBEARER":   modules + "oauthbearer.OAuthBearerLoginModule required;",
		"GSSAPI": fmt.Sprintf(`com.sun.security.auth.module.Krb5LoginModule required useKeyTab=true storeKey=true isInitiator=false keyTab=%q principal="kafka/127.0.0.1@%s";`,
			keytab, testenv.Realm),
	}
	options := testenv.KafkaOptions{
		Authorizer:  true,
		JavaOptions: []string{"-Djava.security.krb5.conf=" + s.kdc.Conf, "-Dorg.apache.kafka.sasl.oauthbearer.allowed.urls=" + s.issuer.KeysURL},
		Properties: map[string]string{
			"ssl.keystore.type": "PEM", "ssl.keystore.location": keystore, "ssl.truststore.type": "PEM", "ssl.truststore.location": truststore,
			"listener.name.mode1.ssl.client.auth":                                "required",
			"connections.max.reauth.ms":                                          fmt.Sprint(sessionLife.Milliseconds()),
			"sasl.kerberos.service.name":                                         "kafka",
			"sasl.oauthbearer.jwks.endpoint.url":                                 s.issuer.KeysURL,
			"sasl.oauthbearer.expected.audience":                                 "kafka",
			"sasl.oauthbearer.expected.issuer":                                   s.issuer.URL,
			"sasl.oauthbearer.clock.skew.seconds":                                "0",
			"listener.name.mode6.oauthbearer.sasl.server.callback.handler.class": modules + "oauthbearer.OAuthBearerValidatorCallbackHandler",
		},
	}
	s.listeners = map[v1.Security_Mode]string{}
	for mode, words := range map[v1.Security_Mode][]string{
		v1.Security_SSL:                  {"SSL"},
		v1.Security_SASL_PLAINTEXT:       {"SASL_PLAINTEXT", "PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"},
		v1.Security_SASL_SSL:             {"SASL_SSL", "PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"},
		v1.Security_SASL_GSSAPI:          {"SASL_PLAINTEXT", "GSSAPI"},
		v1.Security_SASL_SSL_GSSAPI:      {"SASL_SSL", "GSSAPI"},
		v1.Security_SASL_SSL_OAUTHBEARER: {"SASL_SSL", "OAUTHBEARER"},
	} {
		s.listeners[mode] = testenv.FreeAddr(t)
		options.Listeners = append(options.Listeners, testenv.Listener{Name: fmt.Sprintf("MODE%d", mode), Protocol: words[0], Addr: s.listeners[mode]})
		prefix := fmt.Sprintf("listener.name.mode%d.", mode)
		for _, mechanism := range words[1:] {
			options.Properties[prefix+"sasl.enabled.mechanisms"] = strings.Join(words[1:], ",")
			options.Properties[prefix+strings.ToLower(mechanism)+".sasl.jaas.config"] = jaas[mechanism]
		}
	}
	s.kafka = testenv.StartApacheKafka(t, options)
	s.listeners[v1.Security_PLAINTEXT] = s.kafka.Addrs[0]
}

// setPassword sets a user's for both kinds of SCRAM. The broker learns of it a moment later.
func (s *secured) setPassword(t *testing.T, user, password string) {
	t.Helper()
	for _, mechanism := range []kadm.ScramMechanism{kadm.ScramSha256, kadm.ScramSha512} {
		altered, err := s.kafka.Admin.AlterUserSCRAMs(t.Context(), nil, []kadm.UpsertSCRAM{{User: user, Mechanism: mechanism, Iterations: 4096, Password: password}})
		testenv.Must(t, "set a password", err)
		testenv.Must(t, "set a password", altered.Error())
	}
}

// connection returns a copy of one that works, for a test to change.
func (s *secured) connection(name string) *v1.Connection {
	security := proto.CloneOf(s.working[name])
	return &v1.Connection{Brokers: []string{s.listeners[security.GetMode()]}, Security: security}
}

// through returns a route, with its topic, over a connection of the same name.
func (s *secured) through(t *testing.T, c *v1.Connection) *route {
	t.Helper()
	r := s.route(t)
	r.spec.Connection = r.name
	s.kafka.CreateTopic(t, r.name, 1)
	s.api.Define(t, &v1.Resource{Id: r.name, Kind: &v1.Resource_Connection{Connection: c}})
	return r
}

func (r *route) event(body string) *v1.PublishEventRequest {
	request := event(r.name, body)
	request.Connection = testenv.ConnectionName(r.spec.GetConnection())
	return request
}

func (r *route) testConnection(t *testing.T) *v1.TestConnectionResponse {
	t.Helper()
	result, err := r.api.TestConnection(t.Context(), &v1.TestConnectionRequest{Name: testenv.ConnectionName(r.spec.GetConnection())})
	testenv.Must(t, "test the connection", err)
	return result
}
