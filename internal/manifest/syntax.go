package manifest

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

// maxAliasedNodes bounds what aliases add to a file: a few lines can otherwise stand for billions of values.
const maxAliasedNodes = 100_000

// parse returns a node for each resource in the text, up to the first fault of syntax.
func parse(text string) ([]*yaml.Node, *Error) {
	if fault := checkCharacters(text); fault != nil {
		return nil, fault
	}
	// Concatenated files bring their byte order marks with them.
	text = strings.ReplaceAll(text, "\n\ufeff", "\n")

	var fault *Error
	roots, err := parseJSON(text)
	if err != nil {
		roots, fault = parseYAML(text)
	}
	var nodes []*yaml.Node
	for _, root := range roots {
		items := []*yaml.Node{root}
		if root.Kind == yaml.SequenceNode {
			items = root.Content
		}
		for _, item := range items {
			if !isNull(item) {
				nodes = append(nodes, item)
			}
		}
	}
	return nodes, fault
}

// checkCharacters is here because the YAML parser refuses these with no line, and the JSON parser replaces some.
func checkCharacters(text string) *Error {
	line := 1
	for i, r := range text {
		switch {
		case r == '\n':
			line++
		case r == 0, r == utf8.RuneError && !strings.HasPrefix(text[i:], "\ufffd"):
			return &Error{Line: line, Message: "this is not UTF-8 text; save the file as UTF-8"}
		case unicode.IsControl(r) && r != '\t' && r != '\r':
			return &Error{Line: line, Message: `the line holds a control character; remove it, or write it as \uXXXX in double quotes`}
		}
	}
	return nil
}

func parseYAML(text string) ([]*yaml.Node, *Error) {
	var roots []*yaml.Node
	aliases := expansion{open: map[*yaml.Node]bool{}}
	for decoder := yaml.NewDecoder(strings.NewReader(text)); ; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return roots, nil
		} else if err != nil {
			return roots, syntaxError(text, err)
		}
		if fault := aliases.measure(&document, nil); fault != nil {
			return roots, fault
		}
		roots = append(roots, document.Content...)
	}
}

// The parser's errors have no type: their text is all there is.
var (
	parserMessage = regexp.MustCompile(`(?s)^(?:yaml: )?(?:line (\d+): )?(.*)`)
	unknownAnchor = regexp.MustCompile(`unknown anchor '(.*)' referenced`)
)

func syntaxError(text string, err error) *Error {
	// This is the parser's one message that quotes the file, and the "anchor" may be a password that starts with a star.
	if match := unknownAnchor.FindStringSubmatch(err.Error()); match != nil {
		before, _, _ := strings.Cut(text, "*"+match[1])
		return &Error{
			Line:    strings.Count(before, "\n") + 1,
			Message: "a value that starts with * is an alias, and no anchor above has its name; if it is text, put it in quotes",
		}
	}
	match := parserMessage.FindStringSubmatch(err.Error())
	line, _ := strconv.Atoi(match[1]) // The parser leaves out line 1.
	return &Error{Line: max(line, 1), Message: "not valid YAML or JSON: " + match[2] + "; " + advice(text)}
}

// advice names what pasting and editors leave in a file, which the parser's words do not reveal.
func advice(text string) string {
	for i, line := range strings.Split(text, "\n") {
		switch unindented := strings.TrimLeft(line, " "); {
		case strings.HasPrefix(line, "```"):
			return fmt.Sprintf("line %d is a Markdown fence: remove it", i+1)
		case strings.HasPrefix(unindented, "//"):
			return fmt.Sprintf("line %d starts with //: a comment starts with #", i+1)
		case strings.HasPrefix(unindented, "\u00a0"), strings.Contains(line, ":\u00a0"):
			return fmt.Sprintf("line %d has a no-break space: type a plain one", i+1)
		}
	}
	return `from this line on, check that the indentation lines up and has no tabs, that brackets and quotes are closed, ` +
		`and that text with ": " or ${…} in it, or a symbol at its start, is in quotes`
}

// expansion counts what one file's aliases stand for, so that later steps can follow them freely.
type expansion struct {
	nodes, bytes int
	open         map[*yaml.Node]bool
}

// measure walks node, which was reached through the alias via, or directly if that is nil.
func (e *expansion) measure(node, via *yaml.Node) *Error {
	if via != nil {
		e.nodes++
		e.bytes += len(node.Value)
		if e.nodes > maxAliasedNodes || e.bytes > maxAliasedBytes {
			return &Error{Line: via.Line, Message: fmt.Sprintf(
				"aliases add more than %d values or %d MiB to this file; nest fewer of them, or split the file", maxAliasedNodes, maxAliasedBytes>>20)}
		}
	}
	if node.Kind == yaml.AliasNode {
		if e.open[node.Alias] {
			return &Error{Line: node.Line, Message: "the alias is inside its own anchor; move it out"}
		}
		if via == nil {
			via = node
		}
		return e.measure(node.Alias, via)
	}
	e.open[node] = true
	defer delete(e.open, node)
	for _, child := range node.Content {
		if fault := e.measure(child, via); fault != nil {
			return fault
		}
	}
	return nil
}

func resolve(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

func isNull(node *yaml.Node) bool {
	node = resolve(node)
	return node.Kind == yaml.ScalarNode && node.ShortTag() == "!!null"
}
