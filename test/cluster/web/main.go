// Command web is the tests' application. It answers with its pod's name, and its
// readiness probe fails from a request for /fail until one for /heal.
package main

import (
	"fmt"
	"log"
	"net/http"
	"os"
	"sync/atomic"
)

func main() {
	name, _ := os.Hostname()
	var failing atomic.Bool
	log.Fatal(http.ListenAndServe(":8080", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch path := r.URL.Path; {
		case path == "/fail" || path == "/heal":
			failing.Store(path == "/fail")
		case path == "/readyz" && failing.Load():
			w.WriteHeader(http.StatusServiceUnavailable)
		}
		fmt.Fprint(w, name)
	})))
}
