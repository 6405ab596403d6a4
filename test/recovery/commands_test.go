package recovery_test

import (
	"net/http"
	"strings"
	"time"
)

// run expects an exit code and parts of the output. In the line, SUB stands for the subscription.
func (r *rig) run(line string, exitCode int, parts ...string) {
	r.t.Helper()
	result := r.server.CLI(r.t, strings.Fields(strings.ReplaceAll(line, "SUB", r.id))...)
	r.t.Logf("$ millrace %s\n%s%s", line, result.Stdout, result.Stderr)
	if result.ExitCode != exitCode || !hasAll(result.Stdout+result.Stderr, parts...) {
		r.t.Fatalf("it exits with %d, want %d and %q", result.ExitCode, exitCode, parts)
	}
}

// commands goes through a night's work with the client alone.
func commands(r *rig) {
	r.backOff(time.Hour)
	r.reject("apple", "pear", "plum")
	r.answer("stuck", http.StatusInternalServerError)
	r.produce("stuck", "behind")
	id := r.waitSummary("waits for a retry").GetBlockers()[0].GetId()

	r.run("describe subscription SUB", 0, "It is held up and 2 messages", "Lag in time:", "Rates:", "Oldest unfinished:", "no to stuck", id)
	r.run("traces SUB-mistyped", 3, "mistyped")
	r.run("skip SUB", 2, "nothing was skipped", id)
	r.run("skip SUB "+id, 0, "offset 3 of partition 0", r.letterTopic())
	r.run("peek SUB -n 2", 0, "0:4", "behind", "0:3")
	r.run("test subscription SUB --from-topic 0:1", 0, "pear", "Nothing was sent")

	r.run("dead-letters count SUB --since 1h", 0, "4\n")
	r.run("dead-letters list SUB --error pear", 0, "0-1", "no to pear")
	r.run("dead-letters show SUB 0-3", 0, "skipped by", "Value:\n  stuck")
	r.run("dead-letters discard SUB 0-3", 0, "1 discarded")
	r.run("dead-letters redrive SUB", 2, "select letters")
	r.answer("plum", http.StatusBadRequest)
	r.run("dead-letters redrive SUB --all", 7, "3 of 3: 2 succeeded, 1 failed again")

	r.settle()
	r.run("reset SUB --to earliest --dry-run", 0, "5 to replay, 0 to skip")
	r.run("reset SUB --offset 0:4", 0, "1 to replay")
	r.expectBodies(5, "apple", "pear", "plum", "behind")
}
