package docs_test

import (
	"io/fs"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var punctuation = regexp.MustCompile(`[^\pL\pN _-]`)

// anchor is what GitHub makes of a heading.
func anchor(heading string) string {
	return strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(heading), ""), " ", "-")
}

func TestLinksResolve(t *testing.T) {
	pages, anchors := allPages(t), map[string][]string{}
	for _, p := range pages {
		for _, heading := range p.headings {
			anchors[p.name] = append(anchors[p.name], anchor(heading))
		}
	}
	for _, p := range pages {
		for _, link := range p.links {
			to, err := url.Parse(link.text)
			if err != nil {
				t.Errorf("%s: %v", link.at, err)
				continue
			}
			if to.IsAbs() {
				continue
			}
			file := p.name
			if to.Path != "" {
				file = path.Join(path.Dir(p.name), to.Path)
			}
			if _, err := fs.Stat(repository, file); err != nil {
				t.Errorf("%s: %s leads to no file", link.at, link.text)
			} else if i := slices.Index(anchors[file], to.Fragment); to.Fragment != "" && i < 0 {
				t.Errorf("%s: %s leads to no heading", link.at, link.text)
			} else if slices.Contains(anchors[file][i+1:], to.Fragment) {
				t.Errorf("%s: %s could mean either of two headings", link.at, link.text)
			}
		}
	}
}
