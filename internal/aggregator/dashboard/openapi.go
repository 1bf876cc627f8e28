package dashboard

import (
	"cmp"
	"net/http"
	"reflect"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/hushgram/hushgram/config"
)

// object is a part of the OpenAPI description.
type object = map[string]any

func (d *dashboard) serveOpenAPI(w http.ResponseWriter, _ request) error {
	failure, err := jsonContent(reflect.TypeFor[statusError]())
	if err != nil {
		return err
	}
	paths := object{}
	for _, route := range d.routes() {
		content, err := jsonContent(route.body)
		if err != nil {
			return err
		}
		if route.mediaType != "" {
			content[route.mediaType] = object{}
		}
		paths[route.path] = object{"get": object{
			"operationId": route.name, "summary": route.help, "parameters": describeParameters(route),
			"responses": object{
				"200":     object{"description": route.help, "content": content},
				"default": object{"description": "An error that names its cause, with status 400, 401, 404, 429 or 503.", "content": failure},
			},
		}}
	}
	return writeJSON(w, object{
		"openapi": "3.1.0",
		"info":    object{"title": "Hushgram results", "version": "1"},
		// The address is relative to this document's, so that it holds behind a proxy with a path prefix.
		"servers":    []object{{"url": "../.."}},
		"security":   []object{{"token": []string{}}},
		"components": object{"securitySchemes": object{"token": object{"type": "http", "scheme": "bearer"}}},
		"paths":      paths,
	})
}

func describeParameters(route route) []object {
	described := []object{}
	if strings.HasPrefix(route.path, metricRoot) {
		described = append(described, object{"name": "metric", "in": "path", "required": true, "schema": object{"type": "string"}})
	}
	for _, p := range route.parameters {
		schema := object{"type": "string"}
		if p.largest > 0 {
			schema = object{"type": "integer", "minimum": 1, "maximum": p.largest}
		}
		if p.choices != nil {
			schema["enum"] = p.choices
		}
		if p.repeats > 0 {
			schema = object{"type": "array", "items": schema, "maxItems": p.repeats}
		}
		described = append(described, object{"name": p.name, "in": "query", "description": p.help, "schema": schema})
	}
	return described
}

// jsonContent describes the JSON of a type, and is empty for nil.
func jsonContent(body reflect.Type) (object, error) {
	if body == nil {
		return object{}, nil
	}
	schema, err := jsonschema.ForType(body, &jsonschema.ForOptions{
		TypeSchemas: map[reflect.Type]*jsonschema.Schema{reflect.TypeFor[config.Fingerprint](): {Type: "string"}},
	})
	if err != nil {
		return nil, err
	}
	allowNewFields(schema)
	return object{"application/json": object{"schema": schema}}, nil
}

// allowNewFields keeps a generated client working when a later release adds a field.
func allowNewFields(schema *jsonschema.Schema) {
	if len(schema.Properties) > 0 {
		schema.AdditionalProperties = nil
	}
	for _, property := range schema.Properties {
		allowNewFields(property)
	}
	if element := cmp.Or(schema.Items, schema.AdditionalProperties); element != nil {
		allowNewFields(element)
	}
}
