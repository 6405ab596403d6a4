package manifest

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// maxFileSize is as much as the server takes in one request, so that a large export applies again.
const maxFileSize = 32 << 20

const maxAliasedBytes = 4 << 20

// Options says how to read.
type Options struct {
	// Stdin is read for the path "-".
	Stdin io.Reader
	// ResolveSecrets follows fromEnv and fromFile. A command that sends no secret leaves it off,
	// and then works where the credentials are not at hand.
	ResolveSecrets bool
	// ReadFiles follows every fromFile but a secret's even so.
	ReadFiles bool
}

type loader struct {
	options  Options
	manifest Manifest
	faults   Errors
	read     map[string]bool
	defined  map[identity]*Document
}

type identity struct{ kind, id string }

// Load reads files, folders and standard input. Its error is Errors, with every fault that it found.
func Load(paths []string, options Options) (Manifest, error) {
	l := &loader{options: options, read: map[string]bool{}, defined: map[identity]*Document{}}
	for _, path := range paths {
		l.path(path)
	}
	if len(l.faults) == 0 && len(l.manifest) == 0 {
		l.fail(strings.Join(paths, ", "), errors.New("no resources found; a manifest is a .yaml, .yml or .json file whose documents have kind and id"))
	}
	if len(l.faults) > 0 {
		return nil, l.faults
	}
	return l.manifest, nil
}

func (l *loader) path(path string) {
	if path == "-" {
		l.stream("<stdin>", ".", l.options.Stdin)
		return
	}
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		l.folder(path)
		return
	}
	l.file(path)
}

func (l *loader) folder(dir string) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		l.fail(dir, err)
	}
	for _, entry := range entries {
		path := filepath.Join(dir, entry.Name())
		switch {
		case strings.HasPrefix(entry.Name(), "."):
			// Such as .git, editors' copies, and the second copy of each file in a Kubernetes volume.
		case entry.IsDir():
			l.folder(path)
		case slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(path))):
			l.file(path)
		}
	}
}

func (l *loader) file(path string) {
	absolute, err := filepath.Abs(path)
	if err != nil {
		l.fail(path, err)
		return
	}
	// A file that is named, and also lies in a named folder, is not a duplicate of itself.
	if l.read[absolute] {
		return
	}
	l.read[absolute] = true
	file, err := os.Open(path)
	if err != nil {
		l.fail(path, err)
		return
	}
	defer file.Close()
	l.stream(path, filepath.Dir(path), file)
}

func (l *loader) stream(name, dir string, r io.Reader) {
	text, err := ReadText(r)
	if err != nil {
		l.fail(name, err)
		return
	}
	nodes, fault := parse(text)
	if fault != nil {
		fault.File = name
		l.faults = append(l.faults, fault)
	}
	for _, node := range nodes {
		d := decoder{file: name, dir: dir, resolveSecrets: l.options.ResolveSecrets, readFiles: l.options.ReadFiles, lines: map[string]int{}}
		document := d.document(node)
		l.faults = append(l.faults, d.faults...)
		if document != nil {
			l.add(document)
		}
	}
}

func (l *loader) add(document *Document) {
	key := identity{document.Kind(), document.Resource.GetId()}
	if first, ok := l.defined[key]; ok {
		l.faults = append(l.faults, document.Locate("id", fmt.Sprintf(
			"%s %q is already defined at %s:%d; remove one, or give it another id", key.kind, key.id, first.file, first.lines["id"])))
		return
	}
	l.defined[key] = document
	l.manifest = append(l.manifest, document)
}

func (l *loader) fail(file string, err error) {
	if pathError, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathError.Err
	}
	l.faults = append(l.faults, &Error{File: file, Message: err.Error()})
}

// ReadText drops a byte order mark, and decodes UTF-16 that has one. Other bytes pass unchanged.
func ReadText(r io.Reader) (string, error) {
	content, err := io.ReadAll(io.LimitReader(r, maxFileSize+1))
	if err != nil {
		return "", err
	}
	if len(content) > maxFileSize {
		return "", fmt.Errorf("the file is larger than the limit of %d MiB", maxFileSize>>20)
	}
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), content)
	return string(text), err
}
