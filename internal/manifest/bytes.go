package manifest

import (
	"io"
	"os"
	"path/filepath"

	"go.yaml.in/yaml/v3"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// maxBinary is more than any definition can hold.
const maxBinary = 2 << 20

// binaryFile reads {fromFile: PATH}, which a field of bytes takes in place of base64.
func (d *decoder) binaryFile(node *yaml.Node, path string) (protoreflect.Value, bool) {
	entries := d.entries(node, path)
	if len(entries) != 1 || secretSources[entries[0].key] != fromFile {
		d.fail(node.Line, path, "expected base64, or {fromFile: PATH}")
		return protoreflect.Value{}, false
	}
	name, ok := d.text(entries[0].value, path)
	if !ok || !d.resolveSecrets && !d.readFiles {
		return protoreflect.Value{}, false
	}
	if !filepath.IsAbs(name) {
		name = filepath.Join(d.dir, name)
	}
	var content []byte
	file, err := os.Open(name)
	if err == nil {
		defer file.Close()
		content, err = io.ReadAll(io.LimitReader(file, maxBinary+1))
	}
	switch {
	case err != nil:
		d.fail(node.Line, path, "%v; a relative path starts at the manifest's folder", err)
	case len(content) == 0 || len(content) > maxBinary:
		d.fail(node.Line, path, "%s is empty, or larger than %d MiB", name, maxBinary>>20)
	default:
		return protoreflect.ValueOfBytes(content), true
	}
	return protoreflect.Value{}, false
}
