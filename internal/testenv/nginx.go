package testenv

import (
	"fmt"
	"net"
	"os/exec"
	"testing"
)

const nginxVersion = "1.31.1"

// nginxSettings keep nginx to one process, which a signal ends whole, and to the folder that it runs in.
// Under root it would look for a group "nobody", which Debian lacks. Under any other user it ignores the line "user".
const nginxSettings = `daemon off;
master_process off;
user root root;
pid nginx.pid;
error_log stderr;
events {}
http {
	log_format short '$request_method $uri $status from $upstream_addr';
	access_log /dev/stdout short;
	client_body_temp_path body;
	proxy_temp_path proxy;
	fastcgi_temp_path fastcgi;
	scgi_temp_path scgi;
	uwsgi_temp_path uwsgi;
%s
}
`

// StartNginx runs nginx from conda-forge. The settings go into its http block, and must listen at addr.
// Its log has a line such as "GET /env/dev 200 from 127.0.0.1:7700" for each request.
func StartNginx(t testing.TB, addr, settings string) *Process {
	t.Helper()
	program := condaProgram(t, "nginx", nginxVersion, "nginx")
	dir := t.TempDir()
	file := WriteFile(t, dir, "nginx.conf", fmt.Sprintf(nginxSettings, settings))
	return StartProcess(t, "nginx", func() *exec.Cmd {
		return exec.Command(program, "-p", dir, "-e", "stderr", "-c", file)
	}, func() error {
		conn, err := net.Dial("tcp", addr)
		if err != nil {
			return err
		}
		return conn.Close()
	})
}
