package manifest

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	millracev1 "github.com/millrace-io/millrace/gen/millrace/v1"
)

// schema takes the text from the file that the document may name, and returns the other entries.
func (d *decoder) schema(schema *millracev1.Schema, entries []entry) []entry {
	return slices.DeleteFunc(slices.Clone(entries), func(e entry) bool {
		if secretSources[e.key] != fromFile {
			// The server sets it.
			return e.key == "version"
		}
		if _, both := find(entries, "text"); both {
			d.fail(e.line, fromFile, "cannot be given together with text; keep one")
		} else if path, ok := d.text(e.value, fromFile); ok && (d.resolveSecrets || d.readFiles) {
			d.lines["text"], schema.Text = e.line, d.schemaFile(e.line, path)
		}
		return true
	})
}

func (d *decoder) schemaFile(line int, path string) string {
	if !filepath.IsAbs(path) {
		path = filepath.Join(d.dir, path)
	}
	file, err := os.Open(path)
	if err != nil {
		d.fail(line, fromFile, "%v; a relative path starts at the manifest's folder", err)
		return ""
	}
	defer file.Close()
	text, err := ReadText(file)
	if err != nil {
		d.fail(line, fromFile, "%v", err)
	} else if !utf8.ValidString(text) {
		d.fail(line, fromFile, "%s is not UTF-8 text", path)
	}
	// A checkout on another system must not make a new version.
	return strings.ReplaceAll(text, "\r\n", "\n")
}
