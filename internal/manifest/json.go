package manifest

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/millrace-io/millrace/internal/textfile"
)

// parseJSON reads a stream of JSON values into the nodes that YAML gives. The YAML parser cannot stand
// in for it: it refuses surrogate pairs, which Python writes, and one value after another, which jq writes.
func parseJSON(text string) ([]*yaml.Node, error) {
	// Decode bounds the depth of nesting, and Token does not.
	for check := json.NewDecoder(strings.NewReader(text)); ; {
		if err := check.Decode(new(json.RawMessage)); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, err
		}
	}
	r := jsonReader{text: text, line: 1, tokens: json.NewDecoder(strings.NewReader(text))}
	r.tokens.UseNumber()
	return r.values()
}

type jsonReader struct {
	text   string
	tokens *json.Decoder
	offset int64
	line   int
}

// values reads up to the end of the enclosing object, array or stream.
func (r *jsonReader) values() ([]*yaml.Node, error) {
	var nodes []*yaml.Node
	for {
		token, err := r.tokens.Token()
		if errors.Is(err, io.EOF) || token == json.Delim('}') || token == json.Delim(']') {
			return nodes, nil
		} else if err != nil {
			return nil, err
		}
		r.line += strings.Count(r.text[r.offset:r.tokens.InputOffset()], "\n")
		r.offset = r.tokens.InputOffset()

		node := &yaml.Node{Kind: yaml.ScalarNode, Line: r.line}
		switch token := token.(type) {
		case json.Delim:
			node.Kind = yaml.SequenceNode
			if token == '{' {
				node.Kind = yaml.MappingNode
			}
			if node.Content, err = r.values(); err != nil {
				return nil, err
			}
		case string:
			node.Tag, node.Value = "!!str", token
		case nil:
			node.Value = "null"
		default:
			node.Value = fmt.Sprint(token)
		}
		nodes = append(nodes, node)
	}
}

// ToYAML rewrites JSON values as YAML documents, with their fields in the same order.
func ToYAML(values []byte) ([]byte, error) {
	roots, err := parseJSON(string(values))
	if err != nil || len(roots) == 0 {
		return nil, err
	}
	var out bytes.Buffer
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	for _, root := range roots {
		quoteAmbiguous(root)
		if err := encoder.Encode(root); err != nil {
			return nil, err
		}
	}
	err = encoder.Close()
	return out.Bytes(), err
}

// quoteAmbiguous quotes the text that the encoder would leave bare and a reader would get wrong:
// YAML 1.1's booleans, the merge key, what looks pasted, and a block that starts with white space.
func quoteAmbiguous(node *yaml.Node) {
	_, isBool := booleans[strings.ToLower(node.Value)]
	if node.Tag == "!!str" && (isBool || node.Value == "<<" || textfile.Pasted(node.Value) != "" || strings.TrimLeft(node.Value, " \t\n\u2028\u2029") != node.Value) {
		node.Style = yaml.DoubleQuotedStyle
	}
	for _, child := range node.Content {
		quoteAmbiguous(child)
	}
}
