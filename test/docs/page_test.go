// Package docs_test holds the manual to the product: its links, its manifests and its commands.
package docs_test

import (
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/extension"
	"github.com/yuin/goldmark/text"

	"github.com/millrace-io/millrace/cmd/millrace/command"
	"github.com/millrace-io/millrace/internal/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m, command.Main) }

var repository = os.DirFS("../..")

// inline is the language of code within a sentence.
const inline = "inline"

// snippet is a piece of a page.
type snippet struct {
	// at is file:line.
	at, language, text string
}

type page struct {
	name        string
	code, links []snippet
	headings    []string
}

// filesUnder lists the files with the extension, in the folders and below.
func filesUnder(t *testing.T, extension string, folders ...string) (names []string) {
	t.Helper()
	for _, folder := range folders {
		testenv.Must(t, "list "+folder, fs.WalkDir(repository, folder, func(name string, _ fs.DirEntry, err error) error {
			if path.Ext(name) == extension {
				names = append(names, name)
			}
			return err
		}))
	}
	return names
}

func read(t *testing.T, name string) []byte {
	t.Helper()
	content, err := fs.ReadFile(repository, name)
	testenv.Must(t, "read "+name, err)
	return content
}

func allPages(t *testing.T) (pages []page) {
	t.Helper()
	for _, name := range slices.Concat([]string{"README.md", "CHANGELOG.md"}, filesUnder(t, ".md", "docs", "examples", "bench")) {
		pages = append(pages, readPage(t, name))
	}
	return pages
}

func readPage(t *testing.T, name string) page {
	t.Helper()
	p, source := page{name: name}, read(t, name)
	document := goldmark.New(goldmark.WithExtensions(extension.Table)).Parser().Parse(text.NewReader(source))
	testenv.Must(t, "walk "+name, ast.Walk(document, func(node ast.Node, entering bool) (ast.WalkStatus, error) {
		if !entering {
			return ast.WalkContinue, nil
		}
		at := func() string {
			return fmt.Sprintf("%s:%d", name, 1+bytes.Count(source[:max(node.Pos(), 0)], []byte("\n")))
		}
		switch node := node.(type) {
		case *ast.FencedCodeBlock:
			p.code = append(p.code, snippet{at(), string(node.Language(source)), string(node.Lines().Value(source))})
		case *ast.CodeSpan:
			p.code = append(p.code, snippet{at(), inline, words(node, source)})
		case *ast.Link:
			p.links = append(p.links, snippet{at: at(), text: string(node.Destination)})
		case *ast.Image:
			p.links = append(p.links, snippet{at: at(), text: string(node.Destination)})
		case *ast.Heading:
			p.headings = append(p.headings, words(node, source))
		}
		return ast.WalkContinue, nil
	}))
	return p
}

// words returns a node's text on one line, with no markup.
func words(node ast.Node, source []byte) string {
	if leaf, ok := node.(*ast.Text); ok {
		return strings.ReplaceAll(string(leaf.Value(source)), "\n", " ")
	}
	var all strings.Builder
	for child := node.FirstChild(); child != nil; child = child.NextSibling() {
		all.WriteString(words(child, source))
	}
	return all.String()
}
