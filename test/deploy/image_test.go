//go:build integration

package deploy_test

import (
	"debug/elf"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/millrace-io/millrace/internal/testenv"
)

func TestTheDockerfile(t *testing.T) {
	t.Parallel()
	dockerfile := read(t, root+"/deploy/Dockerfile")
	validate := func(text string) *exec.Cmd {
		cmd := exec.Command("go", "run", "-C", root+"/tools/dockerfile", ".")
		cmd.Stdin = strings.NewReader(text)
		return cmd
	}
	output(t, validate(dockerfile))
	if said, err := validate(strings.Replace(dockerfile, "--chown", "--owner", 1)).CombinedOutput(); err == nil {
		t.Errorf("the validator takes an unknown flag: %s", said)
	}
	last := func(instruction string) string {
		found := regexp.MustCompile(`(?m)^`+instruction+` (.*)$`).FindAllStringSubmatch(dockerfile, -1)
		return found[len(found)-1][1]
	}
	// Kubernetes can hold only a number against runAsNonRoot.
	if user := last("USER"); !regexp.MustCompile(`^[1-9]\d*(:\d+)?$`).MatchString(user) {
		t.Errorf("the image runs as %q", user)
	}

	// The builder gets only what the ignore file lets through.
	context := t.TempDir()
	for _, kept := range regexp.MustCompile(`(?m)^!(.*)$`).FindAllStringSubmatch(read(t, root+"/deploy/Dockerfile.dockerignore"), -1) {
		output(t, exec.Command("cp", "-R", filepath.Join(root, kept[1]), context))
	}
	build := exec.Command("sh", "-c", last("RUN"))
	build.Dir, build.Env = context, append(os.Environ(), "TARGETOS=linux", "TARGETARCH="+runtime.GOARCH)
	output(t, build)

	image := map[string]string{}
	for _, copied := range regexp.MustCompile(`(?m)^COPY --from=build .*?/src/(\S+) (\S+)$`).FindAllStringSubmatch(dockerfile, -1) {
		image[copied[2]] = filepath.Join(context, copied[1])
		_, err := os.Stat(image[copied[2]])
		testenv.Must(t, "finding what the image copies", err)
	}
	var entrypoint, args []string
	testenv.Must(t, "reading ENTRYPOINT", json.Unmarshal([]byte(last("ENTRYPOINT")), &entrypoint))
	testenv.Must(t, "reading CMD", json.Unmarshal([]byte(last("CMD")), &args))
	binary, err := elf.Open(image[entrypoint[0]])
	testenv.Must(t, "opening the entrypoint", err)
	defer binary.Close()
	if slices.ContainsFunc(binary.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }) {
		t.Error("the binary is not static")
	}
	if help := output(t, exec.Command(image[entrypoint[0]], args...)); !strings.Contains(help, "standalone") {
		t.Errorf("with no arguments, the image says: %s", help)
	}
}
