//go:build integration

package interop_test

import (
	"path/filepath"
	"testing"

	v1 "github.com/millrace-io/millrace/gen/millrace/v1"
	"github.com/millrace-io/millrace/internal/testenv"
)

const (
	avroVersion = "1.12.2"

	// everything is the record that Peer.java builds.
	everything = `{"nothing":null,"flag":true,"small":-2147483648,"big":9007199254740993,"ratio":0.1,"precise":1e+300,"text":"5\" é 😀",` +
		`"blob":"AP8=","pair":"AQI=","state":"DONE","list":[1,-1,64],"table":{"k":"v"},"absent":null,"either":"x",` +
		`"price":-1234567890123456789.0100,"fixedPrice":-1.28,"free":1.50,"day":"1969-07-20","clock":"17:30:00.25","fineClock":"23:59:59.999999",` +
		`"millis":"1969-12-31T23:59:59.999Z","micros":"2024-01-31T17:30:00.000001Z","nanos":"2024-01-31T17:30:00.000000001Z",` +
		`"local":"2024-01-31T17:30:00","id":"123e4567-e89b-12d3-a456-426614174000","packedId":"123e4567-e89b-12d3-a456-426614174000",` +
		`"span":{"months":1,"days":2,"milliseconds":3},"chain":{"next":{"next":null}}}`
)

func TestApacheAvroForJava(t *testing.T) {
	r := newRig(t)
	jars := testenv.Jars(t, "avro", avroVersion, []byte(testdata(t, "avro.pom.xml")))
	r.Define(t, testenv.Connection("writer", r.kafka.Addrs...), testenv.Connection("reader", r.kafka.Addrs...),
		testenv.Schema("everything", v1.Format_AVRO, testdata(t, "everything.avsc")))
	ref := &v1.SchemaRef{Source: &v1.SchemaRef_Id{Id: "everything"}}

	ours := r.published("out", v1.Format_AVRO, ref, everything)
	theirs := run(t, "java", "-XX:TieredStopAtLevel=1", "-cp", filepath.Join(jars, "*"), "testdata/Peer.java", "testdata/everything.avsc", ours)
	if len(theirs) != 2 || theirs[0] != ours {
		t.Fatalf("Millrace wrote\n%s\nand Java\n%s", ours, theirs)
	}
	r.expectConsumed("plain", v1.Format_AVRO, ref, theirs[0], everything)
	r.expectConsumed("blocks", v1.Format_AVRO, ref, theirs[1], everything)
}
