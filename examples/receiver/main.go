// Receiver is a target to try subscriptions on. It prints each request, and answers all with one status.
//
//	go run ./examples/receiver 127.0.0.1:8080 200
package main

import (
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"strconv"
)

func main() {
	if len(os.Args) != 3 {
		log.Fatal("usage: receiver ADDRESS STATUS")
	}
	status, err := strconv.Atoi(os.Args[2])
	if err != nil || status < 200 || status > 599 {
		log.Fatal("the status must be from 200 to 599")
	}
	listener, err := net.Listen("tcp", os.Args[1])
	if err != nil {
		log.Fatal(err)
	}
	log.Printf("answering %d at %s", status, listener.Addr())
	log.Fatal(http.Serve(listener, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		if err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		log.Printf("%d for %s %s, event %s: %s", status, r.Method, r.URL, r.Header.Get("Idempotency-Key"), body)
		w.WriteHeader(status)
	})))
}
