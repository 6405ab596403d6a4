package format_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/millrace-io/millrace/dataplane/format"
)

func TestXMLMapping(t *testing.T) {
	for document, want := range map[string]string{
		"<?xml version=\"1.0\"?>\n<!-- c -->\n<a>\n  <b>007</b>\n  <c/>\n  <b> x </b>\n</a>\n": `{"a":{"b":["007"," x "],"c":""}}`,
		`<p:a xmlns:p="urn:p" xmlns="urn:d" p:id="1"><b u="m">5</b></p:a>`:                     `{"p:a":{"@xmlns:p":"urn:p","@xmlns":"urn:d","@p:id":"1","b":{"@u":"m","#text":"5"}}}`,
		`<a>x <b>y</b> z</a>`:                                         `{"a":{"#text":"x  z","b":"y"}}`,
		`<a>&lt;&#233;<![CDATA[<&amp;>]]></a>`:                        `{"a":"<é<&amp;>"}`,
		"\uFEFF<a/>":                                                  `{"a":""}`,
		"\xff\xfe<\x00a\x00/\x00>\x00":                                `{"a":""}`,
		`<!DOCTYPE a SYSTEM "absent.dtd"><a/>`:                        `{"a":""}`,
		`<?xml version="1.0" encoding="ISO-8859-1"?><a>` + "\xe9</a>": `{"a":"é"}`,
	} {
		expectBody(t, format.XML, document, want)
	}
	expectValue(t, format.XML, `{"a":{"n":9007199254740993,"@ok":true,"none":null,"empty":[],"t":"<&>"}}`,
		`<a ok="true"><n>9007199254740993</n><none></none><t>&lt;&amp;&gt;</t></a>`)
}

func TestXMLExpandsNoEntity(t *testing.T) {
	path := filepath.Join(t.TempDir(), "private")
	if err := os.WriteFile(path, []byte("private"), 0o600); err != nil {
		t.Fatal(err)
	}
	refuseValue(t, format.XML, `<!DOCTYPE a [<!ENTITY e SYSTEM "file://`+path+`">]><a>&e;</a>`, "invalid character entity &e;")
	refuseValue(t, format.XML, `<!DOCTYPE a [<!ENTITY e "x"><!ENTITY f "&e;&e;">]><a b="&f;"/>`, "invalid character entity &f;")
}

func TestXMLIsTranscodedOnce(t *testing.T) {
	refuseValue(t, format.XML, strings.Repeat(`<?xml version="1.0" encoding="latin1"?>`, 40)+"<a>\xe9</a>", "declared twice")
}

func TestXMLSaysWhereItWentWrong(t *testing.T) {
	for document, want := range map[string]string{
		"<a>\n <b></c></a>":          "at line 2, column 9: </c> does not close",
		"<a><b/>":                    "<a> is not closed",
		"":                           "there is no element",
		"<a/><a/>":                   "second root",
		`{"a":1}`:                    "text outside",
		`<a b="1" b="2"/>`:           "attribute b is given twice",
		strings.Repeat("<a>", 1<<20): "nested more than 100 deep",
	} {
		refuseValue(t, format.XML, document, want)
	}
	for body, want := range map[string]string{
		`{"a":1,"b":2}`:          "one member",
		`{"a":[1,2]}`:            "one member",
		`{"a":{"b c":1}}`:        "at a.b c: that is not a name",
		`{"a":{"@x=\"1\" y":1}}`: "not a name for an attribute",
		`{"a":{"b":[1,[2]]}}`:    "at a.b[1]: expected text",
		`{"a":"\u0000"}`:         "control character",
	} {
		refuseBody(t, format.XML, body, want)
	}
}
