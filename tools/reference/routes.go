package main

import (
	"fmt"
	"os"
	"regexp"

	"go.yaml.in/yaml/v3"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// rule is a google.api.HttpRule.
type rule struct {
	Selector                      protoreflect.FullName
	Get, Post, Put, Patch, Delete string
	More                          []rule `yaml:"additional_bindings"`
}

// variable matches {name=environments/*}.
var variable = regexp.MustCompile(`\{[\w.]+=([^}]+)\}`)

// readRoutes returns each method's verbs and paths.
func readRoutes(file string) (map[protoreflect.FullName][]string, error) {
	text, err := os.ReadFile(file)
	if err != nil {
		return nil, err
	}
	var service struct{ HTTP struct{ Rules []rule } }
	if err := yaml.Unmarshal(text, &service); err != nil {
		return nil, fmt.Errorf("%s: %w", file, err)
	}
	routes := map[protoreflect.FullName][]string{}
	for _, first := range service.HTTP.Rules {
		for _, r := range append([]rule{first}, first.More...) {
			for verb, path := range map[string]string{"GET": r.Get, "POST": r.Post, "PUT": r.Put, "PATCH": r.Patch, "DELETE": r.Delete} {
				if path != "" {
					routes[first.Selector] = append(routes[first.Selector], code(verb+" "+variable.ReplaceAllString(path, "$1")))
				}
			}
		}
	}
	return routes, nil
}
