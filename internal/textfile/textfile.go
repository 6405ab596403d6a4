// Package textfile reads text as people save it on any system, and names what editors and pasting leave in it.
package textfile

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// MaxSize is as much as the server takes in one request, so that a large export applies again.
const MaxSize = 32 << 20

// Decode drops a byte order mark, and decodes UTF-16 that has one. Other bytes pass unchanged.
func Decode(content []byte) []byte {
	// Every mark starts with one of these bytes. Other text needs no copy.
	if len(content) == 0 || content[0] != 0xEF && content[0] < 0xFE {
		return content
	}
	text, _, _ := transform.Bytes(unicode.BOMOverride(transform.Nop), content) // It replaces what it cannot read, and never fails.
	return text
}

// Read decodes all of r.
func Read(r io.Reader) (string, error) {
	content, err := io.ReadAll(io.LimitReader(r, MaxSize+1))
	if err != nil {
		return "", err
	}
	if len(content) > MaxSize {
		return "", fmt.Errorf("the file is larger than the limit of %d MiB", MaxSize>>20)
	}
	return string(Decode(content)), nil
}

// ReadFile decodes a file.
func ReadFile(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	return Read(file)
}

// NotUTF8 returns the first line that is in another encoding, or 0. A NUL counts: UTF-16 with no mark is full of them.
func NotUTF8(text string) (line int) {
	for content := range strings.Lines(text) {
		line++
		if !utf8.ValidString(content) || strings.Contains(content, "\x00") {
			return line
		}
	}
	return 0
}

// Path resolves a path that is written in a file of the folder dir. Either slash parts it, since the file may come from another system.
func Path(dir, written string) string {
	path := filepath.FromSlash(strings.ReplaceAll(written, `\`, "/"))
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(dir, path)
}
