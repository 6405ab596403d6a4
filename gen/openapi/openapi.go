// Package openapi embeds the generated description of the REST API.
package openapi

import _ "embed"

// Document is the OpenAPI 2.0 description.
//
//go:embed millrace.swagger.json
var Document []byte
