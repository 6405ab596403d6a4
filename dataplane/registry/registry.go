// Package registry reads schemas from a Confluent-compatible registry, and keeps them. It never writes to one.
package registry

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"net/url"
	"strconv"
	"time"

	formats "github.com/millrace-io/millrace/dataplane/format"
	"github.com/millrace-io/millrace/dataplane/guard"
	v1 "github.com/millrace-io/millrace/gen/millrace/v1"
	"github.com/millrace-io/millrace/internal/schema"
)

const (
	// latestLife is how long a subject's latest version is used before the registry is asked again.
	latestLife = time.Minute
	// maxText bounds one schema with all that it refers to.
	maxText = 32 << 20
)

// Client is a format.Registry. It is safe for concurrent use.
type Client struct {
	api    *api
	byID   *cache[idKey, *schema.Schema]
	pinned *cache[subjectKey, *document]
	latest *cache[subjectKey, *document]
}

type idKey struct {
	format v1.Format_Value
	id     uint32
}

type subjectKey struct {
	format  v1.Format_Value
	subject string
	// version is 0 for the latest.
	version int32
}

func (k subjectKey) String() string {
	if k.version == 0 {
		return fmt.Sprintf("subject %.200q", k.subject)
	}
	return fmt.Sprintf("version %d of subject %.200q", k.version, k.subject)
}

// document is a schema as the registry sends it.
type document struct {
	ID         uint32 `json:"id"`
	Type       string `json:"schemaType"`
	Text       string `json:"schema"`
	References []struct {
		Name    string `json:"name"`
		Subject string `json:"subject"`
		Version int32  `json:"version"`
	} `json:"references"`
}

// New does no I/O. config has its secrets put in, and redact takes them out of errors.
func New(config *v1.SchemaRegistry, g guard.Guard, redact func(string) string) (*Client, error) {
	a, err := newAPI(config, g, redact)
	if err != nil {
		return nil, err
	}
	return &Client{
		api:    a,
		byID:   newCache[idKey, *schema.Schema](0),
		pinned: newCache[subjectKey, *document](0),
		latest: newCache[subjectKey, *document](latestLife),
	}, nil
}

// Close closes idle sockets. The client stays usable, for a subscription may still be finishing with it.
func (c *Client) Close() { c.api.client.CloseIdleConnections() }

// Check asks the registry something that needs the credentials.
func (c *Client) Check(ctx context.Context) error {
	// The prefix keeps the reply short. A registry that does not know it lists all.
	_, err := get[[]string](ctx, c.api, "/subjects?subjectPrefix=millrace-check")
	if errors.Is(err, errNotFound) {
		return nil
	}
	return err
}

// ByID returns the schema with an id, which is fetched the first time.
func (c *Client) ByID(ctx context.Context, format v1.Format_Value, id uint32) (*schema.Schema, error) {
	return c.byID.get(ctx, idKey{format, id}, func(ctx context.Context) (*schema.Schema, error) {
		// Ids are signed, and a registry answers a larger one with an error that would look like an outage.
		if id > math.MaxInt32 {
			return nil, fmt.Errorf("the schema registry has no schema id %d", id)
		}
		what := fmt.Sprint("schema id ", id)
		d, err := c.fetch(ctx, format, what, fmt.Sprint("/schemas/ids/", id), url.Values{})
		if err != nil {
			return nil, err
		}
		return c.compile(ctx, format, what, d)
	})
}

// BySubject returns a subject's version, or with 0 its latest, which may be up to a minute old.
func (c *Client) BySubject(ctx context.Context, format v1.Format_Value, subject string, version int32) (uint32, *schema.Schema, error) {
	key := subjectKey{format, subject, version}
	d, err := c.version(ctx, key)
	if err != nil {
		return 0, nil, err
	}
	s, err := c.byID.get(ctx, idKey{format, d.ID}, func(ctx context.Context) (*schema.Schema, error) {
		return c.compile(ctx, format, key.String(), d)
	})
	return d.ID, s, err
}

func (c *Client) version(ctx context.Context, key subjectKey) (*document, error) {
	versions, version := c.latest, "latest"
	if key.version != 0 {
		versions, version = c.pinned, strconv.Itoa(int(key.version))
	}
	return versions.get(ctx, key, func(ctx context.Context) (*document, error) {
		query := url.Values{}
		if key.version != 0 {
			// Messages outlive the soft deletion of a version that their schema refers to.
			query.Set("deleted", "true")
		}
		return c.fetch(ctx, key.format, key.String(), "/subjects/"+url.PathEscape(key.subject)+"/versions/"+version, query)
	})
}

func (c *Client) fetch(ctx context.Context, format v1.Format_Value, what, path string, query url.Values) (*document, error) {
	if format == v1.Format_PROTOBUF {
		// The descriptor, as Confluent's own clients ask: message indexes count in it. Others send text regardless.
		query.Set("format", "serialized")
	}
	if len(query) > 0 {
		path += "?" + query.Encode()
	}
	d, err := get[document](ctx, c.api, path)
	switch kind := cmp.Or(d.Type, "AVRO"); {
	case errors.Is(err, errNotFound):
		return nil, fmt.Errorf("the schema registry has no %s", what)
	case err != nil:
		return nil, err
	case d.Text == "":
		return nil, c.api.unavailable("its reply for %s holds no schema: check schemaRegistry.url", what)
	case kind != format.String():
		return nil, fmt.Errorf("%s is of the type %.20q, and the format is %v", what, kind, format)
	}
	return &d, nil
}

func (c *Client) compile(ctx context.Context, format v1.Format_Value, what string, root *document) (*schema.Schema, error) {
	sources, size := map[subjectKey]*schema.Source{}, 0
	var resolve func(*document, *schema.Source) error
	resolve = func(d *document, source *schema.Source) error {
		if source.Text, size = d.Text, size+len(d.Text); size > maxText || len(sources) > schema.MaxSources {
			return fmt.Errorf("it refers to more than %d schemas or %d MiB", schema.MaxSources, maxText>>20)
		}
		for _, r := range d.References {
			// A reference gives the latest version as -1.
			key := subjectKey{format, r.Subject, max(r.Version, 0)}
			if sources[key] == nil {
				sources[key] = new(schema.Source)
				used, err := c.version(ctx, key)
				if err != nil {
					return err
				} else if err := resolve(used, sources[key]); err != nil {
					return err
				}
			}
			source.References = append(source.References, schema.Reference{Name: r.Name, Source: sources[key]})
		}
		return nil
	}
	source := new(schema.Source)
	if err := resolve(root, source); err != nil {
		return nil, fmt.Errorf("the references of %s: %w", what, err)
	}
	s, err := schema.CompileRegistered(format, source)
	if err != nil {
		return nil, fmt.Errorf("%s %w: %w", what, formats.ErrNotCompiled, err)
	}
	return s, nil
}
