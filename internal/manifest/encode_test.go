package manifest

import (
	"math/rand/v2"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"

	millracev1 "github.com/millrace-io/millrace/gen/millrace/v1"
)

func TestWhatIsEncodedLoadsAgain(t *testing.T) {
	awkward := []string{"", "a", "007", "no", "null", "~", "1e3", "<<", "---", "\n", "\r\n", " ", "\t", "#", ": ", "${var.A}", "\u0085", "\uFEFF", "é", "\x00", "\"", "2024-01-31"}
	random := rand.New(rand.NewPCG(1, 2))
	pick := func() string { return awkward[random.IntN(len(awkward))] }
	for range 1000 {
		text := pick() + pick() + pick()
		want := &millracev1.Resource{Id: "007", Kind: &millracev1.Resource_Subscription{Subscription: &millracev1.Subscription{
			Description: text, Properties: map[string]string{text: text}, Batch: &millracev1.Batch{},
			Overrides: map[string]*millracev1.Subscription{"no": {Topic: text}},
			Filter: &millracev1.Filter{Fields: []*millracev1.Filter_Field{
				{Expected: &millracev1.Filter_Field_Value{Value: structpb.NewStringValue(text)}},
				{Expected: &millracev1.Filter_Field_Value{Value: structpb.NewNullValue()}},
				{Expected: &millracev1.Filter_Field_Value{Value: structpb.NewNumberValue(0.25)}},
				{Expected: &millracev1.Filter_Field_ValueJson{ValueJson: "9007199254740993"}},
			}},
		}}}
		encoded, err := Encode(want)
		if err != nil {
			t.Fatal(err)
		}
		if m, err := Load([]string{"-"}, Options{Stdin: strings.NewReader("---\n" + encoded)}); err != nil || !proto.Equal(m[0].Resource, want) {
			t.Fatalf("%s\nloads as %v, %v", encoded, m.Resources(), err)
		}
	}
}
