//go:build integration

package console

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/millrace-io/millrace/internal/testenv"
)

// Each has characters that a form, SCRAM or a URL must escape.
const (
	firstPassword    = "first, =pass&word+é"
	secondPassword   = "second, =pass&word+ü"
	databasePassword = "p@ss:w/rd?#%41 é"
)

// scramKafka is Apache Kafka with a listener that needs TLS and SCRAM. The test's own clients use the plain one.
type scramKafka struct {
	*testenv.ApacheKafka
	authority   *testenv.Identity
	securedAddr string
}

func startScramKafka(t *testing.T) scramKafka {
	t.Helper()
	k := scramKafka{authority: testenv.NewAuthority(t, "brokers"), securedAddr: testenv.FreeAddr(t)}
	identity := k.authority.Issue(t, "broker")
	k.ApacheKafka = testenv.StartApacheKafka(t, testenv.KafkaOptions{
		Listeners: []testenv.Listener{{Name: "SECURED", Protocol: "SASL_SSL", Addr: k.securedAddr}},
		Properties: map[string]string{
			"ssl.keystore.type":     "PEM",
			"ssl.keystore.location": testenv.WriteFile(t, t.TempDir(), "broker.pem", identity.Key+identity.Certificate),
			// Without this, a connection that is open would never be asked for the new password.
			"connections.max.reauth.ms":                            "3000",
			"listener.name.secured.sasl.enabled.mechanisms":        "SCRAM-SHA-512",
			"listener.name.secured.scram-sha-512.sasl.jaas.config": "org.apache.kafka.common.security.scram.ScramLoginModule required;",
		},
	})
	return k
}

func (k scramKafka) setPassword(t *testing.T, password string) {
	t.Helper()
	altered, err := k.Admin.AlterUserSCRAMs(t.Context(), nil, []kadm.UpsertSCRAM{{User: "alice", Mechanism: kadm.ScramSha512, Iterations: 4096, Password: password}})
	testenv.Must(t, "set the password", errors.Join(err, altered.Error()))
}

// TestRealBackEnds is one story, so that it starts one broker and one browser.
func TestRealBackEnds(t *testing.T) {
	t.Parallel()
	kafka, server, target := startScramKafka(t), testenv.StartStandalone(t), testenv.StartTarget(t)
	kafka.setPassword(t, firstPassword)
	kafka.CreateTopic(t, "payments", 1)
	b := startBrowser(t, server)
	b.signIn(testenv.AdminToken)

	connectWithScram(b, kafka)
	kafka.ProduceValues(t, "payments", testenv.Numbers(0, 100)...)
	b.forward("cases", "main", "payments", target.URL)
	waitForNumbers(t, target, 100)

	rotatePassword(b, kafka, target)
	writeToPostgres(b, kafka)
}

func connectWithScram(b *browser, kafka scramKafka) {
	b.open("/env/dev/connections/new")
	b.fill("[name=id]", "main")
	b.fill("[name=brokers]", kafka.securedAddr)
	b.fill("[name='security.mode']", "SASL_SSL")
	b.fill("[name='security.sasl.mechanism']", "SCRAM_SHA_512")
	b.fill("[name='security.sasl.username']", "alice")
	b.fill("[name='security.sasl.password:typed']", "a wrong password")
	b.testConnection("authority")
	b.click("[id='fold:security.tls.caCertificate'] > summary")
	b.fill("[name='security.tls.caCertificate']", kafka.authority.Certificate)
	b.testConnection("password is wrong")
	b.fill("[name='security.sasl.password:typed']", firstPassword)
	b.testConnection("Connected")
	b.press("Create")
	b.waitFor("#created")
}

// rotatePassword changes it both ways that the console offers, while messages arrive.
func rotatePassword(b *browser, kafka scramKafka, target *testenv.Target) {
	t := b.t

	// The broker is first, so the subscription is shut out until the secret is replaced.
	kafka.setPassword(t, secondPassword)
	kafka.ProduceValues(t, "payments", testenv.Numbers(100, 200)...)
	b.open("/env/dev/subscriptions/cases")
	b.waitText("#why", "password is wrong")
	kafka.ProduceValues(t, "payments", testenv.Numbers(200, 300)...)
	b.open("/env/dev/secrets")
	b.press("Replace main-sasl-password")
	b.waitText("form h2", "Replace main-sasl-password")
	b.fill("[name=value]", secondPassword)
	b.press("Save")
	b.confirm()
	b.waitText("#notices", "Saved main-sasl-password.")
	waitForNumbers(t, target, 300)

	// The console is first, with a password typed into the connection, which the broker refuses until it has changed too.
	b.open("/env/dev/connections/main/edit")
	b.fill("[name='security.sasl.password:typed']", firstPassword)
	b.testConnection("password is wrong")
	b.press("Save")
	b.waitText("#notices", "Saved")
	kafka.ProduceValues(t, "payments", testenv.Numbers(300, 400)...)
	b.open("/env/dev/subscriptions/cases")
	b.waitText("#why", "password is wrong")
	kafka.setPassword(t, firstPassword)
	kafka.ProduceValues(t, "payments", testenv.Numbers(400, 500)...)
	waitForNumbers(t, target, 500)
	b.open("/env/dev")
	b.waitText("#row-cases", "Running")
}

// waitForNumbers waits until the target has each number below end. One that ran while no commit could be written may come twice.
func waitForNumbers(t *testing.T, target *testenv.Target, end int) {
	t.Helper()
	testenv.Eventually(t, fmt.Sprintf("%d different messages", end), func() error {
		got := testenv.Bodies(target.Deliveries())
		for _, number := range testenv.Numbers(0, end) {
			if !slices.Contains(got, number) {
				return fmt.Errorf("message %s is missing", number)
			}
		}
		return nil
	})
}

func writeToPostgres(b *browser, kafka scramKafka) {
	t := b.t
	postgres := testenv.StartPostgres(t)
	db := postgres.NewDatabase(t, databasePassword)
	db.Do(t, "CREATE TABLE orders (id bigint PRIMARY KEY, customer text, amount numeric)")
	kafka.CreateTopic(t, "orders", 1)
	kafka.ProduceValues(t, "orders", `{"id": 1, "customer": "O'Brien", "amount": 12.5}`, `{"id": 2, "customer": "Zoë", "amount": 7}`)

	b.open("/env/dev/secrets")
	b.fill("[name=id]", "token")
	b.fill("[name=value]", databasePassword)
	b.press("Save")
	b.waitText("table", "token")

	b.beginSubscription("orders", "main", "orders")
	b.fill("[name=format]", "JSON")
	b.fill("[name=action]", "sql")
	b.fill("[name='action.sql.table']", "orders")
	b.fill("[name='action.sql.dsn']", db.DSN)
	for i, column := range []string{"id", "customer", "amount"} {
		row := fmt.Sprintf(".rows > :nth-child(%d) > ", i+1)
		b.fill(row+"[name='action.sql.columns:key']", column)
		b.fill(row+"[name='action.sql.columns']", "value."+column)
	}
	b.click("details:has([name='action.sql.key']) > summary")
	b.fill("[name='action.sql.key']", "id")
	b.click("[id='fold:action.sql.tls.caCertificate'] > summary")
	b.fill("[name='action.sql.tls.caCertificate']", postgres.Authority.Certificate)
	b.press("Create and test")

	b.fill("#message [name=value]", `{"id": 9, "customer": "Only a test", "amount": 1}`)
	b.click("button[value=test]")
	b.waitText("#outcome", "No fault was found")
	b.waitText("#result", "INSERT")
	b.press("Activate")
	b.waitText("#notices", "Activated")
	kafka.ProduceValues(t, "orders", `{"id": 2, "customer": "Zoë", "amount": 8}`)
	testenv.Eventually(t, "the rows", func() error {
		if rows := db.Rows(t, "SELECT * FROM orders ORDER BY id"); !slices.Equal(rows, []string{"1|O'Brien|12.5", "2|Zoë|8"}) {
			return fmt.Errorf("they are %q", rows)
		}
		return nil
	})
}
