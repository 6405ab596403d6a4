//go:build integration

package traces_test

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/millrace-io/millrace/internal/testenv"
)

// The dashboard's queries go in as recording rules, which is how promtool parses PromQL.
func TestPromtoolTakesTheAlertsAndTheDashboardsQueries(t *testing.T) {
	panels, _ := dashboardQueries(t)
	var rules []map[string]string
	for _, q := range panels {
		rules = append(rules, map[string]string{"record": "panel", "expr": strings.ReplaceAll(q.expr, "$__rate_interval", "5m")})
	}
	content, err := json.Marshal(map[string]any{"groups": []any{map[string]any{"name": "dashboard", "rules": rules}}})
	testenv.Must(t, "encode the rules", err)
	file := filepath.Join(t.TempDir(), "dashboard.yaml")
	testenv.Must(t, "write the rules", os.WriteFile(file, content, 0o600))
	if output, err := exec.CommandContext(t.Context(), "promtool", "check", "rules", alertsFile, file).CombinedOutput(); err != nil {
		t.Errorf("promtool: %v\n%s", err, output)
	}
}
