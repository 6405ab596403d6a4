package schema

import (
	"context"
	"embed"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/bufbuild/protocompile"
	"github.com/bufbuild/protocompile/parser"
	"github.com/bufbuild/protocompile/reporter"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/dynamicpb"

	// Confluent's registry knows google/type, so schemas import it with no reference.
	_ "google.golang.org/genproto/googleapis/type/calendarperiod"
	_ "google.golang.org/genproto/googleapis/type/color"
	_ "google.golang.org/genproto/googleapis/type/date"
	_ "google.golang.org/genproto/googleapis/type/datetime"
	_ "google.golang.org/genproto/googleapis/type/dayofweek"
	_ "google.golang.org/genproto/googleapis/type/decimal"
	_ "google.golang.org/genproto/googleapis/type/expr"
	_ "google.golang.org/genproto/googleapis/type/fraction"
	_ "google.golang.org/genproto/googleapis/type/interval"
	_ "google.golang.org/genproto/googleapis/type/latlng"
	_ "google.golang.org/genproto/googleapis/type/money"
	_ "google.golang.org/genproto/googleapis/type/month"
	_ "google.golang.org/genproto/googleapis/type/phone_number"
	_ "google.golang.org/genproto/googleapis/type/postaladdress"
	_ "google.golang.org/genproto/googleapis/type/quaternion"
	_ "google.golang.org/genproto/googleapis/type/timeofday"
)

// rootFile is what errors call the schema's own text. No import is likely to have the name.
const rootFile = "(schema)"

// builtin declares Confluent's own imports, which its registry also knows with no reference.
//
//go:embed builtin
var builtin embed.FS

// Protobuf is a compiled .proto file.
type Protobuf struct {
	File protoreflect.FileDescriptor
	// Types finds the messages and extensions of the file and its imports.
	Types *dynamicpb.Types
}

// Message finds a message of the file by its name, with or without the package. No name means the first.
func (p *Protobuf) Message(name string) (protoreflect.MessageDescriptor, error) {
	if name == "" {
		if p.File.Messages().Len() == 0 {
			return nil, errors.New("the schema declares no message")
		}
		return p.File.Messages().Get(0), nil
	}
	for _, full := range []string{name, string(p.File.Package()) + "." + name} {
		found, err := p.Types.FindMessageByName(protoreflect.FullName(full))
		if err == nil && found.Descriptor().ParentFile().Path() == p.File.Path() && !found.Descriptor().IsMapEntry() {
			return found.Descriptor(), nil
		}
	}
	return nil, fmt.Errorf("the schema declares no message %.200q", name)
}

func compileProtobuf(text string, references []Reference) (*Protobuf, error) {
	texts := map[string]string{}
	for _, r := range references {
		texts[r.Name] = r.Text
	}
	texts[rootFile] = text
	compiler := protocompile.Compiler{Resolver: protocompile.WithStandardImports(protocompile.ResolverFunc(
		func(path string) (protocompile.SearchResult, error) {
			if text, ok := texts[path]; ok {
				return protoFile(path, text)
			} else if text, err := builtin.ReadFile("builtin/" + path); err == nil {
				return protoFile(path, string(text))
			} else if file, err := protoregistry.GlobalFiles.FindFileByPath(path); err == nil && strings.HasPrefix(path, "google/type/") {
				return protocompile.SearchResult{Proto: protodesc.ToFileDescriptorProto(file)}, nil
			}
			return protocompile.SearchResult{}, fmt.Errorf("no reference has the name %q", path)
		}))}
	compiled, err := compiler.Compile(context.Background(), rootFile)
	if err != nil {
		return nil, err
	}
	// Built again as the runtime's own descriptors, which are quicker and do not hold the syntax tree.
	set := new(descriptorpb.FileDescriptorSet)
	addWithImports(set, compiled[0], map[string]bool{})
	files, err := protodesc.NewFiles(set)
	if err != nil {
		return nil, err
	}
	file, err := files.FindFileByPath(rootFile)
	return &Protobuf{File: file, Types: dynamicpb.NewTypes(files)}, err
}

func addWithImports(set *descriptorpb.FileDescriptorSet, file protoreflect.FileDescriptor, seen map[string]bool) {
	if seen[file.Path()] {
		return
	}
	seen[file.Path()] = true
	for i := range file.Imports().Len() {
		addWithImports(set, file.Imports().Get(i).FileDescriptor, seen)
	}
	set.File = append(set.File, protodesc.ToFileDescriptorProto(file))
}

// protoFile takes a file's text, or its descriptor in base64, which is a registry's "serialized" form.
func protoFile(path, text string) (protocompile.SearchResult, error) {
	file := new(descriptorpb.FileDescriptorProto)
	if binary, err := base64.StdEncoding.DecodeString(text); err == nil && proto.Unmarshal(binary, file) == nil {
		file.Name = &path
		return protocompile.SearchResult{Proto: file}, nil
	}
	if !strings.Contains(text, "map_entry") {
		return protocompile.SearchResult{Source: strings.NewReader(text)}, nil
	}
	// Registries print a map as its entry message with "option map_entry", which compilers refuse in text.
	tree, err := parser.Parse(path, strings.NewReader(text), reporter.NewHandler(nil))
	if err != nil {
		return protocompile.SearchResult{}, err
	}
	parsed, err := parser.ResultFromAST(tree, false, reporter.NewHandler(nil))
	if err != nil {
		return protocompile.SearchResult{}, err
	}
	markMapEntries(parsed.FileDescriptorProto().GetMessageType())
	return protocompile.SearchResult{Proto: parsed.FileDescriptorProto()}, nil
}

func markMapEntries(messages []*descriptorpb.DescriptorProto) {
	for _, message := range messages {
		markMapEntries(message.GetNestedType())
		options := message.GetOptions().GetUninterpretedOption()
		if i := slices.IndexFunc(options, func(o *descriptorpb.UninterpretedOption) bool {
			return o.GetName()[0].GetNamePart() == "map_entry"
		}); i >= 0 {
			message.Options.MapEntry = new(options[i].GetIdentifierValue() == "true")
			message.Options.UninterpretedOption = slices.Delete(options, i, i+1)
		}
	}
}
